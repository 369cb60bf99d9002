"""Putting an OMP session in place, with its subagents, stored output and images."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from handoff.adapters.omp import added_folders
from handoff.adapters.omp.history import BESIDE, BLOBS, OmpHistory
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support.json_lines import Row, rows
from handoff.adapters.support.pi.transfer import PiFamilyTransfer, rebinding
from handoff.adapters.support.transcripts import timestamp
from handoff.system import dirs, files

# A file's first line is its title, which OMP overwrites in place.
_TITLE_BYTES = 256


class OmpTransfer(PiFamilyTransfer):
    """Exports and imports an OMP session's files."""

    program: OmpProgram
    history: OmpHistory

    def project_key(self, cwd: Path) -> str:
        def flat(path: Path) -> str:
            return re.sub(r"[/\\:]", "-", "/".join(path.parts))

        cwd = cwd.resolve()
        home = self.program.user_home.resolve()
        temporary = Path(tempfile.gettempdir()).resolve()
        if cwd.is_relative_to(home):
            return f"-{flat(cwd.relative_to(home))}"
        if cwd.is_relative_to(temporary):
            return f"-{flat('tmp' / cwd.relative_to(temporary))}"
        return f"--{flat(cwd.relative_to('/'))}--"

    def before_header(self) -> list[Row]:
        """Return the row that holds the title, empty and padded. The session then shows its first prompt."""
        slot = {"type": "title", "v": 1, "title": "", "updatedAt": timestamp(), "pad": ""}
        return [slot | {"pad": " " * (_TITLE_BYTES - 1 - len(json.dumps(slot, separators=(",", ":"))))}]

    def of_this_machine(self, id: str) -> dict[str, object]:
        """Return the added folders that the session last had here. On the workstation, flags give it the copies."""
        return {added_folders.FIELD: added_folders.in_header(self.history.transcript(id))}

    def export(self, id: str, folder: Path) -> None:
        super().export(id, folder)
        for hash, path in self.history.blobs(id).items():
            shutil.copyfile(path, dirs.private(folder / BLOBS) / hash)

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        earlier = None if fork else self.history.outputs(id)
        new_id = super().receive(folder, id, cwd, fork)
        beside = self.history.require_transcript(new_id).with_suffix("")
        for name, source in files.below(folder / BESIDE).items():
            target = beside / name
            is_subagent = any(row.get("type") == "session" for row in rows(source, limit=2) if name.endswith(".jsonl"))
            self.put(
                source, target, rebinding(cwd=str(cwd), parentSession=f"{target.parent}.jsonl") if is_subagent else None
            )
        for hash, source in files.below(folder / BLOBS).items():
            if not (self.program.data / BLOBS / hash).exists():
                self.put(source, self.program.data / BLOBS / hash)
        if earlier and earlier != beside:
            shutil.rmtree(earlier, ignore_errors=True)
        return new_id

    def make_latest(self, id: str, cwd: Path) -> None:
        """Make the session the newest, and the last one of each terminal in this folder.

        `--continue` first takes the session that its terminal last had in this folder.
        """
        super().make_latest(id, cwd)
        state = Path(self.program.environment.get("XDG_STATE_HOME") or os.devnull, "omp")
        for note in (note for top in (self.program.home, state) for note in top.glob("terminal-sessions/*")):
            if note.read_bytes().startswith(os.fsencode(f"{cwd}\n")):
                files.write(note, f"{cwd}\n{self.history.require_transcript(id)}\n")
