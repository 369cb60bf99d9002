"""The step of a pull: fence the session on the workstation, copy and verify it, and have the workstation give it up.

Nothing here touches the user's checkouts. The work is then applied as that of `back` is.
"""

from __future__ import annotations

import os
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.session import SessionState
from handoff.core.text import some
from handoff.git.run import is_checkout
from handoff.laptop.handoffs import shipments
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import fetch
from handoff.shipment import common_bases
from handoff.shipment.packer import Checkouts
from handoff.transfer.source import wait_until_stopped


def pull(context: StepContext, handoff: Handoff) -> None:
    """Take the session from the workstation. Its copy is on this disk before the workstation gives it up."""
    context.reporter.step(f"connecting to {handoff.workstation}")
    if not handoff.back.fetched.current:
        _stop(context, handoff)
        _copy(context, handoff)
    context.link().call(messages.Release(handoff.id))


def _stop(context: StepContext, handoff: Handoff) -> None:
    link = context.link()

    def fence(waited: float) -> SessionState | None:
        assert handoff.pulled
        # A second `pull --now` may come while we wait.
        interrupt = context.handoff().back.interrupt
        return link.call(messages.FenceOwn(handoff.id, handoff.pulled, handoff.spec.sender, interrupt, waited))

    context.reporter.step(f"stopping the session on {handoff.workstation}")
    wait_until_stopped(fence, context.reporter.step)


def _copy(context: StepContext, handoff: Handoff) -> None:
    """Bring the session into `returned/ID`, verified, and record what it is to be compared with."""
    context.reporter.step("copying history and work")
    link = context.link()
    own = Checkouts({place: root for place, root in shipments.homes(handoff).roots.items() if is_checkout(root)})
    have = {place: handoff.common_commits.get(place, []) + ours.tips for place, _, ours in own.snapshots(lenient=True)}
    packed = link.call(messages.PackOwn(handoff.id, have, _umask()))
    work = fetch.copy_home(context, handoff, packed.gathered, own.repos)
    bases, summary = common_bases.find(own, work, packed.modified)
    shipments.folder(handoff.id).seal(bases)
    gathered = replace(packed.gathered, summary=replace(summary, said=packed.gathered.summary.said))
    fetch.record(context, handoff, gathered, _what_stays(handoff.workstation, packed))


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def _what_stays(workstation: str, packed: messages.PackedOwn) -> list[Notice]:
    warnings = []
    if packed.jobs:
        message = f"This stays on {workstation}: {some(packed.jobs)}."
        warnings.append(Notice("jobs_left_behind", message, "Stop it there once you no longer need it."))
    if packed.encrypted:
        message = f"git encrypts {some(packed.encrypted)}, so the uncommitted edits stay on {workstation}."
        warnings.append(Notice("files_stay", message, "Commit them there, and fetch that commit."))
    return warnings
