"""Checking how both machines stand, with the fix for whatever is wrong. `handoff doctor` prints it."""

from __future__ import annotations

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from handoff.adapters import hosting, installed, installer, registry
from handoff.adapters.base import bundles
from handoff.adapters.base.answer_cache import forget_answers
from handoff.adapters.support import fence_check, releases
from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.messages import AgentFacts, Facts
from handoff.core.phases import AT_REST, Phase
from handoff.core.text import size, some, time_of_day
from handoff.git.run import top_level
from handoff.laptop.handoffs import pending, wake
from handoff.laptop.lid import control as lid_control
from handoff.laptop.outbound import dry_run
from handoff.laptop.overlay.plan import STAYS
from handoff.laptop.remote import probe
from handoff.link.client import Link
from handoff.sessions import bridge_check, discovery, fence_health
from handoff.store import lid_service, settings, waivers, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstations import Workstation
from handoff.system import build, desktop, machine, versions
from handoff.system.processes import Process

LAPTOP = "laptop"
_LEAST_FREE_BYTES = 500_000_000
_MOST_CLOCK_SECONDS = 10


@dataclass(frozen=True)
class Check:
    """One line of the report."""

    machine: str
    check: str
    ok: bool
    detail: str
    fix: str = ""


def _check(where: str, name: str, ok: bool, detail: str, fix: str) -> Check:
    return Check(where, name, ok, detail, "" if ok else fix)


def _of_notice(where: str, name: str, problem: Notice | None, fine: str) -> Check:
    """Return a check that fails with this problem, or passes with the words `fine`."""
    return Check(where, name, False, problem.message, problem.hint) if problem else Check(where, name, True, fine)


def examine(journal: LaptopJournal) -> list[Check]:
    """Check the laptop and every workstation."""
    enrolled = list(workstations.enrolled().values())
    checks = [Check(LAPTOP, "build", True, f"{build.identity()} on {machine.description()}")]
    try:
        chosen = settings.load()
    except Failure as failure:
        chosen = settings.Settings()
        checks.append(_of_notice(LAPTOP, "settings", failure.notice, ""))
    misspelt = chosen.misspelt(list(workstations.enrolled()), [_as_on_disk(Path(root)) for root in chosen.repos])
    checks += [_of_notice(LAPTOP, "settings", notice, "") for notice in misspelt]
    forget_answers()
    with ThreadPoolExecutor() as pool:
        # The laptop's agents are asked while the workstations wait for their test of a logout.
        own = pool.submit(lambda: installed.facts(installed.present(), ask_sign_in=False, cwd=Path.cwd()))
        # One that asks for a second factor needs the terminal to itself.
        run_each = map if any(workstation.asks for workstation in enrolled) else pool.map
        found = run_each(lambda workstation: _examine_workstation(journal, workstation, chosen, own), enrolled)
        checks += _laptop(journal, own.result())
        if not enrolled:
            checks.append(Check(LAPTOP, "workstation", False, "none is enrolled", "Run `handoff enroll HOST`."))
        return checks + [check for checks in found for check in checks]


def _laptop(journal: LaptopJournal, own: list[AgentFacts]) -> list[Check]:
    checks = _basics(LAPTOP, machine.git_version(), machine.free_bytes()) + [_own_agent(agent) for agent in own]
    hosted = [(facts, each) for facts in own if facts.bridge for each in registry.agent(facts.name).program.hosted()]
    # An editor may run a process for each of its tabs.
    checks += dict.fromkeys(check for facts, process in hosted if (check := _own_host(facts, process)))
    for handoff in journal.unfinished():
        if handoff.phase is Phase.RUNNING and (problem := fence_health.problem(handoff)):
            checks.append(_of_notice(LAPTOP, "fence", problem, ""))
    return [*checks, _lid()]


def _lid() -> Check:
    """Check that the lid is armed, if the user has turned it on."""
    problem = lid_control.problem()
    if problem and not lid_service.is_on():
        way = "`handoff lid on` moves sessions when it closes" if problem.code == "lid_off" else problem.message
        return Check(LAPTOP, "lid", True, f"not watched. {way}")
    if problem is None and not desktop.can_notify():
        return Check(LAPTOP, "lid", False, "armed, but nothing can show its notifications", "Install notify-send.")
    if problem is None and sys.platform == "darwin":
        # A Mac drops the notifications of a program that it has not been told to allow, with no error.
        desktop.notify("handoff", "This is how you will be told what went when the lid closed.")
        return Check(LAPTOP, "lid", True, "armed. If no notification has just come, allow those of Script Editor.")
    return _of_notice(LAPTOP, "lid", problem, "armed")


