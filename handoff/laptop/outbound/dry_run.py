"""Finding out what a handoff would take, leave and refuse. Nothing is fenced or sent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import registry
from handoff.core.errors import Notice
from handoff.core.session import Session
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import wake
from handoff.laptop.outbound import warnings
from handoff.laptop.overlay.plan import STAYS, TRAVELS, Plan
from handoff.laptop.sessions import layout
from handoff.store import settings, workstations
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


def findings(session: Session, workstation: str, without: list[str]) -> tuple[list[Finding], Notice | None]:
    """List what would become of each part of a session, and return the error that `start` would end in."""
    agent = registry.agent(session.agent, session.environment)
    chosen = settings.load()
    placed = layout.with_worktrees(layout.around(Path(session.cwd).resolve(), chosen, None, None), agent, session.id)
    plan = Plan(agent, replace(session, cwd=placed.cwd), placed.worktrees, without + chosen.at(workstation).without)
    with wake.reach(workstations.choose(workstation)) as link:
        plan.ask(link)
    found = [Finding("history", f"history:{session.id}", agent.label, TRAVELS, agent.history.size(session.id))]
    for tree in placed.worktrees:
        repo = Repo(Path(tree.source))
        repo.snapshot(lenient=True)
        found.append(Finding("repo", f"repo:{tree.place}", dirs.short(repo.root), TRAVELS, repo.bytes))
        for name in warnings.ignored_but_needed([repo], agent.settings.carried + plan.carried()):
            found.append(Finding("file", f"file:{name}", dirs.short(repo.root), STAYS, reason="git ignores it"))
    for entry in (entry for entry in plan.entries if not entry.in_checkout):
        item = entry.item
        found.append(
            Finding(item.kind, item.name, item.source, entry.verdict, entry.size, item.limit, item.stays, entry.secrets)
        )
    refusal = plan.refusal()
    return found, refusal.notice if refusal else None
