"""The workstation's account of a handoff. It only reads."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Report
from handoff.core.session import Activity, SessionState
from handoff.core.states import OWNS
from handoff.core.text import one_line
from handoff.git.run import fields, git
from handoff.mux import registry as multiplexers
from handoff.shipment.folder import ShipmentFolder
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import processes
from handoff.workstation.hosted import HostedHandoff


def reports(journal: WorkstationJournal, request: messages.Observe) -> dict[str, Report]:
    return {id: report(HostedHandoff(journal, id), detailed=True) for id in request.ids}


def report(hosted: HostedHandoff, detailed: bool = False) -> Report:
    record = hosted.record()
    if record.spec is None or record.stage not in OWNS:
        return Report(
            record.stage,
            state=SessionState(Activity.EXITED),
            error=record.error,
            claim=record.claim,
            claimed_by=record.claimed_by,
        )
    started, state = hosted.agent_runs(), hosted.state()
    alive = started or state.live
    survives = record.outlived_login and (started or not state.live or _needs_no_terminal(hosted, state))
    state = replace(state, pid=None)
    if record.dialog and alive:
        state = SessionState(Activity.WAITING_INPUT, record.dialog)
    elif hosted.launcher_runs() and not state.live:
        state = SessionState(Activity.UNAVAILABLE)
    found = Report(record.stage, alive, survives, state, record.step, record.error)
    found.claim, found.claimed_by, found.warnings = record.claim, record.claimed_by, record.warnings
    if detailed:
        session = hosted.current()
        found.lasted = time.time() - state.since if state.since else 0
        found.quiet_for = min(found.lasted, time.time() - hosted.agent.sessions.heard(session))
        answer = hosted.agent.history.answer(session, hosted.mark_of_arrival(session))
        found.said = one_line(answer.error or answer.said, 300)
        with suppress(Failure, OSError):
            found.commits, found.files_changed = _work_done(hosted, record.unpacked)
    return found


def _needs_no_terminal(hosted: HostedHandoff, state: SessionState) -> bool:
    """Of an agent that the launcher did not start. In a plain SSH login it would end with that."""
    holder = processes.find(state.pid) if state.pid else None
    if (
        holder is None
        or hosted.agent.program.is_shared(holder)
        or hosted.agent.sessions.attach_command(hosted.current())
    ):
        return True
    return multiplexers.holding(holder.environment()) is not None


def _work_done(hosted: HostedHandoff, number: int) -> tuple[int, int]:
    """Commits, and files touched since they arrived. Told by git's cached view and by times: no file is read."""
    shipments = ShipmentFolder(hosted.folder / "out")
    arrived, commits, touched = (hosted.folder / "history").stat().st_mtime_ns, 0, 0
    for tree in (tree for tree in hosted.spec().worktrees if (hosted.root / tree.place).is_dir()):
        root, sent = hosted.root / tree.place, shipments.shipment(number).repos[tree.place]
        since = [f"^{sent['head']}"] if sent["head"] else []
        commits += int(git(root, "rev-list", "--count", "HEAD", *since, "--", allow=[128]) or 0)
        tracked = (
            git(root, "diff-index", "-z", "--name-only", sent["head"]) if sent["head"] else git(root, "ls-files", "-z")
        )
        for name in {*fields(tracked), *fields(git(root, "ls-files", "-zo", "--exclude-standard")), *sent["files"]}:
            path = root / name
            if os.path.lexists(path):
                touched += not path.is_dir() and path.lstat().st_ctime_ns > arrived
            else:
                touched += sent["files"].get(name, sent["index"].get(name, "")) is not None
    return commits, touched
