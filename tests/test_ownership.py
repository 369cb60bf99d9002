"""A seeded model of both machines around the real state table and both real journals.

Requests and replies are lost, repeated and late; workers and launchers crash; the user cancels, starts and comes back.
"""

import copy
import random

import pytest

from handoff.core import states, status
from handoff.core.errors import Failure, Notice
from handoff.core.groups import Group
from handoff.core.records import Handoff, HandoffSpec, Report
from handoff.core.states import AT_REST, MAY_RUN, OVER, Act, Event, Move, Pending, Phase, Stage
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal

TROUBLE = Notice("model_auth", "no", "no")
RUNS = 2000


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.journal, self.journal = LaptopJournal(None), WorkstationJournal(None)
        self.id, self.count = None, 0
        self.fenced = False
        self.forced = set()
        # What is really so on the workstation, by handoff.
        self.files, self.running, self.prompts, self.answered = {}, set(), {}, set()
        self.requests, self.replies = [], []
        # The worker's memory, which a crash loses.
        self.question, self.shipments = None, 0

    # The user

    def start(self):
        self.count += 1
        spec = HandoffSpec(f"h{self.count}", 0, "agent", "session", "", Group("", ""), [], "")
        self.id = self.journal.begin(Handoff(spec, "ws", "/"))[0].id

    def command(self, event):
        before = self.journal.get(self.id)
        if self.journal.move(self.id, event).phase is not before.phase and event is Event.FORCE:
            self.forced.add(self.id)

    # The laptop's worker

    def ask(self, handoff, kind, argument=None):
        with self.journal.edit(handoff.id) as record:
            record.contacted = True
        self.question = (handoff.id, kind, argument, self.random.random())
        self.requests.append((self.question, handoff))

    def work(self):
        handoff = self.journal.get(self.id)
        phase = handoff.phase
        if phase is Phase.FENCING:
            self.fenced = True
            self.journal.move(self.id, Event.DONE, handoff)
        elif phase in (Phase.UNDOING, Phase.APPLYING):
            self.fenced = False
            self.journal.move(self.id, Event.DONE, handoff)
        elif with_pending := self.journal.with_pending():
            self.ask(with_pending[0], "owed revoke" if with_pending[0].pending is Pending.REVOKE else "owed resume")
        elif phase is Phase.SENDING:
            self.shipments += 1
            self.ask(handoff, "unpack", self.shipments)
        elif phase not in OVER:
            kinds = {
                Phase.PREPARING: "admit",
                Phase.STARTING: "launch",
                Phase.RUNNING: "observe",
                Phase.FETCHING: "pause",
            }
            self.ask(handoff, kinds.get(phase, "gather" if phase is Phase.RESCUING else "revoke"))

    def hear(self, question, seen, answer):
        if question != self.question:
            return
        (id, kind, argument, _), self.question = question, None
        if kind.startswith("owed"):
            self.journal.settle(seen)
        elif isinstance(answer, Failure) or (kind == "launch" and status.refusal(answer)):
            self.journal.move(id, Event.ERROR, seen, TROUBLE)
        else:
            with self.journal.edit(id) as record:
                if (record.phase, record.attempt) == (seen.phase, seen.attempt):
                    record.shipment = argument or record.shipment
                    record.report = answer or record.report
            if kind != "observe" and (kind != "launch" or status.accepted(answer)):
                self.journal.move(id, Event.DONE, seen)

    # The workstation

    def serve(self, question, seen):
        id, kind, argument, _ = question
        if kind == "admit":
            self.journal.admit(copy.deepcopy(seen.spec))
        elif kind == "unpack":
            self.journal.begin_writing(id, argument)
            self.files[id] = None
            if self.faulty and self.random.random() < 0.2:
                raise Failure.of(TROUBLE)
            self.files[id] = argument
            self.journal.finish_writing(id, argument, final=True)
        elif kind == "launch":
            self.journal.grant(id, seen.shipment, "go")
            if self.journal.get(id).stage is Stage.LAUNCHED and id not in self.running:
                self.journal.revoke(id, TROUBLE)
        elif kind.endswith("revoke"):
            self.journal.revoke(id)
            self.running.discard(id)
        elif kind == "pause" and self.journal.get(id).stage is not Stage.CLOSED:
            self.journal.pause(id, seen.attempt)
        elif kind == "owed resume":
            self.journal.resume(id, seen.attempt)
        if kind in ("launch", "observe"):
            report = Report(self.journal.get(id).stage, id in self.running, outlived_login=True)
            if status.accepted(report):
                assert id in self.answered and self.files[id] == seen.shipment, "a false safe_to_close"
            return report

    def deliver_request(self):
        question, seen = self.take(self.requests)
        try:
            answer = self.serve(question, seen)
        except Failure as failure:
            answer = failure
        self.replies.append((question, seen, answer))

    def take(self, flying):
        if not self.faulty:
            return flying.pop(0)
        # Mostly the newest, so that runs get far. Often it stays in flight, to come again much later.
        at = -1 if self.random.random() < 0.75 else self.random.randrange(len(flying))
        return flying[at] if self.random.random() < 0.3 else flying.pop(at)

    def launcher(self):
        for record in self.journal.all():
            if record.id in self.running:
                self.answered.add(record.id)
                self.journal.advance(record.id, Act.ACCEPT)
            elif self.journal.advance(record.id, Act.LAUNCH):
                self.running.add(record.id)
                self.prompts[record.id] = self.prompts.get(record.id, 0) + 1

    # The run

    def fault(self):
        match self.random.randrange(9):
            case 0:
                self.running.clear()
            case 1:
                self.journal.move(self.id, Event.ERROR, error=TROUBLE)
            case 2:
                self.command(Event.CANCEL)
            case 3 if self.random.random() < 0.3:
                self.command(Event.FORCE)
            case 4 | 5:
                self.command(Event.BACK)
            case 6:
                self.start()
            case _:
                self.question = None

    def check(self):
        handoff = self.journal.get(self.id)
        there = [id for id in self.running if self.journal.get(id).stage in MAY_RUN]
        assert len(there) <= 1, "two owners"
        assert self.fenced or not set(there) - self.forced, "two owners"
        assert all(count == 1 for count in self.prompts.values()), "a second prompt"
        if status.safe_to_close(status.View(handoff)):
            assert self.fenced and handoff.id in self.answered, "a false safe_to_close"

    def round(self):
        steps = [self.work, self.launcher]
        steps += [
            lambda: self.requests and self.deliver_request(),
            lambda: self.replies and self.hear(*self.take(self.replies)),
        ]
        for step in steps:
            if not self.faulty or self.random.random() < 0.85:
                step()
                self.check()
            if self.faulty and self.random.random() < 0.07:
                self.fault()
                self.check()

    def run(self):
        self.faulty = True
        self.start()
        for _ in range(self.random.randrange(4, 20)):
            self.round()
        self.faulty = False
        while self.requests:
            self.deliver_request()
            self.launcher()
            self.check()
        self.replies.clear()
        for _ in range(30):
            handoff = self.journal.get(self.id)
            if handoff.phase in AT_REST and not self.journal.with_pending():
                break
            self.round()
        else:
            raise AssertionError("no end")
        assert self.fenced == (handoff.phase is Phase.RUNNING), "a fence that does not fit the end"
        assert self.running <= ({self.id} if handoff.phase is Phase.RUNNING else set()), "an agent left running"
        assert handoff.phase is not Phase.RUNNING or self.journal.get(self.id).stage is Stage.ACCEPTED, "left paused"
        return status.state(handoff)


