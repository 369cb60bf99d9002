"""Verifying a set-up: what the workstation's agent must show before the fence, and what it did show.

A file is verified by reading it back, and so is a set-up. Each item that travels has a `Check`. The launcher asks its
agent what it has loaded, tries each guard on a harmless call, and gives the laptop a `Readback` to judge.
"""

from __future__ import annotations

from dataclasses import dataclass, field

# In an overlay: the command that runs a guard under watch. Only the workstation knows it.
WATCH = "<watch>"


@dataclass
class Guard:
    """A hook or plugin that runs ahead of a tool, with a harmless call to try it on."""

    # Names it on both machines, although the paths in its command differ.
    key: str
    # For a shell, which is given the call on its input.
    command: str
    # The harmless call, as the agent would describe it to a hook.
    call: str
    cwd: str
    # How long it may take.
    seconds: float
    variables: dict[str, str] = field(default_factory=dict)
    # Whether the overlay has a working copy of it. It may then fail, as long as that stops no call.
    has_copy: bool = False


@dataclass(frozen=True)
class Outcome:
    """How a guard took a call."""

    # Its exit status, or None if it did not end in time.
    status: int | None = 0
    # What it told the agent to do: `deny`, `ask`, or nothing.
    decision: str = ""
    # Its complaint of a missing file, program or module, or of an exception, without the folders and numbers in it.
    complaint: str = ""
    # The end of its error output.
    said: str = field(default="", compare=False)

    @property
    def is_clean(self) -> bool:
        """Return whether the guard let the call pass, with no complaint."""
        return self == Outcome()

    @property
    def is_crash(self) -> bool:
        """Return whether the guard failed to judge the call. Status 2 is how a hook refuses one."""
        return self.status not in (0, 2) or bool(self.complaint)

    def describe(self) -> str:
        """Say what went wrong, as the rest of a sentence about the guard."""
        if self.status is None:
            return "does not answer in time"
        if self.is_crash:
            what = "fails"
        elif self.decision == "ask":
            what = "asks about a harmless call"
        else:
            what = "refuses a harmless call"
        return f"{what} ({self.said or f'status {self.status}'})"


@dataclass
class Check:
    """What shows that one item holds on the workstation."""

    # Lines that the agent's adapter reports once the item is loaded, such as "skill review".
    signs: list[str] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    # Programs and files that must be there once the repo's `setup` has run.
    needs: list[str] = field(default_factory=list)


@dataclass
class Loaded:
    """What an agent says that it has loaded."""

    signs: set[str]
    # Why a sign is absent, where the agent says so. The reason under "" stands for any sign.
    reasons: dict[str, str] = field(default_factory=dict)
    # The variables that its settings give to hooks.
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Readback:
    """The launcher's report of what the workstation's agent has not loaded, and of how its guards behaved."""

    # Which of the laptop's requests it answers.
    number: int = 0
    # For each item that was not loaded, by name: the reason.
    missing: dict[str, str] = field(default_factory=dict)
    # The outcome of each guard that did not simply let the call pass, by its key.
    outcomes: dict[str, Outcome] = field(default_factory=dict)
