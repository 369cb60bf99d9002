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
from handoff.link import ssh
from handoff.store import workstations
from handoff.store.workstations import Workstation
from handoff.system import machine, versions

EXAMPLES = ["enroll ws", "enroll me@10.0.0.5:2222 --name office", "enroll localhost:2222 --name cloud --tunnel"]

_TUNNEL_NOTICE = (
    "No host key is pinned. A secret in the machine's home folder will identify it on every connection. "
    "The tunnel must be one that you trust: the secret crosses it at enroll, and a relay in it would go unseen."
)


@dataclass
class Options:
    address: Annotated[str, Argument(metavar="ADDRESS", help="[USER@]HOST[:PORT], or an alias from ~/.ssh/config.")]
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", callback=refuse_option_as_value, help="What to call it. Default: the host."),
    ] = None
    yes: Annotated[bool, Option("--yes", help="Pin a new host's key without asking.")] = False
    tunnel: Annotated[
        bool, Option("--tunnel", help="Its host key changes, and a tunnel that you trust leads to it.")
    ] = False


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

    def trust_another() -> bool:
        if not sys.stdin.isatty():
            return False
        say(paragraph(f"This machine does not have the secret of {wanted.name}. It may be ANOTHER one.", indent=0))
        return terminal.confirm("Enroll it in that one's place?")

    journal = workers.open_journal()
    if options.tunnel:
        ssh.require_tunnel(wanted)
        say(paragraph(_TUNNEL_NOTICE, indent=0))
        workstation, facts = enrollment.enroll_behind_tunnel(journal, wanted, trust_another, show)
    else:
        earlier = workstations.enrolled().get(wanted.name)
        if earlier and earlier.tunnel:
            say(paragraph(f"{wanted.name} was enrolled with --tunnel. Without that, its key is pinned.", indent=0))
        workstation, facts = enrollment.enroll(journal, wanted, trust, show)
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
    gits = (
        versions.git_problem(machine.git_version(), "this laptop"),
        versions.git_problem(facts.git, workstation.name),
    )
    for problem in (*gits, facts.multiplexer_problem, facts.logout_problem, facts.service_problem):
        if problem:
            say(terminal.notice("warning", problem))
    upkeep.show_install_problems("warning", facts.install_problems, workstation.name)
