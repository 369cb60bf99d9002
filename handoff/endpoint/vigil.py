"""Telling the user, and the multiplexer, how an accepted session is doing."""

from __future__ import annotations

import os

from handoff.core.session import Activity
from handoff.core.states import Stage
from handoff.core.text import one_line
from handoff.endpoint.stay import Stay
from handoff.mux import registry as multiplexers
from handoff.system import processes


class Vigil:
    def __init__(self, stay: Stay, announced: Activity) -> None:
        self._stay = stay
        self._multiplexer = multiplexers.named(stay.guest().multiplexer)
        self._announced = self._seen = announced
        self._shown: Activity | None = None

    def look(self, stage: Stage) -> None:
        stay, agent = self._stay, self._stay.agent
        pulse = stay.pulse()
        # Seen twice: an agent that approves by itself asks for a moment too.
        if pulse.activity is self._seen and self._seen is not self._announced and stage is Stage.ACCEPTED:
            if self._seen is Activity.WAITING_INPUT:
                notify(stay, "needs_input", pulse.detail)
            elif self._seen is Activity.IDLE:
                news = agent.news(session := stay.current(), stay.mark_of_arrival(session))
                notify(stay, "finished", news.error or news.said)
            self._announced = self._seen
        elif pulse.live and pulse.activity not in (Activity.IDLE, Activity.WAITING_INPUT):
            self._announced = Activity.ACTIVE
        self._seen = pulse.activity
        if self._seen is not self._shown:
            self._multiplexer.report(stay.id, agent.word, self._seen)
            self._shown = self._seen


def notify(stay: Stay, event: str, text: str) -> None:
    """The words go in variables, so that they stay text."""
    visit = stay.visit()
    if visit.notify:
        words = {"EVENT": event, "ID": visit.id, "AGENT": visit.agent, "TITLE": visit.title, "MESSAGE": text}
        variables = {f"HANDOFF_{name}": one_line(value, 500) for name, value in words.items()}
        processes.detach(["/bin/sh", "-c", visit.notify], os.environ | variables, stay.folder / "notify.log")
