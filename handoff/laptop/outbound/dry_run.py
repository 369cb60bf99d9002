"""Finding out what a handoff would take, leave and refuse. Nothing is fenced or sent."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import registry
from handoff.core.errors import Notice
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.laptop.handoffs import wake
from handoff.laptop.outbound import begin, folder_warnings, warnings
from handoff.laptop.outbound.first_questions import Questions
from handoff.laptop.overlay.plan import STAYS, TRAVELS, Plan
from handoff.shipment.packer import Checkouts
from handoff.store import settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


@dataclass(frozen=True)
class Finding:
    """One row of `start --dry-run`: a history, a repo, a file or an item of the set-up."""

    kind: str
    name: str
    source: str
    verdict: str
    bytes: int = 0
    limit: bool = False
    reason: str = ""
    # Each as FILE:LINE.
    secrets: list[str] = field(default_factory=list)
    # What gives the workstation one of its own.
    command: str = ""


def findings(
    session: Session,
    workstation: str,
    without: list[str],
    folders: list[Path] | None = None,
    prompt: str | None = None,
    questions: Questions | None = None,
) -> tuple[list[Finding], Notice | None]:
    """List what would become of each part of a session, and return the error that `start` would end in."""
    agent = registry.agent(session.agent, session.environment)
    options = begin.StartOptions(workstation, prompt, folders=folders or [], questions=questions)
    # Not as an argument, which an agent may not give: nothing is left behind here.
    options.without = without
    placed, _ = begin.layout_of(LaptopJournal.open(), agent, session, options)
    placed = begin.with_answers(placed, session, options)
    left_out = without + settings.load().at(workstation).without
    plan = Plan(agent, replace(session, cwd=placed.cwd), placed.worktrees, left_out)
    with wake.reach(workstations.choose(workstation)) as link:
        plan.ask(link)
    found = [Finding("history", f"history:{session.id}", agent.label, TRAVELS, agent.history.size(session.id))]
    found += _of_checkouts(placed.worktrees, agent.settings.carried + plan.carried())
    for entry in (entry for entry in plan.entries if not entry.in_checkout):
        item = entry.item
        row = Finding(item.kind, item.name, item.source, entry.verdict, entry.size, item.limit, item.stays)
        found.append(replace(row, secrets=entry.secrets, command=item.add_command))
    refusal = plan.refusal()
    return found, refusal.notice if refusal else None


def _of_checkouts(trees: list[Worktree], carried: tuple[str, ...]) -> Iterator[Finding]:
    """Yield a row for each repo and plain folder, and for what stays of them."""
    checkouts = Checkouts({tree.place: Path(tree.source) for tree in trees}, leaving=True)
    checkouts.snapshots(lenient=True)
    for tree in trees:
        repo = checkouts.repos[tree.place]
        kind = "files" if tree.plain else "repo"
        yield Finding(kind, f"{kind}:{tree.place}", dirs.short(repo.root), TRAVELS, repo.bytes)
        for name in repo.included:
            yield Finding("file", f"file:{name}", dirs.short(repo.root), TRAVELS)
        if tree.setup:
            yield Finding("setup", f"setup:{tree.setup}", dirs.short(repo.root), TRAVELS)
        for part in warnings.ignored_but_needed([repo], carried):
            yield Finding("file", f"file:{part.name}", dirs.short(repo.root), STAYS, reason="git ignores it")
    left = folder_warnings.find(list(checkouts.repos.values()), carried)
    for kind, paths, reason in (
        ("repo", left.repos, "the session has not used it; `--with` takes it along"),
        ("file", left.files, "it may hold a secret, or is ignored"),
        ("cache", left.caches, "a program makes it again"),
    ):
        for path in paths:
            lines = [place] if (place := left.secrets.get(path)) else []
            folder, name = os.path.split(path)
            yield Finding(kind, f"{kind}:{name}", folder, STAYS, reason=reason, secrets=lines)
