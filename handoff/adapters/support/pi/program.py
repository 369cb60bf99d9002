"""What the programs of Pi and OMP share: their folders, and checking that they have a session's model."""

from __future__ import annotations

import re
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from handoff.adapters.base.answer_cache import remembered
from handoff.adapters.base.program import Program
from handoff.core.session import Profile

_KEY_VARIABLE = re.compile("KEY|TOKEN|^AWS_|^GOOGLE_")


class PiFamilyProgram(Program):
    """A program that keeps its sessions and lists its models as Pi does."""

    home_variables: ClassVar[tuple[str, ...]] = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    home: Path
    sessions: Path
    # The files in its home that say which models it has.
    model_files: tuple[str, ...]

    @property
    def one_folder(self) -> str | None:
        """Return the folder that has all sessions, or None if they are kept by project."""
        return self.environment.get("PI_CODING_AGENT_SESSION_DIR")

    @abstractmethod
    def listing(self, cwd: Path) -> str:
        """Return the models that can be used in this folder, one a line: its provider, then its id."""

    def signed_in(self) -> bool:
        return bool(self.listing(Path("/")))

    def remembered_listing(self) -> str:
        """Return the listing, asking again only if a setting or the name of a key's variable has changed.

        A provider is listed if a file or a variable holds a key for it. Only the variables' names are kept.
        """
        named = sorted(name for name, value in self.environment.items() if value and _KEY_VARIABLE.search(name))
        settings = [self.home / name for name in self.model_files]
        sources = [Path(self.require()), *settings, *sorted(self.home.glob("extensions/*"))]
        return remembered(f"usable models {named}", sources, lambda: self.listing(Path("/")))

    def check_model(self, profile: Profile, cwd: Path) -> None:
        """Fail unless the agent has the session's model here.

        Only a fresh listing refuses, made in the session's folder, since a project's own extensions may add models.
        """
        if f"{profile.provider} {profile.model}" not in self.remembered_listing().splitlines():
            self.require_model(profile, [tuple(line.split(" ", 1)) for line in self.listing(cwd).splitlines()])
