"""What handoff does with each event from an agent whose bridge is a command.

It brings the session's record up to date, reads the fence, and decides whether a prompt or tool call may go ahead.
agents/shared/board.js has the same rules for the other agents, and tests/board-cases.json holds both to them.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` itself takes longer to load than the whole decision.
import fcntl
import os
import time

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.support.hook_events import (
    ASKING,
    END,
    HOLD_SECONDS,
    JUDGING,
    NUDGE,
    NUDGE_PATIENCE_SECONDS,
    PROMPT,
    START,
    TOOL,
    TOOLS_DONE,
    TURN_OVER,
)
from handoff.hooks import approval, moved_paths
from handoff.store import board
from handoff.system.birth import birth

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from handoff.adapters.support.hook_events import Dialect, Reply

# How long a hook may take to record an event and read the fence.
_PATIENCE_SECONDS = 3
# An older signal is dropped: whoever sent it has stopped waiting.
_SIGNAL_SECONDS = 60
# hook.sh turns this exit code into the one that wakes a session.
_WAKE = 42
# Besides the kinds of event, a record is changed for a prompt that was blocked, and a call that is held.
_BLOCKED = "blocked"
_HELD = "held"
# For a fence that is damaged, or has no message of its own.
_HANDED_OFF = "This session was handed off. `handoff status` says where."
_END_THE_TURN = (
    "No tool will run here any more. Call no other: tell the user where the session went, and end your turn."
)


def decide(agent: str, event: Dialect) -> Reply | None:
    """Record the event, and return the reply for the agent. None lets the agent go on."""
    if event.kind == NUDGE:
        _on_nudge(agent, event)
        return None
    # A hook that hangs is ended, and the bridge decides from the fence's file.
    _signal.alarm(_PATIENCE_SECONDS)
    # The record is written before the fence is read, and handoff does the reverse, so one always sees the other.
    record = _record(agent, event, event.kind)
    if "origin" in record:
        board.inherit(agent, event.session, *record["origin"])
    fence = _fence(agent, event)
    _signal.alarm(0)
    launch = record.get("launch", {})
    if fence is not None and event.kind in (PROMPT, TURN_OVER):
        event.hold_next_turn()
    if event.kind == TURN_OVER and fence is None:
        _mark_note_as_told(agent, event.session, record)
    if event.kind == START:
        from handoff.hooks.primer import session_starts

        text = "\n".join(filter(None, [session_starts(event.cwd), _note(agent, event.session, record["cwd"])]))
        return event.started(text)
    if event.kind == PROMPT:
        return _on_prompt(agent, event, fence or _runs_elsewhere(agent, event))
    if event.kind == END:
        successor = (board.read(board.FENCES, agent, event.session) or {}).get("successor")
        if successor:
            event.end_superseded(successor, launch.get("program", ""))
    if event.kind == TOOL:
        return _on_tool(agent, event, fence, record)
    if event.event == "Stop" and fence is not None and "host" in launch:
        return event.show(fence)
    if event.kind == ASKING and event.stays_with_question:
        return _on_question(agent, event, record)
    return _stop(event, fence, record) if fence is not None and event.kind in (TOOLS_DONE, JUDGING) else None


def _stop(event: Dialect, fence: str, record: dict[str, Any]) -> Reply | None:
    """Return the reply that ends a fenced turn, if there is one. An editor or app is not told why, unless shown."""
    reply = event.stop(fence)
    return reply | event.show(fence) if reply and "host" in record.get("launch", {}) else reply


def _on_question(agent: str, event: Dialect, record: dict[str, Any]) -> Reply | None:
    """Wait beside a permission prompt until `handoff answer` answers it, a fence comes, or it closes.

    A fence withdraws the prompt, since a yes that was given after the handoff would run the tool here.
    """
    own = [id for id, asked in record["questions"].items() if asked.get("pid") == os.getpid()]
    patient_until = time.monotonic() + 2
    name = f"{event.session}.answer"
    while (fence := _fence(agent, event)) is None:
        signal = board.read(board.SIGNALS, agent, name) or {}
        if signal.get("question") in own:
            board.remove(board.SIGNALS, agent, name)
            return event.answered(signal["yes"])
        if not event.still_asking() and time.monotonic() > patient_until:
            return None
        time.sleep(0.1)
    return _stop(event, fence, record)


def _on_nudge(agent: str, event: Dialect) -> None:
    """Wake the session once it is fenced or has a prompt waiting. Only the hook that takes the signal does so."""
    name = f"{event.session}.nudge"
    deadline = time.monotonic() + NUDGE_PATIENCE_SECONDS
    while board.read(board.SIGNALS, agent, name) is not None and time.monotonic() < deadline:
        has_prompt = board.read(board.SIGNALS, agent, f"{event.session}.prompt") is not None
        if has_prompt or _fence(agent, event) is not None:
            try:
                os.unlink(board.path(board.SIGNALS, agent, name))
            except FileNotFoundError:
                return
            os._exit(_WAKE)
        time.sleep(0.01)


def _note(agent: str, session: str, cwd: str) -> str | None:
    """Return what the model has yet to be told of a move.

    Work that came back beside a checkout has a second note, for a session that is resumed in that checkout.
    """
    note = board.read(board.NOTES, agent, session) or {}
    if any(f"{cwd}/".startswith(f"{root}/") for root in note.get("merged", {}).get("roots", [])):
        note = {"at": note["at"]} | note["merged"]
        board.write(board.NOTES, agent, session, note)
    return None if note.get("told") else note.get("text")


def _mark_note_as_told(agent: str, session: str, record: dict[str, Any]) -> None:
    """Keep the note from being given again, once a turn has put it into the history.

    A session that is opened and closed without a turn may drop it, so giving it at the start is not enough.
    """
    note = board.read(board.NOTES, agent, session) or {}
    if note.get("text") and not note.get("told") and record.get("started", 0) > note.get("at", 0):
        board.write(board.NOTES, agent, session, note | {"told": True})


def _runs_elsewhere(agent: str, event: Dialect) -> str | None:
    """Return the refusal for a session that was resumed by hand while a handoff's pane still has it."""
    for name in (name for name in board.names(board.SESSIONS, agent) if name.startswith(f"{event.session}@")):
        other = board.read(board.SESSIONS, agent, name) or {}
        is_in_another_pane = other.get("run") and other["run"] != os.environ.get(RUN_VARIABLE)
        if is_in_another_pane and not other.get("closed") and _is_alive(other):
            return f"This session is open in its pane. Go on there: `handoff open {other['run']}`."
    return None


