"""Holding this machine awake from an endpoint: as a trial for `doctor`, and while work is fetched."""

from __future__ import annotations

import threading
from functools import cache

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs
from handoff.workstation.host import stop_time
from handoff.workstation.host.awake import Awake
from handoff.workstation.session.hosted import HostedHandoff


def try_holds(_: WorkstationJournal, request: messages.TryHolds) -> messages.Wakefulness:
    """Take every hold, judge them, and let go."""
    stops_at = 0.0
    stop_unknown = None
    try:
        stops_at = stop_time.asked(request.stops_at) if request.stops_at else 0.0
    except Failure as failure:
        stop_unknown = failure.notice
    awake = Awake("Checking the workstation", request.keep_awake, dirs.state() / "keep-awake.log")
    try:
        awake.renew()
        problem = awake.problem(stop_is_known=stops_at > 0) or stop_unknown
    finally:
        awake.release()
    until = min(filter(None, [stops_at, stop_time.scheduled()]), default=0.0)
    return messages.Wakefulness([timer.effect for timer in awake.timers], problem, until)


@cache
def hold_for_this_login(hosted: HostedHandoff) -> Awake:
    """Begin to hold the machine awake until the endpoint ends. `back` ends the launcher, and so its holds, early."""
    spec = hosted.record().spec
    keep_awake = spec.keep_awake if spec else ""
    awake = Awake(f"Session {hosted.id} is being fetched", keep_awake, dirs.state() / "keep-awake.log")
    threading.Thread(target=awake.renew, daemon=True).start()
    return awake
