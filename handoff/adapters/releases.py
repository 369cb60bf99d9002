"""Which releases of each agent have been tested, and which are known to break a promise."""

from __future__ import annotations

import functools
import re
import tomllib
from typing import Any

from handoff.adapters.program import Program
from handoff.core.errors import Failure
from handoff.system import build

FILE = build.AGENTS / "releases.toml"


@functools.cache
def known() -> dict[str, dict[str, Any]]:
    return tomllib.loads(FILE.read_text())


def order(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def tested(agent: str) -> list[str]:
    """The newest first."""
    return list(known()[agent]["tested"])


def fault(agent: str, *versions: str) -> str:
    """Why this release is refused, or these two together."""
    for key, reason in known()[agent].get("refused", {}).items():
        is_in_range = len(versions) == 1 and key.startswith("..") and order(versions[0]) <= order(key)
        if is_in_range or sorted(key.split(" with ")) == sorted(versions):
            return str(reason)
    return ""


def require_sound(program: Program, machine: str, laptops: str = "") -> None:
    """On the workstation, `laptops` is the release that the session comes from."""
    own, newest = program.version(), tested(program.name)[0]
    if reason := fault(program.name, own):
        message = f"{program.label} {own} on {machine} {reason}."
        raise Failure("version_refused", message, f"Install {program.label} {newest} on {machine}.")
    if laptops and (reason := fault(program.name, own, laptops)):
        message = f"Between {program.label} {laptops} on the laptop and {own} on {machine}, a session {reason}."
        raise Failure("version_refused", message, f"Install the same release on both, such as {newest}.")
