"""Files under a required filter, which may be what encrypts them."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.git import config
from handoff.git.checkout import Checkout, hash_of
from handoff.git.run import fields, git
from handoff.git.snapshot import INCLUDE_FILE, Repo

NOT_ENCRYPTING = ("lfs", "nbstripout")


def _required(settings: config.Settings) -> list[str]:
    values = {key: value for _, key, value in settings if re.fullmatch(r"filter\.[\w.-]+\.required", key)}
    return [key[7:-9] for key, value in values.items() if value.lower() in ("true", "yes", "on", "1")]


def _files(root: Path, name: str) -> list[str]:
    return fields(git(root, "ls-files", "-zco", "--exclude-standard", "--", f":(attr:filter={name})"))


def required(root: Path, settings: config.Settings) -> list[str]:
    """Their names. One that is known not to encrypt counts only if it has files."""
    names = _required(settings)
    # Git LFS is set up for every repo of a machine, and few use it.
    if names == ["lfs"] and not git(root, "ls-files", "-z", "--", ":(glob)**/.gitattributes"):
        return []
    return [name for name in names if name not in NOT_ENCRYPTING or _files(root, name)]


def secret(root: Path, settings: config.Settings) -> set[str]:
    """The files whose plain text stays on this machine."""
    found = {path for name in _required(settings) if name not in NOT_ENCRYPTING for path in _files(root, name)}
    if found and (root / INCLUDE_FILE).is_file():
        found -= set(fields(git(root, "ls-files", "-zcoi", f"--exclude-from={root / INCLUDE_FILE}")))
    return found


def as_stored(repo: Repo, checkout: Checkout) -> None:
    """Put what git has stored in the place of each secret file."""
    for name in secret(repo.root, repo.settings).intersection(checkout.files):
        entry, file = checkout.index.get(name, ""), checkout.files[name]
        if entry.startswith("H ") and ";" not in entry:
            checkout.files[name] = file.replace(hash_of(file), entry.split()[2])
        else:
            del checkout.files[name]
