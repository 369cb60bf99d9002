"""Which function does the work of each phase."""

from __future__ import annotations

from functools import partial

from handoff.core import messages
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.laptop.handoffs import rescues
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import apply, fetch
from handoff.laptop.outbound import fencing, stopped_turn
from handoff.laptop.outbound.steps import Outbound
from handoff.laptop.pull.step import pull
from handoff.laptop.remote import unrecorded
from handoff.laptop.remote.status_poll import StatusPoll
from handoff.laptop.standby.schedule import Schedule
from handoff.laptop.worker.driver import Step
from handoff.store import board


def table(context: StepContext) -> dict[Phase, Step]:
    """Return the step of each phase that is not at rest."""
    outbound = Outbound(context)
    return {
        Phase.STANDBY: Schedule(context, outbound).keep_up_to_date,
        Phase.PREPARING: outbound.prepare,
        Phase.FENCING: partial(fencing.fence, context),
        Phase.SENDING: outbound.send,
        Phase.STARTING: outbound.start,
        Phase.FETCHING: partial(fetch.fetch, context),
        Phase.RESCUING: partial(fetch.fetch, context),
        Phase.PULLING: partial(pull, context),
        Phase.RELEASING: partial(revoke, context),
        Phase.REVOKING: partial(revoke, context),
        Phase.APPLYING: partial(apply.apply, context),
        Phase.UNDOING: partial(_undo, context),
    }


def revoke(context: StepContext, handoff: Handoff) -> None:
    """Have the workstation end its agent, and wait until it has."""
    context.reporter.step(f"ending the agent on {handoff.workstation}")
    context.link().call(messages.Revoke(handoff.id, handoff.takeover.claim))


def _undo(context: StepContext, handoff: Handoff) -> None:
    """Lift the fence, and let the turn go on that it ended."""
    board.lift(handoff.spec.agent, handoff.spec.session, handoff.id)
    if rescues.keep_fenced(context.journal, handoff):
        return
    if handoff.error and handoff.error.code == "session_away":
        # The workstation runs the session under a handoff whose record and fence this laptop has lost.
        with StatusPoll(context.journal, patient=True) as poll:
            unrecorded.Search(context.journal, poll, []).fence_found()
    elif handoff.turn.mark is not None:
        context.reporter.step("continuing the session here")
        stopped_turn.go_on(context, handoff)
