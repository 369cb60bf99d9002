"""A handoff's overlay on the workstation: the laptop's set-up, in files that only this handoff's agent reads."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from handoff.adapters.support.documents import read_json
from handoff.core import codec
from handoff.core.errors import Failure, Notice
from handoff.core.overlay import EVERY_REPO, FILTERS, GIT, IN_WORKTREES, MEMORY, NEEDS, OVERLAY, Manifest, with_paths
from handoff.core.readback import WATCH, Check
from handoff.core.text import some
from handoff.git import config, worktrees
from handoff.git.writer import Writer
from handoff.store.database import too_new
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, dirs, files

VERSION = 1


def blobs() -> Path:
    """Return the folder that has the files of all overlays by hash, so that what has not changed crosses once."""
    return dirs.state() / "overlay-files"


def blobs_lock() -> AbstractContextManager[int]:
    """Return the lock that keeps those files from being freed while a handoff comes to rely on them."""
    return files.locked(dirs.state() / "overlay-files.lock")


def free_blobs(journal: WorkstationJournal) -> None:
    """Delete those files, unless any handoff is open."""
    with blobs_lock():
        if not journal.any_open():
            shutil.rmtree(blobs(), ignore_errors=True)


def is_here(need: str) -> bool:
    """Return whether this machine has a program of this name, or a file at this path."""
    return os.path.exists(os.path.expanduser(need)) if "/" in need else shutil.which(need) is not None


class Overlay:
    """One handoff's set-up: the manifest that the laptop sent, and the files that were written from it."""

    def __init__(self, hosted: Path, worktrees: Path) -> None:
        self.folder = hosted / "overlay"
        self._worktrees = worktrees
        self._record = hosted / "overlay.json"

    def _read(self) -> dict[str, Any]:
        record: dict[str, Any] = {"version": VERSION, "manifest": {}, "written": {}} | read_json(self._record)
        if record["version"] > VERSION:
            raise too_new(self._record)
        return record

    def manifest(self) -> Manifest:
        """Return the manifest that the laptop last sent."""
        return codec.load(Manifest, self._read()["manifest"])

    def receive(self, manifest: Manifest) -> None:
        """Keep a new manifest. The launcher writes its files."""
        if manifest.moves and re.search(r"[^\w/.@+-]", str(self.folder)) and "scripts/" in "".join(manifest.files):
            message = f"The hooks' commands would break on the workstation's path {self.folder}."
            raise Failure("limit_cannot_hold", message, "Set XDG_STATE_HOME there to a path without spaces or quotes.")
        files.write(self._record, json.dumps(self._read() | {"manifest": codec.dump(manifest)}))

    def _place(self, name: str) -> tuple[Path, str]:
        """Return the folder that a manifest's name belongs in, and the name within it."""
        if name.startswith(IN_WORKTREES):
            return self._worktrees, name.removeprefix(IN_WORKTREES)
        return self.folder, name

    def _path(self, name: str) -> Path:
        return Path(*self._place(name))

    def _moves(self, manifest: Manifest) -> dict[str, str]:
        """Return what stands on this machine for each of the laptop's paths, and for each placeholder."""
        watch = shlex.join(build.role_command("guard", str(self._record.parent)))
        moves = {old: str(self._path(name)) for old, name in manifest.moves.items()}
        return moves | {OVERLAY: str(self.folder), WATCH: watch}

    def checks(self) -> dict[str, Check]:
        """Return each item's check, with the paths that the overlay's files have."""
        manifest = self.manifest()
        moved = json.loads(with_paths(json.dumps(codec.dump(manifest.checks)), self._moves(manifest), is_json=True))
        checks = {name: codec.load(Check, check) for name, check in moved.items()}
        for name, check in checks.items():
            for guard, as_written in zip(check.guards, manifest.checks[name].guards, strict=True):
                # The repo's own settings are not rewritten.
                guard.command = as_written.command if guard.has_copy else guard.command
        return checks

    def write(self, in_worktrees: bool) -> None:
        """Write the missing files: those in the worktrees, or the others. A file that is there already stays."""
        record = self._read()
        manifest = self.manifest()
        moves = self._moves(manifest)
        written = {}
        for name, hash in manifest.files.items():
            if name.startswith(IN_WORKTREES) != in_worktrees or os.path.lexists(self._path(name)):
                continue
            content = (blobs() / hash.rstrip("+")).read_bytes()
            if b"\0" not in content and not name.startswith(f"{MEMORY}/"):
                content = os.fsencode(with_paths(os.fsdecode(content), moves, name.endswith(".json")))
            top, relative = self._place(name)
            folder, _, last = relative.rpartition("/")
            # A plus after the hash marks a program.
            mode = 0o700 if hash.endswith("+") else 0o600
            with files.replacing(Writer(dirs.private(top)).folder(folder) / last, mode) as file:
                file.write(content)
            written[name] = hashlib.sha256(content).hexdigest()
        if written:
            files.write(self._record, json.dumps(record | {"written": record["written"] | written}))

    def copies(self) -> set[Path]:
        """Return the files that are still as they were written."""
        written = {self._path(name): hash for name, hash in self._read()["written"].items()}
        return {p for p, hash in written.items() if p.is_file() and hashlib.sha256(p.read_bytes()).hexdigest() == hash}

    def new_memory(self) -> dict[str, Path]:
        """Return the notes that the agent has added or changed in its memory, by name."""
        copies = self.copies()
        found = files.below(self.folder / MEMORY)
        return {name: path for name, path in found.items() if path not in copies and not path.is_symlink()}

    def work(self) -> list[Path]:
        """List what the session has changed or added in a skill or the like. That never comes home by itself."""
        tops = {self._path(name) for name in self.manifest().moves.values() if not name.startswith(IN_WORKTREES)}
        found = {path for top in tops for path in (top, *files.below(top).values()) if path.is_file()}
        return sorted(
            path for path in found - self.copies() if "__pycache__" not in path.parts and not path.is_symlink()
        )

    def clear(self) -> None:
        """Delete all but what the session has written."""
        kept = {*self.work(), *self.new_memory().values()}
        for path in self.copies():
            path.unlink()
            with suppress(OSError):
                for folder in (up for up in path.parents if self._worktrees in up.parents):
                    folder.rmdir()
        for top, folders, names in os.walk(self.folder, topdown=False):
            for path in {Path(top, name) for name in folders + names} - kept:
                if path.is_symlink() or not path.is_dir():
                    path.unlink()
                elif not any(path.iterdir()):
                    path.rmdir()

    def filters(self) -> list[tuple[Path, str]]:
        """List each checkout with each git filter that it requires."""
        settings = read_json(self.folder / GIT)
        return [(self._worktrees / place, name) for place in settings for name in settings[place].get(FILTERS, [])]

    def drop_broken_git_hooks(self) -> list[Notice]:
        """Turn off the git hooks that lack a program, since they would stop every commit, and warn of them.

        Call it after `setup`, which may install what they need.
        """
        settings = read_json(self.folder / GIT)
        found = []
        for place, own in settings.items():
            if lacking := [need for need in own.pop(NEEDS, []) if not is_here(need)]:
                own["core.hooksPath"] = os.devnull
                whose = f"The git hooks of {place}" if place != EVERY_REPO else "Your global git hooks"
                message = f"{whose} do not run on the workstation, which has no {some(lacking)}."
                found.append(Notice("items_stay", message, "Have the repo's `setup` install that."))
        if found:
            files.write(self.folder / GIT, json.dumps(settings))
            self.git_variables()
        return found

    def git_variables(self) -> dict[str, str]:
        """Return the variable that gives the laptop's git settings to the agent's git, and to no other."""
        everywhere: list[tuple[str, Path]] = []
        by_repo: list[tuple[str, Path]] = []
        by_worktree: list[tuple[str, Path]] = []
        top = _as_pattern(self._worktrees.resolve())
        for number, (place, settings) in enumerate(read_json(self.folder / GIT).items()):
            path = self.folder / f"git-{number}"
            files.write(path, config.as_text([[*pair] for pair in settings.items() if pair[0] not in (FILTERS, NEEDS)]))
            if place == EVERY_REPO:
                everywhere.append(("include.path", path))
                continue
            # A linked worktree's git folder lies in its repo's, wherever the session puts the worktree itself.
            git_dir = f"{top}/{_as_pattern(place)}/.git"
            by_repo += [(f"includeIf.gitdir:{each}.path", path) for each in (git_dir, f"{git_dir}/worktrees/*")]
            by_worktree.append((f"includeIf.gitdir:{top}/**/.git/worktrees/{worktrees.label(place)}.path", path))
        # The last value counts, so the most specific goes last.
        included = [f"{_quoted(key)}={_quoted(str(path))}" for key, path in everywhere + by_repo + by_worktree]
        return {"GIT_CONFIG_PARAMETERS": " ".join(included)} if included else {}


def _as_pattern(path: Path | str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", str(path))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
