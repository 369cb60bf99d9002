"""Finding the place in a handoff that a path of the user's stands for."""

from __future__ import annotations

import os
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.text import one_line


def of(handoff: Handoff, path: Path) -> str | None:
    """Return the place of a full path in one of the handoff's checkouts, on either machine. Else return None."""
    roots = {Path(root): tree.place for tree in handoff.spec.worktrees for root in (tree.source, tree.path) if root}
    nearest = max((root for root in roots if path.is_relative_to(root)), key=lambda root: len(root.parts), default=None)
    return None if nearest is None else str(roots[nearest] / path.relative_to(nearest))


def meant_by(handoff: Handoff, typed: str) -> list[str]:
    """List the places that a typed path may stand for.

    Outside the checkouts it counts from the session's folder, or as `diff` prints it: from a checkout, or from above.
    """
    if place := of(handoff, Path(os.path.abspath(typed))) or of(handoff, Path(typed).resolve()):
        return [place]
    starts = (handoff.spec.cwd_place, handoff.spec.worktrees[0].place, ".")
    found = dict.fromkeys(os.path.normpath(f"{start}/{typed}") for start in starts)
    inside = [place for place in found if place.split("/")[0] != ".."]
    if os.path.isabs(typed) or not inside:
        message = f"{one_line(typed)} is in no folder of handoff {handoff.id}."
        raise Failure("bad_file", message, f"`handoff diff {handoff.id} --stat` lists what has changed.")
    # `diff` never prints a path in this form.
    return inside[:1] if typed.split("/")[0] in (".", "..") else inside
