"""Codex's rollouts: finding a thread's files, reading them, and putting them in place."""

from __future__ import annotations

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from handoff.adapters.transcripts import (
    Entry,
    Kind,
    Row,
    TranscriptAgent,
    append_rows,
    entries_of,
    rows,
    rows_backwards,
    text_of,
    twin_id,
)
from handoff.store import board
from handoff.system import files

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def thread_of(name: str) -> str:
    """rollout-TIME-ID.jsonl, or rollout-TIME-ID_SEGMENT.jsonl after a revert."""
    return str(re.findall(_UUID, name)[0])


def _key_of(name: str) -> str:
    """What another rollout calls this one: the segment's id, or for the first the thread's."""
    return str(re.findall(_UUID, name)[-1])


def _meta_of(path: Path) -> dict[str, Any]:
    return dict(next(rows(path, 1), {}).get("payload", {}))


def _needs(paths: Iterable[Path]) -> dict[str, int]:
    """The rollouts that these build on, by key, and how many bytes of each."""
    bases = [base for path in paths if (base := _meta_of(path).get("history_base"))]
    return {base["thread_id"]: base["end_byte_offset"] for base in sorted(bases, key=lambda b: b["end_byte_offset"])}


def _own_files(sources: dict[str, Path], id: str) -> list[str]:
    """Of an export: the files of the thread and its subagents. The others are the starts of threads that it forked."""
    parents = {thread_of(name): _meta_of(path).get("parent_thread_id") for name, path in sources.items()}
    family = {id}
    while more := {thread for thread, parent in parents.items() if parent in family} - family:
        family |= more
    return [name for name in sources if thread_of(name) in family]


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
        self._hosting = False

    def hosting(self, folder: Path) -> Self:
        agent = type(self)(self.environment)
        agent._hosting = True
        return agent

    def _lock(self, id: str) -> Path:
        """Its time is when the thread was last loaded."""
        return self.home / f"thread-writer-locks/{id}.lock"

    def _loaded(self, id: str) -> bool:
        return files.claimed(self._lock(id))

    def _turn_is_over(self, id: str) -> bool:
        path = self.transcript(id)
        for row in rows_backwards(path, containing='"event_msg"') if path else []:
            kind = row.get("payload", {}).get("type")
            if kind in ("task_complete", "turn_aborted"):
                return True
            if kind == "task_started":
                # A turn that died with its process, as in a reboot, never gets a closing row.
                began = datetime.fromisoformat(row["timestamp"]).timestamp()
                with suppress(FileNotFoundError):
                    return self._lock(id).stat().st_mtime > began
                return True
        return True

    def _indexes(self) -> list[Path]:
        return sorted(self.home.glob("state_*.sqlite"), key=lambda path: (len(path.name), path.name))[-1:]

    def _index(self, query: str, *values: object) -> list[Any]:
        """Codex fills its index from the rollouts, and may not have yet."""
        for path in self._indexes():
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
        return next(map(_meta_of, self._rollouts(id)), {})

    def _context(self, id: str) -> dict[str, Any]:
        """The settings of the last turn, which a new segment may have to take from its base, and any change since."""
        changed: dict[str, Any] = {}
        for path in filter(None, [self.transcript(id), *reversed(self._rollouts(id))]):
            for row in rows_backwards(path, containing='"approval_policy"'):
                if row.get("type") == "turn_context":
                    return _overlaid(row["payload"], changed)
                changed = changed or row.get("payload", {}).get("thread_settings", {})
        return {}

    def _own(self, id: str) -> list[Path]:
        return [path for member in self.family(id) for path in self._rollouts(member)]

    def _bases(self, own: list[Path]) -> list[Path]:
        found, new = list(own), own
        while new := [
            p for key in _needs(new) for p in self._rollouts(key) if _key_of(p.name) == key and p not in found
        ]:
            found += new
        return found[len(own) :]

    def history_files(self, id: str) -> dict[str, Path]:
        """A thread spans files: its segments, its subagents, and the threads that it was forked from."""
        own = self._own(id)
        return {path.name: path for path in own + self._bases(own)}

    def export(self, id: str, folder: Path) -> None:
        """Of a thread that this one forked, only the start that they share. The rest is that thread's alone."""
        super().export(id, folder)
        copies = files.below(folder)
        needs = _needs(copies.values())
        for name in set(copies).difference(_own_files(copies, id)):
            os.truncate(copies[name], min(needs[_key_of(name)], copies[name].stat().st_size))

    def _target(self, name: str) -> Path:
        archived = self.home / "archived_sessions" / name
        dated = self.home.joinpath("sessions", *name.removeprefix("rollout-")[:10].split("-"), name)
        return archived if archived.exists() else dated

    def _extends(self, source: Path) -> bool:
        """Whether the file that is here is missing, or is the start of this one."""
        target = self._target(source.name)
        return not target.exists() or files.begins_with(source, target)

    def _only_appends(self, sources: dict[str, Path], id: str) -> bool:
        """Codex caches what it has read of a thread, and ignores a new segment of one that it knows."""
        own = _own_files(sources, id)
        new_segment = self._rollouts(id) and any(thread_of(n) == id and not self._target(n).exists() for n in own)
        return not new_segment and all(self._extends(sources[name]) for name in own)

    def _needed_by_others(self, paths: list[Path]) -> dict[str, int]:
        return _needs(path for path in self._search("*") if path not in paths)

    def must_fork(self, id: str, folder: Path) -> bool:
        self.unload(id)
        if self._loaded(id):
            return True
        if self._only_appends(files.below(folder), id):
            return False
        # It can be replaced, unless a fork of it builds on the rows that would go.
        own = self._own(id)
        return not self._needed_by_others(own).keys().isdisjoint(_key_of(path.name) for path in own)

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        sources = files.below(folder)
        own = _own_files(sources, id)
        lacking = [name for name in sources if name not in own and not self._has_start(sources[name])]
        # A base that has gone another way here, or is in use, cannot be made to fit. It comes under another id.
        clash = any(not self._extends(sources[name]) or self._loaded(thread_of(name)) for name in lacking)
        renamed = [*(own if fork else []), *(set(sources).difference(own) if clash else [])]
        twins = {old: twin_id(old, folder) for name in renamed for old in re.findall(_UUID, name)}
        pattern = re.compile(_UUID.encode())

        def rename(_: int, text: bytes) -> bytes:
            """Ids keep their length, so the offsets by which one file points into another still hold."""
            return pattern.sub(lambda old: twins.get(old[0].decode(), old[0].decode()).encode(), text)

        if not fork and (clash or not self._only_appends(sources, id)):
            self._delete(id)
        for name in dict.fromkeys([*lacking, *renamed, *own]):
            target = self._target(rename(0, name.encode()).decode())
            if self._hosting and name not in own and not target.exists():
                self._mark_as_base(target)
            self.put(sources[name], target, rename if twins else None)
        self._children.clear()
        self.require_transcript(twins.get(id, id))
        return twins.get(id, id)

    def _has_start(self, source: Path) -> bool:
        target = self._target(source.name)
        return target.exists() and files.begins_with(target, source)

    def rebind(self, id: str, cwd: Path) -> None:
        """`exec resume` takes its folder from the last settings, and `--last` looks at that of the last turn."""
        path, now = self.require_transcript(id), datetime.now(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
        ordinal, added = next(rows_backwards(path)).get("ordinal"), list[Row]()
        for kind in ("thread_settings_applied", "turn_context"):
            earlier = [path, *reversed(self._own(id)), *self._bases(self._own(id))]
            found = (row for each in earlier for row in rows_backwards(each, containing=f'"{kind}"'))
            if row := next((r for r in found if kind in (r.get("type"), r.get("payload", {}).get("type"))), None):
                settings = row["payload"].get("thread_settings", row["payload"])
                settings |= {
                    key: [str(cwd)] for key in ("runtime_workspace_roots", "workspace_roots") if key in settings
                }
                settings["cwd"] = str(cwd)
                row["payload"] |= {"thread_id": id} if "thread_id" in row["payload"] else {}
                added.append(row | {"timestamp": now} | ({"ordinal": ordinal + len(added) + 1} if ordinal else {}))
        append_rows(path, *added)

    def put_first(self, id: str, cwd: Path) -> None:
        """The picker and `resume --last` read only the index, which is not refreshed from a file that it knows."""
        for path in self._indexes():
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, timeout=10)) as db, db:
                times = "updated_at = ?2 / 1000, updated_at_ms = ?2, recency_at = ?2 / 1000, recency_at_ms = ?2"
                db.execute(
                    f"UPDATE threads SET cwd = ?1, {times} WHERE id = ?3", (str(cwd), time.time_ns() // 10**6, id)
                )

    def erase(self, id: str) -> None:
        """The start that another fork builds on stays. One that came only as this thread's base goes with it."""
        bases = self._bases(self._own(id))
        self._delete(id)
        for path in bases:
            thread = thread_of(path.name)
            marker = board.read(board.FENCES, self.name, thread) or {}
            # A handoff of that thread itself fences it too, from the moment that its history arrives.
            if marker.get("base") and not self._loaded(thread):
                self._delete(thread)

    def _delete(self, id: str) -> None:
        """Through the program, so that its index and caches forget the thread too. It refuses while a fork needs it."""
        paths = self._own(id)
        if not paths:
            return
        others = [path for path in self._search("*") if path not in paths]
        needs = _needs(others + self._bases(others))
        needed = {path: path.with_suffix(".base") for path in paths if _key_of(path.name) in needs}
        for path in paths:
            if path in needed:
                path.rename(needed[path])
            else:
                path.unlink()
        try:
            if self.program():
                self.run(self.require_program(), "delete", "--force", id, check=False, timeout=30)
        finally:
            for path, aside in needed.items():
                os.truncate(aside, needs[_key_of(path.name)])
                aside.rename(path)
                if self._hosting:
                    self._mark_as_base(path)

    def _mark_as_base(self, path: Path) -> None:
        message = "This is only the start of a session that a laptop has. A fork of it needs it here."
        board.fence(self.name, thread_of(path.name), "base", message, base=True)

    def read_row(self, row: Row) -> list[Entry]:
        payload, kind = row.get("payload", {}), row.get("payload", {}).get("type", "")
        if row.get("type") == "event_msg" and kind == "task_complete":
            error = payload.get("error")
            return [Entry(Kind.ERROR, error.get("message", "error")) if error else Entry(Kind.TURN_END)]
        if row.get("type") == "compacted":
            # The text before it was the summary, and no answer.
            return [Entry(Kind.ERROR)]
        # A provider that reports no usage shows the end of its response only by the call's result.
        if row.get("type") == "token_usage_record" or kind.endswith("_call_output"):
            return [Entry(Kind.STEP_END)]
        if row.get("type") != "response_item":
            return []
        if payload.get("role") == "assistant":
            return entries_of(payload.get("content"))
        return [Entry(Kind.CALL)] if kind.endswith("_call") else []

    def typed_in(self, row: Row) -> str:
        payload = row.get("payload", {})
        text = text_of(payload.get("content")) if payload.get("role") == "user" else ""
        command = re.match(r"<user_shell_command>\s*<command>\s*(.*?)\s*</command>", text, re.S)
        return f"!{command[1]}" if command else "" if text.startswith(("<", "# AGENTS.md")) else text
