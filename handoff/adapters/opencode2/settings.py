"""Reading a session's model, agent and permission rules in OpenCode 2."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.support.opencode.settings import SharedSettings
from handoff.core.session import Profile, Session


class OpenCode2Settings(SharedSettings):
    """What a session of OpenCode 2 must keep when it moves."""

    program: OpenCode2Program

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        mode, chosen = next(self.history.rows("SELECT agent, model FROM session_v2 WHERE id = ?", session.id))
        query = "SELECT json_extract(data, '$.model') FROM session_message WHERE session_id = ? AND type = 'assistant'"
        used = next((model for (model,) in self.history.rows(f"{query} ORDER BY seq DESC LIMIT 1", session.id)), None)
        provider, default, agent = self.defaults(Path(session.cwd))
        model = json.loads(chosen or used or "{}") or {"providerID": provider, "id": default}
        profile = Profile(
            provider=model.get("providerID", ""),
            model=model.get("id", ""),
            variant=model.get("variant", ""),
            mode=mode or agent,
            **self.base_profile(session, self.program.accepts_everything()),
        )
        return self.as_chosen(session, profile)

    def rules_from_program(self, cwd: Path, variables: dict[str, str]) -> Any:
        with tempfile.TemporaryFile() as output:
            command = (self.program.require(), "api", "--standalone", "get", "/api/agent")
            self.program.run(*command, cwd=cwd, stdout=output, env=variables | {"OPENCODE_DB": ":memory:"})
            output.seek(0)
            agents = json.load(output)["data"]
        return {
            agent["id"]: [[r["action"], r["resource"], r["effect"]] for r in agent["permissions"]] for agent in agents
        }

    def rules_of(self, profile: Profile) -> list[tuple[str, str]]:
        rules = json.loads(profile.options["rules"]).get(profile.mode, [])
        return [(effect, f"{action} {resource}") for action, resource, effect in rules]

    def will_ask(self, profile: Profile) -> str:
        rules = json.loads(profile.options["rules"]).get(profile.mode, [])
        effects = {
            tool: [effect for action, resource, effect in rules if action in (tool, "*") and resource == "*"][-1:]
            for tool in ("shell", "edit")
        }
        asking = [tool for tool, effect in effects.items() if effect == ["ask"]]
        return f'"ask" for {" and ".join(asking)}' if asking and profile.permissions != "auto" else ""
