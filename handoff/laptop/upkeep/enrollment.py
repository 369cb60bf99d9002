"""Enrolling a workstation, which pins its host key and puts this build on it, and forgetting one."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import Pending
from handoff.laptop.handoffs import pending
from handoff.laptop.remote.probe import describe
from handoff.laptop.upkeep.bridges import end_standbys_or_refuse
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
    """Pin the key, install this build and its bridges there, and save the workstation. Return it and its facts.

    `show` is given what the server says as it holds a login.
    """
    chosen = settings.load().at(workstation.name)
    earlier = workstations.enrolled().get(workstation.name)
    if earlier and replace(earlier, host_key="", asks=False) != workstation:
        end_standbys_or_refuse(journal, workstation.name)
    workstation = replace(workstation, host_key=_trusted_key(workstation, earlier, trust))
    survey = messages.Survey(chosen.multiplexer, machine.identity(), True, chosen.reopen_at_boot)
    try:
        facts = describe(workstation, survey, show)
    except Failure as failure:
        if failure.notice.code != "login_failed" or not sys.stdin.isatty():
            raise
        # It may want a second factor.
        workstation = replace(workstation, asks=True)
        facts = describe(workstation, survey, show)
    if facts.identity == machine.identity():
        raise Failure("bad_address", f"{workstation.host} is this same account.", "Enroll another machine.")
    workstations.save(workstation)
    return workstation, facts


def _trusted_key(workstation: Workstation, earlier: Workstation | None, trust: Trust) -> str:
    """Fetch the workstation's host key, and return it if the user trusts it."""
    if not importlib.util.find_spec("asyncssh"):
        message = "This copy of handoff came from a laptop, without the library that reads host keys."
        raise Failure("ssh_missing", message, "Install handoff on this machine too, to enroll from it.")
    # It needs asyncssh, which does not travel to a workstation.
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
    """Forget a workstation, after a last try to stop what may still run there."""
    workstation = workstations.choose(name)
    end_standbys_or_refuse(journal, name)
    owed = [
        handoff
        for handoff in journal.with_pending()
        if handoff.workstation == name and handoff.granted and handoff.pending is Pending.REVOKE
    ]
    if owed:
        with suppress(Failure), Link(workstation) as link:
            pending.settle(journal, link)
    # If that failed, the workstation is gone for good or the user has been warned by `cancel --force`.
    for handoff in owed:
        journal.settle(handoff)
    shared_login.close(workstation)
    workstations.forget(name)
