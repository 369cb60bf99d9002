"""Asking a workstation how it stands, and proving that what a login starts there outlives the logout."""

from __future__ import annotations

import time
from collections.abc import Callable

from handoff.core import messages
from handoff.laptop.handoffs import wake
from handoff.link import shared_login
from handoff.store.workstations import Workstation
from handoff.system import login


def describe(
    workstation: Workstation, survey: messages.Survey, show: Callable[[str], None], may_log_out: bool = True
) -> messages.Facts:
    """Return the workstation's facts. If we `may_log_out`, first test that a process there outlives its login.

    No login of ours is open during that test: some servers end a user's processes only with the last.
    """
    if may_log_out:
        with wake.reach(workstation, show, alone=True) as link:
            link.call(messages.BeginProbe())
        shared_login.close(workstation)
        time.sleep(login.PROOF_SECONDS - 0.5)
    with wake.reach(workstation, show) as link:
        probe = link.send(messages.AwaitProbe())
        facts = link.call(survey)
        if facts.logout_problem is None and not probe.result():
            facts.logout_problem = login.ended_at_logout()
    return facts
