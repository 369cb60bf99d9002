"""Codex."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from handoff.adapters import bridges, codex_hooks, codex_settings, hook_settings, presence
from handoff.adapters.base import checkout_of, main_checkout_of
from handoff.adapters.codex_daemon import Daemon, call_once
from handoff.adapters.codex_history import CodexHistory, thread_of
from handoff.adapters.runner import Runner, Spawn
from handoff.adapters.transcripts import (
    readable,
    rows,
    text_of,
)
from handoff.core.errors import Failure
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.system import build, processes
from handoff.system.processes import Process

# A command that runs longer returns to the model and goes on in the background, with no further event.
_YIELD_SECONDS = 11.0
_CALL_VARIABLE = "CODEX_TOOL_CALL_ID"


def _interrupt(daemon: Daemon, threads: list[str]) -> None:
    for thread in threads:
        for turn in daemon.call("thread/turns/list", threadId=thread, limit=1).get("data", []):
            if turn["status"] == "inProgress":
                daemon.call("turn/interrupt", threadId=thread, turnId=turn["id"])


class Codex(CodexHistory):
    name, label, word = "codex", "Codex", "codex"
    session_variable = "CODEX_THREAD_ID"
    reload_advice = "Restart each Codex that runs with --no-daemon."
    dialogs = (
        "Sign in with ChatGPT",
        "Trust this folder?",
        "Hooks need review",
        "Working directory",
        "Update available",
    )
    trouble = r".*Reconnecting\.\.\. waiting for network.*"
    compacting = "Compacting context"

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        self._hooks, self._config = self.home / "hooks.json", self.home / "config.toml"
        self._skill = self.user_home / ".agents/skills/handoff/SKILL.md"
        self._interrupted: set[str] = set()

    def signed_in(self, provider: str = "") -> bool:
        """`codex login status` fails for a custom provider that works."""
        config = codex_settings.read(self._config)
        provider = provider or config.get("model_provider", "openai")
        custom = config.get("model_providers", {}).get(provider)
        if custom is not None and not custom.get("requires_openai_auth"):
            return "env_key" not in custom or bool(self.environment.get(custom["env_key"]))
        if custom is None and provider != "openai":
            return provider in ("ollama", "lmstudio", "amazon-bedrock")
        return self.run(self.require_program(), "login", "status", check=False).returncode == 0

    # The bridge

    def _handlers(self) -> dict[str, dict[str, Any]]:
        handler = {"type": "command", "command": bridges.hook_command(self.name)}
        return {event: handler | {"timeout": seconds} for event, seconds in codex_hooks.TIMEOUTS.items()}

    def _trust_entries(self) -> dict[str, str]:
        handlers, positions = self._handlers(), hook_settings.positions(self._hooks, self.name)
        return dict(
            codex_settings.trust_entry(self._hooks, event, at, handlers.get(event, {}))
            for event, at in positions.items()
        )

    def install(self) -> bool:
        codex_settings.read(self._config)
        changed = bridges.install_hook_script() | bridges.place_skill(self._skill, "codex/SKILL.md")
        changed |= bridges.place(self.home / "rules/handoff.rules", (build.AGENTS / "codex/handoff.rules").read_text())
        if hook_settings.add(self._hooks, self.name, self._handlers()) | codex_settings.set_trust(
            self._config, self._trust_entries()
        ):
            changed = True
            self._reload()
        return changed

    def _reload(self) -> None:
        with self._daemon() as daemon:
            if daemon:
                daemon.call("config/batchWrite", edits=[], reloadUserConfig=True)

    def uninstall(self) -> None:
        if entries := self._trust_entries():
            codex_settings.drop_trust(self._config, list(entries))
            hook_settings.remove(self._hooks, self.name)
            self._reload()
        bridges.take_out(self.home / "rules/handoff.rules", self.home / "rules")
        bridges.take_out_skill(self._skill)

    def installed(self) -> bool:
        return bool(self._trust_entries())

    def bridge_fault(self) -> str:
        return bridges.hook_script_fault()

    def is_shared(self, process: Process) -> bool:
        return "codex" in Path(process.argv[0]).name and "app-server" in process.argv

    def runs_sessions(self, process: Process) -> bool:
        return Path(process.argv[0]).name == "codex" and bool({"--no-daemon", "exec", "e"}.intersection(process.argv))

    def unbridged(self) -> list[Process]:
        """A process of its own reads its hooks once, so only a record shows that it has ours."""
        hooked = {record["pid"] for record in presence.records(self.name) if presence.alive(record)}
        return [process for process in self.processes() if process.pid not in hooked]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        if not codex_settings.trusts(self._config, self._trust_entries()):
            raise Failure("bridge_missing", "Codex does not trust handoff's hooks.", "Run `handoff install`.")
        if not self._loaded(session.id) or presence.open_records(self.name, [session.id]) or self._status(session.id):
            return []
        # One that started after the hooks were trusted has them, and has just not been given a prompt yet.
        loaded = self._lock(session.id).stat().st_mtime
        idle = self._turn_is_over(session.id) and loaded > self._hooks.stat().st_mtime
        if idle:
            return []
        message = "The Codex that has this session open has not loaded handoff's hooks, so it cannot be fenced."
        raise Failure("bridge_missing", message, "Restart it, or the editor that runs it.")

    def config_files(self, cwd: Path) -> list[Path]:
        return [self._config, cwd / ".codex/config.toml"]

    # Sessions

    @contextmanager
    def _daemon(self) -> Iterator[Daemon | None]:
        try:
            daemon = Daemon(self.home)
        except OSError:
            yield None
        else:
            with closing(daemon), suppress(OSError):
                yield daemon

    def _status(self, id: str) -> dict[str, Any]:
        """The daemon's word on a thread that it has loaded."""
        with self._daemon() as daemon:
            status = daemon.call("thread/read", threadId=id).get("thread", {}).get("status", {}) if daemon else {}
            if status.get("type") in ("active", "idle", "systemError"):
                return dict(status)
        return {}

    def pulse(self, id: str) -> Pulse:
        if not self._loaded(id):
            return Pulse(Activity.EXITED)
        hooked = presence.pulse(self.name, [id])
        # A turn that fails tells no hook.
        if all(self._turn_is_over(member) for member in self.family(id) if self._loaded(member)):
            trailing = hooked.live and hooked.activity is not Activity.IDLE and time.time() - hooked.since < 0.5
            return hooked if trailing else Pulse(Activity.IDLE, "", hooked.since, hooked.pid)
        if hooked.activity is Activity.WAITING_INPUT and (status := self._status(id)) and not status.get("activeFlags"):
            return Pulse(Activity.RUNNING_TOOL, hooked.detail, hooked.since, hooked.pid)
        return (
            hooked if hooked.live and hooked.activity is not Activity.IDLE else Pulse(Activity.ACTIVE, pid=hooked.pid)
        )

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> Pulse | None:
        pulse = super().stop(id, interrupt, waited)
        record = next(reversed(presence.open_records(self.name, [id])), {})
        held = record.get("held") and all(time.time() - tool[1] > _YIELD_SECONDS for tool in record["tools"].values())
        if interrupt:
            self._interrupted.update(record.get("tools", {}))
        # An interrupt ends the turn and leaves its command running. With no daemon, ending that lets the turn stop.
        if self._interrupted and (pulse is None or not self._status(id)) and self._end_interrupted(id):
            return Pulse(Activity.ACTIVE)
        if pulse is None or (pulse.activity is Activity.RUNNING_TOOL and not (interrupt or held)):
            return pulse
        if not self._status(id):
            # No daemon runs it, so nothing can end its turn. A held call is as good, and so is a process about to end.
            return None if held or (ending and (interrupt or pulse.activity is Activity.WAITING_INPUT)) else pulse
        # Let the result of a tool that has just ended reach the rollout.
        if time.time() - record.get("heard", 0) > 0.1:
            with self._daemon() as daemon:
                if daemon:
                    _interrupt(daemon, self.family(id))
        return pulse

    def _end_interrupted(self, id: str) -> bool:
        calls, self._interrupted = self._interrupted, set()

        def commands() -> set[int]:
            return {job.pid for job in self.jobs(id) if job.environment().get(_CALL_VARIABLE) in calls}

        if not commands():
            return False
        processes.end(commands)
        # Codex notes the command's end in the rollout.
        time.sleep(0.2)
        return True

    def jobs(self, id: str) -> list[Process]:
        """A shell gives way to its last command, which is then a child of Codex itself."""
        found = [p for member in self.family(id) for p in processes.marked(self.session_variable, member)]
        return [process for process in found if _CALL_VARIABLE in process.environment()]

    def unload(self, id: str) -> None:
        """The daemon keeps a thread for a minute after its last UI has gone, and loads only such a one afresh."""
        if not self._loaded(id) or self._status(id).get("type") != "idle":
            return
        loaded = self._lock(id).stat().st_mtime_ns
        with self._daemon() as daemon:
            if daemon:
                daemon.call("thread/resume", threadId=id, config={}, excludeTurns=True)
                if self._lock(id).stat().st_mtime_ns != loaded:
                    daemon.call("thread/archive", threadId=id)
                    daemon.call("thread/unarchive", threadId=id)

    def _call(self, method: str, id: str) -> None:
        with self._daemon() as daemon:
            if daemon:
                daemon.call(method, threadId=id)
            else:
                call_once(self.require_program(), self.environment, method, threadId=id)

    def make_latest(self, id: str, cwd: Path) -> None:
        self.rebind(id, cwd)
        if not self._index("SELECT 1 FROM threads WHERE id = ?", id):
            self._call("thread/read", id)
        self.put_first(id, cwd)

    def retire(self, id: str, successor: str) -> None:
        self._call("thread/archive", id)

    def find(self, id: str) -> Session | None:
        meta, path = self._meta(id), self.transcript(id)
        if not meta or path is None:
            return None
        if meta.get("thread_source") == "subagent":
            return self.find(meta.get("parent_thread_id") or "")
        indexed = self._index("SELECT coalesce(nullif(name, ''), title) FROM threads WHERE id = ?", id)
        said = (
            text_of(row["payload"].get("content"))
            for row in rows(path, 30)
            if row.get("payload", {}).get("role") == "user"
        )
        title = (indexed and indexed[0][0]) or next((text for text in said if not text.startswith(("<", "#"))), "")
        cwd = self.since_moved(id, self._context(id).get("cwd") or meta["cwd"])
        variables = {name: self.environment[name] for name in ("CODEX_HOME",) if name in self.environment}
        return Session(self.name, id, title, cwd, path.stat().st_mtime, self.pulse(id), variables)

    def recent(self, limit: int) -> list[Session]:
        rollouts = self._search("????-??-??T*-????????-????-*")
        newest = sorted(
            (path for path in rollouts if "archived" not in path.parent.name), key=lambda path: -path.stat().st_mtime
        )[:limit]
        loaded = [lock.stem for lock in self.home.glob("thread-writer-locks/*.lock") if self._loaded(lock.stem)]
        # One listing serves them all: a search walks every day's folder.
        for path in rollouts:
            self._listed.setdefault(thread_of(path.name), []).append(path)
        found = readable(self.find, [*(thread_of(path.name) for path in newest), *loaded])
        self._listed.clear()
        return list({session.id: session for session in found}.values())

    def profile(self, session: Session) -> Profile:
        context, cwd = self._context(session.id), Path(session.cwd)
        sandbox = context.get("sandbox_policy", {"type": "read-only"})
        return Profile(
            version=self.version(),
            provider=self._meta(session.id).get("model_provider", ""),
            model=context.get("model", ""),
            variant=context.get("effort") or "",
            mode=sandbox["type"] if sandbox["type"] in ("workspace-write", "danger-full-access") else "read-only",
            permissions=policy if isinstance(policy := context.get("approval_policy"), str) else "on-request",
            trusted=bool(trusted := self._trusted(cwd)),
            options={
                "trusted": trusted,
                "sandbox": json.dumps(sandbox),
                "reviewer": context.get("approvals_reviewer") or "user",
            },
        )

    def _trusted(self, cwd: Path) -> str:
        """Which of them the user trusts: the `repo`, or only the `folder`."""
        projects = codex_settings.read(self._config).get("projects", {})
        folders = [str(cwd), str(checkout_of(cwd)), str(main_checkout_of(cwd))]
        named = [folder for folder in folders if folder in projects]
        trusted = [folder for folder in named if projects[folder].get("trust_level") == "trusted"]
        if not named or named[0] not in trusted:
            return ""
        return "repo" if set(trusted).intersection(folders[1:]) else "folder"

    def will_ask(self, profile: Profile) -> str:
        unattended = profile.permissions == "never" or profile.options["reviewer"] != "user"
        free = profile.mode == "danger-full-access" and profile.permissions != "untrusted"
        return "" if unattended or free else f"{profile.permissions} with the {profile.mode} sandbox"

    def resume_command(self, id: str) -> list[str]:
        return ["codex", "resume", "-C", ".", id]

    def runner(self, id: str, cwd: Path, spawn: Spawn) -> Runner[Any]:
        from handoff.adapters.codex_runner import CodexRunner

        return CodexRunner(self, id, cwd, spawn)
