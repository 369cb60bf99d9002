"""Bringing a session's work into the user's own checkouts: into all of them, or into none.

By now the work lies verified in a copy of each repo on the laptop. For each checkout a plan combines it (`theirs`) with
the user's edits (`ours`). If any plan has an overlap, every checkout is left alone, and the session goes on in the
copy. Otherwise both sides are backed up, all files are written, and only then do the refs move.
"""

from __future__ import annotations

import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from handoff.core.errors import Failure, explain
from handoff.core.text import counted, some
from handoff.git import apply, backup, commits, config, jj, objects, plain, returning_config, signing, worktrees
from handoff.git.checkout import Checkout, changes, outline, restore, without_folders
from handoff.git.combine import Combiner, Plan, Sharing
from handoff.git.hashing import Changed
from handoff.git.run import fields, git, is_checkout, present
from handoff.git.snapshot import Repo
from handoff.git.texts import Texts
from handoff.git.update import Update
from handoff.shipment.backup_refs import Keeper
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import Shipment
from handoff.shipment.unpacker import Unpacker
from handoff.system import retry

_TRIES = 5
# In place of a hash, for a file that was written as it was read.
_UNSTEADY = "100644 unsteady"


@dataclass
class Outcome:
    """How applying the work went."""

    # Why the checkouts were left alone; empty if the work is in them.
    overlaps: list[str] = field(default_factory=list)
    # Sentences for the user, about what was done and what was kept.
    remarks: list[str] = field(default_factory=list)


@dataclass
class _Step:
    """The planned change to one of the user's checkouts."""

    place: str
    update: Update
    texts: Texts
    ours: Checkout
    theirs: Checkout
    plan: Plan
    # The git settings that come home.
    upstreams: list[list[str]]


def _is_ancestor(repo: Repo, commit: str, tip: str) -> bool:
    return git(repo.root, "merge-base", commit, tip, allow=[1, 128]) == f"{commit}\n"


