"""Finding a session's checkout and project files as the agents do: from the disk, without running git."""

from __future__ import annotations

import re
from pathlib import Path


def checkout_of(cwd: Path) -> Path:
    """Return the top of the folder's checkout, or the folder itself if it is in none."""
    return next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)


def project_files(cwd: Path, *names: str) -> list[Path]:
    """Return each place where an agent may look for a project's file of these names."""
    folders = dict.fromkeys((cwd, *cwd.parents, main_checkout_of(cwd)))
    return [folder / name for folder in folders for name in names]


def main_checkout_of(cwd: Path) -> Path:
    """Return the top of the folder's checkout or, for a linked worktree, of the checkout that it belongs to."""
    link = checkout_of(cwd) / ".git"
    linked = re.match(r"gitdir: (.+?)(/\.git)?/worktrees/[^/]+$", link.read_text()) if link.is_file() else None
    return Path(linked[1]) if linked else link.parent
