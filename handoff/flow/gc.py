"""`handoff gc`: each workstation decides about its own disk, and the laptop then drops what only served it."""

from __future__ import annotations

import shutil

from handoff.adapters import presence, registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.messages import Swept
from handoff.core.records import Handoff
from handoff.core.states import OVER, Phase
from handoff.flow import debts, workers
from handoff.flow.back import staging
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.journal import Journal
from handoff.system import dirs, files


def collect(journal: Journal, dry_run: bool) -> dict[str, list[Swept] | Failure]:
    """By machine: what goes and what stays, or why it could not be asked."""
    found: dict[str, list[Swept] | Failure] = {}
    over = [handoff for handoff in journal.all() if handoff.phase in OVER and not workers.has_worker(handoff.id)]
    # A later rescue compares with what was sent, so that stays while the workstation has the work.
    still_there = {h.id for h in over if h.granted and h.workstation not in workstations.enrolled()}
    for name, workstation in workstations.enrolled().items():
        theirs = {h.id: h.attempt if h.phase is Phase.RETURNED else 0 for h in over if h.workstation == name}
        try:
            with Link(workstation) as link:
                debts.settle(journal, link)
                found[name] = swept = link.call(messages.Sweep(theirs, dry_run))
            still_there |= {item.id for item in swept if item.kept}
        except Failure as failure:
            found[name] = failure
            still_there |= set(theirs)
    found["laptop"] = [item for handoff in over for item in _sweep_here(handoff, handoff.id in still_there, dry_run)]
    if not dry_run:
        for agent in registry.agents():
            presence.prune(agent.name)
    return found


def _sweep_here(handoff: Handoff, still_there: bool, dry_run: bool) -> list[Swept]:
    folder, returned = dirs.state() / "handoffs" / handoff.id, staging(handoff.id)
    beside = handoff.homecoming is not None and bool(handoff.homecoming.overlaps)
    found = []
    if beside and returned.exists():
        kept = f"it came back beside your checkout; {dirs.short(returned)} is yours to delete"
        found.append(Swept(f"the work of {handoff.id}", files.disk_usage(returned), kept))
    if folder.exists() and (handoff.phase is Phase.RETURNED or not still_there):
        spare = [folder] if beside else [folder, returned]
        found.append(Swept(f"copies made for {handoff.id}", sum(map(files.disk_usage, spare))))
        if not dry_run:
            for path in spare:
                shutil.rmtree(path, ignore_errors=True)
    return found
