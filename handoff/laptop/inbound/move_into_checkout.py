"""`back` again, for work that came back beside the checkouts: move the session into them once they have its work."""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.adapters import registry
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OVER, Phase
from handoff.git import objects
from handoff.git.combine import Plan
from handoff.git.run import is_checkout
from handoff.git.snapshot import Repo
from handoff.laptop.inbound import conflicts, history, steps
from handoff.shipment.apply import Outcome
from handoff.shipment.backup_refs import Keeper
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Checkouts
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, files


def rejoin(journal: LaptopJournal, handoff: Handoff) -> Handoff:
    home, copy = handoff.result, dirs.returned(handoff.id)
    if home is None or not home.overlaps or home.rejoined:
        return handoff
    agent, saved = registry.agent(handoff.spec.agent, handoff.environment), dirs.handoff(handoff.id) / "rejoining"
    if any(other.phase not in (*OVER, Phase.STANDBY) for other in journal.of_session(agent.name, home.session)):
        return handoff
    agent.sessions.unload(home.session)
    session = agent.sessions.find(home.session)
    if session and session.state.live and Path(session.cwd).is_relative_to(copy):
        message = f"The session is open in {dirs.short(session.cwd)}."
        raise Failure("session_open", message, f"Quit {agent.label} there, then run `handoff back {handoff.id}` again.")
    with files.locked(dirs.state() / "landing.lock"):
        found = _snapshots(handoff)
        # The user may have cleared the overlap instead, as by going back to their branch.
        if not conflicts.was_pulled(handoff) and _is_as_it_came(handoff, found):
            outcome = steps.apply_work(handoff)
        else:
            outcome = Outcome(home.overlaps)
        if outcome.overlaps and conflicts.unmerged(handoff):
            return handoff
        home.cwd, home.rejoined = handoff.source_cwd, True
        home.advice = _keep_the_rest(handoff, found) if outcome.overlaps else outcome.remarks
        home.advice.append(f"The session is in your checkout again. Its copy stays in {dirs.short(copy)}.")
        # A cut run may have deleted the session to import it again.
        if saved.exists() and session:
            shutil.rmtree(saved)
        for id in [*home.others, home.session]:
            if (saved / id).exists() or ((each := agent.sessions.find(id)) and not each.state.live):
                history.export(agent, id, saved / id)
                agent.transfer.receive(saved / id, id, Path(home.cwd))
        history.settle(agent, handoff, home)
        if home.forked and not handoff.rescued:
            history.supersede(handoff, home)
        with journal.edit(handoff.id) as record:
            record.result = home
        shutil.rmtree(saved, ignore_errors=True)
    return record


def _snapshots(handoff: Handoff) -> Checkouts:
    root = dirs.returned(handoff.id)
    came = next(iter(steps.staged(handoff).shipments.manifests()), Shipment(1))
    found = Checkouts.arrived(root, [tree.place for tree in handoff.spec.worktrees], came)
    found.snapshots()
    return found


def _is_as_it_came(handoff: Handoff, found: Checkouts) -> bool:
    digests = {place: checkout.digest() for place, _, checkout in found.last}
    return any(came.digests == digests for came in steps.staged(handoff).shipments.manifests())


def _keep_the_rest(handoff: Handoff, found: Checkouts) -> list[str]:
    """What a merge does not bring: other branches, stashes, ignored files, and worktrees of the session's own."""
    links, homes, remarks = found.links(), conflicts.homes(handoff), []
    keeper = Keeper(handoff.id, dirs.kept(handoff.id), links)
    for place, copy, theirs in found.last:
        for home in filter(is_checkout, (homes.of(place), homes.of(links.get(place, place)))):
            mine = Repo(home)
            ours = mine.snapshot(theirs.files, lenient=True)
            objects.link(mine.common, copy.common)
            keeper.session(place, copy, theirs, mine, ours, Plan(ours, ours))
            remarks += keeper.remarks(place, mine, Plan(ours, ours), len(found.last) > 1)
            break
    return remarks + keeper.folder_remarks()
