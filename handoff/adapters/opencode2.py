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
from handoff.adapters.base import News, read_json
from handoff.adapters.opencode_shared import OpenCodeFamily
from handoff.adapters.runner import Runner, Spawn
from handoff.core.errors import Failure
from handoff.core.session import Profile, Session
from handoff.core.text import one_line
from handoff.system import files, processes
from handoff.system.birth import birth
from handoff.system.processes import Process

# The program's export leaves out a step that has not ended.
_FINISHED = """NOT (type = 'assistant' AND json_extract(data, '$.time.completed') IS NULL)
    AND NOT (type IN ('shell', 'compaction') AND json_extract(data, '$.status') IS 'running')"""


class OpenCode2(OpenCodeFamily):
    name, label, major = "opencode2", "OpenCode 2", 2
    session_variable = "OPENCODE_SESSION_ID"
    reload_advice = ""
    session_table, output_folder = "session_v2", "shell"
    message_table = history_table = "session_message"
    after_mark = "id IN (SELECT id FROM session_message WHERE session_id = ?1 ORDER BY seq LIMIT -1 OFFSET ?2)"
    create_database_words = ("session", "list", "--standalone")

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
        return Profile(
            provider=model.get("providerID", ""),
            model=model.get("id", ""),
            variant=model.get("variant", ""),
            mode=mode or "build",
            **self.base_profile(session, self._accepts_everything()),
        )

    def _accepts_everything(self) -> bool:
        cli = self.config / "cli.json"
        return cli.exists() and b'"autoaccept"' in cli.read_bytes()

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
        return ["session", "export", id] if served else ["session", "export", "--standalone", id]

    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        for export in exports:
            self._session_command("import", str(export), cwd)

    def delete(self, id: str, cwd: Path) -> None:
        self._session_command("delete", id, cwd)

    def _session_command(self, verb: str, subject: str, cwd: Path) -> None:
        """Through the handoff's own server if one runs, which spares the start of another."""
        server = read_json(self._server_file)
        if presence.alive(server):
            where, access = ["--server", server["url"]], {"OPENCODE_PASSWORD": server["password"]}
        else:
            where, access = ["--standalone"], {}
        self.run(self.require_program(), "session", verb, *where, subject, cwd=cwd, env=access | self.without_proxy())

    @property
    def _server_file(self) -> Path:
        return self.database.with_name(f"{self.database.name}.server")

    def note_server(self, pid: int, url: str, password: str) -> None:
        server = {"version": 1, "pid": pid, "birth": birth(pid), "url": url, "password": password}
        files.write(self._server_file, json.dumps(server))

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

    def export_extras(self, family: list[str]) -> dict[str, Any]:
        """The import drops an /undo that no prompt has followed. Its snapshot of the files does not travel."""
        query = "SELECT json_extract(revert, '$.messageID'), id FROM session_v2 WHERE id = ? AND revert IS NOT NULL"
        return {"reverts": [row for member in family for row in self.rows(query, member)]}

    def import_extras(self, index: dict[str, Any]) -> None:
        if reverts := index.get("reverts"):
            self.write("UPDATE session_v2 SET revert = json_object('messageID', ?) WHERE id = ?", reverts)

    def mark(self, id: str) -> int:
        """A count, since an import numbers the messages anew. The next prompt deletes those that were undone."""
        query = """SELECT count(*) FROM session_message WHERE session_id = ?1 AND seq < coalesce(
                   (SELECT seq FROM session_message JOIN session_v2 ON session_v2.id = ?1
                    WHERE session_message.id = json_extract(revert, '$.messageID')), 9e18)"""
        return next((count for (count,) in self.rows(query, id)), 0)

    def _since(self, id: str, mark: int, *kinds: str) -> list[dict[str, Any]]:
        """Newest first."""
        query = f"""SELECT data FROM session_message WHERE session_id = ?1 AND {self.after_mark}
                    AND type IN ({", ".join(map(repr, kinds))}) ORDER BY seq DESC LIMIT 50"""
        undone = any(self.rows("SELECT 1 FROM session_v2 WHERE id = ? AND revert IS NOT NULL", id))
        if undone and self.mark(id) <= mark:
            return []
        return [json.loads(data) for (data,) in self.rows(query, id, mark)]

    def news(self, id: str, mark: int) -> News:
        over = any(idle.get("outcome") == "succeeded" for idle in self._since(id, mark, "idle"))
        steps = [step for step in self._since(id, mark, "assistant") if not step.get("error")]
        running = f"""SELECT data FROM session_part WHERE session_id = ?1 AND message_id IN
                      (SELECT id FROM session_message WHERE session_id = ?1 AND {self.after_mark})"""
        parts = [json.loads(data) for (data,) in self.rows(running, id, mark)] if steps else []
        parts += [part for step in steps for part in reversed(step.get("content", []))]
        texts = [part["text"] for part in parts if part.get("type") == "text" and part.get("text", "").strip()]
        calls = [part["state"]["status"] for part in parts if part.get("type") == "tool"]
        finished = (over and bool(texts)) or any(status not in ("pending", "streaming") for status in calls)
        return self.with_errors(id, News(bool(texts or calls), next(iter(texts), ""), finished=finished), over)

    def is_compacting(self, id: str, screen: str) -> bool:
        return any(each.get("status") == "running" for each in self._since(id, 0, "compaction")[:1])

    def typed(self, id: str, mark: int) -> list[str]:
        return [
            each.get("text") or f"!{each.get('command')}" for each in reversed(self._since(id, mark, "user", "shell"))
        ]

    def require_no_wider(self, profile: Profile) -> None:
        if profile.permissions != "auto" and self._accepts_everything():
            message = "OpenCode 2 on the workstation accepts every permission by itself, and this session does not."
            hint = f'Take "autoaccept" out of {self.config / "cli.json"} there, or run the session with --auto.'
            raise Failure("permissions_wider", message, hint)

    def lend_keys(self, provider: str) -> None:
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

    def runner(self, id: str, cwd: Path, spawn: Spawn) -> Runner[Any]:
        from handoff.adapters.opencode2_runner import OpenCode2Runner

        return OpenCode2Runner(self, id, cwd, spawn)
