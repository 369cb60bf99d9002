"""The oldest git and tmux that handoff works with, and the error for an older one."""

from __future__ import annotations

import re
import subprocess

from handoff.core.errors import Failure, Notice

# `rev-list --disk-usage` came with git 2.31, and GIT_CONFIG_GLOBAL with 2.32.
OLDEST_GIT = "2.32"
# Pane options came with tmux 3.0, but libtmux supports nothing older than 3.2.
OLDEST_TMUX = "3.2"


def _is_older(version: str, oldest: str) -> bool:
    """Return whether a version is older. One with no number, such as tmux's "master", is taken to be new."""
    number = re.search(r"(\d+)\.(\d+)", version)
    return number is not None and tuple(map(int, number.groups())) < tuple(map(int, oldest.split(".")))


def _upgrade(program: str, where: str) -> str:
    return f"Put a newer {program} first on the PATH of {where}. conda-forge has one that needs no root."


def git_problem(version: str, where: str) -> Notice | None:
    """Return why this version of git will not do, if it will not. An empty version means that there is no git."""
    if not version:
        return Notice("git_missing", f"git is not installed on {where}.", f"Install git {OLDEST_GIT} or later.")
    if _is_older(version, OLDEST_GIT):
        message = f"handoff needs git {OLDEST_GIT} or later, and {where} has {version}."
        return Notice("git_missing", message, _upgrade("git", where))
    return None


def require_git(version: str, where: str) -> None:
    """Raise if this version of git will not do."""
    if problem := git_problem(version, where):
        raise Failure.of(problem)


def require_tmux(program: str, where: str) -> None:
    """Raise if the tmux at this path is too old."""
    asked = subprocess.run([program, "-V"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    version = asked.stdout.removeprefix("tmux ").strip()
    if _is_older(version, OLDEST_TMUX):
        message = f"handoff needs tmux {OLDEST_TMUX} or later, and {where} has {version}."
        raise Failure("multiplexer_missing", message, _upgrade("tmux", where))
