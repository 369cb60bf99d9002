"""What stands in for a required git filter on the workstation. It gives git only what git has stored already."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from handoff.git import config
from handoff.git.filters import NOT_ENCRYPTING
from handoff.git.run import git
from handoff.system import build


def install(root: Path, name: str) -> None:
    """Configure the stand-in for a filter in this checkout, unless the real one is here and does not encrypt."""
    if name in NOT_ENCRYPTING and name in config.filters(config.read(root)):
        return
    clean = shlex.join(build.role_command("filter", name, str(time.time()))).replace("%", "%%")
    for key, value in (("clean", f"{clean} %f"), ("smudge", "cat"), ("required", "true")):
        git(root, "config", f"filter.{name}.{key}", value)


def main(name: str, arrived: str, path: str) -> None:
    """Act as the clean filter: give git what it has stored for an unchanged file, and fail for any other."""
    content = sys.stdin.buffer.read()
    stored = subprocess.run(["git", "cat-file", "blob", f":0:{path}"], capture_output=True)
    untouched = os.path.exists(path) and os.path.getmtime(path) < float(arrived)
    if stored.returncode or not (untouched or content == stored.stdout):
        sys.exit(f"handoff: {path} needs the git filter {name}, which stayed on the laptop. Commit it there.")
    sys.stdout.buffer.write(stored.stdout)
