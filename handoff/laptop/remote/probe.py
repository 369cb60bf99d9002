"""Asking a workstation how it stands, and proving that what a login starts there outlives the logout."""

from __future__ import annotations

import time
from collections.abc import Callable

from handoff.core import messages
from handoff.laptop.handoffs import wake
from handoff.link import shared_login
from handoff.link.client import Link
from handoff.store.workstations import Workstation
from handoff.system import login


def log_out(workstation: Workstation, show: Callable[[str], None], *first: messages.Request[None]) -> None:
    """Leave a process there, and stay logged out while that tests whether it outlives its login.

    The requests in `first` begin other work that goes on meanwhile. No login of ours may be open then: some servers
    end a user's processes only with the last.
    """
    with wake.reach(workstation, show, alone=True) as link:
        for sent in [link.send(request) for request in (*first, messages.BeginProbe())]:
            sent.result()
    shared_login.close(workstation)
    time.sleep(login.PROOF_SECONDS - 0.5)


def describe(link: Link, survey: messages.Survey) -> tuple[messages.Facts, float]:
    """Return the workstation's facts, with the outcome of its last test of a logout, and how far its clock is ahead."""
    probe = link.send(messages.AwaitProbe())
    facts = link.call(survey)
    ahead = facts.time - time.time()
    if facts.logout_problem is None and not probe.result():
        facts.logout_problem = login.ended_at_logout()
    return facts, ahead