def _is_alive(record: dict[str, Any]) -> bool:
    return bool(record.get("birth")) and birth(record["pid"]) == record["birth"]


def _fence(agent: str, event: Dialect) -> str | None:
    """Return the message of the session's fence, or None if it has no fence."""
    marker = board.read(board.FENCES, agent, event.session)
    if marker is None:
        return None
    return marker.get("message") or _HANDED_OFF


def _on_prompt(agent: str, event: Dialect, refusal: str | None) -> Reply | None:
    """Block a refused prompt, run `/handoff`, or add the text that handoff has woken the session for."""
    first, _, words = event.typed().partition(" ")
    if refusal is None and first == event.command:
        from handoff.hooks.slash_command import start

        _record(agent, event, _BLOCKED)
        return event.block_prompt(start(event.session, words)[0])
    if refusal is None:
        text = _take_prompt(agent, event.session)
        return event.context(text) if text else None
    _record(agent, event, _BLOCKED)
    return event.block_prompt(refusal)


def _take_prompt(agent: str, session: str) -> str | None:
    """Take the text that handoff has woken the session for, if there is one and it is recent."""
    signal = board.read(board.SIGNALS, agent, f"{session}.prompt")
    if signal is None:
        return None
    board.remove(board.SIGNALS, agent, f"{session}.prompt")
    return signal.get("text") if time.time() - signal.get("at", 0) < _SIGNAL_SECONDS else None


def _on_tool(agent: str, event: Dialect, fence: str | None, record: dict[str, Any]) -> Reply | None:
    """Return the decision on a tool call.

    Where no reply can end a fenced turn, the call is held until the fence is lifted or the agent ends. An editor's turn
    would then never end, so its call is refused once the session runs on the workstation.
    """
    if fence is not None:
        if reply := _stop(event, fence, record):
            _record(agent, event, TOOLS_DONE)
            return reply
        if event.session.startswith(board.TRIAL):
            # A trial of the fence cannot wait for a call to be released.
            return event.refuse_tool(fence)
        _record(agent, event, _HELD)
        pid = event.pid()
        # Before the agent's own limit, after which it would run the call.
        give_up = time.time() + HOLD_SECONDS - 3600
        born = birth(pid)
        while fence is not None and time.time() < give_up and birth(pid) == born:
            if _has_left_its_host(agent, event):
                return event.refuse_tool(f"{fence} {_END_THE_TURN}")
            time.sleep(0.25)
            fence = _fence(agent, event)
        if fence is not None:
            return event.refuse_tool(fence)
        # The handoff was cancelled, so the call goes ahead.
        return decide(agent, event)
    if refusal := moved_paths.refusal(agent, event.session, event.input):
        _record(agent, event, TOOLS_DONE)
        return event.refuse_tool(refusal)
    return event.approve_tool() if approval.is_harmless(event.shell_command()) else None


