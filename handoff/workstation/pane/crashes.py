"""Telling an agent that has crashed in mid-turn from one that was told to end, and having its session go on."""

from __future__ import annotations

import signal
from collections import deque

from handoff.core.conversation import LogKind
from handoff.core.phases import Stage
from handoff.core.records import DEFAULT_PROMPT
from handoff.workstation.pane import outbox
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff

MOST_REOPENINGS = 2
_PROMPT = f"Your program crashed, which ended every process that you had started. {DEFAULT_PROMPT}"
_TOLD_TO_END = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
# A wrapper or a handler gives 128 and the signal's number.
_NO_CRASH = {0, *(-number for number in _TOLD_TO_END), *(128 + number for number in _TOLD_TO_END)}
# The watch may not have seen a turn that is younger than this.
_UNSEEN_SECONDS = 15


def calls_for_reopening(hosted: HostedHandoff, statuses: list[int]) -> bool:
    """Return whether an agent whose processes ended with these statuses is to be started again."""
    record = hosted.record()
    is_allowed = hosted.spec().continue_after_limit and record.night.crashes < MOST_REOPENINGS
    has_crashed = bool(statuses) and _NO_CRASH.isdisjoint(statuses)
    if not (is_allowed and has_crashed and record.stage is Stage.ACCEPTED):
        return False
    return record.night.working or _has_just_begun_a_turn(hosted)


def _has_just_begun_a_turn(hosted: HostedHandoff) -> bool:
    session = hosted.current()
    records = hosted.agent.history.log(session, hosted.mark_of_arrival(session))
    last = deque((entry for record in records for entry in record.entries), maxlen=1)
    is_recent = bool(last) and last[0].time > hosted.clock.time() - _UNSEEN_SECONDS
    return is_recent and last[0].kind in (LogKind.PROMPT, LogKind.TOOL, LogKind.FAILURE)


def clear_up(hosted: HostedHandoff) -> None:
    """End the tools that the agent has left running, and queue the prompt that has the session go on."""
    sessions = hosted.sessions()
    termination.end_everything(hosted, sessions)
    for session in sessions:
        hosted.agent.sessions.unload(session)
    count = hosted.journal.record_crash(hosted.id)
    hosted.note(f"{hosted.agent.label} crashed, and is reopened ({count} of at most {MOST_REOPENINGS}).")
    outbox.continue_turn(hosted, _PROMPT)
