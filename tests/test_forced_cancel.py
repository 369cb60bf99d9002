"""`cancel --force` while the work is on its way home."""

import os
import threading
import time

import pytest

from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Event, Phase
from handoff.core.records import HandoffSpec
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import cancel
from handoff.laptop.worker.driver import Driver
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import deadlines, dirs, files
from tests.records import context_of, editing

ID = "k3f9x2"


@pytest.fixture
def journal(home, monkeypatch):
    monkeypatch.setattr(workers, "ensure_worker", lambda *_: None)
    made = LaptopJournal.open()
    made.adopt(Handoff(HandoffSpec(ID, 1, "pi", "s", "", Group("", ""), [], ""), "ws", "/", phase=Phase.APPLYING))
    board.fence("pi", "s", ID, "away")
    return made


@pytest.mark.parametrize(("fails", "ends_in"), [(False, Phase.RETURNED), (True, Phase.UNDOING)])
def test_it_waits_for_the_checkout_to_be_written_and_takes_effect_only_if_that_fails(journal, fails, ends_in):
    lock = files.claim(dirs.handoff(ID) / "worker.lock")
    command = threading.Thread(target=cancel.begin_cancel, args=(LaptopJournal.open(), ID, True))
    seen = []

    def apply(_):
        command.start()
        time.sleep(0.3)
        seen.append((journal.get(ID).phase, command.is_alive()))
        if fails:
            raise Failure("checkout_busy", "Another git holds a lock.", "Let it finish.")

    Driver(context_of(journal, ID), {Phase.APPLYING: apply}).drive()
    os.close(lock)
    command.join(10)
    assert seen == [(Phase.APPLYING, True)]
    assert journal.get(ID).phase is ends_in
    assert [warning.code for warning in journal.get(ID).warnings] == (["back_unfinished"] if fails else [])


def test_no_move_of_the_journal_cancels_a_step_that_writes_to_the_checkout(journal):
    was_cancelled = []

    def apply(_):
        with editing(journal, ID) as record:
            record.phase = Phase.ENDED
        driver.cancel_if_overtaken()
        was_cancelled.append(deadlines.current().has_passed)

    driver = Driver(context_of(journal, ID), {Phase.APPLYING: apply})
    driver.drive()
    assert was_cancelled == [False]


def test_it_ends_a_rescue_as_a_plain_cancel_does(journal):
    with editing(journal, ID) as record:
        record.phase = Phase.RESCUING
    assert journal.move(ID, Event.FORCE).phase is Phase.ENDED
