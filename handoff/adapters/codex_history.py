"""Codex's rollouts: finding a thread's files, reading them, and putting them in place."""

from __future__ import annotations

import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from handoff.adapters.base import News
from handoff.adapters.transcripts import (
    Row,
    TranscriptAgent,
    rows,
    rows_backwards,
    text_of,
    twin_id,
)
from handoff.system import files

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def thread_of(name: str) -> str:
    """rollout-TIME-ID.jsonl, or rollout-TIME-ID_SEGMENT.jsonl after a revert."""
    return str(re.findall(_UUID, name)[0])


def _overlaid(context: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    found = context | {
        key: changed[key] for key in ("model", "approval_policy", "approvals_reviewer") if key in changed
    }
    found |= {"effort": changed["reasoning_effort"]} if "reasoning_effort" in changed else {}
    permissions = changed.get("permission_profile")
    if permissions and permissions != context.get("permission_profile"):
        narrow = "workspace-write" if '"write"' in json.dumps(permissions) else "read-only"
        found["sandbox_policy"] = {"type": "danger-full-access" if permissions.get("type") == "disabled" else narrow}
    return found


class CodexHistory(TranscriptAgent):
    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        moved = environment.get("CODEX_HOME")
        self.home = Path(moved).resolve() if moved else self.user_home / ".codex"
        self._listed: dict[str, list[Path]] = {}
        self._children: dict[str, list[str]] = {}

    def _loaded(self, id: str) -> bool:
        return files.claimed(self.home / f"thread-writer-locks/{id}.lock")

    def _turn_is_over(self, id: str) -> bool:
        path = self.transcript(id)
        kinds = (
            row.get("payload", {}).get("type")
            for row in (rows_backwards(path, containing='"event_msg"') if path else [])
        )
        return (
            next((kind for kind in kinds if kind in ("task_started", "task_complete", "turn_aborted")), "")
            != "task_started"
        )

    def _index(self, query: str, *values: object) -> list[Any]:
        """Codex fills its index from the rollouts, and may not have yet."""
        for path in sorted(self.home.glob("state_*.sqlite"), key=lambda path: (len(path.name), path.name))[-1:]:
            with (
                suppress(sqlite3.OperationalError),
                closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db,
            ):
                return db.execute(query, values).fetchall()
        return []

    def _rollouts(self, id: str) -> list[Path]:
        if not re.fullmatch(_UUID, id):
            return []
        found = self._listed.get(id) or self._search(f"*{id}*")
        return sorted(found, key=lambda path: ("_" in path.name, path.name))

    def _search(self, pattern: str) -> list[Path]:
        return [
            path
            for folder in ("sessions/*/*/*", "archived_sessions")
            for path in self.home.glob(f"{folder}/rollout-{pattern}.jsonl")
        ]

    def transcript(self, id: str) -> Path | None:
        indexed = [Path(path) for (path,) in self._index("SELECT rollout_path FROM threads WHERE id = ?", id)]
        return next((path for path in indexed if path.exists()), None) or next(reversed(self._rollouts(id)), None)

    def family(self, id: str) -> list[str]:
        children = self._index("SELECT child_thread_id FROM thread_spawn_edges WHERE parent_thread_id = ?", id)
        # A subagent that came by a handoff is not in the index until it is resumed, but its parent's rollout names it.
        known = {child for (child,) in children} | set(self._arrived_children(id))
        return [id, *(member for child in sorted(known) for member in self.family(child))]

    def _arrived_children(self, id: str) -> list[str]:
        if id not in self._children:
            path = self.transcript(id)
            texts = (json.dumps(row) for row in (rows(path, containing="agent_id") if path else []))
            named = {other for text in texts for other in re.findall(_UUID, text)} - {id}
            self._children[id] = [other for other in named if self._meta(other).get("parent_thread_id") == id]
        return self._children[id]

    def _meta(self, id: str) -> dict[str, Any]:
        return next((dict(row.get("payload", {})) for path in self._rollouts(id)[:1] for row in rows(path, 1)), {})

    def _context(self, id: str) -> dict[str, Any]:
        """The settings of the last turn, which a new segment may have to take from its base, and any change since."""
        changed: dict[str, Any] = {}
        for path in filter(None, [self.transcript(id), *reversed(self._rollouts(id))]):
            for row in rows_backwards(path, containing='"approval_policy"'):
                if row.get("type") == "turn_context":
                    return _overlaid(row["payload"], changed)
                changed = changed or row.get("payload", {}).get("thread_settings", {})
        return {}

    def history_files(self, id: str) -> dict[str, Path]:
        """A thread spans files: its segments, the threads that it was forked from, and its subagents."""
        found: dict[str, Path] = {}
        waiting = [path for member in self.family(id) for path in self._rollouts(member)]
        while waiting:
            path = waiting.pop()
            if path.name not in found:
                found[path.name] = path
                base = next(rows(path, 1), {}).get("payload", {}).get("history_base") or {}
                waiting += self._rollouts(base.get("thread_id", ""))
        return found

    def _target(self, name: str) -> Path:
        return self.home.joinpath("sessions", *name.removeprefix("rollout-")[:10].split("-"), name)

    def _extends(self, source: Path) -> bool:
        """Whether the file that is here is missing, or is the start of this one."""
        target = self._target(source.name)
        return not target.exists() or files.begins_with(source, target)

    def must_fork(self, id: str, folder: Path) -> bool:
        """Codex caches what it has read of a thread, and ignores a new segment of one that it knows."""
        names = files.below(folder)
        new_segment = any(thread_of(name) == id and not self._target(name).exists() for name in names)
        return (
            self._loaded(id)
            or (new_segment and bool(self._rollouts(id)))
            or not all(map(self._extends, names.values()))
        )

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        sources = files.below(folder)
        twins = {old: twin_id(old, folder) for name in sources for old in re.findall(_UUID, name)} if fork else {}
        pattern = re.compile(_UUID.encode())

        def rename(_: int, text: bytes) -> bytes:
            """Ids keep their length, so the offsets by which one file points into another still hold."""
            return pattern.sub(lambda old: twins.get(old[0].decode(), old[0].decode()).encode(), text)

        for name, source in sources.items():
            target = self._target(rename(0, name.encode()).decode())
            # A base may be in use as a thread of its own, whose next turns would go to the file that we replaced.
            others = not fork and thread_of(name) != id and target.exists()
            if others and (self._loaded(thread_of(name)) or not self._extends(source)):
                continue
            self.put(source, target, rename if fork else None)
        self._children.clear()
        self.require_transcript(twins.get(id, id))
        return twins.get(id, id)

    def erase(self, id: str) -> None:
        """Through the program, so that its index and caches forget the thread too."""
        paths = [path for member in self.family(id) for path in self._rollouts(member)]
        if paths and self.program():
            self.run(self.require_program(), "delete", "--force", id, check=False, timeout=30)
        for path in paths:
            path.unlink(missing_ok=True)

    def read_row(self, row: Row) -> News | None:
        payload = row.get("payload", {})
        if row.get("type") == "event_msg" and payload.get("type") == "task_complete" and payload.get("error"):
            return News(error=payload["error"].get("message", "error"))
        if row.get("type") != "response_item":
            return None
        if payload.get("role") == "assistant":
            return News(True, text_of(payload.get("content")))
        return News(True) if payload.get("type", "").endswith("_call") else None
