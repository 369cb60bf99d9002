"""A Claude Code session's permission mode, which the user changes with a key that no hook hears of."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from handoff.adapters.base import presence
from handoff.adapters.base.settings import up_to
from handoff.adapters.claude.effective_settings import SetUp
from handoff.adapters.support import launch_options
from handoff.core.session import Activity, Session
from handoff.store import board, fences
from handoff.system import birth

BYPASS = "bypassPermissions"
ASKS = "default"
# The modes in which nothing is changed unasked.
ASKING = (ASKS, "manual", "plan", "dontAsk")
_LEVELS = {"auto": "it checks risky calls", "acceptEdits": "it asks before commands", ASKS: "it asks before edits"}
_BYPASSING = {BYPASS, f"--permission-mode={BYPASS}", "--dangerously-skip-permissions"}


def current(session: Session, last_written: str) -> str:
    """Return the mode that the session's UI shows, or showed last. Where that is not known, one that asks.

    `last_written` is the last mode in its transcript, which lags behind the UI.
    """
    record = launch_options.last_record(session.agent, session.id)
    options = launch_options.options(session)
    if session.state.pid not in (None, record.get("pid")):
        record = {}
    heard = record.get("permissions")
    written = last_written or ASKS
    if not heard:
        # A process that resumes a session does not inherit the bypass.
        mode = ASKS if written == BYPASS and not _BYPASSING.intersection(options or []) else written
    elif session.state.live:
        is_fenced = fences.read(session.agent, session.id) is not None
        in_request = is_fenced and session.state.activity is Activity.ACTIVE
        # No hook will hear of a key that was pressed during the last request.
        mode = ASKS if in_request and heard != "plan" and may_have_changed(record) else heard
    else:
        # It writes its mode into the transcript as it quits. After a trip, the last one there is the workstation's.
        came_back = (board.read(board.NOTES, session.agent, session.id) or {}).get("at", 0) > record["heard"]
        mode = written if record["closed"] and not came_back else heard
    # The bypass was given together with flags, which may have denied something.
    return ASKS if mode == BYPASS and options is None else str(mode)


def for_new_session(set_up: SetUp) -> str:
    """Return the mode that the settings give a new session, or nothing if they leave it to Claude Code."""
    if not set_up.answers.effective.get("permissions", {}).get("defaultMode"):
        return ""
    mode = str(set_up.answers.session["current_permission_mode"])
    # Print mode skips the warning that a UI shows first, and only the user can have passed that.
    own = [set_up.answers.sources.get(source, {}) for source in ("userSettings", "policySettings")]
    warned = any(settings.get("skipDangerousModePermissionPrompt") for settings in own)
    named = {settings.get("permissions", {}).get("defaultMode") for settings in own}
    if mode in (BYPASS, "auto") and not (mode in named and (warned or mode == "auto")):
        return ASKS
    return mode


def restrictions(mode: str) -> list[str]:
    """Describe what a mode restricts. Where the settings name none, a pulled session is resumed with its own."""
    return up_to(ASKS if mode in ("", *ASKING) else mode, _LEVELS)


def may_have_changed(record: presence.Record) -> bool:
    """Return whether the user may have changed the mode since a hook last heard it.

    A terminal notes when a key was last read. An editor or app leaves no trace, which matters unless the mode asks.
    """
    if record.get("run") or "mode_at" not in record:
        return False
    if "host" in record.get("launch", {}):
        return record.get("permissions") not in (ASKS, "plan")
    pid = record["pid"]
    terminal = (
        f"/proc/{pid}/fd/0" if sys.platform == "linux" else f"/dev/{birth.ps('-o', 'tty=', '-p', str(pid)).strip()}"
    )
    with suppress(OSError):
        is_terminal = os.path.realpath(terminal).startswith(("/dev/pts/", "/dev/tty"))
        return is_terminal and bool(os.stat(terminal).st_atime > record["mode_at"])
    return False
