"""The errors and warnings that users see. Each has a stable code, a message, and a hint at the next step."""

from __future__ import annotations

import errno
from dataclasses import dataclass, field

from handoff.core.codec import seldom
from handoff.core.text import some


@dataclass(frozen=True)
class Part:
    """One of the things that a warning lists. A terminal shows those that are new, each by itself."""

    # What is said of it, as the start of a sentence.
    heading: str
    name: str
    # What to run on the workstation to supply it.
    command: str = field(default="", metadata=seldom())
    # Whether it is about this handoff's own work, and so is shown although it was true before.
    every_time: bool = field(default=False, metadata=seldom())
    # Whether the user has chosen this by answering a question, and so knows it.
    chosen: bool = field(default=False, metadata=seldom())


@dataclass(frozen=True)
class Notice:
    """An error or a warning as it is stored and printed. `code` is stable; `hint` is the next thing to do."""

    code: str
    message: str
    hint: str
    # What the message lists, if it is a list.
    parts: list[Part] = field(default_factory=list, hash=False, metadata=seldom())

    @classmethod
    def listing(cls, code: str, parts: list[Part], hint: str) -> Notice:
        """Return a warning whose message has a sentence for each heading, with all the names under it."""
        sentences = []
        for heading in dict.fromkeys(part.heading for part in parts):
            names = [part.name for part in parts if part.heading == heading]
            sentences.append(f"{heading}: {some(names, len(names))}.")
        return cls(code, " ".join(sentences), hint, parts)


AGENT_GONE = Notice(
    "agent_exited", "The agent on the workstation ended before the handoff was safe.", "Check that it starts there."
)
CLOSED_THERE = Notice("out_of_turn", "The workstation has closed this handoff.", "Start a new one.")


class Failure(Exception):
    """An error that is no bug of ours, and that the user is shown without a traceback."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.notice = Notice(code, message, hint)

    @classmethod
    def of(cls, notice: Notice) -> Failure:
        """Return the failure that carries this notice."""
        return cls(notice.code, notice.message, notice.hint)


class LinkLost(Failure):
    """The link failed. The request may or may not have arrived. Asking again is always safe."""


def explain(error: BaseException, machine: str) -> Notice:
    """Turn any exception into a notice that names the machine it happened on."""
    if isinstance(error, Failure):
        return error.notice
    sqlite_code = getattr(error, "sqlite_errorname", "")
    no_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if no_room or sqlite_code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
        return disk_full(machine)
    if isinstance(error, OSError) or sqlite_code:
        return Notice("io_error", f"On {machine}: {error}", "Check that path and its permissions, then try again.")
    return Notice(
        "internal_error",
        f"handoff hit a bug on {machine}: {error!r}",
        "Report it with the log under ~/.local/state/handoff/handoffs/.",
    )


def taken_over(id: str, host: str) -> Notice:
    """Return the notice for a laptop from which another has taken the handoff over."""
    message = f"{host} has taken handoff {id} over, and may run the session now. So it stays fenced here."
    return Notice("taken_over", message, f"Go on there. `handoff cancel {id} --force` frees this older copy.")


def disk_full(machine: str) -> Notice:
    """Return the notice that this machine has no space left."""
    return Notice("disk_full", f"The disk of {machine} is full.", "Free some space there (`handoff gc`), then retry.")


def rescued(id: str) -> Notice:
    """Return the notice for a handoff that `rescue` has gone on with."""
    message = "`handoff rescue` on the workstation has gone on from the standby's copy, as a new session."
    return Notice(
        "rescued",
        f"{message} The original may have gone on too, and is fenced once its laptop knows.",
        f"`handoff back {id}` on the laptop brings the new session home, and combines the work of both.",
    )
