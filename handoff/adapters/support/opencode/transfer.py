"""Moving a session through opencode's export and import."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
import time
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from handoff.adapters.base import presence
from handoff.adapters.base.transfer import Transfer, history_mismatch
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.opencode.history import Revision, SharedHistory, renamed
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.core.errors import Failure
from handoff.system import dirs, files

_TRIES_IN_A_TURN = 2


class SharedTransfer(Transfer):
    """What both opencodes have in common in exporting, importing and verifying a session."""

    program: SharedProgram
    history: SharedHistory
    create_database_words: ClassVar[tuple[str, ...]]
    _ahead: tuple[Revision, Path] | None = None

    def export_ahead(self, id: str, folder: Path) -> None:
        """Export the session now if it is idle.

        An export is one document, which any further turn changes from its start.
        """
        self._ahead = None
        if not presence.state(self.program.name, self.history.family(id)).busy:
            family = self.history.family(id)
            revision = self.history.revision(family)
            self.export_sessions(family, folder)
            self._ahead = (revision, folder)

    def export_running(self, id: str, folder: Path) -> None:
        self._ahead = None
        family = self.history.family(id)
        for _ in range(_TRIES_IN_A_TURN):
            revision = self.history.revision(family)
            self.export_sessions(family, folder)
            if self.history.revision(family) == revision:
                self._export_rest(family, revision, folder)
                self._ahead = (revision, folder)
                return
        raise Failure("files_changing", "The session's history keeps changing.", "The next copy may succeed.")

    def export(self, id: str, folder: Path) -> None:
        family = self.history.family(id)
        earlier = None
        if self._ahead and self._ahead[1].exists():
            earlier = self._ahead[0]
            shutil.copytree(self._ahead[1], folder, dirs_exist_ok=True)
        # A call that was just aborted may still be getting its last write, so the revision must hold across the export.
        while (revision := self.history.revision(family)) != earlier:
            self.export_sessions(family, folder)
            earlier = revision
        self._export_rest(family, revision, folder)

    def _export_rest(self, family: list[str], revision: Revision, folder: Path) -> None:
        """Add the stored tool output, and the index."""
        id = family[0]
        # The path may be that of the machine on which the tool ran.
        anywhere = re.compile(rf"/opencode/{self.history.output_folder}/([\w-]+(?:[./][\w-]+)*)")
        for text in self.history.texts(id, f"/{self.history.output_folder}/"):
            for name in set(anywhere.findall(text)):
                if (self.history.outputs(id) / name).is_file():
                    shutil.copyfile(
                        self.history.outputs(id) / name,
                        dirs.private((folder / "outputs" / name).parent) / Path(name).name,
                    )
        files.write(
            folder / "index.json", json.dumps({"version": 1, "digests": revision.digests, **self.export_extras(family)})
        )

    def export_sessions(self, family: list[str], folder: Path) -> None:
        """Write ID.json into the folder for each of these sessions."""

        def export_one(id: str) -> None:
            # To a file: on a pipe the program cuts its output short.
            with files.replacing(folder / f"{id}.json") as output:
                self.program.run(self.program.require(), *self.export_command(id), stdout=output)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(export_one, family))

    @abstractmethod
    def export_command(self, id: str) -> list[str]:
        """Return the arguments that make the program print a session's export."""

    @abstractmethod
    def export_extras(self, family: list[str]) -> dict[str, Any]:
        """Return what the program's own export leaves out, as fields for index.json."""

    @abstractmethod
    def import_extras(self, index: dict[str, Any]) -> None:
        """Put back what `export_extras` wrote into index.json."""

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        if fork:
            return self._receive_fork(folder, id, cwd)
        index = read_json(folder / "index.json")
        if any(self.history.rows(f"SELECT 1 FROM {self.history.session_table} WHERE id = ?", id)):
            # An import updates nothing that is already there.
            self.delete(id, cwd)
        self.import_sessions([folder / f"{member}.json" for member in index["digests"]], cwd)
        self.import_extras(index)
        for name, path in files.below(folder / "outputs").items():
            target = self.history.outputs(id) / name
            if not target.exists():
                with open(path, "rb") as source, files.replacing(target) as copy:
                    shutil.copyfileobj(source, copy)
        bound = [
            directory
            for (directory,) in self.history.rows(
                f"SELECT directory FROM {self.history.session_table} WHERE id = ?", id
            )
        ]
        if bound != [str(cwd)]:
            raise history_mismatch(
                self.program.label, "the session is bound to another folder" if bound else "it is empty"
            )
        suffix = bytes.fromhex(index.get("suffix", ""))
        for member, expected in index["digests"].items():
            if self.history.digest(member, suffix) != expected:
                raise history_mismatch(self.program.label, f"records of {member} are missing or changed")
        return id

    def _receive_fork(self, folder: Path, id: str, cwd: Path) -> str:
        """Import a copy of the export under new ids, and return the session's.

        Ids are unique across the database, so every one changes: at its end, since its start holds the order.
        """
        suffix = hashlib.sha256(os.fsencode(folder)).digest()[:6]
        copy = folder.with_name(f"{folder.name}-forked")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.json"))
        for path in folder.glob("*.json"):
            with (
                open(path, "rb") as lines,
                files.replacing(copy / renamed(path.name.encode(), suffix).decode()) as output,
            ):
                output.writelines(renamed(line, suffix) for line in lines)
        files.write(copy / "index.json", json.dumps(read_json(copy / "index.json") | {"suffix": suffix.hex()}))
        return self.receive(copy, renamed(id.encode(), suffix).decode(), cwd)

    @abstractmethod
    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        """Import these files, bound to `cwd`. Parents come first."""

    def create(self, cwd: Path, title: str) -> str:
        # Newer ids sort first.
        now = time.time_ns() // 10**6
        id = f"ses_{~(now << 12) & (1 << 48) - 1:012x}{os.urandom(7).hex()}"
        info = {"id": id, "title": title, "projectID": "global", "time": {"created": now, "updated": now}}
        with tempfile.TemporaryDirectory() as folder:
            export = Path(folder, f"{id}.json")
            export.write_text(json.dumps({"info": info | self.new_session_fields(cwd), "messages": []}))
            self.import_sessions([export], cwd)
        return id

    @abstractmethod
    def new_session_fields(self, cwd: Path) -> dict[str, Any]:
        """Return the further fields that the import of a new session requires."""

    def erase(self, id: str) -> None:
        for (folder,) in list(
            self.history.rows(f"SELECT directory FROM {self.history.session_table} WHERE id = ?", id)
        ):
            self.delete(id, Path(folder))

    @abstractmethod
    def delete(self, id: str, cwd: Path) -> None:
        """Delete a session through the program."""

    def make_latest(self, id: str, cwd: Path) -> None:
        """Mark the session as changed now, since `--continue` takes the one that was changed last."""
        self.history.write(
            f"UPDATE {self.history.session_table} SET time_updated = ? WHERE id = ?", [(time.time_ns() // 10**6, id)]
        )

    def warm_up(self, cwd: Path | None = None) -> None:
        template = dirs.cache() / f"{self.program.name}-{self.program.version()}.db"
        # Two of the program's processes on a new database race to create its tables, so copy a finished one.
        with files.locked(template.with_suffix(".lock")):
            if not template.exists():
                draft = template.with_suffix(".draft")
                self.program.run(self.program.require(), *self.create_database_words, env={"OPENCODE_DB": str(draft)})
                with closing(sqlite3.connect(draft)) as db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                draft.rename(template)
            if self.program.database.is_relative_to(dirs.state()) and not self.program.database.exists():
                with files.replacing(self.program.database) as copy:
                    copy.write(template.read_bytes())
