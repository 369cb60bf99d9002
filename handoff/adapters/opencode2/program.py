"""The program of OpenCode 2. A command without `--standalone` talks to, or starts, the user's background service."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from handoff.adapters.opencode2 import INFO
from handoff.adapters.support import sqlite
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.core.errors import Failure
from handoff.core.session import Profile
from handoff.system.processes import Process


class OpenCode2Program(SharedProgram):
    info, major = INFO, 2

    def runs_sessions(self, process: Process) -> bool:
        """A server loads the plugin before a folder's first turn, so only a UI can show that it is missing."""
        return super().runs_sessions(process) and not {"serve", "run"}.intersection(process.argv[1:2])

    def signed_in(self) -> bool | None:
        listed = self.run(self.require(), "models", "--standalone", check=False).stdout.split()
        return any(not model.startswith("opencode/") for model in listed) or bool(self._sign_ins(self.database))

    def _sign_ins(self, database: Path) -> dict[str, str]:
        """The kind of each provider's."""
        if not database.exists():
            return {}
        with closing(sqlite.read_only(database)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'session_v2'").fetchone():
                return {}
            return dict(db.execute("SELECT integration_id, json_extract(value, '$.type') FROM credential WHERE active"))

    def accepts_everything(self) -> bool:
        cli = self.config / "cli.json"
        return cli.exists() and b'"autoaccept"' in cli.read_bytes()

    def require_no_wider(self, profile: Profile) -> None:
        if profile.permissions != "auto" and self.accepts_everything():
            message = "OpenCode 2 on the workstation accepts every permission by itself, and this session does not."
            hint = f'Take "autoaccept" out of {self.config / "cli.json"} there, or run the session with --auto.'
            raise Failure("permissions_wider", message, hint)

    def lend_keys(self, provider: str) -> None:
        """Sign-ins live in the database. A plain key is safe to hold twice; a token that rotates is not."""
        kinds = self._sign_ins(everyday := self.data / "opencode.db")
        if kinds.get(provider) == "oauth":
            message = (
                f"OpenCode 2 on the workstation signs in to {provider} with a rotating token, which a copy could break."
            )
            raise Failure("sign_in_not_shareable", message, f"Sign in to {provider} there with an API key.")
        if kinds:
            with closing(sqlite3.connect(self.database.as_uri(), uri=True, timeout=30)) as db, db:
                db.execute("ATTACH ? AS everyday", (str(everyday),))
                db.execute(
                    "INSERT OR REPLACE INTO credential SELECT * FROM everyday.credential "
                    "WHERE json_extract(value, '$.type') != 'oauth'"
                )
