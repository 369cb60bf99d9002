"""OpenCode 2. A command without `--standalone` talks to, or starts, the user's background service."""

from __future__ import annotations

import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from handoff.adapters import bridges, presence
from handoff.adapters.base import News
from handoff.adapters.opencode_shared import OpenCodeFamily
from handoff.core.errors import Failure
from handoff.core.session import Profile, Session
from handoff.core.text import one_line
from handoff.system import processes
from handoff.system.processes import Process

# The program's export leaves out a step that has not ended.
_FINISHED = """NOT (type = 'assistant' AND json_extract(data, '$.time.completed') IS NULL)
    AND NOT (type IN ('shell', 'compaction') AND json_extract(data, '$.status') IS 'running')"""


class OpenCode2(OpenCodeFamily):
    name, label, major = "opencode2", "OpenCode 2", 2
    session_variable = "OPENCODE_SESSION_ID"
    reload_advice = ""
    trouble = r".*\(unavailable\).*"
    session_table, history_table, output_folder = "session_v2", "session_message", "shell"
    import_words = ("session", "import", "--standalone")
    delete_words, create_database_words = ("session", "delete", "--standalone"), ("session", "list", "--standalone")

    def install(self) -> bool:
        return super().install() | bridges.place(
            self.config / "plugins/handoff-tui/tui.js", bridges.script("opencode/tui.js")
        )

    def installed(self) -> bool:
        return super().installed() and (self.config / "plugins/handoff-tui/tui.js").exists()

    def uninstall(self) -> None:
        bridges.take_out(self.config / "plugins/handoff-tui/tui.js", self.config / "plugins/handoff-tui")
        super().uninstall()

    def runs_sessions(self, process: Process) -> bool:
        """A server loads the plugin before a folder's first turn, so only a UI can show that it is missing."""
        return super().runs_sessions(process) and not {"serve", "run"}.intersection(process.argv[1:2])

    def signed_in(self) -> bool | None:
        listed = self.run(self.require_program(), "models", "--standalone", check=False).stdout.split()
        return any(not model.startswith("opencode/") for model in listed) or any(self.rows("SELECT 1 FROM credential"))

    def profile(self, session: Session) -> Profile:
        mode, chosen = next(self.rows("SELECT agent, model FROM session_v2 WHERE id = ?", session.id))
        query = "SELECT json_extract(data, '$.model') FROM session_message WHERE session_id = ? AND type = 'assistant'"
        used = next((model for (model,) in self.rows(f"{query} ORDER BY seq DESC LIMIT 1", session.id)), None)
        model = json.loads(chosen or used or "{}")
        auto = b'"autoaccept"' in (cli.read_bytes() if (cli := self.config / "cli.json").exists() else b"")
        return Profile(
            provider=model.get("providerID", ""),
            model=model.get("id", ""),
            variant=model.get("variant", ""),
            mode=mode or "build",
            **self.base_profile(session, auto),
        )

    def rules_from_program(self, cwd: Path) -> Any:
        with tempfile.TemporaryFile() as output:
            command = (self.require_program(), "api", "--standalone", "get", "/api/agent")
            self.run(*command, cwd=cwd, stdout=output, env={"OPENCODE_DB": ":memory:"})
            output.seek(0)
            agents = json.load(output)["data"]
        return {
            agent["id"]: [[r["action"], r["resource"], r["effect"]] for r in agent["permissions"]] for agent in agents
        }

    def will_ask(self, profile: Profile) -> str:
        rules = json.loads(profile.options["rules"]).get(profile.mode, [])
        effects = {
            tool: [effect for action, resource, effect in rules if action in (tool, "*") and resource == "*"][-1:]
            for tool in ("shell", "edit")
        }
        asking = [tool for tool, effect in effects.items() if effect == ["ask"]]
        return f'"ask" for {" and ".join(asking)}' if asking and profile.permissions != "auto" else ""

    def left_behind(self, id: str) -> list[str]:
        query = "SELECT json_extract(payload, '$.text') FROM session_inbox WHERE session_id = ? AND type = 'user'"
        return [f"a queued prompt: {one_line(text or '', 200)}" for (text,) in self.rows(query, id)]

    def export_command(self, id: str) -> list[str]:
        """The background service is quicker, if it is the one that has the session."""
        holders = [processes.find(r["pid"]) for r in presence.records(self.name, [id]) if presence.alive(r)]
        served = any(holder and "--service" in holder.argv for holder in holders)
        return ["session", "export", *["--standalone"] * (not served), id]

    def essence(self, id: str) -> Iterator[Any]:
        query = f"SELECT id, type, data FROM session_message WHERE session_id = ? AND {_FINISHED} ORDER BY seq"
        for message, kind, data in self.rows(query, id):
            info = json.loads(data)
            yield [message, kind, info.get("text"), info.get("summary"), info.get("files") or None]
            for part in info.get("content", []):
                state = part.get("state", {})
                yield [
                    part.get("type"),
                    part.get("text"),
                    part.get("name"),
                    *map(state.get, ("status", "input", "content")),
                ]

    def mark(self, id: str) -> int:
        """A count, since an import numbers the messages anew."""
        return next(
            (count for (count,) in self.rows("SELECT count(*) FROM session_message WHERE session_id = ?", id)), 0
        )

    def news(self, id: str, mark: int) -> News:
        query = """SELECT data FROM (SELECT * FROM session_message WHERE session_id = ? ORDER BY seq LIMIT -1 OFFSET ?)
                   WHERE type = 'assistant' AND json_extract(data, '$.error') IS NULL ORDER BY seq DESC LIMIT 50"""
        parts = [
            part for (data,) in self.rows(query, id, mark) for part in reversed(json.loads(data).get("content", []))
        ]
        running = """SELECT data FROM session_part WHERE session_id = ?1 AND message_id IN
                     (SELECT id FROM session_message WHERE session_id = ?1 ORDER BY seq LIMIT -1 OFFSET ?2)"""
        parts = [json.loads(data) for (data,) in self.rows(running, id, mark)] + parts
        texts = [part["text"] for part in parts if part.get("type") == "text" and part.get("text")]
        return News(
            bool(texts) or any(part.get("type") == "tool" for part in parts),
            next(iter(texts), ""),
            self.bridge_error(id),
        )

    def check(self, profile: Profile, cwd: Path) -> None:
        self.warm_up()
        self._lend_keys(profile.provider)
        wanted, command = f"{profile.provider}/{profile.model}", (self.require_program(), "models", "--standalone")
        # On a busy machine, or while the import starts on the same database, a listing can come up short.
        listings = (self.run(*command, cwd=cwd, check=False).stdout.split() for _ in range(3))
        if profile.model and not any(wanted in listed for listed in listings):
            raise self.signed_out(wanted)
        cli = self.config / "cli.json"
        if profile.permissions != "auto" and cli.exists() and b'"autoaccept"' in cli.read_bytes():
            message = "OpenCode 2 on the workstation accepts every permission by itself, and this session does not."
            raise Failure(
                "permissions_wider", message, f'Take "autoaccept" out of {cli} there, or run the session with --auto.'
            )

    def _lend_keys(self, provider: str) -> None:
        """Sign-ins live in the database. A plain key is safe to hold twice; a token that rotates is not."""
        everyday = self._at("opencode.db")
        kinds = dict(everyday.rows("SELECT integration_id, json_extract(value, '$.type') FROM credential WHERE active"))
        if kinds.get(provider) == "oauth":
            message = (
                f"OpenCode 2 on the workstation signs in to {provider} with a rotating token, which a copy could break."
            )
            raise Failure("sign_in_not_shareable", message, f"Sign in to {provider} there with an API key.")
        if kinds:
            with closing(sqlite3.connect(self.database.as_uri(), uri=True, timeout=30)) as db, db:
                db.execute("ATTACH ? AS everyday", (f"{everyday.database.as_uri()}?mode=ro",))
                db.execute(
                    "INSERT OR REPLACE INTO credential SELECT * FROM everyday.credential "
                    "WHERE json_extract(value, '$.type') != 'oauth'"
                )

    def launch_command(self, id: str, cwd: Path, profile: Profile, prompt: str | None) -> list[str]:
        flags = ["--auto"] * (profile.permissions == "auto") + ([] if prompt is None else [f"--prompt={prompt}"])
        return [self.require_program(), "--standalone", "--session", id, *flags]
