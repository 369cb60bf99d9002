"""`handoff enroll` and `handoff unenroll`."""

from __future__ import annotations

import sys

from handoff.cli.commands import install
from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep import enrollment as enrolment
from handoff.laptop.upkeep.bridges import require_none_away
from handoff.store import workstations


def enroll(address: str, name: str | None, yes: bool) -> None:
    wanted = workstations.parse(address, name)

    def trust(fingerprint: str, known: bool, changed: bool) -> bool:
        say([f"Host key of {wanted.host}{' (already known)' if known else ''}:", f"  {fingerprint}"])
        if changed and not sys.stdin.isatty():
            hint = f"If you changed it, run `ssh {wanted.host}` once, or enroll in a terminal."
            raise Failure("host_key_changed", "This is not the key that was pinned before.", hint)
        if known or (yes and not changed):
            return True
        question = "It has CHANGED. Pin the new one?" if changed else "Pin it?"
        return sys.stdin.isatty() and terminal.confirm(question)

    def show(said: str) -> None:
        say(paragraph(said, f"{wanted.host} says: "))

    workstation, facts = enrolment.enroll(workers.open_journal(), wanted, trust, show)
    login = "It asks before a login, so reach it from a terminal." if workstation.asks else "It logs in with no prompt."
    say(paragraph(f"Enrolled {workstation.name} ({one_line(facts.system)}). {login}"))
    agents = ", ".join(f"{agent.label} {agent.version}" for agent in facts.agents)
    for label, text in (("agents", agents), ("multiplexer", facts.multiplexer), ("git", facts.git)):
        say(paragraph(text or "none found", f"  {label:<13}", 15))
    if facts.has_service:
        say(paragraph("reopens sessions at boot", f"  {'service':<13}", 15))
    for problem in filter(None, (facts.multiplexer_problem, facts.logout_problem, facts.service_problem)):
        say(terminal.notice("warning", problem))
    install.show_problems("warning", facts.install_problems, workstation.name)


def unenroll(name: str, purge: bool) -> None:
    journal = workers.open_journal()
    require_none_away(journal, workstations.choose(name).name)
    purged = install.offer_removal(journal, name, purge)
    enrolment.unenroll(journal, name)
    say(paragraph(f"Forgot {name}." + " Nothing on it was deleted." * (not purged)))
