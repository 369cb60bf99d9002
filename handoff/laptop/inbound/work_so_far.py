"""Copying a session's work as it is now. The session goes on, and the user's checkouts are left alone."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from handoff.core import messages, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.records import Summary
from handoff.git import backup, objects
from handoff.laptop.handoffs import shipments, wake
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.inbound import fetch
from handoff.shipment.backup_refs import Keeper
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.unpacker import Unpacker
from handoff.store import workstations
from handoff.system import dirs, files
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy

_VERSION = 1


@dataclass(frozen=True)
class Fetched:
    """Where `handoff fetch` has put the work."""

    # The copy of the session's first checkout. Those of the others lie around it.
    folder: Path
    # The same in each of the user's repos. None if the session has only plain folders.
    ref: str | None
    summary: Summary
    # Where the last copy went, if the user had changed it.
    moved: Path | None


@contextmanager
def copied(handoff: Handoff, root: Path | None = None) -> Iterator[tuple[Unpacker, Summary]]:
    """Yield the work, verified below `root` or in a temporary folder, and its summary."""
    if handoff.phase is not Phase.RUNNING:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and this needs one that is running."
        raise Failure("not_away", message, f"`handoff diff {handoff.id}` shows whatever work is there.")
    reporter = Reporter(handoff.id)
    workstation = workstations.choose(handoff.workstation)
    with wake.reach(workstation) as link, tempfile.TemporaryDirectory(dir=dirs.data()) as name:
        fetch.recover_sent(handoff, link, reporter)
        repos = fetch.own_repos(handoff)
        folder = Path(name).resolve()
        arriving = ShipmentFolder(folder / "in")
        packed = link.call(messages.Preview(handoff.id, fetch.known_commits(handoff, repos)))
        shipments.folder(handoff.id).given.record(packed.given)
        copy(RemoteFolder(link, handoff.id, packed.folder), LocalFolder(arriving), packed.files, reporter.bytes)
        destination = fetch.destination_at(handoff, arriving, root or folder / "work")
        fetch.make_repos(destination.unpacker, repos)
        destination.verify(1, with_history=False)
        yield destination.unpacker, packed.summary


def fetch_for_reading(handoff: Handoff) -> Fetched:
    """Bring the handoff's folder of fetched work up to date in place, and point a ref in each repo at that work."""
    root = dirs.fetched(handoff.id)
    lock = dirs.handoff(handoff.id) / "fetch.lock"
    with files.locked(lock), _edits_set_aside(handoff.id) as moved, copied(handoff, root) as (work, summary):
        refs = _point_refs(handoff, work)
        files.write(_record(handoff.id), json.dumps({"version": _VERSION, "files": _stamps(root)}))
    first = handoff.spec.worktrees[0].place
    return Fetched(root / first, refs.get(first) or next(iter(refs.values()), None), summary, moved)


@contextmanager
def _edits_set_aside(id: str) -> Iterator[Path | None]:
    """Yield where the last copy has been moved, if the user had changed it. If no new one comes, it is put back."""
    root = dirs.fetched(id)
    if not root.exists() or is_untouched(id):
        yield None
        return
    moved = root.rename(next(path for number in count(1) if not (path := Path(f"{root}-edited-{number}")).exists()))
    try:
        yield moved
    finally:
        if not root.exists():
            moved.rename(root)


def _point_refs(handoff: Handoff, work: Unpacker) -> dict[str, str]:
    """Give each of the user's repos a ref to its copy's commit, with uncommitted work on top. Return them by place."""
    shipment = work.shipments.shipment(1)
    keeper = Keeper(handoff.id, dirs.kept(handoff.id), shipment.links)
    refs = {}
    for place, mine in fetch.own_repos(handoff).items():
        if place in shipment.repos and not mine.is_plain:
            returned = work.repos[place]
            commit = backup.on_top(returned, work.target(shipment, place), f"handoff {handoff.id}")
            objects.link(returned.common, mine.common)
            refs[place] = keeper.ref(place, "fetched")
            backup.point(mine, {refs[place]: commit})
    return refs


def _record(id: str) -> Path:
    return dirs.fetched(id).with_suffix(".json")


def _stamps(root: Path) -> dict[str, list[int]]:
    """Return the size and time of each file below `root`. Of a git folder only the refs and their logs count."""
    found = {}
    for folder, inner, names in os.walk(root):
        if folder.endswith(".git"):
            # An editor's `git status` writes the index.
            inner[:] = {"refs", "logs"}.intersection(inner)
            continue
        for name in names:
            status = os.lstat(f"{folder}/{name}")
            found[os.path.relpath(f"{folder}/{name}", root)] = [status.st_size, status.st_mtime_ns]
    return found


def is_untouched(id: str) -> bool:
    """Return whether the folder of fetched work is as the last fetch left it, and so holds nothing of the user's."""
    with suppress(OSError, ValueError):
        stored = json.loads(_record(id).read_bytes())
        return bool(stored["version"] == _VERSION and stored["files"] == _stamps(dirs.fetched(id)))
    return False


def remove(handoff: Handoff) -> None:
    """Delete the folder of fetched work once the work has come home, unless the user has changed it."""
    if is_untouched(handoff.id):
        shutil.rmtree(dirs.fetched(handoff.id), ignore_errors=True)
        _record(handoff.id).unlink()
