"""Every rule by which a handoff moves, on both machines. A move that is not listed raises `IllegalMove`.

The laptop walks through phases and the workstation through stages, which phases.py names. The functions here change a
record in memory, and each journal calls them inside a transaction. One owner follows from four rules:

- The laptop is fenced before it sends, and records the grant (entering STARTING) before it asks for the launch.
- After the grant, only the workstation's answer to a revoke, or `--force`, leads to a phase that lifts the fence.
- CLOSED is a tombstone. Nothing leaves it, and a revoke reaches it even from ABSENT, so a late request is refused.
- LAUNCHED is entered once, and only the launcher that enters it sends the prompt.

The one exception is `rescue`, with which the user has the workstation go on from a standby, under a new session id.
The workstation then refuses every request of the laptop's until that has fenced the original.

In a pull the workstation is the giver. It records the release before it answers, and the laptop applies the work only
after that answer. The laptop says KEEP only of a pull that it will never apply.
"""

from __future__ import annotations

from typing import NamedTuple

from handoff.core import lid
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, BEFORE_GRANT, OWNS, Act, Event, Pending, Phase, PullAct, PullStage, Stage
from handoff.core.pull import PullRecord
from handoff.core.records import HandoffSpec
from handoff.core.workstation_record import RESCUE_CLAIM, Claim, Rescue, WorkstationRecord


class IllegalMove(Failure):
    """The handoff is in no state for what was asked of it."""

    def __init__(self, message: str) -> None:
        super().__init__("out_of_turn", message, "Run `handoff status`, then start again if the handoff is over.")


# The laptop


class Move(NamedTuple):
    """A cell of the laptop's table."""

    to: Phase
    # What the workstation must be told because of the move, if it has been contacted at all.
    pending: Pending | None = None


_UNDO = Move(Phase.UNDOING, Pending.REVOKE)
_BEFORE_GRANT = {Event.ERROR: _UNDO, Event.CANCEL: _UNDO, Event.FORCE: _UNDO}
_AFTER_GRANT = {Event.CANCEL: Move(Phase.REVOKING), Event.FORCE: _UNDO}

LAPTOP: dict[Phase, dict[Event, Move]] = {
    # A standby has no fence to lift, so it ends at once. It is done when it has been idle for too long.
    Phase.STANDBY: {
        Event.START: Move(Phase.PREPARING),
        **dict.fromkeys((Event.DONE, *_BEFORE_GRANT), Move(Phase.ENDED, Pending.REVOKE)),
    },
    Phase.PREPARING: {Event.DONE: Move(Phase.FENCING), **_BEFORE_GRANT},
    Phase.FENCING: {Event.DONE: Move(Phase.SENDING), **_BEFORE_GRANT},
    Phase.SENDING: {Event.DONE: Move(Phase.STARTING), **_BEFORE_GRANT},
    Phase.STARTING: {Event.DONE: Move(Phase.RUNNING), Event.ERROR: Move(Phase.REVOKING), **_AFTER_GRANT},
    Phase.RUNNING: {Event.BACK: Move(Phase.FETCHING), **_AFTER_GRANT},
    Phase.FETCHING: {
        Event.DONE: Move(Phase.RELEASING),
        Event.ERROR: Move(Phase.RUNNING, Pending.RESUME),
        **_AFTER_GRANT,
    },
    Phase.RELEASING: {Event.DONE: Move(Phase.APPLYING), Event.FORCE: Move(Phase.APPLYING, Pending.REVOKE)},
    Phase.APPLYING: {Event.DONE: Move(Phase.RETURNED), Event.FORCE: Move(Phase.UNDOING)},
    Phase.RETURNED: {},
    Phase.REVOKING: {Event.DONE: Move(Phase.UNDOING), Event.FORCE: _UNDO},
    Phase.UNDOING: {Event.DONE: Move(Phase.ENDED)},
    Phase.ENDED: {Event.BACK: Move(Phase.RESCUING)},
    Phase.RESCUING: {
        Event.DONE: Move(Phase.APPLYING),
        **dict.fromkeys((Event.ERROR, Event.CANCEL, Event.FORCE), Move(Phase.ENDED)),
    },
    Phase.PULLING: {
        Event.DONE: Move(Phase.APPLYING),
        **dict.fromkeys((Event.ERROR, Event.CANCEL, Event.FORCE), Move(Phase.ENDED, Pending.KEEP)),
    },
}

