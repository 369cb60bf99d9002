"""The names of a handoff's states on both machines, and of what moves it between them. states.py has the rules."""

from __future__ import annotations

from enum import StrEnum, auto


class Phase(StrEnum):
    """Where a handoff stands on the laptop."""

    # A copy is kept ready on the workstation, while the session goes on here.
    STANDBY = auto()
    # The files are copied and the workstation is checked, while the session still works here.
    PREPARING = auto()
    # The session is fenced, and a running tool may finish.
    FENCING = auto()
    # The history and the last changes are copied and verified.
    SENDING = auto()
    # The grant is recorded. The workstation starts the agent, and waits for the model's answer.
    STARTING = auto()
    # The session runs on the workstation.
    RUNNING = auto()
    # The session is fenced there, and its work is copied home and verified.
    FETCHING = auto()
    # The workstation ends its agent.
    RELEASING = auto()
    # The work is written into the user's checkouts, and the fence is lifted.
    APPLYING = auto()
    # The session is home again.
    RETURNED = auto()
    # The handoff is called off after the grant. The workstation must first end its agent.
    REVOKING = auto()
    # The fence is lifted.
    UNDOING = auto()
    # The handoff has failed or was cancelled.
    ENDED = auto()
    # The work of a handoff that has ended is copied home.
    RESCUING = auto()
    # A session that began on the workstation is fenced there, copied home and verified, and then given up there.
    PULLING = auto()


class Event(StrEnum):
    """What moves a handoff on the laptop: the end of a step, or a command."""

    DONE = auto()
    ERROR = auto()
    CANCEL = auto()
    # `cancel --force`
    FORCE = auto()
    BACK = auto()
    START = auto()
    # The workstation has said that `rescue` was run there.
    RESCUED = auto()


class Pending(StrEnum):
    """What the laptop still has to tell the workstation, at the next contact."""

    REVOKE = auto()
    RESUME = auto()
    # A pull is called off, so the workstation keeps its session.
    KEEP = auto()


# From `start` until the grant, and until the verdict.
BEFORE_GRANT = {Phase.PREPARING, Phase.FENCING, Phase.SENDING}
GOING_OUT = BEFORE_GRANT | {Phase.STARTING}
# From `back` or `pull` until the session is free on the laptop.
COMING_HOME = {Phase.FETCHING, Phase.RELEASING, Phase.APPLYING, Phase.RESCUING, Phase.PULLING}
OVER = {Phase.RETURNED, Phase.ENDED}
# No worker has anything to do.
AT_REST = OVER | {Phase.RUNNING}
# The workstation is the session's owner.
GRANTED_AWAY = {Phase.STARTING, Phase.RUNNING, Phase.FETCHING, Phase.RELEASING, Phase.REVOKING}


class Stage(StrEnum):
    """Where a handoff stands on the workstation."""

    # The workstation has not heard of it.
    ABSENT = auto()
    RECEIVING = auto()
    # Files and history are whole on the disk.
    VERIFIED = auto()
    # The laptop has said that the session may run here.
    GRANTED = auto()
    # The agent has been given the prompt.
    LAUNCHED = auto()
    # The model has answered it.
    ACCEPTED = auto()
    # The session is fenced for `back`.
    PAUSED = auto()
    # The handoff is over, and its record is a tombstone.
    CLOSED = auto()


class Act(StrEnum):
    """What moves a handoff on the workstation: a request of the laptop, or a step of the launcher."""

    ADMIT = auto()
    WRITE = auto()
    VERIFY = auto()
    GRANT = auto()
    # The user's own word, in place of the laptop's grant.
    RESCUE = auto()
    LAUNCH = auto()
    ACCEPT = auto()
    PAUSE = auto()
    RESUME = auto()
    REVOKE = auto()


# The session is not fenced on the workstation.
MAY_RUN = {Stage.GRANTED, Stage.LAUNCHED, Stage.ACCEPTED}
# The workstation is the session's owner, even if `back` has paused it.
OWNS = MAY_RUN | {Stage.PAUSED}


class PullStage(StrEnum):
    """Where the pull of one of its own sessions stands on the workstation."""

    ABSENT = auto()
    FENCED = auto()
    # The laptop has verified its copy, and may run it. The original stays fenced for good.
    RELEASED = auto()
    # The pull was called off, and the session is free here. The record is a tombstone.
    KEPT = auto()


class PullAct(StrEnum):
    """What moves a pull on the workstation."""

    FENCE = auto()
    RELEASE = auto()
    # The laptop's word that it will never run its copy, or `cancel --force` on the workstation.
    KEEP = auto()
    # `cancel` on the workstation.
    CANCEL = auto()
