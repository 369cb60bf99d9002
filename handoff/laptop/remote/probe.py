"""Asking a workstation how it stands, and proving that what a login starts there outlives the logout."""

from __future__ import annotations

import time
from collections.abc import Callable

from handoff.core import messages
from handoff.link import shared_login
from handoff.link.client import Link
from handoff.store.workstations import Workstation
from handoff.system import login


def describe(
    workstation: Workstation, survey: messages.Survey, show: Callable[[str], None], may_log_out: bool = True
) -> messages.Facts:
    """No login of ours is open while the probe runs: some servers end a user's processes only with the last."""
    if may_log_out:
        with Link(workstation) as link:
            link.connected(show)
            link.call(messages.BeginProbe())
        shared_login.close(workstation)
        time.sleep(login.PROOF_SECONDS - 0.5)
    with Link(workstation) as link:
        link.connected(show)
        probe, facts = link.send(messages.AwaitProbe()), link.call(survey)
        facts.logout_problem = facts.logout_problem or (None if probe.result() else login.ended_at_logout())
    return facts