# The laptop may learn of a rescue in any phase that it reaches without the workstation's answer.
for _phase in (Phase.STANDBY, *BEFORE_GRANT, Phase.STARTING, Phase.REVOKING, Phase.UNDOING, Phase.ENDED):
    LAPTOP[_phase][Event.RESCUED] = Move(Phase.RUNNING)

# Commands that ask for what is already under way or done. They are allowed, and the phase stays.
REPEATED: dict[Event, set[Phase]] = {
    Event.CANCEL: {Phase.REVOKING, Phase.UNDOING, Phase.ENDED},
    Event.FORCE: {Phase.UNDOING, Phase.ENDED, Phase.RETURNED},
    Event.BACK: {Phase.FETCHING, Phase.RELEASING, Phase.APPLYING, Phase.RESCUING, Phase.PULLING},
}

# These write to the user's checkouts, so no command cuts them short. `--force` counts only once the step is stuck.
UNINTERRUPTIBLE = {Phase.APPLYING}
# In these only the workstation's answer will do, however long the link is down.
NO_GIVING_UP = {Phase.STARTING, Phase.REVOKING, Phase.RELEASING}

# After the grant, a login that fails says nothing about the agent, which may be hard at work.
_LOCKED_OUT = ("login_failed", "host_key_changed", "challenge_failed", "not_a_tunnel", "python_missing")
# Errors that a second handoff would meet just the same.
_NO_WAY_THERE = (*_LOCKED_OUT, "unreachable", "wake_failed", "lid_too_late", "rescued")
# Errors after the grant that an old standby may cause, and that a fresh handoff may not meet.
# With any other, the model may already have acted on the prompt.
_MAY_BE_STALE = ("model_auth", "model_unknown", "signed_out", "setup_failed", "git_failed")


def gets_stuck(phase: Phase, error: Notice) -> bool:
    """Return whether a step's error leaves the handoff in its phase, until the user acts."""
    return Event.ERROR not in LAPTOP[phase] or (phase is Phase.STARTING and error.code in _LOCKED_OUT)


def advance(handoff: Handoff, event: Event, now: float, error: Notice | None = None) -> None:
    """Move the laptop's record by an event. `error` goes with `Event.ERROR`."""
    before = handoff.phase
    if event is Event.DONE and before in BEFORE_GRANT and handoff.request.is_too_late(now):
        event, error = Event.ERROR, lid.TOO_LATE
    move = LAPTOP[before].get(event)
    is_repeated = before in REPEATED.get(event, ())
    is_too_early = event is Event.FORCE and before in UNINTERRUPTIBLE and handoff.obstacle is None
    # The workstation has kept the session of a pull that has ended, so there is nothing to rescue.
    is_kept = event is Event.BACK and before is Phase.ENDED and handoff.is_pull
    if (move is None and not is_repeated) or is_too_early or is_kept:
        raise IllegalMove(f"Handoff {handoff.id} is {before}, so `{event}` does not fit.")
    if event in (Event.CANCEL, Event.FORCE) and before is not Phase.ENDED and not handoff.back.rescued:
        # The user wants no second try.
        handoff.standby.fallback = ""
    if move is None:
        return
    _record_error(handoff, error)
    if move.pending and handoff.contacted:
        handoff.pending = move.pending
    handoff.phase = move.to
    if move.to in AT_REST:
        handoff.at_rest_since = now
    _enter(handoff, before, event)


def _record_error(handoff: Handoff, error: Notice | None) -> None:
    """Record a step's error. An error while fetching fails only this `back`, and any other fails the handoff."""
    if handoff.phase in (Phase.FETCHING, Phase.RESCUING):
        handoff.obstacle = error
    else:
        handoff.obstacle = None
        handoff.error = handoff.error or error


