"""Recording a handoff, with other commands at work on the same journal."""

import pytest

from handoff.cli.commands import start as command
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
def revived(home, monkeypatch):
    """Each handoff that was given a worker, with the dials that it got and what the journal held by then."""
    found = []
    for name in ("office", "home", "ws"):
        workstations.save(workstations.Workstation(name, name))
    monkeypatch.setattr(begin, "_require_bridge", lambda *_: None)
    monkeypatch.setattr(begin.releases, "require_sound", lambda *_: None)
    monkeypatch.setattr(workers, "revive", lambda journal, one, dials: found.append((one, dials, journal.all())))
    return found


def test_a_start_that_loses_a_race_never_lends_its_login_to_the_other_workstation(home, revived, monkeypatch):
    journal, session = LaptopJournal.open(), Session("pi", "s", "", str(make_repo(home / "repo")), 0)

    def race(*_):
        monkeypatch.setattr(begin, "_require_bridge", lambda *_: None)
        begin.start_one(LaptopJournal.open(), session, begin.StartOptions("office", dials={"office": ["to office"]}))

    monkeypatch.setattr(begin, "_require_bridge", race)
    with pytest.raises(Failure, match="with office"):
        begin.start_one(journal, session, begin.StartOptions("home", dials={"home": ["to home"]}))
    assert [(handoff.workstation, dials) for handoff, dials, _ in revived] == [("office", ["to office"])]


def test_with_all_no_session_leaves_before_every_one_is_recorded(home, revived):
    folders = [make_repo(home / "repo"), home, home / "repo"]
    sessions = [Session("pi", f"s{number}", "", str(folder), 0) for number, folder in enumerate(folders)]
    begin.start_all(LaptopJournal.open(), sessions, [], begin.StartOptions("ws"))
    assert [handoff.phase for handoff in revived[0][2]] == [Phase.PREPARING, Phase.ENDED, Phase.PREPARING]


def test_each_session_goes_to_the_default_of_its_repo(home, revived):
    write(settings.path(), 'workstation = "home"\n[repos."~/shop"]\nworkstation = "office"\n')
    folders = [make_repo(home / "shop") / "d", make_repo(home / "blog")]
    sessions = [Session("pi", folder.name, "", str(folder), 0) for folder in folders]
    begin.start_all(LaptopJournal.open(), sessions, [], begin.StartOptions(None, dials={"home": ["to home"]}))
    assert [(one.workstation, dials) for one, dials, _ in revived] == [("office", None), ("home", ["to home"])]


@pytest.mark.parametrize(
    ("words", "asks", "dialled"),
    [
        ([], False, True),
        (["login bug", "--now", "--json"], False, True),
        ([], True, False),
        *((words, False, False) for words in (["--to", "b"], ["--to=b"], ["-h"], ["x", "--dry-run"], ["a", "b"])),
    ],
)
def test_only_a_login_that_start_is_sure_to_want_is_begun_ahead(home, monkeypatch, words, asks, dialled):
    workstations.save(workstations.Workstation("ws", "ws", asks=asks))
    monkeypatch.setattr(command, "_ahead", ahead := [])
    monkeypatch.setattr(command.Dial, "start", lambda workstation, _: workstation.name)
    command.dial_ahead(words)
    assert ahead == [{"ws": ["ws", "ws"]}] * dialled
