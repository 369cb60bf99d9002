"""`handoff gc` on the workstation. It deletes only what it has just found, by content, to be on the laptop too."""

from __future__ import annotations

import os
import shutil

from handoff.cargo.crate import Crate
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.messages import Swept
from handoff.core.states import Stage
from handoff.core.text import some
from handoff.endpoint import control, departure, leftovers
from handoff.endpoint.stay import Stay
from handoff.git.hashing import Changed
from handoff.mux import registry as multiplexers
from handoff.store import board
from handoff.store.ledger import Ledger
from handoff.system import build, dirs, files, processes


def sweep(ledger: Ledger, request: messages.Sweep) -> list[Swept]:
    found = []
    for guest in ledger.all():
        stay = Stay(ledger, guest.id)
        held = [folder for folder in (stay.root, dirs.state() / "guests" / guest.id) if folder.exists()]
        if not held:
            continue
        item = Swept(f"worktrees and history of {guest.id}", sum(map(files.disk_usage, held)), id=guest.id)
        found.append(item)
        if guest.stage is not Stage.CLOSED:
            item.kept = "its session is still here"
        elif guest.id not in request.over:
            item.kept = "the laptop has not finished with it, or another laptop sent it"
        else:
            if not request.dry_run:
                control.close(stay)
            with stay.lock("files"):
                item.kept = _only_here(stay, request.over[guest.id])
                if not item.kept and not request.dry_run:
                    _delete(stay)
    return found + _builds(request.dry_run)


def _only_here(stay: Stay, attempt: int) -> str:
    guest = stay.guest()
    # Before the prompt nothing ran here, so all is a copy.
    if not guest.prompt or (stay.folder / "spare").exists():
        return ""
    rescue = f"see {dirs.short(stay.root)}" if attempt else f"`handoff back {stay.id}` brings it home"
    if ("gathered" if attempt else "arrived") in guest.outgrown or not guest.shelved:
        return f"its history has turns that are only here; {rescue}"
    unfetched = set(guest.companions + stay.agent.strays(stay.visit().session)).difference(
        guest.gathered if attempt else []
    )
    if unfetched:
        return f"the history of {some(sorted(unfetched))} is only here; {rescue}"
    if not stay.root.exists():
        return ""
    crate = Crate(stay.folder / (f"back-{attempt}" if attempt else "out"))
    home = crate.shipment(1 if attempt else guest.unpacked)
    try:
        snapshots = departure.checkouts(stay).snapshots()
    except (Failure, Changed):
        return f"its worktrees cannot be read whole; see {dirs.short(stay.root)}"
    if changed := [place for place, _, checkout in snapshots if checkout.digest() != home.digests.get(place)]:
        return f"{some(changed)} has changes that are only here; {rescue}"
    extra = [os.path.relpath(path, stay.root) for path in leftovers.in_folder(stay.root, snapshots, home)]
    return f"{some(extra)} in {dirs.short(stay.root)} is only here, and does not travel" if extra else ""


def _delete(stay: Stay) -> None:
    guest = stay.guest()
    if guest.visit and guest.multiplexer:
        multiplexers.named(guest.multiplexer).close(stay.id)
        if all(other.stage is Stage.CLOSED for other in stay.ledger.of_session(guest.visit.agent, guest.visit.session)):
            board.remove(board.NOTES, guest.visit.agent, guest.visit.session)
    # Said first, so that what a cut run leaves of a worktree is not taken for work.
    files.write(stay.folder / "spare", "")
    if stay.root.exists():
        shutil.rmtree(stay.root)
    shutil.rmtree(stay.folder)


def _builds(dry_run: bool) -> list[Swept]:
    """A build stays while a launcher runs from it. The bridges have been levelled to this one."""
    current, found = build.PACKAGE.parent, []
    in_use = " ".join(word for process in processes.own() for word in process.argv)
    for folder in sorted(current.parent.iterdir()) if current.parent.name == "builds" else []:
        if folder != current:
            kept = "a running session uses it" if str(folder) in in_use else ""
            found.append(Swept(f"old build {folder.name}", files.disk_usage(folder), kept))
            if not kept and not dry_run:
                shutil.rmtree(folder)
    return found
