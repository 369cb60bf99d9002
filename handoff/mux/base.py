"""What handoff needs from a multiplexer. A pane is known by its tag, since ids are reused after a restart."""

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


class Multiplexer(ABC):
    name: ClassVar[str]
    # What it tells a pane about itself, and the agent may know.
    pane_variables: ClassVar[tuple[str, ...]]

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self.environment = dict(os.environ) if environment is None else environment

    def program(self) -> str | None:
        return shutil.which(self.name, path=self.environment.get("PATH"))

    def place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        """Run `argv` in a new pane of the group's tab, unless a pane has this tag. Starts the server if need be."""
        # Neither program keeps names unique, so two callers would make two spaces.
        with files.locked(dirs.state() / f"{self.name}.lock"):
            self._place(group, tag, one_line(title, 40), argv)

    @abstractmethod
    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None: ...

    @abstractmethod
    def where(self, tag: str) -> Group | None:
        """The space and tab of the pane, or None if there is none."""

    @abstractmethod
    def screen(self, tag: str) -> str: ...

    @abstractmethod
    def press(self, tag: str, key: str) -> None:
        """`key` is what a terminal sends for it."""

    @abstractmethod
    def paste(self, tag: str, text: str) -> None:
        """For a program that has asked for bracketed pastes. The text holds no escape character."""

    @abstractmethod
    def close(self, tag: str) -> None: ...

    @abstractmethod
    def focus(self, tag: str) -> list[str]:
        """Select the pane, and give the command that shows it in a terminal."""

    @abstractmethod
    def focus_own(self) -> list[str]:
        """The same for the pane that the environment is `inside`."""

    @abstractmethod
    def inside(self) -> bool:
        """Whether this process runs in one of its panes."""

    @abstractmethod
    def show_inside(self, tag: str) -> None:
        """Bring the pane before the user who is `inside`."""

    @abstractmethod
    def open_beside(self, argv: list[str]) -> None:
        """From `inside`: run `argv` in a pane next to this one, which outlives it."""

    def report(self, tag: str, agent: str, activity: Activity) -> None:
        """Show the agent's state, if the multiplexer has a place for it."""
        return

    def failure(self, what: str) -> Failure:
        message = f"{self.name} failed on {os.uname().nodename}: {one_line(what, 300)}"
        return Failure(
            "multiplexer_failed", message, f"Check that `{self.name}` starts there, or set another `multiplexer`."
        )
