"""What handoff needs from a terminal multiplexer.

A pane is found by a tag that handoff gives it, since a multiplexer's own ids are reused after a restart. Panes are
arranged by `Group`: a space, which is a tmux session or a herdr workspace, and a tab in it.
"""

from __future__ import annotations

import os
import shutil
from abc import ABC, abstractmethod
from typing import ClassVar

from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.session import Activity
from handoff.core.text import one_line
from handoff.system import dirs, files

_TERMINFO = ("TERMINFO", "TERMINFO_DIRS")


class Multiplexer(ABC):
    """One multiplexer, as a process with the given environment reaches it."""

    # The name of its program.
    name: ClassVar[str]
    # The variables that it sets in a pane, and that the agent may inherit.
    pane_variables: ClassVar[tuple[str, ...]]

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self.environment = dict(os.environ) if environment is None else environment

    def program(self) -> str | None:
        """Return the path of its program, or None if it is not installed."""
        return shutil.which(self.name, path=self.environment.get("PATH"))

    def place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        """Run `argv` in a new pane of the group's tab, unless a pane has this tag. Start the server if need be."""
        # Neither program keeps names unique, so two callers would make two spaces.
        with files.locked(dirs.state() / f"{self.name}.lock"):
            self._place(group, tag, one_line(title, 40), argv)

    @abstractmethod
    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        """Do the work of `place`, under its lock."""

    @abstractmethod
    def where(self, tag: str) -> Group | None:
        """Return the space and tab of the pane, or None if there is no such pane."""

    @abstractmethod
    def screen(self, tag: str) -> str:
        """Return the text that the pane shows, or nothing if it is gone."""

    @abstractmethod
    def press(self, tag: str, key: str) -> None:
        """Press a key in the pane. `key` is what a terminal sends for it."""

    @abstractmethod
    def paste(self, tag: str, text: str) -> None:
        """Paste text into the pane.

        Its program must have asked for bracketed pastes, and the text may hold no escape.
        """

    @abstractmethod
    def close(self, tag: str) -> None:
        """Close the pane, if it is there."""

    @abstractmethod
    def focus(self, tag: str) -> list[str]:
        """Select the pane, and return the command that shows it in a terminal."""

    @abstractmethod
    def focus_own(self) -> list[str]:
        """Select the pane that the environment is `inside`, and return the command that shows it in a terminal."""

    @abstractmethod
    def inside(self) -> bool:
        """Return whether the environment is that of one of this multiplexer's panes."""

    @abstractmethod
    def show_inside(self, tag: str) -> bool:
        """Switch to the pane, for a user who is `inside` the multiplexer. Return whether that server has it."""

    @abstractmethod
    def open_beside(self, argv: list[str]) -> None:
        """Run `argv` in a new pane, next to the one that the environment is `inside`.

        The new pane outlives that one.
        """

    def report(self, tag: str, agent: str, activity: Activity) -> None:
        """Show the agent's state, if the multiplexer has a place for it."""
        return

    def in_known_terminal(self, command: list[str]) -> list[str]:
        """Return a command that runs this one, as an xterm if this machine does not know the terminal's own type."""
        # A plain SSH command lacks what the user's profile says of where the types are.
        places = [f"{name}={self.environment[name]}" for name in _TERMINFO if name in self.environment]
        script = 'tput cup 0 0 > /dev/null 2>&1 || export TERM=xterm-256color; exec "$@"'
        return ["env", *places, "/bin/sh", "-c", script, "sh", *command]

    def failure(self, what: str) -> Failure:
        """Return the error to raise when the multiplexer fails in this way."""
        message = f"{self.name} failed on {os.uname().nodename}: {one_line(what, 300)}"
        return Failure(
            "multiplexer_failed", message, f"Check that `{self.name}` starts there, or set another `multiplexer`."
        )
