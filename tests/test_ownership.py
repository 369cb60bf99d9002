"""The real worker, state table and journals, on a seeded link to a model of the workstation.

Requests and replies are lost, repeated and late; workers and launchers crash; the user cancels, starts and comes back.
Only the steps that move or read files are stand-ins.
"""

import copy
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from handoff.core import messages, states, status
from handoff.core.errors import Failure, LinkLost, Notice
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, MAY_RUN, Act, Event, Pending, Phase, Stage
from handoff.core.records import HandoffSpec, Report
from handoff.core.states import Move
from handoff.laptop.handoffs import step_context
from handoff.laptop.outbound.steps import Outbound
from handoff.laptop.worker import driver
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal

TROUBLE = Notice("model_auth", "no", "no")
RUNS = 800


class Crash(BaseException):
    pass


class Broken(BaseException):
    """Not an Exception, which the worker would take for a step's failure."""


def require(holds, otherwise):
    if not holds:
        raise Broken(otherwise)


class Workstation:
    def __init__(self):
        self.journal = WorkstationJournal(None)
        # What is really so, by handoff.
        self.files, self.running, self.prompts, self.answered = {}, set(), {}, set()

    def serve(self, request, disk_fails):
        match request:
            case messages.Admit(spec=spec):
                self.journal.admit(spec)
            case messages.Renew(spec=spec):
                self.journal.renew(spec)
            case messages.Unpack(id=id, shipment=number):
                self.journal.begin_writing(id, number)
                self.files[id] = None
                if disk_fails:
                    raise Failure.of(TROUBLE)
                self.files[id] = number
                self.journal.finish_writing(id, number, final=True)
            case messages.Launch(id=id, shipment=number):
                self.journal.grant(id, number, "go")
                if self.journal.get(id).stage is Stage.LAUNCHED and id not in self.running:
                    self.journal.revoke(id, TROUBLE)
                report = Report(self.journal.get(id).stage, id in self.running, outlived_login=True)
                if status.accepted(report):
                    require(id in self.answered and self.files[id] == number, "a false safe_to_close")
                return report
            case messages.Revoke(id=id):
                self.journal.revoke(id)
                self.running.discard(id)
            case messages.Pause(id=id, attempt=attempt) if self.journal.get(id).stage is not Stage.CLOSED:
                self.journal.pause(id, attempt)
            case messages.Resume(id=id, attempt=attempt):
                self.journal.resume(id, attempt)

    def launcher(self):
        for record in self.journal.all():
            if record.id in self.running:
                self.answered.add(record.id)
                self.journal.advance(record.id, Act.ACCEPT)
            elif self.journal.advance(record.id, Act.LAUNCH):
                self.running.add(record.id)
                self.prompts[record.id] = self.prompts.get(record.id, 0) + 1


class Link:
    workstation = SimpleNamespace(name="ws")

    def __init__(self, world):
        self.world, self.broken = world, False

    def connected(self, show):
        if self.world.happens(0.03):
            raise Failure("login_failed", "no", "no")

    def call(self, request):
        world = self.world
        world.turn()
        if world.happens(0.3):
            world.late.append(copy.deepcopy(request))
        self.lose(0.1)
        try:
            return world.far.serve(copy.deepcopy(request), world.happens(0.15))
        finally:
            world.turn()
            self.lose(0.1)

    def lose(self, chance):
        if self.world.happens(chance):
            self.broken = True
            raise LinkLost("link_lost", "reset", "")

    def close(self):
        self.broken = True


class Context(step_context.StepContext):
    def __init__(self, world):
        super().__init__(world.journal, world.id, [])
        self.world = world

    def _dial(self):
        self._links.append(Link(self.world))
        return self._links[-1]


