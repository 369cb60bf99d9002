"""The steps home: fetch and verify, release, apply."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path

from handoff.cargo.crate import COMPANIONS, Crate
from handoff.cargo.landing import Landing, Outcome
from handoff.cargo.unpacker import Unpacker, plant
from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.records import Handoff, Homecoming
from handoff.core.text import some
from handoff.flow import beside, history, transfer, warnings
from handoff.flow.errand import Errand
from handoff.flow.send import waiting_for
from handoff.git.checkout import outline
from handoff.git.run import is_checkout, present
from handoff.git.snapshot import Repo
from handoff.store import board
from handoff.system import dirs, files


def staged(handoff: Handoff) -> Unpacker:
    folder = dirs.handoff(handoff.id)
    return Unpacker(Crate(folder / f"back-{handoff.attempt}"), dirs.returned(handoff.id), Crate(folder / "out"))


def land(handoff: Handoff) -> Outcome:
    """Its remarks say what was kept, or after an overlap how to merge."""
    sent, work = Crate(dirs.handoff(handoff.id) / "out").shipment(handoff.shipment), staged(handoff)
    obstacle = f"the session left from another laptop, {handoff.visit.sender}" if handoff.foreign else ""
    outcome = Landing(handoff.id, work, sent, beside.homes(handoff), dirs.kept(handoff.id)).run(obstacle)
    if outcome.overlaps:
        outcome.remarks = beside.advice(handoff, outcome.overlaps, sent, work.crate.shipment(1))
    return outcome


class Returner:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._id, self._reporter = errand, errand.id, errand.reporter
        self._out = Crate(errand.folder / "out")

    def fetch(self, handoff: Handoff) -> None:
        errand, id, started = self._errand, self._id, time.monotonic()
        errand.agent.require_program()
        if handoff.shipment not in self._out.numbers():
            raise Failure(
                "nothing_to_bring",
                "`handoff gc` has found nothing new there, and freed it.",
                "Go on with the session here.",
            )
        self._reporter.step(f"connecting to {handoff.workstation}")
        link = errand.link()
        self._reporter.step(f"stopping the session on {handoff.workstation}")
        while pulse := link.call(
            messages.Pause(id, handoff.attempt, errand.handoff().interrupt, time.monotonic() - started, handoff.claim)
        ):
            self._reporter.step(waiting_for(pulse))
        self._reporter.step("copying history and work")
        sent, homes, work = self._out.shipment(handoff.shipment), beside.homes(handoff), staged(handoff)
        own = {place: Repo(homes.of(place)) for place in sent.repos if is_checkout(homes.of(place))}
        have = {place: list(present(repo.root, outline(sent.repos[place]).tips)) for place, repo in own.items()}
        gathered = link.call(messages.Gather(id, handoff.attempt, have, handoff.claim))
        transfer.download(link, id, handoff.attempt, work.crate, gathered.files, self._reporter)
        self._reporter.step("verifying")
        self._verify(work, own)
        with errand.journal.edit(id) as record:
            record.far_outputs, record.far_paths = gathered.outputs, gathered.paths
            record.companions, record.current, record.question = (
                gathered.companions,
                gathered.current,
                gathered.question,
            )
            record.leftovers = gathered.packing if gathered.leftovers else []
            record.warnings = [warnings.dropped_question(gathered.question)] if gathered.question else []
            record.warnings += [_leftovers(handoff, gathered.leftovers)] if gathered.leftovers else []

    def _verify(self, work: Unpacker, own: dict[str, Repo]) -> None:
        folder, shipment = self._errand.folder, work.crate.shipment(1)
        for old in (work.root, folder / COMPANIONS):
            shutil.rmtree(old, ignore_errors=True)
        for place, short in shipment.repos.items():
            owner = shipment.links.get(place, place)
            plant(work.root, owner, short["object_format"], own[place].common if place in own else None)
        work.unpack(1)
        work.history(1, folder / "history")
        if (folder / "history" / COMPANIONS).exists():
            (folder / "history" / COMPANIONS).rename(folder / COMPANIONS)
        for written in (work.root, folder):
            files.flush(written)

    def release(self, handoff: Handoff) -> None:
        self._reporter.step(f"ending the agent on {handoff.workstation}")
        self._errand.link().call(messages.Revoke(self._id, handoff.claim))

    def apply(self, handoff: Handoff) -> None:
        self._reporter.step("applying the work here")
        agent, old = self._errand.agent, handoff.visit.session
        # Two sessions may be coming back to one checkout.
        with files.locked(dirs.state() / "landing.lock"):
            home = handoff.homecoming or self._land(handoff)
        if not home.resume:
            self._reporter.step("restoring the history")
            history.restore(agent, handoff, home)
            with self._errand.journal.edit(self._id) as record:
                record.homecoming = home
        if not home.forked:
            board.lift(agent.name, old, self._id)
        elif not handoff.rescued:
            message = f"This is the history from before the handoff. Go on with: {home.resume}"
            board.fence(agent.name, old, board.SUPERSEDED, message, successor=home.session)
            board.lift_copies(agent.name, self._id)
            agent.retire(old, home.session)

    def _land(self, handoff: Handoff) -> Homecoming:
        visit, agent, outcome = handoff.visit, self._errand.agent, land(handoff)
        # Turns that the laptop took meanwhile exist nowhere else, so the returning history may not replace them.
        grown = agent.news(visit.session, handoff.mark).answered
        in_use = agent.must_fork(visit.session, self._errand.folder / "history") or (
            handoff.rescued and agent.pulse(visit.session).live
        )
        cwd = os.path.normpath(dirs.returned(self._id) / visit.cwd_place) if outcome.overlaps else handoff.source_cwd
        home = Homecoming(visit.session, cwd, grown or in_use, overlaps=outcome.overlaps, advice=outcome.remarks)
        if handoff.rescued and not home.forked:
            board.fence(visit.agent, visit.session, self._id, f"`handoff back {self._id}` is restoring this session.")
        Path(home.cwd).mkdir(parents=True, exist_ok=True)
        with self._errand.journal.edit(self._id) as record:
            record.homecoming = home
        return home

    def tidy(self, handoff: Handoff) -> None:
        if handoff.homecoming and not handoff.homecoming.overlaps:
            shutil.rmtree(dirs.returned(self._id), ignore_errors=True)


def _leftovers(handoff: Handoff, names: list[str]) -> Notice:
    message = f"The session made more than travels, which stays on {handoff.workstation}: {some(names, 10)}."
    return Notice("files_stay", message, f"`handoff back {handoff.id} --leftovers` fetches it all.")