def _enter(handoff: Handoff, before: Phase, event: Event) -> None:
    """Update the fields that depend on the phase which the handoff has just entered."""
    match handoff.phase:
        case Phase.STARTING:
            handoff.granted = True
        case Phase.RUNNING:
            handoff.standby.fallback = ""
            handoff.turn.mark = None
            if event is Event.RESCUED:
                handoff.granted = True
                handoff.pending = handoff.error = None
                handoff.spec.standby_seconds = 0
        case Phase.FETCHING | Phase.RESCUING:
            handoff.back.attempt += 1
            handoff.back.rescued = handoff.phase is Phase.RESCUING
            handoff.back.result = None
            handoff.last_report.report = None
            if handoff.pending is Pending.RESUME:
                handoff.pending = None
        case Phase.RETURNED:
            handoff.error = None
        case Phase.UNDOING:
            handoff.back.result = None
            if before in UNINTERRUPTIBLE:
                handoff.warnings.append(_unfinished_return(handoff))
            if handoff.is_pull:
                handoff.pending = Pending.KEEP
        case Phase.ENDED if before is Phase.STANDBY and event is Event.DONE:
            handoff.standby.lapsed = True


def _unfinished_return(handoff: Handoff) -> Notice:
    command, subject = ("pull", handoff.spec.session) if handoff.is_pull else ("back", handoff.id)
    message = f"`handoff {command}` did not finish, so your checkout may have only part of the session's work."
    return Notice("back_unfinished", message, f"`handoff {command} {subject}` brings the rest.")


def will_begin_afresh(failed: Handoff) -> bool:
    """Return whether a second handoff takes this one's place, because its standby may be why it failed.

    It needs an id of its own, since the workstation keeps a tombstone for the first.
    """
    if not failed.standby.fallback or failed.error is None or failed.back.rescued:
        return False
    if failed.granted:
        # With the lid shut, the laptop may learn of the failure only in the morning.
        return failed.error.code in _MAY_BE_STALE and not failed.request.lid_closed
    return failed.error.code not in _NO_WAY_THERE


# The workstation

_REVOKE = {Act.REVOKE: Stage.CLOSED}
_UNGRANTED = {Act.WRITE: Stage.RECEIVING, Act.RESCUE: Stage.GRANTED, **_REVOKE}

WORKSTATION: dict[Stage, dict[Act, Stage]] = {
    Stage.ABSENT: {Act.ADMIT: Stage.RECEIVING, **_REVOKE},
    Stage.RECEIVING: {Act.ADMIT: Stage.RECEIVING, Act.VERIFY: Stage.VERIFIED, **_UNGRANTED},
    Stage.VERIFIED: {Act.ADMIT: Stage.VERIFIED, Act.GRANT: Stage.GRANTED, **_UNGRANTED},
    Stage.GRANTED: {Act.GRANT: Stage.GRANTED, Act.LAUNCH: Stage.LAUNCHED, **_REVOKE},
    Stage.LAUNCHED: {Act.GRANT: Stage.LAUNCHED, Act.ACCEPT: Stage.ACCEPTED, **_REVOKE},
    Stage.ACCEPTED: {Act.GRANT: Stage.ACCEPTED, Act.PAUSE: Stage.PAUSED, Act.RESUME: Stage.ACCEPTED, **_REVOKE},
    Stage.PAUSED: {Act.PAUSE: Stage.PAUSED, Act.RESUME: Stage.ACCEPTED, **_REVOKE},
    Stage.CLOSED: _REVOKE,
}


def out_of_turn(record: WorkstationRecord) -> IllegalMove:
    """Return the error for a request that does not fit the record, most often because it comes late."""
    return IllegalMove(
        f"The workstation has handoff {record.id} as {record.stage}, and refused a request that does not fit."
    )


def allows(record: WorkstationRecord, act: Act) -> bool:
    """Return whether the table lists this act for the record's stage."""
    return act in WORKSTATION[record.stage]


def apply(record: WorkstationRecord, act: Act) -> None:
    """Move the workstation's record by an act."""
    if not allows(record, act):
        raise out_of_turn(record)
    record.stage = WORKSTATION[record.stage][act]


