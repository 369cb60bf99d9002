"""Finding and reading a Codex thread's history files, which Codex calls rollouts.

A thread gets a new rollout, a segment, at each revert. A rollout may build on the start of another, its base.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import sqlite
from handoff.adapters.support.json_lines import Row, append_rows, rows, rows_backwards, text_of, tool_line
from handoff.adapters.support.transcripts import Entry, EntryKind, TranscriptHistory, entries_of, timestamp
from handoff.core.model_errors import Cause
from handoff.system import files

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


_FAILED = re.compile(r"^((Process exited with code|Exit code:) [^0]|apply_patch verification failed).*", re.M)
_NOT_TYPED = re.compile(
    r"<(\w+_(context|instructions|notification)|turn_aborted|hook_prompt|user_action|skill|permissions|handoff)\b"
    r"|# AGENTS\.md instructions"
)
# By the kind that Codex gives an error. It is "other" for many.
_CAUSES = {
    "usage_limit_exceeded": Cause.LIMIT,
    "rate_limit_exceeded": Cause.LIMIT,
    "server_overloaded": Cause.PASSING,
    "internal_server_error": Cause.PASSING,
    "response_stream_disconnected": Cause.PASSING,
    "unauthorized": Cause.SIGNED_OUT,
    "context_window_exceeded": Cause.OTHER,
    "bad_request": Cause.OTHER,
}


def _cause(kind: str | dict[str, Any] | None) -> Cause | None:
    """Return the cause for a kind of error. A kind that has details is the one key of a table."""
    return _CAUSES.get(next(iter(kind), "") if isinstance(kind, dict) else kind or "")


def thread_of(name: str) -> str:
    """Return the thread's id from a rollout's name.

    That is rollout-TIME-ID.jsonl, or rollout-TIME-ID_SEGMENT.jsonl after a revert.
    """
    return str(re.findall(UUID, name)[0])


def key_of(name: str) -> str:
    """Return what another rollout calls this one: the segment's id, or for the first segment the thread's."""
    return str(re.findall(UUID, name)[-1])


def _age(path: Path) -> tuple[bool, str]:
    """Return a key that sorts a thread's rollouts, the oldest first."""
    return "_" in path.name, path.name


def meta_of(path: Path) -> dict[str, Any]:
    """Return what a rollout's first row says of its thread."""
    return dict(next(rows(path, 1), {}).get("payload", {}))


def needs_of(paths: Iterable[Path]) -> dict[str, int]:
    """Return how many bytes these rollouts need of each that they build on, by its key."""
    bases = [base for path in paths if (base := meta_of(path).get("history_base"))]
    return {base["thread_id"]: base["end_byte_offset"] for base in sorted(bases, key=lambda b: b["end_byte_offset"])}


