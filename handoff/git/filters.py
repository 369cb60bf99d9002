"""Files under a required filter, which may be what encrypts them."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.git import config
from handoff.git.checkout import Checkout, hash_of
from handoff.git.run import fields, git
from handoff.git.snapshot import INCLUDE_FILE

NOT_ENCRYPTING = ("lfs", "nbstripout")


def required(root: Path) -> dict[str, list[str]]:
    """The files under each, by the filter's name."""
    values = {key: value for _, key, value in config.read(root) if re.fullmatch(r"filter\.[\w.-]+\.required", key)}
    names = [key[7:-9] for key, value in values.items() if value.lower() in ("true", "yes", "on", "1")]
    # Git LFS is set up for every repo of a machine, and few use it.
    if names == ["lfs"] and not git(root, "ls-files", "-z", "--", ":(glob)**/.gitattributes"):
        return {}
    found = {n: fields(git(root, "ls-files", "-zco", "--exclude-standard", "--", f":(attr:filter={n})")) for n in names}
    return {name: paths for name, paths in found.items() if paths or name not in NOT_ENCRYPTING}


def secret(root: Path) -> set[str]:
    """Those whose plain text stays on this machine."""
    found = {path for name, paths in required(root).items() if name not in NOT_ENCRYPTING for path in paths}
    if found and (root / INCLUDE_FILE).is_file():
        found -= set(fields(git(root, "ls-files", "-zcoi", f"--exclude-from={root / INCLUDE_FILE}")))
    return found


def as_stored(root: Path, checkout: Checkout) -> None:
    """Put what git has stored in the place of each secret file."""
    for name in secret(root).intersection(checkout.files):
        entry, file = checkout.index.get(name, ""), checkout.files[name]
        if entry.startswith("H ") and ";" not in entry:
            checkout.files[name] = file.replace(hash_of(file), entry.split()[2])
        else:
            del checkout.files[name]
