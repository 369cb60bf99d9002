"""The steps home: fetch and verify, then apply."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.records import Handoff, ReturnResult
from handoff.core.text import some
from handoff.git.checkout import outline
from handoff.git.hashing import Changed
from handoff.git.run import is_checkout, present
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import conflicts, history, returned_copy
from handoff.laptop.outbound import warnings
from handoff.laptop.outbound.steps import waiting_for
from handoff.link.client import Link
from handoff.shipment.apply import Applier, Outcome
from handoff.shipment.folder import COMPANIONS, NEW_MEMORY, ShipmentFolder
from handoff.shipment.unpacker import Unpacker, init_repo
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import dirs, files
from handoff.transfer import copying


def staged(handoff: Handoff) -> Unpacker:
    folder = dirs.handoff(handoff.id)
    return Unpacker(
        ShipmentFolder(folder / f"back-{handoff.attempt}"), dirs.returned(handoff.id), ShipmentFolder(folder / "out")
    )


def recover_sent(handoff: Handoff, link: Link, reporter: Reporter) -> None:
    """Fetch the workstation's copy of what was sent, which the laptop has lost. The work is compared with it."""
    # The git objects are not needed: they come with the work.
    sizes = {name: size for name, size in link.call(messages.Held(handoff.id)).items() if not name.endswith(".pack")}
    if f"{handoff.shipment}.json" not in sizes:
        message = f"{handoff.workstation} no longer has the work of handoff {handoff.id}: `handoff gc` has freed it."
        raise Failure("nothing_to_bring", message, "Go on with the session here.")
    shipments = ShipmentFolder(dirs.handoff(handoff.id) / "out")
    for number in shipments.numbers():
        if not shipments.is_whole(number):
            shipments.drop(number)
    copying.download(link, handoff.id, 0, shipments, sizes, reporter)


def own_repos(handoff: Handoff) -> tuple[dict[str, Repo], dict[str, list[str]]]:
    """By place: the laptop's repos, and which of the commits that left they still have."""
    sent, homes = conflicts.sent(handoff), conflicts.homes(handoff)
    own = {place: Repo(homes.of(place)) for place in sent.repos if is_checkout(homes.of(place))}
    tips = {place: outline(sent.repos[place]).tips + sent.older_tips(place) for place in own}
    return own, {place: list(present(repo.root, tips[place])) for place, repo in own.items()}


def unpack(work: Unpacker, own: dict[str, Repo]) -> None:
    shipment = work.shipments.shipment(1)
    for place, short in shipment.repos.items():
        owner = shipment.links.get(place, place)
        init_repo(work.root, owner, short["object_format"], own[place].common if place in own else None)
    work.unpack(1)


def applier(handoff: Handoff, work: Unpacker, read: Iterable[Repo] = ()) -> Applier:
    sent = conflicts.sent(handoff)
    return Applier(handoff.id, work, sent, conflicts.homes(handoff), dirs.kept(handoff.id), handoff.created, read)


def obstacle(handoff: Handoff) -> str:
    """Why the work cannot land in the checkouts, whatever is in them."""
    return f"the session left from another laptop, {handoff.spec.sender}" if handoff.foreign else ""


def apply_work(handoff: Handoff, read: Iterable[Repo] = ()) -> Outcome:
    """Its remarks say what was kept, or after an overlap how to merge."""
    sent, work = conflicts.sent(handoff), staged(handoff)
    outcome = applier(handoff, work, read).run(obstacle(handoff))
    if outcome.overlaps:
        outcome.remarks = (
            conflicts.advice(handoff, outcome.overlaps, sent, work.shipments.shipment(1)) + outcome.remarks
        )
    return outcome


