"""The primer: what an agent is told about handing off."""

from __future__ import annotations

import os

from handoff.adapters.info import RUN_VARIABLE
from handoff.adapters.registry import INFOS
from handoff.core.groups import alis_place
from handoff.store import auto_standby
from handoff.system import build, dirs


def primer(cwd: str) -> str:
    place = alis_place(cwd)
    enrolled = any(dirs.config().glob("workstations/*.json"))
    kind = os.environ.get("HANDOFF_PRIMER", "")
    if kind not in ("full", "digest", "off"):
        # A session that is already on the workstation has nowhere to go.
        kind = "off" if os.environ.get(RUN_VARIABLE) else "full" if place else "digest" if enrolled else "off"
    if kind == "off":
        return ""
    workspace = ""
    if place and place.service:
        other = "definitions are" if place.role == "build" else "implementation is"
        workspace = (
            f"\nThis folder belongs to the Alis Build package {place.package}. Its {other} in {place.counterpart}.\n"
        )
    return (build.AGENTS / f"shared/primer-{kind}.md").read_text().replace("{workspace}", workspace)


def session_starts(cwd: str) -> str:
    """Gives the primer."""
    if not os.environ.get(RUN_VARIABLE):
        ours = {info.session_variable for info in INFOS}
        auto_standby.ensure_watcher({name: value for name, value in os.environ.items() if name not in ours})
    return primer(cwd)
