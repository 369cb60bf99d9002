"""Storing the workstations that the user has enrolled, one JSON file each, and choosing among them."""

from __future__ import annotations

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from handoff.core import choices, codec
from handoff.core.errors import Failure
from handoff.store import settings
from handoff.store.database import too_new
from handoff.system import dirs, files

# Version 2 added `tunnel`. A workstation that has none is still stored as version 1.
VERSION = 2


@dataclass(frozen=True)
class Workstation:
    """How to reach one workstation by SSH."""

    name: str
    host: str
    user: str | None = None
    port: int | None = None
    # The pinned key: its type and data, as known_hosts has them.
    host_key: str = ""
    # Whether a login needs an answer from the user, such as a second factor.
    asks: bool = False
    # The id of the secret by which it is recognised, in place of a pinned key. Empty unless enrolled with `--tunnel`.
    tunnel: str = ""
    # Whether ssh reached it through a ProxyCommand when it was enrolled.
    proxied: bool = False

    @property
    def is_slow_to_reach(self) -> bool:
        """Whether a program stands between, which may first have to sign in to a cloud and open its tunnel."""
        return bool(self.tunnel) or self.proxied

    @property
    def address(self) -> str:
        """Its address, as `enroll` takes it."""
        user = f"{self.user}@" if self.user else ""
        if self.port is None:
            return user + self.host
        return f"{user}[{self.host}]:{self.port}" if ":" in self.host else f"{user}{self.host}:{self.port}"

    @property
    def enroll_command(self) -> str:
        """The command that enrolls it again under the same name."""
        name = [] if self.name == self.host else ["--name", self.name]
        return shlex.join(["handoff", "enroll", self.address, *name])


def parse(address: str, name: str | None) -> Workstation:
    """Return the workstation at an address, named after its host unless a name is given.

    An address is [USER@]HOST[:PORT], where an IPv6 address with a port stands in brackets.
    """
    pattern = (
        r"(?:(?P<user>\w[\w.@\\-]*)@)?"
        r"(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<plain>\w[\w.+-]*)|(?P<ipv6>[\w.]*:[\w.]*:[\w:.%]*$))"
        r"(?::(?P<port>\d{1,5}))?"
    )
    parts = re.fullmatch(pattern, address, re.ASCII)
    if not parts or not 0 < int(parts["port"] or 22) < 65536:
        hint = "Give [USER@]HOST[:PORT], or an alias from ~/.ssh/config."
        raise Failure("bad_address", f"{address!r} is not an SSH address.", hint)
    host = parts["bracketed"] or parts["plain"] or parts["ipv6"]
    name = name or re.sub(r"[^\w.-]+", "-", host).strip("-")
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        hint = "Give --name with letters, digits, dots and dashes."
        raise Failure("bad_address", f"{name!r} cannot name a workstation.", hint)
    return Workstation(name, host, parts["user"], int(parts["port"]) if parts["port"] else None)


def _folder() -> Path:
    return dirs.config() / "workstations"


def enrolled() -> dict[str, Workstation]:
    """Return the enrolled workstations, by name."""
    workstations = {}
    for path in sorted(_folder().glob("*.json")):
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > VERSION:
                raise too_new(path)
            workstations[path.stem] = codec.load(Workstation, stored)
        except (ValueError, KeyError, TypeError):
            raise Failure(
                "bad_settings", f"{path} is damaged.", "Delete it and enroll that workstation again."
            ) from None
    return workstations


def choose(name: str | None, option: str = "--to") -> Workstation:
    """Return the workstation of this name, or the only one if no name is given. `option` is what gives a name."""
    known = enrolled()
    if not known:
        raise Failure("no_workstation", "No workstation is enrolled.", "Run `handoff enroll HOST`.")
    if name is None and len(known) > 1:
        if picked := choices.offer("Several workstations are enrolled.", known):
            return picked
        hint = f"Add {option} with one of {', '.join(known)}, or name one as `workstation` in the settings."
        raise Failure("which_workstation", "Several workstations are enrolled.", hint)
    if name is not None and name not in known:
        raise Failure("no_workstation", f"No workstation is named {name!r}.", f"Use one of: {', '.join(known)}.")
    return known[name or next(iter(known))]


def for_folder(name: str | None, folder: Path, option: str = "--to") -> Workstation:
    """Return the workstation of this name, or else the default one for work in the folder."""
    if name is None and len(enrolled()) > 1:
        name = settings.load().workstation_for(folder.resolve())
    return choose(name, option)


def save(workstation: Workstation) -> None:
    """Store a workstation, in place of any that has its name."""
    stored = {"version": VERSION if workstation.tunnel else 1, **codec.dump(workstation)}
    files.write(_folder() / f"{workstation.name}.json", json.dumps(stored, indent=2) + "\n")


def forget(name: str) -> None:
    """Delete a workstation's file."""
    (_folder() / f"{name}.json").unlink()
