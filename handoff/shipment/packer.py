"""Packing checkouts and a session's history into a shipment that holds only what the receiver lacks.

Shipments are numbered, and each builds on those before it. Commits go in git packs, and uncommitted files and the
history go as raw bytes.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from handoff.core.errors import Failure
from handoff.core.records import Piece
from handoff.git import config, filters, hashing, jj, objects, plain_secrets, shallow, unreferenced, worktrees
from handoff.git.checkout import (
    FOLDER,
    Checkout,
    CheckoutDelta,
    Listing,
    hash_of,
    outline,
    restore,
    shorten,
    staged_objects,
)
from handoff.git.hashing import Changed
from handoff.git.run import git, has_git_dir, present, revisions
from handoff.git.snapshot import Repo
from handoff.shipment import erasing
from handoff.shipment.folder import Shipment, ShipmentFolder, rest_of
from handoff.system import files, retry

# A place, the repo there, and what was read from it.
Snapshot = tuple[str, Repo, Checkout]
# The file that marks an empty git folder which stands in for one that the session deleted or broke.
STAND_IN = "handoff-stand-in"
_TRIES = 8
# A file of the history that is no larger is not worth sending ahead.
_AHEAD_ABOVE_BYTES = 16_000


class Checkouts:
    """A handoff's repos on this disk, by place, with those nested in them."""

    def __init__(self, roots: dict[str, Path], leaving: bool = False) -> None:
        """Take the checkouts' folders by place.

        If they are `leaving` the laptop, encrypted files are read as stored, and a plain folder's secrets stay.
        """
        self.roots = roots
        self._leaving = leaving
        # By place: files to read even if git ignores them now.
        self.also: dict[str, list[str]] = {}
        # By place: every repo that the last snapshots found.
        self.repos: dict[str, Repo] = {}
        # The last snapshots.
        self.last: list[Snapshot] = []
        # On the workstation: the shipment that these checkouts were made from.
        self._arrived = Shipment(0)
        # On the workstation, by place: commits at a cut whose history the laptop has. None if it has not said.
        self.whole: dict[str, list[str]] | None = None
        # If this is set, snapshots also look for commits made since then that no ref reaches.
        self.arrival_time: float | None = None
        # By place: the commits that were found so.
        self.unreferenced: dict[str, list[str]] = {}
        # By place: what jj showed at the last snapshots, in each repo that has it.
        self.changes: dict[str, jj.Changes] = {}
        # The places of nested repos that snapshots leave out.
        self.passed_over: set[str] = set()

    @classmethod
    def arrived(cls, root: Path, places: list[str], sent: Shipment) -> Checkouts:
        """Return the checkouts that were made from the shipment `sent`, with the worktrees linked to them since.

        Their snapshots read every file that arrived, whatever the ignore rules have become.
        """
        checkouts = cls({place: root / place for place in places if has_git_dir(root / place)})
        checkouts._arrived = sent
        for place, delta in sent.repos.items():
            if has_git_dir(root / place):
                repo = checkouts.repos[place] = Repo(root / place)
                head = delta["head"] if delta["head"] and present(repo.root, [delta["head"]]) else None
                checkouts.also[place] = list(restore(delta, repo.tree(head)).files)
                checkouts.roots[place] = repo.root
        for place, repo in checkouts.repos.items():
            if repo.git_dir != repo.common:
                continue
            for folder in worktrees.linked(repo):
                inside = folder.is_relative_to(root)
                checkouts.roots[str(folder.relative_to(root)) if inside else f"{place}-{folder.name}"] = folder
        return checkouts

    @property
    def is_returning(self) -> bool:
        """Return whether these checkouts were made from an earlier shipment."""
        return self._arrived.number > 0

    def snapshots(self, lenient: bool = False) -> list[Snapshot]:
        """Take a snapshot of every repo, nested ones too. A repo comes before those nested in it."""

        def take(place: str, root: Path) -> Snapshot:
            repo = self.repos.get(place) or Repo(root)
            checkout = repo.snapshot(self.also.get(place, ()), lenient)
            if self._leaving:
                filters.as_stored(repo, checkout)
            if repo.is_plain:
                self._trim_plain_folder(place, repo, checkout)
            elif jj.is_used(root):
                self._add_changes(place, repo, checkout)
            return place, repo, checkout

        self.changes = {}
        level = dict(self.roots)
        taken: dict[str, Snapshot] = {}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while level:
                snapshots = list(pool.map(take, level, level.values()))
                taken |= {place: (place, repo, checkout) for place, repo, checkout in snapshots}
                # Of a plain folder's repos, only those go out that were chosen. All come home.
                outer = [(place, repo) for place, repo, _ in snapshots if self.is_returning or not repo.is_plain]
                nested = {f"{place}/{name}": repo.root / name for place, repo in outer for name in repo.nested}
                level = {place: root for place, root in nested.items() if place not in {*taken, *self.passed_over}}
        self.repos = {place: taken[place][1] for place in sorted(taken)}
        self.last = [taken[place] for place in self.repos]
        if self._arrived.cuts:
            self._hide_old_commits()
        if self.arrival_time is not None:
            self._pin_unreferenced(self.arrival_time)
        return self.last

    def _trim_plain_folder(self, place: str, repo: Repo, checkout: Checkout) -> None:
        """Take out of a plain folder's snapshot what does not go out: its secrets, and the repos that stay."""
        if self._leaving:
            plain_secrets.withhold(repo, checkout)
        for name in [] if self.is_returning else repo.nested:
            if f"{place}/{name}" not in self.roots:
                checkout.files.pop(name, None)

    def _add_changes(self, place: str, repo: Repo, checkout: Checkout) -> None:
        """Add the commits that jj shows to the snapshot, so that they are packed too."""
        # jj runs no git filter, so its commits have the plain text of encrypted files.
        is_private = self._leaving and filters.secret(repo.root, repo.settings)
        self.changes[place] = jj.Changes() if is_private else jj.read(repo.root)
        checkout.pinned = checkout.pinned + self.changes[place].tips

    def _hide_old_commits(self) -> None:
        """Take what a cut held back out of the last snapshots. Whether or not it has come, it is not new work."""
        links = self.links()
        files_only = self.files_only()
        for place, repo, checkout in self.last:
            owner = links.get(place, place)
            cut = self._arrived.cut(owner)
            whole = cut.boundary if cut and self.whole is None else (self.whole or {}).get(owner, [])
            # A laptop that has lost the repo needs the old branches too.
            if cut and place not in files_only and (whole or self.whole is None):
                shallow.hide(cut, checkout, self.branches(place))
                ends = shallow.ends_beyond(repo.root, checkout.shallow.split(), whole)
                checkout.shallow = "".join(f"{id}\n" for id in ends)

    def _pin_unreferenced(self, since: float) -> None:
        """Add the commits that no ref reaches to the last snapshots, so that they are packed too."""
        links = self.links()
        self.unreferenced = {}
        known = [tip for delta in self._arrived.repos.values() for tip in outline(delta).tips]
        known += [tip for _, _, checkout in self.last for tip in checkout.tips]
        for place, repo, checkout in self.last:
            if place in links:
                continue
            family = [other for other in self.repos.values() if other.common == repo.common]
            if commits := unreferenced.find(family, known, since) + self._only_in_jj(place, repo, checkout):
                self.unreferenced[place] = commits
                checkout.pinned = checkout.pinned + commits

    def _only_in_jj(self, place: str, repo: Repo, checkout: Checkout) -> list[str]:
        """List the session's changes that only jj leads to. A working copy with no description is in the files."""
        changes = self.changes.get(place, jj.Changes())
        known = {*self._arrived.changes(place).tips, *checkout.refs.values(), checkout.head}
        new = [id for id in changes.tips if id not in known]
        return [id for id in new if id != changes.working_copy or jj.description(repo.root, id)]

    def files_only(self) -> list[str]:
        """List the places of the last snapshots whose git folder is an empty stand-in."""
        return [
            place for place, repo, checkout in self.last if (repo.git_dir / STAND_IN).exists() and not checkout.head
        ]

    def branches(self, place: str) -> set[str | None]:
        """Return the branches that the last snapshots found checked out in this repo and its linked worktrees."""
        return {checkout.branch for _, repo, checkout in self.last if repo.common == self.repos[place].common}

    def links(self) -> dict[str, str]:
        """Map each linked worktree of the last snapshots to the place that stands for its repo."""

        def rank(place: str) -> tuple[int, bool, int]:
            """The outermost stands for the repo, then a main checkout, then the first that was given."""
            repo = self.repos[place]
            depth = sum(place.startswith(f"{other}/") for other in self.repos)
            is_linked = repo.git_dir != repo.common
            return depth, is_linked, [*self.roots, place].index(place)

        owners = {self.repos[place].common: place for place in sorted(self.repos, key=rank, reverse=True)}
        return {place: owners[repo.common] for place, repo in self.repos.items() if owners[repo.common] != place}


