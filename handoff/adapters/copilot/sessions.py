"""Finding and stopping Copilot CLI's sessions, from its own locks, logs and histories."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.runner import Pane
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.copilot import current_turn, hooks, session_processes
from handoff.adapters.copilot.history import EVENTS, WORKSPACE, CopilotHistory
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.keyboard import ESCAPE
from handoff.adapters.support.transcripts import readable, time_of
from handoff.adapters.support.yaml_files import read_yaml
from handoff.core.conversation import Question
from handoff.core.session import Activity, Session, SessionState
from handoff.system import birth, processes
from handoff.system.processes import Process

# No hook can end a request under way. Past this wait it is left to run out: whatever it asks for is refused.
_REQUEST_SECONDS = 5.0
# A Mac gives the start of a process in whole seconds.
_START_ROUNDING = 1
_DIALOG = "1. Yes"


class CopilotSessions(Sessions):
    """Copilot CLI's sessions in one home folder."""

    program: CopilotProgram
    history: CopilotHistory

    def __init__(self, program: CopilotProgram, history: CopilotHistory) -> None:
        super().__init__(program, history)
        self._last_tool: dict[str, float] = {}
        self._last_shown: tuple[float, dict[str, int]] = (0, {})

    def _shown(self) -> dict[str, int]:
        """Return the pid of the UI that shows each session. It is kept for a moment, since a listing asks for each."""
        if time.monotonic() > self._last_shown[0] + 0.2:
            in_front = {pid: id for id, pid in session_processes.showing(self.program)}
            self._last_shown = (time.monotonic(), {id: pid for pid, id in in_front.items()})
        return self._last_shown[1]

    def recent(self, limit: int) -> list[Session]:
        found = sorted(self.program.sessions.glob(f"*/{EVENTS}"), key=lambda path: path.stat().st_mtime, reverse=True)
        live = [*dict(session_processes.locking(self.program)), *self._shown()]
        return readable(self.find, [*(path.parent.name for path in found[:limit]), *live])

    def find(self, id: str) -> Session | None:
        if id == self.program.environment.get(self.program.session_variable):
            id = hooks.root_of(str(self.program.sessions), id)
        path = self.history.transcript(id)
        about = read_yaml(path.with_name(WORKSPACE)) if path else {}
        if not path or "cwd" not in about:
            return None
        variables = {name: value for name, value in self.program.environment.items() if name == "COPILOT_HOME"}
        title = str(about.get("name") or about.get("summary") or "")
        return Session(self.program.name, id, title, str(about["cwd"]), path.stat().st_mtime, self.state(id), variables)

    def state(self, id: str) -> SessionState:
        path = self.history.transcript(id)
        hooked = presence.open_records(self.program.name, [id])
        pids = [pid for _, pid in session_processes.locking(self.program, id)] if path else []
        pids = pids or [record["pid"] for record in hooked]
        if not path or not pids:
            shown = self._shown().get(id)
            return SessionState(Activity.IDLE, pid=shown) if shown and not hooked else super().state(id)
        # Read first: a hook that ran before this has its event in the history by the time that is newer.
        written = path.stat().st_mtime
        state = self._turn(id).state(pids[0])
        if state.activity is Activity.IDLE and hooked and hooked[-1]["activity"] != Activity.IDLE:
            heard = hooked[-1]["heard"]
            unwritten = heard > written and heard > time.time() - _REQUEST_SECONDS
            return replace(state, activity=Activity.ACTIVE) if unwritten else state
        if state.activity is Activity.ACTIVE and (tries := self.history.failed_tries(id)):
            return replace(state, activity=Activity.RETRYING, detail=tries[0][0])
        return state

    def _turn(self, id: str) -> current_turn.Turn:
        def opened() -> float:
            starts = filter(None, (birth.started(pid) for _, pid in session_processes.locking(self.program, id)))
            return min(starts, default=float("inf"))

        return current_turn.read(self.history.require_transcript(id), opened)

    def must_fork(self, id: str, folder: Path) -> bool:
        """Return whether the session is live or a running UI has shown it, since a UI keeps those in memory."""
        return super().must_fork(id, folder) or id in dict(session_processes.showing(self.program))

    def heard(self, id: str) -> float:
        path = self.history.transcript(id)
        return path.stat().st_mtime if path else 0.0

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        state = super().stop(id, interrupt, waited)
        now = time.time()
        if state is None:
            return None
        # A call that began after the fence is being refused.
        if state.activity is Activity.RUNNING_TOOL and state.since < now - waited + 0.5:
            self._last_tool[id] = now
            if interrupt:
                processes.end(lambda: self._commands(id))
            return state
        if state.activity is Activity.WAITING_INPUT and self.questions(id):
            if interrupt:
                processes.end(lambda: self._commands(id))
            return None if ending and not self._commands(id) else self._withdraw(id, state)
        quiet = min(waited, now - self._last_tool.get(id, 0))
        patience = 1 if interrupt or state.activity is Activity.WAITING_INPUT else _REQUEST_SECONDS
        return None if quiet > patience else state

    def _commands(self, id: str) -> set[int]:
        """Return the processes of the calls under way, and no server that an earlier call has left running."""
        calls = self._turn(id).calls
        since = time_of(calls[0]) if calls else float("inf")
        return {job.pid for job in self.jobs(id) if (birth.started(job.pid) or 0) + _START_ROUNDING > since}

    def _withdraw(self, id: str, state: SessionState) -> SessionState:
        """Withdraw a permission prompt by ending its UI, if no other work runs there.

        No hook runs after a yes, or closes the dialog.
        """
        others = [other for other, pid in session_processes.locking(self.program) if pid == state.pid and other != id]
        process = processes.find(state.pid or 0)
        busy = any(self.state(other).busy for other in others)
        if process and not busy and not self._commands(id) and not self.program.is_shared(process):
            processes.end(lambda: {process.pid} if birth.birth(process.pid) else set(), grace=10)
        return state

    def questions(self, id: str) -> list[tuple[str, Question]]:
        is_open = self.history.transcript(id) and any(session_processes.locking(self.program, id))
        return [(id, question) for question in self._turn(id).questions()] if is_open else []

    def answer(self, id: str, question: Question, yes: bool, pane: Pane) -> None:
        """Press the key that answers the dialog, if it shows this question. It shows the oldest."""
        if self.question(id, pane) == question and _DIALOG in pane.screen():
            pane.press("1" if yes else ESCAPE)

    def marked_jobs(self, id: str) -> list[Process]:
        """List the processes that name the session or one of its subagents.

        A shell gives way to its last command, which is then a child of Copilot CLI itself.
        """
        variable = self.program.session_variable
        sessions = str(self.program.sessions)
        marked = [(each, each.environment()) for each in processes.own()]
        ids = {found[variable] for _, found in marked if variable in found}
        own = {each for each in ids if each == id or hooks.root_of(sessions, each) == id}
        return [process for process, found in marked if found.get(variable) in own]

    def resume_command(self, id: str) -> list[str]:
        return ["copilot", f"--resume={id}"]
