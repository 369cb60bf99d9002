"""Naming the place of a session's pane, and finding the paired repos of an Alis Build workspace.

Such a workspace has two repos for each service: alis.build/ORG/build/PRODUCT with its code, and alis.build/ORG/define
with its definitions.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from handoff.core.text import one_line


@dataclass(frozen=True)
class Group:
    """Where a pane goes in the multiplexer: a space, and a tab in that space."""

    space: str
    tab: str


def dotted(name: str) -> Group:
    """Return the group for a dotted name. Its first two parts name the space, and the rest the tab."""
    parts = [part for part in one_line(name).split(".") if part] or ["handoff"]
    return Group(".".join(parts[:2]), ".".join(parts[2:]) or "main")


@dataclass(frozen=True)
class AlisPlace:
    """A folder in an Alis Build workspace."""

    org_folder: PurePosixPath
    # "build" or "define": which of the two repos the folder is in.
    role: str
    # The product and the folders below it, up to the first version.
    service: tuple[str, ...]

    @property
    def package(self) -> str:
        """Return the service's dotted id, such as alis.os.cli.v1."""
        return ".".join((self.org_folder.name, *self.service))

    @property
    def repos(self) -> dict[str, PurePosixPath]:
        """Return the folders of the service's repos, by role."""
        build = {"build": self.org_folder / "build" / self.service[0]} if self.service else {}
        return {**build, "define": self.org_folder / "define"}

    @property
    def counterpart(self) -> PurePosixPath:
        """Return the same service's folder in the other repo."""
        if self.role == "build":
            return self.org_folder.joinpath("define", self.org_folder.name, *self.service)
        return self.org_folder.joinpath("build", *self.service)


def alis_place(folder: str) -> AlisPlace | None:
    """Return where a folder lies in an Alis Build workspace, or None if it is in none."""
    parts = PurePosixPath(folder).parts
    for at in reversed(range(len(parts) - 2)):
        if parts[at] != "alis.build":
            continue
        org = parts[at + 1]
        role = parts[at + 2]
        below = parts[at + 3 :]
        if role == "define":
            below = below[1:] if below[:1] == (org,) else ()
        elif role != "build" or not below:
            continue
        end = next((depth + 1 for depth, part in enumerate(below) if re.fullmatch(r"v\d+", part)), len(below))
        return AlisPlace(PurePosixPath(*parts[: at + 2]), role, below[:end])
    return None
