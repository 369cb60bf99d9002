"""Storing what the user answered at a repo's first handoff. Neither the repo nor the settings are written."""

from __future__ import annotations

from dataclasses import dataclass, field

from handoff.core import codec
from handoff.store import repo_tables

_FILE = "answers.json"


@dataclass
class Answers:
    """The answers for one repo, with all its worktrees."""

    # Whether each ignored file travels, by its name in the checkout.
    files: dict[str, bool] = field(default_factory=dict)
    # For each workstation that the user has been asked about: whether each installer's command runs there.
    commands: dict[str, dict[str, bool]] = field(default_factory=dict)


def load(repo: str) -> Answers:
    """Return the answers for a repo, by its `Repo.identity`."""
    return codec.load(Answers, repo_tables.get(_FILE, repo))


def save(repo: str, answers: Answers) -> None:
    """Replace the answers for a repo."""
    repo_tables.update(_FILE, repo, codec.dump(answers))
