"""Putting a Pi session's file in place."""

from __future__ import annotations

import json
import re
import uuid
from pathlib import Path

from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.rows import append_rows
from handoff.adapters.support.transcripts import TranscriptTransfer, timestamp, twin_id
from handoff.system import files


class PiTransfer(TranscriptTransfer):
    program: PiProgram
    history: PiHistory

    def warm_up(self, cwd: Path | None = None) -> None:
        if cwd is None:
            self.program.remembered_listing()

    def _folder(self, cwd: Path) -> Path:
        key = re.sub(r"[/\\:]", "-", str(cwd).lstrip("/"))
        return Path(self.program.one_folder or self.program.home / "sessions" / f"--{key[-200:]}--")

    def create(self, cwd: Path, title: str) -> str:
        id, now = str(uuid.uuid4()), timestamp()
        files.write(path := self._folder(cwd) / f"{re.sub('[:.]', '-', now)}_{id}.jsonl", "")
        append_rows(path, {"type": "session", "version": 3, "id": id, "timestamp": now, "cwd": str(cwd)})
        return id

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        source, new_id = next(folder.glob("*.jsonl")), twin_id(id, folder) if fork else id
        target = self._folder(cwd) / f"{source.name.partition('_')[0]}_{new_id}.jsonl"
        replaced = self.history.transcript(new_id)

        def rebind(number: int, line: bytes) -> bytes:
            """Tools run in the folder that line 1 names."""
            return line if number else json.dumps(json.loads(line) | {"id": new_id, "cwd": str(cwd)}).encode() + b"\n"

        self.put(source, target, rebind)
        if replaced and replaced != target:
            replaced.unlink()
        self.history.require_transcript(new_id)
        return new_id
