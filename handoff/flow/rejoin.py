"""`back` again, for work that came back beside the checkouts: move the session into them once they have its work."""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.adapters import registry
from handoff.cargo.packer import Checkouts
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OVER
from handoff.flow import back, beside, history
from handoff.store.journal import Journal
from handoff.system import dirs, files


def rejoin(journal: Journal, handoff: Handoff) -> Handoff:
    home, copy = handoff.homecoming, dirs.returned(handoff.id)
    if home is None or not home.overlaps or home.rejoined:
        return handoff
    agent, saved = registry.agent(handoff.visit.agent, handoff.environment), dirs.handoff(handoff.id) / "rejoining"
    if any(other.phase not in OVER for other in journal.of_session(agent.name, home.session)):
        return handoff
    agent.unload(home.session)
    session = agent.find(home.session)
    if session and session.pulse.live and Path(session.cwd).is_relative_to(copy):
        message = f"The session is open in {dirs.short(session.cwd)}."
        raise Failure("session_open", message, f"Quit {agent.label} there, then run `handoff back {handoff.id}` again.")
    with files.locked(dirs.state() / "landing.lock"):
        advice = []
        if beside.unmerged(handoff):
            # The user may have cleared the overlap instead, as by going back to their branch.
            if not _is_as_it_came(handoff) or (outcome := back.land(handoff)).overlaps:
                return handoff
            advice = outcome.remarks
        home.cwd, home.rejoined = handoff.source_cwd, True
        home.advice = [*advice, f"The session is in your checkout again. {dirs.short(copy)} is yours to delete."]
        # A cut run may have deleted the session to import it again.
        if saved.exists() and session:
            shutil.rmtree(saved)
        for id in [*home.others, home.session]:
            if (saved / id).exists() or ((found := agent.find(id)) and not found.pulse.live):
                history.export(agent, id, saved / id)
                agent.receive(saved / id, id, Path(home.cwd))
        history.settle(agent, handoff, home)
        with journal.edit(handoff.id) as record:
            record.homecoming = home
        shutil.rmtree(saved, ignore_errors=True)
    return record


def _is_as_it_came(handoff: Handoff) -> bool:
    work = back.staged(handoff)
    if not work.crate.numbers():
        return False
    came = work.crate.shipment(1)
    found = Checkouts.arrived(work.root, list(came.repos), came).snapshots()
    return {place: checkout.digest() for place, _, checkout in found} == came.digests
