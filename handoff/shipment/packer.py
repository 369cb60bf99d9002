"""Packing checkouts and history into a shipment that holds only what the receiver lacks."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from handoff.core.errors import Failure
from handoff.git import filters, hashing, objects, worktrees
from handoff.git.checkout import FOLDER, GITLINK, Checkout, Listing, hash_of, outline, restore, shorten
from handoff.git.hashing import Changed
from handoff.git.run import present
from handoff.git.snapshot import Repo
from handoff.shipment.folder import Shipment, ShipmentFolder, rest_of
from handoff.system import files, retry

# With the place and the repo that it is of.
Snapshot = tuple[str, Repo, Checkout]
_TRIES = 8
_AHEAD_ABOVE_BYTES = 16_000


class Checkouts:
    """A handoff's repos on this disk, by place, with those nested in them."""

    def __init__(self, roots: dict[str, Path], also: dict[str, list[str]] | None = None, leaving: bool = False) -> None:
        """If they are `leaving` the laptop, a file that git encrypts is seen as git has stored it."""
        self.roots, self.also, self._leaving = roots, also or {}, leaving
        self.repos: dict[str, Repo] = {}
        self.last: list[Snapshot] = []

    @classmethod
    def arrived(cls, root: Path, places: list[str], sent: Shipment) -> Checkouts:
        """What has become of a shipment's repos, with the worktrees that were linked to them since.

        They keep an eye on every file that arrived, whatever the ignore rules have become.
        """
        found = cls({place: root / place for place in places if (root / place / ".git").exists()})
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

    def snapshots(self, lenient: bool = False) -> list[Snapshot]:
        """A repo comes before those nested in it."""

        def take(place: str, root: Path) -> Snapshot:
            repo = self.repos.get(place) or Repo(root)
            checkout = repo.snapshot(self.also.get(place, ()), lenient)
            if self._leaving:
                filters.as_stored(repo.root, checkout)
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
        return self.last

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

    def pack_ahead(self, history: Path) -> None:
        """The larger files of an early export. Once they are sent, a shipment needs only what was appended to them."""
        for leftover in self.shipments.folder.glob("0.*"):
            leftover.unlink()
        self._ahead = {}
        for name, path in files.below(history).items():
            if path.stat().st_size > _AHEAD_ABOVE_BYTES:
                start = f"0.{len(self._ahead)}.ahead"
                shutil.copyfile(path, self.shipments.path(start))
                self.shipments.path(start).chmod(0o600)
                self._ahead[name] = start

    def ahead_sizes(self) -> dict[str, int]:
        return {start: self.shipments.path(start).stat().st_size for start in self._ahead.values()}

    def pack(self, have: dict[str, list[str]], history: Path | None = None) -> Shipment:
        """Every file is whole and as it was at one moment, or the packing starts again.

        With no history the agent is still at work, and what will not keep still is left for the last shipment.
        """
        try:
            return retry.despite(
                Changed, lambda tried: self._pack(have, history, not history and tried > 0), _TRIES, 0.02
            )
        except Changed as change:
            message = f"{change} keeps changing, so no whole copy of it can be made."
            raise Failure("files_changing", message, "Stop what writes to it, or have git ignore it.") from None

    def _pack(self, have: dict[str, list[str]], history: Path | None, only_committed: bool) -> Shipment:
        earlier = self.shipments.manifests()
        shipment = Shipment(len(earlier) + 1)
        for leftover in self.shipments.folder.glob(f"{shipment.number}.*"):
            leftover.unlink()
        known = self._known.union(*(sent.blobs for sent in earlier))
        looked, self._looked = [] if history else self._looked, []
        with open(self.shipments.path(f"{shipment.number}.blobs"), "wb", opener=files.private_opener) as blobs:
            snapshots = looked or self.checkouts.snapshots(lenient=only_committed)
            shipment.links = self.checkouts.links()
            for place, repo, checkout in snapshots:
                if only_committed:
                    loose = dict(_not_in_git(dict(checkout.files), checkout.index))
                    checkout.files = {name: file for name, file in checkout.files.items() if name not in loose}
                    checkout.state = {}
                short = shipment.repos[place] = shorten(checkout, repo.tree(checkout.head))
                shipment.digests[place] = checkout.digest()
                shipment.have[place] = sorted(present(repo.root, have.get(place, [])))
                sources = {repo.root / name: file for name, file in _not_in_git(short["files"], checkout.index)}
                sources |= {repo.state_path(name): file for name, file in (checkout.state | checkout.lfs).items()}
                for path, file in sources.items():
                    _add(shipment, blobs, known, path, hash_of(file), repo.object_format)
            for place, repo, checkout in snapshots:
                self._pack_objects(shipment, place, repo, checkout, earlier)
            for name, path in files.below(history).items() if history else []:
                self._pack_history(shipment, blobs, known, name, path)
        self.shipments.seal(shipment)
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

    def _pack_objects(
        self, shipment: Shipment, place: str, repo: Repo, checkout: Checkout, earlier: list[Shipment]
    ) -> None:
        before = [sent.repos[place] for sent in earlier if place in sent.repos]
        sent_tips = {tip for short in before for tip in outline(short).tips}
        staged = _staged(shipment.repos[place]).difference(*map(_staged, before))
        have = sent_tips.union(shipment.have[place])
        if owner := shipment.links.get(place):
            have.update(outline(shipment.repos[owner]).tips)
        wanted = {*checkout.tips, *present(repo.root, staged)} - have
        if wanted:
            name = f"{shipment.number}.{len(shipment.packs)}.pack"
            with files.replacing(self.shipments.path(name)) as output:
                objects.pack(repo.root, sorted(wanted), present(repo.root, have), checkout.partial, output)
            shipment.packs[name] = place


def _staged(short: dict[str, Listing]) -> set[str]:
    entries = [entry.split() for entries in short["index"].values() if entries for entry in entries.split(";")]
    return {id for _, mode, id, _ in entries if mode != GITLINK}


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
