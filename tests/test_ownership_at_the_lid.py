"""The model of test_ownership.py, with a lid that closes on a standby, and a user who rescues one.

The laptop may sleep, or the lid open, whenever the worker waits.
"""

import time
from types import SimpleNamespace

import pytest

from handoff.core import messages
from handoff.core.laptop_record import StartRequest
from handoff.core.phases import OVER, Phase, Stage
from handoff.core.records import Report, StandbyCopy
from handoff.laptop.handoffs import rescues
from handoff.laptop.lid import move
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from tests.test_ownership import Broken, Workstation, World, require

RUNS = 150


class LidWorld(World):
    def __init__(self, seed, monkeypatch):
        super().__init__(seed, monkeypatch)
        self.slept, self.called_off = set(), set()
        monkeypatch.setattr(move, "board", SimpleNamespace(lift=self.lift))
        monkeypatch.setattr(move.workers, "ensure_worker", lambda *_: None)

    def request(self):
        return StartRequest(by_lid=True, lid_closed=time.time())

    def turn(self):
        handoff = self.journal.get(self.id)
        if handoff.request.by_lid and self.happens(0.08):
            closing = move.Move(self.journal, None, handoff.request.lid_closed)
            closing._closing.handoffs.append(self.id)
            (self.fall_asleep if self.happens(0.7) else self.open_lid)(closing)
        super().turn()

    def fall_asleep(self, closing):
        """The time is up, with the worker stuck wherever it is."""
        id = self.journal.latest(self.id).id
        self.journal.record_lid(id, time.time() - 20)
        closing._free_ungranted()
        handoff = self.journal.latest(self.id)
        require(not self.fenced or handoff.granted, "asleep with a fence and no grant")
        self.slept.add(handoff.granted)
        if not handoff.granted:
            self.called_off.add(handoff.id)
        self.clock += 10_000

    def open_lid(self, closing):
        handoff = self.journal.latest(self.id)
        closing._call_off()
        if not handoff.granted:
            self.called_off.add(handoff.id)

    def check(self):
        super().check()
        require(not self.called_off & set(self.far.prompts), "a move that was called off")


class RescuingWorkstation(Workstation):
    def serve(self, request, disk_fails):
        match request:
            case messages.Renew(spec=spec):
                return self.journal.renew(spec, StandbyCopy({}, 0))
            case messages.DescribeRescue(id=id):
                record = self.journal.get(id)
                return messages.Rescued(record.spec.session, "/", 0, 0, {}, Report(record.stage))
            case messages.Revoke() | messages.Pause() | messages.Resume():
                self.journal.require_claim(request.id, request.claim)
        return super().serve(request, disk_fails)


class RescueWorld(World):
    def __init__(self, seed, monkeypatch):
        super().__init__(seed, monkeypatch)
        self.far, self.rescued = RescuingWorkstation(), None
        monkeypatch.setattr(rescues, "fences", SimpleNamespace(read=lambda *_: None, put=self.fence))
        monkeypatch.setattr(rescues, "board", SimpleNamespace(signal=lambda *_, **__: None))
        monkeypatch.setattr(rescues, "desktop", SimpleNamespace(notify=lambda *_: None))

    def fence(self, *_, **__):
        self.fenced = True

    def start(self, standby=False):
        # One handoff, which begins as a standby.
        if self.id is None or self.journal.get(self.id).phase is Phase.STANDBY:
            super().start(standby=standby or self.id is None)

    def turn(self):
        if not self.rescued and self.far.journal.get(self.id).can_be_rescued and self.happens(0.15):
            self.rescued = self.id
            self.far.journal.rescue(self.id, "new session", "go", 0, 0)
            # The user has chosen to have two, until the laptop's next contact.
            self.forced.add(self.id)
            # The user is shown the model's answer.
            while self.far.journal.get(self.id).stage is not Stage.ACCEPTED:
                self.far.launcher(has_outlived_login=True)
        super().turn()

    def check(self):
        super().check()
        if self.rescued:
            handoff, record = self.journal.get(self.rescued), self.far.journal.get(self.rescued)
            require(record.spec.session != handoff.spec.session, "two copies with one id")
            require(handoff.rescued_as or record.stage is Stage.ACCEPTED, "a rescue was ended unawares")

    def work(self):
        super().work()
        if self.rescued and (handoff := self.journal.get(self.rescued)).rescued_as:
            require(self.fenced or handoff.phase is not Phase.RUNNING, "known, and no fence")
            # A handoff that was begun afresh gives way.
            if self.journal.get(self.id).phase in OVER:
                self.id = self.rescued

    def run(self):
        end = super().run()
        handoff = self.journal.get(self.rescued or self.id)
        require(not self.rescued or handoff.rescued_as == "new session", "the laptop never learnt of it")
        return end if handoff.phase in OVER or not self.rescued else "rescued"


def test_a_sleep_at_any_step_leaves_a_session_that_is_granted_or_free(home, monkeypatch):
    ends, slept = set(), set()
    for seed in range(RUNS):
        world = LidWorld(seed, monkeypatch)
        ends.add(world.run())
        slept |= world.slept
    assert ends == {"running", "returned", "cancelled", "failed"} and slept == {True, False}


def test_a_rescue_at_any_step_has_a_new_id_and_fences_the_original_at_the_next_contact(home, monkeypatch):
    ends = {RescueWorld(seed, monkeypatch).run() for seed in range(RUNS)}
    assert ends >= {"rescued", "returned", "cancelled"}


@pytest.mark.parametrize(
    ("world", "owner", "name", "caught"),
    [
        (LidWorld, LaptopJournal, "roll_back_if_too_late", "asleep with a fence"),
        (LidWorld, LaptopJournal, "call_off", "a move that was called off"),
        (RescueWorld, WorkstationJournal, "require_claim", "ended unawares"),
        (RescueWorld, rescues, "keep_fenced", "known, and no fence"),
    ],
)
def test_a_check_that_is_left_out_is_caught(home, monkeypatch, world, owner, name, caught):
    monkeypatch.setattr(owner, name, lambda *_: None)
    with pytest.raises(Broken, match=caught):
        for seed in range(RUNS):
            world(seed, monkeypatch).run()
