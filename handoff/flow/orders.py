"""`cancel`, `back` and `open`: the user's word on a handoff that exists."""

from __future__ import annotations

import json
import re
from pathlib import Path

from handoff.core import messages, status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import GRANTED_AWAY, OVER, Event, Phase
from handoff.core.text import some
from handoff.flow import debts, rejoin, unrecorded, watch, workers
from handoff.link import ssh
from handoff.link.client import Link
from handoff.store import board, workstations
from handoff.store.journal import Journal

_COMING_HOME = (Phase.FETCHING, Phase.RELEASING, Phase.APPLYING, Phase.RESCUING)
# The command is data to the workstation's shell, whichever that is.
_RUN_HEX = 'exec python3 -I -S -c "import json,os,sys;a=json.loads(bytes.fromhex(sys.argv[1]));os.execvp(a[0],a)" '


def the_one(journal: Journal, id: str | None) -> Handoff:
    """With no id: the only handoff that is open, or the only one from this folder."""
    if id is not None:
        return journal.get(id)
    found = journal.unfinished()
    here = [h for h in found if any(Path.cwd().is_relative_to(tree.source) for tree in h.visit.worktrees)]
    if len(found) == 1 or len(here) == 1:
        return (here or found)[0]
    if not found:
        raise Failure("not_away", "No session is away.", "`handoff status` lists the recent handoffs.")
    listed = some([f"{handoff.id} ({handoff.visit.title[:30]})" for handoff in found])
    raise Failure("which_handoff", f"Several sessions are away: {listed}.", "Give one of these ids.")


def recorded(journal: Journal, id: str) -> Handoff | None:
    """For `back ID` and `cancel ID`, which take over a handoff that only a workstation knows.

    None if only a fence here knew it. That is lifted, since no workstation was ever granted the session.
    """
    try:
        return journal.get(id)
    except Failure:
        if re.fullmatch("[a-z0-9]+", id) and (handoff := unrecorded.take_over(journal, id)):
            return handoff
        if id not in (lost := watch.lost_fences(journal)) or not workstations.enrolled():
            raise
    board.lift(*lost[id], id)
    return None


def cancel(journal: Journal, id: str, force: bool) -> Handoff:
    handoff = journal.move(id, Event.FORCE if force else Event.CANCEL)
    if handoff.phase in (Phase.RETURNED, Phase.APPLYING, Phase.RELEASING) and not force:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, so there is nothing to cancel."
        raise Failure("too_late", message, f"`handoff back {handoff.id}` finishes it, and says how to resume.")
    return _push(journal, handoff.id)


def back(journal: Journal, id: str, now: bool) -> Handoff:
    handoff = journal.get(id)
    if handoff.phase is Phase.ENDED and not handoff.granted:
        raise Failure(
            "nothing_to_bring", f"The session of {handoff.id} never ran on the workstation.", "Go on with it here."
        )
    if handoff.phase is Phase.RETURNED:
        return rejoin.rejoin(journal, handoff)
    if handoff.phase not in (*_COMING_HOME, *OVER, Phase.RUNNING):
        message = f"Handoff {handoff.id} is still {status.state(handoff)}."
        raise Failure("not_away", message, f"Wait for it, or run `handoff cancel {handoff.id}`.")
    with journal.edit(handoff.id) as record:
        record.interrupt = now
    return _push(journal, journal.move(handoff.id, Event.BACK).id)


def _push(journal: Journal, id: str) -> Handoff:
    workers.revive(journal, journal.get(id))
    return journal.get(id)


def open_command(journal: Journal, handoff: Handoff) -> list[str]:
    if handoff.phase not in GRANTED_AWAY:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and has no session on the workstation."
        raise Failure("not_away", message, f"`handoff status {handoff.id}` says where it is.")
    workstation = workstations.choose(handoff.workstation)
    with Link(workstation) as link:
        debts.settle(journal, link)
        argv = link.call(messages.Attach(handoff.id))
    return ssh.command(workstation, _RUN_HEX + json.dumps(argv).encode().hex(), terminal=True)
