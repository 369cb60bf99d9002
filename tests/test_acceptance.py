"""How long the launcher waits for a first answer, on a clock of the test's own."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.base.agent import Answer
from handoff.core.errors import Failure
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.pane import acceptance
from handoff.workstation.session.hosted import HostedHandoff
from tests.records import FakeClock, bare_spec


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
def test_the_deadline_counts_silence_under_a_cap(home, screen, grows_until, answers_at, ends_at, error):
    clock, agent = FakeClock(), registry.agent("claude")
    agent.history.answer = lambda *_: Answer(finished=clock.now >= answers_at)
    agent.history.mark = lambda _: min(clock.now, grows_until)
    journal = WorkstationJournal(None)
    hosted = HostedHandoff(journal, journal.admit(bare_spec(accept_seconds=120)).id, clock)
    hosted.agent, hosted.pane = agent, SimpleNamespace(screen=lambda: screen)
    runner = agent.runner("s", home, SimpleNamespace(pane=hosted.pane))
    with pytest.raises(Failure, match=error) if error else nullcontext():
        acceptance.Acceptance(hosted, runner, 0).wait(lambda: None)
    assert ends_at <= clock.now <= ends_at + 5
