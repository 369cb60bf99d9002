"""install, enroll, doctor, gc and their opposites."""

import sys
from typing import Annotated

import typer

from handoff.cli.options import Json, complete_workstations, examples
from handoff.cli.transfer import open_journal


def register(app: typer.Typer) -> None:
    app.command(epilog=examples("install", "install --no-codex"))(install)
    app.command(epilog=examples("enroll ws", "enroll me@10.0.0.5:2222 --name office"))(enroll)
    app.command(epilog=examples("doctor"))(doctor)
    app.command(epilog=examples("gc --dry-run", "gc"))(gc)
    app.command(epilog=examples("unenroll ws"))(unenroll)
    app.command(epilog=examples("uninstall"))(uninstall)


def install(
    no_opencode: Annotated[bool, typer.Option("--no-opencode", help="Leave opencode and OpenCode 2 alone.")] = False,
    no_claude: Annotated[bool, typer.Option("--no-claude", help="Leave Claude Code alone.")] = False,
    no_codex: Annotated[bool, typer.Option("--no-codex", help="Leave Codex alone.")] = False,
    no_pi: Annotated[bool, typer.Option("--no-pi", help="Leave Pi alone.")] = False,
) -> None:
    """Put handoff's bridge into each agent on this machine."""
    from handoff.cli import style
    from handoff.flow import manage
    from handoff.store import workstations

    flags = {"opencode": no_opencode, "claude": no_claude, "codex": no_codex, "pi": no_pi}
    done = manage.install({word for word, skipped in flags.items() if skipped})
    for each in done:
        text = (
            f"{each.agent.label} {each.agent.version()}: bridge {'installed' if each.changed else 'already in place'}."
        )
        print(style.wrapped(f"{text} {each.agent.reload_advice * each.needs_reload}"))
    if not done:
        print(style.wrapped("Nothing was installed: no agent that you want was found on the PATH.", rest=""))
    elif not workstations.enrolled():
        print("Next: handoff enroll USER@HOST")


def uninstall() -> None:
    """Take the bridges out again."""
    from handoff.flow import manage

    removed = manage.uninstall(open_journal())
    print(f"Removed the bridge from {', '.join(removed)}." if removed else "No bridge was installed.")


def enroll(
    address: Annotated[str, typer.Argument(metavar="[USER@]HOST[:PORT]", help="Or an alias from ~/.ssh/config.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What to call it. Default: the host.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Pin a new host's key without asking.")] = False,
) -> None:
    """Pin a workstation's host key and put this build on it."""
    from handoff.cli import style
    from handoff.core.errors import Failure
    from handoff.core.text import one_line
    from handoff.flow import manage
    from handoff.store import workstations

    workstation = workstations.parse(address, name)

    def trust(fingerprint: str, known: bool, changed: bool) -> bool:
        print(f"Host key of {workstation.host}{' (already known)' * known}:\n  {fingerprint}", flush=True)
        if changed and not sys.stdin.isatty():
            hint = f"If you changed it, run `ssh {workstation.host}` once, or enroll in a terminal."
            raise Failure("host_key_changed", "This is not the key that was pinned before.", hint)
        if known or (yes and not changed):
            return True
        return sys.stdin.isatty() and typer.confirm("It has CHANGED. Pin the new one?" if changed else "Pin it?")

    facts = manage.enroll(open_journal(), workstation, trust)
    agents = ", ".join(f"{agent.label} {agent.version}" for agent in facts.agents)
    print(f"Enrolled {workstation.name} ({one_line(facts.system)}). It logs in with no prompt.")
    for label, text in (("agents", agents), ("multiplexer", facts.multiplexer), ("git", facts.git)):
        print(style.wrapped(text or "none found", f"  {label:<13}", " " * 15))
    for problem in filter(None, (facts.multiplexer_problem, facts.logout_problem)):
        print(style.notice("warning", problem))


def unenroll(name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_workstations)]) -> None:
    """Forget a workstation. Nothing on it is deleted."""
    from handoff.flow import manage

    manage.unenroll(open_journal(), name)
    print(f"Forgot {name}.")


def doctor(as_json: Json = False) -> None:
    """Check this machine and every workstation."""
    from handoff.cli import live, style
    from handoff.flow.doctor import examine

    checks, machine = examine(open_journal()), None
    for check in checks:
        if as_json:
            live.emit(vars(check))
            continue
        if check.machine != machine:
            print(style.paint(machine := check.machine, style.BOLD))
        mark = style.paint("✓", style.GREEN) if check.ok else style.paint("✗", style.RED)
        print(f"  {mark}" + style.wrapped(check.detail, f"    {check.check:<13}", " " * 17)[3:])
        if check.fix:
            print(style.wrapped(check.fix, " " * 17 + "Fix: ", " " * 17))
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)


def gc(dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and delete nothing.")] = False) -> None:
    """Free what finished handoffs left. What exists nowhere else stays."""
    from handoff.cli import style
    from handoff.core.errors import Failure
    from handoff.core.text import size
    from handoff.flow.gc import collect

    freed, found = 0, collect(open_journal(), dry_run)
    for machine, swept in found.items():
        if swept:
            print(style.paint(machine, style.BOLD))
        if isinstance(swept, Failure):
            print(style.notice("error", swept.notice))
            continue
        for item in swept:
            freed += 0 if item.kept else item.size
            text = f"{item.what} ({size(item.size)}){f': {item.kept}' * bool(item.kept)}"
            print(style.wrapped(text, "  keep  " if item.kept else "  free  ", " " * 8))
    print(f"{'Would free' if dry_run else 'Freed'} {size(freed)}.")
    raise typer.Exit(1 if any(isinstance(swept, Failure) for swept in found.values()) else 0)
