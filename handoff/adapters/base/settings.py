"""The part of an adapter that reads a session's model, permissions and set-up on the laptop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from handoff.core.overlay import Item
from handoff.core.session import Profile, Session

# The names under which the user sees and waives the restrictions of a profile.
MODE = "mode:permissions"
RULES = "rules:permissions"


class Flag(NamedTuple):
    """One flag of an agent's command line."""

    name: str
    # Its name and its values, as they were typed.
    words: list[str]
    # Whether it lets the agent do more. Another flag may then be all that forbids something.
    loosens: bool = False


def up_to(level: str, levels: dict[str, str]) -> list[str]:
    """Return the descriptions of a level and of all looser ones. `levels` has the loosest first, by name.

    A level that is not among them restricts nothing.
    """
    return list(levels.values())[: list(levels).index(level) + 1] if level in levels else []


def rule_terms(effect: str, subject: str) -> list[str]:
    """Describe a permission rule. What is denied does not run unasked either."""
    return up_to(effect, {"ask": f"ask for {subject}", "deny": f"deny {subject}"})


class Settings(ABC):
    """Reads what a session must keep when it moves: its model, its permissions and its set-up."""

    # Ignored files of a checkout whose content travels in the profile.
    carried: ClassVar[tuple[str, ...]] = ()
    # The one of its notes that lists the others, so that both sides' lines add up.
    memory_index: ClassVar[str] = ""

    def spellings(self, path: str) -> list[str]:
        """List the ways in which a permission rule may write this full path."""
        return [path]

    @abstractmethod
    def profile(self, session: Session, roots: list[Path]) -> Profile:
        """Return the session's model, mode and permission rules.

        `roots` are the checkouts that travel. A rule that holds a secret is left out, and is one of the items.
        """

    @abstractmethod
    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        """Yield all else that limits the session, instructs it or answers for it."""

    @abstractmethod
    def installed(self) -> list[str]:
        """List the item names of the MCP servers and packages that every session on this machine has."""

    def plugin_folders(self, name: str) -> list[Path]:
        """List the folders in which this machine has a plugin installed, by the name of its item."""
        return []

    def added_folders(self, session: Session) -> list[Path]:
        """List the folders that the session was given beside its own, by their full paths. They travel with it."""
        return []

    def allowed_folders(self, session: Session) -> list[Path]:
        """List the folders that a standing rule opens to the session. One travels if the session works with it."""
        return []

    def forget(self) -> None:
        """Drop what the agent has said of its set-up, so that it is asked again."""
        return

    def hook_variables(self, session: Session) -> dict[str, str]:
        """Return the variables that the session's settings give to its hooks."""
        return {}

    def memory(self, cwd: Path) -> Path | None:
        """Return the folder in which the agent keeps its own notes on the project, if it keeps any."""
        return None

    def restrictions(self, profile: Profile) -> dict[str, list[str]]:
        """Describe what the profile forbids or asks about, under MODE and RULES.

        A profile has every description of any that is looser, so that two can be compared.
        """
        return {}

    def confine(self, session: Session) -> list[str]:
        """Keep a pulled session from going on with more leave than it had, or than this machine would give it.

        Return the flags that it must be resumed with for that.
        """
        return []

    @abstractmethod
    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        """List the flags with which the session would be resumed as it is now. Some may hold a secret."""

    def will_ask(self, profile: Profile) -> str:
        """Return the permission mode if it stops to ask before ordinary work, and otherwise nothing."""
        return ""

    @abstractmethod
    def config_files(self, cwd: Path) -> list[Path]:
        """List the files in which gateways and MCP servers are named."""