def _has_left_its_host(agent: str, event: Dialect) -> bool:
    """Return whether a fenced session has left an editor or app, so that no rollback will want its held call."""
    marker = board.read(board.FENCES, agent, event.session) or {}
    return "successor" in marker or board.read(board.SIGNALS, agent, f"{marker.get('handoff')}.left") is not None


def _record(agent: str, event: Dialect, kind: str) -> dict[str, Any]:
    """Apply the event to the record of this session and process, and return the new record."""
    pid = event.pid()
    name = f"{event.session}@{pid}"
    now = time.time()
    # Tools that run side by side have hooks that do too.
    with open(board.lock_file(agent), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        old = board.read(board.SESSIONS, agent, name) or {}
        record = _changed(old, event, kind, now)
        if (record["activity"], record["detail"]) != (old.get("activity"), old.get("detail")):
            record["since"] = now
        if "origin" not in record and kind in (START, TOOL) and (origin := event.origin(record)):
            record["origin"] = origin
        record |= {"session": event.session, "pid": pid, "birth": birth(pid), "heard": now}
        if not event.session.startswith(board.TRIAL):
            board.write(board.SESSIONS, agent, name, record | {"run": os.environ.get(RUN_VARIABLE)})
    return record


def _changed(old: dict[str, Any], event: Dialect, kind: str, now: float) -> dict[str, Any]:
    """Return the record as it is after an event of this kind.

    Each of its `tools` is a list: the call's label, its start, and the id of the subagent that made it, if one did.
    """
    is_held = kind == _HELD or (kind == TOOLS_DONE and old.get("held"))
    record = old | event.facts() | {"closed": kind == END, "held": is_held}
    tools = dict(old.get("tools", {}))
    busy = old.get("activity", "idle") != "idle"
    label = event.label()
    own = event.subagent is None
    if kind == START:
        # A compaction starts the session anew, wherever its shell has gone meanwhile.
        if not event.compacted or "cwd" not in old:
            record |= {"cwd": os.path.realpath(event.cwd), "started": now}
            record.setdefault("resumed", event.resumes)
    elif kind == PROMPT:
        record["was_busy"] = busy
        if not busy:
            tools = {}
        busy = True
    elif kind == _BLOCKED:
        busy = bool(old.get("was_busy"))
    elif kind == TOOL:
        busy = True
        if event.tool not in event.containers:
            tools[event.call] = [label, now, *([] if own else [event.subagent])]
    elif kind in (TOOLS_DONE, _HELD):
        tools = {call: tool for call, tool in tools.items() if call not in event.finished_calls()}
    elif kind in (TURN_OVER, END) and own:
        # A subagent in the background outlives its parent's turn.
        running = event.running_subagents() if kind == TURN_OVER else []
        tools = {call: tool for call, tool in tools.items() if tool[2:] and (running is None or tool[2] in running)}
        busy = False
    if kind == ASKING:
        activity = "waiting_input"
        detail = label
    elif tools:
        newest = list(tools.values())[-1]
        activity = "running_tool"
        detail = newest[0]
    else:
        activity = "active" if busy else "idle"
        detail = ""
    return record | {"tools": tools, "activity": activity, "detail": detail, "questions": _questions(old, event, kind)}


def _questions(old: dict[str, Any], event: Dialect, kind: str) -> dict[str, Any]:
    """Return the permission prompts that are open after the event, by id.

    No event says that one was answered. It counts while its hook runs, or else until its tool or turn has ended.
    """
    found = dict(old.get("questions", {}))
    if kind == ASKING and (text := event.question()):
        hook = {"pid": os.getpid(), "birth": birth(os.getpid())} if event.stays_with_question else {}
        return found | {os.urandom(3).hex(): {"text": text, **hook}}
    if found and event.stays_with_question:
        return {id: asked for id, asked in found.items() if birth(asked["pid"]) == asked["birth"]}
    if found and kind == TOOLS_DONE:
        return {id: asked for id, asked in found.items() if asked["text"] != event.question()}
    return {} if kind in (TURN_OVER, END) else found
