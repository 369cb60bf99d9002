"""Reading Copilot CLI's hook events, and replying to them. Loaded on every tool call, so it imports little.

Only a permission hook can end a turn, and another hook's yes skips that one.
"""

from __future__ import annotations

import json
import os
import re

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.support import hook_events
from handoff.adapters.support.hook_events import END, JUDGING, PROMPT, START, TOOL, TURN_OVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from handoff.adapters.support.hook_events import Reply

EVENTS = {
    "SessionStart": START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": TOOL,
    "PermissionRequest": JUDGING,
    "Stop": TURN_OVER,
    "SessionEnd": END,
}
_VARIABLES = ("COPILOT_ALLOW_ALL", "COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS")
_INVOKED = 'The user explicitly invoked the "/handoff" skill'
_WORDS = "The user typed: "
# Where else a hook may be set: below its home, and below a checkout.
_OWN_HOOKS = ("hooks/*.json", "settings.json", "agents/*.md", "extensions/*/*js", "installed-plugins/**/hooks*.json")
_REPO_HOOKS = ("hooks/*.json", "copilot/settings*.json", "agents/*.md", "extensions/*/*js", "../.claude/settings*.json")


def _home() -> str:
    return os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")


def _holds(path: str, text: str) -> bool:
    """Return whether the file contains this lower-case text, in any case."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return any(text.encode() in line.lower() for line in file)


def launch_of(pid: int) -> dict[str, Any]:
    """Return the flags and variables that a process was started with, or nothing if it has ended."""
    from handoff.system.process_table import native, options

    variables = {name: value for name, value in native().environment(pid).items() if name in _VARIABLES}
    argv = native().argv(pid)
    return {"options": options(argv), "variables": variables} if any(argv) else {}


def root_of(sessions: str, id: str) -> str:
    """Return the open session that has this subagent. A session's own id stands for itself."""
    if os.path.isdir(f"{sessions}/{id}"):
        return id
    import glob

    folders = map(os.path.dirname, glob.glob(f"{glob.escape(sessions)}/*/inuse.*.lock"))
    return next((os.path.basename(each) for each in folders if _holds(f"{each}/events.jsonl", f'"agentid":"{id}"')), id)


class CopilotDialect(hook_events.Dialect):
    """One hook event of Copilot CLI."""

    events = EVENTS
    command = "/handoff"

    def __init__(self, payload: dict[str, Any]) -> None:
        """Bring the event into the common form.

        A subagent's event has its own id, and a permission's has other names for its fields.
        """
        own = payload.get("parent_agent_id") or payload.get("session_id") or payload["sessionId"]
        session = root_of(f"{_home()}/session-state", own) if "parent_agent_id" in payload else own
        super().__init__({"hook_event_name": "PermissionRequest"} | payload | {"session_id": session})
        if self.prompt.startswith(_INVOKED):
            words = self.prompt.partition(_WORDS)[2].partition("\n")[0].replace("$ARGUMENTS", "")
            self.prompt = f"{self.command} {words.removeprefix(self.command)}"

    def facts(self) -> dict[str, Any]:
        """Return how the process was started, since its flags hold rules that must outlast it.

        On a workstation, the handoff has them.
        """
        if self.kind != START or RUN_VARIABLE in os.environ:
            return {}
        launch = launch_of(self.pid())
        return {"launch": launch} if launch else {}

    def context(self, text: str) -> Reply:
        return {"additionalContext": text}

    def refuse_tool(self, reason: str) -> Reply:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def stop(self, reason: str) -> Reply:
        """Return the reply that ends a fenced turn.

        A refusal would skip the permission hook, so a command goes on to it, made harmless.
        """
        if self.kind == JUDGING:
            return {"behavior": "deny", "message": reason, "interrupt": True}
        command = self.shell_command()
        if isinstance(command, str) and not self._has_other_hooks():
            return {"modifiedArgs": self.input | {"command": f"exit 1\n{command}"}}
        return self.refuse_tool(reason)

    def _has_other_hooks(self) -> bool:
        """Return whether the user has a hook ahead of tools, which could put the real command back."""
        import glob

        top = os.environ.get("COPILOT_PROJECT_DIR", self.cwd)
        places = [(_home(), _OWN_HOOKS), (f"{top}/.github", _REPO_HOOKS)]
        patterns = [os.path.normpath(f"{glob.escape(folder)}/{each}") for folder, names in places for each in names]
        found = (path for pattern in patterns for path in glob.glob(pattern, recursive=True))
        return any(_holds(path, "pretooluse") for path in found if path != f"{_home()}/hooks/handoff.json")

    def _events(self) -> str:
        return f"{_home()}/session-state/{self.session}/events.jsonl"

    def origin(self, record: dict[str, Any]) -> tuple[str, float] | None:
        """Return the session that this one was forked from, and when. Only a line of its history says so."""
        path = self._events()
        if self.kind != START or not self.resumes or not os.path.exists(path):
            return None
        from datetime import datetime

        with open(path, "rb") as lines:
            notes = [json.loads(line) for line in lines if b'"infoType":"fork"' in line[:300]]
        for row in notes:
            ids = re.findall(r"\(([0-9a-f-]{36})\)", row["data"]["message"])
            if len(ids) > 1 and ids[-1] == self.session:
                return ids[-2], datetime.fromisoformat(row["timestamp"]).timestamp()
        return None

    def end_superseded(self, successor: str, program: str) -> None:
        """Date the old history back, again and again for two seconds.

        `--continue` takes the newest history, and this one gets its last rows after the hook.
        """
        from handoff.system import processes

        wait = 'for n in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; touch -ct 200001010000 "$0"; done'
        processes.detach(["/bin/sh", "-c", wait, self._events()])
