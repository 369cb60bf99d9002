"""Telling the user, and the multiplexer, how an accepted session is doing."""

from __future__ import annotations

import os

from handoff.core.session import Activity
from handoff.core.states import Stage
from handoff.core.text import one_line
from handoff.mux import registry as multiplexers
from handoff.system import processes
from handoff.workstation.hosted import HostedHandoff


class Monitor:
    def __init__(self, hosted: HostedHandoff, announced: Activity) -> None:
        self._hosted = hosted
        self._multiplexer = multiplexers.named(hosted.record().multiplexer)
        self._announced = self._seen = announced
        self._shown: Activity | None = None

    def look(self, stage: Stage) -> None:
        hosted, agent = self._hosted, self._hosted.agent
        state = hosted.state()
        # Seen twice: an agent that approves by itself asks for a moment too.
        if state.activity is self._seen and self._seen is not self._announced and stage is Stage.ACCEPTED:
            if self._seen is Activity.WAITING_INPUT:
                notify(hosted, "needs_input", state.detail)
            elif self._seen is Activity.IDLE:
                answer = agent.history.answer(session := hosted.current(), hosted.mark_of_arrival(session))
                notify(hosted, "finished", answer.error or answer.said)
            self._announced = self._seen
        elif state.live and state.activity not in (Activity.IDLE, Activity.WAITING_INPUT):
            self._announced = Activity.ACTIVE
        self._seen = state.activity
        if self._seen is not self._shown:
            self._multiplexer.report(hosted.id, agent.program.word, self._seen)
            self._shown = self._seen


def notify(hosted: HostedHandoff, event: str, text: str) -> None:
    """The words go in variables, so that they stay text."""
    spec = hosted.spec()
    if spec.notify:
        words = {"EVENT": event, "ID": spec.id, "AGENT": spec.agent, "TITLE": spec.title, "MESSAGE": text}
        variables = {f"HANDOFF_{name}": one_line(value, 500) for name, value in words.items()}
        processes.detach(["/bin/sh", "-c", spec.notify], os.environ | variables, hosted.folder / "notify.log")
