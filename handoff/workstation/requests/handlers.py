"""Which function answers each request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from handoff.core import messages
from handoff.workstation.host import logout_probe
from handoff.workstation.requests import (
    arrival,
    control,
    departure,
    gc,
    machine,
    overlay,
    readiness,
    reading,
    removal,
    reports,
    steering,
    takeover,
)

# Each is given its handoff, or the journal if it names none, and the request.
HANDLERS: dict[type, Callable[..., Any]] = {
    messages.Survey: machine.describe,
    messages.BeginProbe: logout_probe.begin,
    messages.AwaitProbe: logout_probe.survived,
    messages.Admit: arrival.begin,
    messages.CheckOverlay: overlay.check,
    messages.PutOverlay: overlay.put,
    messages.Held: arrival.held,
    messages.Put: arrival.put,
    messages.Unpack: arrival.unpack,
    messages.Ready: arrival.ready,
    messages.Inspect: readiness.warnings,
    messages.Renew: arrival.renew,
    messages.Deepen: arrival.deepen,
    messages.Launch: control.launch,
    messages.Revoke: control.revoke,
    messages.Pause: control.pause,
    messages.Resume: control.resume,
    messages.Attach: control.attach,
    messages.Observe: reports.reports,
    messages.ReadLog: reading.log,
    messages.Diff: reading.diff,
    messages.Send: steering.send,
    messages.AnswerQuestion: steering.answer,
    messages.Preview: departure.preview,
    messages.Gather: departure.gather,
    messages.Get: departure.get,
    messages.ListHosted: takeover.summaries,
    messages.TakeOver: takeover.take_over,
    messages.Collect: gc.collect,
    messages.Uninstall: removal.uninstall,
}
