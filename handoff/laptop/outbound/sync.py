"""Bringing the workstation's copy of a session up to date: its pane, set-up, files and history.

A sync does whatever is missing, so it serves a cold `start`, a standby and a `start` from standby alike.
"""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from handoff.core import lid, messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.overlay import MEMORY
from handoff.core.records import StandbyCopy
from handoff.core.session import WORKTREES, Profile
from handoff.core.text import size
from handoff.git import config, objects
from handoff.git.shallow import SLOW_BYTES
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import shipments
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound import tip_first
from handoff.laptop.outbound.shallow_hint import ShallowHint
from handoff.laptop.overlay.delivery import Delivery
from handoff.laptop.overlay.plan import Plan
from handoff.link.client import Link, PendingReply
from handoff.sessions import briefing
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Checkouts, Packer
from handoff.store import lid_service
from handoff.system import dirs
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy

MAX_HISTORY_BYTES = 500_000_000

_log = logging.getLogger(__name__)


class _NowAwaited(Exception):
    """The user has run `start` while a standby's first shipment is crossing."""


class Sync:
    """What one worker has sent of its handoff, and the means to send more."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self.overlay = Delivery(context)
        self._remote: RemoteFolder | None = None
        # The link over which the last sync went to its end.
        self._synced_over: Link | None = None
        # Whether the workstation has said that an open connection keeps its provider from stopping it.
        self.is_cloud = False
        # A standby's last export of its history, and when that was made.
        self._exported: tuple[StandbyCopy, float] | None = None
        # The bytes of history that have been packed ahead.
        self._ahead_bytes = 0

    @cached_property
    def packer(self) -> Packer:
        """What packs the session's checkouts. It remembers the files' hashes from one shipment to the next."""
        roots = {tree.place: Path(tree.source) for tree in self._context.handoff().spec.worktrees}
        return Packer(shipments.folder(self._context.id), Checkouts(roots, leaving=True))

    @property
    def repos(self) -> list[Repo]:
        """The repos that were last read, with those nested in them."""
        return list(self.packer.checkouts.repos.values())

    def is_connected(self) -> bool:
        """Return whether the link of the last sync still stands."""
        return self._context.is_main(self._synced_over)

    def profile(self, handoff: Handoff) -> Profile:
        """Return the session's model, mode and rules as they are now, with paths that fit the workstation."""
        agent = self._context.agent
        session = self._context.session(handoff)
        if agent.history.size(session.id) > MAX_HISTORY_BYTES:
            message = f"The session's history is larger than {size(MAX_HISTORY_BYTES)}."
            raise Failure("too_large", message, "Start a new session from a summary of this one.")
        places = {tree.source: tree.place for tree in handoff.spec.worktrees}
        spelt = {path: place for source, place in places.items() for path in agent.settings.spellings(source)}
        moves = {path: f"{WORKTREES}/{place}" for path, place in (briefing.with_home_forms(places) | spelt).items()}
        return agent.settings.profile(session, list(map(Path, places))).with_paths(moves)

    def renew(self, handoff: Handoff, is_verified: bool = False) -> bool:
        """Update the spec's profile, and send it if the last sync's link is up. Return whether the agent is ready.

        Once the set-up `is_verified`, the workstation is told of the copy from which `rescue` could go on.
        """
        handoff.spec.profile = self.profile(handoff)
        if not self.is_connected():
            return False
        copy = self._copy_there(handoff) if is_verified else None
        return self._context.link().call(messages.Renew(handoff.spec, list(self.packer.ahead_sizes()), copy))

    def _copy_there(self, handoff: Handoff) -> StandbyCopy | None:
        if self._exported is None:
            return None
        copy, made = self._exported
        agent = self._context.agent
        session = handoff.spec.session
        lag = 0 if agent.history.mark(session) == copy.mark else time.time() - made
        return replace(copy, lag=lag, expects_lid=self.expects_lid(handoff))

    def expects_lid(self, handoff: Handoff) -> bool:
        """Return whether the session would be moved if the lid closed now."""
        return lid_service.is_on() and lid.is_in_turn(self._context.agent.sessions.state(handoff.spec.session))

    def run(self, handoff: Handoff, with_history: bool = False) -> Plan:
        """Send whatever the workstation lacks, and return the plan of the set-up that it now has.

        The history is sent ahead in a worker's first sync, and later only `with_history`.
        """
        context = self._context
        side = None
        if not self.is_connected():
            context.reporter.step(f"connecting to {handoff.workstation}")
            context.dial_main()
            side = context.dial()
        # While the logins are under way, the files are read and the agent is asked for its set-up.
        with ThreadPoolExecutor(3) as pool:
            try:
                reading = pool.submit(self._read_checkouts)
                is_ready = self.renew(handoff)
                if is_ready:
                    planning = pool.submit(self._send_set_up, handoff)
                else:
                    side = side or context.dial()
                    planning = pool.submit(self._open_pane, side, handoff)
                is_first = self._synced_over is None
                exporting = pool.submit(self._export_ahead, handoff) if with_history or is_first else None
                link = context.link()
                admitted = self._admit(link, handoff, reading.result(), is_renewed=is_ready)
                unpacking = self._send_bulk(link, handoff, admitted)
                plan = planning.result()
                if exporting:
                    exporting.result()
            except BaseException:
                if side:
                    side.close()
                raise
        self._copy(link, self.packer.ahead_sizes())
        if unpacking:
            unpacking.result()
        self._send_changes(link)
        self._synced_over = link
        return plan

    def send_new_changes(self, link: Link) -> bool:
        """Read the checkouts again, and send what has changed. Return whether anything had."""
        self.packer.look()
        return self._send_changes(link)

    def _send_changes(self, link: Link) -> bool:
        has_changed = self.packer.has_changed()
        if has_changed:
            self.send(link, self.pack()).result()
        return has_changed

    def pack(self, history: Path | None = None) -> Shipment:
        """Pack what has changed since the last shipment, and the exported history if there is one."""
        earlier = self.packer.shipments.manifests()
        return self.packer.pack(earlier[-1].have if earlier else {}, history)

    def send(self, link: Link, shipment: Shipment, profile: Profile | None = None) -> PendingReply[str]:
        """Copy a shipment, and have it verified. The last one comes with the session's final `profile`."""
        self._copy(link, self.packer.shipments.sealed_sizes())
        return link.send(messages.Unpack(self._context.id, shipment.number, profile))

    def packed_bytes(self) -> int:
        """Return the size of all shipments so far."""
        return sum(self.packer.shipments.sealed_sizes().values())

    def ahead_bytes(self) -> int:
        """Return how much history has been packed ahead so far."""
        return self._ahead_bytes

    def _copy(self, link: Link, sizes: dict[str, int], show: Callable[[int, int], None] | None = None) -> None:
        if self._remote is None or self._remote.link is not link:
            self._remote = RemoteFolder(link, self._context.id, messages.OUT)
        copy(LocalFolder(self.packer.shipments), self._remote, sizes, show or self._context.reporter.bytes)

    def _send_set_up(self, handoff: Handoff) -> Plan:
        plan = self.overlay.plan(handoff)
        self.overlay.send(self._context.link(), handoff, plan)
        return plan

    def _open_pane(self, side: Link, handoff: Handoff) -> Plan:
        """Send the set-up and open the pane, from a login that then ends, which tests that the pane outlives one."""
        with side:
            plan = self.overlay.plan(handoff)
            self.overlay.begin(handoff)
            self._context.make_contact(side)
            self.overlay.send(side, handoff, plan)
            side.call(messages.OpenPane(handoff.spec))
        return plan

    def _read_checkouts(self) -> list[messages.RepoHint]:
        """Read every file, which also finds what cannot travel. Return what helps the workstation find its clones."""
        self.packer.look()
        if self._synced_over is not None:
            # It has made its repos, and every later shipment builds on those.
            return []
        linked = self.packer.checkouts.links()
        return [
            messages.RepoHint(
                place,
                str(repo.root),
                dirs.below_home(str(repo.root)),
                repo.object_format,
                objects.sample_commits(repo.root),
                config.origin(config.travelling(repo.settings)).url,
            )
            for place, repo in self.packer.checkouts.repos.items()
            if place not in linked and not repo.is_plain
        ]

    def _export_ahead(self, handoff: Handoff) -> None:
        """Pack the history so far, so that only what is appended to it has to cross after the fence.

        A standby packs all of it, for `rescue`.
        """
        agent = self._context.agent
        session = handoff.spec.session
        folder = self._context.folder / "ahead"
        shutil.rmtree(folder, ignore_errors=True)
        before = self.packer.ahead_sizes()
        began = time.time()
        try:
            if handoff.spec.is_standby:
                mark = agent.history.mark(session)
                agent.transfer.export_running(session, dirs.private(folder))
                self._exported = (StandbyCopy(self.packer.pack_ahead(folder, whole=True), mark), began)
            else:
                agent.transfer.export_ahead(session, dirs.private(folder))
                self.packer.pack_ahead(folder)
        except (Failure, OSError) as error:
            # An error that matters will happen again in the export after the fence.
            _log.warning("the history was not sent ahead: %s", error)
        self._ahead_bytes += sum(size - before.get(name, 0) for name, size in self.packer.ahead_sizes().items())

    def _admit(
        self, link: Link, handoff: Handoff, hints: list[messages.RepoHint], is_renewed: bool
    ) -> messages.Admitted:
        """Have the workstation take the handoff, and learn what it has of it."""
        context = self._context
        is_still_writing = context.agent.sessions.state(handoff.spec.session).busy
        admitted = link.call(messages.Admit(handoff.spec, hints, time.time() if is_still_writing else 0))
        context.reached = True
        self.is_cloud = admitted.is_cloud
        if handoff.standby.prepared and not is_renewed:
            # The workstation has kept the spec that it first admitted.
            link.call(messages.Renew(handoff.spec, [name for name in admitted.held if name.endswith(".ahead")]))
        self._remote = RemoteFolder(link, handoff.id, messages.OUT, dict(admitted.held))
        context.journal.record_remote_paths(handoff.id, admitted.root, f"{admitted.overlay}/{MEMORY}")
        return admitted

    def _send_bulk(self, link: Link, handoff: Handoff, admitted: messages.Admitted) -> PendingReply[str] | None:
        """Send the first shipment, or finish one that was cut. Return None if the workstation has them all."""
        context = self._context
        folder = self.packer.shipments
        may_cut = not any(name.endswith(".json") for name in admitted.held)
        # Nobody waits for a standby, so it sends everything.
        if may_cut and not handoff.spec.is_standby:
            self._cut_history(handoff, admitted.have, admitted.held)
        numbers = folder.numbers()
        if numbers and numbers[-1] == admitted.unpacked:
            return None
        context.reporter.step("copying files")
        shipment = folder.shipment(numbers[-1]) if numbers else self.packer.pack(admitted.have)
        self._require_room(handoff, admitted)
        hint = ShallowHint(context.reporter, self.packer, handoff.spec.session)

        def show(sent: int, total: int) -> None:
            context.reporter.bytes(sent, total)
            if may_cut and handoff.spec.is_standby and total - sent > SLOW_BYTES and self._has_left_standby():
                raise _NowAwaited
            if not (handoff.request.shallow or handoff.spec.is_standby):
                hint.update(sent, total)

        context.is_sending_bulk = True
        try:
            try:
                self._copy(link, folder.sealed_sizes(), show)
            except _NowAwaited:
                held = link.call(messages.Held(handoff.id, messages.OUT))
                self._cut_history(context.handoff(), admitted.have, held)
                self._remote = RemoteFolder(link, handoff.id, messages.OUT, held)
                shipment = folder.manifests()[-1]
                self._copy(link, folder.sealed_sizes())
        finally:
            context.is_sending_bulk = False
            context.reporter.advise(None)
        return link.send(messages.Unpack(handoff.id, shipment.number))

    def _has_left_standby(self) -> bool:
        return not self._context.handoff().spec.is_standby

    def _cut_history(self, handoff: Handoff, have: dict[str, list[str]], held: dict[str, int]) -> None:
        """Pack the first shipment without the old commits that the user would wait for, if there are any."""
        folder = self.packer.shipments
        if any(each.cuts for each in folder.manifests()):
            return
        unsent = [whole - held.get(name, 0) for name, whole in folder.sealed_sizes().items()]
        if cuts := tip_first.cuts(handoff, self.packer, have, sum(unsent) if unsent else None):
            self.packer.pack_tip(have, cuts)

    def _require_room(self, handoff: Handoff, admitted: messages.Admitted) -> None:
        checkouts = 0 if admitted.unpacked else sum(repo.bytes for repo in self.repos)
        needed = checkouts + sum(self.packer.shipments.sizes().values()) - sum(admitted.held.values())
        if needed > admitted.free_bytes:
            free = size(admitted.free_bytes)
            message = f"{handoff.workstation} has {free} free, and the handoff needs {size(needed)}."
            raise Failure("disk_full", message, "Free some space there (`handoff gc`), then retry.")
