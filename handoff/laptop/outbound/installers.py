"""Finding the commands that would install a repo's dependencies on the workstation, and warning if none is set."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from handoff.core import messages
from handoff.core.errors import Notice, Part
from handoff.core.records import Worktree
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.link.client import Link
from handoff.store import answers, settings
from handoff.system import dirs


class Installer(NamedTuple):
    """One way to make a folder of dependencies."""

    folder: str
    # The file which shows that a repo uses this installer.
    lock: str
    command: str

    @property
    def program(self) -> str:
        """Return the program that the workstation needs for it."""
        return self.command.split()[0]


# For each folder, the first that fits counts.
_INSTALLERS = (
    Installer("node_modules", "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    Installer("node_modules", "yarn.lock", "yarn install"),
    Installer("node_modules", "bun.lock", "bun install"),
    Installer("node_modules", "bun.lockb", "bun install"),
    Installer("node_modules", "package-lock.json", "npm ci"),
    Installer("node_modules", "package.json", "npm install"),
    Installer(".venv", "uv.lock", "uv sync"),
    Installer(".venv", "poetry.lock", "poetry install"),
    Installer(".venv", "requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"),
    Installer(".venv", "pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e ."),
)


def _used(root: Path) -> list[Installer]:
    """List the installers that a checkout uses, at most one for each folder."""
    found: dict[str, Installer] = {}
    for installer in _INSTALLERS:
        if (root / installer.lock).exists():
            found.setdefault(installer.folder, installer)
    return list(found.values())


def needed(root: Path) -> list[Installer]:
    """List the installers whose folders a checkout has, and which stay on the laptop."""
    present = [each for each in _used(root) if (root / each.folder).is_dir()]
    return [each for each in present if git(root, "check-ignore", each.folder, allow=[1, 128])]


def lacking(link: Link, agent: str, installers: list[Installer]) -> list[str]:
    """Ask the workstation which of these installers' programs it lacks."""
    return link.call(messages.CheckOverlay(agent, [each.program for each in installers], [])).missing


def _answered(root: Path, workstation: str) -> dict[str, bool]:
    return answers.load(Repo(root).identity).commands.get(workstation, {})


def with_chosen(tree: Worktree, workstation: str) -> Worktree:
    """Return the checkout with the commands that the user has said yes to, unless the settings give it a `setup`.

    A command is dropped once the checkout uses another installer.
    """
    root = Path(tree.source)
    if tree.setup or not (used := _used(root)):
        return tree
    answered = _answered(root, workstation)
    return replace(tree, setup=" && ".join(each.command for each in used if answered.get(each.command)))


def _not_run(tree: Worktree) -> list[Installer]:
    """List the installers that a checkout needs and will not have run. A `setup` of the user's own stands for all."""
    root = Path(tree.source)
    rest = tree.setup
    for installer in _used(root):
        rest = rest.replace(installer.command, "")
    if rest.strip(" &") or settings.load().repo(tree.source).setup:
        return []
    return [each for each in needed(root) if each.command not in tree.setup]


def no_setup(link: Link, agent: str, workstation: str, worktrees: list[Worktree]) -> list[Notice]:
    """Warn of the folders of dependencies that stay, if nothing makes them on the workstation."""
    unmade = [(Path(tree.source), installer) for tree in worktrees for installer in _not_run(tree)]
    if not unmade:
        return []
    missing = lacking(link, agent, [installer for _, installer in unmade])
    parts = []
    for root, installer in unmade:
        name = installer.folder if len(worktrees) == 1 else f"{root.name}/{installer.folder}"
        if installer.program in missing:
            name += f" (the workstation has no {installer.program})"
        is_declined = _answered(root, workstation).get(installer.command) is False
        parts.append(Part("This stays on the laptop, and nothing makes it there", name, chosen=is_declined))
    possible = [(root, installer) for root, installer in unmade if installer.program not in missing]
    if possible:
        root = possible[0][0]
        command = json.dumps(" && ".join(installer.command for each, installer in possible if each == root))
        section = f'`[repos."{dirs.short(root)}"]` in {dirs.short(settings.path())}'
        hint = f"Next time add `--ask-again`. Or under {section}, add `setup = {command}`."
    else:
        hint = f"Install {' and '.join(dict.fromkeys(missing))} there, and next time add `--ask-again`."
    return [Notice.listing("no_setup", parts, hint)]