def _examine_workstation(
    journal: LaptopJournal, workstation: Workstation, chosen: settings.Settings, own: Future[list[AgentFacts]]
) -> list[Check]:
    name = workstation.name
    is_at_rest = all(handoff.phase in AT_REST for handoff in journal.unfinished())
    # The logout test closes a shared login. A handoff may be using it, and only a terminal can open it again.
    may_log_out = not workstation.asks or (sys.stdin.isatty() and is_at_rest)
    try:
        if any(handoff.workstation == name for handoff in journal.with_pending()):
            with wake.reach(workstation) as link:
                pending.settle(journal, link)
        show = partial(print, file=sys.stderr)
        if may_log_out:
            probe.log_out(workstation, show, messages.BeginSurvey())
        with wake.reach(workstation, show) as link, ThreadPoolExecutor() as pool:
            if not may_log_out:
                link.call(messages.BeginSurvey())
            sleep = pool.submit(_sleep, link, name, chosen.at(name))
            set_up = pool.submit(_set_up, name)
            facts, ahead = probe.describe(link, messages.Survey(chosen.at(name).multiplexer, machine.identity()))
        checks = [*_workstation(name, facts, own.result(), ahead), sleep.result()]
        if chosen.at(name).reopen_at_boot:
            missing = "`reopen_at_boot` is set, but it is not installed"
            detail = "reopens sessions at boot" if facts.has_service else missing
            checks.append(_check(name, "service", facts.has_service, detail, f"Enroll {name} again."))
        return checks + set_up.result()
    except Failure as failure:
        return [_of_notice(name, "login", failure.notice, "")]


def _sleep(link: Link, name: str, chosen: settings.Settings) -> Check:
    """Check that the workstation would stay up for a session."""
    found = link.call(messages.TryHolds(chosen.keep_awake, chosen.stops_at))
    problem = found.problem
    fine = "is held awake while a session works" if found.timers or chosen.keep_awake else "does not sleep by itself"
    if problem and problem.code == "will_sleep" and waivers.never_sleeps(name):
        problem = None
        fine = "does not sleep, you have said"
    until = f"; stops at {time_of_day(found.until)}" if found.until else ""
    return _of_notice(name, "sleep", problem, fine + until)


def _set_up(workstation: str) -> list[Check]:
    """Check what would travel of each agent's latest session in the repo that `doctor` is run in."""
    root = top_level(Path.cwd())
    checks = []
    here = [each for each in discovery.recent(50) if Path(each.cwd).is_relative_to(root)] if root else []
    for session in {session.agent: session for session in reversed(here)}.values():
        name = f"set-up of {registry.agent(session.agent).label}"
        try:
            found, refusal = dry_run.findings(session, workstation, [])
        except Failure as failure:
            found = []
            refusal = failure.notice
        staying = [f"{each.name} ({each.reason})" for each in found if each.verdict == STAYS]
        checks.append(_of_notice(workstation, name, refusal, f"stays: {some(staying)}" if staying else "all travels"))
    return checks


def _as_on_disk(path: Path) -> str:
    """Return the path with the capitals that its folders really have."""
    if path == path.parent:
        return str(path)
    parent = Path(_as_on_disk(path.parent))
    names = os.listdir(parent) if os.access(parent, os.R_OK) and parent.is_dir() else []
    alike = [name for name in names if name.casefold() == path.name.casefold()]
    return str(parent / (path.name if path.name in alike or not alike else alike[0]))


def _basics(where: str, git: str, free: int) -> list[Check]:
    return [
        _of_notice(where, "git", versions.git_problem(git, "this laptop" if where == LAPTOP else where), git),
        _check(
            where, "disk", free > _LEAST_FREE_BYTES, f"{size(free)} free", "Free some space; `handoff gc` may help."
        ),
    ]


def _release(facts: AgentFacts) -> str:
    """Return the agent's version, and whether it is a tested one."""
    tested = releases.tested(facts.name)
    return f"{facts.version} ({'tested' if facts.version in tested else f'not tested; {tested[0]} is'})"


def _refusal(where: str, facts: AgentFacts, laptops: str = "") -> Check | None:
    """Return a failed check if handoff refuses this release of the agent, alone or beside the laptop's release."""
    notice = releases.refusal(
        facts.name, facts.label, facts.version, f"the {where}" if where == LAPTOP else where, laptops
    )
    return _of_notice(where, facts.label, notice, "") if notice else None