class Packer:
    """Writes one handoff's shipments into their folder."""

    def __init__(self, shipments: ShipmentFolder, checkouts: Checkouts, known: Iterable[str] = ()) -> None:
        """Prepare to pack these checkouts. `known` are the hashes of bytes that the receiver has from elsewhere."""
        self.shipments = shipments
        self.checkouts = checkouts
        self._known = set(known)
        # Snapshots that `look` took for the next shipment.
        self._looked: list[Snapshot] = []
        # For each file of the history that was packed ahead: the name of that copy among the shipments.
        self._ahead: dict[str, str] = {}

    def look(self) -> None:
        """Read the checkouts for the next shipment, without waiting to hear what the receiver has."""
        self._looked = self.checkouts.snapshots(lenient=True)
        for _, repo, checkout in self._looked:
            repo.tree(checkout.head)

    def has_changed(self) -> bool:
        """Return whether the checkouts, as `look` last read them, differ from the last shipment."""
        last = self.shipments.manifests()[-1]
        self._apply_cuts(last, self._looked)
        if last.digests == {place: checkout.digest() for place, _, checkout in self._looked}:
            self._looked = []
        return bool(self._looked)

    def pack_ahead(self, history: Path, whole: bool = False) -> dict[str, Piece]:
        """Pack the larger files of an early export of the history, or the `whole` of it. Return where each is.

        Once they are sent, a shipment needs only what was appended to them.
        """
        earlier = set(self.shipments.folder.glob("0.*"))
        before = self._ahead
        self._ahead = {}
        pieces = {}
        for name, path in files.below(history).items():
            size = path.stat().st_size
            if size > (0 if whole else _AHEAD_ABOVE_BYTES):
                # A new worker does not know which copy is of which file.
                known = {self.shipments.path(before[name])} if name in before else set()
                candidates = earlier if size > _AHEAD_ABOVE_BYTES and not known else earlier & known
                start = self._grow(path, candidates)
                earlier.discard(start)
                self._ahead[name] = start.name
                pieces[name] = Piece(start.name, size)
            elif whole:
                pieces[name] = Piece("", 0)
        for unused in earlier:
            unused.unlink()
        return pieces

    def _grow(self, path: Path, candidates: set[Path]) -> Path:
        """Complete the candidate that this file begins with, or else copy the file. Return that copy."""
        # A file only grows, and no name comes twice: the receiver may have any part of an earlier one.
        fresh = self.shipments.path(f"0.{time.time_ns()}.ahead")
        start = next((each for each in candidates if each.stat().st_size and files.begins_with(path, each)), fresh)
        with open(path, "rb") as source, open(start, "ab", opener=files.private_opener) as copy:
            source.seek(copy.tell())
            shutil.copyfileobj(source, copy)
        return start

    def ahead_sizes(self) -> dict[str, int]:
        """Return the size of each file that `pack_ahead` wrote, by its name among the shipments."""
        return {start: self.shipments.path(start).stat().st_size for start in self._ahead.values()}

    def find_cuts(self, have: dict[str, list[str]], places: Container[str]) -> dict[str, tuple[shallow.Cut, int]]:
        """Return, for those of the places whose old commits could follow later, the cut and the least that it saves."""
        snapshots = self._looked or self.checkouts.snapshots(lenient=True)
        links = self.checkouts.links()
        found = {}
        for place, repo, checkout in snapshots:
            # jj would go on taking the cut for the start of the history.
            if place not in places or place in links or place in self.checkouts.changes:
                continue
            linked = [other for name, _, other in snapshots if links.get(name) == place]
            if cut := shallow.find(repo.root, [checkout, *linked], list(present(repo.root, have.get(place, [])))):
                found[place] = cut
        return found

    def pack_tip(self, have: dict[str, list[str]], cuts: dict[str, shallow.Cut]) -> Shipment:
        """Pack a first shipment that ends at these cuts. It replaces any that has been packed but has not arrived."""
        replaced = self.shipments.manifests()
        number = max([0, *self.shipments.numbers()]) + 1
        shipment = self.pack(have, first=Shipment(number, cuts={place: vars(cut) for place, cut in cuts.items()}))
        for earlier in replaced:
            self.shipments.drop(earlier.number)
        return shipment

    def _apply_cuts(self, shipment: Shipment, snapshots: list[Snapshot]) -> None:
        """Make each snapshot shallow, if the shipment has a cut for its repo."""
        links = self.checkouts.links() if shipment.cuts else {}
        for place, _, checkout in snapshots:
            if cut := shipment.cut(links.get(place, place)):
                shallow.apply(cut, checkout, self.checkouts.branches(place))

    def pack(self, have: dict[str, list[str]], history: Path | None = None, first: Shipment | None = None) -> Shipment:
        """Pack the next shipment, for a receiver that has the commits in `have`, by place.

        Every file is whole and as it was at one moment, or the packing starts again. With no `history` the agent is
        still at work, and files that keep changing are left for the last shipment. `first` gives the number and the
        cuts of a shipment that builds on no earlier one.
        """

        def attempt(failed_tries: int) -> Shipment:
            only_committed = not history and failed_tries > 0
            return self._pack(have, history, only_committed, first)

        try:
            return retry.despite(Changed, attempt, _TRIES, 0.02)
        except Changed as change:
            message = f"{change} keeps changing, so no whole copy of it can be made."
            raise Failure("files_changing", message, "Stop what writes to it, or have git ignore it.") from None

    def _pack(
        self, have: dict[str, list[str]], history: Path | None, only_committed: bool, first: Shipment | None
    ) -> Shipment:
        """Try once to pack the shipment. Raise `Changed` if a file changes as it is read."""
        earlier = [] if first else self.shipments.manifests()
        last = earlier[-1] if earlier else Shipment(0)
        shipment = Shipment(first.number, cuts=first.cuts) if first else Shipment(last.number + 1, cuts=last.cuts)
        self.shipments.drop(shipment.number)
        held = set() if first else set(self.shipments.holders())
        known = self._known | held
        needed = set[str]()
        # The last shipment is always read afresh.
        looked = [] if history else self._looked
        self._looked = []
        with open(self.shipments.path(f"{shipment.number}.blobs"), "wb", opener=files.private_opener) as blobs:
            snapshots = looked or self.checkouts.snapshots(lenient=only_committed)
            shipment.links = self.checkouts.links()
            shipment.unreferenced = self.checkouts.unreferenced
            shipment.files_only = self.checkouts.files_only()
            shipment.plain = [place for place, repo, _ in snapshots if repo.is_plain]
            shipment.jj = {place: vars(changes) for place, changes in self.checkouts.changes.items()}
            self._apply_cuts(shipment, snapshots)
            for place, repo, checkout in snapshots:
                if only_committed:
                    loose = dict(_not_in_git(dict(checkout.files), checkout.index))
                    checkout.files = {name: file for name, file in checkout.files.items() if name not in loose}
                    checkout.state = {}
                delta = shipment.repos[place] = shorten(checkout, repo.tree(checkout.head))
                shipment.digests[place] = checkout.digest()
                if self.checkouts.is_returning:
                    shipment.staying_settings[place] = config.staying(repo.settings)
                shipment.have[place] = sorted(present(repo.root, have.get(place, [])))
                sources = {repo.root / name: file for name, file in _not_in_git(delta["files"], checkout.index)}
                sources |= {repo.state_path(name): file for name, file in (checkout.state | checkout.lfs).items()}
                needed.update(map(hash_of, sources.values()))
                for name, content in repo.table_state.items():
                    if listed := sources.pop(repo.state_path(name), None):
                        _add_bytes(shipment, blobs, known, content, hash_of(listed))
                for path, file in sources.items():
                    _add(shipment, blobs, known, path, hash_of(file), repo.object_format)
            for place, repo, checkout in snapshots:
                self._pack_objects(shipment, place, repo, checkout, last)
            if history:
                for name, path in files.below(history).items():
                    self._pack_history(shipment, blobs, known, name, path)
        needed.update(shipment.history.values(), map(rest_of, shipment.history.values()))
        # A shipment without the uncommitted files says nothing about which of them are needed.
        shipment.dropped = [] if only_committed else sorted(held - needed)
        self.shipments.seal(shipment)
        erasing.erase_blobs(self.shipments, shipment)
        return shipment

    def _pack_history(self, shipment: Shipment, blobs: BinaryIO, known: set[str], name: str, path: Path) -> None:
        """Add one file of the history, or only its end if its start was sent ahead."""
        hash = shipment.history[name] = hashing.read(str(path), path.stat(), "sha1")
        if hash in known:
            return
        key = hash
        sent = 0
        start = self._ahead.get(name)
        if start and files.begins_with(path, self.shipments.path(start)):
            shipment.starts[name] = start
            key = rest_of(hash)
            sent = self.shipments.path(start).stat().st_size
        offset = blobs.tell()
        with open(path, "rb") as file:
            file.seek(sent)
            shutil.copyfileobj(file, blobs)
        shipment.blobs[key] = [offset, blobs.tell() - offset]
        known.add(hash)

    def _pack_objects(self, shipment: Shipment, place: str, repo: Repo, checkout: Checkout, last: Shipment) -> None:
        """Pack the objects that the last shipment did not have. The receiver may have erased those of earlier ones."""
        before = last.repos.get(place)
        sent_tips = set(outline(before).tips) if before else set()
        staged = staged_objects(shipment.repos[place]) - (staged_objects(before) if before else set())
        if before and _drops_objects(repo, before, checkout):
            shipment.dropped_objects.append(place)
        have = sent_tips.union(shipment.have[place])
        if owner := shipment.links.get(place):
            have.update(outline(shipment.repos[owner]).tips)
        wanted = {*checkout.tips, *present(repo.root, staged)} - have
        cut = shipment.cut(place)
        ends = present(repo.root, cut.boundary) if cut else {}
        if wanted:
            name = f"{shipment.number}.{len(shipment.packs)}.pack"
            with files.replacing(self.shipments.path(name)) as output:
                objects.pack(repo.root, sorted(wanted), present(repo.root, have), checkout.partial, output, ends)
            shipment.packs[name] = place


