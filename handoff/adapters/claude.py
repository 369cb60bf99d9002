"""Claude Code."""

from __future__ import annotations

import calendar
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from handoff.adapters import bridges, claude_hooks, hook_settings, presence
from handoff.adapters.base import checkout_of, main_checkout_of, read_json
from handoff.adapters.claude_history import ClaudeHistory, project_key
from handoff.adapters.runner import Runner, Spawn
from handoff.adapters.transcripts import readable, rows, rows_backwards, text_of
from handoff.core.errors import Failure
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.store import board
from handoff.system import files, processes
from handoff.system.birth import birth
from handoff.system.processes import Process

# No hook can end a request under way. Past this wait it is left to run out: whatever it asks for is refused.
_REQUEST_SECONDS = 5.0
_NUDGE_SECONDS = 6.0
_WITHOUT_HOOKS = {"--bare", "--safe-mode"}


def _is_of_its_process(record: dict[str, Any]) -> bool:
    """Not of an earlier one with the same pid."""
    born = birth(record["pid"])
    if born and processes.LINUX:
        return born.endswith(f":{record.get('procStart', born.partition(':')[2])}")
    return born is not None and calendar.timegm(time.strptime(born, "%c")) <= record.get("startedAt", 0) / 1000 + 1


class Claude(ClaudeHistory):
    name, label, word = "claude", "Claude Code", "claude"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    reload_advice = ""
    dialogs = (
        *("Trust this folder?", "Detected a custom API key", "Bypass Permissions mode"),
        *("New MCP server found", "Resume from summary", "Choose the text style"),
    )
    trouble = r".*(\b(401|403|429)\b.*[Rr]etrying|[Rr]etrying.*attempt ([3-9]|\d\d)).*"
    compacting = "Compacting conversation"

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        moved = environment.get("CLAUDE_CONFIG_DIR")
        self._state = (self.home if moved else self.user_home) / ".claude.json"
        self._settings = self.home / "settings.json"
        self._listed: dict[int, dict[str, Any]] | None = None
        self._nudged: dict[str, float] = {}

    def signed_in(self) -> bool:
        """The program says yes to either of the first two without trying them, and knows of further ways."""
        saved = read_json(self.home / ".credentials.json").get("claudeAiOauth") or {}
        if self.environment.get("ANTHROPIC_API_KEY") or saved.get("accessToken"):
            return True
        return self.run(self.require_program(), "auth", "status", check=False).returncode == 0

    def install(self) -> bool:
        handler = {"type": "command", "command": bridges.hook_command(self.name)}
        handlers = {event: handler | {"timeout": seconds} for event, seconds in claude_hooks.TIMEOUTS.items()}
        handlers["ConfigChange"] |= {"asyncRewake": True}
        changed = bridges.install_hook_script() | hook_settings.add(self._settings, self.name, handlers)
        return changed | bridges.place_skill(self.home / "skills/handoff/SKILL.md", "claude/SKILL.md")

    def uninstall(self) -> None:
        hook_settings.remove(self._settings, self.name)
        bridges.take_out_skill(self.home / "skills/handoff/SKILL.md")

    def installed(self) -> bool:
        return bool(hook_settings.positions(self._settings, self.name))

    def bridge_fault(self) -> str:
        return bridges.hook_script_fault()

    def _settings_files(self, cwd: Path) -> list[Path]:
        local = [
            folder / ".claude" / name
            for folder in dict.fromkeys((checkout_of(cwd), cwd))
            for name in ("settings.json", "settings.local.json")
        ]
        return [self._settings, *local]

    def hooks_off(self, cwd: Path) -> bool:
        return any(settings.get("disableAllHooks") for settings in self._in_force(cwd))

    def _in_force(self, cwd: Path) -> Iterator[dict[str, Any]]:
        """Claude Code skips a settings file that it cannot read."""
        for path in self._settings_files(cwd):
            with suppress(Failure):
                yield hook_settings.read(path)

    def config_files(self, cwd: Path) -> list[Path]:
        return [*self._settings_files(cwd), cwd / ".mcp.json", self._state]

    def _running(self) -> dict[int, dict[str, Any]]:
        """Claude Code's own record of each process. It knows of an Escape, which no hook is told."""
        if self._listed is not None:
            return self._listed
        records = map(read_json, self.home.glob("sessions/*.json"))
        return {record["pid"]: record for record in records if "pid" in record and _is_of_its_process(record)}

    def runs_sessions(self, process: Process) -> bool:
        return (self.home / f"sessions/{process.pid}.json").exists()

    def is_shared(self, process: Process) -> bool:
        return "claude" in process.argv[0] and process.argv[1:3] == ["daemon", "run"]

    def unbridged(self) -> list[Process]:
        """Hooks in the settings reach a running process, unless it was told to skip them."""
        running = filter(None, map(processes.find, self._running()))
        return [
            p
            for p in running
            if not self.installed() or _WITHOUT_HOOKS.intersection(p.argv) or self.hooks_off(Path(p.cwd()))
        ]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        # A running process notices changed settings within three seconds.
        if session.pulse.live and self._settings.exists() and not presence.open_records(self.name, [session.id]):
            time.sleep(min(3, max(0, self._settings.stat().st_mtime + 3 - time.time())))
        running = self._running()
        return [process for process in self.unbridged() if running.get(process.pid, {}).get("sessionId") == session.id]

    def pulse(self, id: str) -> Pulse:
        hooked = super().pulse(id)
        for pid, record in self._running().items():
            if record.get("sessionId") == id:
                since = record.get("updatedAt", 0) / 1000
                if record.get("status") == "waiting":
                    return Pulse(Activity.WAITING_INPUT, hooked.detail or record.get("waitingFor", ""), since, pid)
                # "shell" is idle, with a command in the background.
                if record.get("status") in ("idle", "shell"):
                    # Its record trails a new prompt by a moment.
                    trailing = hooked.activity is not Activity.IDLE and hooked.since > max(since, time.time() - 2)
                    return hooked if trailing else Pulse(Activity.IDLE, "", since, pid)
                if hooked.activity in (Activity.RUNNING_TOOL, Activity.WAITING_INPUT):
                    return Pulse(Activity.RUNNING_TOOL, hooked.detail, hooked.since, pid)
                return Pulse(Activity.ACTIVE, "", max(since, hooked.since), pid)
        return hooked

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> Pulse | None:
        pulse = super().stop(id, interrupt, waited)
        if pulse and pulse.activity is Activity.RUNNING_TOOL and interrupt and pulse.pid:
            shells = [
                p.pid for p in processes.descendants([pulse.pid]) if any("shell-snapshots" in word for word in p.argv)
            ]
            doomed = {*shells, *(child.pid for child in processes.descendants(shells))}
            processes.end(lambda: {pid for pid in doomed if birth(pid)})
        if pulse and pulse.activity is Activity.WAITING_INPUT:
            # The hook withdraws a permission prompt. Any other dialog runs no tool when it is answered.
            waiting_for = self._running().get(pulse.pid or 0, {}).get("waitingFor", "permission")
            if ending or (waited > 1 and (interrupt or "permission" not in waiting_for)):
                return None
        hooked = presence.open_records(self.name, [id])
        if pulse and pulse.activity is Activity.ACTIVE and hooked:
            return (
                None
                if min(waited, time.time() - hooked[-1]["heard"]) > (1 if interrupt else _REQUEST_SECONDS)
                else pulse
            )
        # The hook has answered, but its last rows reach the transcript a moment later.
        path = self.transcript(id)
        unsettled = hooked and path and time.time() - max(path.stat().st_mtime, hooked[-1]["heard"]) < 0.15
        return pulse or (Pulse(Activity.ACTIVE) if unsettled or self._may_have_rewound(id, hooked) else None)

    def _may_have_rewound(self, id: str, hooked: list[presence.Record]) -> bool:
        """A rewind is only in the UI's memory until the next prompt. So give it one, which the fence then blocks.

        All that shows from outside is that the process has changed its record, as it does for any dialog.
        """
        heard = hooked[-1]["heard"] if hooked else 0
        if id not in self._nudged:
            shown = [r.get("updatedAt", 0) / 1000 for r in self._running().values() if r.get("sessionId") == id]
            if not hooked or max(shown, default=0) < heard + 0.5:
                return False
            self._nudged[id] = time.time()
            board.signal(self.name, id, "nudge")
            self._settings.touch()
        return heard < self._nudged[id] > time.time() - _NUDGE_SECONDS

    def jobs(self, id: str) -> list[Process]:
        return [process for process in super().jobs(id) if not Path(process.argv[0]).name.startswith("claude")]

    def left_behind(self, id: str) -> list[str]:
        return list(presence.latest(self.name, id, "scheduled") or [])

    def _session(self, path: Path) -> Session | None:
        id, status = path.stem, path.stat()
        opening = list(rows(path, limit=30))
        recent = list(rows_backwards(path, max(0, status.st_size - (1 << 18))))
        # The folder that it was started in, which is the one that its key stands for. A shell's `cd` moves the others.
        named = [*(record.get("cwd") for record in self._running().values() if record.get("sessionId") == id)]
        named += [presence.latest(self.name, id, "cwd"), *(row.get("cwd") for row in [*opening, *recent])]
        folders: list[str] = list(dict.fromkeys(self.since_moved(id, cwd) for cwd in named if cwd))
        started = (
            str(up) for cwd in folders for up in (Path(cwd), *Path(cwd).parents) if project_key(up) == path.parent.name
        )
        titles = [row.get(key) for key in ("customTitle", "aiTitle", "summary") for row in [*recent, *opening]]
        asked = [
            text_of(row["message"].get("content"))
            for row in opening
            if row.get("type") == "user" and not row.get("isMeta")
        ]
        title = next(filter(None, titles + [text for text in asked if not text.startswith("<")]), "")
        variables = {name: self.environment[name] for name in ("CLAUDE_CONFIG_DIR",) if name in self.environment}
        if not folders:
            return None
        cwd = self._works_in(id, next(started, folders[0]))
        return Session(self.name, id, str(title), cwd, status.st_mtime, self.pulse(id), variables)

    def _works_in(self, id: str, started: str) -> str:
        """Resumed from another checkout, a session works in that, though its transcript stays under the old key."""
        moved = (board.read(board.NOTES, self.name, id) or {}).get("at", 0)
        records = [record for record in presence.records(self.name, [id]) if record.get("started", 0) > moved]
        last = Path(max(records, key=lambda record: record["started"])["cwd"] if records else started)
        return started if checkout_of(last) == checkout_of(Path(started)) else str(last)

    def recent(self, limit: int) -> list[Session]:
        # Asked once for all: on macOS every look at a process starts `ps`.
        self._listed = self._running()
        live = [self.transcript(record.get("sessionId", "")) for record in self._listed.values()]
        try:
            found = readable(self._session, filter(None, [*self._transcripts("*")[:limit], *live]))
            return [session for session in found if not self.transcript(self.successor(session.id) or "")]
        finally:
            self._listed = None

    def find(self, id: str) -> Session | None:
        path = self.transcript(id)
        return self._session(path) if path else None

    def rules(self, cwd: Path) -> dict[str, list[str]]:
        tables = [settings.get("permissions", {}) for settings in self._in_force(cwd)]
        return {kind: [rule for table in tables for rule in table.get(kind, [])] for kind in ("allow", "ask", "deny")}

    def profile(self, session: Session) -> Profile:
        cwd = Path(session.cwd)
        sandbox = {key: value for settings in self._in_force(cwd) for key, value in settings.get("sandbox", {}).items()}
        answers = rows_backwards(self.require_transcript(session.id), containing='"assistant"')
        models = (row["message"].get("model") for row in answers if row.get("type") == "assistant")
        answered_by = next((model for model in models if model != "<synthetic>"), "")

        return Profile(
            version=self.version(),
            model=presence.latest(self.name, session.id, "model") or answered_by,
            variant=presence.latest(self.name, session.id, "effort") or "",
            permissions=self._mode(session),
            trusted=self._trusted(cwd),
            options={"rules": json.dumps(self.rules(cwd)), "sandbox": json.dumps(sandbox)},
        )

    def _mode(self, session: Session) -> str:
        """The transcript lags behind Shift-Tab, so ask the hooks of the last process that had the session."""
        records = [r for r in presence.records(self.name, [session.id]) if session.pulse.pid in (None, r["pid"])]
        if records and records[-1].get("permissions"):
            return str(records[-1]["permissions"])
        mode = self._last(session.id, "permissionMode") or "default"
        # A process that resumes a session does not inherit this mode.
        process = processes.find(session.pulse.pid) if session.pulse.pid else None
        bypassing = process and re.search("bypassPermissions| --dangerously-skip-permissions", " ".join(process.argv))
        return "default" if mode == "bypassPermissions" and (process or records) and not bypassing else mode

    def will_ask(self, profile: Profile) -> str:
        return profile.permissions if profile.permissions in ("default", "manual", "acceptEdits", "plan") else ""

    def _trusted(self, cwd: Path) -> bool:
        """Trust comes from the folder, those above it in its repo, or the main checkout of a linked worktree."""
        projects = read_json(self._state).get("projects", {})
        folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(checkout_of(cwd))]
        return any(projects.get(str(f), {}).get("hasTrustDialogAccepted") for f in (*folders, main_checkout_of(cwd)))

    def set_trust(self, cwd: Path) -> None:
        with self._state_lock():
            state = hook_settings.read(self._state)
            state.setdefault("projects", {}).setdefault(str(cwd), {})["hasTrustDialogAccepted"] = True
            files.write(self._state.resolve(), json.dumps(state, indent=2))

    @contextmanager
    def _state_lock(self) -> Iterator[None]:
        """The lock that Claude Code takes itself: a folder, stale after ten seconds."""
        lock = Path(f"{self._state}.lock")
        while True:
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > 10:
                    lock.rmdir()
            with suppress(FileExistsError):
                lock.mkdir()
                break
            time.sleep(0.02)
        try:
            yield
        finally:
            lock.rmdir()

    def resume_command(self, id: str) -> list[str]:
        return ["claude", "--resume", id]

    def attach_command(self, id: str) -> list[str] | None:
        jobs = [record.get("jobId") for record in self._running().values() if record.get("sessionId") == id]
        return next(([self.require_program(), "attach", job] for job in jobs if job), None)

    def runner(self, id: str, cwd: Path, spawn: Spawn) -> Runner[Any]:
        from handoff.adapters.claude_runner import ClaudeRunner

        return ClaudeRunner(self, id, cwd, spawn)
