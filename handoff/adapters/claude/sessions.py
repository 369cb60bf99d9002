"""Finding and stopping Claude Code's sessions, from its own record of each process and from our hooks.

A nudge is a change to a file that Claude Code watches. It runs a hook of ours, which can wake an idle session.
"""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.claude import hosts, permission_mode
from handoff.adapters.claude.history import ClaudeHistory, project_key
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.hook_events import NUDGE_PATIENCE_SECONDS
from handoff.adapters.support.json_lines import rows, rows_backwards, text_of
from handoff.adapters.support.transcripts import readable
from handoff.core.session import Activity, Session, SessionState
from handoff.store import board
from handoff.system import birth, processes
from handoff.system.processes import Process

# No hook can end a request under way. Past this wait it is left to run out: whatever it asks for is refused.
_REQUEST_SECONDS = 5.0
_NUDGE_SECONDS = 6.0
# By then a process that watches for the nudge has seen it.
_WATCH_SECONDS = 1.5


def _is_of_its_process(record: dict[str, Any]) -> bool:
    """Return whether a record is that of the process which has its pid now, and not of an earlier one."""
    if sys.platform == "linux":
        born = birth.birth(record["pid"])
        return born is not None and born.endswith(f":{record.get('procStart', born.partition(':')[2])}")
    began = birth.started(record["pid"])
    return began is not None and began <= record.get("startedAt", 0) / 1000 + 1


