"""Finding what will not work on the workstation once the laptop is gone."""

from __future__ import annotations

import os
import shutil
import socket
from pathlib import Path

from handoff.core.errors import Notice, Part
from handoff.core.messages import Inspect
from handoff.core.text import some
from handoff.git import config, jj, signing
from handoff.git.run import git
from handoff.workstation.requests import pushes
from handoff.workstation.session.hosted import HostedHandoff


def warnings(hosted: HostedHandoff, request: Inspect) -> list[Notice]:
    """Warn of commits, pushes, git filters, jj and local services that will not work as on the laptop."""
    found = []
    repos = [hosted.root / tree.place for tree in hosted.spec().worktrees]
    real = [hosted.root / tree.place for tree in hosted.spec().worktrees if not tree.plain]
    identity = [git(repo, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT", allow=[128]) for repo in real]
    if not all(identity) and not _identity_in_environment():
        hint = "Run `git config --global user.name …` and `user.email …` there."
        found.append(
            Notice("no_git_identity", "git has no name and email on the workstation, so a commit may fail.", hint)
        )
    if unsigned := [place for place in request.signed if not _signs(hosted.root / place)]:
        message = f"You sign your commits in {some(unsigned)}, but the session's commits will be unsigned."
        hint = "Your key stays on the laptop. Give the workstation one, and set `commit.gpgSign` in its ~/.gitconfig."
        found.append(Notice("commits_unsigned", message, hint))
    found += _of_jj(hosted.root, request.jj)
    found += [notice for repo in real if (notice := pushes.problem(repo))][:1]
    known = config.filters(config.read(repos[0])) if request.filters else set()
    if missing := [
        name for name in request.filters if name not in known and not (name == "lfs" and shutil.which("git-lfs"))
    ]:
        parts = [
            Part("The workstation lacks a git filter, which a commit of its files needs", name) for name in missing
        ]
        hint = "Install or configure it there. A filter is a command, so it is not copied."
        found.append(Notice.listing("filter_missing", parts, hint))
    if closed := [name for name, port in request.local_services.items() if not _listening(port)]:
        heading = "The agent's settings name a service on the laptop that the workstation does not run"
        parts = [Part(heading, name) for name in closed]
        found.append(Notice.listing("local_service", parts, "Start it on the workstation, if the session needs it."))
    return found


def _of_jj(root: Path, places: list[str]) -> list[Notice]:
    """Warn if the session has a jj repo, and jj is missing here or does not know who the user is."""
    if places and not jj.is_installed():
        message = f"You use jj in {some(places)}, and the workstation has no jj. The agent has only git there."
        return [Notice("jj_missing", message, "Install jj there before the next handoff.")]
    if places and not jj.has_identity(root):
        message = "jj has no name and email on the workstation, so the commits that it makes there cannot be pushed."
        return [Notice("no_jj_identity", message, "Run `jj config set --user user.name …` and `user.email …` there.")]
    return []


def _signs(repo: Path) -> bool:
    return repo.is_dir() and signing.is_on(config.read(repo))


def _identity_in_environment() -> bool:
    return all(os.environ.get(f"GIT_{role}_EMAIL") for role in ("AUTHOR", "COMMITTER"))


def _listening(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), timeout=1).close()
    except OSError:
        return False
    return True
