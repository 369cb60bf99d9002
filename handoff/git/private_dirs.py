"""Where the private git directory of a plain folder lies. A plain folder is one that is no repo.

With such a directory, git reads the folder as a checkout with no commits, and nothing is put in the folder itself. It
holds only settings and ignore rules, so it can be made again at any time.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from handoff.system import dirs

# In a folder of copies: the entry that is handoff's own.
OWN = ".handoff"
# No name from the other machine may lead into a `.git`, so none can bring settings here.
_OF_COPIES = f"{OWN}/.git"


def _name(path: str | Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:20]


def for_original(folder: Path) -> Path:
    """Return the path of the git directory for one of the user's own folders."""
    return dirs.base("XDG_STATE_HOME") / "handoff/folders" / _name(folder)


def for_copy(top: Path, place: str) -> Path:
    """Return the path of the git directory for the copy at this place below `top`. It is deleted with `top`."""
    return top / _OF_COPIES / _name(place)


def of_copy(folder: Path) -> Path | None:
    """Return the git directory of this folder if it is the copy of a plain folder."""
    for top in folder.parents:
        if os.path.isdir(f"{top}/{_OF_COPIES}"):
            git_dir = for_copy(top, str(folder.relative_to(top)))
            if (git_dir / "HEAD").exists():
                return git_dir
    return None
