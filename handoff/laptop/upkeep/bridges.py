"""`handoff install` and `handoff uninstall`."""

from __future__ import annotations

from dataclasses import dataclass

from handoff.adapters import installed, installer, other_homes
from handoff.adapters.base.agent import Agent
from handoff.adapters.base.answer_cache import forget_answers
from handoff.adapters.base.program import remember_path
from handoff.core.errors import Failure
from handoff.core.messages import InstallProblem
from handoff.core.text import some
from handoff.laptop.standby import control
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal


@dataclass(frozen=True)
class Installed:
    agent: Agent
    changed: bool
    needs_reload: bool
    problem: InstallProblem | None


def install(skipped: set[str]) -> list[Installed]:
    forget_answers()
    remember_path()
    found = []
    present = installed.present()
    names = [agent.name for agent in present]
    bridge_files = {agent.bridge.file for agent in present}
    second_homes = [
        each for each in other_homes.others() if each.name in names and each.bridge.file not in bridge_files
    ]
    for agent in present + second_homes:
        if agent.program.word not in skipped:
            changed, problem = installer.install(agent)
            needs_reload = bool(agent.bridge.reload_advice and changed and agent.program.processes())
            found.append(Installed(agent, changed, needs_reload, problem))
    return found


def require_none_away(journal: LaptopJournal, name: str | None = None) -> None:
    """Standbys are stopped."""
    if away := [handoff.id for handoff in journal.unfinished() if name in (None, handoff.workstation)]:
        raise Failure("session_away", f"A session is still away: {some(away)}.", "Run `handoff back --all` first.")
    control.stop(journal, [handoff for handoff in journal.standbys() if name in (None, handoff.workstation)])


def uninstall(journal: LaptopJournal, shared_too: bool) -> installer.Removal:
    require_none_away(journal)
    if records := [record.id for record in WorkstationJournal.hosted_here()]:
        message = f"This machine runs a session that was handed to it: {some(records)}."
        raise Failure("session_away", message, "Run `handoff back` on its laptop first.")
    return installer.uninstall(shared_too)
