"""Running git on a checkout, with none of the user's hooks."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.git import private_dirs
from handoff.system import deadlines

# No command of the user's runs, nothing is fetched, and git's memory stays bounded.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.bigFileThreshold=16m",
    "core.packedGitLimit=64m",
    "core.packedGitWindowSize=16m",
    "core.deltaBaseCacheLimit=32m",
    "pack.windowMemory=32m",
    "pack.deltaCacheSize=32m",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=false",
)
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "none",
    "LC_ALL": "C",
}
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
AS_HANDOFF = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "handoff"), ("EMAIL", "handoff@localhost"))
}


def start(root: Path, *arguments: str, env: dict[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
    """Start git in a checkout. Its three streams are pipes, unless the `options` for `Popen` say otherwise."""
    if env is None or "GIT_DIR" not in env:
        git_dir = private_git_dir(root)
        env = (env or {}) | ({"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(root)} if git_dir else {})
    return _start(root, *arguments, env=env, **options)


def _start(root: Path, *arguments: str, env: dict[str, str], **options: Any) -> subprocess.Popen[bytes]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _KEPT_VARIABLES}
    command = ["git", "-C", str(root), *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        return subprocess.Popen(command, env=inherited | _ENVIRONMENT | env, **pipes | options)
    except FileNotFoundError:
        raise Failure("git_missing", f"git is not installed on {os.uname().nodename}.", "Install git there.") from None


def git(
    root: Path,
    *arguments: str,
    feed: str = "",
    allow: Iterable[int] = (),
    env: dict[str, str] | None = None,
    **options: Any,
) -> str:
    """Run git and return its output, as text that keeps every byte.

    `feed` is its input, and `allow` lists further exit codes that are no failure.
    """
    process = start(root, *arguments, env=env, **options)
    with deadlines.current().interrupting(process.terminate):
        output, complaint = process.communicate(None if "stdin" in options else os.fsencode(feed))
    if process.returncode and process.returncode not in allow:
        raise failure(root, next(word for word in arguments if word[0] != "-" and "=" not in word), complaint)
    return os.fsdecode(output or b"")


def failure(root: Path, command: str, complaint: bytes) -> Exception:
    """Return the error for a git command that failed with this complaint."""
    said = one_line(os.fsdecode(complaint), 400)
    if any(words in said for words in ("No space left", "Disk quota exceeded", "File too large")):
        return OSError(28, said)
    return Failure("git_failed", f"`git {command}` failed in {root}: {said}", "Check that repo with `git fsck`.")


def fields(output: str) -> list[str]:
    """Return the records of a `-z` listing."""
    return output.split("\0")[:-1]


def revisions(wanted: Iterable[str], have: Iterable[str]) -> str:
    """Return the input for `--stdin` or `--revs` that selects what `wanted` reaches and `have` does not."""
    return "".join([*(f"{id}\n" for id in wanted), *(f"^{id}\n" for id in have)])


def top_level(folder: Path) -> Path | None:
    """Return the top of the checkout that holds this folder, if one does. A plain folder is none."""
    output, _ = _start(folder, "rev-parse", "--show-toplevel", env={}).communicate()
    return Path(os.fsdecode(output[:-1])) if output else None


def private_git_dir(folder: Path) -> Path | None:
    """Return the git directory through which this folder is read, if it is a plain one.

    A copy stays plain though the session runs `git init` in it. The user's own folder is a repo once they have.
    """
    if of_copy := private_dirs.of_copy(folder):
        return of_copy
    own = private_dirs.for_original(folder)
    if not (own / "HEAD").exists() or (os.path.lexists(folder / ".git") and top_level(folder) == folder):
        return None
    return own


def has_git_dir(folder: Path) -> bool:
    """Return whether this folder has a git directory, its own or a private one. Whether that works is not tried."""
    return (folder / ".git").exists() or _is_plain(folder)


def _is_plain(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder and private_git_dir(folder) is not None


def is_checkout(folder: Path) -> bool:
    """Return whether this folder is the top of a checkout, or a plain folder that is read as one."""
    return _is_plain(folder) or (folder.is_dir() and top_level(folder) == folder)


def present(root: Path, ids: Iterable[str]) -> dict[str, str]:
    """Return the type of each of these objects that the repo has."""
    feed = "".join(f"{id}\n" for id in ids)
    # A partial clone ends the batch at an object that it would have to fetch.
    rows = git(root, "cat-file", "--batch-check", feed=feed, allow=[128]).splitlines() if feed else []
    return {words[0]: words[1] for words in map(str.split, rows) if len(words) == 3}