class Inbound:
    def __init__(self, context: StepContext) -> None:
        self._context, self._id, self._reporter = context, context.id, context.reporter
        self._out = ShipmentFolder(context.folder / "out")
        # Checkouts here whose files have been read once, so that a second look is quick.
        self._read: list[Repo] = []

    def fetch(self, handoff: Handoff) -> None:
        context, id = self._context, self._id
        context.agent.program.require()
        self._reporter.step(f"connecting to {handoff.workstation}")
        context.dial_main()
        if not self._out.has_contents(handoff.shipment):
            recover_sent(handoff, context.link(), self._reporter)
        work, (own, have) = staged(handoff), own_repos(handoff)
        is_free = not work.root.exists()
        try:
            with ThreadPoolExecutor(1) as pool:
                ahead = pool.submit(self._stage_ahead, handoff, work, own if is_free else {})
                gathered = self._download(handoff, work, have)
        except BaseException:
            if is_free:
                shutil.rmtree(work.root, ignore_errors=True)
            raise
        self._reporter.step("verifying")
        came = work.shipments.shipment(1)
        if not (places := ahead.result()) or not set(places) <= came.repos.keys() - came.links.keys():
            shutil.rmtree(work.root, ignore_errors=True)
            work.repos.clear()
        self._verify(work, own)
        with context.journal.edit(id) as record:
            record.far_outputs, record.far_paths = gathered.outputs, gathered.paths
            record.companions, record.current, record.question = (
                gathered.companions,
                gathered.current,
                gathered.question,
            )
            record.summary = gathered.summary
            record.leftovers = gathered.packing if gathered.leftovers else []
            record.warnings = [warnings.dropped_question(gathered.question)] if gathered.question else []
            record.warnings += [_leftovers(handoff, gathered.leftovers)] if gathered.leftovers else []
            record.warnings += [_unsent(text) for text in gathered.unsent]

    def _download(self, handoff: Handoff, work: Unpacker, have: dict[str, list[str]]) -> messages.Gathered:
        context, id, started = self._context, self._id, time.monotonic()
        link = context.link()
        self._reporter.step(f"stopping the session on {handoff.workstation}")
        while state := link.call(
            messages.Pause(id, handoff.attempt, context.handoff().interrupt, time.monotonic() - started, handoff.claim)
        ):
            self._reporter.step(waiting_for(state))
        self._reporter.step("copying history and work")
        gathered = link.call(messages.Gather(id, handoff.attempt, have, handoff.claim))
        copying.download(link, id, handoff.attempt, work.shipments, gathered.files, self._reporter)
        return gathered

    def _stage_ahead(self, handoff: Handoff, work: Unpacker, own: dict[str, Repo]) -> list[str]:
        """Most of a large repo comes back as it left, so write and read that while the workstation packs."""
        sent = self._out.shipment(handoff.shipment)
        places = [place for place in sent.levels()[0] if place in own and files.has_large_index(own[place].git_dir)]
        try:
            for place in places:
                work.check_out_ahead(place, sent.repos[place], own[place].common)
                own[place].snapshot(lenient=True)
                self._read.append(own[place])
        except (Failure, OSError, Changed):
            return []
        return places

    def _verify(self, work: Unpacker, own: dict[str, Repo]) -> None:
        folder = self._context.folder
        for old in (folder / COMPANIONS, folder / NEW_MEMORY):
            shutil.rmtree(old, ignore_errors=True)
        unpack(work, own)
        work.history(1, folder / "history")
        for name in (COMPANIONS, NEW_MEMORY):
            if (folder / "history" / name).exists():
                (folder / "history" / name).rename(folder / name)
        # The session may have deleted every checkout.
        for written in (dirs.private(work.root), folder):
            files.flush(written)

    def apply(self, handoff: Handoff) -> None:
        self._reporter.step("applying the work here")
        agent, old = self._context.agent, handoff.spec.session
        # Two sessions may be coming back to one checkout.
        with files.locked(dirs.state() / "landing.lock"):
            home = handoff.result or self._apply_work(handoff)
        if not home.resume:
            self._reporter.step("restoring the history")
            history.restore(agent, handoff, home)
            with self._context.journal.edit(self._id) as record:
                record.result = home
        if not home.forked:
            board.lift(agent.name, old, self._id)
        elif not handoff.rescued:
            history.supersede(handoff, home)
            board.lift_copies(agent.name, self._id)
            agent.transfer.retire(old, home.session)

    def _apply_work(self, handoff: Handoff) -> ReturnResult:
        spec, agent, outcome = handoff.spec, self._context.agent, apply_work(handoff, self._read)
        # Turns that the laptop took meanwhile exist nowhere else, so the returning history may not replace them.
        grown = agent.history.answer(spec.session, handoff.mark).answered
        in_use = agent.sessions.must_fork(spec.session, self._context.folder / "history") or (
            handoff.rescued and agent.sessions.state(spec.session).live
        )
        cwd = os.path.normpath(dirs.returned(self._id) / spec.cwd_place) if outcome.overlaps else handoff.source_cwd
        home = ReturnResult(spec.session, cwd, grown or in_use, overlaps=outcome.overlaps, advice=outcome.remarks)
        if handoff.rescued and not home.forked:
            message = f"`handoff back {self._id}` is restoring this session."
            fences.put(spec.agent, spec.session, Fence(FenceKind.AWAY, self._id, message))
        Path(home.cwd).mkdir(parents=True, exist_ok=True)
        # Another laptop's paths say nothing about the checkouts here.
        if outcome.overlaps and not handoff.foreign:
            home.advice += returned_copy.set_up(agent, handoff, staged(handoff).shipments.shipment(1))
        with self._context.journal.edit(self._id) as record:
            record.result = home
        return home

    def tidy(self, handoff: Handoff) -> None:
        if handoff.result and not handoff.result.overlaps:
            shutil.rmtree(dirs.returned(self._id), ignore_errors=True)


def _leftovers(handoff: Handoff, names: list[str]) -> Notice:
    message = f"The session made more than travels, which stays on {handoff.workstation}: {some(names, 10)}."
    return Notice("files_stay", message, f"`handoff back {handoff.id} --leftovers` fetches it all.")


def _unsent(text: str) -> Notice:
    return Notice(
        "prompt_dropped", f"This prompt never reached the session: {text}", "Give it again once it is resumed."
    )