@pytest.mark.parametrize("part", range(4))
def test_one_owner_one_prompt_no_false_verdict_and_an_end(part):
    ends = {World(seed).run() for seed in range(part, RUNS, 4)}
    assert ends == {"running", "returned", "cancelled", "failed"}


@pytest.mark.parametrize(
    ("table", "row", "column", "broken", "caught"),
    [
        (states.LAPTOP, Phase.STARTING, Event.CANCEL, Move(Phase.UNDOING, Pending.REVOKE), "two owners"),
        (states.WORKSTATION, Stage.CLOSED, Act.GRANT, Stage.GRANTED, "two owners|a second prompt"),
        (states.WORKSTATION, Stage.LAUNCHED, Act.LAUNCH, Stage.LAUNCHED, "a second prompt"),
        (states.WORKSTATION, Stage.GRANTED, Act.LAUNCH, Stage.ACCEPTED, "a false safe_to_close"),
        (states.LAPTOP, Phase.FETCHING, Event.ERROR, Move(Phase.RUNNING), "left paused"),
    ],
)
def test_a_broken_rule_is_caught(monkeypatch, table, row, column, broken, caught):
    monkeypatch.setitem(table, row, table[row] | {column: broken})
    with pytest.raises(AssertionError, match=caught):
        for seed in range(RUNS):
            World(seed).run()


def test_a_revoke_for_an_unknown_id_leaves_a_tombstone():
    journal = WorkstationJournal(None)
    journal.revoke("late")
    with pytest.raises(Failure):
        journal.admit(HandoffSpec("late", 1, "agent", "session", "", Group("", ""), [], ""))
