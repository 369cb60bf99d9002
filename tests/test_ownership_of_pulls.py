"""The ownership model of test_ownership.py, for sessions that began on the workstation.

The worker, the step, both journals and the workstation's handlers are real. The agent and the copying are stand-ins.
"""

import random
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import pytest

from handoff.core import messages, states, status
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Fetched, Handoff
from handoff.core.phases import AT_REST, Event, Phase, PullAct, PullStage
from handoff.core.records import HandoffSpec
from handoff.core.session import Session
from handoff.core.states import Move
from handoff.laptop.pull import step
from handoff.laptop.worker import driver, steps
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.pull_journal import PullJournal
from handoff.system import deadlines
from handoff.workstation.requests import dispatch, pulls
from tests.test_ownership import TROUBLE, Broken, Context, Crash, require

RUNS = 200
SESSION = Session("agent", "session", "", "/", 0)
IDLE_AGENT = SimpleNamespace(
    name="agent", sessions=SimpleNamespace(state=lambda id: SESSION.state, stop=lambda *_, **__: None)
)


class Workstation:
    """The real handlers, with the journal and the board in memory."""

    def __init__(self, monkeypatch):
        self.journal, self.files = PullJournal(None), {}
        monkeypatch.setattr(PullJournal, "open", lambda: self.journal)
        monkeypatch.setattr(board, "read", lambda *name: self.files.get(name))
        monkeypatch.setattr(board, "write", lambda *name, durable: self.files.update({name[:3]: name[3]}))
        monkeypatch.setattr(board, "remove", lambda *name: self.files.pop(name, None))
        monkeypatch.setattr(pulls, "_agent", lambda record: IDLE_AGENT)
        monkeypatch.setattr(pulls, "_fence_lock", nullcontext)
        monkeypatch.setattr(pulls, "_discard_shipment", lambda id: None)

    @property
    def may_run(self):
        return not self.files

    def serve(self, request, disk_fails):
        if disk_fails and not isinstance(request, messages.Keep):
            raise Failure.of(TROUBLE)
        return dispatch.HANDLERS[type(request)](None, request)


class World:
    def __init__(self, seed, monkeypatch):
        self.random, self.faulty = random.Random(seed), True
        self.journal, self.far = LaptopJournal(None), Workstation(monkeypatch)
        self.id, self.count, self.turns, self.clock, self.late, self.driver = None, 0, 0, 0, [], None
        # The pulls whose copy is verified here, and those whose copy may run.
        self.copies, self.running = set(), set()
        monkeypatch.setattr(step, "_copy", self.copy)
        monkeypatch.setattr(steps, "board", SimpleNamespace(lift=lambda *_: None))

    def happens(self, chance):
        return self.faulty and self.random.random() < chance

    def sleep(self, seconds):
        self.clock += 10_000 if self.happens(0.2) else seconds
        self.turn()

    def copy(self, context, handoff):
        self.turn()
        self.copies.add(handoff.id)
        context.journal.record_fetched(handoff.id, Fetched(current="session"), [])

    def apply(self, handoff):
        self.turn()
        self.running.add(handoff.id)
        self.check()

    def pull(self):
        self.count += 1
        spec = HandoffSpec(f"p{self.count}", 0, "agent", "session", "", Group("", ""), [], "")
        self.id = self.journal.begin(Handoff(spec, "ws", "/", phase=Phase.PULLING, pulled=SESSION))[0].id

    def turn(self):
        """Everything that may happen while the worker waits."""
        self.turns += 1
        require(self.turns < 1000, "no end")
        if self.late and (self.happens(0.2) or not self.faulty):
            with suppress(Failure):
                self.far.serve(self.random.choice(self.late) if self.faulty else self.late.pop(), False)
        if self.happens(0.1):
            with suppress(Failure):
                self.fault()
        self.check()
        if self.driver and not self.happens(0.6):
            self.driver.cancel_if_overtaken()
            deadlines.current().check()

    def fault(self):
        match self.random.randrange(6):
            case 0 | 1:
                self.journal.move(self.id, self.random.choice([Event.CANCEL, Event.FORCE]))
            case 2:
                self.journal.begin_return(self.id)
            case 3:
                pulls.cancel(self.id, force=False)
            case _:
                raise Crash

    def check(self):
        error = self.journal.get(self.id).error
        require(error is None or error.code != "internal_error", error)
        require(len(self.running) + self.far.may_run <= 1, "two owners")
        require(self.running <= self.copies, "a session without its work")

    def work(self):
        context = Context(self)
        table = steps.table(context) | {Phase.APPLYING: self.apply}
        self.driver = driver.Driver(context, table, lambda: self.clock)
        with suppress(Crash):
            require(not self.driver.drive(), "stuck")
            context.hang_up()
            with suppress(Failure):
                context.link()
            self.turn()
        self.driver = None

    def run(self):
        for _ in range(self.random.randrange(1, 4)):
            self.pull()
            self.work()
        self.faulty = False
        while self.late or self.journal.get(self.id).phase not in AT_REST or self.journal.with_pending():
            self.work()
        require(len(self.running) + self.far.may_run == 1, "no owner")
        return status.state(self.journal.get(self.id))


def test_one_owner_at_most_and_one_in_the_end(home, monkeypatch):
    assert {World(seed, monkeypatch).run() for seed in range(RUNS)} == {"returned", "cancelled", "failed"}


@pytest.mark.parametrize(
    ("table", "row", "column", "broken", "caught"),
    [
        (states.LAPTOP, Phase.PULLING, Event.ERROR, Move(Phase.ENDED), "no owner"),
        (states.LAPTOP, Phase.PULLING, Event.FORCE, Move(Phase.APPLYING), "two owners|without its work"),
        (states.PULL, PullStage.KEPT, PullAct.FENCE, PullStage.FENCED, "no owner"),
    ],
)
def test_a_broken_rule_is_caught(home, monkeypatch, table, row, column, broken, caught):
    monkeypatch.setitem(table, row, table[row] | {column: broken})
    with pytest.raises(Broken, match=caught):
        for seed in range(RUNS):
            World(seed, monkeypatch).run()


def test_a_session_that_has_moved_is_freed_on_the_workstation_only_by_force(home, monkeypatch):
    far = Workstation(monkeypatch)
    far.serve(messages.FenceOwn("p1", SESSION, "laptop", False, 0), False)
    far.serve(messages.Release("p1"), False)
    with pytest.raises(Failure, match="has moved to laptop"):
        pulls.cancel("p1", force=False)
    assert not far.may_run
    pulls.cancel("p1", force=True)
    assert far.may_run
