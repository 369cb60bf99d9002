"""From a folder to its space, its tab and its paired repos."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from handoff.core.text import one_line


@dataclass(frozen=True)
class Group:
    space: str
    tab: str


def dotted(name: str) -> Group:
    """The first two dimensions name the space, and the rest the tab."""
    parts = [part for part in one_line(name).split(".") if part] or ["handoff"]
    return Group(".".join(parts[:2]), ".".join(parts[2:]) or "main")


@dataclass(frozen=True)
class AlisPlace:
    """A folder in an Alis Build workspace."""

    org_folder: PurePosixPath
    role: str
    # The product and the folders below it, up to the first version.
    service: tuple[str, ...]

    @property
    def package(self) -> str:
        return ".".join((self.org_folder.name, *self.service))

    @property
    def repos(self) -> dict[str, PurePosixPath]:
        build = {"build": self.org_folder / "build" / self.service[0]} if self.service else {}
        return {**build, "define": self.org_folder / "define"}

    @property
    def counterpart(self) -> PurePosixPath:
        if self.role == "build":
            return self.org_folder.joinpath("define", self.org_folder.name, *self.service)
        return self.org_folder.joinpath("build", *self.service)


def alis_place(folder: str) -> AlisPlace | None:
    parts = PurePosixPath(folder).parts
    for at in reversed(range(len(parts) - 2)):
        if parts[at] != "alis.build":
            continue
        org, role, below = parts[at + 1], parts[at + 2], parts[at + 3 :]
        if role == "define":
            below = below[1:] if below[:1] == (org,) else ()
        elif role != "build" or not below:
            continue
        end = next((n + 1 for n, part in enumerate(below) if re.fullmatch(r"v\d+", part)), len(below))
        return AlisPlace(PurePosixPath(*parts[: at + 2]), role, below[:end])
    return None
