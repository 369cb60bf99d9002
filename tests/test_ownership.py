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
from handoff.core.laptop_record import Handoff, Sent, StandbyInfo, StartRequest
from handoff.core.phases import AT_REST, MAY_RUN, Act, Event, Pending, Phase, Stage
from handoff.core.records import HandoffSpec, Report
from handoff.core.states import Move
from handoff.laptop.handoffs import step_context
from handoff.laptop.outbound.steps import Outbound
from handoff.laptop.worker import driver, steps
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import deadlines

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
        self.survivors = set()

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
                report = Report(self.journal.get(id).stage, id in self.running, outlived_login=id in self.survivors)
                if status.accepted(report):
                    require(id in self.answered & self.survivors and self.files[id] == number, "a false safe_to_close")
                return report
            case messages.Revoke(id=id):
                self.journal.revoke(id)
                self.running.discard(id)
            case messages.Pause(id=id, attempt=attempt) if self.journal.get(id).stage is not Stage.CLOSED:
                self.journal.pause(id, attempt)
            case messages.Resume(id=id, attempt=attempt):
                self.journal.resume(id, attempt)

    def launcher(self, has_outlived_login):
        for record in self.journal.all():
            if has_outlived_login:
                self.survivors.add(record.id)
            if record.id in self.running:
                self.answered.add(record.id)
                self.journal.try_to(record.id, Act.ACCEPT)
            elif self.journal.try_to(record.id, Act.LAUNCH):
                self.running.add(record.id)
                self.prompts[record.id] = self.prompts.get(record.id, 0) + 1


class Link:
    workstation = SimpleNamespace(name="ws")

    def __init__(self, world):
        self.world, self.broken = world, False

    @property
    def is_up(self):
        return not self.broken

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
        quiet = SimpleNamespace(step=lambda text: None, trouble=lambda notice: None, advanced=0)
        super().__init__(world.journal, world.id, quiet, lambda name, alone: Link(world))
        self.world, self.is_sending_bulk = world, True

    def sleep(self, seconds, seen):
        self.world.sleep(seconds)


class Steps:
    """The real steps that talk to the workstation about ownership, and stand-ins for those that move files."""

    def __init__(self, context):
        self._context, self._world = context, context.world
        outbound = Outbound(context)
        outbound.inspection = SimpleNamespace(is_done=lambda: True, finish=lambda _: None)
        self.table = steps.table(context) | {
            Phase.STANDBY: self.stand_by,
            Phase.PREPARING: self.prepare,
            Phase.FENCING: self.fence,
            Phase.SENDING: self.send,
            Phase.STARTING: outbound.start,
            Phase.FETCHING: self.fetch,
            Phase.RESCUING: self.fetch,
            Phase.APPLYING: self._world.lift,
        }

    def prepare(self, handoff):
        self._context.link().call(messages.Admit(handoff.spec, [], 0))
        if handoff.standby.prepared:
            self._context.link().call(messages.Renew(handoff.spec, []))

    def stand_by(self, handoff):
        while self._context.handoff().phase is Phase.STANDBY and self._world.happens(0.9):
            require(not self._world.fenced, "a fenced standby")
            self.prepare(handoff)

    def fence(self, handoff):
        self._world.fenced = True
        self._world.turn()

    def send(self, handoff):
        number = self._world.shipments = self._world.shipments + 1
        self._context.link().call(messages.Unpack(handoff.id, number))
        self._context.journal.record_sent(handoff.id, Sent(number), handoff.spec.profile)

    def fetch(self, handoff):
        self._context.link().call(messages.Pause(handoff.id, handoff.back.attempt, False, 0, handoff.takeover.claim))
        if self._world.happens(0.3):
            raise Failure.of(TROUBLE)


class World:
    def __init__(self, seed, monkeypatch):
        self.random, self.faulty = random.Random(seed), True
        self.journal, self.far = LaptopJournal(None), Workstation()
        self.id, self.count, self.shipments, self.turns, self.clock = None, 0, 0, 0, 0
        self.fenced, self.forced, self.late, self.driver = False, set(), [], None
        monkeypatch.setattr(steps, "board", SimpleNamespace(lift=self.lift))

    def happens(self, chance):
        return self.faulty and self.random.random() < chance

    def lift(self, *_):
        self.fenced = False
        self.check()

    def sleep(self, seconds):
        self.clock += 10_000 if self.happens(0.2) else seconds
        self.turn()

    def request(self):
        return StartRequest(shallow=self.happens(0.3))

    def start(self, standby=False):
        self.count += 1
        # Another folder is another layout, which a standby cannot serve.
        spec = HandoffSpec(f"h{self.count}", 0, "agent", "session", "", Group("", ""), [], "a" * self.happens(0.1))
        wanted = Handoff(spec, "ws", "/", request=StartRequest() if standby else self.request())
        if standby:
            wanted.phase, wanted.standby, spec.standby_seconds = Phase.STANDBY, StandbyInfo(prepared=True), 100
        begun = self.journal.begin(wanted)[0].id
        if self.driver and begun != self.id:
            self.id = begun
            raise Crash
        self.id = begun

    def command(self, event):
        before = self.journal.get(self.id)
        with suppress(Failure):
            after = self.journal.begin_return(self.id) if event is Event.BACK else self.journal.move(self.id, event)
            if after.phase is not before.phase and event is Event.FORCE:
                self.forced.add(self.id)

    def turn(self):
        """Everything that may happen while the worker waits."""
        self.turns += 1
        require(self.turns < 1000, "no end")
        if not self.happens(0.3):
            self.far.launcher(has_outlived_login=not self.happens(0.8))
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
        # A step is cancelled a moment after a command has moved its handoff.
        if self.driver and not self.happens(0.6):
            self.driver.cancel_if_overtaken()
            deadlines.current().check()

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
        for problem in (handoff.error, handoff.obstacle):
            require(problem is None or problem.code != "internal_error", problem)
        there = [id for id in self.far.running if self.far.journal.get(id).stage in MAY_RUN]
        require(len(there) <= 1 and (self.fenced or not set(there) - self.forced), "two owners")
        require(all(count == 1 for count in self.far.prompts.values()), "a second prompt")
        if status.safe_to_close(status.View(handoff)):
            require(self.fenced and handoff.id in self.far.answered & self.far.survivors, "a false safe_to_close")

    def work(self):
        context = Context(self)
        self.driver = driver.Driver(context, Steps(context).table, lambda: self.clock)
        with suppress(Crash):
            stuck = self.driver.drive()
            require(not stuck or self.journal.get(self.id).phase is not Phase.UNDOING, "stuck with the fence on")
            context.hang_up()
            with suppress(Failure):
                context.link()
            self.turn()
        self.driver = None
        self.id = self.journal.latest(self.id).id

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


def test_a_verdict_that_does_not_wait_for_the_logout_test_is_caught(home, monkeypatch):
    monkeypatch.setattr(status, "accepted", lambda report: report.stage is Stage.ACCEPTED and report.alive)
    with pytest.raises(Broken, match="a false safe_to_close"):
        for seed in range(RUNS):
            World(seed, monkeypatch).run()


def test_a_revoke_for_an_unknown_id_leaves_a_tombstone():
    journal = WorkstationJournal(None)
    journal.revoke("late")
    with pytest.raises(Failure):
        journal.admit(HandoffSpec("late", 1, "agent", "session", "", Group("", ""), [], ""))
