"""`cancel`, `back` and `open`: the user's word on a handoff that exists."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from handoff.core import lookup, messages, status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import COMING_HOME, GRANTED_AWAY, OVER, Event, Phase
from handoff.core.text import one_line
from handoff.laptop import pending, workers
from handoff.laptop.commands import rejoin, takeover
from handoff.laptop.commands.status import lost_fences
from handoff.link import bootstrap, shared_login, ssh
from handoff.link.client import Link
from handoff.store import board, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


def the_one(journal: LaptopJournal, id: str | None) -> Handoff:
    """With no id: the only handoff that is open, or the only one from this folder."""
    if id is not None:
        return journal.find(id)
    found = journal.unfinished()
    here = lookup.from_here(found)
    if len(found) == 1 or len(here) == 1:
        return (here or found)[0]
    if not found:
        raise Failure("not_away", "No session is away.", "`handoff status` lists the recent handoffs.")
    raise lookup.several("Several sessions are away", found)


def recorded(journal: LaptopJournal, id: str) -> Handoff | None:
    """For `back ID` and `cancel ID`, which take over a handoff that only a workstation knows.

    None if only a fence here knew it. That is lifted, since no workstation was ever granted the session.
    """
    try:
        return journal.find(id)
    except Failure as failure:
        if failure.notice.code == "which_handoff":
            raise
        if re.fullmatch("[a-z0-9]+", id) and (handoff := takeover.take_over(journal, id)):
            return handoff
        if id not in (lost := lost_fences(journal)) or not workstations.enrolled():
            raise
    board.lift(*lost[id], id)
    return None


def cancel(journal: LaptopJournal, id: str, force: bool) -> Handoff:
    handoff = journal.move(id, Event.FORCE if force else Event.CANCEL)
    if handoff.phase in (Phase.RETURNED, Phase.APPLYING, Phase.RELEASING) and not force:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, so there is nothing to cancel."
        raise Failure("too_late", message, f"`handoff back {handoff.id}` finishes it, and says how to resume.")
    return _push(journal, handoff.id)


def back(journal: LaptopJournal, id: str, now: bool) -> Handoff:
    handoff = journal.get(id)
    if handoff.phase is Phase.STANDBY:
        require_away(handoff)
    if handoff.phase is Phase.ENDED and not handoff.granted:
        raise Failure(
            "nothing_to_bring", f"The session of {handoff.id} never ran on the workstation.", "Go on with it here."
        )
    if handoff.phase is Phase.RETURNED:
        return rejoin.rejoin(journal, handoff)
    if handoff.phase not in (*COMING_HOME, *OVER, Phase.RUNNING):
        message = f"Handoff {handoff.id} is still {status.state(handoff)}."
        raise Failure("not_away", message, f"Wait for it, or run `handoff cancel {handoff.id}`.")
    with journal.edit(handoff.id) as record:
        record.interrupt = now
    return _push(journal, journal.move(handoff.id, Event.BACK).id)


def _push(journal: LaptopJournal, id: str) -> Handoff:
    handoff = journal.get(id)
    # The worker has no terminal in which to ask.
    if handoff.phase not in (*OVER, Phase.UNDOING) and handoff.workstation in (known := workstations.enrolled()):
        shared_login.ensure(known[handoff.workstation])
    workers.revive(journal, handoff)
    return journal.get(id)


def require_away(handoff: Handoff) -> None:
    if handoff.phase is Phase.STANDBY:
        message = f"Handoff {handoff.id} is only on standby: the session is on this laptop."
        raise Failure("not_away", message, "`handoff start` moves it.")
    if handoff.phase not in GRANTED_AWAY:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and has no session on the workstation."
        kept = f"`handoff diff {handoff.id}` shows what it did there, and `handoff back {handoff.id}` fetches that."
        hint = (
            kept
            if handoff.phase is Phase.ENDED and handoff.granted
            else f"`handoff status {handoff.id}` says where it is."
        )
        raise Failure("not_away", message, hint)


def open_command(journal: LaptopJournal, handoff: Handoff) -> list[str]:
    require_away(handoff)
    workstation = workstations.choose(handoff.workstation)
    with Link(workstation) as link:
        pending.settle(journal, link)
        argv = link.call(messages.Attach(handoff.id))
    return ssh.command(workstation, ssh.as_data(argv), terminal=True)


def fetch_leftovers(handoff: Handoff) -> Path:
    """Into a folder of their own: they may have any name, and nothing compares them with the user's files."""
    if not handoff.leftovers:
        raise Failure("nothing_to_bring", f"Handoff {handoff.id} has left nothing behind.", "Run `handoff back` first.")
    workstation = workstations.choose(handoff.workstation)
    names = (f"workstation-{number}" if number > 1 else "workstation" for number in itertools.count(1))
    folder = next(dirs.kept(handoff.id) / name for name in names if not (dirs.kept(handoff.id) / name).exists())
    shared_login.ensure(workstation)
    command = ssh.command(workstation, ssh.as_data(handoff.leftovers, greeting=bootstrap.READY))
    with (
        tempfile.TemporaryFile() as said,
        subprocess.Popen(command, bufsize=0, stdout=subprocess.PIPE, stderr=said) as far,
    ):
        assert far.stdout
        # Start-up files may print first.
        ready = bootstrap.READY in far.stdout
        unpacking = ["tar", "-xf", "-", "--no-same-owner", "-C", str(dirs.private(folder))]
        failed = not ready or subprocess.run(unpacking, stdin=far.stdout, stderr=said).returncode
        far.stdout.close()
        if far.wait() or failed:
            said.seek(0)
            message = f"Not all was fetched into {dirs.short(folder)}: {one_line(os.fsdecode(said.read()[-400:]))}"
            raise Failure("io_error", message, f"Check that {workstation.name} can be reached and still has the files.")
    return folder
