"""Every legal move of a handoff, on both machines. A move that is not listed is refused.

The laptop walks through phases and the workstation through stages. One owner follows from four rules:

- The laptop is fenced before it sends, and records the grant (entering STARTING) before it asks for the launch.
- After the grant, only the workstation's answer to a revoke, or `--force`, leads to a phase that lifts the fence.
- CLOSED is a tombstone. Nothing leaves it, and a revoke reaches it even from ABSENT, so a late request is refused.
- LAUNCHED is entered once, and only the launcher that enters it sends the prompt.
"""

from __future__ import annotations

from enum import StrEnum, auto
from typing import NamedTuple


class Phase(StrEnum):
    STANDBY = auto()
    PREPARING = auto()
    FENCING = auto()
    SENDING = auto()
    STARTING = auto()
    RUNNING = auto()
    FETCHING = auto()
    RELEASING = auto()
    APPLYING = auto()
    RETURNED = auto()
    REVOKING = auto()
    UNDOING = auto()
    ENDED = auto()
    RESCUING = auto()


class Event(StrEnum):
    DONE = auto()
    ERROR = auto()
    CANCEL = auto()
    FORCE = auto()
    BACK = auto()
    START = auto()


class Pending(StrEnum):
    """What the laptop still has to tell the workstation, at the next contact."""

    REVOKE = auto()
    RESUME = auto()


class Move(NamedTuple):
    to: Phase
    pending: Pending | None = None


_UNDO = Move(Phase.UNDOING, Pending.REVOKE)
_BEFORE_GRANT = {Event.ERROR: _UNDO, Event.CANCEL: _UNDO, Event.FORCE: _UNDO}
_AFTER_GRANT = {Event.CANCEL: Move(Phase.REVOKING), Event.FORCE: _UNDO}

LAPTOP: dict[Phase, dict[Event, Move]] = {
    # With no fence to lift.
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
}

GOING_OUT = {Phase.PREPARING, Phase.FENCING, Phase.SENDING, Phase.STARTING}
COMING_HOME = {Phase.FETCHING, Phase.RELEASING, Phase.APPLYING, Phase.RESCUING}
# These write to the user's checkouts, so no command cuts them short. `--force` counts only once the step is stuck.
UNINTERRUPTIBLE = {Phase.APPLYING}
OVER = {Phase.RETURNED, Phase.ENDED}
AT_REST = OVER | {Phase.RUNNING}
GRANTED_AWAY = {Phase.STARTING, Phase.RUNNING, Phase.FETCHING, Phase.RELEASING, Phase.REVOKING}


class Stage(StrEnum):
    ABSENT = auto()
    RECEIVING = auto()
    VERIFIED = auto()
    GRANTED = auto()
    LAUNCHED = auto()
    ACCEPTED = auto()
    PAUSED = auto()
    CLOSED = auto()


class Act(StrEnum):
    ADMIT = auto()
    WRITE = auto()
    VERIFY = auto()
    GRANT = auto()
    LAUNCH = auto()
    ACCEPT = auto()
    PAUSE = auto()
    RESUME = auto()
    REVOKE = auto()


_REVOKE = {Act.REVOKE: Stage.CLOSED}

WORKSTATION: dict[Stage, dict[Act, Stage]] = {
    Stage.ABSENT: {Act.ADMIT: Stage.RECEIVING, **_REVOKE},
    Stage.RECEIVING: {Act.ADMIT: Stage.RECEIVING, Act.WRITE: Stage.RECEIVING, Act.VERIFY: Stage.VERIFIED, **_REVOKE},
    Stage.VERIFIED: {Act.ADMIT: Stage.VERIFIED, Act.WRITE: Stage.RECEIVING, Act.GRANT: Stage.GRANTED, **_REVOKE},
    Stage.GRANTED: {Act.GRANT: Stage.GRANTED, Act.LAUNCH: Stage.LAUNCHED, **_REVOKE},
    Stage.LAUNCHED: {Act.GRANT: Stage.LAUNCHED, Act.ACCEPT: Stage.ACCEPTED, **_REVOKE},
    Stage.ACCEPTED: {Act.GRANT: Stage.ACCEPTED, Act.PAUSE: Stage.PAUSED, Act.RESUME: Stage.ACCEPTED, **_REVOKE},
    Stage.PAUSED: {Act.PAUSE: Stage.PAUSED, Act.RESUME: Stage.ACCEPTED, **_REVOKE},
    Stage.CLOSED: _REVOKE,
}

MAY_RUN = {Stage.GRANTED, Stage.LAUNCHED, Stage.ACCEPTED}
OWNS = MAY_RUN | {Stage.PAUSED}
