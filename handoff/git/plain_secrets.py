"""Keeping those files of a plain folder on the laptop whose text shows a secret.

Ignore rules catch such a file only by its name. A file travels all the same if `.worktreeinclude` names it, or if the
user has said that its lines hold no secret.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from handoff.core import secrets
from handoff.core.secrets import Secret
from handoff.git import limits
from handoff.git.checkout import Checkout, hash_of, is_regular
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.store import waivers
from handoff.system import deadlines

# So much of each file's start is searched. A larger one is data, and the user is waiting.
_SEARCHED_BYTES = 256_000
# By a file's name and hash. A standby reads the same files all evening.
_scanned: dict[tuple[str, str], list[Secret]] = {}


def _scan(path: Path) -> list[Secret]:
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(_SEARCHED_BYTES)
        # Notes and data are full of long random ids, so a value must have an issuer's shape or a telling name.
        return [] if b"\0" in start else secrets.find(path.name, start.decode(errors="replace"), unnamed=False)
    return []


def _not_cleared(root: Path, found: dict[str, list[Secret]]) -> dict[str, int]:
    """Return the line of the first secret in each file that the user has not let travel."""
    found = {name: hits for name, hits in found.items() if hits}
    cleared = waivers.not_secrets() if found else set()
    named = set[str]()
    if found and (root / INCLUDE_FILE).is_file():
        named.update(limits.listing(root, "--others", "--ignored", f"--exclude-from={root / INCLUDE_FILE}"))
    lines = {name: [hit.line for hit in hits if hit.digest not in cleared] for name, hits in found.items()}
    return {name: own[0] for name, own in lines.items() if own and name not in named}


def withhold(repo: Repo, checkout: Checkout) -> None:
    """Take the files with a secret out of a plain folder's snapshot, and note them in the repo."""
    found = {}
    for name, file in checkout.files.items():
        if is_regular(file) and name not in repo.included:
            key = (os.path.basename(name), hash_of(file))
            if key not in _scanned:
                deadlines.current().check()
                _scanned[key] = _scan(repo.root / name)
            found[name] = _scanned[key]
    repo.withheld = _not_cleared(repo.root, found)
    for name in repo.withheld:
        del checkout.files[name]


def withheld_of(root: Path, paths: list[str]) -> set[str]:
    """Return those of these full paths in a plain folder that `withhold` would take out."""
    found = {os.path.relpath(path, root): _scan(Path(path)) for path in paths if os.path.isfile(path)}
    return {str(root / name) for name in _not_cleared(root, found)}
