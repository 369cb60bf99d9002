"""Requests that bring a session here: its files and history, a standby's renewals, and the old commits that follow."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import CLOSED_THERE, Failure
from handoff.core.phases import Stage
from handoff.core.readback import Readback
from handoff.core.session import Profile
from handoff.git import jj, local_clones, stores
from handoff.git.snapshot import Repo
from handoff.git.writer import Writer
from handoff.shipment.folder import Shipment
from handoff.shipment.unpacker import Unpacker, init_repo
from handoff.system import dirs, login, machine
from handoff.transfer.destination import Destination
from handoff.workstation.host import timers
from handoff.workstation.requests import panes
from handoff.workstation.requests.admission import admit
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.old_commits import OldCommits

# The launcher waits for a clock that is behind by less than this.
CLOCK_WAIT_SECONDS = 10


@cache
def _destination(hosted: HostedHandoff) -> Destination:
    """Return the handoff's destination. It is kept for the login, since it remembers the files' hashes."""
    return Destination(Unpacker(hosted.shipments(), hosted.root), hosted.folder)


def require_clock(newest: float) -> None:
    """Refuse a history from this machine's future. An agent that orders it by the clock would never answer."""
    behind = newest - time.time()
    if behind > CLOCK_WAIT_SECONDS:
        message = f"The workstation's clock is {behind:.0f} s behind the session's history."
        raise Failure("clock_behind", message, "Set both clocks (`timedatectl set-ntp true`), then try again.")


def begin(hosted: HostedHandoff, request: messages.Admit) -> messages.Admitted:
    """Admit the handoff, make its repos from whatever clones this machine has, and say what it holds so far."""
    if request.spec.profile.newest:
        require_clock(max(request.spec.profile.newest, request.time))
    admit(hosted, request.spec)
    have = {}
    with hosted.lock("files"):
        unpacked = hosted.record().arrival.unpacked
        # Once a shipment has been written, every later one builds on that.
        for hint in [] if unpacked else request.repos:
            have[hint.place] = _make_repo(hosted, hint)
    held = hosted.shipments().sizes()
    overlay = str(hosted.overlay.folder)
    return messages.Admitted(str(hosted.root), have, held, unpacked, machine.free_bytes(), overlay, timers.is_cloud())


def _make_repo(hosted: HostedHandoff, hint: messages.RepoHint) -> list[str]:
    """Make a repo with the objects of the best clone or store that there is, and list the commits that it then has."""
    store = stores.folder(hint.origin, hint.place)
    with stores.locked() if store.exists() else nullcontext():
        seed, have = local_clones.find(hint, _earlier_worktrees(hosted, hint.source)[:3] + [store] * store.exists())
        init_repo(hosted.root, hint.place, hint.object_format, seed)
        if seed and seed.parent == store.resolve():
            os.utime(store)
    return have


def _earlier_worktrees(hosted: HostedHandoff, source: str) -> list[Path]:
    """List the worktrees that other handoffs have made of this checkout of the laptop's, newest first."""
    folders = [
        dirs.worktrees(record.id) / tree.place
        for record in reversed(hosted.journal.all())
        if record.spec and record.arrival.unpacked and record.id != hosted.id
        for tree in record.spec.worktrees
        if tree.source == source
    ]
    return [folder for folder in folders if folder.exists()]


def unpack(hosted: HostedHandoff, request: messages.Unpack) -> str:
    """Write and verify a shipment, and import the history of the last. Return the folder of stored tool output."""
    spec = hosted.spec()
    destination = _destination(hosted)
    is_last = request.profile is not None
    with hosted.lock("files"):
        hosted.journal.begin_writing(hosted.id, request.shipment)
        destination.verify(request.shipment, with_history=is_last)
        # The session may have worked in a folder that git does not see.
        Writer(hosted.root).folder(spec.cwd_place)
        if request.profile:
            set_up_jj(hosted, hosted.shipments().shipment(request.shipment))
            _import_history(hosted, destination, request.profile)
        hosted.journal.finish_writing(hosted.id, request.shipment, final=is_last)
        if not is_last:
            hosted.agent.transfer.warm_up(hosted.cwd)
    return os.fspath(hosted.agent.history.outputs(spec.session) or "")


