"""Finding what stays of a plain folder, and naming it to the user and to the agent."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from handoff.core.errors import Notice, Part
from handoff.core.records import HandoffSpec
from handoff.core.text import some
from handoff.git import jj, plain
from handoff.git.snapshot import INCLUDE_FILE, JJ, Repo
from handoff.store import answers
from handoff.system import dirs

# Every repo is named, within reason, since the agent must not make one in its place.
_SHOWN = 60
# A folder may ignore thousands of files, one by one. Those with a secret in their text come first.
_MOST_FILES = 200


@dataclass
class LeftOut:
    """What stays of a handoff's plain folders, each by its path as it is shown."""

    repos: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # For those of the files that stay for a line of their text: that line, as FILE:LINE.
    secrets: dict[str, str] = field(default_factory=dict)
    caches: list[str] = field(default_factory=list)
    # The files that the user has been asked about.
    answered: set[str] = field(default_factory=set)


def find(repos: list[Repo], carried: tuple[str, ...] = ()) -> LeftOut:
    """Return what the last snapshots have left out. Files that the set-up has `carried` do not count."""
    travelling = {repo.root for repo in repos}
    found = LeftOut()
    for repo in (repo for repo in repos if repo.is_plain):
        found.repos += [dirs.short(repo.root / name) for name in repo.nested if repo.root / name not in travelling]
        found.answered.update(dirs.short(repo.root / name) for name in answers.load(repo.identity).files)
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
        parts = [Part("The session has not used these repos, so they stay on the laptop", name) for name in left.repos]
        hint = "To take one along, give `handoff start` its path with `--with FOLDER`."
        found.append(Notice.listing("repos_stay", parts, hint))
    parts = []
    if not spec.cwd_travels:
        heading = "But for the folders that you named, all of this stays on the laptop"
        parts.append(Part(heading, dirs.short(spec.source_cwd)))
    heading = "These may hold secrets or are ignored, and stay on the laptop"
    parts += [
        Part(heading, left.secrets.get(path, path), chosen=path in left.answered) for path in left.files[:_MOST_FILES]
    ]
    if len(left.files) > _MOST_FILES:
        parts.append(Part(heading, "more, which `handoff start --dry-run --verbose` lists"))
    # There may be a `__pycache__` in every folder. The outermost cache of each name stands for the others.
    outermost = {Path(path).name: path for path in sorted(left.caches, key=len, reverse=True)}
    parts += [Part("Caches such as these stay on the laptop", path) for path in sorted(outermost.values())]
    if parts:
        hint = f"To take a file along, name it in a {INCLUDE_FILE} at the top of its folder."
        if left.secrets:
            hint += " If a line holds no secret, say so once with `--not-secret FILE:LINE`."
        found.append(Notice.listing("folder_files_stay", parts, hint))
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
