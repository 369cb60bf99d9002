"""`handoff gc` on the workstation. It deletes only what it has just found, by content, to be on the laptop too."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure, explain
from handoff.core.messages import GcItem
from handoff.core.phases import Stage
from handoff.core.text import counted, some
from handoff.core.workstation_record import Moment
from handoff.git.checkout import Checkout, changes, restore, without_folders
from handoff.git.hashing import Changed
from handoff.git.run import git, present
from handoff.git.snapshot import Repo
from handoff.shipment.folder import Shipment
from handoff.store import board
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, dirs, files, libraries, processes
from handoff.workstation.requests import closing, departure, leftovers
from handoff.workstation.requests.gc_stores import StoreKeeper
from handoff.workstation.session import orphans, overlay
from handoff.workstation.session.hosted import HostedHandoff


def collect(journal: WorkstationJournal, request: messages.Collect, keep_stores: bool = True) -> list[GcItem]:
    """Free what is spare, and list what goes and what stays."""
    records = [record for record in journal.all() if request.only in ("", record.id)]
    # Measured first, as a dry run would: handoffs share files by hard links, so deleting one makes another larger.
    sizes = {record.id: sum(map(files.disk_usage, held)) for record in records if (held := _folders(record.id))}
    keeper = StoreKeeper(request.dry_run)
    items: list[GcItem] = []
    # The newest handoff of a repo fills its store.
    for id, size in reversed(sizes.items()):
        hosted = HostedHandoff(journal, id)
        items.insert(0, _collect_handoff(hosted, size, request, keeper if keep_stores else None))
    kept = {item.id for item in items if item.kept}
    gone = [record.id for record in records if record.stage is Stage.CLOSED and record.id not in kept]
    items += _trust_entries(gone, request.dry_run) + keeper.trim(keep_stores)
    if request.only:
        return items
    if overlay.blobs().exists() and not journal.any_open():
        items.append(GcItem("copies of agents' set-up", files.disk_usage(overlay.blobs())))
        if not request.dry_run:
            overlay.free_blobs(journal)
    return items + _builds(request.dry_run)


def _collect_handoff(hosted: HostedHandoff, size: int, request: messages.Collect, keeper: StoreKeeper | None) -> GcItem:
    record = hosted.record()
    item = GcItem(f"worktrees and history of {hosted.id}", size, id=hosted.id)
    if record.stage is not Stage.CLOSED:
        item.kept = "it is on standby" if record.is_standby else "its session is still here"
        return item
    if hosted.id not in request.over:
        item.kept = "the laptop has not finished with it, or another laptop sent it"
        return item
    attempt = request.over[hosted.id]
    if not request.dry_run:
        closing.close(hosted)
    with hosted.lock("files"):
        item.only_there = list(_only_here(hosted, attempt))
        if item.only_there and not request.force:
            can_fetch = not attempt and record.spec is not None
            where = f"`handoff back {hosted.id}` brings it home" if can_fetch else f"see {dirs.short(hosted.root)}"
            way = f"{where}, and `handoff gc {hosted.id} --force` deletes it"
            item.kept = f"only there: {some(item.only_there)}; {way}"
            return item
        if keeper:
            item.size = max(0, size - keeper.fill_from(hosted))
        if not request.dry_run:
            _delete(hosted)
    return item


def _trust_entries(ids: list[str], dry_run: bool) -> list[GcItem]:
    """Free the agents' answers about the folders of these handoffs, which are gone."""
    folders = [folder for id in ids for folder in (dirs.worktrees(id), dirs.state() / "guests" / id)]
    items = []
    for agent in registry.agents():
        what = f"{agent.label}'s trust in"
        try:
            if spare := agent.local_setup.spare_trust(folders):
                if not dry_run:
                    agent.local_setup.drop_trust(spare)
                items.append(GcItem(f"{what} {counted(len(spare), 'deleted folder')}", 0))
        except (Failure, OSError) as error:
            items.append(GcItem(f"{what} deleted folders", 0, explain(error, "the workstation").message))
    return items


