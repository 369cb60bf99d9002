"""The workstation's account of a handoff. It only reads."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Report, WorkstationRecord
from handoff.core.session import Activity, SessionState
from handoff.core.states import OWNS, Stage
from handoff.core.text import one_line
from handoff.mux import registry as multiplexers
from handoff.store.workstation_journal import WorkstationJournal, record_lost
from handoff.system import machine, processes, sockets
from handoff.workstation.pane import outbox
from handoff.workstation.session import activity, orphans, work_diff
from handoff.workstation.session.hosted import HostedHandoff


def reports(journal: WorkstationJournal, request: messages.Observe) -> dict[str, Report]:
    return {id: report(HostedHandoff(journal, id), detailed=True) for id in request.ids}


def report(hosted: HostedHandoff, detailed: bool = False) -> Report:
    record = hosted.record()
    if record.stage is Stage.ABSENT and orphans.is_orphan(hosted):
        return Report(record.stage, alive=bool(orphans.running(hosted)), warnings=[record_lost(hosted.id)])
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
        _add_details(found, hosted, record)
    return found


def _add_details(found: Report, hosted: HostedHandoff, record: WorkstationRecord) -> None:
    now = activity.of(hosted, found.state)
    found.state, found.question, found.resets = now.state, now.question, now.resets
    found.lasted = time.time() - now.state.since if now.state.since else 0
    found.quiet_for = activity.quiet_for(hosted, now.state)
    found.said = one_line(now.answer.error or now.answer.said, 300)
    found.continued, found.queued = len(record.continued), len(outbox.pending(record.outbox))
    found.queued_behind = next((prompt.behind for prompt in outbox.pending(record.outbox)), "")
    found.restarted = not found.alive and record.boot not in ("", machine.boot())
    found.ports = _ports(hosted, record) if found.alive else []
    with suppress(Failure, OSError):
        commits, files = work_diff.touched(hosted)
        found.commits, found.files_changed = len(commits), len(files)


def _ports(hosted: HostedHandoff, record: WorkstationRecord) -> list[int]:
    """Of what the session has started, and not of its agent."""
    own = {*map(int, record.processes), hosted.state().pid or 0}
    started = {*processes.marked(RUN_VARIABLE, hosted.id), *processes.descendants(own - {0})}
    return sockets.listening([process.pid for process in started if process.pid not in own])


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
