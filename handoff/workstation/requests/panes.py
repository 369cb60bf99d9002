"""Giving a handoff its pane, with a launcher in it."""

from __future__ import annotations

import json
import os
import time

from handoff.core.groups import Group
from handoff.core.phases import Stage
from handoff.core.workstation_record import WorkstationRecord
from handoff.system import build, files, retry
from handoff.system.birth import birth
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff

_LAUNCHER_SECONDS = 20


def ensure_launcher(hosted: HostedHandoff) -> None:
    """Make a pane with a launcher, unless one runs, and return once that has started."""
    with hosted.lock("pane"):
        if hosted.launcher_runs():
            return
        spec = hosted.spec()
        multiplexer = hosted.multiplexer
        # What a killed launcher left running would be a second copy.
        termination.end_agent(hosted)
        multiplexer.close(hosted.id)
        hosted.journal.record_new_pane(hosted.id, str(build.PACKAGE))
        # The environment goes in a file, since herdr saves command lines. The launcher deletes it as it reads it.
        orders = hosted.folder / "orders.json"
        files.write(orders, json.dumps({"environment": dict(os.environ), "opener": [os.getpid(), birth(os.getpid())]}))
        try:
            multiplexer.place(
                spec.group, hosted.id, spec.title or spec.agent, build.role_command("launcher", str(orders))
            )
            deadline = time.monotonic() + _LAUNCHER_SECONDS
            while orders.exists():
                if time.monotonic() > deadline:
                    raise multiplexer.failure("nothing started in the new pane")
                time.sleep(0.01)
        finally:
            orders.unlink(missing_ok=True)


def close_if_outdated(hosted: HostedHandoff, group: Group) -> None:
    """Close the pane of a standby whose group has changed, or whose launcher is from before an upgrade."""
    with hosted.lock("pane"):
        record = hosted.record()
        if record.spec is None or not record.is_before_fence:
            return
        if record.spec.group == group and not _is_outdated(hosted, record):
            return
        hosted.journal.regroup(hosted.id, group)
        close(hosted)


def replace_outdated_launcher(hosted: HostedHandoff) -> bool:
    """Replace a launcher of another build before the grant, and return whether there was one.

    It could not write or verify this build's overlay.
    """
    with hosted.lock("pane"):
        record = hosted.record()
        if record.stage not in (Stage.RECEIVING, Stage.VERIFIED) or not _is_outdated(hosted, record):
            return False
        close(hosted)
    ensure_launcher(hosted)
    return True


def _is_outdated(hosted: HostedHandoff, record: WorkstationRecord) -> bool:
    return record.pane.launcher_build != str(build.PACKAGE) and hosted.launcher_runs()


def close(hosted: HostedHandoff) -> None:
    """Close the pane, and wait for its launcher to end. The caller holds the lock "pane"."""
    hosted.multiplexer.close(hosted.id)
    retry.until(lambda: not hosted.launcher_runs(), _LAUNCHER_SECONDS, 0.02)
