"""Finding the uncommitted work that was handed off, and that one side has since stashed or thrown away.

Against the checkout that was sent, `git stash` looks like an edit that deletes that work, and a merge would carry the
deletion out. So the base of the merge is what was sent, less what the laptop has discarded.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from handoff.git.checkout import (
    FOLDER,
    Checkout,
    as_entry,
    changed,
    changes,
    entry_id,
    hash_of,
    is_regular,
    without_folders,
)
from handoff.git.run import present
from handoff.git.snapshot import Repo
from handoff.git.texts import Texts, on_disk


class Discards:
    """Compares either side's checkout with the one that was sent, to find discarded work."""

    def __init__(self, sent: Checkout, objects: Repo, texts: Texts) -> None:
        """Take the checkout that was `sent`, and a repo `objects` that has the commits of both sides."""
        self._sent = sent
        self._objects = objects
        self._texts = texts
        self._committed = objects.tree(sent.head)

    def base(self, side: Checkout, repo: Repo, others: list[tuple[str, str]]) -> Checkout:
        """Return what was sent, without the work that this side has discarded.

        `others` are the states before and after each other session that has come back to this side. What one of those
        did is an edit like any other.
        """
        sent = self._sent
        gone = self.files(side, repo)
        tree = self._objects.tree
        edits = [changes(tree(before), tree(after)) for before, after in others] if gone else []
        now = {name: as_entry(side.files[name]) for name in gone if side.files.get(name, FOLDER) != FOLDER}
        edited_by_others = {name for edit in edits for name in gone if name in edit and edit[name] == now.get(name)}
        unstaged = {
            name: entry
            for name, entry in changes(sent.index, side.index).items()
            if entry == self._committed.get(name) and name not in edited_by_others
        }
        # A merge or rebase that was under way has been given up. Files in info/ are no part of one.
        aborted = side.head == sent.head and all(name.startswith("info/") for name in side.state)
        state = {name: file for name, file in sent.state.items() if name.startswith("info/") or not aborted}
        files = changed(sent.files, {name: file for name, file in gone.items() if name not in edited_by_others})
        return replace(sent, files=files, index=changed(sent.index, unstaged), state=state)

    def files(self, side: Checkout, repo: Repo) -> dict[str, str | None]:
        """Return each file that has lost uncommitted work, with the version that has only the work that is left."""
        sent = without_folders(self._sent.files)
        now = without_folders(side.files)
        names = [name for name in changes(sent, now) if self._was_work(name, sent.get(name), now.get(name))]
        modified = repo.modified() if names else set()
        renamed = {hash_of(file) for name, file in now.items() if name not in sent}
        remaining: dict[str, str | None] = {}
        edited = []
        for name in names:
            file = now.get(name)
            # git may have converted the file as it wrote it.
            clean = file and name in side.index and side.index[name][0] == "H" and name not in modified
            entry = None
            if file:
                entry = side.index[name] if clean else as_entry(file)
            earlier = (self._committed.get(name), self._sent.index.get(name))
            if _without_flags(entry) in map(_without_flags, earlier):
                if file or hash_of(sent[name]) not in renamed:
                    remaining[name] = file
            elif file and name in sent and is_regular(file) and is_regular(sent[name]):
                edited.append(name)
        committed = self._texts.stored([entry_id(self._committed.get(name, "")) or "none" for name in edited])
        for name, text in zip(edited, committed, strict=True):
            remaining |= self._remaining_work(name, text, on_disk(repo.root / name), side)
        return remaining

    def _was_work(self, name: str, sent: str | None, now: str | None) -> bool:
        """Return whether the file was sent with an uncommitted change, and is no longer as it was sent."""
        if sent is None:
            # A sparse checkout lacks files that nobody deleted.
            return name in self._committed and self._sent.index.get(name, "H")[0] not in "Ss"
        return as_entry(sent) not in (self._committed.get(name), now and as_entry(now))

    def _remaining_work(
        self, name: str, committed: bytes | None, now: bytes | None, side: Checkout
    ) -> dict[str, str | None]:
        """Return what `files` says of a file that this side has edited too.

        The work may be gone from it in whole or in part. The result is empty if it is all still there.
        """
        file = self._sent.files[name]
        texts = self._texts
        sent = texts.read(hash_of(file))
        if sent is None or now is None or _has_changes(committed or b"", sent, now):
            return {}
        without_work = None if committed is None else f"{file[:6]} {texts.add(committed)}"
        if self._stashed(name, side) and texts.merge(now, committed, sent) is None:
            return {name: without_work}
        # Where this side has changed the very lines of that work, it is an edit like any other.
        restored = texts.merge(now, committed, sent, "--ours")
        if restored in (None, now):
            return {}
        remaining = texts.merge(sent, restored, now)
        return {name: without_work if remaining is None else f"{file[:6]} {texts.add(remaining)}"}

    def _stashed(self, name: str, side: Checkout) -> bool:
        """Return whether one of this side's new stashes has the file as it was sent."""
        # A stash keeps untracked files in its third parent.
        new = [
            f"{id}{part}" for id, text in side.stashes if [id, text] not in self._sent.stashes for part in ("", "^3")
        ]
        entry = as_entry(self._sent.files[name])
        return any(self._objects.tree(commit).get(name) == entry for commit in present(self._objects.root, new))


def _without_flags(entry: str | None) -> str | None:
    """Return an index entry without its tag."""
    return entry.partition(" ")[2] if entry else None


def _has_changes(*texts: bytes) -> bool:
    """Return whether the third text adds and removes every line that the second does to the first, anywhere."""
    old, new, other = (Counter(text.splitlines()) for text in texts)
    return new - old <= other - old and old - new <= old - other
