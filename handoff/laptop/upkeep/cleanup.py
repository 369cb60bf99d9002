"""Freeing what finished handoffs have left. The workstations go first: what they keep decides what the laptop must."""

from __future__ import annotations

import filecmp
import os
import shutil
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.messages import GcItem
from handoff.core.phases import OVER, Phase
from handoff.core.text import some
from handoff.laptop.handoffs import pending, shipments, wake, workers
from handoff.laptop.upkeep import old_refs
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, files


def collect(
    journal: LaptopJournal, dry_run: bool, only: Handoff | None = None, force: bool = False
) -> dict[str, list[GcItem] | Failure]:
    """Free what is spare on every machine. Return, by machine, what goes and stays, or why it could not be asked."""
    found: dict[str, list[GcItem] | Failure] = {}
    over = [handoff for handoff in _over(journal) if only is None or handoff.id == only.id]
    # A later `back` compares the work with what was sent, so that is kept while the workstation has the work.
    still_there = {each.id for each in over if each.granted and each.workstation not in workstations.enrolled()}
    for name, workstation in workstations.enrolled().items():
        if only and only.workstation != name:
            continue
        theirs = _attempts(over, name)
        try:
            with wake.reach(workstation) as link:
                pending.settle(journal, link)
                found[name] = items = link.call(messages.Collect(theirs, dry_run, only.id if only else "", force))
            still_there |= {item.id for item in items if item.kept}
        except Failure as failure:
            found[name] = failure
            still_there |= set(theirs)
    here = [item for handoff in over for item in _collect_here(handoff, handoff.id in still_there, dry_run)]
    to_come = [handoff for handoff in journal.all() if _may_yet_be_applied(handoff, still_there)]
    found["laptop"] = here + old_refs.collect([each for each in over if each not in to_come], to_come, dry_run)
    if not dry_run:
        for agent in registry.agents():
            presence.prune(agent.name)
    return found


def _over(journal: LaptopJournal) -> list[Handoff]:
    """List the handoffs that are over, and whose worker has ended."""
    return [handoff for handoff in journal.all() if handoff.phase in OVER and not workers.has_worker(handoff.id)]


def _is_waiting(handoff: Handoff) -> bool:
    """Return whether the work lies beside the checkouts, so that `back` can try again to put it in them."""
    result = handoff.back.result
    return bool(result and result.overlaps and not result.rejoined) and dirs.returned(handoff.id).exists()


def _may_yet_be_applied(handoff: Handoff, still_there: set[str]) -> bool:
    """Return whether a later `back` may bring this handoff's work into the checkouts."""
    if handoff.phase is Phase.ENDED:
        return handoff.granted and handoff.id in still_there
    return _is_waiting(handoff) if handoff.phase is Phase.RETURNED else handoff.phase is not Phase.STANDBY


def _attempts(over: list[Handoff], workstation: str) -> dict[str, int]:
    """Return the attempt that brought each of its handoffs home, or zero for one whose work did not come."""
    return {
        handoff.id: handoff.back.attempt if handoff.phase is Phase.RETURNED else 0
        for handoff in over
        if handoff.workstation == workstation
    }


def uninstall_from(journal: LaptopJournal, name: str) -> list[GcItem]:
    """Take handoff off a workstation, and return what was freed and kept."""
    with Link(workstations.choose(name)) as link:
        pending.settle(journal, link)
        return link.call(messages.Uninstall(_attempts(_over(journal), name)))


def _collect_here(handoff: Handoff, still_there: bool, dry_run: bool) -> list[GcItem]:
    """Free the laptop's copies for one handoff. `still_there` says that the workstation has kept its work."""
    folder = dirs.state() / "handoffs" / handoff.id
    returned = dirs.returned(handoff.id)
    apart = handoff.back.result is not None and bool(handoff.back.result.overlaps)
    found = _collect_kept(handoff, dry_run)
    if apart and returned.exists():
        kept = f"it came back beside your checkout; delete {dirs.short(returned)} once you have all that you need"
        found.append(GcItem(f"the work of {handoff.id}", files.disk_usage(returned), kept))
    if folder.exists() and not _is_waiting(handoff) and (handoff.phase is Phase.RETURNED or not still_there):
        spare = [folder] if apart else [folder, returned]
        found.append(GcItem(f"copies made for {handoff.id}", sum(map(files.disk_usage, spare))))
        if not dry_run:
            for path in spare:
                shutil.rmtree(path, ignore_errors=True)
    return found


def _collect_kept(handoff: Handoff, dry_run: bool) -> list[GcItem]:
    """Free the files that `back` kept, where the same bytes are in the checkout."""
    folder = dirs.kept(handoff.id)
    same: list[Path] = []
    only: list[Path] = []
    for top, folders, names in os.walk(folder):
        for path in (Path(top, name) for name in names + folders if name in names or Path(top, name).is_symlink()):
            side, _, place = str(path.relative_to(folder)).partition("/")
            home = shipments.homes(handoff).of(place) if side in ("before", "session") else path
            plain = home != path and home.is_file() and not home.is_symlink() and not path.is_symlink()
            (same if plain and filecmp.cmp(path, home, shallow=False) else only).append(path)
    found = [GcItem(f"spare files of {handoff.id}", sum(path.stat().st_size for path in same))] if same else []
    if only:
        listed = some([str(path.relative_to(folder)) for path in only])
        kept = f"{listed} is only in {dirs.short(folder)}, which is yours to delete"
        found.append(GcItem(f"kept files of {handoff.id}", sum(path.lstat().st_size for path in only), kept))
    if not dry_run:
        for path in same:
            path.unlink()
        if not only:
            shutil.rmtree(folder, ignore_errors=True)
    return found
