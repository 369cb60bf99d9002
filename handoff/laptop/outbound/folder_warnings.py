"""Finding what stays of a plain folder, and naming it to the user and to the agent."""

from __future__ import annotations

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
            shown = dirs.short(repo.root / name)
            found.files.append(shown)
            found.secrets[shown] = f"{shown}:{line}"
        included = {each for name in map(Path, repo.included) for each in (name, *name.parents)}
        for name in repo.ignored():
            path = repo.root / name
            if path.parent == repo.root and plain.is_top_of_bare_repo(repo.root) and plain.is_of_git(path):
                # What it holds travels with the worktrees.
                continue
            if not (Path(name) in included or name.endswith(carried) or path in travelling):
                (found.caches if plain.is_cache(path) else found.files).append(dirs.short(path))
    return found


def notices(spec: HandoffSpec, left: LeftOut) -> list[Notice]:
    """Return the warnings for the user."""
    found = []
    if left.repos:
        message = f"The session has not used these repos, so they stay on the laptop: {some(left.repos, _SHOWN)}."
        hint = "To take one along, give `handoff start` its path with `--with FOLDER`."
        found.append(Notice("repos_stay", message, hint))
    parts = []
    if not spec.cwd_travels:
        parts.append(f"All of {dirs.short(spec.source_cwd)} stays on the laptop, but for the folders that you named.")
    if left.files:
        names = some([left.secrets.get(path, path) for path in left.files], _SHOWN)
        parts.append(f"These may hold secrets or are ignored, and stay on the laptop: {names}.")
    if left.caches:
        parts.append(f"These caches stay on the laptop: {some(sorted(left.caches, key=len), 10)}.")
    if parts:
        hint = f"To take a file along, name it in a {INCLUDE_FILE} at the top of its folder."
        if left.secrets:
            hint += " If a line holds no secret, say so once with `--not-secret FILE:LINE`."
        found.append(Notice("folder_files_stay", " ".join(parts), hint))
    if apart := [dirs.short(tree.source) for tree in spec.worktrees if tree.plain and jj.is_used(Path(tree.source))]:
        message = f"{some(apart)} is a jj repo without git beside it. Only its files travel, and {JJ} stays."
        found.append(Notice("jj_missing", message, "Run `jj git colocation enable` in it, so that its changes travel."))
    return found


def for_the_agent(spec: HandoffSpec, left: LeftOut) -> list[str]:
    """List the sentences that tell the agent what it will not find."""
    facts = []
    if not spec.cwd_travels:
        facts.append("Of your working directory, only the folders listed above travelled.")
    if left.repos:
        facts.append(
            f"These repos stayed on the laptop: {some(left.repos, _SHOWN)}. Do not make or clone them in their "
            "place. If you need one, say so in your answer."
        )
    if left.files:
        facts.append(f"These files may hold secrets, and stayed on the laptop: {some(left.files, 10)}.")
    if any(tree.plain and plain.is_top_of_bare_repo(Path(tree.source)) for tree in spec.worktrees):
        facts.append("The bare repo's own folder is no repo here. Run git in one of its worktrees, also to add one.")
    elif any(tree.plain for tree in spec.worktrees):
        facts.append("Do not run `git init` in a folder that is no repo: only its files go back to the laptop.")
    return facts
