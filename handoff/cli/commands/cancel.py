"""`handoff cancel`: stop the agent on the workstation, keep its work there, and free the session here."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from handoff.cli.render import handoffs, lines
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import target, watching
from handoff.cli.support.options import (
    Json,
    id_argument,
)
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import OVER, Phase
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow, takeover
from handoff.laptop.remote.cancel import begin_cancel
from handoff.sessions import caller
from handoff.store.pull_journal import PullJournal
from handoff.workstation.requests import pulls

EXAMPLES = ["cancel k3f9x2"]

_NOT_REVOKED = Notice(
    "still_fenced",
    "The agent may be running there, so the session stays fenced here until the workstation answers.",
    "`handoff cancel ID --force` frees it now, at the risk that both machines run it until they next meet.",
)


@dataclass
class Options:
    id: Annotated[str, id_argument("A handoff's id, or part of its title.")]
    force: Annotated[bool, Option("--force", help="Free it even if the workstation cannot be reached.")] = False
    as_json: Json = False


def run(options: Options) -> int:
    """Cancel the handoff, and follow it until the session is free or the workstation proves out of reach."""
    if PullJournal.knows(options.id):
        return _keep_here(options)
    target.require_laptop(options.id, "cancel")
    journal = workers.open_journal()
    known = takeover.find_or_take_over(journal, options.id)
    if known is None:
        if not options.as_json:
            say(["No workstation has that handoff. The session is free on this laptop."])
        return 0
    handoff = begin_cancel(journal, known.id, options.force)
    updates = watching.follow_with_patience(journal, [handoff.id], Phase.REVOKING, _NOT_REVOKED)
    (view,) = watching.show(updates, options.as_json)
    if view.handoff.phase is Phase.ENDED and view.handoff.pending and (handoff.granted or handoff.is_pull):
        view = follow.once_told(journal, handoff.id)
        if options.as_json:
            print(lines.as_json(view))
    if not options.as_json:
        say(handoffs.outcome(view))
        if view.handoff.phase is Phase.ENDED:
            say(paragraph(_describe_end(handoff), indent=0))
    return 0 if view.handoff.phase in OVER else 1


def _keep_here(options: Options) -> int:
    """Call off a laptop's pull of one of this machine's own sessions."""
    caller.require_user("keep a session that a laptop is pulling")
    pulls.cancel(options.id, options.force)
    if options.as_json:
        lines.emit({"id": options.id, "state": "cancelled", "owner": "workstation"})
    else:
        say(["The session is free on this machine."])
    return 0


def _describe_end(handoff: Handoff) -> str:
    if handoff.is_pull:
        return f"The session stays on {handoff.workstation}."
    text = "The session is free on this laptop."
    if handoff.granted:
        text += f" What it did on {handoff.workstation} is kept: `handoff back {handoff.id}` fetches it."
    return text
