"""Codex."""

from __future__ import annotations

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from handoff.adapters import bridges, codex_hooks, codex_settings, hook_settings, presence
from handoff.adapters.base import News
from handoff.adapters.codex_daemon import Daemon
from handoff.adapters.transcripts import (
    Row,
    TranscriptAgent,
    exported,
    readable,
    rows,
    rows_backwards,
    text_of,
    twin_id,
)
from handoff.core.errors import Failure
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.system import build, files
from handoff.system.processes import Process

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A command that runs longer returns to the model and goes on in the background, with no further event.
_YIELD_SECONDS = 11.0


def _thread_of(name: str) -> str:
    """rollout-TIME-ID.jsonl, or rollout-TIME-ID_SEGMENT.jsonl after a revert."""
    return str(re.findall(_UUID, name)[0])


def _overlaid(context: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    found = context | {
        key: changed[key] for key in ("model", "approval_policy", "approvals_reviewer") if key in changed
    }
    found |= {"effort": changed["reasoning_effort"]} if "reasoning_effort" in changed else {}
    permissions = changed.get("permission_profile")
    if permissions and permissions != context.get("permission_profile"):
        narrow = "workspace-write" if '"write"' in json.dumps(permissions) else "read-only"
        found["sandbox_policy"] = {"type": "danger-full-access" if permissions.get("type") == "disabled" else narrow}
    return found


class Codex(TranscriptAgent):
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

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        moved = environment.get("CODEX_HOME")
        self.home = Path(moved).resolve() if moved else self.user_home / ".codex"
        self._hooks, self._config = self.home / "hooks.json", self.home / "config.toml"
        self._skill = self.user_home / ".agents/skills/handoff/SKILL.md"
        self._listed: dict[str, list[Path]] = {}
        self._children: dict[str, list[str]] = {}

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

    def check(self, profile: Profile, cwd: Path) -> None:
        if not self.signed_in(profile.provider):
            raise self.signed_out(profile.provider)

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

    def runs_sessions(self, process: Process) -> bool:
        return Path(process.argv[0]).name == "codex" and bool({"--no-daemon", "exec", "e"}.intersection(process.argv))

    def unbridged(self) -> list[Process]:
        """A process of its own reads its hooks once, so only a record shows that it has ours."""
        hooked = {record["pid"] for record in presence.records(self.name) if presence.alive(record)}
        return [process for process in self.processes() if process.pid not in hooked]

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        if not codex_settings.trusts(self._config, self._trust_entries()):
            raise Failure("bridge_missing", "Codex does not trust handoff's hooks.", "Run `handoff install`.")
        if not self._loaded(session.id) or presence.open_records(self.name, [session.id]) or self._status(session.id):
            return []
        # One that started after the hooks were trusted has them, and has just not been given a prompt yet.
        loaded = (self.home / f"thread-writer-locks/{session.id}.lock").stat().st_mtime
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

    def _loaded(self, id: str) -> bool:
        return files.claimed(self.home / f"thread-writer-locks/{id}.lock")

    def _turn_is_over(self, id: str) -> bool:
        path = self.transcript(id)
        kinds = (
            row.get("payload", {}).get("type")
            for row in (rows_backwards(path, containing='"event_msg"') if path else [])
        )
        return (
            next((kind for kind in kinds if kind in ("task_started", "task_complete", "turn_aborted")), "")
            != "task_started"
        )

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
        held = record.get("held") and all(time.time() - began > _YIELD_SECONDS for _, began in record["tools"].values())
        if pulse is None or (pulse.activity is Activity.RUNNING_TOOL and not (interrupt or held)):
            return pulse
        if not self._status(id):
            # No daemon runs it, so nothing can end its turn. A held call is as good, and so is a process about to end.
            return None if held or (ending and (interrupt or pulse.activity is Activity.WAITING_INPUT)) else pulse
        # Let the result of a tool that has just ended reach the rollout.
        if time.time() - record.get("heard", 0) > 0.1:
            with self._daemon() as daemon:
                for member in self.family(id) if daemon else []:
                    assert daemon
                    for turn in daemon.call("thread/turns/list", threadId=member, limit=1).get("data", []):
                        if turn["status"] == "inProgress":
                            daemon.call("turn/interrupt", threadId=member, turnId=turn["id"])
        return pulse

    def _index(self, query: str, *values: object) -> list[Any]:
        """Codex fills its index from the rollouts, and may not have yet."""
        for path in sorted(self.home.glob("state_*.sqlite"), key=lambda path: (len(path.name), path.name))[-1:]:
            with (
                suppress(sqlite3.OperationalError),
                closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db,
            ):
                return db.execute(query, values).fetchall()
        return []

    def _rollouts(self, id: str) -> list[Path]:
        if not re.fullmatch(_UUID, id):
            return []
        found = self._listed.get(id) or self._search(f"*{id}*")
        return sorted(found, key=lambda path: ("_" in path.name, path.name))

    def _search(self, pattern: str) -> list[Path]:
        return [
            path
            for folder in ("sessions/*/*/*", "archived_sessions")
            for path in self.home.glob(f"{folder}/rollout-{pattern}.jsonl")
        ]

    def transcript(self, id: str) -> Path | None:
        indexed = [Path(path) for (path,) in self._index("SELECT rollout_path FROM threads WHERE id = ?", id)]
        return next((path for path in indexed if path.exists()), None) or next(reversed(self._rollouts(id)), None)

    def family(self, id: str) -> list[str]:
        children = self._index("SELECT child_thread_id FROM thread_spawn_edges WHERE parent_thread_id = ?", id)
        # A subagent that came by a handoff is not in the index until it is resumed, but its parent's rollout names it.
        known = {child for (child,) in children} | set(self._arrived_children(id))
        return [id, *(member for child in sorted(known) for member in self.family(child))]

    def _arrived_children(self, id: str) -> list[str]:
        if id not in self._children:
            path = self.transcript(id)
            texts = (json.dumps(row) for row in (rows(path, containing="agent_id") if path else []))
            named = {other for text in texts for other in re.findall(_UUID, text)} - {id}
            self._children[id] = [other for other in named if self._meta(other).get("parent_thread_id") == id]
        return self._children[id]

    def _meta(self, id: str) -> dict[str, Any]:
        return next((dict(row.get("payload", {})) for path in self._rollouts(id)[:1] for row in rows(path, 1)), {})

    def _context(self, id: str) -> dict[str, Any]:
        """The settings of the last turn, which a new segment may have to take from its base, and any change since."""
        changed: dict[str, Any] = {}
        for path in filter(None, [self.transcript(id), *reversed(self._rollouts(id))]):
            for row in rows_backwards(path, containing='"approval_policy"'):
                if row.get("type") == "turn_context":
                    return _overlaid(row["payload"], changed)
                changed = changed or row.get("payload", {}).get("thread_settings", {})
        return {}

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
            self._listed.setdefault(_thread_of(path.name), []).append(path)
        found = readable(self.find, [*(_thread_of(path.name) for path in newest), *loaded])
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
        root = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)
        folders = [str(cwd), str(root)]
        if (root / ".git").is_file():
            folders.append((root / ".git").read_text().removeprefix("gitdir: ").split("/.git/worktrees/")[0])
        named = [folder for folder in folders if folder in projects]
        trusted = [folder for folder in named if projects[folder].get("trust_level") == "trusted"]
        if not named or named[0] not in trusted:
            return ""
        return "repo" if set(trusted).intersection(folders[1:]) else "folder"

    def will_ask(self, profile: Profile) -> str:
        unattended = profile.permissions == "never" or profile.options["reviewer"] != "user"
        free = profile.mode == "danger-full-access" and profile.permissions != "untrusted"
        return "" if unattended or free else f"{profile.permissions} with the {profile.mode} sandbox"

    # History

    def history_files(self, id: str) -> dict[str, Path]:
        """A thread spans files: its segments, the threads that it was forked from, and its subagents."""
        found: dict[str, Path] = {}
        waiting = [path for member in self.family(id) for path in self._rollouts(member)]
        while waiting:
            path = waiting.pop()
            if path.name not in found:
                found[path.name] = path
                base = next(rows(path, 1), {}).get("payload", {}).get("history_base") or {}
                waiting += self._rollouts(base.get("thread_id", ""))
        return found

    def _target(self, name: str) -> Path:
        return self.home.joinpath("sessions", *name.removeprefix("rollout-")[:10].split("-"), name)

    def _extends(self, source: Path) -> bool:
        """Whether the file that is here is missing, or is the start of this one."""
        target = self._target(source.name)
        if not target.exists():
            return True
        with open(target, "rb") as old, open(source, "rb") as new:
            return all(new.read(len(block)) == block for block in iter(lambda: old.read(1 << 20), b""))

    def must_fork(self, id: str, folder: Path) -> bool:
        """Codex caches what it has read of a thread, and ignores a new segment of one that it knows."""
        names = exported(folder)
        new_segment = any(_thread_of(name) == id and not self._target(name).exists() for name in names)
        return (
            self._loaded(id)
            or (new_segment and bool(self._rollouts(id)))
            or not all(map(self._extends, names.values()))
        )

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        sources = exported(folder)
        twins = {old: twin_id(old, folder) for name in sources for old in re.findall(_UUID, name)} if fork else {}
        pattern = re.compile(_UUID.encode())

        def rename(_: int, text: bytes) -> bytes:
            """Ids keep their length, so the offsets by which one file points into another still hold."""
            return pattern.sub(lambda old: twins.get(old[0].decode(), old[0].decode()).encode(), text)

        for name, source in sources.items():
            target = self._target(rename(0, name.encode()).decode())
            # A base may be in use as a thread of its own, whose next turns would go to the file that we replaced.
            others = not fork and _thread_of(name) != id and target.exists()
            if others and (self._loaded(_thread_of(name)) or not self._extends(source)):
                continue
            self.put(source, target, rename if fork else None)
        self._children.clear()
        self.require_transcript(twins.get(id, id))
        return twins.get(id, id)

    def erase(self, id: str) -> None:
        """Through the program, so that its index and caches forget the thread too."""
        paths = [path for member in self.family(id) for path in self._rollouts(member)]
        if paths and self.program():
            self.run(self.require_program(), "delete", "--force", id, check=False, timeout=30)
        for path in paths:
            path.unlink(missing_ok=True)

    def read_row(self, row: Row) -> News | None:
        payload = row.get("payload", {})
        if row.get("type") == "event_msg" and payload.get("type") == "task_complete" and payload.get("error"):
            return News(error=payload["error"].get("message", "error"))
        if row.get("type") != "response_item":
            return None
        if payload.get("role") == "assistant":
            return News(True, text_of(payload.get("content")))
        return News(True) if payload.get("type", "").endswith("_call") else None

    def resume_command(self, id: str) -> list[str]:
        return ["codex", "resume", "-C", ".", id]

    def launch_command(self, id: str, cwd: Path, profile: Profile, prompt: str | None) -> list[str]:
        """Without the daemon, which would take its keys from whoever started it and outlive the pane."""
        sandbox = json.loads(profile.options["sandbox"])
        settings = {
            "model_provider": profile.provider,
            "model_reasoning_effort": profile.variant,
            "approval_policy": profile.permissions,
            "approvals_reviewer": profile.options["reviewer"],
        }
        values = {key: json.dumps(value) for key, value in settings.items() if value}
        values |= {"check_for_update_on_startup": "false", "sandbox_workspace_write.writable_roots": "[]"}
        for key in ("network_access", "exclude_tmpdir_env_var", "exclude_slash_tmp"):
            values[f"sandbox_workspace_write.{key}"] = json.dumps(sandbox.get(key) is True)
        if profile.trusted:
            root = next(folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists())
            root = root if profile.options["trusted"] == "repo" else cwd
            values["projects"] = f'{{{json.dumps(str(root), ensure_ascii=False)}={{trust_level="trusted"}}}}'
        return [
            *(self.require_program(), "resume", "--no-daemon", "-C", str(cwd), "-s", profile.mode),
            *["-m", profile.model] * bool(profile.model),
            *(word for key, value in values.items() for word in ("-c", f"{key}={value}")),
            *("--", id, *([] if prompt is None else [prompt])),
        ]
