"""Finding what stays of a plain folder, and naming it to the user and to the agent."""

from __future__ import annotations

import fnmatch
import os
from dataclasses import dataclass, field
from pathlib import Path

from handoff.core.errors import Notice
from handoff.core.records import HandoffSpec
from handoff.core.text import some
from handoff.git import jj, plain
from handoff.git.snapshot import INCLUDE_FILE, JJ, Repo
from handoff.system import dirs

# Every repo is named, within reason, since the user must choose among them.
_SHOWN = 60


@dataclass
class LeftOut:
    """What stays of a handoff's plain folders, each by its path as it is shown."""

    repos: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # For those of the files that stay for a line of their text: that line, as FILE:LINE.
    secrets: dict[str, str] = field(default_factory=dict)
    caches: list[str] = field(default_factory=list)


def find(repos: list[Repo], carried: tuple[str, ...] = ()) -> LeftOut:
    """Return what the last snapshots have left out. Files that the set-up has `carried` do not count."""
    travelling = {repo.root for repo in repos}
    found = LeftOut()
    for repo in (repo for repo in repos if repo.is_plain):
        found.repos += [dirs.short(repo.root / name) for name in repo.nested if repo.root / name not in travelling]
        for name, line in repo.withheld.items():
            path = dirs.short(repo.root / name)
            found.files.append(path)
            found.secrets[path] = f"{path}:{line}"
        for name in repo.ignored():
            if name in repo.included or name.endswith(carried) or repo.root / name in travelling:
                continue
            last = os.path.basename(name.rstrip("/"))
            is_cache = any(fnmatch.fnmatchcase(last, pattern) for pattern in plain.CACHES)
            (found.caches if is_cache else found.files).append(dirs.short(repo.root / name))
    return found


def _stays_itself(spec: HandoffSpec) -> bool:
    """Return whether the session's own folder stays, and only those travel that the user has named."""
    return not any(Path(spec.cwd_place).is_relative_to(tree.place) for tree in spec.worktrees)


def notices(spec: HandoffSpec, left: LeftOut) -> list[Notice]:
    """Return the warnings for the user."""
    found = []
    if left.repos:
        message = f"The session has not used these repos, so they stay on the laptop: {some(left.repos, _SHOWN)}."
        hint = "To take one along, give `handoff start` its path with `--with FOLDER`."
        found.append(Notice("repos_stay", message, hint))
    parts = [f"All of {dirs.short(spec.source_cwd)} stays but the folders that you named."] * _stays_itself(spec)
    if left.files:
        names = some([left.secrets.get(path, path) for path in left.files], _SHOWN)
        parts.append(f"These may hold secrets or are ignored, and stay on the laptop: {names}.")
    if left.caches:
        parts.append(f"These caches stay on the laptop: {some(sorted(left.caches, key=len), 10)}.")
    if parts:
        hint = f"To take a file along, name it in a {INCLUDE_FILE} at the top of its folder."
        hint += " If a line holds no secret, say so once with `--not-secret FILE:LINE`." * bool(left.secrets)
        found.append(Notice("folder_files_stay", " ".join(parts), hint))
    if apart := [dirs.short(tree.source) for tree in spec.worktrees if tree.plain and jj.is_used(Path(tree.source))]:
        message = f"{some(apart)} is a jj repo without git beside it. Only its files travel, and {JJ} stays."
        found.append(Notice("jj_missing", message, "Run `jj git colocation enable` in it, so that its changes travel."))
    return found


def for_the_agent(spec: HandoffSpec, left: LeftOut) -> list[str]:
    """List the sentences that tell the agent what it will not find."""
    facts = []
    if _stays_itself(spec):
        facts.append("Of your working directory, only the folders listed above travelled.")
    if left.repos:
        facts.append(
            f"These repos stayed on the laptop: {some(left.repos, _SHOWN)}. Do not make or clone them in their "
            "place. If you need one, say so in your answer."
        )
    if left.files:
        facts.append(f"These files may hold secrets, and stayed on the laptop: {some(left.files, 10)}.")
    if any(tree.plain for tree in spec.worktrees):
        facts.append("Do not run `git init` in a folder that is no repo: only its files go back to the laptop.")
    return facts
