"""Packing checkouts and history into a shipment that holds only what the receiver lacks."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from handoff.core.errors import Failure
from handoff.git import config, filters, hashing, objects, shallow, unreferenced, worktrees
from handoff.git.checkout import FOLDER, Checkout, Listing, hash_of, outline, restore, shorten, staged_objects
from handoff.git.hashing import Changed
from handoff.git.run import git, present, revisions
from handoff.git.snapshot import Repo
from handoff.shipment import erasing
from handoff.shipment.folder import Shipment, ShipmentFolder, rest_of
from handoff.system import files, retry

# With the place and the repo that it is of.
Snapshot = tuple[str, Repo, Checkout]
# The file that marks an empty git folder which stands in for one that the session deleted or broke.
STAND_IN = "handoff-stand-in"
_TRIES = 8
_AHEAD_ABOVE_BYTES = 16_000


class Checkouts:
    """A handoff's repos on this disk, by place, with those nested in them."""

    def __init__(self, roots: dict[str, Path], leaving: bool = False) -> None:
        """If they are `leaving` the laptop, a file that git encrypts is seen as git has stored it."""
        self.roots, self._leaving = roots, leaving
        self.also: dict[str, list[str]] = {}
        self.repos: dict[str, Repo] = {}
        self.last: list[Snapshot] = []
        # On the workstation: what has arrived, and by place the commits whose history the laptop has.
        self._arrived = Shipment(0)
        self.whole: dict[str, list[str]] = {}
        # Given the time of the arrival, snapshots also find the commits made since that no ref reaches, by place.
        self.arrival_time: float | None = None
        self.unreferenced: dict[str, list[str]] = {}

    @classmethod
    def arrived(cls, root: Path, places: list[str], sent: Shipment) -> Checkouts:
        """What has become of a shipment's repos, with the worktrees that were linked to them since.

        They keep an eye on every file that arrived, whatever the ignore rules have become.
        """
        found = cls({place: root / place for place in places if (root / place / ".git").exists()})
        found._arrived = sent
        for place, short in sent.repos.items():
            if (root / place / ".git").exists():
                repo = found.repos[place] = Repo(root / place)
                head = short["head"] if short["head"] and present(repo.root, [short["head"]]) else None
                found.also[place] = list(restore(short, repo.tree(head)).files)
                found.roots[place] = repo.root
        for place, repo in found.repos.items():
            for folder in worktrees.linked(repo) if repo.git_dir == repo.common else []:
                inside = folder.is_relative_to(root)
                found.roots[str(folder.relative_to(root)) if inside else f"{place}-{folder.name}"] = folder
        return found

    @property
    def is_returning(self) -> bool:
        """Whether these are what has become of an earlier shipment."""
        return self._arrived.number > 0

    def snapshots(self, lenient: bool = False) -> list[Snapshot]:
        """A repo comes before those nested in it."""

        def take(place: str, root: Path) -> Snapshot:
            repo = self.repos.get(place) or Repo(root)
            checkout = repo.snapshot(self.also.get(place, ()), lenient)
            if self._leaving:
                filters.as_stored(repo, checkout)
            return place, repo, checkout

        level = dict(self.roots)
        taken: dict[str, Snapshot] = {}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while level:
                found = list(pool.map(take, level, level.values()))
                taken |= {each[0]: each for each in found}
                nested = {f"{place}/{name}": repo.root / name for place, repo, _ in found for name in repo.nested}
                level = {place: root for place, root in nested.items() if place not in taken}
        self.repos = {place: taken[place][1] for place in sorted(taken)}
        self.last = [taken[place] for place in self.repos]
        for place, _, checkout in self.last if self._arrived.cuts else []:
            # Whether or not the old commits have come, they and their refs are no work of the session's.
            if place not in self.files_only() and (cut := self._arrived.cut(owner := self.links().get(place, place))):
                shallow.hide(cut, checkout, self.branches(place))
                ends = [id for id in checkout.shallow.split() if id not in self.whole.get(owner, ())]
                checkout.shallow = "".join(f"{id}\n" for id in ends)
        if self.arrival_time is not None:
            self._pin_unreferenced(self.arrival_time)
        return self.last

    def _pin_unreferenced(self, since: float) -> None:
        """Add the commits that no ref reaches to the last snapshots, so that they are packed too."""
        links, self.unreferenced = self.links(), {}
        known = [tip for short in self._arrived.repos.values() for tip in outline(short).tips]
        known += [tip for _, _, checkout in self.last for tip in checkout.tips]
        for place, repo, checkout in (each for each in self.last if each[0] not in links):
            family = [other for other in self.repos.values() if other.common == repo.common]
            if found := unreferenced.find(family, known, since):
                self.unreferenced[place] = found
                checkout.pinned = checkout.pinned + found

    def files_only(self) -> list[str]:
        """List the places of the last snapshots whose git folder is an empty stand-in."""
        return [
            place for place, repo, checkout in self.last if (repo.git_dir / STAND_IN).exists() and not checkout.head
        ]

    def branches(self, place: str) -> set[str | None]:
        """Of the last snapshots: those that are checked out in this repo and its linked worktrees."""
        return {checkout.branch for _, repo, checkout in self.last if repo.common == self.repos[place].common}

    def links(self) -> dict[str, str]:
        """Of the last snapshots: worktrees of one repo, each with the place of the one that stands for the repo."""

        def rank(place: str) -> tuple[int, bool, int]:
            repo, roots = self.repos[place], [*self.roots, place]
            return sum(place.startswith(f"{up}/") for up in self.repos), repo.git_dir != repo.common, roots.index(place)

        owners = {self.repos[place].common: place for place in sorted(self.repos, key=rank, reverse=True)}
        return {place: owners[repo.common] for place, repo in self.repos.items() if owners[repo.common] != place}


