"""Closing a handoff on the workstation: its tombstone is written, its processes end, and its work stays."""

from __future__ import annotations

import logging
import shutil
from contextlib import suppress
from functools import partial

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.store import fences
from handoff.store.fences import Fence, FenceKind
from handoff.transfer.source import Source, wait_until_stopped
from handoff.workstation.session import orphans, termination
from handoff.workstation.session.hosted import HAS_LEFT, HostedHandoff

_log = logging.getLogger(__name__)
_STOP_SECONDS = 20


def revoke(hosted: HostedHandoff, request: messages.Revoke) -> None:
    """Close the handoff for the laptop that answers for it."""
    hosted.journal.require_claim(hosted.id, request.claim)
    close(hosted)


def close(hosted: HostedHandoff) -> None:
    """Write the tombstone, and return only when the session's processes are gone. Can be repeated."""
    record = hosted.record()
    if record.spec and not record.history.imported:
        # It holds only copies, and the disk may be full.
        shutil.rmtree(hosted.folder / "history", ignore_errors=True)
    current = hosted.current() if record.stage is Stage.ACCEPTED else ""
    record = hosted.journal.revoke(hosted.id)
    if record.spec is None:
        if orphans.is_orphan(hosted):
            orphans.stop(hosted)
        return
    # Once its history has been moved out, the session's id may be a later handoff's.
    sessions = record_sessions(hosted, current) if record.history.is_with_agent else []
    hosted.sync_fence()
    for companion in sessions[1:]:
        fences.put(record.spec.agent, companion, Fence(FenceKind.COPY, hosted.id, HAS_LEFT), interrupt=True)
    # The launcher rereads the journal under this lock, so it starts nothing from here on.
    with hosted.lock("spawn"):
        termination.end_everything(hosted, sessions)
    _stop_in_servers(hosted, sessions)
    if record.multiplexer:
        with hosted.lock("pane"):
            hosted.multiplexer.close(hosted.id)
    with hosted.lock("overlay"), suppress(OSError):
        hosted.overlay.clear()
    try:
        with hosted.lock("files"):
            if hosted.record().history.is_with_agent:
                _move_histories_out(hosted, hosted.sessions())
            elif record.is_standby:
                hosted.discard()
    except (OSError, Failure) as error:
        # The session is stopped all the same. The next handoff or `gc` tries again.
        _log.warning("the history of %s could not be moved out: %s", hosted.id, error)


def record_sessions(hosted: HostedHandoff, current: str) -> list[str]:
    """Record the handoff's sessions and the `current` one of them, and list them."""
    companions = hosted.companions()
    hosted.journal.record_sessions(hosted.id, companions, current)
    return [hosted.spec().session, *companions]


def _stop_in_servers(hosted: HostedHandoff, sessions: list[str]) -> None:
    """Stop sessions that were resumed by hand in a server which others use too, and which is not ended."""
    stop = partial(Source(hosted.agent, sessions).stop, True, ending=True)
    if wait_until_stopped(stop, seconds=_STOP_SECONDS):
        message = f"{hosted.agent.label} on the workstation goes on with the session."
        raise Failure("still_running", message, "Stop it there by hand.")
    for session in sessions:
        hosted.agent.sessions.unload(session)


def _move_histories_out(hosted: HostedHandoff, sessions: list[str]) -> None:
    """Move the histories into the handoff's folder, where they cannot be resumed by mistake."""
    history = hosted.agent.history
    if not hosted.moved_out_history(sessions[0]).exists():
        marks = hosted.record().history.marks
        moments = [moment for moment, mark in marks.items() if history.answer(sessions[0], mark).answered]
        hosted.journal.record_answered_since(hosted.id, moments)
    # A copy may build on the history that it was made from, so that goes last.
    for session in reversed(sessions):
        hosted.agent.transfer.move_out(session, hosted.moved_out_history(session))
    hosted.journal.record_moved_out(hosted.id)
