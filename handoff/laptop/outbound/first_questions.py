"""The questions of a repo's first handoff: whether to install its dependencies there, and to take `.env` along.

They come before the handoff is recorded, so the answers hold for it. Later handoffs ask nothing, since the user may
have walked away from the terminal by then.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters import registry
from handoff.core.errors import Failure
from handoff.core.records import Worktree
from handoff.core.text import counted
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import wake, workers
from handoff.laptop.outbound import installers, warnings
from handoff.laptop.outbound.installers import Installer
from handoff.sessions import caller
from handoff.store import answers, workstations

# With more files than this, one question comes first that can decline them all.
_FEW_FILES = 3


class Unanswered(Exception):
    """The terminal's input has ended."""


@dataclass
class Questions:
    """Puts the questions to the user at a terminal, and stores the answers."""

    # Takes a question and its default, and returns the answer. It may raise `Unanswered`.
    ask: Callable[[str, bool], bool]
    # Whether to ask although the user has answered before.
    again: bool = False
    # How many questions have been answered.
    count: int = 0

    def put(self, agent: str, workstation: str, trees: list[Worktree]) -> None:
        """Ask about each of these checkouts' repos that has not been asked about for this workstation."""
        repos = {repo.identity: (repo, tree) for tree in reversed(trees) if (repo := Repo(Path(tree.source)))}
        for identity, (repo, tree) in reversed(repos.items()):
            given = answers.load(identity)
            if (workstation in given.commands and not self.again) or caller.is_an_agent():
                continue
            try:
                offered = self._offered(agent, workstation, [] if tree.setup else installers.needed(repo.root))
            except Failure:
                if self.again:
                    raise
                # The handoff itself goes on trying the workstation, and says what is wrong.
                return
            label = repo.root.name if len(repos) > 1 else ""
            try:
                given.commands[workstation] = self._ask_of_commands(offered, workstation, label)
                known = {} if self.again else given.files
                given.files = known | self._ask_of_files([name for name in _files(repo) if name not in known], label)
            except Unanswered:
                return
            answers.save(identity, given)

    def _offered(self, agent: str, name: str, needed: list[Installer]) -> list[Installer]:
        """List those of the installers that the workstation has."""
        if not needed:
            return []
        workstation = workstations.choose(name)
        workers.log_in(workstation)
        with wake.reach(workstation) as link:
            missing = installers.lacking(link, agent, needed)
        return [each for each in needed if each.program not in missing]

    def _ask_of_commands(self, offered: list[Installer], workstation: str, label: str) -> dict[str, bool]:
        return {
            each.command: self._ask(
                f"{Path(label, each.folder)} stays here. Run `{each.command}` on {workstation}?", True
            )
            for each in offered
        }

    def _ask_of_files(self, names: list[str], label: str) -> dict[str, bool]:
        if len(names) > _FEW_FILES:
            example = Path(label, names[0])
            question = f"{counted(len(names), 'ignored file')} such as {example} may hold secrets. Take any along?"
            if not self._ask(question, False):
                return dict.fromkeys(names, False)
        return {name: self._ask(f"Take {Path(label, name)} along? It may hold secrets.", False) for name in names}

    def _ask(self, question: str, default: bool) -> bool:
        answer = self.ask(question, default)
        self.count += 1
        return answer


def unasked(workstation: str, trees: list[Worktree]) -> list[str]:
    """List the ignored files and folders that a terminal would ask about, for a handoff that has none."""
    found = []
    for tree in trees:
        repo = Repo(Path(tree.source))
        given = answers.load(repo.identity)
        if workstation not in given.commands:
            found += [each.folder for each in ([] if tree.setup else installers.needed(repo.root))]
            found += [name for name in _files(repo) if name not in given.files]
    return list(dict.fromkeys(found))


def _files(repo: Repo) -> list[str]:
    """List the ignored files to ask about. Those of an agent's set-up are left out, since they travel by its rules."""
    agents_own = {name for agent in registry.agents() for name in agent.local_setup.names}
    named = repo.named_to_include()
    needed = [name for name in repo.ignored() if warnings.looks_needed(name) and name not in named]
    return [name for name in needed if (repo.root / name).is_file() and agents_own.isdisjoint(Path(name).parts)]