def set_up_jj(hosted: HostedHandoff, shipment: Shipment) -> None:
    """Make each checkout a jj repo that is one on the laptop. This changes git's index, so it follows the verifying."""
    for place in shipment.jj if jj.is_installed() else []:
        try:
            jj.set_up(Repo(hosted.root / place), shipment.changes(place))
        except Failure as failure:
            hosted.journal.warn(hosted.id, failure.notice)


def _import_history(hosted: HostedHandoff, destination: Destination, profile: Profile) -> None:
    """Give the verified history to the agent, fenced until the grant, and put everything on the disk."""
    session = hosted.spec().session
    require_clock(profile.newest)
    hosted.journal.begin_import(hosted.id, profile)
    hosted.sync_fence()
    hosted.agent.transfer.warm_up()
    destination.import_session(hosted.agent, session, hosted.cwd)
    hosted.journal.record_arrived(hosted.id, hosted.agent.history.mark(session))
    destination.flush()


def renew(hosted: HostedHandoff, request: messages.Renew) -> bool:
    """Keep a standby, and return whether its pane is in place with an agent that is ready."""
    record = hosted.journal.renew(request.spec, request.copy)
    copied = [piece.name for piece in record.arrival.copy.files.values()] if record.arrival.copy else []
    wanted = {*request.ahead, *copied}
    for path in hosted.shipments().folder.glob("0.*"):
        if path.name not in wanted:
            path.unlink(missing_ok=True)
    if record.arrival.unpacked:
        # Any process that the warm-up starts ends with this login, so each renewal repeats it.
        hosted.agent.transfer.warm_up(hosted.cwd)
    # This login stays open, so a pane that it made could not pass the logout test. Another login moves the pane.
    is_in_place = hosted.spec().group == request.spec.group
    return is_in_place and record.pane.ready and record.pane.outlived_login and hosted.launcher_runs()


def deepen(hosted: HostedHandoff, _: messages.Deepen) -> dict[str, list[str]]:
    """Add the old commits to their repos. Return the places that still lack some, each with those that it has."""
    hosted.require_running_here()
    return OldCommits(hosted).complete()


def ready(hosted: HostedHandoff, request: messages.Ready) -> Readback:
    """Wait until the agent could start, and return what it has read back of the set-up."""
    # The laptop may have been upgraded in the middle of this handoff. A pane that this login then makes is proved
    # later, by ending the login.
    is_replaced = panes.replace_outdated_launcher(hosted)
    hosted.journal.ask_for_readback(hosted.id)
    _await_pane(hosted, must_outlive_login=not is_replaced)
    return hosted.record().readback.answer


def _await_pane(hosted: HostedHandoff, must_outlive_login: bool) -> None:
    """Wait until the agent is ready and read back, the machine is held awake, and the pane has outlived its login."""
    while True:
        # In this order: a launcher that fails closes the handoff before it ends.
        is_running = hosted.launcher_runs()
        record = hosted.record()
        if record.stage is Stage.CLOSED:
            raise Failure.of(record.error or CLOSED_THERE)
        hosted.journal.require_not_rescued(hosted.id)
        if not is_running:
            # The launcher left no error, so it was most likely killed when the login that started it ended.
            raise Failure.of(login.ended_at_logout())
        if record.pane.power.will_sleep:
            raise Failure.of(record.pane.power.will_sleep)
        has_survived = record.pane.outlived_login or not must_outlive_login
        stays_awake = record.pane.power.is_checked or record.is_standby
        if record.pane.ready and not record.readback.is_owed and has_survived and stays_awake:
            return
        hosted.journal.wait(0.25)