class Applier:
    """Applies one returning shipment.

    A run that was cut can simply be repeated: the new plan finds part of the work already there, and finishes it.
    """

    def __init__(
        self,
        id: str,
        staged: Unpacker,
        sent: Shipment,
        homes: Homes,
        kept: Path,
        left: float,
    ) -> None:
        """Prepare to apply the shipment that `staged` has unpacked and verified.

        `sent` is what left the laptop at the time `left`, and `kept` the private folder for what no ref may hold.
        """
        self._left = left
        self._id = id
        self._staged = staged
        self._sent = sent
        self._homes = homes
        self._shipment = staged.shipments.shipment(1)
        self._contents = staged.contents(1)
        self._keeper = Keeper(id, kept, self._shipment.links)
        self._signer = signing.Signer()
        self._forget_plan()

    def _forget_plan(self) -> None:
        # The plans for the checkouts that the laptop has.
        self._steps: list[_Step] = []
        # The places of the repos and worktrees that the session made.
        self._new: list[str] = []
        self._overlaps: list[str] = []

    def run(self, obstacle: str = "") -> Outcome:
        """Apply the work, or leave the checkouts alone if it overlaps or an `obstacle` is given.

        Raise where a repeat can do better: another git holds a lock, the disk is full, or a ref has moved.
        """
        self._forget_plan()
        if obstacle:
            self._overlaps.append(obstacle)
        for place, unreferenced in self._shipment.unreferenced.items():
            self._keeper.name_unreferenced(place, self._returned(place), unreferenced)
        remarks = None
        try:
            if not obstacle:
                remarks = retry.despite(Changed, lambda _: self._try(), _TRIES)
        except Changed as change:
            self._overlaps.append(f"{change} keeps changing here")
        if remarks is None:
            self._keep_beside(lend=not obstacle)
        else:
            # By now the locks are free, which jj needs.
            remarks += [remark for step in self._steps for remark in self._show_in_jj(step)]
        return Outcome(
            self._overlaps,
            [*(remarks or []), *self._damage_remarks(), *self._settings_remarks(), *self._signing_remarks()],
        )

    def preview(self) -> tuple[list[str], list[str]]:
        """Return the overlaps, and the files that both sides changed but that can be combined. It takes no lock."""
        self._forget_plan()
        self._plan(None)
        combined = [
            f"{step.update.repo.root.name}/{name}" if len(self._steps) > 1 else name
            for step in self._steps
            for name, file in step.plan.target.files.items()
            if file not in (step.ours.files.get(name), step.theirs.files.get(name))
        ]
        return self._overlaps, combined

    def _try(self) -> list[str] | None:
        """Lock, plan and write once. Return the remarks, or None if the checkouts are left alone."""
        self._forget_plan()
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
        """Return the verified copy of the session's repo at this place."""
        if place not in self._staged.repos:
            self._staged.repos[place] = Repo(self._staged.root / place)
        return self._staged.repos[place]

    def _theirs(self, place: str) -> Checkout:
        """Return the session's checkout at this place, as it came back."""
        self._returned(place)
        theirs = self._staged.target(self._shipment, place)
        if place in self._shipment.files_only and place in self._sent.repos:
            return self._with_git_as_sent(place, theirs)
        return theirs

    def _with_git_as_sent(self, place: str, theirs: Checkout) -> Checkout:
        """Give the copy of a checkout that came without its git folder the commits and the index that were sent."""
        returned = self._returned(place)
        delta = self._sent.repos[place]
        tips = outline(delta).tips
        if len(present(returned.root, tips)) < len(tips):
            return theirs
        sent = restore(delta, returned.tree(delta["head"]))
        # Without the index, the workstation took a tracked file that matches an ignore rule for an ignored one.
        missing = "".join(f"{name}\0" for name in sent.files.keys() - theirs.files.keys())
        unseen = fields(git(returned.root, "check-ignore", "-z", "--no-index", "--stdin", feed=missing, allow=[1, 128]))
        whole = replace(sent, files=theirs.files | {name: sent.files[name] for name in unseen})
        apply.make_match(returned, returned.snapshot(whole.files), whole, self._contents.get)
        return whole

    def _plan(self, locks: ExitStack | None) -> None:
        """Plan every place, holding each checkout's lock in `locks`. A preview passes None."""
        for place in chain.from_iterable(self._shipment.levels()):
            folder = self._homes.of(place)
            owner = self._shipment.links.get(place)
            if self._copied_with_another(place) and not owner:
                continue
            if place in self._sent.plain and folder.is_dir() and not is_checkout(folder):
                # The laptop has lost its records, and the private git directory with them.
                plain.adopt(folder)
            exists = is_checkout(folder)
            if exists and place in self._sent.repos:
                update = Update(Repo(folder))
                self._plan_repo(place, locks.enter_context(update) if locks else update, is_preview=locks is None)
            elif exists and not self._is_begun(place, Repo(folder)):
                self._overlaps.append(f"both sides made a repo at {folder}")
            elif not exists and not self._can_add(place):
                self._overlaps.append(f"{folder} is not the repo that the session worked in")
            elif owner or not exists:
                self._new.append(place)

    def _can_add(self, place: str) -> bool:
        """Return whether a checkout that the laptop lacks can be made. One of the user's own repos is never remade."""
        is_users_repo = place in self._homes.roots and place not in self._shipment.links
        return not is_users_repo and self._homes.has_room(place)

    def _copied_with_another(self, place: str) -> bool:
        """Return whether the place lies inside a new repo, and so is copied along with it."""
        return any(place.startswith(f"{new}/") and new not in self._shipment.links for new in self._new)

    def _is_begun(self, place: str, mine: Repo) -> bool:
        """Return whether the repo at this place was put there by an earlier run that was cut."""
        theirs = self._theirs(place)
        ours = mine.snapshot(theirs.files)
        if place not in self._shipment.links:
            return ours.digest() == theirs.digest()
        has_their_files = without_folders(ours.files) == without_folders(theirs.files)
        if ours.head == theirs.head and ours.index == theirs.index and has_their_files:
            return True
        lock = mine.git_dir / "locked"
        begun = lock.exists() and lock.read_text().strip() == f"handoff {self._id}"
        return begun and without_folders(ours.files).items() <= theirs.files.items()

    def _sharing(self, place: str, mine: Repo) -> Sharing:
        """Return how this checkout shares its refs with the other worktrees that come back."""
        links = self._shipment.links
        repos = self._shipment.repos
        owner = links.get(place, place)
        others = {
            self._homes.of(other): repos[other]["branch"]
            for other in repos
            if other != place and links.get(other, other) == owner and other in self._sent.repos
        }
        same_repo = {
            root: branch for root, branch in others.items() if is_checkout(root) and Repo(root).common == mine.common
        }
        return Sharing(owner=place == owner, others=same_repo)

    def _plan_repo(self, place: str, update: Update, is_preview: bool) -> None:
        """Add the step for a checkout that was sent and that the laptop still has, and note its overlaps."""
        mine = update.repo
        returned = self._returned(place)
        delta = self._sent.repos[place]
        objects.link(mine.common, returned.common)
        theirs = self._theirs(place)
        if delta["head"] and not present(returned.root, [delta["head"]]):
            self._overlaps.append(f"the commit that the session started from is gone from {mine.root}")
            return
        if place in self._shipment.files_only and theirs.head != delta["head"]:
            self._overlaps.append(f"the session's files came without commits, and some are gone from {mine.root}")
            return
        sent = restore(delta, returned.tree(delta["head"]))
        # A copy, since the refs of a restored checkout are the shipment's own.
        sent.refs = dict(sent.refs)
        texts = Texts(returned, self._contents.get)
        if cut := self._sent.cut(place):
            for name, id in cut.refs.items():
                if name in theirs.refs and _is_ancestor(returned, id, theirs.refs[name]):
                    # It followed with the old commits, and the session has gone on from it.
                    sent.refs.setdefault(name, id)
        ours = mine.snapshot([*sent.files, *theirs.files], lenient=True)
        ours.files |= dict.fromkeys(mine.unsteady, _UNSTEADY)
        others = self._keeper.others_since(place, mine, self._left)
        signer = self._signer if signing.is_on(mine.settings) and not is_preview else None
        combiner = Combiner(mine, returned, texts, self._id, self._sharing(place, mine), signer)
        plan = combiner.plan(*self._comparable(place, sent, ours, theirs), others, self._sent.is_clean)
        self._overlaps += [f"{mine.root.name}: {overlap}" for overlap in plan.overlaps]
        is_owner = place not in self._shipment.links
        upstreams = returning_config.new_upstreams(sent, ours, theirs, plan.target.refs) if is_owner else []
        self._steps.append(_Step(place, update, texts, ours, theirs, plan, upstreams))

    def _comparable(
        self, place: str, sent: Checkout, ours: Checkout, theirs: Checkout
    ) -> tuple[Checkout, Checkout, Checkout]:
        """Return the three versions of a checkout without the differences that are nobody's work."""
        if place in self._sent.plain:
            # The user may have made the folder a repo meanwhile.
            return replace(sent, branch=ours.branch), ours, replace(theirs, branch=ours.branch)
        if place not in self._sent.jj:
            return sent, ours, theirs
        # jj detaches HEAD, and marks new files in the index, as a side effect of any command.
        is_detached = ours.branch is None or theirs.branch is None

        def as_meant(side: Checkout) -> Checkout:
            index = {name: entry for name, entry in side.index.items() if not entry.startswith("HN ")}
            return replace(side, index=index, branch=None if is_detached else side.branch)

        return as_meant(sent), as_meant(ours), as_meant(theirs)

    def _show_in_jj(self, step: _Step) -> list[str]:
        """Have the user's jj take in the session's changes. Return a remark if it could not."""
        theirs = self._shipment.changes(step.place)
        if not theirs.tips or not jj.is_used(step.update.repo.root):
            return []
        try:
            objects.link(self._returned(step.place).common, step.update.repo.common)
            jj.take_in(step.update.repo, theirs, self._sent.changes(step.place))
        except Failure as failure:
            return [f"The work is in git, but jj may not show all of the session's changes. {failure.notice.message}"]
        return []

    def _write_files(self) -> None:
        """Back up both sides and write every checkout's files. On an error, take all of that back."""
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
        """Move the refs, add the session's new repos and worktrees, and return the remarks. This cannot be undone."""
        remarks = []
        for step in self._steps:
            mine = step.update.repo
            target = step.plan.target
            apply.write_refs(mine, step.ours, target)
            step.update.finish(step.ours, target, step.texts.contents, self._keeper.folder("before", step.place))
            for key, value in step.upstreams:
                git(mine.root, "config", "--local", "--replace-all", "--", key, value)
            remarks += step.plan.remarks + self._keeper.remarks(step.place, mine, step.plan, len(self._steps) > 1)
        for place in self._new:
            if place in self._shipment.links:
                self._add_worktree(place)
            else:
                self._add_repo(place)
            remarks.append(f"The session's {Path(place).name} is now {self._homes.of(place)}.")
        return remarks + self._keeper.folder_remarks()

    def _add_repo(self, place: str) -> None:
        """Copy a repo that the session made to its folder on the laptop, where it appears in one step."""
        folder = self._homes.of(place)
        source = self._staged.root / place
        left_out = {self._staged.root / other for other in self._shipment.links} | {source / ".git/worktrees"}
        for copied in self._shipment.repos:
            if f"{copied}/".startswith(f"{place}/") and copied not in self._shipment.links:
                self._configure_as_clone(copied)
        draft = self._homes.make_parent(place) / f".handoff-{self._id}"
        shutil.rmtree(draft, ignore_errors=True)

        def linked_worktrees(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(parent, name) in left_out]

        shutil.copytree(source, draft, symlinks=True, ignore=linked_worktrees)
        draft.rename(folder)

    def _add_worktree(self, place: str) -> None:
        """Add a linked worktree that the session made to the user's repo.

        Its branch has come with the repo. If that is not free, or is not the session's, HEAD is detached.
        """
        folder = self._homes.of(place)
        theirs = self._theirs(place)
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

    def _keep_beside(self, lend: bool) -> None:
        """Make the verified copy fit for the session to go on in. With `lend`, it gets the checkouts' git settings."""
        planned = {step.place: step for step in self._steps}
        for place in self._shipment.repos:
            returned = self._returned(place)
            theirs = self._theirs(place)
            step = planned.get(place)
            home = self._homes.of(place)
            if place not in self._shipment.links and not returned.is_plain:
                if lend and place in self._sent.repos and is_checkout(home):
                    returning_config.lend(Repo(home), returned, theirs, step.upstreams if step else [])
                else:
                    self._configure_as_clone(place)
            self._keeper.beside(place, returned, theirs)
            if step and not returned.is_plain:
                self._keep_merge_base(step, returned)
            if place in self._sent.jj and not jj.is_used(returned.root):
                # git works in the copy either way.
                with suppress(Failure):
                    jj.set_up(returned, self._shipment.changes(place))

    def _configure_as_clone(self, place: str) -> None:
        """Leave the copy at this place only the git settings that a fresh clone would have."""
        theirs = outline(self._shipment.repos[place])
        apply.configure(self._returned(place), replace(theirs, config=returning_config.as_cloned(theirs.config)))

    def _keep_merge_base(self, step: _Step, returned: Repo) -> None:
        """Commit the uncommitted work that travelled. The printed merge makes it an ancestor of the user's branch."""
        base = step.plan.base
        mine = step.update.repo
        differing = {*changes(base.files, step.ours.files), *changes(base.files, step.theirs.files)}
        tree = backup.merge_base_tree(returned, base, differing, step.texts.contents)
        if tree is None:
            return
        parents = [base.head] if base.head else []
        message = "The uncommitted work that was handed off"
        try:
            if signing.is_on(mine.settings):
                commit = self._signer.commit(mine, returned, tree, parents, message)
            else:
                commit = commits.commit(returned, tree, parents, message)
        except signing.NotSigned:
            # The merge works without it, though more lines may conflict.
            return
        backup.point(returned, {self._keeper.ref(step.place, "base"): commit})

    def _in_repo(self, place: str) -> str:
        """Return " in NAME" for a message, or nothing if there is only one repo."""
        return f" in {Path(place).name}" if len(self._shipment.repos) > 1 else ""

    def _damage_remarks(self) -> list[str]:
        """Name the checkouts that the session deleted, and those whose git folder it deleted or broke."""
        remarks = [
            f"The git folder of {Path(place).name} was deleted or broken on the workstation. Its files came home as "
            "uncommitted work, without any commit that the session made."
            for place in self._shipment.files_only
        ]
        deleted = [place for place in self._homes.roots if place not in self._shipment.repos]
        remarks += [f"The session deleted its copy of {Path(place).name}. Yours is as it was." for place in deleted]
        if self._overlaps:
            remarks += [
                f"Commits that the session left on no branch are kept in its copy, below {self._keeper.ref(place, '')}."
                for place in self._shipment.unreferenced
            ]
        return remarks

    def _settings_remarks(self) -> list[str]:
        """Name the git settings that the session made, and that stay on the workstation."""
        planned = {step.place: step for step in self._steps}
        remarks = []
        for place, delta in self._shipment.repos.items():
            if place in self._shipment.links:
                continue
            theirs = outline(delta).config
            step = planned.get(place)
            if place in self._sent.repos:
                before = outline(self._sent.repos[place]).config
            else:
                before = returning_config.as_cloned(theirs)
            own = []
            if step:
                own = step.ours.config + [pair for pair in step.upstreams if pair not in step.ours.config]
            keys = returning_config.changed_keys(before, theirs, own)
            # A repo's `setup` may have made on the workstation what the user has here too, as husky does.
            known = config.staying(step.update.repo.settings) if step else []
            keys += [key for key in self._shipment.staying_settings.get(place, []) if key not in known]
            if keys:
                remarks.append(f"The session's git settings{self._in_repo(place)} did not come home: {some(keys, 30)}.")
        return remarks

    def _signing_remarks(self) -> list[str]:
        """Say how many of the session's commits are unsigned, in each repo whose commits the user signs."""
        remarks = []
        for step in self._steps:
            if step.place in self._shipment.links or not signing.is_on(step.update.repo.settings):
                continue
            branches = [id for name, id in step.theirs.refs.items() if name.startswith("refs/heads/")]
            tips = [id for id in (step.theirs.head, *branches) if id and not id.startswith("ref: ")]
            sent = outline(self._sent.repos[step.place]).tips + self._sent.older_tips(step.place)
            if count := signing.count_unsigned(self._returned(step.place), tips, sent):
                remarks.append(
                    f"You sign your commits{self._in_repo(step.place)}, and the session made "
                    f"{counted(count, 'commit')} without a signature. `git rebase --force-rebase BASE` signs those "
                    "after BASE."
                )
        return remarks
