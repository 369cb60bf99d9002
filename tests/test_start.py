"""Recording a handoff, with other commands at work on the same journal."""

import pytest

from handoff.core.errors import Failure
from handoff.core.phases import Phase
from handoff.core.session import Session
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound import begin
from handoff.store import settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from integration.lab.support import write
from tests.repos import make_repo


@pytest.fixture
def started(home, monkeypatch):
    """Each handoff that was given a worker, with what the journal held by then."""
    found = []
    for name in ("office", "home", "ws"):
        workstations.save(workstations.Workstation(name, name))
    monkeypatch.setattr(begin.bridge_check, "require_bridge", lambda *_: None)
    monkeypatch.setattr(begin.releases, "require_sound", lambda *_: None)
    monkeypatch.setattr(workers, "ensure_worker", lambda journal, one: found.append((one, journal.all())))
    return found


def test_a_start_that_loses_a_race_to_another_workstation_is_refused(home, started, monkeypatch):
    journal, session = LaptopJournal.open(), Session("pi", "s", "", str(make_repo(home / "repo")), 0)

    def race(*_):
        monkeypatch.setattr(begin.bridge_check, "require_bridge", lambda *_: None)
        begin.start_one(LaptopJournal.open(), session, begin.StartOptions("office"))

    monkeypatch.setattr(begin.bridge_check, "require_bridge", race)
    with pytest.raises(Failure, match="with office"):
        begin.start_one(journal, session, begin.StartOptions("home"))
    assert [handoff.workstation for handoff, _ in started] == ["office"]


def test_with_all_no_session_leaves_before_every_one_is_recorded(home, started):
    folders = [make_repo(home / "repo"), home, home / "repo"]
    sessions = [Session("pi", f"s{number}", "", str(folder), 0) for number, folder in enumerate(folders)]
    begin.start_all(LaptopJournal.open(), sessions, [], begin.StartOptions("ws"))
    assert [handoff.phase for handoff in started[0][1]] == [Phase.PREPARING, Phase.ENDED, Phase.PREPARING]


def test_each_session_goes_to_the_default_of_its_repo(home, started):
    write(settings.path(), 'workstation = "home"\n[repos."~/shop"]\nworkstation = "office"\n')
    folders = [make_repo(home / "shop") / "d", make_repo(home / "blog")]
    sessions = [Session("pi", folder.name, "", str(folder), 0) for folder in folders]
    begin.start_all(LaptopJournal.open(), sessions, [], begin.StartOptions(None))
    assert [handoff.workstation for handoff, _ in started] == ["office", "home"]
