"""`handoff enroll` and `handoff unenroll`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.states import Pending
from handoff.laptop.handoffs import pending
from handoff.laptop.remote.probe import describe
from handoff.laptop.upkeep.bridges import require_none_away
from handoff.link import shared_login
from handoff.link.client import Link
from handoff.store import settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstations import Workstation
from handoff.system import machine

# Given the key's fingerprint, whether ssh already knows it, and whether it replaces another.
Trust = Callable[[str, bool, bool], bool]


def enroll(
    journal: LaptopJournal, workstation: Workstation, trust: Trust, show: Callable[[str], None]
) -> tuple[Workstation, messages.Facts]:
    """`show` is given what the server says as it holds a login."""
    chosen = settings.load().at(workstation.name)
    earlier = workstations.enrolled().get(workstation.name)
    if earlier and replace(earlier, host_key="", asks=False) != workstation:
        require_none_away(journal, workstation.name)
    workstation = replace(workstation, host_key=_trusted_key(workstation, earlier, trust))
    survey = messages.Survey(chosen.multiplexer, machine.identity(), True, chosen.reopen_at_boot)
    try:
        facts = describe(workstation, survey, show)
    except Failure as failure:
        if failure.notice.code != "login_failed" or not sys.stdin.isatty():
            raise
        facts = describe(workstation := replace(workstation, asks=True), survey, show)
    if facts.identity == machine.identity():
        raise Failure("bad_address", f"{workstation.host} is this same account.", "Enroll another machine.")
    workstations.save(workstation)
    return workstation, facts


def _trusted_key(workstation: Workstation, earlier: Workstation | None, trust: Trust) -> str:
    if not importlib.util.find_spec("asyncssh"):
        message = "This copy of handoff came from a laptop, without the library that reads host keys."
        raise Failure("ssh_missing", message, "Install handoff on this machine too, to enroll from it.")
    from handoff.link import hostkey

    key = hostkey.fetch(workstation)
    known = hostkey.known(workstation, key)
    if known is False:
        message = f"The host key of {workstation.host} is not the one in your known_hosts."
        hint = f"Run `ssh {workstation.host}`, and do as it says if you changed the key."
        raise Failure("host_key_changed", message, hint)
    same_host = earlier is not None and earlier.host == workstation.host
    known = known or (earlier is not None and earlier.host_key == hostkey.text(key))
    if not trust(hostkey.fingerprint(key), known, same_host and not known):
        raise Failure("host_key_unconfirmed", "The host key was not confirmed.", "Check it, then confirm or add --yes.")
    return hostkey.text(key)


def unenroll(journal: LaptopJournal, name: str) -> None:
    workstation = workstations.choose(name)
    require_none_away(journal, name)
    owed = [h for h in journal.with_pending() if h.workstation == name and h.granted and h.pending is Pending.REVOKE]
    if owed:
        with suppress(Failure), Link(workstation) as link:
            pending.settle(journal, link)
    # If that failed, the workstation is gone for good or the user has been warned by `cancel --force`.
    for handoff in owed:
        journal.settle(handoff)
    shared_login.close(workstation)
    workstations.forget(name)
