"""What the adapters share in finding the folders that a session was given beside its own, as with --add-dir."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from handoff.core.overlay import with_paths
from handoff.core.session import Session
from handoff.store import board


def _moves(session: Session) -> dict[str, str]:
    return dict((board.read(board.NOTES, session.agent, session.id) or {}).get("moves", {}))


def resolved(session: Session, names: Iterable[str]) -> list[Path]:
    """Return the full path of each named folder, once, and without the session's own.

    A session that has come back names its folders by the workstation's paths until its next turn.
    """
    cwd = Path(session.cwd)
    moves = _moves(session)
    found = ((cwd / os.path.expanduser(with_paths(name, moves))).resolve() for name in names)
    return [folder for folder in dict.fromkeys(found) if folder != cwd.resolve()]


def of_a_turn(session: Session, names: list[str], cwd: str) -> list[str]:
    """Return the folders that a turn in the folder `cwd` had, as far as they count here.

    Of a turn on the workstation only those count that came home. Any other is a folder of that machine.
    """
    if Path(cwd).resolve() == Path(session.cwd).resolve():
        return names
    moves = _moves(session)
    return [name for name in names if with_paths(name, moves) != name]


def may_be_set(key: str, settings_files: Iterable[Path]) -> bool:
    """Return whether any of these files has the key. If none has, `start` need not wait for the agent to be asked."""
    return any(
        key.encode() in path.read_bytes() for path in settings_files if os.access(path, os.R_OK) and path.is_file()
    )
