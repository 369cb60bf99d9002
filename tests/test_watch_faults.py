"""A fault in the launcher's watch is logged once, and shown in `status` while it lasts."""

import pytest

from handoff.core.phases import Stage
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import files
from handoff.workstation.pane.watch import LASTING_SECONDS, WatchFaults
from handoff.workstation.requests import reports
from handoff.workstation.session.hosted import HostedHandoff
from integration.lab.support import until
from tests.records import FakeClock, bare_spec, editing


class Watch:
    def __init__(self, home):
        journal = WorkstationJournal(None)
        journal.admit(bare_spec("a", notify=f'echo "$HANDOFF_EVENT" >> {home}/events'))
        with editing(journal, "a") as record:
            record.stage, record.multiplexer = Stage.ACCEPTED, "tmux"
        self.hosted = HostedHandoff(journal, "a", FakeClock())
        files.claim(self.hosted.folder / "launcher.lock")
        self.faults = WatchFaults(self.hosted)

    def fails_for(self, seconds):
        for _ in range(seconds):
            self.hosted.clock.now += 1
            with self.faults.caught():
                raise KeyError("a new kind of row")

    def works(self):
        with self.faults.caught():
            pass

    def warnings(self):
        return reports.report(self.hosted, detailed=True).warnings


@pytest.fixture
def watch(home):
    return Watch(home)


def test_a_passing_fault_is_logged_once_and_not_shown(watch, caplog):
    for _ in range(3):
        watch.fails_for(LASTING_SECONDS - 1)
        watch.works()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]
    assert watch.warnings() == []


def test_a_lasting_fault_is_notified_and_shown_until_it_ends(watch, home):
    watch.fails_for(5 * LASTING_SECONDS)
    (warning,) = watch.warnings()
    assert warning.code == "watch_failed"
    assert "a new kind of row" in warning.message
    until(lambda: (home / "events").exists() and (home / "events").read_text() == "failed\n")
    watch.works()
    assert watch.warnings() == []


def test_it_is_shown_although_it_also_breaks_the_report(watch):
    watch.hosted.agent.history.answer = lambda *_: {}["a new kind of row"]
    watch.fails_for(2 * LASTING_SECONDS)
    assert [warning.code for warning in watch.warnings()] == ["watch_failed"]
