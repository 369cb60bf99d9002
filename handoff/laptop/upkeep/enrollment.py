"""Enrolling a workstation, and forgetting one. It is recognised by its host key, or behind a tunnel by a secret."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import Pending
from handoff.laptop.handoffs import pending, wake
from handoff.laptop.remote import probe
from handoff.laptop.upkeep.bridges import end_standbys_or_refuse
from handoff.link import connection, shared_login, ssh, tunnel
from handoff.link.client import Link
from handoff.store import settings, tunnel_secrets, waivers, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstations import Workstation
from handoff.system import machine

# Given the key's fingerprint, whether ssh already knows it, and whether it replaces another.
Trust = Callable[[str, bool, bool], bool]
Show = Callable[[str], None]


def enroll(journal: LaptopJournal, wanted: Workstation, trust: Trust, show: Show) -> tuple[Workstation, messages.Facts]:
    """Pin the key, install this build and its bridges there, and save the workstation. Return it and its facts.

    `show` is given what the server says as it holds a login.
    """
    earlier = _earlier(journal, wanted)
    wanted = replace(wanted, proxied=ssh.has_proxy_command(ssh.configuration(wanted)))
    pinned = replace(wanted, host_key=_trusted_key(wanted, earlier, trust, show))
    return _set_up(pinned, earlier, show)


def enroll_behind_tunnel(
    journal: LaptopJournal, wanted: Workstation, trust_another: Callable[[], bool], show: Show
) -> tuple[Workstation, messages.Facts]:
    """Enroll as `enroll` does, but leave a secret on the workstation in place of pinning its key.

    `trust_another` is asked if the machine lacks the secret of an earlier enrollment.
    """
    earlier = _earlier(journal, wanted)
    if earlier and earlier.tunnel and earlier.address == wanted.address:
        if _has_secret(earlier, show):
            return _set_up(earlier, earlier, show)
        if not trust_another():
            message = f"The machine behind the tunnel is not known to be the one that was enrolled as {wanted.name}."
            hint = f"If its home folder is new, confirm in a terminal, or run `handoff unenroll {wanted.name}` first."
            raise Failure("challenge_failed", message, hint)
    secret = tunnel_secrets.create()
    try:
        return _set_up(replace(wanted, tunnel=secret), earlier, show, gives_secret=True)
    except BaseException:
        tunnel_secrets.forget(secret)
        raise


def _earlier(journal: LaptopJournal, wanted: Workstation) -> Workstation | None:
    """Return the workstation that has this name so far. Its address cannot change while a session is there."""
    earlier = workstations.enrolled().get(wanted.name)
    if earlier and earlier.address != wanted.address:
        end_standbys_or_refuse(journal, wanted.name)
    return earlier


def _may_want_second_factor(workstation: Workstation, failure: Failure) -> bool:
    """Return whether a login that has failed is worth another try, in which ssh may ask the user."""
    return failure.notice.code == "login_failed" and not workstation.asks and sys.stdin.isatty()


def _has_secret(workstation: Workstation, show: Show) -> bool:
    """Return whether the machine behind a workstation's tunnel answers the challenge."""
    try:
        wake.reach(workstation, show).close()
    except Failure as failure:
        if _may_want_second_factor(workstation, failure):
            return _has_secret(replace(workstation, asks=True), show)
        if failure.notice.code not in ("challenge_failed", "not_a_tunnel"):
            raise
        return False
    return True


def _set_up(
    workstation: Workstation, earlier: Workstation | None, show: Show, gives_secret: bool = False
) -> tuple[Workstation, messages.Facts]:
    """Install this build and its bridges on a workstation that the user trusts, and save it in place of `earlier`."""
    chosen = settings.load().at(workstation.name)
    survey = messages.Survey(chosen.multiplexer, machine.identity(), True, chosen.reopen_at_boot)

    def give_secret() -> None:
        with Link(workstation, gives_secret=True, alone=True) as link:
            link.connected(show)

    def log_in() -> messages.Facts:
        if gives_secret:
            wake.if_needed(workstation.name, give_secret)
        probe.log_out(workstation, show)
        with wake.reach(workstation, show) as link:
            return probe.describe(link, survey)[0]

    if earlier and earlier != workstation:
        shared_login.close(earlier)
    try:
        facts = log_in()
    except Failure as failure:
        if not _may_want_second_factor(workstation, failure):
            raise
        workstation = replace(workstation, asks=True)
        facts = log_in()
    if facts.identity == machine.identity():
        raise Failure("bad_address", f"{workstation.host} is this same account.", "Enroll another machine.")
    workstations.save(workstation)
    waivers.record_never_sleeps(workstation.name, False)
    if earlier and earlier.tunnel not in ("", workstation.tunnel):
        tunnel_secrets.forget(earlier.tunnel)
    return workstation, facts


def _trusted_key(workstation: Workstation, earlier: Workstation | None, trust: Trust, show: Show) -> str:
    """Fetch the workstation's host key, and return it if the user trusts it."""
    if not importlib.util.find_spec("asyncssh"):
        message = "This copy of handoff came from a laptop, without the library that reads host keys."
        raise Failure("ssh_missing", message, "Install handoff on this machine too, to enroll from it.")
    # It needs asyncssh, which does not travel to a workstation.
    from handoff.link import hostkey

    key = wake.if_needed(workstation.name, lambda: hostkey.fetch(workstation))
    known = hostkey.known(workstation, key)
    if known is False:
        message = f"The host key of {workstation.host} is not the one in your known_hosts."
        hint = f"Run `ssh {workstation.host}`, and do as it says if you changed the key."
        raise Failure("host_key_changed", message, hint)
    same_host = earlier is not None and earlier.host == workstation.host
    known = known or (earlier is not None and earlier.host_key == hostkey.text(key))
    has_changed = same_host and not known
    if has_changed and earlier and earlier.tunnel:
        has_changed = not _has_secret(earlier, show)
    if not trust(hostkey.fingerprint(key), known, has_changed):
        raise Failure("host_key_unconfirmed", "The host key was not confirmed.", "Check it, then confirm or add --yes.")
    return hostkey.text(key)


def unenroll(journal: LaptopJournal, name: str, purge: bool = False) -> None:
    """Forget a workstation, after a last try to stop what may still run there. `purge` deletes its secret there."""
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
    if purge and workstation.tunnel:
        # If this fails, what stays is of no use to anyone: the laptop forgets its own copy.
        removal = ["/bin/sh", "-c", 'rm -f "$HOME/$1"', "sh", tunnel.place(workstation)]
        with suppress(Failure), connection.command(workstation, removal) as command:
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    shared_login.close(workstation)
    wake.stop(name)
    workstations.forget(name)
    if workstation.tunnel:
        tunnel_secrets.forget(workstation.tunnel)
