"""Turning the lid's service on and off, and finding out whether it is armed."""

from __future__ import annotations

import time

from handoff.core.errors import Failure, Notice
from handoff.laptop.lid.latch import News
from handoff.laptop.lid.latch_client import LatchClient
from handoff.laptop.standby import control
from handoff.store import lid_service, settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import build, dirs, retry, service
from handoff.system.lids import registry
from handoff.system.lids.base import not_held

_START_SECONDS = 20
_TRIAL_SECONDS = 5


def require_possible(to: str | None) -> str | None:
    """Refuse a laptop whose lid cannot be held. Return where its sessions go, or None if the settings say."""
    with registry.own() as lid:
        if problem := lid.problem():
            raise Failure.of(problem)
    chosen = settings.load()
    has_defaults = chosen.workstation or any(repo.workstation for repo in chosen.repos.values())
    if to is None and (len(workstations.enrolled()) == 1 or (has_defaults and workstations.enrolled())):
        return None
    return workstations.choose(to).name


def turn_on(to: str | None) -> None:
    """Install the service and start it. Return once it holds the lid, or else remove it again and raise."""
    if lid_service.runs() and not service.LID.is_installed():
        raise in_use()
    variables = [f"{name}={value}" for name, value in dirs.variables().items()]
    service.LID.install(["/usr/bin/env", *variables, *build.role_command("lid", *filter(None, [to]))])
    if fault := service.LID.start():
        service.LID.remove()
        hint = "Have your desktop run `handoff lid watch` as you log in."
        raise Failure.of(not_held(f"The service could not be started: {fault}.", hint))
    # The latch of the service before this one may still hold the lid.
    started = time.time()
    if not retry.until(lambda: lid_service.holds_lid(started), _START_SECONDS, 0.05):
        problem = _why_not_held()
        service.LID.stop()
        service.LID.remove()
        raise Failure.of(problem)


def in_use() -> Failure:
    """Return the error for a second watcher of the lid."""
    hint = "End that `handoff lid watch`, or run `handoff lid off`."
    return Failure("lid_in_use", "handoff is watching the lid already.", hint)


def turn_off(journal: LaptopJournal) -> bool:
    """Stop and remove the service, and end its standbys. Return whether it was installed."""
    was_installed = service.LID.is_installed()
    if was_installed:
        service.LID.stop()
        service.LID.remove()
    if retry.until(lambda: not lid_service.runs(), _TRIAL_SECONDS if was_installed else 0, 0.05):
        control.stop(journal, [each for each in journal.standbys() if each.standby.for_lid])
    return was_installed


def problem() -> Notice | None:
    """Return why closing the lid would move nothing, or None if it is armed."""
    with registry.own() as lid:
        if found := lid.problem():
            return found
    if not lid_service.is_on():
        return Notice("lid_off", "The lid is not watched.", "`handoff lid on` moves sessions when it closes.")
    return None if lid_service.holds_lid() else _why_not_held()


def _why_not_held() -> Notice:
    """Return why a service that should hold the lid does not. A latch of our own meets the same refusal, if any."""
    try:
        with LatchClient() as latch:
            is_shut = latch.hear(_TRIAL_SECONDS) is not News.HELD
    except Failure as failure:
        return failure.notice
    if is_shut:
        return not_held("The lid is closed, so handoff cannot take hold of it.", "Open it.")
    log = dirs.short(lid_service.folder() / "service.log")
    return not_held("The service does not run, or does not answer.", f"See {log}. `handoff lid on` starts it again.")
