"""The primer: the text about handing off that an agent's model is given when a session starts."""

from __future__ import annotations

import os

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.registry import INFOS

_KINDS = ("full", "digest")


def for_folder(cwd: str) -> str:
    """Return the primer for a session in this folder, or nothing if it gets none.

    HANDOFF_PRIMER chooses `full`, `digest` or `off`. By default an Alis Build folder gets the full text, and any other
    the digest once a workstation is enrolled.
    """
    kind = os.environ.get("HANDOFF_PRIMER", "")
    # A session that is already on the workstation has nowhere to go, and its first answer waits for this hook.
    if kind == "off" or (kind not in _KINDS and os.environ.get(RUN_VARIABLE)):
        return ""
    from handoff.core.groups import alis_place
    from handoff.system import build, dirs

    place = alis_place(cwd)
    if kind not in _KINDS:
        if not place and not any(dirs.config().glob("workstations/*.json")):
            return ""
        kind = "full" if place else "digest"
    workspace = ""
    if place and place.service:
        other = "definitions are" if place.role == "build" else "implementation is"
        workspace = (
            f"\nThis folder belongs to the Alis Build package {place.package}. Its {other} in {place.counterpart}.\n"
        )
    return (build.AGENTS / f"shared/primer-{kind}.md").read_text().replace("{workspace}", workspace)


def session_starts(cwd: str) -> str:
    """Start the watcher of automatic standbys if it is needed, and return the primer."""
    if not os.environ.get(RUN_VARIABLE):
        from handoff.store import auto_standby

        ours = {info.session_variable for info in INFOS}
        auto_standby.ensure_watcher({name: value for name, value in os.environ.items() if name not in ours})
    return for_folder(cwd)
