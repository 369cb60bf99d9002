"""The worker's steps that need no workstation: when a standby sends, and whose history the laptop ends up with."""

import json
from itertools import pairwise
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.records import HandoffSpec, Worktree
from handoff.core.session import Activity, SessionState
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import history, steps
from handoff.laptop.standby import schedule
from handoff.shipment.apply import Outcome
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


def begun(home, session="s"):
    spec = HandoffSpec("k3f9x2", 0, "pi", session, "", Group("a", "b"), [Worktree("build", str(home), "r")], "r")
    journal = LaptopJournal.open()
    return StepContext(journal, journal.begin(Handoff(spec, "ws", str(home)))[0].id, [])


@pytest.mark.parametrize(
    ("activity", "turn_every", "size", "least_gap", "most_gap"),
    [
        (Activity.IDLE, 1000, 0, 20, 22),
        (Activity.IDLE, 5, 0, 5, 5),
        (Activity.RUNNING_TOOL, 1, 0, 15, 17),
        (Activity.IDLE, 5, 5_000_000, 100, 102),
    ],
)
def test_a_standby_sends_after_a_turn_seldom_during_one_and_at_a_limited_rate(
    home, monkeypatch, activity, turn_every, size, least_gap, most_gap
):
    context, clock, sent = begun(home), SimpleNamespace(now=0), []
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(schedule, "_cpu_seconds", lambda: 0)
    monkeypatch.setattr(schedule.Standby, "_follow_branch", lambda *_: None)
    monkeypatch.setattr(context.agent.history, "mark", lambda _: clock.now // turn_every)
    monkeypatch.setattr(context.agent.sessions, "state", lambda _: SessionState(activity))
    outbound = SimpleNamespace(is_prepared=lambda: bool(sent), make_ready=lambda _: None)
    outbound.catch_up = lambda *_, **__: sent.append(clock.now) or size
    keeper, handoff = schedule.Standby(context, outbound), context.handoff()
    for clock.now in range(300):
        keeper._step(handoff)
    gaps = [later - earlier for earlier, later in pairwise(sent[1:])]
    assert least_gap <= min(gaps) <= max(gaps) <= most_gap


def say(agent, session, role, text):
    row = {
        "type": "message",
        "message": {"role": role, "stopReason": "stop", "content": [{"type": "text", "text": text}]},
    }
    with open(agent.history.require_transcript(session), "a") as rows:
        rows.write(json.dumps(row) + "\n")


@pytest.mark.parametrize("meanwhile", [[], ["user"], ["user", "assistant"]])
def test_a_returning_history_never_replaces_what_the_laptop_gained(home, monkeypatch, meanwhile):
    agent = registry.agent("pi")
    context = begun(home, session := agent.transfer.create(home, ""))
    say(agent, session, "user", "evening")
    with context.journal.edit(context.id) as record:
        record.mark = agent.history.mark(session)
    board.fence("pi", session, context.id, "away")
    path = agent.history.require_transcript(session)
    evening = path.read_text()
    say(agent, session, "user", "night")
    history.export(agent, session, context.folder / "history")
    path.write_text(evening)
    for role in meanwhile:
        say(agent, session, role, "meanwhile")
    monkeypatch.setattr(steps, "apply_work", lambda *_: Outcome())
    monkeypatch.setattr(history, "_note", lambda *_, **__: {})

    # The second time is a worker that was revived.
    for _ in range(2):
        steps.Inbound(context).apply(context.handoff())
    result, fence = context.handoff().result, board.read(board.FENCES, "pi", session)
    assert agent.history.typed(result.session, 0) == ["evening", "night"]
    if "assistant" in meanwhile:
        assert fence["successor"] == result.session != session and "meanwhile" in path.read_text()
    else:
        assert fence is None and result.session == session
    assert [each.read_text() for each in dirs.kept(context.id).glob("history/*.txt")] == ["meanwhile\n"][
        : len(meanwhile)
    ]