def _folders(id: str) -> list[Path]:
    return [folder for folder in (dirs.worktrees(id), dirs.state() / "guests" / id) if folder.exists()]


def _only_here(hosted: HostedHandoff, attempt: int) -> Iterator[str]:
    """Yield each piece of work that the laptop lacks. `attempt` is that of the `back` which fetched it, or zero."""
    record = hosted.record()
    if orphans.is_orphan(hosted):
        yield "all that is in its worktrees, since its record is lost"
        return
    # Before the prompt nothing ran here, so all is a copy.
    if not record.was_granted or (hosted.folder / "spare").exists():
        return
    history = record.history
    if (Moment.GATHERED if attempt else Moment.ARRIVED) in history.answered_since or not history.moved_out:
        yield "turns of its history"
    others = {*history.companions, *hosted.agent.history.other_sessions(hosted.spec().session)}
    yield from (f"the history of {id}" for id in sorted(others.difference(history.gathered if attempt else [])))
    yield from map(dirs.short, hosted.overlay.work())
    if not hosted.root.exists():
        return
    shipments = hosted.shipments(messages.back_folder(attempt) if attempt else messages.OUT)
    home = shipments.shipment(1 if attempt else record.arrival.unpacked)
    try:
        found = departure.checkouts(hosted, home.have if attempt else None)
        snapshots = found.snapshots()
        for place, repo, checkout in snapshots:
            has_stray_commits = set(found.unreferenced.get(place, [])) - set(home.unreferenced.get(place, []))
            if has_stray_commits or checkout.digest() != home.digests.get(place):
                yield from _differences(place, repo, checkout, home)
    except (Failure, Changed):
        yield "whatever is in its worktrees, which cannot be read whole"
        return
    for path in dict.fromkeys(leftovers.in_folder(hosted, snapshots, home) + leftovers.named_patches(hosted)):
        name = os.path.relpath(path, hosted.root)
        yield f"refs in {name}" if path.name == ".git" else name


def _differences(place: str, repo: Repo, checkout: Checkout, home: Shipment) -> list[str]:
    """List how this checkout differs from what the laptop has. Never empty."""
    if place not in home.repos:
        return [place]
    old = restore(home.repos[place], repo.tree(home.repos[place]["head"]))
    since = "".join(f"^{tip}\n" for tip in present(repo.root, old.tips))
    commits = git(repo.root, "log", "--format=%h %s", "--stdin", *checkout.tips, feed=since) if checkout.tips else ""
    edited = changes(without_folders(old.files), without_folders(checkout.files))
    found = [f"commit {line} in {place}" for line in commits.splitlines()]
    found += [f"{place}/{name}{'' if file else ' (deleted)'}" for name, file in sorted(edited.items())]
    return found or [f"changes to the index or refs of {place}"]


def _delete(hosted: HostedHandoff) -> None:
    record = hosted.record()
    if record.spec and record.multiplexer:
        hosted.multiplexer.close(hosted.id)
        if all(
            other.stage is Stage.CLOSED for other in hosted.journal.of_session(record.spec.agent, record.spec.session)
        ):
            board.remove(board.NOTES, record.spec.agent, record.spec.session)
    # Mark it first, so that a half-deleted worktree from an interrupted run is not taken for work.
    files.write(hosted.folder / "spare", "")
    if hosted.root.exists():
        shutil.rmtree(hosted.root)
    shutil.rmtree(hosted.folder)


def _builds(dry_run: bool) -> list[GcItem]:
    """Free the old builds and libraries that no launcher runs from. The bridges already use this build."""
    current = build.PACKAGE.parent
    if current.parent.name != "builds":
        return []
    found = []
    in_use = " ".join(word for process in processes.own() for word in process.argv)
    for kind, name in (("builds", "build"), ("libraries", "library")):
        for folder in sorted(
            set(current.parent.with_name(kind).iterdir()) - {current, *map(Path, libraries.search_path())}
        ):
            kept = "a running session uses it" if str(folder) in in_use else ""
            found.append(GcItem(f"old {name} {folder.name}", files.disk_usage(folder), kept))
            if not kept and not dry_run:
                shutil.rmtree(folder)
    return found
