"""Putting a Pi session's file in place."""

from __future__ import annotations

import json
import re
from pathlib import Path

from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.transcripts import TranscriptTransfer, twin_id


class PiTransfer(TranscriptTransfer):
    program: PiProgram
    history: PiHistory

    def warm_up(self, cwd: Path | None = None) -> None:
        if cwd is None:
            self.program.remembered_listing()

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        source, new_id = next(folder.glob("*.jsonl")), twin_id(id, folder) if fork else id
        key = re.sub(r"[/\\:]", "-", str(cwd).lstrip("/"))
        home = (
            Path(self.program.one_folder)
            if self.program.one_folder
            else self.program.home / "sessions" / f"--{key[-200:]}--"
        )
        target, replaced = home / f"{source.name.partition('_')[0]}_{new_id}.jsonl", self.history.transcript(new_id)

        def rebind(number: int, line: bytes) -> bytes:
            """Tools run in the folder that line 1 names."""
            return line if number else json.dumps(json.loads(line) | {"id": new_id, "cwd": str(cwd)}).encode() + b"\n"

        self.put(source, target, rebind)
        if replaced and replaced != target:
            replaced.unlink()
        self.history.require_transcript(new_id)
        return new_id
