"""install, enroll, doctor, gc and their opposites."""

from __future__ import annotations

import sys

from handoff.cli import live, style
from handoff.core.errors import Failure
from handoff.core.text import one_line, size
from handoff.flow import doctor as examination
from handoff.flow import manage, workers
from handoff.flow.gc import collect
from handoff.store import workstations


def install(skipped: list[str] | None) -> None:
    done = manage.install(set(skipped or []))
    for each in done:
        state = "installed" if each.changed else "already in place"
        advice = each.agent.reload_advice if each.needs_reload else ""
        print(style.wrapped(f"{each.agent.label} {each.agent.version()}: bridge {state}. {advice}"))
    if not done:
        print(style.wrapped("Nothing was installed: no agent that you want was found on the PATH.", rest=""))
    elif not workstations.enrolled():
        print("Next: handoff enroll USER@HOST")


def uninstall() -> None:
    removed = manage.uninstall(workers.open_journal())
    print(f"Removed the bridge from {', '.join(removed)}." if removed else "No bridge was installed.")


def enroll(address: str, name: str | None, yes: bool) -> None:
    workstation = workstations.parse(address, name)

    def trust(fingerprint: str, known: bool, changed: bool) -> bool:
        print(f"Host key of {workstation.host}{' (already known)' if known else ''}:\n  {fingerprint}", flush=True)
        if changed and not sys.stdin.isatty():
            hint = f"If you changed it, run `ssh {workstation.host}` once, or enroll in a terminal."
            raise Failure("host_key_changed", "This is not the key that was pinned before.", hint)
        if known or (yes and not changed):
            return True
        question = "It has CHANGED. Pin the new one?" if changed else "Pin it?"
        return sys.stdin.isatty() and live.ask(f"{question} [y/N] ").lower() in ("y", "yes")

    facts = manage.enroll(workers.open_journal(), workstation, trust)
    agents = ", ".join(f"{agent.label} {agent.version}" for agent in facts.agents)
    print(f"Enrolled {workstation.name} ({one_line(facts.system)}). It logs in with no prompt.")
    for label, text in (("agents", agents), ("multiplexer", facts.multiplexer), ("git", facts.git)):
        print(style.wrapped(text or "none found", f"  {label:<13}", " " * 15))
    for problem in filter(None, (facts.multiplexer_problem, facts.logout_problem)):
        print(style.notice("warning", problem))


def unenroll(name: str) -> None:
    manage.unenroll(workers.open_journal(), name)
    print(f"Forgot {name}. Nothing on it was deleted.")


def doctor(as_json: bool) -> int:
    checks, machine = examination.examine(workers.open_journal()), None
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
    return 0 if all(check.ok for check in checks) else 1


def gc(dry_run: bool) -> int:
    freed, found = 0, collect(workers.open_journal(), dry_run)
    for machine, swept in found.items():
        if swept:
            print(style.paint(machine, style.BOLD))
        if isinstance(swept, Failure):
            print(style.notice("error", swept.notice))
            continue
        for item in swept:
            freed += 0 if item.kept else item.size
            text = f"{item.what} ({size(item.size)})" + (f": {item.kept}" if item.kept else "")
            print(style.wrapped(text, "  keep  " if item.kept else "  free  ", " " * 8))
    print(f"{'Would free' if dry_run else 'Freed'} {size(freed)}.")
    return 1 if any(isinstance(swept, Failure) for swept in found.values()) else 0
