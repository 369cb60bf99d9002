"""Exporting and importing a session of OpenCode 2, through a server that runs already if there is one."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.opencode.transfer import SharedTransfer
from handoff.system import files, processes
from handoff.system.birth import birth


class OpenCode2Transfer(SharedTransfer):
    """Moves a session with `opencode session export` and `import`, and an open undo beside them."""

    program: OpenCode2Program
    create_database_words = ("session", "list", "--standalone")

    def export_command(self, id: str) -> list[str]:
        """Return the arguments of an export. The background service is quicker, if it has the session."""
        holders = [processes.find(r["pid"]) for r in presence.records(self.program.name, [id]) if presence.alive(r)]
        served = any(holder and "--service" in holder.argv for holder in holders)
        return ["session", "export", id] if served else ["session", "export", "--standalone", id]

    def export_extras(self, family: list[str]) -> dict[str, Any]:
        """Return any /undo that no prompt has followed, which the import drops.

        Its snapshot of the files does not travel.
        """
        query = "SELECT json_extract(revert, '$.messageID'), id FROM session_v2 WHERE id = ? AND revert IS NOT NULL"
        return {"reverts": [row for member in family for row in self.history.rows(query, member)]}

    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        for export in exports:
            self._session_command("import", str(export), cwd)

    def import_extras(self, index: dict[str, Any]) -> None:
        if reverts := index.get("reverts"):
            self.history.write("UPDATE session_v2 SET revert = json_object('messageID', ?) WHERE id = ?", reverts)

    def new_session_fields(self, cwd: Path) -> dict[str, Any]:
        tokens = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
        return {"location": {"directory": str(cwd)}, "cost": 0, "tokens": tokens}

    def delete(self, id: str, cwd: Path) -> None:
        self._session_command("delete", id, cwd)

    def _session_command(self, verb: str, subject: str, cwd: Path) -> None:
        """Run `opencode session VERB`, through the handoff's own server if one runs, which spares a start."""
        server = read_json(self._server_file)
        if presence.alive(server):
            where = ["--server", server["url"]]
            access = {"OPENCODE_PASSWORD": server["password"]}
        else:
            where = ["--standalone"]
            access = {}
        self.program.run(
            self.program.require(), "session", verb, *where, subject, cwd=cwd, env=access | self.program.without_proxy()
        )

    @property
    def _server_file(self) -> Path:
        return self.program.database.with_name(f"{self.program.database.name}.server")

    def note_server(self, pid: int, url: str, password: str) -> None:
        """Record how to reach the handoff's server, for the process that imports."""
        server = {"version": 1, "pid": pid, "birth": birth(pid), "url": url, "password": password}
        files.write(self._server_file, json.dumps(server))
