"""Turning a shipment into repos of their own, and proving from the disk that they match it."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.text import some
from handoff.git import apply, hashing, objects, plain, worktrees
from handoff.git.checkout import Checkout, changes, hash_of, outline, restore
from handoff.git.snapshot import Repo
from handoff.git.writer import Source, Writer
from handoff.shipment import erasing
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.system import dirs


def init_repo(root: Path, place: str, object_format: str, seed: Path | None = None) -> Path:
    """Make a repo at this place unless there is one, and return its folder.

    It is given the objects of the git folder `seed`.
    """
    folder = Writer(dirs.private(root)).folder(place)
    if not (folder / ".git/objects/info").is_dir() or not (folder / ".git/hooks").is_dir():
        apply.create(folder, object_format)
    if seed:
        objects.link(seed, folder / ".git")
    return folder


class Unpacker:
    """Turns one handoff's shipments into repos below one folder."""

    def __init__(self, shipments: ShipmentFolder, root: Path, also_from: ShipmentFolder | None = None) -> None:
        """Unpack below `root`. `also_from` has the shipments that this machine sent, whose bytes do not come back."""
        self.shipments = shipments
        self.root = root
        self._also_from = also_from
        self.repos: dict[str, Repo] = {}
        # The name in its repo of each pack that has been added.
        self._loaded: dict[str, str] = {}
        # The last shipment whose dropped bytes are erased.
        self._erased_through = 0

    def contents(self, number: int) -> dict[str, Source]:
        """Return the source of every file's bytes, by hash, up to this shipment."""
        own = self._also_from.contents() | self._also_from.given.contents() if self._also_from else {}
        return own | self.shipments.contents(number)

    def unpack(self, number: int) -> None:
        """Make the repos match the shipment with this number. Raise unless reading them back proves that they do."""
        manifests = self.shipments.manifests(number)
        contents = self.contents(number)
        shipment = manifests[-1]
        for place in {place for earlier in manifests for place in earlier.repos} - set(shipment.repos):
            # A nested repo that the sender has since deleted.
            if (self.root / place / ".git").exists():
                shutil.rmtree(Writer(self.root).folder(place))
            self.repos.pop(place, None)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for places in shipment.levels():
                list(pool.map(lambda place: self._unpack_repo(place, manifests, contents), places))
        self._erase_unneeded(manifests)

    def _erase_unneeded(self, manifests: list[Shipment]) -> None:
        """Erase what earlier shipments brought and the last does not need."""
        last = manifests[-1]
        for shipment in manifests:
            if shipment.number > self._erased_through:
                erasing.erase_blobs(self.shipments, shipment)
        if len(manifests) > 1:
            for place in last.repos.keys() - last.links.keys():
                erasing.erase_objects(self.shipments, manifests, place, self.repos[place], self._loaded)
        for shipment in manifests:
            for name, place in shipment.packs.items():
                if place not in last.repos and not erasing.is_erased(self.shipments.path(name)):
                    erasing.erase_file(self.shipments.path(name))
        self._erased_through = last.number

    def target(self, shipment: Shipment, place: str) -> Checkout:
        """Return what the checkout at this place must be, according to the shipment."""
        delta = shipment.repos[place]
        return restore(delta, self.repos[place].tree(delta["head"]))

    def _attached(self, place: str, owner: str) -> Path:
        """Make the place a linked worktree of the repo at the place `owner`, and return its folder."""
        folder = Writer(self.root).folder(place)
        if not (folder / ".git").exists():
            worktrees.attach(folder, Writer(self.root).folder(owner), worktrees.label(place))
        return folder

    def _made(self, shipment: Shipment, place: str) -> Path:
        """Make the place a linked worktree, a plain folder or a repo, as the shipment says, and return its folder."""
        if owner := shipment.links.get(place):
            return self._attached(place, owner)
        if place not in shipment.plain:
            return init_repo(self.root, place, shipment.repos[place]["object_format"])
        folder = Writer(dirs.private(self.root)).folder(place)
        plain.create_for_copy(self.root, place)
        return folder

    def _unpack_repo(self, place: str, manifests: list[Shipment], contents: dict[str, Source]) -> None:
        """Add one repo's objects, write what differs, and compare a snapshot of it with the sender's digest."""
        shipment = manifests[-1]
        delta = manifests[-1].repos[place]
        owner = shipment.links.get(place)
        folder = self._made(shipment, place)
        repo = self.repos[place] = self.repos.get(place) or Repo(folder)
        apply.clear_locks(repo)
        outlined = outline(delta)
        if not owner:
            apply.configure(repo, outlined)
        packs = [name for sent in manifests for name, owner in sent.packs.items() if owner == place]
        packs = [
            name for name in packs if name not in self._loaded and not erasing.is_erased(self.shipments.path(name))
        ]
        if packs:
            loaded = {name: objects.unpack(folder, self.shipments.path(name), outlined.partial) for name in packs}
            objects.require_connected(folder, outlined.tips, shipment.have[place], outlined.partial)
            self._loaded.update(loaded)
        elif outlined.head:
            # A standby's objects came hours ago, and `target` may have this tree from memory.
            objects.require_connected(folder, [f"{outlined.head}^{{tree}}"], [], outlined.partial)
        target = self.target(shipment, place)
        is_first_shipment = len(manifests) == 1
        is_empty = not (repo.git_dir / "index").exists()
        if is_first_shipment and is_empty and not owner and not repo.is_plain:
            apply.make_match(repo, apply.check_out(repo, target), target, contents.get)
        earlier = [name for sent in manifests[:-1] for name in sent.repos.get(place, {}).get("files", ())]
        on_disk = repo.snapshot([*earlier, *target.files])
        if on_disk.differences(target) or (on_disk.files, on_disk.lfs) != (target.files, target.lfs):
            apply.forget_sizes(repo, on_disk.index, changes(on_disk.files, target.files))
            apply.make_match(repo, on_disk, target, contents.get)
            on_disk = repo.snapshot(target.files)
        # What comes home is mostly only read from, and then deleted.
        if (is_first_shipment or is_empty) and not self._also_from:
            apply.refresh_index(repo)
        if on_disk.digest() != shipment.digests[place]:
            raise _mismatch(
                f"{folder} differs from the original in {some(on_disk.differences(target)) or 'its listing'}"
            )
        for name, file in target.lfs.items():
            _require_hash(repo.state_path(name), hash_of(file), repo.object_format)

    def history(self, number: int, folder: Path) -> None:
        """Write the shipment's history files into the folder, in place of what it holds, and verify each."""
        shutil.rmtree(folder, ignore_errors=True)
        writer = Writer(dirs.private(folder))
        contents = self.contents(number)
        for name, hash in self.shipments.shipment(number).history.items():
            writer.write(name, f"100600 {hash}", contents[hash])
            _require_hash(folder / name, hash, "sha1")


def _require_hash(path: Path, hash: str, algorithm: str) -> None:
    if not path.exists() or hashing.read(str(path), path.stat(), algorithm) != hash:
        raise _mismatch(f"{path} differs from the original")


def _mismatch(what: str) -> Failure:
    return Failure(
        "verify_failed", f"The copy is not exact: {what}.", "Nothing was lost. Check that disk, then try again."
    )
