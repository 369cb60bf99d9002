"""Which function answers each request, whether it comes over SSH or from a command on this machine."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, cast

from handoff.core import messages
from handoff.core.messages import R, Request
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.host import agent_survey, logout_probe
from handoff.workstation.requests import (
    admission,
    arrival,
    closing,
    control,
    departure,
    gc,
    giving,
    machine,
    overlay,
    own_sessions,
    power,
    pulls,
    readiness,
    reading,
    removal,
    reports,
    rescue,
    shipments,
    steering,
    takeover,
)
from handoff.workstation.session.hosted import HostedHandoff

# Each is given its handoff, or the journal if it names none, and the request.
HANDLERS: dict[type, Callable[..., Any]] = {
    messages.Survey: machine.describe,
    messages.BeginSurvey: agent_survey.begin,
    messages.BeginProbe: logout_probe.begin,
    messages.AwaitProbe: logout_probe.survived,
    messages.TryHolds: power.try_holds,
    messages.OpenPane: admission.open_pane,
    messages.Admit: arrival.begin,
    messages.CheckOverlay: overlay.check,
    messages.PutOverlay: overlay.put,
    messages.Held: shipments.held,
    messages.Put: shipments.put,
    messages.Get: shipments.get,
    messages.Unpack: arrival.unpack,
    messages.Ready: arrival.ready,
    messages.Inspect: readiness.warnings,
    messages.Renew: arrival.renew,
    messages.Deepen: arrival.deepen,
    messages.Launch: control.launch,
    messages.Rescue: rescue.rescue,
    messages.DescribeRescue: rescue.describe,
    messages.Revoke: closing.revoke,
    messages.Pause: departure.pause,
    messages.Resume: departure.resume,
    messages.Attach: control.attach,
    messages.Observe: reports.reports,
    messages.ReadLog: reading.log,
    messages.Diff: reading.diff,
    messages.Send: steering.send,
    messages.GiveFile: giving.give,
    messages.AnswerQuestion: steering.answer,
    messages.Preview: departure.preview,
    messages.Gather: departure.gather,
    messages.ListHosted: takeover.summaries,
    messages.TakeOver: takeover.take_over,
    messages.ListOwn: own_sessions.list_own,
    messages.DescribeOwn: own_sessions.describe,
    messages.FenceOwn: pulls.fence,
    messages.PackOwn: pulls.pack,
    messages.Release: pulls.release,
    messages.Keep: pulls.keep,
    messages.Collect: gc.collect,
    messages.Uninstall: removal.uninstall,
}


class Dispatcher:
    """Answers requests on this machine. Threads may share one."""

    def __init__(self) -> None:
        self._journal = WorkstationJournal.open()
        self._guard = threading.Lock()
        self._hosted: dict[str, HostedHandoff] = {}

    def call(self, request: Request[R], body: bytes = b"") -> R:
        """Return the reply to a request. `body` is the bytes that follow it, if it is of a kind that has any."""
        arguments = [self._subject(request), request]
        if isinstance(request, messages.Put | messages.PutOverlay | messages.GiveFile):
            arguments.append(body)
        return cast(R, HANDLERS[type(request)](*arguments))

    def _subject(self, request: Any) -> Any:
        id = request.spec.id if hasattr(request, "spec") else getattr(request, "id", None)
        if id is None:
            return self._journal
        with self._guard:
            if id not in self._hosted:
                self._hosted[id] = HostedHandoff(self._journal, id)
            return self._hosted[id]