class ClaudeSessions(Sessions):
    """Claude Code's sessions in one home folder."""

    program: ClaudeProgram
    history: ClaudeHistory

    def __init__(self, program: ClaudeProgram, history: ClaudeHistory) -> None:
        super().__init__(program, history)
        # The running processes, kept for the length of one listing.
        self._listed: dict[int, dict[str, Any]] | None = None
        # When `stop` began to wait for each session's nudge.
        self._nudged: dict[str, float] = {}
        # When `expect_fence` nudged each session.
        self._expected: dict[str, float] = {}
        # The sessions that were also nudged through the settings file.
        self._touched: set[str] = set()

    def running(self) -> dict[int, dict[str, Any]]:
        """Return Claude Code's own record of each process, by pid. It knows of an Escape, which no hook is told."""
        if self._listed is not None:
            return self._listed
        records = map(read_json, self.program.home.glob("sessions/*.json"))
        return {record["pid"]: record for record in records if "pid" in record and _is_of_its_process(record)}

    def recent(self, limit: int) -> list[Session]:
        # Asked once for all: on macOS every check of a process starts `ps`.
        self._listed = self.running()
        live = [self.history.transcript(record.get("sessionId", "")) for record in self._listed.values()]
        try:
            found = readable(self._session, filter(None, [*self.history.transcripts("*")[:limit], *live]))
            return [
                session for session in found if not self.history.transcript(self.history.successor(session.id) or "")
            ]
        finally:
            self._listed = None

    def find(self, id: str) -> Session | None:
        path = self.history.transcript(id)
        return self._session(path) if path else None

    def _session(self, path: Path) -> Session | None:
        """Return the session in this transcript, or None if nothing names its folder."""
        id = path.stem
        status = path.stat()
        opening = list(rows(path, limit=30))
        recent = list(rows_backwards(path, max(0, status.st_size - (1 << 18))))
        # The folder that it was started in, which is the one that its key stands for. A shell's `cd` moves the others.
        named = [*(record.get("cwd") for record in self.running().values() if record.get("sessionId") == id)]
        named += [presence.latest(self.program.name, id, "cwd"), *(row.get("cwd") for row in [*opening, *recent])]
        folders: list[str] = list(dict.fromkeys(self.history.since_moved(id, cwd) for cwd in named if cwd))
        started = (
            str(up) for cwd in folders for up in (Path(cwd), *Path(cwd).parents) if project_key(up) == path.parent.name
        )
        titles = [row.get(key) for key in ("customTitle", "aiTitle", "summary") for row in [*recent, *opening]]
        asked = [
            text_of(row["message"].get("content"))
            for row in opening
            if row.get("type") == "user" and not row.get("isMeta")
        ]
        titles += [text for text in asked if not text.startswith("<")]
        title = next((title for title in titles if title), "")
        variables = {
            name: self.program.environment[name] for name in ("CLAUDE_CONFIG_DIR",) if name in self.program.environment
        }
        if not folders:
            return None
        cwd = self._works_in(id, next(started, folders[0]))
        return Session(self.program.name, id, str(title), cwd, status.st_mtime, self.state(id), variables)

    def _works_in(self, id: str, started: str) -> str:
        """Return the folder that the session works in.

        Resumed from another checkout, a session works in that, though its transcript stays under the old key.
        """
        moved = (board.read(board.NOTES, self.program.name, id) or {}).get("at", 0)
        records = [record for record in presence.records(self.program.name, [id]) if record.get("started", 0) > moved]
        last = Path(max(records, key=lambda record: record["started"])["cwd"] if records else started)
        return started if checkout_of(last) == checkout_of(Path(started)) else str(last)

    def state(self, id: str) -> SessionState:
        hooked = super().state(id)
        for pid, record in self.running().items():
            if record.get("sessionId") == id:
                since = record.get("updatedAt", 0) / 1000
                if record.get("status") == "waiting":
                    return SessionState(
                        Activity.WAITING_INPUT, hooked.detail or record.get("waitingFor", ""), since, pid
                    )
                # A terminal's record has no status while it starts.
                if "status" not in record and record.get("entrypoint") == "cli" and not hooked.busy:
                    return SessionState(Activity.IDLE, "", since, pid)
                # "shell" is idle, with a command in the background.
                if record.get("status") in ("idle", "shell"):
                    # Its record trails a new prompt by a moment.
                    trailing = hooked.activity is not Activity.IDLE and hooked.since > max(since, time.time() - 2)
                    return hooked if trailing else SessionState(Activity.IDLE, "", since, pid)
                if hooked.activity in (Activity.RUNNING_TOOL, Activity.WAITING_INPUT):
                    return SessionState(Activity.RUNNING_TOOL, hooked.detail, hooked.since, pid)
                return SessionState(Activity.ACTIVE, "", max(since, hooked.since), pid)
        return hooked

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        state = super().stop(id, interrupt, waited)
        if state and state.activity is Activity.RUNNING_TOOL and interrupt and state.pid:
            shells = [
                p.pid for p in processes.descendants([state.pid]) if any("shell-snapshots" in word for word in p.argv)
            ]
            doomed = {*shells, *(child.pid for child in processes.descendants(shells))}
            processes.end(lambda: {pid for pid in doomed if birth.birth(pid)})
        if state and state.activity is Activity.WAITING_INPUT:
            # The hook withdraws a permission prompt. Any other dialog runs no tool when it is answered.
            waiting_for = self.running().get(state.pid or 0, {}).get("waitingFor", "permission")
            if ending or (waited > 1 and (interrupt or "permission" not in waiting_for)):
                return None
        hooked = presence.open_records(self.program.name, [id])
        if state and state.activity is Activity.ACTIVE and hooked:
            # The hook that ends the request will say whether a key has changed the mode.
            if not interrupt and permission_mode.may_have_changed(hooked[-1]):
                return state
            quiet = min(waited, time.time() - hooked[-1]["heard"])
            patience = 1 if interrupt else _REQUEST_SECONDS
            return None if quiet > patience else state
        # The hook has answered, but its last rows reach the transcript a moment later.
        path = self.history.transcript(id)
        unsettled = hooked and path and time.time() - max(path.stat().st_mtime, hooked[-1]["heard"]) < 0.15
        if state is None and (unsettled or self._awaits_nudge(id, hooked, waited)):
            return SessionState(Activity.ACTIVE)
        return state

    def expect_fence(self, id: str) -> None:
        """Nudge an idle session early.

        Claude Code takes half a second to notice a nudge, and our hook then waits for the fence.
        """
        if self.state(id).activity is Activity.IDLE and presence.latest(self.program.name, id, "watching"):
            self._expected[id] = time.time()
            board.signal(self.program.name, id, "nudge")

    def _awaits_nudge(self, id: str, hooked: list[presence.Record], waited: float) -> bool:
        """Have an idle UI report its state, and return whether it has yet to.

        A rewind, and a mode that was chosen with Shift-Tab, are only in its memory until the next prompt. So it is
        given one, which the fence then blocks.
        """
        last = hooked[-1] if hooked else {}
        now = time.time()
        if id not in self._nudged:
            shown = [r.get("updatedAt", 0) / 1000 for r in self.running().values() if r.get("sessionId") == id]
            # All that shows of a rewind is that the process has changed its record, as it does for any dialog.
            had_dialog = bool(hooked) and max(shown, default=0) >= last["heard"] + 0.5
            # A workstation's mode does not come home.
            has_old_mode = bool(shown) and not last.get("run") and last.get("mode_at", 0) < now - waited
            if not (had_dialog or has_old_mode):
                return False
            self._nudged[id] = now
            is_waiting = board.read(board.SIGNALS, self.program.name, f"{id}.nudge") is not None
            if id not in self._expected or (is_waiting and now > self._expected[id] + NUDGE_PATIENCE_SECONDS):
                board.signal(self.program.name, id, "nudge")
        nudged = self._nudged[id]
        if last.get("mode_at", 0) > nudged or now > nudged + _NUDGE_SECONDS:
            return False
        if id not in self._touched and (not last.get("watching") or now > nudged + _WATCH_SECONDS):
            # Any process notices this, also one that began before `install` and so watches no file of ours.
            self._touched.add(id)
            board.signal(self.program.name, id, "nudge")
            with suppress(OSError):
                os.utime(self.program.settings_file)
        return True

    def prompt(self, id: str, text: str) -> bool:
        """Wake the session. The hook that sees its new turn begin adds the text."""
        board.signal(self.program.name, id, "prompt", text=text)
        board.signal(self.program.name, id, "nudge")
        # For a process that watches no file of ours.
        with suppress(OSError):
            os.utime(self.program.settings_file)
        return True

    def marked_jobs(self, id: str) -> list[Process]:
        return [process for process in super().marked_jobs(id) if not Path(process.argv[0]).name.startswith("claude")]

    def left_behind(self, id: str) -> list[str]:
        return list(presence.latest(self.program.name, id, "scheduled") or [])

    def resume_command(self, id: str) -> list[str]:
        return [self.program.command(), "--resume", id]

    def host_in_history(self, id: str) -> str:
        return hosts.BY_ENTRY_POINT.get(self.history.last_value(id, "entrypoint"), "")

    def link(self, host: str, id: str) -> str:
        return hosts.link(host, id)

    def attach_command(self, id: str) -> list[str] | None:
        jobs = [record.get("jobId") for record in self.running().values() if record.get("sessionId") == id]
        return next(([self.program.require(), "attach", job] for job in jobs if job), None)