def require_only_owner(spec: HandoffSpec, others: list[WorkstationRecord]) -> None:
    """Refuse a handoff if another of the same session owns it here, or is newer and still open."""
    for other in others:
        is_newer = other.spec is not None and other.spec.epoch > spec.epoch
        if other.id != spec.id and (other.stage in OWNS or (is_newer and other.stage is not Stage.CLOSED)):
            message = f"The workstation already has this session, as handoff {other.id}."
            hint = f"Run `handoff back {other.id}` or `handoff cancel {other.id}` on the laptop that sent it."
            raise Failure("session_away", message, hint)


def begin_writing(record: WorkstationRecord, shipment: int) -> None:
    """Begin to write a shipment, unless a newer one has been begun."""
    if shipment < record.arrival.writing:
        raise out_of_turn(record)
    apply(record, Act.WRITE)
    record.arrival.writing = shipment


def finish_writing(record: WorkstationRecord, shipment: int, is_last: bool) -> None:
    """Record that a shipment is whole on the disk, unless a newer one has been begun meanwhile."""
    if shipment != record.arrival.writing:
        raise out_of_turn(record)
    apply(record, Act.VERIFY if is_last else Act.WRITE)
    record.arrival.unpacked = shipment


def grant(record: WorkstationRecord, shipment: int, prompt: str) -> None:
    """Take the grant, if it is for the shipment that was verified."""
    if shipment != record.arrival.unpacked or record.rescue:
        raise out_of_turn(record)
    apply(record, Act.GRANT)
    record.arrival.prompt = prompt


def rescue(record: WorkstationRecord, session: str, prompt: str, mark: int) -> None:
    """Let the copy run as the new `session`, with no grant. `mark` is where the laptop's history ended in the copy."""
    apply(record, Act.RESCUE)
    assert record.spec
    record.rescue = Rescue(record.spec.session, mark)
    record.claim = Claim(RESCUE_CLAIM)
    record.spec.session = session
    record.spec.standby_seconds = 0
    record.history.imported = True
    record.arrival.prompt = prompt


def pause(record: WorkstationRecord, attempt: int) -> None:
    """Pause for an attempt of `back`, unless that attempt has been given up or a later one has come."""
    if attempt <= record.back.resumed or attempt < record.back.paused:
        raise out_of_turn(record)
    apply(record, Act.PAUSE)
    record.back.paused = attempt


def resume(record: WorkstationRecord, attempt: int) -> None:
    """Give up an attempt of `back`. The session goes on, unless a later attempt has paused it or it is over."""
    record.back.resumed = max(record.back.resumed, attempt)
    if attempt >= record.back.paused and allows(record, Act.RESUME):
        apply(record, Act.RESUME)


def revoke(record: WorkstationRecord, error: Notice | None) -> None:
    """Make the record a tombstone. One that is a tombstone already keeps its error."""
    if record.stage is not Stage.CLOSED:
        record.error = error
    apply(record, Act.REVOKE)


# A pull, on the workstation

_KEEP = {PullAct.KEEP: PullStage.KEPT, PullAct.CANCEL: PullStage.KEPT}

PULL: dict[PullStage, dict[PullAct, PullStage]] = {
    PullStage.ABSENT: {PullAct.FENCE: PullStage.FENCED, **_KEEP},
    PullStage.FENCED: {PullAct.FENCE: PullStage.FENCED, PullAct.RELEASE: PullStage.RELEASED, **_KEEP},
    # The answer to a release may be lost, after which the laptop can still give up.
    PullStage.RELEASED: {PullAct.RELEASE: PullStage.RELEASED, PullAct.KEEP: PullStage.KEPT},
    PullStage.KEPT: _KEEP,
}


def move_pull(record: PullRecord, act: PullAct) -> None:
    """Move the workstation's record of a pull by an act."""
    if act not in PULL[record.stage]:
        raise IllegalMove(f"The workstation has {record.stage} the session of pull {record.id}, so it refused `{act}`.")
    record.stage = PULL[record.stage][act]
