"""Bringing verified work into the user's own checkouts: all of them, or none. Both sides are kept first."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.core.errors import Failure, explain
from handoff.git import apply, objects, worktrees
from handoff.git.checkout import Checkout, changes, restore, without_folders
from handoff.git.combine import Combiner, Plan, Sharing
from handoff.git.hashing import Changed
from handoff.git.run import git, is_checkout, present
from handoff.git.snapshot import Repo
from handoff.git.texts import Texts
from handoff.git.update import Update
from handoff.shipment.folder import Shipment
from handoff.shipment.homes import Homes
from handoff.shipment.keeper import Keeper
from handoff.shipment.unpacker import Unpacker
from handoff.system import retry

_TRIES = 5
# In place of a hash, for a file that was written as it was read.
_UNSTEADY = "100644 unsteady"


@dataclass
class Outcome:
    # Why the checkouts were left alone; empty if the work is in them.
    overlaps: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass
class _Step:
    place: str
    update: Update
    texts: Texts
    ours: Checkout
    theirs: Checkout
    plan: Plan
    # Settings that the workstation added, such as a new branch's upstream.
    settings: list[list[str]]


class Applier:
    """Planning again after a cut run finds part of the work already there, and so only finishes it."""

    def __init__(
        self,
        id: str,
        staged: Unpacker,
        sent: Shipment,
        homes: Homes,
        kept: Path,
        left: float,
        read: Iterable[Repo] = (),
    ) -> None:
        """`sent` is what left the laptop at the time `left`, and `kept` the private folder for what no ref may hold.

        `read` are checkouts here that already know most of their files' hashes.
        """
        self._read, self._left = {repo.root: repo for repo in read}, left
        self._id, self._staged, self._sent, self._homes = id, staged, sent, homes
        self._shipment, self._contents = staged.shipments.shipment(1), staged.contents(1)
        self._keeper = Keeper(id, kept, self._shipment.links)

    def run(self, obstacle: str = "") -> Outcome:
        """Raises where a repeat can do better: another git holds a lock, the disk is full, or a ref has moved."""
        self._steps: list[_Step] = []
        self._new: list[str] = []
        self._overlaps = [obstacle] if obstacle else []
        remarks = None
        try:
            remarks = None if obstacle else retry.despite(Changed, lambda _: self._try(), _TRIES)
        except Changed as change:
            self._overlaps.append(f"{change} keeps changing here")
        if remarks is None:
            self._keep_beside()
        return Outcome(self._overlaps, remarks or [])

    def preview(self) -> tuple[list[str], list[str]]:
        """The overlaps, and the files that both sides changed but that can be combined. It takes no lock."""
        self._steps, self._new, self._overlaps = [], [], []
        self._plan(None)
        combined = [
            f"{step.update.repo.root.name}/{name}" if len(self._steps) > 1 else name
            for step in self._steps
            for name, file in step.plan.target.files.items()
            if file not in (step.ours.files.get(name), step.theirs.files.get(name))
        ]
        return self._overlaps, combined

    def _try(self) -> list[str] | None:
        """Gives the remarks, or None if the checkouts are left alone."""
        self._steps, self._new, self._overlaps = [], [], []
        with ExitStack() as locks:
            try:
                self._plan(locks)
                if not self._overlaps:
                    self._write_files()
            except (Failure, OSError) as error:
                notice = explain(error, "this laptop")
                if notice.code in ("checkout_busy", "disk_full"):
                    raise
                self._overlaps.append(notice.message.rstrip("."))
            try:
                return None if self._overlaps else self._finish()
            except Changed as change:
                message = f"{change} changed as it was written, and the work is not all in place."
                raise Failure("files_changing", message, "Stop what writes to it.") from None

    def _returned(self, place: str) -> Repo:
        if place not in self._staged.repos:
            self._staged.repos[place] = Repo(self._staged.root / place)
        return self._staged.repos[place]

    def _theirs(self, place: str) -> Checkout:
        self._returned(place)
        return self._staged.target(self._shipment, place)

    def _plan(self, locks: ExitStack | None) -> None:
        for place in (place for level in self._shipment.levels() for place in level):
            folder, owner = self._homes.of(place), self._shipment.links.get(place)
            if self._copied_with_another(place) and not owner:
                continue
            exists = is_checkout(folder)
            if exists and place in self._sent.repos:
                update = Update(self._read.get(folder) or Repo(folder))
                self._plan_repo(place, locks.enter_context(update) if locks else update)
            elif exists and not self._is_begun(place, Repo(folder)):
                self._overlaps.append(f"both sides made a repo at {folder}")
            elif not exists and not ((owner or place not in self._homes.roots) and self._homes.has_room(place)):
                self._overlaps.append(f"{folder} is not the repo that the session worked in")
            elif owner or not exists:
                self._new.append(place)

    def _copied_with_another(self, place: str) -> bool:
        return any(place.startswith(f"{new}/") and new not in self._shipment.links for new in self._new)

    def _is_begun(self, place: str, mine: Repo) -> bool:
        """Whether an earlier, cut run put it there."""
        theirs = self._theirs(place)
        ours = mine.snapshot(theirs.files)
        if place not in self._shipment.links:
            return ours.digest() == theirs.digest()
        if (ours.head, ours.index, without_folders(ours.files)) == (
            theirs.head,
            theirs.index,
            without_folders(theirs.files),
        ):
            return True
        lock = mine.git_dir / "locked"
        begun = lock.exists() and lock.read_text().strip() == f"handoff {self._id}"
        return begun and without_folders(ours.files).items() <= theirs.files.items()

    def _sharing(self, place: str, mine: Repo) -> Sharing:
        links, repos = self._shipment.links, self._shipment.repos
        owner = links.get(place, place)
        others = {
            self._homes.of(other): repos[other]["branch"]
            for other in repos
            if other != place and links.get(other, other) == owner and other in self._sent.repos
        }
        return Sharing(
            place == owner,
            {root: branch for root, branch in others.items() if is_checkout(root) and Repo(root).common == mine.common},
        )

    def _plan_repo(self, place: str, update: Update) -> None:
        mine, returned, short = update.repo, self._returned(place), self._sent.repos[place]
        objects.link(mine.common, returned.common)
        theirs = self._theirs(place)
        if short["head"] and not present(returned.root, [short["head"]]):
            self._overlaps.append(f"the commit that the session started from is gone from {mine.root}")
            return
        sent, texts = restore(short, returned.tree(short["head"])), Texts(returned, self._contents.get)
        for name, id in cut.refs.items() if (cut := self._sent.cut(place)) else []:
            # It followed with the old commits, and the session has gone on from it.
            if (
                name in theirs.refs
                and git(returned.root, "merge-base", id, theirs.refs[name], allow=[1, 128]) == f"{id}\n"
            ):
                sent.refs = {name: id} | sent.refs
        ours = mine.snapshot([*sent.files, *theirs.files], lenient=True)
        ours.files |= dict.fromkeys(mine.unsteady, _UNSTEADY)
        others = self._keeper.others_since(place, mine, self._left)
        plan = Combiner(mine, returned, texts, self._id, self._sharing(place, mine)).plan(sent, ours, theirs, others)
        self._overlaps += [f"{mine.root.name}: {overlap}" for overlap in plan.overlaps]
        known = {key for key, _ in sent.config + ours.config}
        settings = [
            pair for pair in theirs.config if pair[0] not in known and pair[0].startswith(("branch.", "remote."))
        ]
        self._steps.append(_Step(place, update, texts, ours, theirs, plan, settings))

    def _write_files(self) -> None:
        """All that can be taken back. Every file is written before the first ref moves."""
        for step in self._steps:
            step.update.await_refs(step.ours, step.plan.target)
        for step in self._steps:
            self._keeper.session(
                step.place, self._returned(step.place), step.theirs, step.update.repo, step.ours, step.plan
            )
        try:
            for step in self._steps:
                self._keeper.before(step.place, step.update.repo, step.ours, step.plan)
            for step in self._steps:
                if step.ours.differences(step.plan.target):
                    step.update.write_files(step.ours, step.plan.target, step.texts.contents)
        except Exception:
            undone = [step.update.undo() for step in reversed(self._steps)]
            if all(undone):
                self._keeper.forget_before()
            raise

    def _finish(self) -> list[str]:
        remarks = []
        for step in self._steps:
            mine, target = step.update.repo, step.plan.target
            apply.write_refs(mine, step.ours, target)
            step.update.finish(step.ours, target, step.texts.contents, self._keeper.folder("before", step.place))
            for key, value in step.settings if step.place not in self._shipment.links else []:
                git(mine.root, "config", "--local", "--add", "--", key, value)
            remarks += step.plan.remarks + self._keeper.remarks(step.place, mine, step.plan, len(self._steps) > 1)
        for place in self._new:
            if place in self._shipment.links:
                self._add_worktree(place)
            else:
                self._add_repo(place)
            remarks.append(f"The session's {Path(place).name} is now {self._homes.of(place)}.")
        return remarks + self._keeper.folder_remarks()

    def _add_repo(self, place: str) -> None:
        folder, source = self._homes.of(place), self._staged.root / place
        worktrees = {self._staged.root / other for other in self._shipment.links} | {source / ".git/worktrees"}
        draft = self._homes.make_parent(place) / f".handoff-{self._id}"
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(
            source, draft, symlinks=True, ignore=lambda up, names: [n for n in names if Path(up, n) in worktrees]
        )
        draft.rename(folder)

    def _add_worktree(self, place: str) -> None:
        """Its branch has come with the repo. If that is not free, or is not the session's, HEAD is detached."""
        folder, theirs = self._homes.of(place), self._theirs(place)
        owner = Repo(self._homes.of(self._shipment.links[place]))
        objects.link(self._returned(place).common, owner.common)
        if not is_checkout(folder):
            self._homes.make_parent(place)
            start = (str(folder), theirs.head or "HEAD")
            git(owner.root, "worktree", "add", "-qf", "--no-checkout", "--detach", "--lock", *start)
            # Until it is whole, the lock says whose it is.
            (Repo(folder).git_dir / "locked").write_text(f"handoff {self._id}")
        elif not (Repo(folder).git_dir / "locked").exists():
            return
        with Update(Repo(folder)) as update:
            ours = update.repo.snapshot(theirs.files)
            free = worktrees.branches(owner).get(theirs.branch or "", folder) == folder
            branch = theirs.branch if free and ours.refs.get(theirs.branch or "") == theirs.head else None
            target = replace(theirs, branch=branch, refs=ours.refs, stashes=ours.stashes)
            update.write_files(ours, target, self._contents.get)
            apply.write_refs(update.repo, ours, target)
            update.finish(ours, target, self._contents.get, self._keeper.folder("before", place))
            (update.repo.git_dir / "locked").unlink()

    def _keep_beside(self) -> None:
        """The session goes on in the verified copy, so that gets the refs."""
        planned = {step.place: step for step in self._steps}
        for place in self._shipment.repos:
            returned, theirs = self._returned(place), self._theirs(place)
            self._keeper.beside(place, returned, theirs)
            if step := planned.get(place):
                apply.lend_filters(returned, step.update.repo)
                base = step.plan.base
                differing = {*changes(base.files, step.ours.files), *changes(base.files, theirs.files)}
                self._keeper.merge_base(place, returned, base, differing, step.texts.contents)
