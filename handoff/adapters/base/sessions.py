"""The part of an adapter that finds sessions, and stops or steers them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.history import History
from handoff.adapters.base.program import Program
from handoff.adapters.base.runner import Pane
from handoff.core.conversation import Question
from handoff.core.session import Session, SessionState
from handoff.store import board
from handoff.system import jobs, processes
from handoff.system.processes import Process


class Sessions(ABC):
    """Finds an agent's sessions, says what each is doing, and stops or steers one."""

    def __init__(self, program: Program, history: History) -> None:
        self.program = program
        self.history = history

    @abstractmethod
    def recent(self, limit: int) -> list[Session]:
        """List the newest top-level sessions, and every live one."""

    @abstractmethod
    def find(self, id: str) -> Session | None:
        """Return the session with this whole id. A subagent's id gives the session that started it."""

    def state(self, id: str) -> SessionState:
        """Return what the session is doing now."""
        return presence.state(self.program.name, self.history.family(id))

    def heard(self, id: str) -> float:
        """Return when the session last gave a sign of life."""
        return max(
            (record["heard"] for record in presence.open_records(self.program.name, self.history.family(id))),
            default=0.0,
        )

    def expect_fence(self, id: str) -> None:
        """Begin whatever makes `stop` quicker. The fence may follow in a moment, or not at all."""
        return

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        """Help a fenced session to stop. Return what it is still doing, or None once it has stopped.

        It is called again and again, with the seconds `waited` so far. With `interrupt`, a running tool is ended too.
        `ending` says that the session's process will be ended afterwards.
        """
        state = self.state(id)
        return state if state.busy else None

    def prompt(self, id: str, text: str) -> bool:
        """Give a prompt to an idle session in the user's own terminal. Return False if the agent offers no way."""
        return False

    def questions(self, id: str) -> list[tuple[str, Question]]:
        """List the permission prompts that bridges have announced, oldest first, each with the session that asks."""
        return [
            (record["session"], Question(key, asked["text"]))
            for record in presence.open_records(self.program.name, self.history.family(id))
            for key, asked in record.get("questions", {}).items()
            if "pid" not in asked or presence.alive(asked)
        ]

    def question(self, id: str, pane: Pane) -> Question | None:
        """Return the permission prompt that can be answered now, if any."""
        return next((question for _, question in self.questions(id)), None)

    def answer(self, id: str, question: Question, yes: bool, pane: Pane) -> None:
        """Answer a permission prompt, for this once.

        The bridge answers by the question's id, so the answer cannot reach another question.
        """
        for session in (session for session, asked in self.questions(id) if asked == question):
            board.signal(self.program.name, session, "answer", question=question.id, yes=yes)

    def as_shown(self, state: SessionState, pane: Pane) -> SessionState:
        """Return the state, corrected by the screen where no event tells of a change."""
        return state

    def unload(self, id: str) -> None:
        """Have a shared server let go of the session, if it is idle and no UI shows it."""
        return

    def must_fork(self, id: str, folder: Path) -> bool:
        """Return whether the returning history needs a new id, since a process here would go on from the old one."""
        return self.state(id).live

    def jobs(self, id: str) -> list[Process]:
        """Return the processes that the session's tools have left running.

        Most are found by a variable that names the session. system/jobs.py finds those whose environment is hidden.
        """
        pid = self.state(id).pid
        session = self.find(id)
        agents = [pid] if pid else []
        folder = checkout_of(Path(session.cwd).resolve()) if session else None
        family = self.history.family(id)
        # If the process runs other sessions too, only its commands in this session's checkout count.
        is_shared = any(
            record["pid"] == pid and record["session"] not in family
            for record in presence.open_records(self.program.name)
        )
        found = {job.pid for job in self.marked_jobs(id)} | jobs.hidden_commands(agents, folder if is_shared else None)
        if folder:
            found |= jobs.hidden_orphans(folder, agents)
        # A tool's shell may show the session's id in its environment, while its commands hide theirs.
        shells = [each.pid for each in processes.marked(self.program.session_variable, id) if each.pid != pid]
        if shells:
            found |= {child.pid for child in processes.descendants(shells) if jobs.is_hidden(child)}
        found = jobs.with_relatives(found, spared=agents)
        return [process for process in processes.own() if process.pid in found] if found else []

    def marked_jobs(self, id: str) -> list[Process]:
        """Return those jobs whose environment names the session. The agent's own helpers are its direct children."""
        own = self.state(id).pid
        found = [
            p for member in self.history.family(id) for p in processes.marked(self.program.session_variable, member)
        ]
        return [process for process in found if own not in (process.pid, process.parent)]

    def left_behind(self, id: str) -> list[str]:
        """Describe the work of the session that will not travel, besides its running processes."""
        return []

    @abstractmethod
    def resume_command(self, id: str) -> list[str]:
        """Return the command that resumes the session in a terminal."""

    def switch_advice(self, id: str) -> str:
        """Say how a UI that is open gets to this session."""
        return f"type `/resume {id}`"

    def host_in_history(self, id: str) -> str:
        """Return the editor or app that the session's history names, for one that no bridge has seen."""
        return ""

    def link(self, host: str, id: str) -> str:
        """Return the link that opens the session in this editor or app, or nothing if it has none."""
        return ""

    def attach_command(self, id: str) -> list[str] | None:
        """Return the command that shows a session which runs with no terminal of its own."""
        return None
