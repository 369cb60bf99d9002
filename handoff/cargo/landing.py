"""Bringing verified work into the user's own checkouts: all of them, or none."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from handoff.cargo.crate import Shipment
from handoff.cargo.unpacker import Unpacker
from handoff.core.errors import Failure
from handoff.core.text import some
from handoff.git import apply, commits, objects
from handoff.git.checkout import FOLDER, Checkout, changes, restore
from handoff.git.combine import Combiner, Plan
from handoff.git.hashing import Changed
from handoff.git.run import git, present, top_level
from handoff.git.snapshot import Repo
from handoff.git.writer import Pour, Sink, Writer, folds_names, require_distinct


@dataclass
class _Step:
    mine: Repo
    night: Repo
    found: Checkout
    plan: Plan
    # Settings that the night added, such as a new branch's upstream.
    settings: list[list[str]]


class Landing:
    """Planning again after a cut run finds part of the work already there, and so only finishes it."""

    def __init__(self, id: str, staged: Unpacker, number: int, sent: Shipment, homes: dict[str, Path]) -> None:
        """`sent` is what left the laptop, and `homes` are the user's checkouts, by place."""
        self._id, self._staged, self._sent, self._homes = id, staged, sent, homes
        self._shipment, self._contents = staged.crate.shipment(number), staged.contents(number)
        self._steps: list[_Step] = []
        self._new_repos: dict[str, tuple[Path, str]] = {}
        self.overlaps: list[str] = []
        self.remarks: list[str] = []
        self.began = False

    def _top_of(self, place: str) -> str:
        return max((top for top in self._homes if f"{place}/".startswith(f"{top}/")), key=len)

    def home_of(self, place: str) -> Path:
        return self._homes[self._top_of(place)] / place[len(self._top_of(place)) + 1 :]

    def plan(self) -> None:
        for place in self._shipment.repos:
            top, folder = self._top_of(place), self.home_of(place)
            if any(place.startswith(f"{new}/") for new in self._new_repos):
                continue
            if folder.is_dir() and top_level(folder) == folder:
                self._plan_repo(place, Repo(folder))
            elif place not in self._sent.repos and _has_room(self._homes[top], folder):
                self._new_repos[place] = (self._homes[top], place[len(top) + 1 :])
            elif place == top or self._shipment.digests[place] != self._sent.digests.get(place):
                self.overlaps.append(f"{folder} is not the repo that the session worked in")

    def _plan_repo(self, place: str, mine: Repo) -> None:
        night = self._staged.repos[place] = Repo(self._staged.root / place)
        objects.link(mine.common, night.git_dir)
        theirs, short = self._staged.target(self._shipment, place), self._sent.repos.get(place)
        if short is None:
            # Unless an earlier, cut run put it there.
            if mine.snapshot(theirs.files).digest() != theirs.digest():
                self.overlaps.append(f"both sides made a repo at {mine.root}")
            return
        if short["head"] and not present(night.root, [short["head"]]):
            self.overlaps.append(f"the commit that the session started from is gone from {mine.root}")
            return
        base = restore(short, night.tree(short["head"]))
        ours = mine.snapshot([*base.files, *theirs.files])
        plan = Combiner(mine, night, self._contents.get, self._id).plan(base, ours, theirs)
        if not plan.overlaps and folds_names(mine.root):
            try:
                require_distinct((name for name, file in plan.target.files.items() if file != FOLDER), mine.root)
            except Failure as clash:
                plan.overlaps.append(clash.notice.message.rstrip("."))
        self.overlaps += [f"{mine.root.name}: {overlap}" for overlap in plan.overlaps]
        self.remarks += plan.remarks
        known = {key for key, _ in base.config + ours.config}
        settings = [
            pair for pair in theirs.config if pair[0] not in known and pair[0].startswith(("branch.", "remote."))
        ]
        self._steps.append(_Step(mine, night, ours, plan, settings))

    def land(self) -> bool:
        """True if anything changed. Raises Changed, before it writes, if the user has edited since the plan."""
        steps = [step for step in self._steps if step.found.differences(step.plan.target) or step.settings]
        for step in steps:
            changing = set(changes(step.found.files, step.plan.target.files))
            ignored = set(step.found.files).difference(step.found.index, step.mine.unignored())
            commits.keep(step.mine, step.found, changing, ignored, f"refs/handoff/{self._id}/before")
            objects.link(step.night.git_dir, step.mine.common)
        for step in steps:
            if step.mine.snapshot([*step.found.files, *step.plan.target.files]).digest() != step.found.digest():
                raise Changed(str(step.mine.root))
        # A save in the moment between that check and the write below would be lost. No lock binds an editor.
        self.began = True
        for step in steps:
            self._apply(step)
        for place, (home, name) in self._new_repos.items():
            draft = Writer(home).folder(os.path.dirname(name)) / f".handoff-{self._id}"
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self._staged.root / place, draft, symlinks=True)
            draft.rename(home / name)
        return bool(steps or self._new_repos)

    def _apply(self, step: _Step) -> None:
        def contents(hash: str) -> Pour | None:
            text = step.plan.merged.get(hash)
            return self._contents.get(hash) if text is None else lambda sink: _pour(text, sink)

        target = step.plan.target
        apply.make_match(step.mine, step.found, target, contents, careful=True)
        apply.refresh_index(step.mine)
        for key, value in step.settings:
            git(step.mine.root, "config", "--local", "--add", "--", key, value)
        written = [name for name, file in changes(step.found.files, target.files).items() if file]
        now = step.mine.snapshot(written, lenient=True)
        if wrong := [name for name in written if now.files.get(name) != target.files[name]]:
            message = f"{some(wrong)} in {step.mine.root} is not as it was just written."
            raise Failure(
                "verify_failed", message, f"Stop what writes there, then run `handoff back {self._id}` again."
            )


def _has_room(home: Path, folder: Path) -> bool:
    """Nothing is there but an empty folder, and only real folders lead to it."""
    way = [path for path in (folder, *folder.parents) if home in path.parents and os.path.lexists(path)]
    return all(path.is_dir() and not path.is_symlink() for path in way) and not (folder in way and os.listdir(folder))


def _pour(text: bytes, sink: Sink) -> None:
    sink(text)
