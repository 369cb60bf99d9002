"""Moving a Codex thread, whose files may build on those of other threads."""

from __future__ import annotations

import os
import re
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from handoff.adapters.codex import config, goals
from handoff.adapters.codex.history import UUID, CodexHistory, key_of, meta_of, needs_of, thread_of
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support.json_lines import append_rows
from handoff.adapters.support.transcripts import TranscriptTransfer, timestamp, twin_id
from handoff.store import fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import files


def _rollouts(export: Path) -> dict[str, Path]:
    return {name: path for name, path in files.below(export).items() if name != goals.FILE}


def _own_files(sources: dict[str, Path], id: str) -> list[str]:
    """List those files of an export that belong to the thread and its subagents.

    The others are the starts of threads that it was forked from.
    """
    parents = {thread_of(name): meta_of(path).get("parent_thread_id") for name, path in sources.items()}
    family = {id}
    while more := {thread for thread, parent in parents.items() if parent in family} - family:
        family |= more
    return [name for name in sources if thread_of(name) in family]


class CodexTransfer(TranscriptTransfer):
    """Exports and imports a thread's rollouts and goal, without harm to the threads that share their start."""

    program: CodexProgram
    history: CodexHistory

    def __init__(self, program: CodexProgram, history: CodexHistory, hosting: bool) -> None:
        super().__init__(program, history)
        self._hosting = hosting

    def export(self, id: str, folder: Path) -> None:
        """Write the thread's rollouts and goal into the folder.

        Of a thread that it was forked from, only the start that they share is written. The rest is that thread's alone.
        """
        super().export(id, folder)
        copies = files.below(folder)
        needs = needs_of(copies.values())
        for name in set(copies).difference(_own_files(copies, id)):
            os.truncate(copies[name], min(needs[key_of(name)], copies[name].stat().st_size))
        goals.export(self.history, id, folder)

    def _target(self, name: str) -> Path:
        """Return where the rollout of this name belongs on this machine."""
        archived = self.program.home / "archived_sessions" / name
        dated = self.program.home.joinpath("sessions", *name.removeprefix("rollout-")[:10].split("-"), name)
        return archived if archived.exists() else dated

    def _extends(self, source: Path) -> bool:
        """Return whether this machine's copy of a rollout is missing, or is the start of the one that came."""
        target = self._target(source.name)
        return not target.exists() or files.begins_with(source, target)

    def _has_start(self, source: Path) -> bool:
        """Return whether this machine's copy of a rollout begins with all of the one that came."""
        target = self._target(source.name)
        return target.exists() and files.begins_with(target, source)

    def _only_appends(self, sources: dict[str, Path], id: str) -> bool:
        """Return whether an import would only add rows to the thread's files.

        Codex caches what it has read of a thread, and ignores a new segment of one that it knows.
        """
        own = _own_files(sources, id)
        new_segment = self.history.rollouts(id) and any(
            thread_of(n) == id and not self._target(n).exists() for n in own
        )
        return not new_segment and all(self._extends(sources[name]) for name in own)

    def _needed_by_others(self, paths: list[Path]) -> dict[str, int]:
        return needs_of(path for path in self.history.search("*") if path not in paths)

    def can_replace(self, id: str, folder: Path) -> bool:
        """Return whether the export may replace the thread. It may not if a fork builds on rows that would go."""
        if self._only_appends(_rollouts(folder), id):
            return True
        own = self.history.own_rollouts(id)
        return self._needed_by_others(own).keys().isdisjoint(key_of(path.name) for path in own)

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        sources = _rollouts(folder)
        own = _own_files(sources, id)
        lacking = [name for name in sources if name not in own and not self._has_start(sources[name])]
        # A base that has gone another way here, or is in use, cannot be made to fit. It comes under another id.
        clash = any(not self._extends(sources[name]) or self.history.is_loaded(thread_of(name)) for name in lacking)
        renamed = [*(own if fork else []), *(set(sources).difference(own) if clash else [])]
        twins = {old: twin_id(old, folder) for name in renamed for old in re.findall(UUID, name)}
        pattern = re.compile(UUID.encode())

        def rename(_: int, text: bytes) -> bytes:
            """Replace each id by its twin.

            Ids keep their length, so the offsets by which one file points into another still hold.
            """
            return pattern.sub(lambda old: twins.get(old[0].decode(), old[0].decode()).encode(), text)

        if not fork and (clash or not self._only_appends(sources, id)):
            self._delete(id)
        for name in dict.fromkeys([*lacking, *renamed, *own]):
            target = self._target(rename(0, name.encode()).decode())
            if self._hosting and name not in own and not target.exists():
                self._mark_as_base(target)
            self.put(sources[name], target, rename if twins else None)
        self.history.forget()
        self.history.require_transcript(twins.get(id, id))
        goals.receive(self.history, twins.get(id, id), folder)
        return twins.get(id, id)

    def create(self, cwd: Path, title: str) -> str:
        # A version 7 id, which begins with its time.
        id = str(uuid.UUID(f"{time.time_ns() // 10**6:012x}7{uuid.uuid4().hex[13:]}"))
        now = timestamp()
        provider = config.read(self.program.config_file).get("model_provider", "openai")
        meta = {"id": id, "timestamp": now, "cwd": str(cwd), "model_provider": provider, "thread_source": "user"}
        meta |= {"originator": "handoff", "source": "cli", "cli_version": self.program.version()}
        path = self._target(f"rollout-{time.strftime('%Y-%m-%dT%H-%M-%S')}-{id}.jsonl")
        files.write(path, "")
        append_rows(path, {"timestamp": now, "type": "session_meta", "payload": meta})
        return id

    def make_latest(self, id: str, cwd: Path) -> None:
        self.history.append_settings(id, cwd, {})
        if not self.history.query("SELECT 1 FROM threads WHERE id = ?", id):
            self.program.call("thread/read", id)
        self._put_first(id, cwd)

    def _put_first(self, id: str, cwd: Path) -> None:
        """Make the thread the newest of its folder in Codex's index.

        The picker and `resume --last` read only the index, which is not refreshed from a file that it knows.
        """
        for path in self.history.databases("state"):
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, timeout=10)) as db, db:
                times = "updated_at = ?2 / 1000, updated_at_ms = ?2, recency_at = ?2 / 1000, recency_at_ms = ?2"
                db.execute(
                    f"UPDATE threads SET cwd = ?1, {times} WHERE id = ?3", (str(cwd), time.time_ns() // 10**6, id)
                )

    def retire(self, id: str, successor: str) -> None:
        self.program.call("thread/archive", id)

    def erase(self, id: str) -> None:
        """Delete the thread, and any base that came only for it. The start that another fork builds on stays."""
        bases = self.history.bases(self.history.own_rollouts(id))
        self._delete(id)
        for path in bases:
            thread = thread_of(path.name)
            fence = fences.read(self.program.name, thread)
            # A handoff of that thread itself fences it too, from the moment that its history arrives.
            if fence and fence.kind is FenceKind.BASE and not self.history.is_loaded(thread):
                self._delete(thread)

    def _delete(self, id: str) -> None:
        """Delete a thread through the program, so that its index and caches forget the thread too.

        The program refuses while a fork needs the thread, so such files are put aside, and their shared start comes
        back.
        """
        paths = self.history.own_rollouts(id)
        if not paths:
            return
        others = [path for path in self.history.search("*") if path not in paths]
        needs = needs_of(others + self.history.bases(others))
        needed = {path: path.with_suffix(".base") for path in paths if key_of(path.name) in needs}
        for path in paths:
            if path in needed:
                path.rename(needed[path])
            else:
                path.unlink()
        try:
            if self.program.path():
                self.program.run(self.program.require(), "delete", "--force", id, check=False, timeout=30)
        finally:
            for path, aside in needed.items():
                os.truncate(aside, needs[key_of(path.name)])
                aside.rename(path)
                if self._hosting:
                    self._mark_as_base(path)

    def _mark_as_base(self, path: Path) -> None:
        """Fence a rollout that is here only as the start of another."""
        message = "This is only the start of a session that a laptop has. A fork of it needs it here."
        fences.put(self.program.name, thread_of(path.name), Fence(FenceKind.BASE, message=message))
