"""What a handoff would take, leave and refuse. Nothing is fenced or sent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import registry
from handoff.core.errors import Notice
from handoff.core.session import Session
from handoff.git.snapshot import Repo
from handoff.laptop.outbound import warnings
from handoff.laptop.overlay.plan import STAYS, TRAVELS, Plan
from handoff.laptop.sessions import layout
from handoff.link.client import Link
from handoff.store import settings, workstations
from handoff.system import dirs


@dataclass(frozen=True)
class Finding:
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
    agent, chosen = registry.agent(session.agent, session.environment), settings.load()
    placed = layout.with_worktrees(layout.of(Path(session.cwd).resolve(), chosen, None, None), agent, session.id)
    plan = Plan(agent, replace(session, cwd=placed.cwd), placed.worktrees, without + chosen.at(workstation).without)
    with Link(workstations.choose(workstation)) as link:
        plan.ask(link)
    found = [Finding("history", f"history:{session.id}", agent.label, TRAVELS, agent.history.size(session.id))]
    for tree in placed.worktrees:
        (repo := Repo(Path(tree.source))).snapshot(lenient=True)
        found.append(Finding("repo", f"repo:{tree.place}", dirs.short(repo.root), TRAVELS, repo.bytes))
        for name in warnings.ignored_but_needed([repo], agent.settings.carried + plan.carried()):
            found.append(Finding("file", f"file:{name}", dirs.short(repo.root), STAYS, reason="git ignores it"))
    for entry in (entry for entry in plan.entries if not entry.in_checkout):
        item = entry.item
        found.append(
            Finding(item.kind, item.name, item.source, entry.verdict, entry.size, item.limit, item.stays, entry.secrets)
        )
    return found, refusal.notice if (refusal := plan.refusal()) else None
