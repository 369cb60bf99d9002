"""`handoff back`: it only moves the journal, and the worker does the rest."""

from __future__ import annotations

import itertools
import os
import subprocess
import tempfile
from pathlib import Path

from handoff.core import status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import COMING_HOME, OVER, Event, Phase
from handoff.core.text import one_line
from handoff.laptop.handoffs import selection
from handoff.laptop.inbound import move_into_checkout
from handoff.link import bootstrap, shared_login, ssh
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


def begin(journal: LaptopJournal, id: str, now: bool) -> Handoff:
    handoff = journal.get(id)
    if handoff.phase is Phase.STANDBY:
        selection.require_away(handoff)
    if handoff.phase is Phase.ENDED and not handoff.granted:
        raise Failure(
            "nothing_to_bring", f"The session of {handoff.id} never ran on the workstation.", "Go on with it here."
        )
    if handoff.phase is Phase.RETURNED:
        return move_into_checkout.rejoin(journal, handoff)
    if handoff.phase not in (*COMING_HOME, *OVER, Phase.RUNNING):
        message = f"Handoff {handoff.id} is still {status.state(handoff)}."
        raise Failure("not_away", message, f"Wait for it, or run `handoff cancel {handoff.id}`.")
    with journal.edit(handoff.id) as record:
        record.interrupt = now
    return selection.push(journal, journal.move(handoff.id, Event.BACK).id)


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
