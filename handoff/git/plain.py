"""Making a plain folder readable by git, and listing what it holds.

Nobody has written a `.gitignore` for such a folder, so it gets rules of ours for caches and for files that often hold
secrets. The folder is walked here and not by git, which would not enter a folder in which `git init` has since been
run, and would take a bare repo or a virtual environment for the user's files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from handoff.core.errors import Failure
from handoff.git import config, limits, private_dirs
from handoff.git.run import fields, git, top_level
from handoff.git.writer import folds_names
from handoff.system import dirs, files

# What a program makes again, and what belongs to another tool's history of the folder.
_CACHES = (
    *("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox", ".cache"),
    *(".gradle", ".next", ".nuxt", ".turbo", ".parcel-cache", ".svelte-kit", ".dart_tool", ".terraform", ".direnv"),
    *(".ipynb_checkpoints", ".DS_Store", "*.pyc", ".*.sw[op]", ".jj", ".hg", ".svn"),
)
_OFTEN_SECRET = (
    *(".env", ".env.*", "*.env", "!.env.example", "!.env.sample", "!.env.template", ".envrc", ".dev.vars"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "*.ovpn", "*.tfvars", "*.tfstate*"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".aws", ".gnupg", ".kube", ".azure", "kubeconfig"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", "auth.json", "token.json"),
    *("credentials", "credentials.json", ".credentials.json", "client_secret*.json", "service-account*.json"),
    *("secrets", ".secrets", "secrets.json", "secrets.toml", "secrets.txt", "secrets.yml", "secrets.yaml"),
    "settings.local.json",
)
# A folder with one of these is a cache or a virtual environment, whatever its name.
_CACHE_MARKS = {"CACHEDIR.TAG", "pyvenv.cfg"}
_BARE_MARKS = {"HEAD", "objects", "refs"}
# What git keeps at the top of a bare repo.
_OF_A_BARE_REPO = re.compile(
    r"(\w+_)?HEAD|config(\.worktree)?|description|packed-refs|shallow|index|gc\.(log|pid)"
    r"|objects|refs|reftable|hooks|info|logs|worktrees|branches|modules|lfs|rr-cache"
)
# git is asked about this many names at once, so that a folder past the limit is not walked to its end.
_BATCH = 20_000


def is_cache(path: Path) -> bool:
    """Return whether a file or folder is a cache, by its name or by a mark in it."""
    has_name = any(fnmatchcase(path.name, pattern) for pattern in _CACHES)
    return has_name or any(os.path.exists(path / mark) for mark in _CACHE_MARKS)


def is_often_secret(name: str) -> bool:
    """Return whether a file or folder of this name often holds a secret."""
    is_exempt = f"!{name}" in _OFTEN_SECRET
    return not is_exempt and any(fnmatchcase(name, pattern) for pattern in _OFTEN_SECRET)


def is_top_of_bare_repo(folder: Path) -> bool:
    """Return whether a plain folder is a bare repo, or points to one with a `.git`."""
    return os.path.lexists(folder / ".git") or all(os.path.exists(folder / mark) for mark in _BARE_MARKS)


def is_of_git(path: Path) -> bool:
    """Return whether an entry at the top of a bare repo is git's own."""
    return path.name == ".git" or bool(_OF_A_BARE_REPO.fullmatch(path.name)) or is_top_of_bare_repo(path)


def adopt(folder: Path) -> None:
    """Give one of the user's own folders its private git directory, with today's ignore rules."""
    _create(private_dirs.for_original(folder), folder)


def create_for_copy(top: Path, place: str) -> None:
    """Give the folder at this place below `top` a private git directory, unless it has one."""
    if private_dirs.of_copy(top / place) is None:
        _create(private_dirs.for_copy(top, place), top / place)


def _create(git_dir: Path, folder: Path) -> None:
    for name in ("info", "objects/info", "refs"):
        dirs.private(git_dir / name)
    files.write(git_dir / "config", config.render([], "sha1", False, folds_names(folder)))
    files.write(git_dir / "info/exclude", "".join(f"{rule}\n" for rule in (*_CACHES, *_OFTEN_SECRET)))
    # Last, since it says that the rest is there.
    files.write(git_dir / "HEAD", "ref: refs/heads/files\n")


