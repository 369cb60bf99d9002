"""Claude Code's transcripts: finding a session's files, reading them, and putting them in place."""

from __future__ import annotations

import os
import re
from pathlib import Path

from handoff.adapters.claude_hooks import continued_in
from handoff.adapters.transcripts import (
    Entry,
    Kind,
    Row,
    TranscriptAgent,
    append_rows,
    entries_of,
    rows_backwards,
    text_of,
    twin_id,
)
from handoff.system import files


def project_key(cwd: Path) -> str:
    """The folder of a project's transcripts. Claude Code counts in UTF-16 units."""
    encoded = str(cwd).encode("utf-16-le", "surrogatepass")
    units = [int.from_bytes(encoded[at : at + 2], "little") for at in range(0, len(encoded), 2)]
    key = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(key) <= 200:
        return key
    hash = 0
    for unit in units:
        hash = (hash * 31 + unit) % 2**32
    hash, digits = min(hash, 2**32 - hash), ""
    while hash:
        hash, digit = divmod(hash, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{key[:200]}-{digits or 0}"


class ClaudeHistory(TranscriptAgent):
    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        self.home = Path(environment.get("CLAUDE_CONFIG_DIR") or self.user_home / ".claude")

    def _transcripts(self, pattern: str) -> list[Path]:
        return sorted(
            self.home.glob(f"projects/*/{pattern}.jsonl"), key=lambda path: path.stat().st_mtime, reverse=True
        )

    def transcript(self, id: str) -> Path | None:
        return next(iter(self._transcripts(id)), None) if re.fullmatch(r"[\w-]+", id) else None

    def _last(self, id: str, field: str) -> str:
        found = rows_backwards(self.require_transcript(id), containing=f'"{field}"')
        return next((row[field] for row in found if isinstance(row.get(field), str)), "")

    def _folders(self, id: str, project: Path) -> dict[str, Path]:
        return {
            "session": project / id,
            "tasks": self.home / "tasks" / id,
            "file-history": self.home / "file-history" / id,
        }

    def history_files(self, id: str) -> dict[str, Path]:
        path = self.transcript(id)
        if path is None:
            return {}
        found = {"transcript.jsonl": path}
        for name, folder in self._folders(id, path.parent).items():
            found |= {f"{name}/{below}": file for below, file in files.below(folder).items()}
        slugs = (row.get("slug") for row in rows_backwards(path, containing='"slug"'))
        plan = self.home / "plans" / f"{os.path.basename(next(filter(None, slugs), ''))}.md"
        return found | ({f"plans/{plan.name}": plan} if plan.is_file() else {})

    def outputs(self, id: str) -> Path | None:
        path = self.transcript(id)
        return path.with_suffix("") if path else None

    def read_row(self, row: Row) -> list[Entry]:
        if row.get("subtype") in ("stop_hook_summary", "turn_duration"):
            return [Entry(Kind.TURN_END)]
        if row.get("type") != "assistant" or row.get("isSidechain"):
            return []
        content, goes_on = row["message"].get("content"), row["message"].get("stop_reason") == "tool_use"
        if row["message"].get("model") == "<synthetic>":
            return [Entry(Kind.ERROR, text_of(content))] if row.get("isApiErrorMessage") and not goes_on else []
        # Text whose stream was cut is given the stop reason of a good answer, so only the turn's end counts.
        return entries_of(content) + [Entry(Kind.STEP_END)] * goes_on

    def typed_in(self, row: Row) -> str:
        if row.get("promptSubmitEnding"):
            text = str(row.get("content")).partition("Original prompt: ")[2]
        else:
            text = text_of(row["message"].get("content")) if row.get("type") == "user" and not row.get("isMeta") else ""
        command = re.fullmatch("<bash-input>(.*)</bash-input>", text, re.S)
        return f"!{command[1]}" if command else "" if text.startswith(("<", "[Request interrupted")) else text

    def successor(self, id: str) -> str | None:
        path = self.transcript(id)
        for row in rows_backwards(path, max(0, path.stat().st_size - (1 << 18))) if path else []:
            if row.get("type") in ("continued-in", "user"):
                return row.get("continuedInSessionId")
        return None

    def retire(self, id: str, successor: str) -> None:
        if path := self.transcript(id):
            append_rows(path, continued_in(id, successor))

    def export(self, id: str, folder: Path) -> None:
        super().export(id, folder)
        if _is_rewound_to_its_start(folder / "transcript.jsonl"):
            # Without this, Claude Code would take the dropped turns for the only conversation in the file.
            pin = {"type": "last-prompt", "leafUuid": None, "explicit": True, "sessionId": id}
            append_rows(folder / "transcript.jsonl", pin)

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        new_id, project = twin_id(id, folder) if fork else id, self.home / "projects" / project_key(cwd)
        folders, replaced = self._folders(new_id, project) | {"plans": self.home / "plans"}, self.transcript(new_id)
        for name, source in files.below(folder).items():
            kind, _, below = name.partition("/")
            self.put(source, folders[kind] / below if below else project / f"{new_id}.jsonl")
        # `--resume` would find the old copy under its other key too.
        if replaced and replaced.parent != project:
            replaced.unlink()
        self.require_transcript(new_id)
        return new_id


def _is_rewound_to_its_start(path: Path) -> bool:
    """Whether the newest row is a blocked prompt with no message above it."""
    wanted = ""
    for row in rows_backwards(path, containing='"uuid"') if path.exists() else []:
        if "parentUuid" in row and wanted in ("", row["uuid"]):
            if row.get("type") in ("user", "assistant") or not (wanted or row.get("promptSubmitEnding")):
                return False
            if (wanted := row["parentUuid"]) is None:
                return True
    return False
