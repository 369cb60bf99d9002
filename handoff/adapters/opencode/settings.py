"""Reading a session's model, agent and permission rules in opencode 1.x."""

from __future__ import annotations

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from handoff.adapters.base.settings import Flag
from handoff.adapters.support import arguments, launch_options
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.adapters.support.opencode.settings import SharedSettings
from handoff.core.session import Profile, Session


def as_last_asked(history: SharedHistory, id: str, profile: Profile) -> Profile:
    """Return the profile with the model and agent of the session's last prompt, if it has had one."""
    query = """SELECT data FROM message WHERE session_id = ? AND json_extract(data, '$.role') = 'user'
               ORDER BY time_created DESC LIMIT 1"""
    for (data,) in list(history.rows(query, id)):
        last = json.loads(data)
        model = last.get("model", {})
        return replace(
            profile,
            provider=model.get("providerID", ""),
            model=model.get("modelID", ""),
            variant=model.get("variant") or last.get("variant") or "",
            mode=last.get("agent", ""),
        )
    return profile


def _table(profile: Profile) -> dict[str, Any]:
    """Return the rule for each tool, with those of the profile's agent laid over the general ones."""
    rules = json.loads(profile.options["rules"])
    table = rules["permission"] if isinstance(rules["permission"], dict) else {"*": rules["permission"]}
    return dict(table | rules["agent"].get(profile.mode, {}))


class OpenCodeSettings(SharedSettings):
    """What a session of opencode 1.x must keep when it moves."""

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        provider, model, mode = self.defaults(Path(session.cwd))
        newest = self.history.mark(session.id) / 1000
        base = self.base_profile(session, auto=False)
        profile = Profile(provider=provider, model=model, mode=mode, newest=newest, **base)
        return self.as_chosen(session, as_last_asked(self.history, session.id, profile))

    def rules_from_program(self, cwd: Path, variables: dict[str, str]) -> Any:
        with tempfile.TemporaryFile() as output:
            self.program.run(self.program.require(), "debug", "config", "--pure", cwd=cwd, env=variables, stdout=output)
            output.seek(0)
            config = json.load(output)
        agents = {
            name: agent["permission"] for name, agent in config.get("agent", {}).items() if agent.get("permission")
        }
        return {"permission": config.get("permission", {}), "agent": agents}

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        """Add the flags for the model and the agent, unless the user has switched those."""
        model = f"{profile.provider}/{profile.model}"
        now = {"--model": model, "-m": model, "--agent": profile.mode}
        typed = arguments.as_typed(launch_options.options(session) or [], dict.fromkeys(now, 1))
        holding = [flag for flag in typed if arguments.value_of(flag) == now[flag.name]]
        return holding + super().resume_flags(session, profile)

    def rules_of(self, profile: Profile) -> list[tuple[str, str]]:
        by_pattern = {tool: rule if isinstance(rule, dict) else {"*": rule} for tool, rule in _table(profile).items()}
        return [
            (effect, f"{tool} {pattern}") for tool, rules in by_pattern.items() for pattern, effect in rules.items()
        ]

    def will_ask(self, profile: Profile) -> str:
        table = _table(profile)
        effects = {tool: table.get(tool, table.get("*")) for tool in ("bash", "edit")}
        asking = [
            tool for tool, rule in effects.items() if (rule.get("*") if isinstance(rule, dict) else rule) == "ask"
        ]
        return f'"ask" for {" and ".join(asking)}' if asking and profile.permissions != "auto" else ""
