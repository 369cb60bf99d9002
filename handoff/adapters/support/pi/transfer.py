"""Putting a session file of Pi's format in place."""

from __future__ import annotations

import json
import re
import uuid
from abc import abstractmethod
from pathlib import Path

from handoff.adapters.support.json_lines import Row, append_rows
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.adapters.support.transcripts import Edit, TranscriptTransfer, timestamp, twin_id
from handoff.system import files


def rebinding(**fields: object) -> Edit:
    """Return an edit that sets these fields in a session file's header.

    Tools run in the folder that the header names.
    """

    def rebind(number: int, line: bytes) -> bytes:
        # The header is the first line or, in OMP, the second.
        if number > 1:
            return line
        row = json.loads(line)
        if row.get("type") != "session":
            return line
        return json.dumps(row | fields, separators=(",", ":")).encode() + b"\n"

    return rebind


class PiFamilyTransfer(TranscriptTransfer):
    """What Pi and OMP have in common in creating and receiving a session."""

    program: PiFamilyProgram
    history: PiFamilyHistory

    @abstractmethod
    def project_key(self, cwd: Path) -> str:
        """Return the name of the folder that has a project's sessions."""

    def before_header(self) -> list[Row]:
        """Return the rows that a new file has before its header."""
        return []

    def of_this_machine(self, id: str) -> dict[str, object]:
        """Return the further fields of a header that name this machine's paths, for a history that arrives."""
        return {}

    def warm_up(self, cwd: Path | None = None) -> None:
        if cwd is None:
            self.program.remembered_listing()

    def _folder(self, cwd: Path) -> Path:
        return Path(self.program.one_folder or self.program.sessions / self.project_key(cwd))

    def create(self, cwd: Path, title: str) -> str:
        id = str(uuid.uuid4())
        now = timestamp()
        path = self._folder(cwd) / f"{re.sub('[:.]', '-', now)}_{id}.jsonl"
        files.write(path, "")
        header = {"type": "session", "version": 3, "id": id, "timestamp": now, "cwd": str(cwd)}
        append_rows(path, *self.before_header(), header)
        return id

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        source = next(folder.glob("*.jsonl"))
        new_id = twin_id(id, folder) if fork else id
        target = self._folder(cwd) / f"{source.name.partition('_')[0]}_{new_id}.jsonl"
        replaced = self.history.transcript(new_id)
        self.put(source, target, rebinding(id=new_id, cwd=str(cwd), **self.of_this_machine(id)))
        if replaced and replaced != target:
            replaced.unlink()
        self.history.require_transcript(new_id)
        return new_id
