"""The steps out: prepare, fence, send, start."""

from __future__ import annotations

import os
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.answer_cache import DAY_SECONDS
from handoff.adapters.support import fence_check
from handoff.core import alis_operations, messages, status
from handoff.core.errors import Failure, LinkLost, Notice
from handoff.core.messages import R
from handoff.core.overlay import MEMORY
from handoff.core.readback import Readback
from handoff.core.records import Handoff
from handoff.core.session import WORKTREES, Activity, Profile, Session, SessionState
from handoff.core.states import Stage
from handoff.core.text import one_line, size
from handoff.git import objects
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound import stopped_turn, warnings
from handoff.laptop.outbound.shallow_hint import Forecast
from handoff.laptop.overlay.delivery import Delivery
from handoff.laptop.overlay.plan import Plan
from handoff.laptop.sessions import briefing
from handoff.link.client import Link, PendingReply
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.store import board
from handoff.system import dirs
from handoff.transfer import copying

MAX_HISTORY_BYTES = 500_000_000
# Sessions that leave together share one proof of the fence.
_FRESH_PROOF_SECONDS = 60


def waiting_for(state: SessionState) -> str:
    if state.activity is Activity.RUNNING_TOOL:
        return f"waiting for {one_line(state.detail, 120)}"
    if state.activity is Activity.WAITING_INPUT:
        return f"waiting for the agent's question to be dismissed: {one_line(state.detail, 120)}"
    return "waiting for the turn to stop"


