"""A session's model, agent and rules in opencode 1.x."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

from handoff.adapters.support.opencode.settings import SharedSettings
from handoff.core.session import Profile, Session


class OpenCodeSettings(SharedSettings):
    def profile(self, session: Session, roots: list[Path]) -> Profile:
        query = """SELECT data FROM message WHERE session_id = ? AND json_extract(data, '$.role') = 'user'
                   ORDER BY time_created DESC LIMIT 1"""
        last: dict[str, Any] = next((json.loads(data) for (data,) in self.history.rows(query, session.id)), {})
        model = last.get("model", {})
        return Profile(
            provider=model.get("providerID", ""),
            model=model.get("modelID", ""),
            variant=model.get("variant") or last.get("variant") or "",
            mode=last.get("agent", ""),
            newest=self.history.mark(session.id) / 1000,
            **self.base_profile(session, auto=False),
        )

    def rules_from_program(self, cwd: Path) -> Any:
        with tempfile.TemporaryFile() as output:
            self.program.run(self.program.require(), "debug", "config", "--pure", cwd=cwd, stdout=output)
            output.seek(0)
            config = json.load(output)
        agents = {
            name: agent["permission"] for name, agent in config.get("agent", {}).items() if agent.get("permission")
        }
        return {"permission": config.get("permission", {}), "agent": agents}

    def will_ask(self, profile: Profile) -> str:
        rules = json.loads(profile.options["rules"])
        table = rules["permission"] if isinstance(rules["permission"], dict) else {"*": rules["permission"]}
        table |= rules["agent"].get(profile.mode, {})
        effects = {tool: table.get(tool, table.get("*")) for tool in ("bash", "edit")}
        asking = [
            tool for tool, rule in effects.items() if (rule.get("*") if isinstance(rule, dict) else rule) == "ask"
        ]
        return f'"ask" for {" and ".join(asking)}' if asking and profile.permissions != "auto" else ""
