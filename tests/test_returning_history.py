"""Whose history the laptop ends up with."""

import json

import pytest

from handoff.adapters import registry
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.records import HandoffSpec, Worktree
from handoff.laptop.inbound import apply, history
from handoff.shipment.apply import Outcome
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs
from tests.records import context_of, editing


def begun(home, session="s"):
    spec = HandoffSpec("k3f9x2", 0, "pi", session, "", Group("a", "b"), [Worktree("build", str(home), "r")], "r")
    journal = LaptopJournal.open()
    return context_of(journal, journal.begin(Handoff(spec, "ws", str(home)))[0].id)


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
    with editing(context.journal, context.id) as record:
        record.sent.mark = agent.history.mark(session)
    board.fence("pi", session, context.id, "away")
    path = agent.history.require_transcript(session)
    evening = path.read_text()
    say(agent, session, "user", "night")
    history.export(agent, session, context.folder / "history")
    path.write_text(evening)
    for role in meanwhile:
        say(agent, session, role, "meanwhile")
    monkeypatch.setattr(apply, "apply_work", lambda *_: Outcome())
    monkeypatch.setattr(history, "_note", lambda *_, **__: {})

    # The second time is a worker that was revived.
    for _ in range(2):
        apply.apply(context, context.handoff())
    result, fence = context.handoff().back.result, board.read(board.FENCES, "pi", session)
    assert agent.history.typed(result.session, 0) == ["evening", "night"]
    if "assistant" in meanwhile:
        assert fence["successor"] == result.session != session and "meanwhile" in path.read_text()
    else:
        assert fence is None and result.session == session
    assert [each.read_text() for each in dirs.kept(context.id).glob("history/*.txt")] == ["meanwhile\n"][
        : len(meanwhile)
    ]
