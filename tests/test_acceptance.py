"""How long the launcher waits for a first answer, on a clock of the test's own."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.base.agent import Answer
from handoff.core.errors import Failure
from handoff.core.workstation_record import WorkstationRecord
from handoff.workstation.pane import acceptance


@pytest.mark.parametrize(
    ("screen", "grows_until", "answers_at", "ends_at", "error"),
    [
        ("", 0, 9999, 120, "was silent for 120 s"),
        ("", 300, 9999, 420, "was silent for 120 s"),
        ("", 9999, 600, 600, ""),
        ("Compacting conversation", 0, 600, 600, ""),
        ("Compacting conversation" + "\nlater" * 20, 0, 600, 120, "was silent for 120 s"),
        ("", 9999, 9999, 1800, "finished no answer in 30m"),
    ],
)
def test_the_deadline_counts_silence_under_a_cap(home, monkeypatch, screen, grows_until, answers_at, ends_at, error):
    clock, agent, record = SimpleNamespace(now=0), registry.agent("claude"), WorkstationRecord("k3f9x2")
    clock.monotonic, clock.sleep = lambda: clock.now, lambda _: setattr(clock, "now", clock.now + 5)
    monkeypatch.setattr(acceptance, "time", clock)
    monkeypatch.setattr(acceptance.processes, "descendants", lambda _: [])
    monkeypatch.setattr(acceptance.multiplexers, "named", lambda _: SimpleNamespace(screen=lambda _: screen))
    monkeypatch.setattr(agent.history, "answer", lambda *_: Answer(finished=clock.now >= answers_at))
    monkeypatch.setattr(agent.history, "mark", lambda _: min(clock.now, grows_until))
    hosted = SimpleNamespace(id=record.id, agent=agent, record=lambda: record)
    hosted.spec = lambda: SimpleNamespace(session="s", deadline=120)
    hosted.journal = SimpleNamespace(edit=lambda _: nullcontext(record))
    runner = agent.runner("s", home, SimpleNamespace(pane=SimpleNamespace(screen=lambda: screen)))
    with pytest.raises(Failure, match=error) if error else nullcontext():
        acceptance.Acceptance(hosted, runner, 0).wait(lambda: None)
    assert ends_at <= clock.now <= ends_at + 5
