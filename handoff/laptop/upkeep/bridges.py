"""Installing the bridges into the agents on this machine, and taking them out again."""

from __future__ import annotations

from dataclasses import dataclass

from handoff.adapters import installed, installer, other_homes
from handoff.adapters.base.agent import Agent
from handoff.adapters.base.answer_cache import forget_answers
from handoff.adapters.base.program import remember_path
from handoff.core.errors import Failure
from handoff.core.messages import InstallProblem
from handoff.core.text import some
from handoff.laptop.lid import control as lid_control
from handoff.laptop.standby import control
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal


@dataclass(frozen=True)
class Installed:
    """What `install` did for one agent."""

    agent: Agent
    changed: bool
    # Whether a running process must be restarted to load the bridge.
    needs_reload: bool
    problem: InstallProblem | None


def install(skipped: set[str]) -> list[Installed]:
    """Install the bridge into every agent and home that is in use here, but for the `skipped` programs."""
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
            program = agent.program
            needs_reload = bool(agent.bridge.reload_advice and changed and (program.processes() or program.hosted()))
            found.append(Installed(agent, changed, needs_reload, problem))
    return found


def end_standbys_or_refuse(journal: LaptopJournal, name: str) -> None:
    """Raise if a session is away on this workstation, and otherwise stop its standbys."""
    _require_none_away(journal, name)
    control.stop(journal, [handoff for handoff in journal.standbys() if handoff.workstation == name])


def _require_none_away(journal: LaptopJournal, name: str | None = None) -> None:
    if away := [handoff.id for handoff in journal.unfinished() if name in (None, handoff.workstation)]:
        raise Failure("session_away", f"A session is still away: {some(away)}.", "Run `handoff back --all` first.")


def uninstall(journal: LaptopJournal, shared_too: bool) -> installer.Removal:
    """Take the bridges out, unless a fence may still be needed. Files that are shared stay, unless `shared_too`."""
    _require_none_away(journal)
    if records := [record.id for record in WorkstationJournal.hosted_here()]:
        message = f"This machine runs a session that was handed to it: {some(records)}."
        raise Failure("session_away", message, "Run `handoff back` on its laptop first.")
    # First, or the service would begin the standbys again.
    lid_control.turn_off(journal)
    control.stop(journal, journal.standbys())
    return installer.uninstall(shared_too)