class Steps(Outbound):
    def prepare(self, handoff):
        self._context.link().call(messages.Admit(handoff.spec, [], 0))

    def _inspect(self, link, handoff):
        pass

    def keep(self, handoff):
        while self._context.handoff().phase is Phase.STANDBY and self._context.world.happens(0.9):
            require(not self._context.world.fenced, "a fenced standby")
            self.leave_standby(handoff)

    def leave_standby(self, handoff):
        self.prepare(handoff)
        self._context.link().call(messages.Renew(handoff.spec, []))

    def fence(self, handoff):
        self._context.world.fenced = True
        self._context.world.turn()

    def send(self, handoff):
        number = self._context.world.shipments = self._context.world.shipments + 1
        self._context.link().call(messages.Unpack(handoff.id, number))
        with self._context.journal.edit(handoff.id) as record:
            record.shipment = number

    def fetch(self, handoff):
        self._context.link().call(messages.Pause(handoff.id, handoff.attempt, False, 0, handoff.claim))
        if self._context.world.happens(0.3):
            raise Failure.of(TROUBLE)

    def apply(self, handoff):
        self._context.world.lift()


class World:
    def __init__(self, seed, monkeypatch):
        self.random, self.faulty = random.Random(seed), True
        self.journal, self.far = LaptopJournal(None), Workstation()
        self.id, self.count, self.shipments, self.turns, self.clock = None, 0, 0, 0, 0
        self.fenced, self.forced, self.late, self.driver = False, set(), [], None
        quiet = SimpleNamespace(step=lambda text: None, trouble=lambda notice: None, advanced=0)
        monkeypatch.setattr(step_context, "Reporter", lambda id: quiet)
        monkeypatch.setattr(step_context, "dirs", SimpleNamespace(handoff=str))
        monkeypatch.setattr(
            driver, "progress", SimpleNamespace(log=lambda text: require("Traceback" not in text, text))
        )
        monkeypatch.setattr(driver, "board", SimpleNamespace(lift=self.lift))
        monkeypatch.setattr(driver, "time", SimpleNamespace(monotonic=lambda: self.clock))

    def happens(self, chance):
        return self.faulty and self.random.random() < chance

    def lift(self, *_):
        self.fenced = False
        self.check()

    def sleep(self, seconds):
        self.clock += 10_000 if self.happens(0.2) else seconds
        self.turn()

    def start(self, standby=False):
        self.count += 1
        # Another folder is another layout, which a standby cannot serve.
        spec = HandoffSpec(f"h{self.count}", 0, "agent", "session", "", Group("", ""), [], "a" * self.happens(0.1))
        wanted = Handoff(spec, "ws", "/", shallow=self.happens(0.3))
        if standby:
            wanted.phase, wanted.prepared, spec.standby = Phase.STANDBY, True, 100
        begun = self.journal.begin(wanted)[0].id
        if self.driver and begun != self.id:
            self.id = begun
            raise Crash
        self.id = begun

    def command(self, event):
        before = self.journal.get(self.id)
        if self.journal.move(self.id, event).phase is not before.phase and event is Event.FORCE:
            self.forced.add(self.id)

    def turn(self):
        """Everything that may happen while the worker waits."""
        self.turns += 1
        require(self.turns < 1000, "no end")
        if not self.happens(0.3):
            self.far.launcher()
        if self.late and (self.happens(0.2) or not self.faulty):
            request = self.random.choice(self.late) if self.faulty else self.late.pop()
            with suppress(Failure):
                self.far.serve(request, False)
        self.check()
        if self.journal.get(self.id).phase is Phase.STANDBY and self.happens(0.2):
            self.start()
        if self.happens(0.1):
            self.fault()
            self.check()
        handoff = self.journal.get(self.id)
        # The worker starts afresh a moment after a command has moved its handoff.
        if self.driver and self.driver.is_overtaken(handoff) and not self.happens(0.6):
            raise Crash

    def fault(self):
        match self.random.randrange(8):
            case 0:
                self.far.running.clear()
            case 1 | 2:
                self.command(Event.CANCEL)
            case 3 if self.random.random() < 0.3:
                self.command(Event.FORCE)
            case 4 | 5:
                self.command(Event.BACK)
            case _:
                raise Crash

    def check(self):
        handoff = self.journal.get(self.id)
        there = [id for id in self.far.running if self.far.journal.get(id).stage in MAY_RUN]
        require(len(there) <= 1 and (self.fenced or not set(there) - self.forced), "two owners")
        require(all(count == 1 for count in self.far.prompts.values()), "a second prompt")
        if status.safe_to_close(status.View(handoff)):
            require(self.fenced and handoff.id in self.far.answered, "a false safe_to_close")

    def work(self):
        self.driver = driver.Driver(step_context := Context(self), self.sleep)
        self.driver.outbound = self.driver.inbound = self.driver.standby = Steps(step_context)
        self.driver.outbound.is_sending_bulk = True
        with suppress(Crash):
            stuck = self.driver.drive()
            require(not stuck or self.journal.get(self.id).phase is not Phase.UNDOING, "stuck with the fence on")
            step_context.hang_up()
            with suppress(Failure):
                step_context.link()
            self.turn()
        self.driver = None
        if self.journal.has(fallback := self.journal.get(self.id).fallback):
            self.id = fallback

    def run(self):
        self.start(standby=self.happens(0.3))
        for _ in range(self.random.randrange(1, 5)):
            self.work()
            self.random.choice(
                [self.start, lambda: self.start(standby=True), lambda: self.command(Event.BACK), self.check]
            )()
        self.faulty = False
        while self.late or self.journal.get(self.id).phase not in AT_REST or self.journal.with_pending():
            self.work()
        handoff = self.journal.get(self.id)
        away = handoff.phase is Phase.RUNNING
        require(self.fenced == away, "a fence that does not fit the end")
        require(self.far.running <= ({self.id} if away else set()), "an agent left running")
        require(not away or self.far.journal.get(self.id).stage is Stage.ACCEPTED, "left paused")
        return status.state(handoff)