def _drops_objects(repo: Repo, before: CheckoutDelta, checkout: Checkout) -> bool:
    """Return whether a commit or a staged file of the earlier checkout `before` is no part of this one."""
    if staged := staged_objects(before):
        entries = (entry for entries in checkout.index.values() for entry in entries.split(";"))
        if staged.difference(entry.split()[2] for entry in entries):
            return True
    gone = set(outline(before).tips).difference(checkout.tips)
    if not gone:
        return False
    feed = revisions(gone, checkout.tips)
    return len(present(repo.root, gone)) < len(gone) or bool(git(repo.root, "rev-list", "-n1", "--stdin", feed=feed))


def _not_in_git(edits: dict[str, str | None], index: Listing) -> Iterator[tuple[str, str]]:
    """Yield the edited files whose bytes git does not have in the index."""
    for name, file in edits.items():
        entry = index.get(name, "")
        if file and file != FOLDER and not (entry.startswith("H ") and hash_of(file) in entry):
            yield name, file


def _add(shipment: Shipment, blobs: BinaryIO, known: set[str], path: Path, hash: str, algorithm: str) -> None:
    """Append a file's bytes to the shipment, unless the receiver has them."""
    if hash in known:
        return
    offset = blobs.tell()
    hashing.copy_settled(str(path), hash, algorithm, blobs.write)
    shipment.blobs[hash] = [offset, blobs.tell() - offset]
    known.add(hash)


def _add_bytes(shipment: Shipment, blobs: BinaryIO, known: set[str], content: bytes, hash: str) -> None:
    """Append bytes from memory to the shipment, unless the receiver has them."""
    if hash not in known:
        shipment.blobs[hash] = [blobs.tell(), len(content)]
        blobs.write(content)
        known.add(hash)
