"""Moving a session that came back beside the user's checkouts into them, once they have its work.

A repeated `back` does this, in the command's own process.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, ReturnResult
from handoff.core.phases import OVER, Phase
from handoff.git import objects
from handoff.git.combine import Plan
from handoff.git.run import is_checkout
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import shipments
from handoff.laptop.inbound import apply, conflicts, fetch, history, merge_from_copy
from handoff.shipment.backup_refs import Keeper
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Checkouts
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


def move_into_checkout(journal: LaptopJournal, handoff: Handoff) -> None:
    """Move the session, if it lies beside the checkouts and its work has been merged or no longer overlaps."""
    result = handoff.back.result
    if result is None or not result.overlaps or result.rejoined:
        return
    agent = registry.agent(handoff.spec.agent, handoff.environment)
    if any(other.phase not in (*OVER, Phase.STANDBY) for other in journal.of_session(agent.name, result.session)):
        return
    copy = dirs.returned(handoff.id)
    agent.sessions.unload(result.session)
    session = agent.sessions.find(result.session)
    if session and session.state.live and Path(session.cwd).is_relative_to(copy):
        message = f"The session is open in {dirs.short(session.cwd)}."
        raise Failure("session_open", message, f"Quit {agent.label} there, then run `handoff back {handoff.id}` again.")
    with apply.checkouts_lock():
        copies = _read_copies(handoff)
        remarks = _bring_in(handoff, copies)
        if remarks is None:
            return
        result.cwd = handoff.source_cwd
        result.rejoined = True
        result.advice = remarks
        result.advice.append(f"The session is in your checkout again. Its copy stays in {dirs.short(copy)}.")
        exports = dirs.handoff(handoff.id) / "rejoining"
        # A run that was cut may have deleted the session to import it again. Only then are its exports needed.
        if session:
            shutil.rmtree(exports, ignore_errors=True)
        _import_in_checkout(agent, result, exports)
        history.make_resumable(agent, handoff, result)
        if result.forked and handoff.fences_here:
            history.supersede(handoff, result)
        journal.record_result(handoff.id, result)
        shutil.rmtree(exports, ignore_errors=True)


def _bring_in(handoff: Handoff, copies: Checkouts) -> list[str] | None:
    """Put what is left of the work into the checkouts. Return the remarks, or None if some of it still overlaps."""
    came = next(iter(_shipments_home(handoff)), Shipment(1))
    may_apply = not apply.reason_to_keep_apart(handoff)
    # The user may have cleared the overlap instead of merging, as by going back to their branch.
    if not conflicts.was_pulled(handoff):
        outcome = None
        if _is_as_it_came(handoff, copies):
            outcome = apply.apply_work(handoff)
        elif may_apply and (came.plain or came.jj):
            outcome = merge_from_copy.apply(handoff, came, only_plain=False)
        if outcome and not outcome.overlaps:
            return outcome.remarks
    if conflicts.unmerged_repos(handoff) or (came.plain and not may_apply):
        return None
    if came.plain and merge_from_copy.apply(handoff, came, only_plain=True).overlaps:
        return None
    return _keep_the_rest(handoff, copies)


def _import_in_checkout(agent: Agent, result: ReturnResult, exports: Path) -> None:
    """Export each of the sessions that is not open, and import it again for its new folder."""
    for id in [*result.others, result.session]:
        session = agent.sessions.find(id)
        if (exports / id).exists() or (session and not session.state.live):
            history.export(agent, id, exports / id)
            agent.transfer.receive(exports / id, id, Path(result.cwd))


def _shipments_home(handoff: Handoff) -> list[Shipment]:
    return fetch.destination(handoff).unpacker.shipments.manifests()


def _read_copies(handoff: Handoff) -> Checkouts:
    """Return the checkouts in `returned/ID`, as they are now."""
    came = next(iter(_shipments_home(handoff)), Shipment(1))
    copies = Checkouts.arrived(dirs.returned(handoff.id), [tree.place for tree in handoff.spec.worktrees], came)
    copies.snapshots()
    return copies


def _is_as_it_came(handoff: Handoff, copies: Checkouts) -> bool:
    digests = {place: checkout.digest() for place, _, checkout in copies.last}
    return any(came.digests == digests for came in _shipments_home(handoff))


def _keep_the_rest(handoff: Handoff, copies: Checkouts) -> list[str]:
    """Keep what a merge does not bring: other branches, stashes, ignored files, and the session's own worktrees."""
    links = copies.links()
    homes = shipments.homes(handoff)
    keeper = Keeper(handoff.id, dirs.kept(handoff.id), links)
    remarks = []
    for place, copy, theirs in copies.last:
        # A worktree that the session made has no home yet, so its repo keeps it.
        home = next(filter(is_checkout, (homes.of(place), homes.of(links.get(place, place)))), None)
        if home is None or copy.is_plain:
            continue
        repo = Repo(home)
        ours = repo.snapshot(theirs.files, lenient=True)
        objects.link(repo.common, copy.common)
        unchanged = Plan(ours, ours)
        keeper.session(place, copy, theirs, repo, ours, unchanged)
        remarks += keeper.remarks(place, repo, unchanged, len(copies.last) > 1)
    return remarks + keeper.folder_remarks()
