"""A cancelled step sees that in whatever it is waiting for, and unwinds."""

import os
import threading

import pytest

from handoff.adapters import registry
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Event, Phase
from handoff.git import hashing
from handoff.git.run import git
from handoff.laptop.worker.driver import Driver
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import deadlines, files, retry
from handoff.system.deadlines import Cancelled, Deadline
from tests.records import bare_spec, context_of


def wait_for_a_lock(home):
    assert files.claim(home / "lock") is not None
    with files.locked(home / "lock"):
        pass


def hash_a_huge_file(home):
    with open(home / "huge", "wb") as file:
        file.truncate(1 << 40)
    hashing.read(str(home / "huge"), (home / "huge").stat(), "sha1")


WAITS = {
    "a sleep": lambda _: deadlines.sleep(600),
    "a retry": lambda _: retry.until(lambda: False, 600, 60),
    "a lock": wait_for_a_lock,
    "git": lambda home: git(home, "hash-object", "--stdin", stdin=os.pipe()[0]),
    "an agent": lambda _: registry.agent("pi").program.run("sh", "-c", "sleep 5 & exec sleep 600"),
    "hashing": hash_a_huge_file,
}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("wait", WAITS)
def test_a_deadline_ends_every_kind_of_wait(home, wait):
    with pytest.raises(Cancelled), deadlines.in_force(Deadline(), seconds=0.2):
        WAITS[wait](home)
    deadlines.sleep(0)


@pytest.mark.timeout(60)
def test_a_cancel_unwinds_the_step_under_way_and_then_rolls_back(home):
    journal, seen = LaptopJournal.open(), []
    (handoff,) = journal.begin(Handoff(bare_spec(), "ws", "/"))

    def command():
        LaptopJournal.open().move(handoff.id, Event.CANCEL)
        driver.cancel_if_overtaken()

    def prepare(_):
        threading.Thread(target=command).start()
        try:
            deadlines.sleep(600)
        finally:
            seen.append("cleaned up")

    steps = {Phase.PREPARING: prepare, Phase.UNDOING: lambda _: seen.append("undone")}
    driver = Driver(context_of(journal, handoff.id), steps)
    driver.drive()
    assert seen == ["cleaned up", "undone"]
    assert journal.get(handoff.id).phase is Phase.ENDED
    assert journal.get(handoff.id).error is None
