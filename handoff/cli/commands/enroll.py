"""`handoff enroll`: pin a workstation's host key, and put this build on it."""

import sys
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from handoff.cli.render import terminal, upkeep
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support.options import (
    refuse_option_as_value,
)
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep import enrollment
from handoff.store import workstations
from handoff.store.workstations import Workstation

EXAMPLES = ["enroll ws", "enroll me@10.0.0.5:2222 --name office"]


@dataclass
class Options:
    address: Annotated[str, Argument(metavar="ADDRESS", help="[USER@]HOST[:PORT], or an alias from ~/.ssh/config.")]
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", callback=refuse_option_as_value, help="What to call it. Default: the host."),
    ] = None
    yes: Annotated[bool, Option("--yes", help="Pin a new host's key without asking.")] = False


def run(options: Options) -> int:
    """Enroll the workstation, once the user trusts its key, and say what was found there."""
    wanted = workstations.parse(options.address, options.name)

    def trust(fingerprint: str, known: bool, changed: bool) -> bool:
        say([f"Host key of {wanted.host}{' (already known)' if known else ''}:", f"  {fingerprint}"])
        if changed and not sys.stdin.isatty():
            hint = f"If you changed it, run `ssh {wanted.host}` once, or enroll in a terminal."
            raise Failure("host_key_changed", "This is not the key that was pinned before.", hint)
        if known or (options.yes and not changed):
            return True
        question = "It has CHANGED. Pin the new one?" if changed else "Pin it?"
        return sys.stdin.isatty() and terminal.confirm(question)

    def show(said: str) -> None:
        say(paragraph(said, f"{wanted.host} says: "))

    workstation, facts = enrollment.enroll(workers.open_journal(), wanted, trust, show)
    _show_facts(workstation, facts)
    return 0


def _show_facts(workstation: Workstation, facts: messages.Facts) -> None:
    login = "It asks before a login, so reach it from a terminal." if workstation.asks else "It logs in with no prompt."
    say(paragraph(f"Enrolled {workstation.name} ({one_line(facts.system)}). {login}"))
    agents = ", ".join(f"{agent.label} {agent.version}" for agent in facts.agents)
    for label, text in (("agents", agents), ("multiplexer", facts.multiplexer), ("git", facts.git)):
        say(paragraph(text or "none found", f"  {label:<13}", 15))
    if facts.has_service:
        say(paragraph("reopens sessions at boot", f"  {'service':<13}", 15))
    for problem in (facts.multiplexer_problem, facts.logout_problem, facts.service_problem):
        if problem:
            say(terminal.notice("warning", problem))
    upkeep.show_install_problems("warning", facts.install_problems, workstation.name)
