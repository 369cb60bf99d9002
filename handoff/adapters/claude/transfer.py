"""Copying a Claude Code session's files out, and putting them in place."""

from __future__ import annotations

import os
import uuid
from pathlib import Path

from handoff.adapters.claude.history import ClaudeHistory, project_key
from handoff.adapters.claude.hooks import continued_in
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support.json_lines import append_rows, rows_backwards
from handoff.adapters.support.transcripts import TranscriptTransfer, timestamp, twin_id
from handoff.system import files

# In a row that says the session is in no worktree: the record that holds again once it is back in that worktree.
_SET_ASIDE = "handoffWorktreeSession"


def _is_rewound_to_its_start(path: Path) -> bool:
    """Return whether the newest row is a blocked prompt with no message above it."""
    wanted = ""
    for row in rows_backwards(path, containing='"uuid"') if path.exists() else []:
        if "parentUuid" in row and wanted in ("", row["uuid"]):
            if row.get("type") in ("user", "assistant") or not (wanted or row.get("promptSubmitEnding")):
                return False
            wanted = row["parentUuid"]
            if wanted is None:
                return True
    return False


def _move_worktree(path: Path, id: str, cwd: Path) -> None:
    """Point the session's record of its worktree at the new place.

    A resume goes back into the worktree that the session had entered, by the full path in the last such row.
    """
    found = (row for row in rows_backwards(path, containing='"worktree-state"') if row.get("type") == "worktree-state")
    last = next(found, {})
    state = last.get("worktreeSession") or last.get(_SET_ASIDE)
    if not state:
        return
    start = state["originalCwd"]
    moved = {
        key: os.path.normpath(cwd / os.path.relpath(state[key], start))
        for key in ("originalCwd", "preEnterOriginalCwd", "worktreePath", "extensionRoot")
        if state.get(key)
    }
    if start == str(cwd) or cwd.is_relative_to(state["worktreePath"]):
        fields = {"worktreeSession": state}
    elif Path(moved["worktreePath"], ".git").is_file():
        fields = {"worktreeSession": state | moved | {"sessionId": id}}
    else:
        # With `--worktree` the session's own folder is the worktree, and this machine may have another at that path.
        fields = {"worktreeSession": None, _SET_ASIDE: state}
    if fields["worktreeSession"] != last.get("worktreeSession"):
        append_rows(path, {"type": "worktree-state", **fields, "sessionId": id})


class ClaudeTransfer(TranscriptTransfer):
    """Exports and imports a Claude Code session's files."""

    program: ClaudeProgram
    history: ClaudeHistory

    def export(self, id: str, folder: Path) -> None:
        super().export(id, folder)
        if _is_rewound_to_its_start(folder / "transcript.jsonl"):
            # Without this, Claude Code would take the dropped turns for the only conversation in the file.
            pin = {"type": "last-prompt", "leafUuid": None, "explicit": True, "sessionId": id}
            append_rows(folder / "transcript.jsonl", pin)

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        new_id = twin_id(id, folder) if fork else id
        project = self.program.home / "projects" / project_key(cwd)
        folders = self.history.folders(new_id, project) | {"plans": self.program.home / "plans"}
        replaced = self.history.transcript(new_id)
        for name, source in files.below(folder).items():
            kind, _, below = name.partition("/")
            self.put(source, folders[kind] / below if below else project / f"{new_id}.jsonl")
        # `--resume` would find the old copy under its other key too.
        if replaced and replaced.parent != project:
            replaced.unlink()
        _move_worktree(self.history.require_transcript(new_id), new_id, cwd)
        return new_id

    def create(self, cwd: Path, title: str) -> str:
        """Create a session with one hidden message, since only a transcript with a message can be resumed."""
        id = str(uuid.uuid4())
        message = {"role": "user", "content": "<handoff>A new session begins.</handoff>"}
        first = {"type": "user", "isMeta": True, "message": message, "uuid": str(uuid.uuid4()), "parentUuid": None}
        first |= {"isSidechain": False, "timestamp": timestamp(), "cwd": str(cwd), "sessionId": id}
        path = self.program.home / "projects" / project_key(cwd) / f"{id}.jsonl"
        files.write(path, "")
        append_rows(path, first, {"type": "ai-title", "aiTitle": title, "sessionId": id})
        return id

    def retire(self, id: str, successor: str) -> None:
        if path := self.history.transcript(id):
            append_rows(path, continued_in(id, successor))
