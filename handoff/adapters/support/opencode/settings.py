"""Reading what a session of either opencode must keep: its permission rules, its model and its set-up."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.settings import MODE, RULES, Flag, Settings, rule_terms
from handoff.adapters.support import guard_plugins, hook_settings, launch_options
from handoff.adapters.support import items as shared_items
from handoff.adapters.support.added_folders import may_be_set, resolved
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.opencode import added_folders, items, readback
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.adapters.support.opencode.sessions import SharedSessions
from handoff.core import secrets
from handoff.core.errors import Failure
from handoff.core.overlay import MCP_SERVER, Item
from handoff.core.session import Profile, Session
from handoff.system import dirs, processes

AUTO_FLAGS = {"--auto", "--yolo", "--dangerously-skip-permissions"}


class SharedSettings(Settings):
    """What the settings of both opencodes have in common."""

    def __init__(self, program: SharedProgram, history: SharedHistory, sessions: SharedSessions) -> None:
        self.program = program
        self.history = history
        self.sessions = sessions
        self._asked: tuple[object, Any] = (None, None)

    def config_files(self, cwd: Path) -> list[Path]:
        folders = [
            self.program.config,
            *(folder / below for folder in (cwd, *cwd.parents) for below in ("", ".opencode")),
        ]
        return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        for effect, pattern in _without_secrets(self._rules(session))[1]:
            yield from shared_items.secret_rule(effect, pattern, "the permission rules")
        # With this variable, its executable is the Bun that it was built with.
        variables = f"BUN_BE_BUN=1 HANDOFF_OPENCODE={self.program.major}"
        trial = f'{variables} exec "$HANDOFF_PROGRAM" --no-install {guard_plugins.SCRIPT}'
        cwd = Path(session.cwd)
        loaded = launch_options.last_record(session.agent, session.id, "set_up").get("set_up", {})
        yield from guard_plugins.with_guards(
            readback.completed(items.collect(self.program, cwd), loaded, cwd), cwd, trial
        )

    def allowed_folders(self, session: Session) -> list[Path]:
        is_set = may_be_set(added_folders.ACTION, self.config_files(Path(session.cwd)))
        last = launch_options.last_record(session.agent, session.id, "rules").get("rules")
        return resolved(session, added_folders.allowed(self._rules(session) if is_set else last))

    def installed(self) -> list[str]:
        return [f"{MCP_SERVER}:{name}" for name in items.servers(items.own_settings(self.program))]

    def _rules(self, session: Session) -> Any:
        """Return the rules that the session's process reported, or those that it would have if it were resumed now.

        Asking the program takes a second, so that is left until a file of settings has changed, and then done once.
        """
        record = launch_options.last_record(session.agent, session.id, "rules")
        launch = record.get("launch", {})
        files = [(path, path.stat().st_mtime) for path in self.config_files(Path(session.cwd)) if path.exists()]
        # Settings that came in a variable cannot be given to the program again.
        if record and (session.state.live or launch.get("has_content") or all(at < record["heard"] for _, at in files)):
            return record["rules"]
        if self._asked[0] != files:
            self._asked = (files, self.rules_from_program(Path(session.cwd), launch.get("variables", {})))
        return self._asked[1]

    def defaults(self, cwd: Path) -> tuple[str, str, str]:
        """Return the provider, model and agent that a new session in this folder would get."""
        settings = items.own_settings(self.program)
        for path in reversed([path for path in self.config_files(cwd) if path.parent != self.program.config]):
            with suppress(Failure):
                settings |= hook_settings.read(path)
        recent = read_json(dirs.base("XDG_STATE_HOME") / "opencode/model.json").get("recent") or [{}]
        named = settings.get("model") or f"{recent[0].get('providerID', '')}/{recent[0].get('modelID', '')}"
        provider, _, model = named.partition("/") if isinstance(named, str) else ("", "", "")
        return provider, model, settings.get("default_agent", "build")

    def base_profile(self, session: Session, auto: bool) -> dict[str, Any]:
        """Return the fields of a profile that both major versions fill alike: version, auto mode and rules."""
        rules = _without_secrets(self._rules(session))[0]
        records = presence.open_records(self.program.name, [session.id])
        pids = {record["pid"] for record in records} or {self.sessions.state(session.id).pid or 0}
        auto |= any(AUTO_FLAGS.intersection(process.options()) for pid in pids if (process := processes.find(pid)))
        portable = json.dumps(rules).replace(f'"{self.program.user_home}/', '"~/')
        return {
            "version": self.program.version(),
            "permissions": "auto" if auto else "rules",
            "options": {"rules": portable},
        }

    def as_chosen(self, session: Session, profile: Profile) -> Profile:
        """Return the profile with the agent, model and auto mode that the session's UI shows, if one does."""
        chosen = presence.choices(self.program.name, session.id)
        if not chosen:
            return profile
        profile = replace(profile, mode=chosen["agent"], permissions="auto" if chosen["auto"] else "rules")
        model = chosen.get("model")
        if not model:
            return profile
        # "default" is how a history says that no variant was chosen.
        variant = model.get("variant") or (profile.variant if profile.variant == "default" else "")
        return replace(profile, provider=model["providerID"], model=model["modelID"], variant=variant)

    def restrictions(self, profile: Profile) -> dict[str, list[str]]:
        terms = [term for effect, subject in self.rules_of(profile) for term in rule_terms(effect, subject)]
        return {MODE: [] if profile.permissions == "auto" else ["it asks where a rule says so"], RULES: terms}

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        """List the flag for auto mode, if that is on. The user may have switched it since the start."""
        return [Flag("--auto", ["--auto"], loosens=True)] if profile.permissions == "auto" else []

    @abstractmethod
    def rules_of(self, profile: Profile) -> list[tuple[str, str]]:
        """List the rules for the profile's agent, each as its effect and what it is for."""

    @abstractmethod
    def rules_from_program(self, cwd: Path, variables: dict[str, str]) -> Any:
        """Ask opencode for the permission rules in force in a folder, for a process with these variables."""


def _without_secrets(rules: Any) -> tuple[Any, dict[tuple[str, str], None]]:
    """Return the rules that hold no secret, and the effect and pattern of each that was taken out.

    1.x keeps rules in tables, and 2 in lists.
    """
    taken: dict[tuple[str, str], None] = {}

    def stays(pattern: str, effect: Any) -> bool:
        if isinstance(effect, str) and secrets.in_command(pattern):
            taken[effect, pattern] = None
        return isinstance(effect, str) and (effect, pattern) in taken

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(each) for key, each in value.items() if not stays(key, each)}
        return [rule for rule in value if not stays(*rule[1:])] if isinstance(value, list) else value

    return cleaned(rules), taken
