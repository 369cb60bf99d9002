"""Exporting and importing a session of opencode 1.x, whose program takes a second to start."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.transfer import history_mismatch
from handoff.adapters.opencode.history import TODO_COLUMNS
from handoff.adapters.support.opencode.transfer import SharedTransfer
from handoff.store import board

# Above this the export would weigh on the user's own process, so a process of its own does it.
_EXPORT_IN_PLACE_BYTES = 20_000_000
# Its runtime's optimising compiler takes a quarter of an import's CPU, which the server needs just then.
_SHORT_LIVED = {"BUN_JSC_useDFGJIT": "0"}


class OpenCodeTransfer(SharedTransfer):
    """Moves a session with `opencode export` and `opencode import`, and its todos beside them."""

    create_database_words = ("db", "--pure", "select 1")
    _importer: subprocess.Popen[bytes] | None = None

    def export_command(self, id: str) -> list[str]:
        return ["export", "--pure", id]

    def export_sessions(self, family: list[str], folder: Path) -> None:
        small = self.history.size(family[0]) < _EXPORT_IN_PLACE_BYTES
        if not (
            small and presence.open_records(self.program.name, family[:1]) and self._export_in_place(family, folder)
        ):
            super().export_sessions(family, folder)

    def _export_in_place(self, family: list[str], folder: Path) -> bool:
        """Have the bridge in the running process write the export. Return False if it does not in time."""
        with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as drafts:
            board.signal(self.program.name, family[0], "export", sessions=family, folder=drafts)
            deadline = time.monotonic() + 5
            while not Path(drafts, f"{family[-1]}.json").exists():
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.005)
            for member in family:
                Path(drafts, f"{member}.json").replace(folder / f"{member}.json")
        return True

    def export_extras(self, family: list[str]) -> dict[str, Any]:
        query = f"SELECT {TODO_COLUMNS} FROM todo WHERE session_id = ?"
        return {"todos": [row for member in family for row in self.history.rows(query, member)]}

    def warm_up(self, cwd: Path | None = None) -> None:
        super().warm_up()
        if cwd and self._importer is None:
            # The program takes a second to start. Let it, and then wait for the history on its input.
            self._importer = subprocess.Popen(
                [self.program.require(), "import", "--pure", "/dev/stdin"],
                env=self.program.environment | {"PWD": str(cwd)} | _SHORT_LIVED,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        self._import_one(exports[0], cwd)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda export: self._import_one(export, cwd), exports[1:]))

    def _import_one(self, export: Path, cwd: Path) -> None:
        """Import one file, through the importer that is waiting if there is one."""
        importer = self._importer
        self._importer = None
        if importer and importer.stdin and importer.poll() is None:
            with suppress(BrokenPipeError), open(export, "rb") as source, importer.stdin:
                shutil.copyfileobj(source, importer.stdin)
            if importer.wait() == 0:
                return
        self.program.run(self.program.require(), "import", "--pure", str(export), cwd=cwd)

    def new_session_fields(self, cwd: Path) -> dict[str, Any]:
        return {"slug": "handoff", "directory": str(cwd), "version": self.program.version()}

    def delete(self, id: str, cwd: Path) -> None:
        self.program.run(self.program.require(), "session", "delete", "--pure", id, cwd=cwd)

    def import_extras(self, index: dict[str, Any]) -> None:
        if not index["todos"]:
            return
        if not any(self.history.rows("SELECT 1 FROM session WHERE id = ?", next(iter(index["digests"])))):
            raise history_mismatch(self.program.label, "it is empty")
        self.history.write(f"INSERT OR REPLACE INTO todo ({TODO_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", index["todos"])

    def make_latest(self, id: str, cwd: Path) -> None:
        """Make the session the newest, and date back any turns from a clock that was ahead.

        A prompt that is dated before the history is never answered.
        """
        super().make_latest(id, cwd)
        for member in self.history.family(id):
            query = "SELECT id, time_created FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC"
            limit = time.time_ns() // 10**6
            changed = []
            for message, created in list(self.history.rows(query, member)):
                if created < limit:
                    break
                limit -= 1
                changed.append((limit, message))
            statement = """UPDATE message SET time_created = ?1,
                           data = json_replace(data, '$.time.created', ?1, '$.time.completed', ?1) WHERE id = ?2"""
            self.history.write(statement, changed)
