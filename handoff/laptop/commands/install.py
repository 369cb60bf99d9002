"""`handoff install` and `handoff uninstall`."""

from __future__ import annotations

from dataclasses import dataclass

from handoff.adapters import registry, survey
from handoff.adapters.answers import forget_answers
from handoff.adapters.base import Agent
from handoff.adapters.program import remember_path
from handoff.adapters.support import bridges
from handoff.core.errors import Failure
from handoff.core.text import some
from handoff.laptop.commands import prepare
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal


@dataclass(frozen=True)
class Installed:
    agent: Agent
    changed: bool
    needs_reload: bool


def install(skipped: set[str]) -> list[Installed]:
    forget_answers()
    remember_path()
    found = []
    for agent in survey.present():
        if agent.program.word not in skipped:
            changed = agent.bridge.install()
            found.append(
                Installed(agent, changed, bool(agent.bridge.reload_advice and changed and agent.program.processes()))
            )
    return found


def require_none_away(journal: LaptopJournal, name: str | None = None) -> None:
    """Standbys are stopped."""
    if away := [handoff.id for handoff in journal.unfinished() if name in (None, handoff.workstation)]:
        raise Failure("session_away", f"A session is still away: {some(away)}.", "Run `handoff back --all` first.")
    prepare.stop(journal, [handoff for handoff in journal.standbys() if name in (None, handoff.workstation)])


def uninstall(journal: LaptopJournal) -> list[str]:
    require_none_away(journal)
    if records := [record.id for record in WorkstationJournal.hosted_here()]:
        message = f"This machine runs a session that was handed to it: {some(records)}."
        raise Failure("session_away", message, "Run `handoff back` on its laptop first.")
    had = [agent for agent in registry.agents() if agent.bridge.installed()]
    for agent in registry.agents():
        agent.bridge.uninstall()
    bridges.hook_script().unlink(missing_ok=True)
    return list(dict.fromkeys(agent.program.word for agent in had))
