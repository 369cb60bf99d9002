"""An event from an agent whose bridge is a command, and how such an agent is answered.

Loaded on every tool call, so it imports little.
"""

from __future__ import annotations

import os
import sys

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.system import birth

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from handoff.system.process_table import Table

    Reply = dict[str, Any]

# The kinds of event. A session has opened.
START = "start"
# A prompt is about to go to the model.
PROMPT = "prompt"
# A tool is about to run.
TOOL = "tool"
# A permission prompt is about to show.
ASKING = "asking"
# One or more tool calls have ended.
TOOLS_DONE = "done"
TURN_OVER = "over"
# The session is closing.
END = "end"
# A call is about to be judged by the rules, which may or may not ask the user.
JUDGING = "judging"
# An event that handoff can cause from outside, and whose hook can give an idle session a prompt.
NUDGE = "nudge"
# How long its hook waits, in the background, for a fence that is about to be set. A first shipment may come between.
NUDGE_PATIENCE_SECONDS = 8.0
# The user has changed something in the UI, such as the model.
CHANGED = "changed"
# How long a hook may hold a call. When it runs out the agent goes ahead, so it is longer than any handoff.
HOLD_SECONDS = 20 * 86400
# The arguments that say what a tool call acts on, the most telling first.
_SUBJECTS = ("command", "file_path", "filePath", "path", "description")


class Dialect:
    """One hook event, and the replies that its agent understands. Each such agent has a subclass.

    The fields are Claude Code's, which others have adopted. They differ in what a reply can stop.
    """

    # The kind of each event, by the agent's name for it.
    events: dict[str, str]
    # What a prompt starts with when it asks for a handoff.
    command: str
    # Tools that only wait for a subagent, and end when it is stopped.
    containers: tuple[str, ...] = ()
    # Whether a permission prompt shows while its hook still runs, which can then withdraw or answer it.
    stays_with_question = False

    def __init__(self, payload: dict[str, Any]) -> None:
        self.payload = payload
        self.event = payload["hook_event_name"]
        self.kind = self.events[self.event]
        self.session: str = payload["session_id"]
        self.tool: str = payload.get("tool_name", "")
        self.input: Any = payload.get("tool_input") or {}
        self.call: str = payload.get("tool_use_id", "")
        self.prompt: str = payload.get("prompt", "")
        self.cwd: str = payload.get("cwd", "/")
        self.subagent: str | None = payload.get("agent_id")
        # Whether a start has opened an earlier session.
        self.resumes = payload.get("source") == "resume"
        # Whether a start is only the end of a compaction.
        self.compacted = payload.get("source") == "compact"

    def typed(self) -> str:
        """Return what the user typed of a prompt, without what an editor has put around it."""
        return self.prompt.strip()

    def shell_command(self) -> object:
        """Return the command of a shell call, or None for another tool."""
        return self.input.get("command") if self.tool == "Bash" else None

    def label(self) -> str:
        """Return a short label for the tool call."""
        arguments = self.input if isinstance(self.input, dict) else {}
        for name in _SUBJECTS:
            if arguments.get(name) and isinstance(arguments[name], str):
                return f"{self.tool}: {arguments[name]}"[:200]
        return self.tool

    def pid(self) -> int:
        """Return the agent's process: the nearest ancestor that is not a shell."""
        pid = os.getppid()
        while True:
            if sys.platform == "linux":
                with open(f"/proc/{pid}/comm") as name:
                    parent = birth.stat(pid)[1]
                    program = name.read().strip()
            else:
                parent, program = birth.ps("-o", "ppid=,ucomm=", "-p", str(pid)).split(None, 1)
            if not program.strip().endswith("sh"):
                return pid
            pid = int(parent)

    def facts(self) -> dict[str, Any]:
        """Return further fields for the session's record."""
        return {}

    def launch(self) -> dict[str, Any]:
        """Return how the agent was started, at a start or a prompt. Its flags may hold limits, which must outlast it.

        On a workstation the handoff has them.
        """
        if self.kind not in (START, PROMPT) or RUN_VARIABLE in os.environ:
            return {}
        from handoff.adapters.base.hosts import program_of
        from handoff.system.process_table import native, options

        table = native()
        argv = table.argv(self.pid())
        if not any(argv):
            return {}
        host = self.host(table)
        return {"options": options(argv)} | ({"host": host, "program": program_of(table, self.pid())} if host else {})

    def host(self, table: Table) -> str:
        """Return the editor or app that runs the agent, or nothing for a terminal."""
        return ""

    def finished_calls(self) -> list[str]:
        """List the ids of the tool calls whose end this event reports."""
        return [call.get("tool_use_id", "") for call in self.payload.get("tool_calls") or [self.payload]]

    def _specific(self, **fields: Any) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": self.event, **fields}}

    def context(self, text: str) -> Reply:
        """Return the reply that adds this text to what the model is told."""
        return self._specific(additionalContext=text)

    def started(self, context: str) -> Reply | None:
        """Return the answer to a session's start, with what the model is to be told."""
        return self.context(context) if context else None

    def block_prompt(self, reason: str) -> Reply:
        """Return the reply that keeps a prompt from the model, and shows the reason."""
        return {"decision": "block", "reason": reason}

    def show(self, text: str) -> Reply:
        """Return the reply that shows the user a text, and changes nothing."""
        return {"systemMessage": text}

    def refuse_tool(self, reason: str) -> Reply:
        """Return the reply that refuses a tool call. The turn goes on."""
        return self._specific(permissionDecision="deny", permissionDecisionReason=reason)

    def approve_tool(self) -> Reply | None:
        """Return the reply that runs a tool call without a permission prompt, if the agent has one."""
        return None

    def stop(self, reason: str) -> Reply | None:
        """Return the reply that ends a fenced turn at this event. With None, a tool call is held instead."""
        return None

    def question(self) -> str:
        """Return the text of a permission prompt, with all that it asks for."""
        command = self.shell_command()
        if isinstance(command, str):
            return f"{self.tool}: {command}"
        fields = self.input if isinstance(self.input, dict) else {"input": self.input}
        return "\n".join([self.tool, *(f"{name}: {value}" for name, value in fields.items())])

    def answered(self, yes: bool) -> Reply | None:
        """Return the reply that gives the user's answer to a permission prompt, for this once."""
        return None

    def still_asking(self) -> bool:
        """Return whether the user has yet to answer the permission prompt that this event announced."""
        return False

    def origin(self, record: dict[str, Any]) -> tuple[str, float] | None:
        """Return the session that this one is a copy of, and when the copy was made. None if it is no copy."""
        return None

    def running_subagents(self) -> list[str] | None:
        """List the subagents that go on after this turn's end, or return None if the agent does not say."""
        return None

    def hold_next_turn(self) -> None:
        """Keep the agent from beginning a turn that no prompt hook would see, as a fenced session's turn ends."""
        return

    def end_superseded(self, successor: str, program: str) -> None:
        """Keep an old history from becoming the agent's latest.

        It is called as the UI of a session that came back under a new id closes, which may write to that history.
        `program` is the copy of the agent that an editor or app runs, or nothing in a terminal.
        """
        return
