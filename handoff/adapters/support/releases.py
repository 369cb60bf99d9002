"""Which releases of each agent have been tested, and which are known to break a promise."""

from __future__ import annotations

import functools
import re
import tomllib
from typing import Any

from handoff.adapters.base.program import Program
from handoff.core.errors import Failure, Notice
from handoff.system import build

FILE = build.AGENTS / "releases.toml"


@functools.cache
def known() -> dict[str, dict[str, Any]]:
    """Return the contents of agents/releases.toml, by agent."""
    return tomllib.loads(FILE.read_text())


def order(version: str) -> list[int]:
    """Return a key by which releases sort."""
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def tested(agent: str) -> list[str]:
    """List the agent's tested releases, the newest first."""
    return list(known()[agent]["tested"])


def fault(agent: str, *versions: str) -> str:
    """Return why this release is refused, or these two together. Return nothing if they are not."""
    for key, reason in known()[agent].get("refused", {}).items():
        is_in_range = len(versions) == 1 and key.startswith("..") and order(versions[0]) <= order(key)
        if is_in_range or sorted(key.split(" with ")) == sorted(versions):
            return str(reason)
    return ""


def refusal(agent: str, label: str, own: str, machine: str, laptops: str = "") -> Notice | None:
    """Return the notice that refuses the `own` release on this machine, or None.

    On the workstation, `laptops` is the release that the session comes from.
    """
    newest = tested(agent)[0]
    if reason := fault(agent, own):
        return Notice(
            "version_refused", f"{label} {own} on {machine} {reason}.", f"Install {label} {newest} on {machine}."
        )
    if laptops and (reason := fault(agent, own, laptops)):
        message = f"Between {label} {laptops} on the laptop and {own} on {machine}, a session {reason}."
        return Notice("version_refused", message, f"Install the same release on both, such as {newest}.")
    return None


def require_sound(program: Program, machine: str, laptops: str = "") -> None:
    """Fail if the installed release is refused, alone or together with the laptop's."""
    if notice := refusal(program.name, program.label, program.version(), machine, laptops):
        raise Failure.of(notice)
