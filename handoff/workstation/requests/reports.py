"""The workstation's account of a handoff. It only reads."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from dataclasses import replace

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import OWNS, Stage
from handoff.core.records import Report
from handoff.core.session import Activity, SessionState
from handoff.core.text import one_line
from handoff.core.workstation_record import WorkstationRecord
from handoff.mux import registry as multiplexers
from handoff.store.workstation_journal import WorkstationJournal, record_lost
from handoff.system import machine, processes, sockets
from handoff.workstation.session import activity, orphans, work_diff
from handoff.workstation.session.hosted import HostedHandoff

_log = logging.getLogger(__name__)


def reports(journal: WorkstationJournal, request: messages.Observe) -> dict[str, Report]:
    """Return a detailed report for each id."""
    return {id: report(HostedHandoff(journal, id), detailed=True) for id in request.ids}


def report(hosted: HostedHandoff, detailed: bool = False) -> Report:
    """Return how a handoff stands. The details need its history and its repos, which the verdict does not."""
    record = hosted.record()
    if record.stage is Stage.ABSENT and orphans.is_orphan(hosted):
        return Report(record.stage, alive=bool(orphans.running(hosted)), warnings=[record_lost(hosted.id)])
    found = Report(record.stage, error=record.error, claim=record.claim.token, claimed_by=record.claim.host)
    if record.spec is None or record.stage not in OWNS:
        found.state = SessionState(Activity.EXITED)
        return found
    found.step = record.pane.step
    found.warnings = list(record.warnings)
    # What a launcher has recorded no longer counts once it has ended.
    watch_fault = None
    if hosted.launcher_runs():
        watch_fault = record.pane.watch_fault
        power = record.pane.power
        found.will_sleep = power.will_sleep
        found.until = power.until
        found.warnings += filter(None, [watch_fault, power.will_sleep, power.stop_unknown])
    found.alive = hosted.agent_runs()
    found.outlived_login = record.pane.outlived_login
    try:
        _add_state(found, hosted, record)
        if detailed:
            _add_details(found, hosted, record)
    except Exception:
        # The fault that stops the launcher's watch stops this too. Its warning must still reach the user.
        if watch_fault is None:
            raise
        _log.exception("the report on %s is incomplete", hosted.id)
        found.state = SessionState(Activity.UNAVAILABLE)
    return found


def _add_state(found: Report, hosted: HostedHandoff, record: WorkstationRecord) -> None:
    """Add what the agent is doing. It may be one that the user has resumed by hand."""
    state = hosted.state()
    if state.live and not found.alive:
        found.alive = True
        found.outlived_login = found.outlived_login and _needs_no_terminal(hosted, state)
    if record.pane.dialog and found.alive:
        found.state = SessionState(Activity.WAITING_INPUT, record.pane.dialog)
    elif hosted.launcher_runs() and not state.live:
        found.state = SessionState(Activity.UNAVAILABLE)
    else:
        found.state = replace(state, pid=None)


def _add_details(found: Report, hosted: HostedHandoff, record: WorkstationRecord) -> None:
    now = activity.condition(hosted, found.state)
    waiting = record.night.waiting_prompts
    found.state = now.state
    found.question = now.question
    found.warnings += [now.problem] if now.problem else []
    found.resets = now.limit.resets if now.limit else 0.0
    found.lasted = time.time() - now.state.since if now.state.since else 0
    found.quiet_for = activity.quiet_for(hosted, now.state)
    found.said = one_line(now.answer.error or now.answer.said, 300)
    found.continued = len(record.night.continued) + record.night.retries + record.night.crashes
    found.queued = len(waiting)
    found.queued_behind = waiting[0].behind if waiting else ""
    found.restarted = not found.alive and record.night.boot not in ("", machine.boot())
    found.ports = _ports(hosted, record) if found.alive else []
    # The session may have broken its repo, or be in the middle of a git command.
    with suppress(Failure, OSError):
        commits, files = work_diff.touched(hosted)
        found.commits = len(commits)
        found.files_changed = len(files)


def _ports(hosted: HostedHandoff, record: WorkstationRecord) -> list[int]:
    """List the ports of what the session has started, without those of its agent."""
    own = {*map(int, record.pane.processes), hosted.state().pid or 0}
    started = {*processes.marked(RUN_VARIABLE, hosted.id), *processes.descendants(own - {0})}
    return sockets.listening([process.pid for process in started if process.pid not in own])


def _needs_no_terminal(hosted: HostedHandoff, state: SessionState) -> bool:
    """Return whether an agent that the launcher did not start would outlive the SSH login that did."""
    holder = processes.find(state.pid) if state.pid else None
    if holder is None or hosted.agent.program.is_shared(holder):
        return True
    is_detached = bool(hosted.agent.sessions.attach_command(hosted.current()))
    return is_detached or multiplexers.holding(holder.environment()) is not None
