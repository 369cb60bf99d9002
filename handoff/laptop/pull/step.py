"""The step of a pull: fence the session on the workstation, copy and verify it, and have the workstation give it up.

Nothing here touches the user's checkouts. The work is then applied as that of `back` is. In place of the shipment that
`back` compares it with, a pull makes one of clean checkouts at the common commits.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.records import Summary
from handoff.core.session import SessionState
from handoff.core.text import one_line, some
from handoff.git import common_base
from handoff.git.checkout import changes, shorten, without_folders
from handoff.git.run import git, is_checkout
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import shipments
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import fetch
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Checkouts
from handoff.shipment.unpacker import Unpacker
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
    bases, summary = _bases(own, work, packed)
    shipments.folder(handoff.id).seal(bases)
    gathered = replace(packed.gathered, summary=summary)
    fetch.record(context, handoff, gathered, _jobs_stay(handoff, packed.jobs))


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def _bases(own: Checkouts, work: Unpacker, packed: messages.PackedOwn) -> tuple[Shipment, Summary]:
    """Return what each checkout that both machines have started from, and what the session has done since."""
    came = work.shipments.shipment(1)
    bases = Shipment(1)
    summary = Summary(said=packed.gathered.summary.said)
    for place, mine, ours in own.last:
        if place not in came.repos:
            continue
        returned = work.repos[place]
        theirs = work.target(came, place)
        base = common_base.find(mine, ours, returned, theirs, packed.modified.get(place, []))
        bases.repos[place] = shorten(base, returned.tree(base.head))
        bases.digests[place] = base.digest()
        prefix = f"{Path(place).name}/" if len(came.repos) > 1 else ""
        summary.commits += _new_commits(returned, base.head, theirs.head)
        summary.files += [prefix + name for name in changes(without_folders(base.files), without_folders(theirs.files))]
    return bases, summary


def _new_commits(repo: Repo, base: str | None, head: str | None) -> list[str]:
    if head is None or base is None:
        return []
    listed = git(repo.root, "log", "--reverse", "--format=%h %s", f"{base}..{head}", "--")
    return [one_line(line, 100) for line in listed.splitlines()]


def _jobs_stay(handoff: Handoff, jobs: list[str]) -> list[Notice]:
    message = f"This stays on {handoff.workstation}: {some(jobs)}."
    return [Notice("jobs_left_behind", message, "Stop it there once you no longer need it.")] if jobs else []