def _own_agent(facts: AgentFacts) -> Check:
    """Check one agent on the laptop."""
    agent = registry.agent(facts.name)
    if not facts.bridge and (reason := installer.why_missing(agent)):
        return Check(LAPTOP, facts.label, False, f"{_release(facts)}, {reason}", "Run `handoff install`.")
    if not facts.bridge:
        # With a bridge in another agent, this one was left out on purpose.
        skipped = any(map(installer.is_installed, registry.agents()))
        return _check(LAPTOP, facts.label, skipped, f"{_release(facts)}, no bridge", "Run `handoff install`.")
    if refusal := _refusal(LAPTOP, facts):
        return refusal
    if facts.fault:
        return Check(LAPTOP, facts.label, False, facts.fault, "Run `handoff install`, and correct what remains.")
    restart = agent.bridge.reload_advice or f"Restart {facts.label}."
    if facts.unbridged:
        return Check(
            LAPTOP, facts.label, False, f"pid {some([*map(str, facts.unbridged)])} runs without the bridge", restart
        )
    if facts.outdated:
        detail = f"pid {some([*map(str, facts.outdated)])} has loaded an older bridge"
        return Check(LAPTOP, facts.label, False, detail, f"Run `handoff install`. {restart}")
    bridge = "bridge installed and loaded" if facts.loaded else "bridge installed"
    return Check(LAPTOP, facts.label, True, f"{_release(facts)}, {bridge}")


def _own_host(facts: AgentFacts, process: Process) -> Check | None:
    """Check the copy of an agent that an editor or app is running, with the flags that it has given it.

    Return None if it is of the agent's other major version, which has a check of its own.
    """
    own = registry.agent(facts.name).program
    bundle = own.started_from(process)
    agent = registry.agent(facts.name, own.home_of(process) | {bundles.VARIABLE: bundle})
    name = hosting.described(agent, own.host_of(process))
    try:
        if bundle and agent.program.path() != bundle:
            return None
        running = replace(facts, label=name, version=agent.program.version())
    except Failure as failure:
        return _of_notice(LAPTOP, name, failure.notice, "")
    fault = fence_check.fault(agent, Path(process.cwd() or "/"), process)
    detail = f"would not obey a fence: {fault}" if fault else _release(running)
    return _refusal(LAPTOP, running) or _check(LAPTOP, name, not fault, detail, bridge_check.ADVICE_FOR_A_HOST)


def _workstation(name: str, facts: Facts, own: list[AgentFacts], clock_ahead: float) -> list[Check]:
    """Judge a workstation's facts, with its agents held against the laptop's `own`."""
    checks = [
        _check(
            name, "build", facts.build == build.identity(), f"{facts.build} on {facts.system}", f"Enroll {name} again."
        ),
        *_basics(name, facts.git, facts.free_bytes),
        _of_notice(name, "multiplexer", facts.multiplexer_problem, facts.multiplexer),
        _of_notice(name, "logout", facts.logout_problem, "processes outlive a login"),
        _check(
            name,
            "clock",
            abs(clock_ahead) < _MOST_CLOCK_SECONDS,
            f"{clock_ahead:+z.1f} s",
            "Turn on network time on both.",
        ),
    ]
    theirs = {agent.name: agent for agent in facts.agents}
    used = [agent for agent in own if agent.bridge]
    for agent in used:
        word = registry.agent(agent.name).program.word
        if (remote := theirs.get(agent.name)) is None:
            checks.append(
                Check(name, agent.label, False, "not installed", f"Install {agent.label} {agent.version} on {name}.")
            )
        elif refusal := _refusal(name, remote, agent.version):
            checks.append(refusal)
        elif remote.fault:
            checks.append(
                Check(name, agent.label, False, remote.fault, f"Enroll {name} again, and correct what remains.")
            )
        else:
            state = {True: "signed in", False: "signed out", None: "sign-in not known"}[remote.signed_in]
            bridge = "bridge installed" if remote.bridge else "bridge comes with the first handoff"
            fix = f"Run `{word}` on {name} and sign in."
            if remote.keychain_fix:
                state, fix = "no sign-in in reach: the Keychain is locked in an SSH login", remote.keychain_fix
            checks.append(
                _check(name, agent.label, remote.signed_in is not False, f"{_release(remote)}, {state}, {bridge}", fix)
            )
    return checks