@dataclass
class Contents:
    """What a plain folder holds, each by its name in the folder."""

    files: list[str] = field(default_factory=list)
    # The folders that hold nothing else of this list, so that no file brings them along.
    empty: list[str] = field(default_factory=list)
    # The checkouts in it, which are not entered.
    repos: list[str] = field(default_factory=list)
    # What stays. A folder stands for all that it holds, and has a slash at its end.
    ignored: list[str] = field(default_factory=list)


def contents(root: Path, sent: Collection[str] = ()) -> Contents:
    """List a plain folder. A folder that holds one of the `sent` names counts as plain, whatever it has become."""
    known = {name[:at] for name in sent for at, letter in enumerate(name) if letter == "/"}
    found = Contents()
    entered = []
    waiting = [""]
    while waiting:
        batch: dict[str, bool] = {}
        while waiting and len(batch) < _BATCH:
            folder = waiting.pop()
            entries = _entries(root / folder)
            if folder and folder not in known and _is_set_apart(root, folder, entries, found):
                continue
            entered.append(folder)
            is_bare = not folder and entries.keys() >= _BARE_MARKS
            for name, is_folder in entries.items():
                if name == ".git" or (is_bare and _OF_A_BARE_REPO.fullmatch(name)):
                    found.ignored.append(os.path.join(folder, name) + "/" * is_folder)
                else:
                    batch[os.path.join(folder, name)] = is_folder
        ignored = _ignored(root, batch)
        for name, is_folder in batch.items():
            if name in ignored:
                found.ignored.append(name + "/" * is_folder)
            else:
                (waiting if is_folder else found.files).append(name)
        if len(found.files) > limits.MAX_FILES:
            raise limits.too_large(root, f"has more than {limits.MAX_FILES:,} files", found.files)
    filled = {os.path.dirname(name) for name in (*found.files, *found.repos, *entered)}
    found.empty = [folder for folder in entered if folder and folder not in filled]
    return Contents(*map(sorted, (found.files, found.empty, found.repos, found.ignored)))


def _entries(folder: Path) -> dict[str, bool]:
    """Return whether each entry is a folder. Sockets and pipes are passed over, as git does."""
    try:
        with os.scandir(folder) as entries:
            return {
                entry.name: entry.is_dir(follow_symlinks=False)
                for entry in entries
                if entry.is_symlink() or entry.is_file() or entry.is_dir()
            }
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except PermissionError:
        hint = "Make it readable, or name it in a .gitignore beside it."
        raise Failure("cannot_travel", f"The folder {folder} cannot be read.", hint) from None


def _is_repo(folder: Path) -> bool:
    return os.path.lexists(folder / ".git") and top_level(folder) == folder


def _is_set_apart(root: Path, folder: str, entries: dict[str, bool], found: Contents) -> bool:
    """Return whether the folder is a repo or a cache, and if so add it to what was `found`."""
    if ".git" in entries and _is_repo(root / folder):
        found.repos.append(folder)
        return True
    is_bare = entries.keys() >= _BARE_MARKS
    if is_bare:
        inside = (f"{folder}/{name}" for name, is_folder in entries.items() if is_folder)
        found.repos += [name for name in inside if _is_repo(root / name)]
    if is_bare or _CACHE_MARKS & entries.keys():
        found.ignored.append(f"{folder}/")
        return True
    return False


def _ignored(root: Path, names: Collection[str]) -> set[str]:
    """Return those of the names that an ignore rule matches."""
    # With `./` in front, a name that starts with a colon is not taken for a pathspec's magic.
    feed = "".join(f"./{name}\0" for name in names)
    matched = git(root, "check-ignore", "-z", "--no-index", "--stdin", feed=feed, allow=[1]) if feed else ""
    return {name.removeprefix("./") for name in fields(matched)}