def _overlaid(context: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    """Return a turn's settings with the changes that the user has made since."""
    found = context | {
        key: changed[key] for key in ("model", "approval_policy", "approvals_reviewer") if key in changed
    }
    if "reasoning_effort" in changed:
        found["effort"] = changed["reasoning_effort"]
    permissions = changed.get("permission_profile")
    if permissions and permissions != context.get("permission_profile"):
        narrow = "workspace-write" if '"write"' in json.dumps(permissions) else "read-only"
        found["sandbox_policy"] = {"type": "danger-full-access" if permissions.get("type") == "disabled" else narrow}
    return found


class CodexHistory(TranscriptHistory):
    """A Codex thread's rollouts, and what Codex's databases say of it."""

    program: CodexProgram
    result_mark = b'_call_output"'
    failure_mark = re.compile(rb"exited with code [^0]|Exit code: [^0]|apply_patch verification failed")

    def __init__(self, program: CodexProgram) -> None:
        super().__init__(program)
        self.listed: dict[str, list[Path]] = {}
        self.children: dict[str, list[str]] = {}
        self._segments: dict[str, list[Path]] = {}

    def forget(self) -> None:
        """Drop what is remembered of the files, after some were put in place."""
        self.children.clear()
        self._segments.clear()

    def lock(self, id: str) -> Path:
        """Return the thread's lock file. Its time is when the thread was last loaded."""
        return self.program.home / f"thread-writer-locks/{id}.lock"

    def is_loaded(self, id: str) -> bool:
        """Return whether a process of Codex has the thread loaded."""
        return files.claimed(self.lock(id))

    def append_settings(self, id: str, cwd: Path, changed: Row) -> None:
        """Append copies of the thread's last settings, with this folder and these changes in them.

        `exec resume` takes its folder from the last settings, and `--last` looks at that of the last turn.
        """
        path = self.require_transcript(id)
        now = timestamp()
        ordinal = next(rows_backwards(path)).get("ordinal")
        added = list[Row]()
        for kind in ("thread_settings_applied", "turn_context"):
            earlier = [
                path,
                *reversed(self.own_rollouts(id)),
                *self.bases(self.own_rollouts(id)),
            ]
            found = (row for each in earlier for row in rows_backwards(each, containing=f'"{kind}"'))
            if row := next((r for r in found if kind in (r.get("type"), r.get("payload", {}).get("type"))), None):
                settings = row["payload"].get("thread_settings", row["payload"])
                settings |= {
                    key: [str(cwd)] for key in ("runtime_workspace_roots", "workspace_roots") if key in settings
                }
                settings |= {key: value for key, value in changed.items() if key in settings}
                settings["cwd"] = str(cwd)
                if "thread_id" in row["payload"]:
                    row["payload"]["thread_id"] = id
                row["timestamp"] = now
                if ordinal:
                    row["ordinal"] = ordinal + len(added) + 1
                added.append(row)
        append_rows(path, *added)

    def turn_is_over(self, id: str) -> bool:
        """Return whether the thread's last turn has ended, or has died with its process."""
        path = self.transcript(id)
        for row in rows_backwards(path, containing='"event_msg"') if path else []:
            kind = row.get("payload", {}).get("type")
            if kind in ("task_complete", "turn_aborted"):
                return True
            if kind == "task_started":
                # A turn that died with its process, as in a reboot, never gets a closing row.
                began = datetime.fromisoformat(row["timestamp"]).timestamp()
                with suppress(FileNotFoundError):
                    return self.lock(id).stat().st_mtime > began
                return True
        return True

    def was_interrupted(self, id: str) -> bool:
        """Return whether the last turn did not come to its own end."""
        events = (row for path in reversed(self.segments(id)) for row in rows_backwards(path, containing='"event_msg"'))
        kinds = (row.get("payload", {}).get("type") for row in events)
        last = next((kind for kind in kinds if kind in ("task_complete", "turn_aborted", "task_started")), None)
        return last != "task_complete"

    def databases(self, name: str) -> list[Path]:
        """Return a list of the database of this name that is in use, or an empty list if there is none."""
        found = Path(self.program.database_folder).glob(f"{name}_*.sqlite")
        return sorted(found, key=lambda path: (len(path.name), path.name))[-1:]

    def query(self, query: str, *values: object, database: str = "state") -> list[Any]:
        """Return the rows of a query, or none if it cannot be run.

        Codex fills its index from the rollouts, and may not have yet.
        """
        for path in self.databases(database):
            with (
                suppress(sqlite3.OperationalError),
                closing(sqlite.read_only(path)) as db,
            ):
                return db.execute(query, values).fetchall()
        return []

    def rollouts(self, id: str) -> list[Path]:
        """List the thread's own rollouts on the disk, the oldest first."""
        if not re.fullmatch(UUID, id):
            return []
        found = self.listed.get(id) or self.search(f"*{id}*")
        return sorted(found, key=_age)

    def search(self, pattern: str) -> list[Path]:
        """List the rollouts whose names match the pattern, archived ones included."""
        return [
            path
            for folder in ("sessions/*/*/*", "archived_sessions")
            for path in self.program.home.glob(f"{folder}/rollout-{pattern}.jsonl")
        ]

    def segments(self, id: str) -> list[Path]:
        """List the thread's rollouts, the oldest first.

        The index spares a second search. It cannot stand alone: while Codex fills it, it names the older ones.
        """
        known = self._segments.get(id)
        if not known or not all(path.exists() for path in known):
            known = self.rollouts(id)
        indexed = [Path(path) for (path,) in self.query("SELECT rollout_path FROM threads WHERE id = ?", id)]
        # A handoff's own home links to the same files.
        by_name = {path.name: path for path in (*indexed, *known) if path.exists()}
        self._segments[id] = sorted(by_name.values(), key=_age)
        return self._segments[id]

    def transcript(self, id: str) -> Path | None:
        return next(reversed(self.segments(id)), None)

    def family(self, id: str) -> list[str]:
        children = self.query("SELECT child_thread_id FROM thread_spawn_edges WHERE parent_thread_id = ?", id)
        # A subagent that came by a handoff is not in the index until it is resumed, but its parent's rollout names it.
        known = {child for (child,) in children} | set(self._arrived_children(id))
        return [id, *(member for child in sorted(known) for member in self.family(child))]

    def _arrived_children(self, id: str) -> list[str]:
        """List the subagents that the thread's own rollout names."""
        if id not in self.children:
            path = self.transcript(id)
            texts = (json.dumps(row) for row in (rows(path, containing="agent_id") if path else []))
            named = {other for text in texts for other in re.findall(UUID, text)} - {id}
            self.children[id] = [other for other in named if self.meta(other).get("parent_thread_id") == id]
        return self.children[id]

    def meta(self, id: str) -> dict[str, Any]:
        """Return what the thread's first row says of it."""
        return next(map(meta_of, self.rollouts(id)), {})

    def context(self, id: str) -> dict[str, Any]:
        """Return the settings of the last turn, with any change since.

        A new segment may have to take them from its base.
        """
        changed: dict[str, Any] = {}
        for path in filter(None, [self.transcript(id), *reversed(self.rollouts(id))]):
            for row in rows_backwards(path, containing='"approval_policy"'):
                if row.get("type") == "turn_context":
                    return _overlaid(row["payload"], changed)
                changed = changed or row.get("payload", {}).get("thread_settings", {})
        return {}

    def own_rollouts(self, id: str) -> list[Path]:
        """List the rollouts of the thread and its subagents."""
        return [path for member in self.family(id) for path in self.rollouts(member)]

    def bases(self, own: list[Path]) -> list[Path]:
        """List the further rollouts that these build on, at any depth."""
        found = list(own)
        new = own
        while new:
            needed = [path for key in needs_of(new) for path in self.rollouts(key) if key_of(path.name) == key]
            new = [path for path in needed if path not in found]
            found += new
        return found[len(own) :]

    def history_files(self, id: str) -> dict[str, Path]:
        """Return the rollouts of the thread, of its subagents, and of the threads that it was forked from."""
        own = self.own_rollouts(id)
        return {path.name: path for path in own + self.bases(own)}

    def read_row(self, row: Row) -> list[Entry]:
        payload = row.get("payload", {})
        kind = row.get("payload", {}).get("type", "")
        if row.get("type") == "event_msg" and kind == "task_complete":
            error = payload.get("error")
            if not error:
                return [Entry(EntryKind.TURN_END)]
            return [Entry(EntryKind.ERROR, error.get("message", "error"), cause=_cause(error.get("codex_error_info")))]
        if row.get("type") == "compacted":
            # The text before it was the summary, and no answer.
            return [Entry(EntryKind.ERROR)]
        # A provider that reports no usage shows the end of its response only by the call's result.
        if row.get("type") == "token_usage_record" or kind.endswith("_call_output"):
            return [Entry(EntryKind.STEP_END)]
        if row.get("type") != "response_item":
            return []
        if payload.get("role") == "assistant":
            return entries_of(payload.get("content"))
        given = payload.get("arguments") or payload.get("input") or payload.get("action")
        line = tool_line(payload.get("name") or kind, given)
        return [Entry(EntryKind.CALL, line, call=payload.get("call_id") or "")] if kind.endswith("_call") else []

    def failures_in(self, row: Row) -> dict[str, str]:
        payload = row.get("payload") or {}
        if not payload.get("type", "").endswith("_call_output"):
            return {}
        # Codex's own lines come first. What the command printed may look like them.
        head, _, output = text_of(payload.get("output")).partition("\nOutput:\n")
        if not (ending := _FAILED.search(head)):
            return {}
        return {payload.get("call_id", ""): f"{output}\n{ending[0]}"}

    def typed_in(self, row: Row) -> str:
        payload = row.get("payload", {})
        text = text_of(payload.get("content")) if payload.get("role") == "user" else ""
        command = re.match(r"<user_shell_command>\s*<command>\s*(.*?)\s*</command>", text, re.S)
        if command:
            return f"!{command[1]}"
        return "" if _NOT_TYPED.match(text) else text
