"""Codex's threads: finding them, and stopping a turn."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.answer_cache import Recent
from handoff.adapters.base.runner import Pane
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.codex import hooks, hosts
from handoff.adapters.codex.daemon import Daemon
from handoff.adapters.codex.history import CodexHistory, thread_of
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.codex.transfer import CodexTransfer
from handoff.adapters.support.json_lines import rows, text_of
from handoff.adapters.support.keyboard import ESCAPE
from handoff.adapters.support.transcripts import readable
from handoff.core.conversation import Question
from handoff.core.session import Activity, Session, SessionState
from handoff.core.text import counted
from handoff.system import birth, jobs, processes
from handoff.system.open_files import has_open
from handoff.system.processes import Process

# A command that runs longer returns to the model and goes on in the background, with no further event.
_YIELD_SECONDS = 11.0
# A goal may have been about to begin a turn as it was held.
_GOAL_SECONDS = 0.5
# A command starts within this time of its hook.
_START_SECONDS = 5
_FOLDERS = ("CODEX_HOME", "CODEX_SQLITE_HOME")
_CALL_VARIABLE = "CODEX_TOOL_CALL_ID"
# At the foot of the screen, where the input box would be.
_APPROVAL = re.compile(r"(?s)Would you like to (?!.*Would you like to ).*1\. Yes, [^\n]*\(y\).*to\s+cancel[^\n]*\s*\Z")
_WORKING = re.compile(r"(?s)esc to interrupt(?!.*to confirm)")


def _interrupt(daemon: Daemon, threads: list[str]) -> None:
    """Have the daemon end any turn under way in these threads."""
    for thread in threads:
        for turn in daemon.call("thread/turns/list", threadId=thread, limit=1).get("data", []):
            if turn["status"] == "inProgress":
                daemon.call("turn/interrupt", threadId=thread, turnId=turn["id"])


class CodexSessions(Sessions):
    """Codex's threads in one home folder, whether the daemon runs them or a process of their own."""

    program: CodexProgram
    history: CodexHistory

    def __init__(self, program: CodexProgram, history: CodexHistory, transfer: CodexTransfer) -> None:
        super().__init__(program, history)
        self.transfer = transfer
        # When each call began that `--now` has cut short.
        self._interrupted: dict[str, float] = {}
        # When a goal was last held.
        self._deferred = 0.0
        self._holder = Recent()

    def recent(self, limit: int) -> list[Session]:
        rollouts = self.history.search("????-??-??T*-????????-????-*")
        newest = sorted(
            (path for path in rollouts if "archived" not in path.parent.name), key=lambda path: -path.stat().st_mtime
        )[:limit]
        loaded = [
            lock.stem
            for lock in self.program.home.glob("thread-writer-locks/*.lock")
            if self.history.is_loaded(lock.stem)
        ]
        # One listing serves them all: a search walks every day's folder.
        for path in rollouts:
            self.history.listed.setdefault(thread_of(path.name), []).append(path)
        found = readable(self.find, [*(thread_of(path.name) for path in newest), *loaded])
        self.history.listed.clear()
        return list({session.id: session for session in found}.values())

    def find(self, id: str) -> Session | None:
        meta = self.history.meta(id)
        path = self.history.transcript(id)
        if not meta or path is None:
            return None
        if meta.get("thread_source") == "subagent":
            return self.find(meta.get("parent_thread_id") or "")
        indexed = self.history.query("SELECT coalesce(nullif(name, ''), title) FROM threads WHERE id = ?", id)
        said = (
            text_of(row["payload"].get("content"))
            for row in rows(path, 30)
            if row.get("payload", {}).get("role") == "user"
        )
        title = indexed[0][0] if indexed else ""
        if not title:
            title = next((text for text in said if not text.startswith(("<", "#"))), "")
        cwd = self.history.since_moved(id, self.history.context(id).get("cwd") or meta["cwd"])
        variables = {name: value for name, value in self.program.environment.items() if name in _FOLDERS}
        return Session(self.program.name, id, title, cwd, path.stat().st_mtime, self.state(id), variables)

    def state(self, id: str) -> SessionState:
        if not self.history.is_loaded(id):
            return SessionState(Activity.EXITED)
        hooked = presence.state(self.program.name, [id])
        if hooked.pid is None:
            hooked = replace(hooked, pid=self._hosts_server(id))
        # A turn that fails tells no hook.
        if all(
            self.history.turn_is_over(member) for member in self.history.family(id) if self.history.is_loaded(member)
        ):
            trailing = hooked.live and hooked.activity is not Activity.IDLE and time.time() - hooked.since < 0.5
            return hooked if trailing else SessionState(Activity.IDLE, "", hooked.since, hooked.pid)
        if hooked.activity is Activity.WAITING_INPUT:
            status = self.program.status(id)
            if status and not status.get("activeFlags"):
                return SessionState(Activity.RUNNING_TOOL, hooked.detail, hooked.since, hooked.pid)
        if hooked.live and hooked.activity is not Activity.IDLE:
            return hooked
        return SessionState(Activity.ACTIVE, pid=hooked.pid)

    def _hosts_server(self, id: str) -> int | None:
        """Return the editor's or app's server that has a thread loaded. No hook says so before a turn."""
        lock = self.history.lock(id)
        # Each load writes the lock, and a standby asks every second.
        return self._holder.until_changed(
            id, [lock], lambda: next((each.pid for each in self.program.hosted() if has_open(each.pid, lock)), None)
        )

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        if hooks.defer_goal(self.program.database_folder, id):
            self._deferred = time.monotonic()
        state = super().stop(id, interrupt, waited)
        if state is None and time.monotonic() < self._deferred + _GOAL_SECONDS and self.history.is_loaded(id):
            return SessionState(Activity.ACTIVE)
        record = next(reversed(presence.open_records(self.program.name, [id])), {})
        held = record.get("held") and all(time.time() - tool[1] > _YIELD_SECONDS for tool in record["tools"].values())
        if interrupt:
            self._interrupted |= {call: tool[1] for call, tool in record.get("tools", {}).items()}
        # An interrupt ends the turn and leaves its command running. With no daemon, ending that lets the turn stop.
        if self._interrupted and (state is None or not self.program.status(id)) and self._end_interrupted(id):
            return SessionState(Activity.ACTIVE)
        if state is None or (state.activity is Activity.RUNNING_TOOL and not (interrupt or held)):
            return state
        if not self.program.status(id):
            # No daemon runs it, so nothing can end its turn. A held call is as good, and so is a process about to end.
            return None if held or (ending and (interrupt or state.activity is Activity.WAITING_INPUT)) else state
        # Let the result of a tool that has just ended reach the rollout.
        if time.time() - record.get("heard", 0) > 0.1:
            with self.program.daemon() as daemon:
                if daemon:
                    _interrupt(daemon, self.history.family(id))
        return state

    def prompt(self, id: str, text: str) -> bool:
        """Start a turn through the daemon, which keeps the thread's model, sandbox and approvals."""
        if not self.program.status(id):
            return False
        with self.program.daemon() as daemon:
            return bool(daemon and daemon.call("turn/start", threadId=id, input=[{"type": "text", "text": text}]))
        return False

    def question(self, id: str, pane: Pane) -> Question | None:
        """Return the permission prompt that the screen shows.

        Its hook has ended before the dialog shows, so only the screen says which one that is.
        """
        asked = [question for _, question in self.questions(id)]
        dialog = _APPROVAL.search(pane.screen()) if asked else None
        if dialog is None:
            return None
        command = "".join(dialog[0].partition(" $ ")[2].split())
        alike = [each for each in asked if each.text.startswith("Bash: ") == bool(command)]
        shown = [each for each in alike if command.startswith("".join(each.text.removeprefix("Bash: ").split()))]
        found = max(reversed(shown), key=lambda each: len(each.text), default=alike[0] if len(alike) == 1 else None)
        if found is None:
            return None
        lines = [found.text]
        if reason := re.search(r"(?s)Reason: (.*?)\n\s*\n", dialog[0]):
            lines.append(f"Reason: {' '.join(reason[1].split())}")
        if command:
            lines.append("A yes may run it outside the sandbox.")
        return replace(found, text="\n".join(lines))

    def answer(self, id: str, question: Question, yes: bool, pane: Pane) -> None:
        shown = self.question(id, pane)
        if shown and shown.id == question.id:
            pane.press("y" if yes else ESCAPE)

    def as_shown(self, state: SessionState, pane: Pane) -> SessionState:
        """Return the state, corrected by the screen, since no event tells of a yes until its tool has ended."""
        answered = state.activity is Activity.WAITING_INPUT and _WORKING.search(pane.screen())
        return replace(state, activity=Activity.RUNNING_TOOL) if answered else state

    def _end_interrupted(self, id: str) -> bool:
        """End the commands of the calls that were cut short, and return whether there were any."""
        calls = self._interrupted
        self._interrupted = {}

        def is_of_a_call(job: Process) -> bool:
            if not jobs.is_hidden(job):
                return job.environment().get(_CALL_VARIABLE) in calls
            started = birth.started(job.pid) or 0
            return any(began - 1 < started < began + _START_SECONDS for began in calls.values())

        def commands() -> set[int]:
            agent = self.state(id).pid
            return jobs.with_relatives(
                [job.pid for job in self.jobs(id) if is_of_a_call(job)], [agent] if agent else []
            )

        if not commands():
            return False
        processes.end(commands)
        # Codex notes the command's end in the rollout.
        time.sleep(0.2)
        return True

    def marked_jobs(self, id: str) -> list[Process]:
        """List the processes that name the thread and a tool call.

        A shell gives way to its last command, which is then a child of Codex itself.
        """
        found = [
            p for member in self.history.family(id) for p in processes.marked(self.program.session_variable, member)
        ]
        return [process for process in found if _CALL_VARIABLE in process.environment()]

    def left_behind(self, id: str) -> list[str]:
        queued = self.history.query("SELECT 1 FROM queued_items WHERE thread_id = ?", id, database="queue")
        return [counted(len(queued), "queued prompt")] if queued else []

    def unload(self, id: str) -> None:
        """Have the daemon let go of an idle thread that no UI shows.

        The daemon keeps a thread for a minute after its last UI has gone, and loads only such a one afresh.
        """
        if not self.history.is_loaded(id) or self.program.status(id).get("type") != "idle":
            return
        loaded = self.history.lock(id).stat().st_mtime_ns
        with self.program.daemon() as daemon:
            if daemon:
                daemon.call("thread/resume", threadId=id, config={}, excludeTurns=True)
                if self.history.lock(id).stat().st_mtime_ns != loaded:
                    daemon.call("thread/archive", threadId=id)
                    daemon.call("thread/unarchive", threadId=id)

    def resume_command(self, id: str) -> list[str]:
        return [self.program.command(), "resume", "-C", ".", id]

    def host_in_history(self, id: str) -> str:
        return hosts.BY_ORIGINATOR.get(self.history.meta(id).get("originator", ""), "")

    def link(self, host: str, id: str) -> str:
        return hosts.link(host, id)

    def must_fork(self, id: str, folder: Path) -> bool:
        self.unload(id)
        return self.history.is_loaded(id) or not self.transfer.can_replace(id, folder)
