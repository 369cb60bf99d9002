"""A workstation's journal that was moved away, or restored from an old backup."""

import shutil

import pytest

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.phases import Act, Stage
from handoff.core.records import HandoffSpec
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs
from handoff.workstation.requests import gc


def admitted():
    journal = WorkstationJournal.open()
    dirs.hosted("a")
    dirs.private(dirs.worktrees("a"))
    journal.admit(HandoffSpec("a", 1, "pi", "s", "", Group("", ""), [], ""))
    return journal


def launch(journal):
    journal.begin_writing("a", 1)
    journal.finish_writing("a", 1, final=True)
    journal.grant("a", 1, "go")
    assert journal.try_to("a", Act.LAUNCH)
    return journal.get("a")


def move_away():
    (dirs.state() / "workstation.db").rename(dirs.state() / "moved.db")


def test_its_records_come_back_and_no_prompt_is_sent_twice(home):
    record = launch(admitted())
    move_away()
    assert WorkstationJournal.hosted_here() == [record]
    assert not WorkstationJournal.open().try_to("a", Act.LAUNCH)


def test_a_backup_from_before_the_grant_does_not_make_the_work_a_mere_copy(home):
    journal = admitted()
    shutil.copy(dirs.state() / "workstation.db", home / "backup")
    record = launch(journal)
    (home / "backup").replace(dirs.state() / "workstation.db")
    assert WorkstationJournal.open().get("a") == record


def test_a_launcher_that_had_the_old_journal_open_goes_on_with_the_new_one(home):
    launchers = admitted()
    launch(launchers)
    move_away()
    WorkstationJournal.open().revoke("a")
    assert launchers.get("a").stage is Stage.CLOSED


def test_a_record_of_an_earlier_release_gets_its_copy_at_the_next_contact(home):
    record = launch(admitted())
    (dirs.hosted("a") / "record.json").unlink()
    WorkstationJournal.open()
    move_away()
    assert WorkstationJournal.open().get("a") == record


def test_without_a_copy_gc_keeps_the_worktrees_and_requests_say_where_they_are(home):
    launch(admitted())
    (dirs.hosted("a") / "record.json").write_text("damaged")
    move_away()
    journal = WorkstationJournal.open()
    journal.revoke("a")
    (item,) = gc.collect(journal, messages.Collect({"a": 0}, dry_run=False, only="a"))
    assert "record is lost" in item.kept and dirs.worktrees("a").exists()
    with pytest.raises(Failure) as refusal:
        journal.spec("a")
    assert str(dirs.worktrees("a")) in refusal.value.notice.hint
