"""When a standby is brought up to date, and when it lapses."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from handoff.laptop.standby.schedule import Pace
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.pane.warm_up import WarmUp
from handoff.workstation.session.hosted import HostedHandoff
from tests.records import bare_spec


@pytest.mark.parametrize(
    ("is_busy", "turn_every", "cpu_seconds", "sent_bytes", "gap"),
    [
        pytest.param(False, 1000, 0, 0, 21, id="at rest"),
        pytest.param(False, 1000, 0.2, 0, 81, id="at rest in a large repo"),
        pytest.param(False, 5, 0.2, 0, 5, id="after each turn"),
        pytest.param(True, 1, 0, 0, 16, id="during a turn"),
        pytest.param(True, 1, 2, 0, 41, id="during a turn in a large repo"),
        pytest.param(False, 5, 0, 5_000_000, 101, id="at a limited rate"),
    ],
)
def test_the_time_between_two_syncs(is_busy, turn_every, cpu_seconds, sent_bytes, gap):
    pace, syncs = Pace(), [0]
    pace.record(0, cpu_seconds, sent_bytes)
    for now in range(1, 300):
        has_gone_on = now // turn_every != syncs[-1] // turn_every
        if pace.is_due(now, has_gone_on, is_busy):
            pace.record(now, cpu_seconds, sent_bytes)
            syncs.append(now)
    assert {later - earlier for earlier, later in pairwise(syncs)} == {gap}


def test_a_standby_that_is_started_just_as_its_age_is_checked_does_not_lapse(home):
    journal = WorkstationJournal(None)
    hosted = HostedHandoff(journal, journal.admit(bare_spec(standby_seconds=3600)).id)
    children = SimpleNamespace(require_running=lambda: journal.renew(bare_spec()))
    changes = WarmUp(hosted, None, children)._changes()
    assert next(changes).is_standby and not next(changes).is_standby
