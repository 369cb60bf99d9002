"""Keeping the plain text of encrypted files on the laptop.

Tools such as git-crypt encrypt through a git filter that is marked as required. So a file under any required filter
travels as git stored it, unless the filter is known not to encrypt or `.worktreeinclude` names the file.
"""

from __future__ import annotations

import re
from pathlib import Path

from handoff.git import config
from handoff.git.checkout import Checkout, hash_of
from handoff.git.run import fields, git
from handoff.git.snapshot import INCLUDE_FILE, Repo

NOT_ENCRYPTING = ("lfs", "nbstripout")


def _required(settings: config.Settings) -> list[str]:
    """List the filters that the settings mark as required."""
    values = {key: value for _, key, value in settings if re.fullmatch(r"filter\.[\w.-]+\.required", key)}
    keys = [key for key, value in values.items() if value.lower() in ("true", "yes", "on", "1")]
    return [key.removeprefix("filter.").removesuffix(".required") for key in keys]


def _files(root: Path, name: str) -> list[str]:
    """List the tracked and untracked files that have this filter."""
    return fields(git(root, "ls-files", "-zco", "--exclude-standard", "--", f":(attr:filter={name})"))


def required(root: Path, settings: config.Settings) -> list[str]:
    """List the required filters that the checkout needs.

    One that is known not to encrypt counts only if it has files.
    """
    names = _required(settings)
    # Git LFS is set up for every repo of a machine, and few use it.
    if names == ["lfs"] and not git(root, "ls-files", "-z", "--", ":(glob)**/.gitattributes"):
        return []
    return [name for name in names if name not in NOT_ENCRYPTING or _files(root, name)]


def secret(root: Path, settings: config.Settings) -> set[str]:
    """Return the files whose plain text stays on this machine."""
    paths = {path for name in _required(settings) if name not in NOT_ENCRYPTING for path in _files(root, name)}
    if paths and (root / INCLUDE_FILE).is_file():
        paths -= set(fields(git(root, "ls-files", "-zcoi", f"--exclude-from={root / INCLUDE_FILE}")))
    return paths


def as_stored(repo: Repo, checkout: Checkout) -> None:
    """Change the snapshot, so that each secret file is as git has stored it. One that git lacks is left out."""
    for name in secret(repo.root, repo.settings).intersection(checkout.files):
        entry = checkout.index.get(name, "")
        file = checkout.files[name]
        if entry.startswith("H ") and ";" not in entry:
            checkout.files[name] = file.replace(hash_of(file), entry.split()[2])
        else:
            del checkout.files[name]