@pytest.mark.parametrize("part", range(4))
def test_one_owner_one_prompt_no_false_verdict_and_an_end(home, monkeypatch, part):
    ends = {World(seed, monkeypatch).run() for seed in range(part, RUNS, 4)}
    assert ends == {"running", "returned", "cancelled", "failed"}


@pytest.mark.parametrize(
    ("table", "row", "column", "broken", "caught"),
    [
        (states.LAPTOP, Phase.STARTING, Event.CANCEL, Move(Phase.UNDOING, Pending.REVOKE), "two owners"),
        (states.WORKSTATION, Stage.CLOSED, Act.GRANT, Stage.GRANTED, "two owners|a second prompt"),
        (states.WORKSTATION, Stage.LAUNCHED, Act.LAUNCH, Stage.LAUNCHED, "a second prompt"),
        (states.WORKSTATION, Stage.GRANTED, Act.LAUNCH, Stage.ACCEPTED, "a false safe_to_close"),
        (states.LAPTOP, Phase.STANDBY, Event.START, Move(Phase.SENDING), "two owners"),
        (states.LAPTOP, Phase.FETCHING, Event.ERROR, Move(Phase.RUNNING), "left paused"),
    ],
)
def test_a_broken_rule_is_caught(home, monkeypatch, table, row, column, broken, caught):
    monkeypatch.setitem(table, row, table[row] | {column: broken})
    with pytest.raises(Broken, match=caught):
        for seed in range(RUNS):
            World(seed, monkeypatch).run()


def test_a_worker_that_skips_what_is_pending_is_caught(home, monkeypatch):
    monkeypatch.setattr(
        step_context.pending, "settle", lambda journal, link: list(map(journal.settle, journal.with_pending()))
    )
    with pytest.raises(Broken, match=r"an agent left running|left paused"):
        for seed in range(RUNS):
            World(seed, monkeypatch).run()


def test_a_revoke_for_an_unknown_id_leaves_a_tombstone():
    journal = WorkstationJournal(None)
    journal.revoke("late")
    with pytest.raises(Failure):
        journal.admit(HandoffSpec("late", 1, "agent", "session", "", Group("", ""), [], ""))
