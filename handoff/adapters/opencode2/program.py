"""The program of OpenCode 2. A command without `--standalone` talks to, or starts, the user's background service."""

from __future__ import annotations

import os
import sqlite3
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from handoff.adapters.base.info import ASKING_VARIABLE
from handoff.adapters.opencode2 import INFO
from handoff.adapters.support import sqlite
from handoff.adapters.support.opencode import api
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.core.errors import Failure
from handoff.core.session import Profile
from handoff.system import retry
from handoff.system.processes import Process


def credentials(database: Path) -> list[dict[str, Any]]:
    """List the rows of the sign-ins in a database. One that only 1.x has used has none."""
    if not database.exists():
        return []
    with closing(sqlite.read_only(database)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'session_v2'").fetchone():
            return []
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute("SELECT * FROM credential ORDER BY id")]


class OpenCode2Program(SharedProgram):
    """OpenCode 2 on this machine."""

    info = INFO
    major = 2
    adds_server = ("opencode", "mcp", "add", "--global")

    def runs_sessions(self, process: Process) -> bool:
        """Return whether this is a UI of OpenCode 2.

        A server loads the plugin before a folder's first turn, so only a UI can show that it is missing.
        """
        return super().runs_sessions(process) and not {"serve", "run"}.intersection(process.argv[1:2])

    def is_agent(self, process: Process) -> bool:
        return super().runs_sessions(process) or self.is_shared(process)

    def signed_in(self) -> bool:
        """Return whether a sign-in is stored, or a server lists a model that needs one.

        `opencode models` answers before the plugins that supply the models have loaded.
        """
        if credentials(self.data / "opencode.db"):
            return True
        with self.brief_server({"OPENCODE_DB": ":memory:"}) as ask:
            return any(model["providerID"] != "opencode" for model in ask("model"))

    @contextmanager
    def brief_server(self, variables: dict[str, str], cwd: Path = Path("/")) -> Iterator[Callable[[str], Any]]:
        """Run a server for the length of the block, and give a way to ask it for a list.

        The block begins once the server's plugins have loaded.
        """
        password = os.urandom(24).hex()
        server = subprocess.Popen(
            [self.require(), "serve", "--hostname", "127.0.0.1", "--stdio", "--port", "0"],
            env=self.environment | api.variables(password) | variables | {"PWD": "/", ASKING_VARIABLE: "1"},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        deadline = threading.Timer(api.START_SECONDS, server.kill)
        deadline.daemon = True
        deadline.start()
        try:
            port = next((int(found[1]) for line in server.stdout or [] if (found := api.ADDRESS.search(line))), 0)

            def ask(what: str) -> Any:
                return api.request(
                    port, password, "GET", f"/api/{what}?location%5Bdirectory%5D={quote(os.fsencode(cwd))}"
                )["data"]

            if not retry.until(lambda: ask("plugin"), api.START_SECONDS, 0.05):
                raise OSError("its plugins did not load")
            yield ask
        except OSError as error:
            message = f"The server of {self.label} failed on {os.uname().nodename}: {error}."
            raise Failure("agent_failed", message, "Check that `opencode` starts there.") from None
        finally:
            # The end of its input stops it.
            server.communicate()
            deadline.cancel()

    def accepts_everything(self) -> bool:
        """Return whether the user's settings have the UI approve every permission prompt."""
        cli = self.config / "cli.json"
        return cli.exists() and b'"autoaccept"' in cli.read_bytes()

    def require_no_wider(self, profile: Profile) -> None:
        """Fail if this machine would approve what the session had to ask for."""
        if profile.permissions != "auto" and self.accepts_everything():
            message = "OpenCode 2 on the workstation accepts every permission by itself, and this session does not."
            hint = f'Take "autoaccept" out of {self.config / "cli.json"} there, or run the session with --auto.'
            raise Failure("permissions_wider", message, hint)