class Outbound:
    """Each step can be run again from its start, by this worker or a later one."""

    def __init__(self, context: StepContext) -> None:
        self._context, self._id, self._reporter = context, context.id, context.reporter
        self._held: tuple[Link | None, dict[str, int]] = (None, {})
        self._overlay = Delivery(context, self._session)
        # The link over which all was last made ready.
        self._prepared: Link | None = None
        self._inspection: Future[None] | None = None
        self.is_sending_bulk = False

    @cached_property
    def _packer(self) -> Packer:
        roots = {tree.place: Path(tree.source) for tree in self._context.handoff().spec.worktrees}
        return Packer(ShipmentFolder(self._context.folder / "out"), Checkouts(roots, leaving=True))

    @property
    def _repos(self) -> list[Repo]:
        return list(self._packer.checkouts.repos.values())

    def _session(self, handoff: Handoff) -> Session:
        agent, id = self._context.agent, handoff.spec.session
        session = agent.sessions.find(id)
        if session is None:
            raise Failure(
                "unknown_session", f"{agent.label} no longer has the session {id}.", "Run `handoff sessions`."
            )
        return replace(session, cwd=handoff.source_cwd)

    def _profile(self, handoff: Handoff) -> Profile:
        agent, session, id = self._context.agent, self._session(handoff), handoff.spec.session
        if agent.history.size(id) > MAX_HISTORY_BYTES:
            message = f"The session's history is larger than {size(MAX_HISTORY_BYTES)}."
            raise Failure("too_large", message, "Start a new session from a summary of this one.")
        places = {tree.source: tree.place for tree in handoff.spec.worktrees}
        spelt = {each: place for source, place in places.items() for each in agent.settings.spellings(source)}
        places = briefing.with_home_forms(places) | spelt
        return agent.settings.profile(session, [Path(tree.source) for tree in handoff.spec.worktrees]).with_paths(
            {path: f"{WORKTREES}/{place}" for path, place in places.items()}
        )

    def prepare(self, handoff: Handoff) -> None:
        context, spec = self._context, handoff.spec
        self._reporter.step(f"connecting to {handoff.workstation}")
        side = context.dial_side()
        spec.profile = self._profile(handoff)
        with ThreadPoolExecutor(4) as pool:
            pane = pool.submit(self._open_pane, side, handoff)
            proof = pool.submit(self._prove_fence, handoff, _FRESH_PROOF_SECONDS)
            try:
                looking = pool.submit(self._look, handoff)
                # On a second try some of it may have been sent, and must stay as it is.
                ahead = [] if self._packer.shipments.numbers() else [pool.submit(self._export_ahead, spec.session)]
                link = context.link()
                unpacking = self._send_bulk(link, handoff, looking.result())
                proof.result()
                plan = pane.result()
                for future in ahead:
                    future.result()
            except BaseException:
                side.close()
                raise
        busy = bool(spec.standby) or context.agent.sessions.state(spec.session).busy
        warming = self._upload(link, self._packer.ahead_sizes(), messages.Ready(self._id, busy))
        unpacking.result()
        self._reporter.step(f"starting {context.agent.label} on {handoff.workstation}")
        self._inspect(link, handoff)
        if not spec.standby:
            context.agent.sessions.expect_fence(spec.session)
        self._verify(link, handoff, plan, warming.result())
        if spec.standby:
            self._await_inspection()
        self._prepared = link

    def _verify(self, link: Link, handoff: Handoff, plan: Plan, readback: Readback) -> None:
        """Before the fence. What is missing there may only be newer than the files that were sent."""
        if (readback.missing or readback.outcomes) and self._send_files(link) is not None:
            readback = link.call(messages.Ready(self._id, busy=False))
        self._overlay.verify(link, handoff, plan, readback)

    def _prove_fence(self, handoff: Handoff, max_age: float = DAY_SECONDS) -> None:
        fence_check.require_on_laptop(self._context.agent, handoff.spec.session, Path(handoff.source_cwd), max_age)

    def _inspect(self, link: Link, handoff: Handoff) -> None:
        """Trying a push may take seconds, so only the verdict waits for this."""
        checkouts = self._packer.checkouts

        def ask() -> None:
            services = warnings.local_services(self._context.agent, Path(handoff.source_cwd))
            # A worker that took over after the last shipment has not read the checkouts.
            snapshots = checkouts.last or checkouts.snapshots(lenient=True)
            filters, signed = warnings.filters_in_use(snapshots), warnings.signed_repos(snapshots)
            self._warn(link.call(messages.Inspect(self._id, filters, services, signed)))

        self._inspection = ThreadPoolExecutor(1).submit(ask)

    def _await_inspection(self) -> None:
        """It is only advice, and fails nothing. One that lost its link is made again."""
        if self._inspection and isinstance(error := self._inspection.exception(), LinkLost):
            self._inspection = None
            raise error

    def is_prepared(self) -> bool:
        return self._context.is_connected(self._prepared)

    def make_ready(self, handoff: Handoff) -> None:
        """For a standby: see that its agent is there, and was started as the session now is."""
        if not self._renew(handoff):
            self.prepare(handoff)

    def _renew(self, handoff: Handoff) -> bool:
        """Tell the workstation how the session now is. Return whether its agent is ready for that."""
        if not self.is_prepared():
            return False
        handoff.spec.profile = self._profile(handoff)
        ahead, held = list(self._packer.ahead_sizes()), self._held[1]
        for name in [name for name in held if name.endswith(".ahead") and name not in ahead]:
            del held[name]
        return self._context.link().call(messages.Renew(handoff.spec, ahead))

    def leave_standby(self, handoff: Handoff) -> None:
        self._context.agent.settings.forget()
        self._context.agent.sessions.expect_fence(handoff.spec.session)
        if self._renew(handoff):
            self._prove_fence(handoff)
            # A limit that has come since, or that no longer holds there, is refused before the fence, as ever.
            link, plan = self._context.link(), self._overlay.plan(handoff)
            self._overlay.send(link, handoff, plan)
            self._verify(link, handoff, plan, link.call(messages.Ready(self._id, busy=False)))
        else:
            self.prepare(handoff)
        self._warn(warnings.named_files(self._context.agent, handoff))

    def catch_up(self, handoff: Handoff, history: bool) -> int:
        """For a standby: send what has changed. Gives the bytes of files and commits among that."""
        if not self.is_prepared():
            self.prepare(handoff)
        link, packer = self._context.link(), self._packer
        self._overlay.send(link, handoff, self._overlay.plan(handoff))
        if history:
            self._export_ahead(handoff.spec.session)
            self._upload(link, packer.ahead_sizes(), messages.Held(self._id)).result()
        return self._send_files(link) or 0

    def _send_files(self, link: Link) -> int | None:
        """Send the files and commits that have changed. Return their size, or None if nothing has."""
        packer = self._packer
        packer.look()
        if not packer.has_changed():
            return None
        before = sum(packer.shipments.sealed_sizes().values())
        shipment, sizes = packer.pack(packer.shipments.manifests()[-1].have), packer.shipments.sealed_sizes()
        self._upload(link, sizes, messages.Unpack(self._id, shipment.number)).result()
        return sum(sizes.values()) - before

    def _open_pane(self, side: Link, handoff: Handoff) -> Plan:
        """From a login that ends at once: if the pane is still there later, it outlives a logout."""
        with side:
            plan = self._overlay.plan(handoff)
            self._overlay.begin(handoff)
            self._context.make_contact(side)
            self._overlay.send(side, handoff, plan)
            side.call(messages.OpenPane(handoff.spec))
        return plan

    def _look(self, handoff: Handoff) -> list[messages.RepoHint]:
        """Reading every file now, while the login is under way, also finds what cannot travel."""
        self._packer.look()
        hints = [
            messages.RepoHint(
                place,
                str(repo.root),
                dirs.below_home(str(repo.root)),
                repo.object_format,
                objects.sample_commits(repo.root),
            )
            for place, repo in self._packer.checkouts.repos.items()
            if place not in self._packer.checkouts.links()
        ]
        self._warn(warnings.unmatched_includes(self._repos) + warnings.no_setup(handoff.spec.worktrees))
        self._warn(warnings.named_files(self._context.agent, handoff))
        return hints

    def _export_ahead(self, session: str) -> None:
        """It only shortens the pause. Whatever goes wrong with it, the export after the fence will meet too."""
        folder = self._context.folder / "ahead"
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(Failure, OSError):
            self._context.agent.transfer.export_ahead(session, dirs.private(folder))
            self._packer.pack_ahead(folder)

    def _send_bulk(self, link: Link, handoff: Handoff, hints: list[messages.RepoHint]) -> PendingReply[str]:
        shipments, spec = self._packer.shipments, handoff.spec
        still_writing = self._context.agent.sessions.state(spec.session).busy
        admitted = link.call(messages.Admit(spec, hints, time.time() if still_writing else 0))
        self._held = (link, admitted.held)
        if handoff.prepared:
            link.call(messages.Renew(spec, [name for name in admitted.held if name.endswith(".ahead")]))
        with self._context.journal.edit(self._id) as record:
            record.far_memory = f"{admitted.overlay}/{MEMORY}"
            record.cwd = os.path.normpath(f"{admitted.root}/{spec.cwd_place}")
            for tree in record.spec.worktrees:
                tree.path = f"{admitted.root}/{tree.place}"
        self._reporter.step("copying files")
        if handoff.shallow and not any(name.endswith(".json") for name in admitted.held) and not self._cuts():
            self._packer.pack_tip(admitted.have)
        shipment = next(reversed(shipments.manifests()), None) or self._packer.pack(admitted.have)
        need = sum(repo.bytes for repo in self._repos) + sum(shipments.sizes().values()) - sum(admitted.held.values())
        if need > admitted.free_bytes:
            message = f"{handoff.workstation} has {size(admitted.free_bytes)} free, and the handoff needs {size(need)}."
            raise Failure("disk_full", message, "Free some space there (`handoff gc`), then retry.")
        self.is_sending_bulk = True
        if not (handoff.shallow or spec.standby):
            self._reporter.watch = Forecast(self._reporter, self._packer, spec.session).update
        try:
            return self._upload(link, shipments.sealed_sizes(), messages.Unpack(self._id, shipment.number))
        finally:
            self.is_sending_bulk, self._reporter.watch = False, lambda *_: None
            self._reporter.advise(None)

    def _cuts(self) -> bool:
        return any(shipment.cuts for shipment in self._packer.shipments.manifests())

    def _upload(self, link: Link, sizes: dict[str, int], then: messages.Request[R]) -> PendingReply[R]:
        if self._held[0] is not link:
            self._held = (link, link.call(messages.Held(self._id)))
        return copying.upload(link, self._id, self._packer.shipments, sizes, self._held[1], self._reporter, then)

    def _warn(self, notices: list[Notice]) -> None:
        if notices:
            with self._context.journal.edit(self._id) as record:
                record.warnings = list({notice.code: notice for notice in record.warnings + notices}.values())

    def fence(self, handoff: Handoff) -> None:
        spec, started = handoff.spec, time.monotonic()
        self._reporter.step("fencing the session")
        agent, interrupt = self._context.agent, None
        before = agent.sessions.state(spec.session)
        self._note_turn(before)
        self._note_question(before)
        while True:
            # A second `start --now` may come while we wait.
            if interrupt != (interrupt := self._context.handoff().interrupt):
                message = status.fence_message(handoff)
                board.fence(spec.agent, spec.session, self._id, message, interrupt, since=handoff.created)
            waited = time.monotonic() - started
            sessions = [spec.session, *self._copies(handoff)]
            state = next(filter(None, [agent.sessions.stop(session, interrupt, waited) for session in sessions]), None)
            if state is None:
                return
            # An adapter also reports an idle session as active, while it waits for its history to settle.
            if state.activity is not Activity.ACTIVE:
                self._note_turn(state)
            self._note_question(state)
            self._reporter.step(waiting_for(state))
            time.sleep(0.015 if waited < 2 else 0.1)

    def _copies(self, handoff: Handoff) -> list[str]:
        """Those that were made since the handoff began, but before there was a fence for them to inherit."""
        found, agent = [handoff.spec.session], handoff.spec.agent
        for record in presence.open_records(agent):
            origin, made = record.get("origin") or ("", 0)
            if origin in found and made >= handoff.created:
                board.inherit(agent, record["session"], origin, made)
                found.append(record["session"])
        return found[1:]

    def continue_turn(self, handoff: Handoff) -> None:
        """After a rollback, have the turn go on that the fence ended."""
        self._reporter.step("continuing the session here")
        stopped_turn.go_on(self._context, handoff)

    def _note_turn(self, state: SessionState) -> None:
        """Record that the fence meets a turn under way, which a rollback must then continue."""
        if not state.busy:
            return
        handoff = self._context.handoff()
        if handoff.turn_mark is None:
            mark = self._context.agent.history.mark(handoff.spec.session)
            with self._context.journal.edit(self._id) as record:
                record.turn_mark = mark
        if handoff.interrupt and state.activity is Activity.RUNNING_TOOL and not handoff.tool_interrupted:
            with self._context.journal.edit(self._id) as record:
                record.tool_interrupted = True

    def _note_question(self, state: SessionState) -> None:
        """The fence withdraws it."""
        if state.activity is Activity.WAITING_INPUT and not self._context.handoff().question:
            with self._context.journal.edit(self._id) as record:
                record.question = state.detail or "a permission"
            self._warn([warnings.dropped_question(record.question)])

    def send(self, handoff: Handoff) -> None:
        context, session = self._context, handoff.spec.session
        agent, history = context.agent, context.folder / "history"
        link = context.link()
        self._reporter.step("sending history and last changes")
        shutil.rmtree(history, ignore_errors=True)
        mark, profile = agent.history.mark(session), self._profile(handoff)
        with ThreadPoolExecutor(1) as pool:
            # The user may have changed the set-up since.
            planning = pool.submit(self._overlay.plan, handoff)
            agent.transfer.export(session, dirs.private(history))
            earlier = self._packer.shipments.manifests()
            shipment = self._packer.pack(earlier[-1].have if earlier else {}, history)
            self._overlay.send(link, handoff, plan := planning.result())
            unpack = messages.Unpack(self._id, shipment.number, profile)
            staying = pool.submit(self._staying, session, plan)
            unpacking = self._upload(link, self._packer.shipments.sealed_sizes(), unpack)
            self._reporter.step("verifying")
        ignored, left = staying.result()
        outputs = unpacking.result()
        self._overlay.verify(link, handoff, plan)
        for export in (history, context.folder / "ahead"):
            shutil.rmtree(export, ignore_errors=True)
        handoff.operations = alis_operations.unfinished(agent.history.texts(session, alis_operations.MARK))
        apart = warnings.sharing(context.journal, handoff)
        self._warn(
            warnings.before_leaving(agent, handoff.spec, profile, ignored, left)
            + ([apart] if apart else [])
            + plan.warnings()
        )
        paths = {tree.source: tree.path or "" for tree in handoff.spec.worktrees}
        own = agent.sessions.find(session)
        if own and (earlier_trip := context.journal.returned_to(Path(own.cwd))):
            copies = {str(dirs.returned(earlier_trip.id) / t.place): t.source for t in earlier_trip.spec.worktrees}
            paths |= {copy: paths[source] for copy, source in copies.items() if source in paths}
        paths[os.fspath(agent.settings.memory(Path(handoff.source_cwd)) or "")] = handoff.far_memory
        moves = briefing.moves(agent.name, session, paths | {os.fspath(agent.history.outputs(session) or ""): outputs})
        with context.journal.edit(self._id) as record:
            record.owes_commits = handoff.owes_commits = bool(shipment.cuts)
            record.shipment, record.mark, record.operations = shipment.number, mark, handoff.operations
            record.spec.profile, record.moves = profile, briefing.with_home_forms(moves)
            record.note = briefing.on_arrival(handoff, moves, ignored, left + plan.left_behind(), apart)
            record.included = [dirs.short(repo.root / name) for repo in self._repos for name in repo.included]

    def _staying(self, session: str, plan: Plan) -> tuple[list[str], list[str]]:
        """Ignored files that it may need, and its work that does not travel."""
        agent = self._context.agent
        ignored = warnings.ignored_but_needed(self._repos, agent.settings.carried + plan.carried())
        return ignored, warnings.jobs(agent, session) + agent.sessions.left_behind(session)

    def start(self, handoff: Handoff) -> None:
        context, report = self._context, None
        waiting = f"waiting for the model on {handoff.workstation}"
        self._reporter.step(waiting)
        launch = partial(messages.Launch, self._id, handoff.shipment, handoff.prompt, handoff.note, handoff.moves)
        if self._inspection is None:
            self._inspect(context.link(), handoff)
        if self._inspection and not self._inspection.done():
            # The agent starts meanwhile. This reply may be old by then, and is not read.
            context.link().send(launch(None))
        self._await_inspection()
        while True:
            earlier, report = report, context.link().call(launch(report))
            with context.journal.edit(self._id) as record:
                record.report, record.reported, record.took = report, time.time(), time.time() - handoff.created
            if problem := status.refusal(report):
                raise Failure.of(problem)
            if status.accepted(report):
                return
            if report.stage is Stage.ACCEPTED and earlier and earlier.stage is Stage.ACCEPTED:
                # This login had to open the pane itself. End it, and see whether the agent lives on.
                context.hang_up()
            dialog = report.state.activity is Activity.WAITING_INPUT
            asking = f"the agent asks (`handoff open {self._id}` to answer): {report.state.detail}"
            self._reporter.step(asking if dialog else report.step or waiting)
