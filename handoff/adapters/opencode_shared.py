"""What opencode 1.x and OpenCode 2 have in common: one plugin file, and history in SQLite behind export and import."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sqlite3
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from handoff.adapters import bridges, presence
from handoff.adapters.base import EMPTY_REPLY, Agent, News, history_mismatch, read_json
from handoff.core import operations
from handoff.core.errors import Failure
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.system import dirs, files, processes
from handoff.system.processes import Process

REHEARSAL_TITLE = "handoff warm-up"
AUTO_FLAGS = {"--auto", "--yolo", "--dangerously-skip-permissions"}
_NO_SESSIONS = re.compile(
    "agent|api|attach|auth|completion|db|debug|export|import|mcp|models|plug|plugin|providers|service|session|stats"
    "|uninstall|update|upgrade|--version|--help"
)
_ID = re.compile(rb"\b((?:ses|msg|prt)_[0-9A-Za-z]{20})([0-9A-Za-z]{6})\b")
_FAILED_TRIES = 3


class _Edition(NamedTuple):
    """While this stays the same, so does an export."""

    digests: dict[str, str]
    rows: list[Any]


class OpenCodeFamily(Agent):
    word = "opencode"
    major: ClassVar[int]
    session_table: ClassVar[str]
    message_table: ClassVar[str]
    # The table with the history's text, and the folder in the data folder that holds long output in full.
    history_table: ClassVar[str]
    output_folder: ClassVar[str]
    # The condition for a row of that table of the session ?1 to be newer than the mark ?2.
    after_mark: ClassVar[str]
    create_database_words: ClassVar[tuple[str, ...]]

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        self.config = Path(environment.get("XDG_CONFIG_HOME") or self.user_home / ".config", "opencode")
        self.data = Path(environment.get("XDG_DATA_HOME") or self.user_home / ".local/share", "opencode")
        self.database = self.data / (environment.get("OPENCODE_DB") or "opencode.db")
        self._keeper: sqlite3.Connection | None = None
        self._ahead: tuple[_Edition, Path] | None = None

    def _programs(self) -> dict[int, str]:
        found = [shutil.which(name, path=self.environment.get("PATH")) for name in ("opencode2", "opencode")]
        return {min(int(self.version_of(path).partition(".")[0]), 2) or 1: path for path in found if path}

    def program(self) -> str | None:
        return self._programs().get(self.major)

    def require_program(self, machine: str = "this machine") -> str:
        programs = self._programs()
        if programs and self.major not in programs:
            other = self.version_of(next(iter(programs.values())))
            message = (
                f"The session is from {self.label} and {machine} has opencode {other}. Their histories do not cross."
            )
            raise Failure("version_mismatch", message, f"Install opencode {self.major}.x on {machine}.")
        return super().require_program(machine)

    def install(self) -> bool:
        return bridges.place(self.config / "plugins/handoff.js", bridges.script("opencode/plugin.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.config / "plugins/handoff.js", self.config / "plugins")

    def installed(self) -> bool:
        return (self.config / "plugins/handoff.js").exists()

    def bridge_fault(self) -> str:
        return bridges.script_fault(self.config / "plugins/handoff.js")

    def is_shared(self, process: Process) -> bool:
        return "opencode" in Path(process.argv[0]).name and "--service" in process.argv

    def runs_sessions(self, process: Process) -> bool:
        named = Path(process.argv[0]).name in ("opencode", "opencode2", "opencode.exe", ".opencode")
        return named and not _NO_SESSIONS.fullmatch(next((word for word in process.argv[1:] if word != "--pure"), ""))

    def unbridged(self) -> list[Process]:
        """A process that has either major's bridge is not this adapter's worry."""
        found = [process for process in self.processes() if not self._bridged(process)]
        return found if found and self.program() else []

    def _bridged(self, process: Process) -> bool:
        return any(presence.bridge_of(name, process.pid) for name in ("opencode", "opencode2"))

    def config_files(self, cwd: Path) -> list[Path]:
        folders = [self.config, *(folder / below for folder in (cwd, *cwd.parents) for below in ("", ".opencode"))]
        return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]

    # Reading the database, which is far quicker than asking the program

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        if not self.database.exists():
            return
        address = f"{self.database.as_uri()}?mode=ro"
        # The first to open a database locks it for a moment, and opencode gives up if it starts just then. While one
        # connection stays open, no reader is the first.
        if self._keeper is None:
            self._keeper = sqlite3.connect(address, uri=True, timeout=10, check_same_thread=False)
            self._keeper.execute("SELECT count(*) FROM sqlite_master").fetchall()
        with closing(sqlite3.connect(address, uri=True, timeout=10)) as db:
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self.session_table,)).fetchone():
                yield from db.execute(query, values)

    def _at(self, database: object) -> Self:
        return type(self)(self.environment | {"OPENCODE_DB": str(database)})

    def _sessions(self, condition: str, *values: object) -> list[Session]:
        query = f"SELECT id, title, directory, time_updated FROM {self.session_table} WHERE parent_id IS NULL AND "
        held = self._held()
        return [
            Session(
                self.name,
                id,
                title or "",
                cwd,
                updated / 1000,
                self.pulse(id) if id in held else Pulse(Activity.EXITED),
                {"OPENCODE_DB": str(self.database)},
            )
            for id, title, cwd, updated in list(self.rows(query + condition, *values))
        ]

    def _held(self) -> dict[str, str]:
        """The database of each session that a running process has."""
        return {
            id: record.get("database") or "opencode.db"
            for record in presence.open_records(self.name)
            for id in filter(None, (record["session"], record.get("parent")))
        }

    def recent(self, limit: int) -> list[Session]:
        live = [session for id in self._held() if (session := self.find(id))]
        newest = self._sessions("time_archived IS NULL ORDER BY time_updated DESC LIMIT ?", limit)
        return list({session.id: session for session in [*newest, *live]}.values())

    def find(self, id: str) -> Session | None:
        agent = self._at(self._held().get(id) or self.database)
        for (parent,) in list(agent.rows(f"SELECT parent_id FROM {self.session_table} WHERE id = ?", id)):
            return agent.find(parent) if parent else agent._sessions("id = ?", id)[0]
        return None

    def family(self, id: str) -> list[str]:
        query = f"""WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT child.id FROM {self.session_table} child
                    JOIN family ON child.parent_id = family.id) SELECT id FROM family"""
        return [member for (member,) in self.rows(query, id)] or [id]

    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        for member in [id] if mark else self.family(id):
            query = f"""SELECT data FROM {self.history_table}
                        WHERE session_id = ?1 AND {self.after_mark} AND instr(data, ?3) ORDER BY rowid"""
            for (data,) in self.rows(query, member, mark, containing):
                yield from operations.strings(json.loads(data))

    def with_errors(self, id: str, news: News, turn_over: bool) -> News:
        """Some failures are only events, and a retried one would take over a minute to become an error."""
        for record in filter(presence.alive, presence.records(self.name, [id])):
            retrying = record.get("retry") if record.get("attempts", 0) >= _FAILED_TRIES else ""
            if record.get("error") or retrying:
                return replace(news, error=record.get("error") or "", retrying=retrying or "")
        return replace(news, error=EMPTY_REPLY) if turn_over and not news.answered else news

    def base_profile(self, session: Session, auto: bool) -> dict[str, Any]:
        rules = presence.latest(self.name, session.id, "rules") or self.rules_from_program(Path(session.cwd))
        records = presence.open_records(self.name, [session.id])
        pids = {record["pid"] for record in records} or {self.pulse(session.id).pid or 0}
        auto |= any(AUTO_FLAGS.intersection(process.argv) for pid in pids if (process := processes.find(pid)))
        portable = json.dumps(rules).replace(f'"{self.user_home}/', '"~/')
        return {"version": self.version(), "permissions": "auto" if auto else "rules", "options": {"rules": portable}}

    def launch_variables(self, profile: Profile) -> dict[str, str]:
        return {"HANDOFF_RULES": profile.options["rules"].replace('"~/', json.dumps(f"{self.user_home}/")[:-1])}

    @abstractmethod
    def rules_from_program(self, cwd: Path) -> Any:
        """The permission rules in force in a folder, for a session that no bridge has seen."""

    # History

    @abstractmethod
    def essence(self, id: str) -> Iterator[Any]:
        """What must be equal after an import, record by record. The program may drop fields that it no longer knows."""

    def weight(self, id: str) -> int:
        query = f"SELECT total(length(CAST(data AS BLOB))) FROM {self.history_table} WHERE session_id = ?"
        return int(sum(size for member in self.family(id) for (size,) in self.rows(query, member)))

    def digest(self, id: str, suffix: bytes = b"") -> str:
        digest = hashlib.sha256()
        for record in self.essence(id):
            digest.update(_renamed(json.dumps(record, sort_keys=True).encode(), suffix))
        return digest.hexdigest()

    def outputs(self, id: str) -> Path:
        return self.data / self.output_folder

    def _edition(self, family: list[str]) -> _Edition:
        queries = [f"SELECT * FROM {self.session_table} WHERE id = ?"] + [
            f"SELECT count(*), total(time_updated), total(length(data)) FROM {table} WHERE session_id = ?"
            for table in dict.fromkeys((self.message_table, self.history_table))
        ]
        rows = [row for member in family for query in queries for row in self.rows(query, member)]
        return _Edition({member: self.digest(member) for member in family}, rows)

    def export_ahead(self, id: str, folder: Path) -> None:
        """An export is one document, which any further turn changes from its start."""
        self._ahead = None
        if self.pulse(id).activity in (Activity.IDLE, Activity.EXITED):
            family = self.family(id)
            edition = self._edition(family)
            self.export_sessions(family, folder)
            self._ahead = (edition, folder)

    def export(self, id: str, folder: Path) -> None:
        family, earlier = self.family(id), None
        if self._ahead and self._ahead[1].exists():
            earlier = self._ahead[0]
            shutil.copytree(self._ahead[1], folder, dirs_exist_ok=True)
        # A call that was just aborted may still be getting its last write, so the edition must hold across the export.
        while (edition := self._edition(family)) != earlier:
            self.export_sessions(family, folder)
            earlier = edition
        # The path may be that of the machine on which the tool ran.
        anywhere = re.compile(rf"/opencode/{self.output_folder}/([\w-]+(?:[./][\w-]+)*)")
        for text in self.texts(id, f"/{self.output_folder}/"):
            for name in set(anywhere.findall(text)):
                if (self.outputs(id) / name).is_file():
                    shutil.copyfile(
                        self.outputs(id) / name, dirs.private((folder / "outputs" / name).parent) / Path(name).name
                    )
        files.write(
            folder / "index.json", json.dumps({"version": 1, "digests": edition.digests, **self.export_extras(family)})
        )

    def export_sessions(self, family: list[str], folder: Path) -> None:
        def export_one(id: str) -> None:
            # To a file: on a pipe the program cuts its output short.
            with files.replacing(folder / f"{id}.json") as output:
                self.run(self.require_program(), *self.export_command(id), stdout=output)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(export_one, family))

    @abstractmethod
    def export_command(self, id: str) -> list[str]: ...

    def export_extras(self, family: list[str]) -> dict[str, Any]:
        """What the program's own export leaves out."""
        return {}

    def import_extras(self, index: dict[str, Any]) -> None:
        return

    def must_fork(self, id: str, folder: Path) -> bool:
        """A running process reads the history afresh for every request."""
        return False

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        if fork:
            return self._receive_fork(folder, id, cwd)
        index = read_json(folder / "index.json")
        if any(self.rows(f"SELECT 1 FROM {self.session_table} WHERE id = ?", id)):
            # An import updates nothing that is already there.
            self.delete(id, cwd)
        self.import_sessions([folder / f"{member}.json" for member in index["digests"]], cwd)
        self.import_extras(index)
        for name, path in files.below(folder / "outputs").items():
            target = self.outputs(id) / name
            if not target.exists():
                with open(path, "rb") as source, files.replacing(target) as copy:
                    shutil.copyfileobj(source, copy)
        bound = [
            directory for (directory,) in self.rows(f"SELECT directory FROM {self.session_table} WHERE id = ?", id)
        ]
        if bound != [str(cwd)]:
            raise history_mismatch(self.label, "the session is bound to another folder" if bound else "it is empty")
        suffix = bytes.fromhex(index.get("suffix", ""))
        for member, expected in index["digests"].items():
            if self.digest(member, suffix) != expected:
                raise history_mismatch(self.label, f"records of {member} are missing or changed")
        return id

    def make_latest(self, id: str, cwd: Path) -> None:
        """`--continue` takes the session that was changed last."""
        self.write(f"UPDATE {self.session_table} SET time_updated = ? WHERE id = ?", [(time.time_ns() // 10**6, id)])

    def write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with closing(sqlite3.connect(self.database, timeout=30)) as db, db:
            db.executemany(statement, rows)

    def _receive_fork(self, folder: Path, id: str, cwd: Path) -> str:
        """Ids are unique across the database, so every one changes: at its end, since its start holds the order."""
        suffix = hashlib.sha256(os.fsencode(folder)).digest()[:6]
        copy = folder.with_name(f"{folder.name}-forked")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.json"))
        for path in folder.glob("*.json"):
            with (
                open(path, "rb") as lines,
                files.replacing(copy / _renamed(path.name.encode(), suffix).decode()) as output,
            ):
                output.writelines(_renamed(line, suffix) for line in lines)
        files.write(copy / "index.json", json.dumps(read_json(copy / "index.json") | {"suffix": suffix.hex()}))
        return self.receive(copy, _renamed(id.encode(), suffix).decode(), cwd)

    @abstractmethod
    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        """Parents come first."""

    @abstractmethod
    def delete(self, id: str, cwd: Path) -> None: ...

    # The dedicated database

    def hosting(self, folder: Path) -> Self:
        return self._at(folder / "opencode.db")

    def strays(self, id: str) -> list[str]:
        query = f"SELECT id FROM {self.session_table} WHERE parent_id IS NULL AND id != ? AND title IS NOT ?"
        return [other for (other,) in self.rows(query, id, REHEARSAL_TITLE) if self.mark(other)]

    def warm_up(self, cwd: Path | None = None) -> None:
        template = dirs.cache() / f"{self.name}-{self.version()}.db"
        # Two of the program's processes on a new database race to create its tables, so copy a finished one.
        with files.locked(template.with_suffix(".lock")):
            if not template.exists():
                draft = template.with_suffix(".draft")
                self.run(self.require_program(), *self.create_database_words, env={"OPENCODE_DB": str(draft)})
                with closing(sqlite3.connect(draft)) as db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                draft.rename(template)
            if self.database.is_relative_to(dirs.state()) and not self.database.exists():
                with files.replacing(self.database) as copy:
                    copy.write(template.read_bytes())

    def without_proxy(self) -> dict[str, str]:
        """For a client of our own server."""
        return {name: f"{self.environment.get(name, '')},127.0.0.1" for name in ("NO_PROXY", "no_proxy")}

    def resume_command(self, id: str) -> list[str]:
        own = [] if self.database == self.data / "opencode.db" else ["env", f"OPENCODE_DB={self.database}"]
        return [*own, Path(self.program() or self.word).name, "--session", id]


def _renamed(text: bytes, suffix: bytes) -> bytes:
    """Swap each id for its twin. Doing it twice gives the text back."""
    alphabet = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

    def twin(id: re.Match[bytes]) -> bytes:
        return id[1] + bytes(
            alphabet[(key - alphabet.index(letter)) % 62] for key, letter in zip(suffix, id[2], strict=True)
        )

    return _ID.sub(twin, text) if suffix else text
