"""Putting a Copilot CLI session's folder in place."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.copilot.history import EVENTS, WORKSPACE, CopilotHistory
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.json_lines import append_rows
from handoff.adapters.support.transcripts import TranscriptTransfer, timestamp, twin_id
from handoff.system import files


def _field(name: str, value: object) -> bytes:
    """Return one line of workspace.yaml. Its value is written as JSON, which is valid YAML."""
    return os.fsencode(f"{name}: {json.dumps(str(value), ensure_ascii=False)}\n")


class CopilotTransfer(TranscriptTransfer):
    """Exports and imports a Copilot CLI session's folder."""

    program: CopilotProgram
    history: CopilotHistory

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        new_id = twin_id(id, folder) if fork else id
        target = self.program.sessions / new_id
        fields = {"id": new_id, "cwd": cwd, "git_root": checkout_of(cwd)}

        def rebind(_: int, line: bytes) -> bytes:
            """Set the id and the folders in workspace.yaml, since a resumed session's tools run where it says."""
            name = line.partition(b": ")[0].decode(errors="replace")
            return _field(name, fields[name]) if name in fields else line

        def rename(number: int, line: bytes) -> bytes:
            return line if number else line.replace(id.encode(), new_id.encode())

        # A log of writes that belongs to another copy of the database would damage this one.
        for stale in target.glob("*.db-*"):
            stale.unlink()
        for name, source in sorted(files.below(folder).items(), key=lambda each: each[0] == EVENTS):
            if name == WORKSPACE:
                self.put(source, target / name, rebind)
            elif name == EVENTS and fork:
                self.put(source, target / name, rename)
            else:
                self.put(source, target / name)
        self.history.require_transcript(new_id)
        return new_id

    def create(self, cwd: Path, title: str) -> str:
        id = str(uuid.uuid4())
        now = timestamp()
        fields = {"id": id, "cwd": cwd, "name": title, "created_at": now, "updated_at": now}
        files.write(self.program.sessions / id / WORKSPACE, os.fsdecode(b"".join(map(_field, fields, fields.values()))))
        start = {"sessionId": id, "version": 1, "producer": "handoff", "startTime": now, "context": {"cwd": str(cwd)}}
        start |= {"copilotVersion": self.program.version()}
        path = self.program.sessions / id / EVENTS
        files.write(path, "")
        append_rows(
            path, {"type": "session.start", "data": start, "id": str(uuid.uuid4()), "timestamp": now, "parentId": None}
        )
        return id

    def erase(self, id: str) -> None:
        if path := self.history.transcript(id):
            shutil.rmtree(path.parent)
