"""Copilot CLI's sessions, from its own locks and histories."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Pane, Sessions
from handoff.adapters.copilot import hooks, turn
from handoff.adapters.copilot.history import EVENTS, WORKSPACE, CopilotHistory
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.folders import read_yaml
from handoff.adapters.support.keyboard import ESCAPE
from handoff.adapters.support.transcripts import readable
from handoff.core.conversation import Question
from handoff.core.session import Activity, Session, SessionState
from handoff.system import birth, processes
from handoff.system.processes import Process

# No hook can end a request under way. Past this wait it is left to run out: whatever it asks for is refused.
_REQUEST_SECONDS = 5.0
_DIALOG = "1. Yes"


class CopilotSessions(Sessions):
    program: CopilotProgram
    history: CopilotHistory

    def __init__(self, program: CopilotProgram, history: CopilotHistory) -> None:
        super().__init__(program, history)
        self._last_tool: dict[str, float] = {}

    def _holders(self, id: str = "*") -> list[tuple[str, int]]:
        """Each open session with its process. A lock outlives a crash, and its pid may be another's by now."""
        found = []
        for lock in self.program.sessions.glob(f"{id}/inuse.*.lock"):
            with suppress(FileNotFoundError, ValueError):
                began = birth.started(pid := int(lock.name.split(".")[1]))
                found += [(lock.parent.name, pid)] if began and self._is_its_own(pid, began, lock) else []
        return found

    def _is_its_own(self, pid: int, began: float, lock: Path) -> bool:
        """By its name too, since a clock that was set has moved the time of its start."""
        if began < lock.stat().st_mtime + 1:
            return True
        return (process := processes.find(pid)) is not None and self.program.runs_sessions(process)

    def recent(self, limit: int) -> list[Session]:
        found = sorted(self.program.sessions.glob(f"*/{EVENTS}"), key=lambda path: path.stat().st_mtime, reverse=True)
        return readable(self.find, [*(path.parent.name for path in found[:limit]), *dict(self._holders())])

    def find(self, id: str) -> Session | None:
        if id == self.program.environment.get(self.program.session_variable):
            id = hooks.root_of(str(self.program.sessions), id)
        if not (path := self.history.transcript(id)) or "cwd" not in (about := read_yaml(path.with_name(WORKSPACE))):
            return None
        variables = {name: value for name, value in self.program.environment.items() if name == "COPILOT_HOME"}
        title = str(about.get("name") or about.get("summary") or "")
        return Session(self.program.name, id, title, str(about["cwd"]), path.stat().st_mtime, self.state(id), variables)

    def state(self, id: str) -> SessionState:
        path, hooked = self.history.transcript(id), presence.open_records(self.program.name, [id])
        pids = [pid for _, pid in self._holders(id)] if path else []
        if not path or not (pids := pids or [record["pid"] for record in hooked]):
            return super().state(id)
        # Read first: a hook that ran before this has its event in the history by the time that is newer.
        written = path.stat().st_mtime
        state = turn.read(path).state(pids[0])
        if state.activity is Activity.IDLE and hooked and hooked[-1]["activity"] != Activity.IDLE:
            unwritten = written < hooked[-1]["heard"] > time.time() - _REQUEST_SECONDS
            return replace(state, activity=Activity.ACTIVE) if unwritten else state
        if state.activity is Activity.ACTIVE and (tries := self.history.failed_tries(id)):
            return replace(state, activity=Activity.RETRYING, detail=tries[0]["data"]["input"]["error"]["message"])
        return state

    def heard(self, id: str) -> float:
        return path.stat().st_mtime if (path := self.history.transcript(id)) else 0.0

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        state, now = super().stop(id, interrupt, waited), time.time()
        if state is None:
            return None
        # A call that began after the fence is being refused.
        if state.activity is Activity.RUNNING_TOOL and state.since < now - waited + 0.5:
            self._last_tool[id] = now
            if interrupt:
                processes.end(lambda: {job.pid for job in self.jobs(id)})
            return state
        if state.activity is Activity.WAITING_INPUT and self.questions(id):
            return None if ending else self._withdraw(id, state)
        quiet = min(waited, now - self._last_tool.get(id, 0))
        return (
            None
            if quiet > (1 if interrupt or state.activity is Activity.WAITING_INPUT else _REQUEST_SECONDS)
            else state
        )

    def _withdraw(self, id: str, state: SessionState) -> SessionState:
        """No hook runs after a yes, or closes the dialog. So its UI is ended, if no other work runs there."""
        others = [other for other, pid in self._holders() if pid == state.pid and other != id]
        process = processes.find(state.pid or 0)
        busy = any(self.state(other).activity not in (Activity.IDLE, Activity.EXITED) for other in others)
        if process and not busy and not self.program.is_shared(process):
            processes.end(lambda: {process.pid} if birth.birth(process.pid) else set(), grace=10)
        return state

    def questions(self, id: str) -> list[tuple[str, Question]]:
        path = self.history.transcript(id)
        return [(id, question) for question in turn.read(path).questions()] if path and self._holders(id) else []

    def answer(self, id: str, question: Question, yes: bool, pane: Pane) -> None:
        """Its dialog shows the oldest."""
        if self.question(id, pane) == question and _DIALOG in pane.screen():
            pane.press("1" if yes else ESCAPE)

    def jobs(self, id: str) -> list[Process]:
        """A shell gives way to its last command, which is then a child of Copilot CLI itself."""
        variable, sessions = self.program.session_variable, str(self.program.sessions)
        marked = [(each, each.environment()) for each in processes.own()]
        ids = {found[variable] for _, found in marked if variable in found}
        own = {each for each in ids if each == id or hooks.root_of(sessions, each) == id}
        return [process for process, found in marked if found.get(variable) in own]

    def resume_command(self, id: str) -> list[str]:
        return ["copilot", f"--resume={id}"]
