"""`install`, `enroll` and their opposites."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from handoff.adapters import bridges, registry, survey
from handoff.adapters.answers import forget_answers
from handoff.adapters.base import Agent
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.states import Debt
from handoff.core.text import some
from handoff.flow import debts
from handoff.link import hostkey
from handoff.link.client import Link
from handoff.store import settings, workstations
from handoff.store.journal import Journal
from handoff.store.ledger import Ledger
from handoff.store.workstations import Workstation
from handoff.system import login, machine


@dataclass(frozen=True)
class Installed:
    agent: Agent
    changed: bool
    needs_reload: bool


def install(skipped: set[str]) -> list[Installed]:
    forget_answers()
    registry.remember_path()
    found = []
    for agent in survey.present():
        if agent.word not in skipped:
            changed = agent.install()
            found.append(Installed(agent, changed, bool(agent.reload_advice and changed and agent.processes())))
    return found


def _require_none_away(journal: Journal, name: str | None = None) -> None:
    if away := [handoff.id for handoff in journal.unfinished() if name in (None, handoff.workstation)]:
        raise Failure("session_away", f"A session is still away: {some(away)}.", "Run `handoff back --all` first.")


def uninstall(journal: Journal) -> list[str]:
    _require_none_away(journal)
    if guests := [guest.id for guest in Ledger.guests_here()]:
        message = f"This machine runs a session that was handed to it: {some(guests)}."
        raise Failure("session_away", message, "Run `handoff back` on its laptop first.")
    had = [agent for agent in registry.agents() if agent.installed()]
    for agent in registry.agents():
        agent.uninstall()
    bridges.hook_script().unlink(missing_ok=True)
    return list(dict.fromkeys(agent.word for agent in had))


def enroll(journal: Journal, workstation: Workstation, trust: Callable[[str, bool, bool], bool]) -> messages.Facts:
    """`trust` is given the key's fingerprint, whether ssh already knows it, and whether it replaces another."""
    multiplexer, earlier = (
        settings.load().at(workstation.name).multiplexer,
        workstations.enrolled().get(workstation.name),
    )
    if earlier and replace(earlier, host_key="") != workstation:
        _require_none_away(journal, workstation.name)
    key = hostkey.fetch(workstation)
    known = hostkey.known(workstation, key)
    if known is False:
        message = f"The host key of {workstation.host} is not the one in your known_hosts."
        raise Failure(
            "host_key_changed", message, f"Run `ssh {workstation.host}`, and do as it says if you changed the key."
        )
    same_host = earlier is not None and earlier.host == workstation.host
    known = known or (earlier is not None and earlier.host_key == key)
    if not trust(hostkey.fingerprint(key), known, same_host and not known):
        raise Failure("host_key_unconfirmed", "The host key was not confirmed.", "Check it, then confirm or add --yes.")
    workstation = replace(workstation, host_key=key)
    with Link(workstation) as link:
        facts = describe(link, multiplexer, install_bridges=True)
    if facts.identity == machine.identity():
        raise Failure("bad_address", f"{workstation.host} is this same account.", "Enroll another machine.")
    workstations.save(workstation)
    return facts


def describe(link: Link, multiplexer: str, install_bridges: bool = False) -> messages.Facts:
    """A second login starts a probe and ends, while this one waits to see the probe live on."""
    link.connected()
    with Link(link.workstation) as other:
        other.call(messages.BeginProbe())
    probe = link.send(messages.AwaitProbe())
    facts = link.call(messages.Survey(multiplexer, machine.identity(), install_bridges))
    facts.logout_problem = facts.logout_problem or (None if probe.result() else login.ended_at_logout())
    return facts


def unenroll(journal: Journal, name: str) -> None:
    workstation = workstations.choose(name)
    _require_none_away(journal, name)
    if owed := [h for h in journal.owing() if h.workstation == name and h.granted and h.owes is Debt.REVOKE]:
        with suppress(Failure), Link(workstation) as link:
            debts.settle(journal, link)
    # If that failed, the workstation is gone for good or the user has been warned by `cancel --force`.
    for handoff in owed:
        journal.settle(handoff)
    workstations.forget(name)
