"""Erasing what earlier shipments brought and the newest does not need, such as a file that has since been ignored.

A shipment's files keep their sizes, by which the sender knows what has arrived. So erased bytes become zeros.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from handoff.git import objects
from handoff.git.checkout import outline, staged_objects
from handoff.git.hashing import CHUNK
from handoff.git.run import present
from handoff.git.snapshot import Repo
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.system import files

# In a git folder: the packs that came with shipments, and up to which shipment they hold nothing unneeded.
_PACK_LIST = "handoff-packs.json"
VERSION = 1


def is_erased(pack: Path) -> bool:
    """Return whether a shipment's pack has been erased."""
    with open(pack, "rb") as file:
        return file.read(4) == bytes(4)


def erase_file(path: Path) -> None:
    """Replace the file by one of the same size that takes no room."""
    size = path.stat().st_size
    with files.replacing(path) as file:
        file.truncate(size)


def erase_blobs(shipments: ShipmentFolder, shipment: Shipment) -> None:
    """Erase the bytes that this shipment has dropped from the earlier ones."""
    if not shipment.dropped:
        return
    holders = shipments.holders(shipment.number - 1)
    dropped = set(shipment.dropped)
    still_needed = {number for hash, number in holders.items() if hash not in dropped}
    for number in {holders[hash] for hash in dropped & holders.keys()}:
        path = shipments.path(f"{number}.blobs")
        blobs = shipments.shipment(number).blobs
        if number not in still_needed:
            erase_file(path)
            continue
        with open(path, "r+b") as file:
            for offset, size in (blobs[hash] for hash in dropped if holders.get(hash) == number):
                file.seek(offset)
                for start in range(0, size, CHUNK):
                    file.write(bytes(min(CHUNK, size - start)))


def erase_objects(
    shipments: ShipmentFolder, manifests: list[Shipment], place: str, repo: Repo, loaded: dict[str, str]
) -> None:
    """Replace the packs that a repo has received by one with only the objects that the last shipment needs.

    `loaded` has the name in the repo of each pack that is not erased. Nothing is done unless an object was dropped.
    """
    last = manifests[-1]
    pack_list = repo.common / _PACK_LIST
    listed: dict[str, Any] = json.loads(pack_list.read_bytes()) if pack_list.exists() else {"through": 0, "packs": []}
    family = [other for other in last.repos if last.links.get(other, other) == place]
    if not any(
        set(family) & set(manifest.dropped_objects) for manifest in manifests if manifest.number > listed["through"]
    ):
        return
    wanted = {tip for other in family for tip in outline(last.repos[other]).tips}
    wanted.update(present(repo.root, {id for other in family for id in staged_objects(last.repos[other])}))
    seeded = present(repo.root, last.have[place])
    new_pack = objects.repack(repo.root, repo.common, wanted, seeded, outline(last.repos[place]).partial)

    received = [
        name for manifest in manifests for name, owner in manifest.packs.items() if owner in family and name in loaded
    ]
    old_packs = {*listed["packs"], *(loaded[name] for name in received)} - {new_pack}
    # Listed before their shipments are erased, so that the next run finds them if this one is cut.
    files.write(pack_list, json.dumps(listed | {"version": VERSION, "packs": [*old_packs, new_pack]}))
    for name in received:
        erase_file(shipments.path(name))
    _forget_reflogs(repo.common)
    for pack in old_packs:
        objects.remove_pack(repo.common, pack)
    files.write(pack_list, json.dumps({"version": VERSION, "through": last.number, "packs": [new_pack]}))


def _forget_reflogs(common: Path) -> None:
    """Delete the reflogs, which name the commits of earlier shipments. The stash's is its list, and stays."""
    for log in [*common.glob("logs/HEAD"), *common.glob("worktrees/*/logs/HEAD")]:
        log.unlink()
    for folder in common.glob("logs/refs/*"):
        if folder.is_dir():
            shutil.rmtree(folder)
