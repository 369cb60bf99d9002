"""Claude Code's transcripts: finding a session's files, and reading them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support.json_lines import Row, rows_backwards, text_of
from handoff.adapters.support.transcripts import Entry, EntryKind, TranscriptHistory, entries_of
from handoff.core.model_errors import Cause
from handoff.system import files

_NOT_TYPED = re.compile(
    r"<(command-(name|message)|local-command-\w+|bash-std\w+|task-notification|system-reminder|\w+-message|ide_\w+)\b"
    r"|\[Request interrupted"
)
# By the kind that an error's row has. It is "unknown" for many.
_CAUSES = {
    "rate_limit": Cause.LIMIT,
    "overloaded": Cause.PASSING,
    "server_error": Cause.PASSING,
    "authentication_failed": Cause.SIGNED_OUT,
    "billing_error": Cause.OTHER,
    "invalid_request": Cause.OTHER,
}


def project_key(cwd: Path) -> str:
    """Return the name of the folder that has a project's transcripts, as Claude Code makes it.

    It counts in UTF-16 units. A long name is cut, and ends in a hash in base 36.
    """
    encoded = str(cwd).encode("utf-16-le", "surrogatepass")
    units = [int.from_bytes(encoded[at : at + 2], "little") for at in range(0, len(encoded), 2)]
    key = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(key) <= 200:
        return key
    hash = 0
    for unit in units:
        hash = (hash * 31 + unit) % 2**32
    hash = min(hash, 2**32 - hash)
    digits = ""
    while hash:
        hash, digit = divmod(hash, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{key[:200]}-{digits or 0}"


class ClaudeHistory(TranscriptHistory):
    """A Claude Code session's transcript, with its subagents, tasks, plan and copies of edited files."""

    program: ClaudeProgram
    result_mark = b'"type":"tool_result"'
    failure_mark = re.compile(rb'"is_error":true')

    def transcripts(self, pattern: str) -> list[Path]:
        """List the transcripts of all projects whose ids match the pattern, the newest first."""
        return sorted(
            self.program.home.glob(f"projects/*/{pattern}.jsonl"), key=lambda path: path.stat().st_mtime, reverse=True
        )

    def transcript(self, id: str) -> Path | None:
        return next(iter(self.transcripts(id)), None) if re.fullmatch(r"[\w-]+", id) else None

    def last_value(self, id: str, field: str) -> str:
        """Return the last text that any row of the transcript has in this field."""
        found = rows_backwards(self.require_transcript(id), containing=f'"{field}"')
        return next((row[field] for row in found if isinstance(row.get(field), str)), "")

    def folders(self, id: str, project: Path) -> dict[str, Path]:
        """Return the folders with the session's further files, by their names in an export."""
        return {
            "session": project / id,
            "tasks": self.program.home / "tasks" / id,
            "file-history": self.program.home / "file-history" / id,
        }

    def history_files(self, id: str) -> dict[str, Path]:
        path = self.transcript(id)
        if path is None:
            return {}
        found = {"transcript.jsonl": path}
        for name, folder in self.folders(id, path.parent).items():
            found |= {f"{name}/{below}": file for below, file in files.below(folder).items()}
        slugs = (row.get("slug") for row in rows_backwards(path, containing='"slug"'))
        slug = next((slug for slug in slugs if slug), "")
        plan = self.program.home / "plans" / f"{os.path.basename(slug)}.md"
        return found | ({f"plans/{plan.name}": plan} if plan.is_file() else {})

    def outputs(self, id: str) -> Path | None:
        path = self.transcript(id)
        return path.with_suffix("") if path else None

    def read_row(self, row: Row) -> list[Entry]:
        if row.get("subtype") in ("stop_hook_summary", "turn_duration"):
            return [Entry(EntryKind.TURN_END)]
        if row.get("subtype") == "informational" and re.match("Usage limit.*automatically", str(row.get("content"))):
            return [Entry(EntryKind.LIMIT_NOTE, row["content"])]
        if row.get("type") != "assistant" or row.get("isSidechain"):
            return []
        content = row["message"].get("content")
        goes_on = row["message"].get("stop_reason") == "tool_use"
        if row["message"].get("model") == "<synthetic>":
            resets = (row.get("quotaLimits") or {}).get("resetsAt", 0)
            error = Entry(EntryKind.ERROR, text_of(content), resets=resets, cause=_CAUSES.get(str(row.get("error"))))
            return [error] if row.get("isApiErrorMessage") and not goes_on else []
        # Text whose stream was cut is given the stop reason of a good answer, so only the turn's end counts.
        entries = entries_of(content)
        return [*entries, Entry(EntryKind.STEP_END)] if goes_on else entries

    def entries(self, row: Row) -> list[Entry]:
        """Return a row's entries. A prompt that a hook blocked has none, since it is no part of the conversation."""
        return [] if row.get("promptSubmitEnding") else super().entries(row)

    def failures_in(self, row: Row) -> dict[str, str]:
        content = row.get("message", {}).get("content") if row.get("type") == "user" else None
        results = content if isinstance(content, list) and not row.get("isSidechain") else []
        return {each.get("tool_use_id", ""): text_of(each.get("content")) for each in results if each.get("is_error")}

    def typed_in(self, row: Row) -> str:
        queued = row.get("attachment") or {}
        if row.get("promptSubmitEnding"):
            text = str(row.get("content")).partition("Original prompt: ")[2]
        elif queued.get("type") == "queued_command":
            text = text_of(queued.get("prompt"))
        elif row.get("type") == "user" and not (row.get("isMeta") or row.get("isCompactSummary")):
            text = text_of(row["message"].get("content"))
        else:
            return ""
        command = re.fullmatch("<bash-input>(.*)</bash-input>", text, re.S)
        if command:
            return f"!{command[1]}"
        return "" if _NOT_TYPED.match(text) else text

    def successor(self, id: str) -> str | None:
        path = self.transcript(id)
        for row in rows_backwards(path, max(0, path.stat().st_size - (1 << 18))) if path else []:
            if row.get("type") in ("continued-in", "user"):
                return row.get("continuedInSessionId")
        return None