class Packer:
    def __init__(self, shipments: ShipmentFolder, checkouts: Checkouts, known: Iterable[str] = ()) -> None:
        """`known` are hashes of bytes that the receiver has from elsewhere."""
        self.shipments, self.checkouts, self._known = shipments, checkouts, set(known)
        self._looked: list[Snapshot] = []
        self._ahead: dict[str, str] = {}

    def look(self) -> None:
        """Read the checkouts for the first shipment, without waiting to hear what the receiver has."""
        self._looked = self.checkouts.snapshots(lenient=True)
        for _, repo, checkout in self._looked:
            repo.tree(checkout.head)

    def has_changed(self) -> bool:
        """Whether the last look found the checkouts other than the last shipment has them."""
        last = self.shipments.manifests()[-1]
        self._apply_cuts(last, self._looked)
        if last.digests == {place: checkout.digest() for place, _, checkout in self._looked}:
            self._looked = []
        return bool(self._looked)

    def pack_ahead(self, history: Path) -> None:
        """The larger files of an early export. Once they are sent, a shipment needs only what was appended to them."""
        earlier, self._ahead = set(self.shipments.folder.glob("0.*")), {}
        for name, path in files.below(history).items():
            if path.stat().st_size > _AHEAD_ABOVE_BYTES:
                # A file only grows, and no name comes twice: the receiver may have any part of an earlier one.
                fresh = self.shipments.path(f"0.{time.time_ns()}.ahead")
                start = next((each for each in earlier if each.stat().st_size and files.begins_with(path, each)), fresh)
                earlier.discard(start)
                with open(path, "rb") as source, open(start, "ab", opener=files.private_opener) as copy:
                    source.seek(copy.tell())
                    shutil.copyfileobj(source, copy)
                self._ahead[name] = start.name
        for unused in earlier:
            unused.unlink()

    def ahead_sizes(self) -> dict[str, int]:
        return {start: self.shipments.path(start).stat().st_size for start in self._ahead.values()}

    def pack_tip(self, have: dict[str, list[str]]) -> Shipment:
        """A first shipment without old commits. It takes the place of any that has been packed, but has not arrived."""
        snapshots, links, cuts = self._looked or self.checkouts.snapshots(True), self.checkouts.links(), {}
        for place, repo, checkout in (each for each in snapshots if each[0] not in links):
            linked = [other for name, _, other in snapshots if links.get(name) == place]
            if cut := shallow.find(repo.root, [checkout, *linked], list(present(repo.root, have.get(place, [])))):
                cuts[place] = vars(cut)
        replaced = self.shipments.manifests()
        if replaced and not cuts:
            return replaced[-1]
        shipment = self.pack(have, first=Shipment(max([0, *self.shipments.numbers()]) + 1, cuts=cuts))
        for earlier in replaced:
            self.shipments.drop(earlier.number)
        return shipment

    def _apply_cuts(self, shipment: Shipment, snapshots: list[Snapshot]) -> None:
        links = self.checkouts.links() if shipment.cuts else {}
        for place, _, checkout in snapshots:
            if cut := shipment.cut(links.get(place, place)):
                shallow.apply(cut, checkout, self.checkouts.branches(place))

    def pack(self, have: dict[str, list[str]], history: Path | None = None, first: Shipment | None = None) -> Shipment:
        """Every file is whole and as it was at one moment, or the packing starts again.

        With no history the agent is still at work, and what will not keep still is left for the last shipment.
        """
        try:
            return retry.despite(
                Changed, lambda tried: self._pack(have, history, not history and tried > 0, first), _TRIES, 0.02
            )
        except Changed as change:
            message = f"{change} keeps changing, so no whole copy of it can be made."
            raise Failure("files_changing", message, "Stop what writes to it, or have git ignore it.") from None

    def _pack(
        self, have: dict[str, list[str]], history: Path | None, only_committed: bool, first: Shipment | None
    ) -> Shipment:
        earlier = [] if first else self.shipments.manifests()
        last = earlier[-1] if earlier else Shipment(0)
        shipment = Shipment(first.number, cuts=first.cuts) if first else Shipment(last.number + 1, cuts=last.cuts)
        self.shipments.drop(shipment.number)
        held = set() if first else set(self.shipments.holders())
        known, needed = self._known | held, set[str]()
        looked, self._looked = [] if history else self._looked, []
        with open(self.shipments.path(f"{shipment.number}.blobs"), "wb", opener=files.private_opener) as blobs:
            snapshots = looked or self.checkouts.snapshots(lenient=only_committed)
            shipment.links = self.checkouts.links()
            shipment.unreferenced, shipment.files_only = self.checkouts.unreferenced, self.checkouts.files_only()
            self._apply_cuts(shipment, snapshots)
            for place, repo, checkout in snapshots:
                if only_committed:
                    loose = dict(_not_in_git(dict(checkout.files), checkout.index))
                    checkout.files = {name: file for name, file in checkout.files.items() if name not in loose}
                    checkout.state = {}
                short = shipment.repos[place] = shorten(checkout, repo.tree(checkout.head))
                shipment.digests[place] = checkout.digest()
                if self.checkouts.is_returning:
                    shipment.staying_settings[place] = config.staying(repo.settings)
                shipment.have[place] = sorted(present(repo.root, have.get(place, [])))
                sources = {repo.root / name: file for name, file in _not_in_git(short["files"], checkout.index)}
                sources |= {repo.state_path(name): file for name, file in (checkout.state | checkout.lfs).items()}
                needed.update(map(hash_of, sources.values()))
                for name, content in repo.table_state.items():
                    if listed := sources.pop(repo.state_path(name), None):
                        _add_bytes(shipment, blobs, known, content, hash_of(listed))
                for path, file in sources.items():
                    _add(shipment, blobs, known, path, hash_of(file), repo.object_format)
            for place, repo, checkout in snapshots:
                self._pack_objects(shipment, place, repo, checkout, last)
            for name, path in files.below(history).items() if history else []:
                self._pack_history(shipment, blobs, known, name, path)
        needed.update(shipment.history.values(), map(rest_of, shipment.history.values()))
        # A shipment without the uncommitted files says nothing about which of them are needed.
        shipment.dropped = [] if only_committed else sorted(held - needed)
        self.shipments.seal(shipment)
        erasing.erase_blobs(self.shipments, shipment)
        return shipment

    def _pack_history(self, shipment: Shipment, blobs: BinaryIO, known: set[str], name: str, path: Path) -> None:
        hash = shipment.history[name] = hashing.read(str(path), path.stat(), "sha1")
        if hash in known:
            return
        key, sent, start = hash, 0, self._ahead.get(name)
        if start and files.begins_with(path, self.shipments.path(start)):
            shipment.starts[name] = start
            key, sent = rest_of(hash), self.shipments.path(start).stat().st_size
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
        ends = present(repo.root, cut.boundary) if (cut := shipment.cut(place)) else {}
        if wanted:
            name = f"{shipment.number}.{len(shipment.packs)}.pack"
            with files.replacing(self.shipments.path(name)) as output:
                objects.pack(repo.root, sorted(wanted), present(repo.root, have), checkout.partial, output, ends)
            shipment.packs[name] = place


def _drops_objects(repo: Repo, before: dict[str, Any], checkout: Checkout) -> bool:
    """Return whether a commit or a staged file of the short checkout `before` is no part of this checkout."""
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
    for name, file in edits.items():
        entry = index.get(name, "")
        if file and file != FOLDER and not (entry.startswith("H ") and hash_of(file) in entry):
            yield name, file


def _add(shipment: Shipment, blobs: BinaryIO, known: set[str], path: Path, hash: str, algorithm: str) -> None:
    if hash in known:
        return
    offset = blobs.tell()
    hashing.copy_settled(str(path), hash, algorithm, blobs.write)
    shipment.blobs[hash] = [offset, blobs.tell() - offset]
    known.add(hash)


def _add_bytes(shipment: Shipment, blobs: BinaryIO, known: set[str], content: bytes, hash: str) -> None:
    if hash not in known:
        shipment.blobs[hash] = [blobs.tell(), len(content)]
        blobs.write(content)
        known.add(hash)
