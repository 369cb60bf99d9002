"""This build of handoff: its files, its identity, and how to start it again."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from handoff.system import libraries

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has the bridges inside the package; a checkout has them beside it.
AGENTS = PACKAGE / "agents" if (PACKAGE / "agents").is_dir() else PACKAGE.parent / "agents"


def files() -> dict[str, Path]:
    """Return every file of the build, by its name in a wheel."""
    code = {f"handoff/{path.relative_to(PACKAGE)}": path for path in PACKAGE.rglob("*.py")}
    bridges = {f"handoff/agents/{path.relative_to(AGENTS)}": path for path in AGENTS.rglob("*") if path.is_file()}
    return dict(sorted((code | bridges).items()))


@functools.cache
def identity() -> str:
    """Return a short hash of the build's files. Both machines must run the same."""
    digest = hashlib.sha256()
    for name, path in files().items():
        digest.update(name.encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:12]


def stamp() -> int:
    """Return a number that changes when handoff is installed again, so that a long-lived process can restart."""
    with suppress(FileNotFoundError):
        return (PACKAGE / "__main__.py").stat().st_ctime_ns
    return 0


def command(*arguments: str) -> list[str]:
    """Return the command that runs this build, whatever is on the PATH."""
    # A workstation's libraries are in no site folder, and Python starts faster without looking for one.
    path = os.pathsep.join(libraries.search_path())
    # A hook needs none itself, so its bridge may have named none.
    site = ["-S", "-X", f"libraries={path}"] if path else []
    return [sys.executable, "-I", *site, "-X", "utf8", str(PACKAGE / "__main__.py"), *arguments]


def role_command(role: str, *arguments: str) -> list[str]:
    """Return the command that runs this build as a worker, a launcher or another role of `__main__`."""
    return command(f"--as-{role}", *arguments)
