"""The board: the folder of small JSON files through which handoff and the bridges talk.

docs/formats.md describes each kind of file. Hooks load this on every tool call, so it uses plain strings and imports
little. Other code reads and sets fences through `fences`, which gives them a type.
"""

from __future__ import annotations

import json
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
# The kinds of file, each with a folder of its own.
FENCES = "fences"
NOTES = "notes"
SESSIONS = "sessions"
PROCESSES = "processes"
SIGNALS = "signals"
CHOICES = "choices"
# In place of a handoff's id: the fence on a session that came back under a new id. It guards an old history for good.
SUPERSEDED = "superseded"
# The start of the id of a throwaway session, with which a bridge is tried.
TRIAL = "trial-"


def root() -> str:
    """Return the board's folder."""
    state = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "handoff", "board")


def path(kind: str, agent: str, name: str) -> str:
    """Return the path of one file."""
    return os.path.join(root(), kind, agent, name.replace("/", "_") + ".json")


def read(kind: str, agent: str, name: str) -> dict[str, Any] | None:
    """Return a file's fields, or None if there is no such file.

    A damaged file reads as empty, so a damaged fence still fences.
    """
    try:
        with open(path(kind, agent, name), "rb") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        return {}


def names(kind: str, agent: str) -> list[str]:
    """List the names of an agent's files of one kind."""
    folder = os.path.join(root(), kind, agent)
    return (
        [name.removesuffix(".json") for name in os.listdir(folder) if name.endswith(".json")]
        if os.path.isdir(folder)
        else []
    )


def agents(kind: str) -> list[str]:
    """List the agents that have a folder for this kind of file."""
    folder = os.path.join(root(), kind)
    return os.listdir(folder) if os.path.isdir(folder) else []


def write(kind: str, agent: str, name: str, fields: dict[str, Any], durable: bool = False) -> None:
    """Replace a file in one step. With `durable`, wait until it is on the disk."""
    target = path(kind, agent, name)
    folder = os.path.dirname(target)
    draft = f"{target}.{os.urandom(4).hex()}.draft"
    _make_private(folder)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(json.dumps({**fields, "version": VERSION}))
        file.flush()
        if durable:
            os.fsync(file.fileno())
    os.replace(draft, target)
    if durable:
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def lock_file(agent: str) -> str:
    """Return the file that an agent's hooks lock while they change a session's record."""
    folder = os.path.join(root(), SESSIONS, agent)
    _make_private(folder)
    return os.path.join(folder, "lock")


def _make_private(folder: str) -> None:
    """Create the folder and any missing parents, each for the user alone."""
    if not os.path.isdir(folder):
        _make_private(os.path.dirname(folder))
        os.makedirs(folder, 0o700, exist_ok=True)


def remove(kind: str, agent: str, name: str) -> None:
    """Delete a file, if it is there."""
    try:
        os.unlink(path(kind, agent, name))
    except FileNotFoundError:
        return


def fence(agent: str, session: str, handoff: str, message: str, interrupt: bool = False, **fields: Any) -> None:
    """Write a session's fence durably. `fences.put` says what the fields mean."""
    marker = {"handoff": handoff, "message": message, "interrupt": interrupt, **fields}
    write(FENCES, agent, session, marker, durable=True)


def inherit(agent: str, copy: str, origin: str, made: float) -> None:
    """Give a copy of a session its origin's fence, if the copy was `made` after the handoff began.

    Such a copy would go on with the same work.
    """
    marker = read(FENCES, agent, origin) or {}
    if "since" in marker and made >= marker["since"] and read(FENCES, agent, copy) is None:
        write(FENCES, agent, copy, marker | {"origin": origin}, durable=True)
        # `lift` frees the origin first and its copies second, so it may have missed this one.
        if read(FENCES, agent, origin) is None:
            remove(FENCES, agent, copy)


def lift(agent: str, session: str, handoff: str | None = None) -> None:
    """Remove a session's fence.

    Given a handoff, remove the fence only if that handoff set it, and remove those of the session's copies too.
    """
    marker = read(FENCES, agent, session)
    if marker is not None and handoff in (None, marker.get("handoff", handoff)):
        remove(FENCES, agent, session)
    if handoff:
        lift_copies(agent, handoff)


def lift_copies(agent: str, handoff: str) -> None:
    """Remove the fences that copies of a session have inherited from this handoff."""
    for name in names(FENCES, agent):
        marker = read(FENCES, agent, name) or {}
        if "origin" in marker and marker["handoff"] == handoff:
            remove(FENCES, agent, name)


def signal(agent: str, session: str, kind: str, **fields: Any) -> None:
    """Ask the bridge that holds the session to do something. The bridge removes the file when it acts on it."""
    write(SIGNALS, agent, f"{session}.{kind}", {"session": session, "kind": kind, "at": time.time(), **fields})
