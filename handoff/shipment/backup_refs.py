"""Backing up both sides before `back` combines them, and telling the user where the backups are.

They are refs below refs/handoff/ID/, which docs/guide.md lists. Ignored, filtered and large files go into a private
folder instead, since a ref can be pushed. So do all of a plain folder's, which has no refs that the user could read.
"""

from __future__ import annotations

from itertools import count
from pathlib import Path

from handoff.core.text import some
from handoff.git import backup, objects, worktrees
from handoff.git.checkout import Checkout, changes, without_folders
from handoff.git.combine import Plan
from handoff.git.run import git, revisions
from handoff.git.snapshot import Repo
from handoff.system import dirs, files

_UNREFERENCED = "session-refs/detached"


def _replaced(side: Checkout, target: Checkout) -> list[str]:
    """List the files of one side that the checkout will not have in that version."""
    return [name for name, file in without_folders(side.files).items() if target.files.get(name) != file]


class Keeper:
    """Makes and names the backups of one handoff."""

    def __init__(self, id: str, folder: Path, links: dict[str, str]) -> None:
        """Take the private `folder`, and `links` from each linked worktree's place to that of its repo."""
        self._id = id
        self._folder = folder
        self._links = links
        self._made: list[tuple[Repo, str]] = []

    def ref(self, place: str, name: str) -> str:
        """Return the full name of a backup ref.

        Linked worktrees share their repo's refs, so each has its own prefix.
        """
        own = f"worktrees/{worktrees.label(place)}/" if place in self._links else ""
        return f"refs/handoff/{self._id}/{own}{name}"

    def folder(self, side: str, place: str) -> Path:
        """Return the private folder for one place's files, of the side "before" or "session"."""
        return self._folder / side / place

    def session(self, place: str, returned: Repo, theirs: Checkout, mine: Repo, ours: Checkout, plan: Plan) -> None:
        """Back up the session's final state in the user's repo, with its refs and stashes that will not be there."""
        if returned.is_plain:
            backup.keep_files(returned, _replaced(theirs, plan.target), self.folder("session", place))
            return
        self._copy_unreferenced(place, returned, mine)
        if not ours.differences(theirs):
            return
        refs = {
            self.ref(place, "session"): self._commit(place, returned, theirs, set(changes(ours.files, theirs.files)))
        }
        if place not in self._links:
            named = {name.removeprefix("refs/"): id for name, id in theirs.refs.items()}
            named |= {f"stash/{number}": id for number, (id, _) in enumerate(reversed(theirs.stashes))}
            tips = set(plan.target.tips)
            lacking = {name: id for name, id in named.items() if id not in tips and not id.startswith("ref: ")}
            feed = revisions(lacking.values(), tips)
            unreached = git(returned.root, "rev-list", "--stdin", feed=feed).split() if lacking else []
            refs |= {
                self.ref(place, f"session-refs/{name}"): id
                for name, id in lacking.items()
                if id in unreached or name.startswith("tags/")
            }
        objects.link(returned.common, mine.common)
        backup.point(mine, refs)

    def name_unreferenced(self, place: str, returned: Repo, commits: list[str]) -> None:
        """Give a ref in the verified copy to each commit that the session left without one."""
        backup.point(returned, {self.ref(place, f"{_UNREFERENCED}/{id[:12]}"): id for id in commits})

    def _copy_unreferenced(self, place: str, returned: Repo, mine: Repo) -> None:
        """Copy the refs that `name_unreferenced` made into the user's repo."""
        listed = git(returned.root, "for-each-ref", "--format=%(refname) %(objectname)", self.ref(place, _UNREFERENCED))
        if listed:
            objects.link(returned.common, mine.common)
            backup.point(mine, dict(map(str.split, listed.splitlines())))

    def _commit(self, place: str, returned: Repo, theirs: Checkout, needed: set[str]) -> str:
        return backup.keep(returned, theirs, needed, self.folder("session", place), f"the end of handoff {self._id}")

    def beside(self, place: str, returned: Repo, theirs: Checkout) -> None:
        """Back up the session's final state in the verified copy, for when the user's checkout is left alone."""
        if not returned.is_plain:
            backup.point(returned, {self.ref(place, "session"): self._commit(place, returned, theirs, set())})

    def before(self, place: str, mine: Repo, ours: Checkout, plan: Plan) -> None:
        """Back up the user's state before it is changed. The backup of an earlier run that was cut is not replaced."""
        if not ours.differences(plan.target):
            return
        if mine.is_plain:
            backup.keep_files(mine, _replaced(ours, plan.target), self.folder("before", place))
            return
        needed = set(changes(ours.files, plan.target.files))
        commit = backup.keep(mine, ours, needed, self.folder("before", place), "before `handoff back`")
        taken = backup.below(mine, self.ref(place, ""))
        names = (self.ref(place, "before" if number == 1 else f"before-{number}") for number in count(1))
        refs = {next(name for name in names if name not in taken): commit}
        refs |= {self.ref(place, f"before-refs/{name.removeprefix('refs/')}"): ours.refs[name] for name in plan.rewound}
        backup.point(mine, refs)
        self._made += [(mine, name) for name in refs if name not in taken]

    def others_since(self, place: str, mine: Repo, since: float) -> list[tuple[str, str]]:
        """List the other handoffs that have come back to this checkout since then.

        Each is given as two commits: the user's state before it, and its session's final state.
        """
        pattern = self.ref(place, "before").replace(self._id, "*", 1)
        rows = git(mine.root, "for-each-ref", "--format=%(committerdate:unix) %(refname)", pattern).splitlines()
        names = [
            name for made, name in map(str.split, rows) if int(made) + 1 > since and name != self.ref(place, "before")
        ]
        pairs = [(name, f"{name.removesuffix('before')}session") for name in names]
        resolved = [git(mine.root, "rev-parse", "--revs-only", *pair).split() for pair in pairs]
        return [(commits[0], commits[1]) for commits in resolved if len(commits) == 2]

    def forget_before(self) -> None:
        """Delete the refs that `before` made, when the checkouts were not changed after all."""
        while self._made:
            mine, name = self._made.pop()
            git(mine.root, "update-ref", "-d", name)

    def remarks(self, place: str, mine: Repo, plan: Plan, one_of_several: bool) -> list[str]:
        """List sentences that say what was backed up for this place.

        They are read from the repo, so that a run which finishes a cut one tells of both.
        """
        prefix = self.ref(place, "")
        where = f" in {mine.root.name}" if one_of_several else ""
        names = [name.removeprefix(prefix) for name in backup.below(mine, prefix)]
        remarks = []
        if plan.discarded and "before" in names:
            remarks.append(f"The session discarded your uncommitted work in {some(plan.discarded, 20)}{where}.")
        remarks += [
            f"The session moved {name.split('/', 2)[-1]}{where} back or aside. Where it was is kept as {prefix}{name}."
            for name in names
            if name.startswith("before-refs/")
        ]
        if before := [prefix + name for name in names if name.startswith("before") and "/" not in name]:
            remarks.append(f"What was here before{where} is kept as {' and '.join(before)}.")
        if "session" in names:
            remarks.append(f"The session's final state{where} is kept as {prefix}session.")
        if others := [prefix + name for name in names if name.startswith("session-refs/")]:
            remarks.append(f"The session also had {some(others, 20)}.")
        return remarks

    def folder_remarks(self) -> list[str]:
        """List sentences that name the files in the private folder."""
        remarks = []
        for side, whose in (("before", "your own"), ("session", "the session's")):
            folder = self._folder / side
            if names := list(files.below(folder)):
                remarks.append(
                    f"Those of {whose} files that git has no copy of are kept in {dirs.short(folder)}: {some(names)}."
                )
        return remarks
