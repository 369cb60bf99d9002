"""Reading a set-up back on the workstation: asking the agent what it has loaded, and trying its guards."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from handoff.adapters.base.agent import Runner
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.support import guards
from handoff.core.readback import Check, Guard, Loaded, Outcome, Readback
from handoff.core.text import some
from handoff.workstation.pane import repo_setup
from handoff.workstation.session.guards import GuardRecords
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.overlay import is_here

_GUARDS_AT_ONCE = 4


def read_back(hosted: HostedHandoff, runner: Runner, number: int) -> Readback:
    """Return how the overlay's checks turn out, as the answer to the laptop's request of that number."""
    checks = hosted.overlay.checks()
    is_needed = runner.always_reads_back or any(check.signs for check in checks.values())
    loaded = runner.read_back(hosted.profile()) if is_needed else None
    environment = hosted.agent.program.environment | hosted.overlay.git_variables() | {RUN_VARIABLE: hosted.id}
    environment |= hosted.agent.program.guard_variables() | (loaded.variables if loaded else {})
    named = [(name, guard) for name, check in checks.items() for guard in check.guards]
    outcomes = _try_all([guard for _, guard in named], environment)
    failing = [guard for _, guard in named if not guard.has_copy and _may_need_setup(outcomes[guard.key])]
    if (failing or _lacking(checks)) and any(tree.setup for tree in hosted.spec().worktrees):
        # `setup` usually runs after the grant. Run it now, since it may install what is missing.
        repo_setup.run_ahead(hosted)
        outcomes |= _try_all(failing, environment)
    records = GuardRecords(hosted.folder)
    for name, guard in named:
        records.note_trial(guard.key, name, outcomes[guard.key])
    missing = _lacking(checks) | (_missing(checks, loaded, hosted.agent.label) if loaded else {})
    return Readback(number, missing, {key: outcome for key, outcome in outcomes.items() if not outcome.is_clean})


def _lacking(checks: dict[str, Check]) -> dict[str, str]:
    """Return the reason for each item that needs a program or a file which this machine does not have."""
    absent = {name: [need for need in check.needs if not is_here(need)] for name, check in checks.items()}
    return {name: f"the workstation has no {some(needs)}" for name, needs in absent.items() if needs}


def _may_need_setup(outcome: Outcome) -> bool:
    """Return whether a guard seems to lack something. Status 1 with no output may be only a failed `grep`."""
    return not outcome.is_clean and (outcome.status != 1 or bool(outcome.said))


def _try_all(wanted: list[Guard], environment: dict[str, str]) -> dict[str, Outcome]:
    with ThreadPoolExecutor(_GUARDS_AT_ONCE) as pool:
        outcomes = pool.map(partial(guards.try_out, environment=environment), wanted)
        return {guard.key: outcome for guard, outcome in zip(wanted, outcomes, strict=True)}


def _missing(checks: dict[str, Check], loaded: Loaded, label: str) -> dict[str, str]:
    """Return the reason for each item that lacks a sign. A sign itself is not shown, since it may be a long command."""
    found = {}
    for name, check in checks.items():
        for sign in check.signs:
            if sign not in loaded.signs:
                why = loaded.reasons.get(sign) or loaded.reasons.get("")
                found[name] = f"{label} on the workstation does not load it" + (f": {why}" if why else "")
    return found
