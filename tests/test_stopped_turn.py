"""After a rollback, only a turn that the fence really ended is continued."""

import json

import pytest

from handoff.core import status
from handoff.core.errors import Notice
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff, StandbyInfo, StoppedTurn
from handoff.core.phases import Event, Pending, Phase
from handoff.core.records import HandoffSpec
from handoff.core.session import Activity, SessionState
from handoff.laptop.outbound import stopped_turn
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.transfer import turns
from tests.records import context_of, editing

ID = "k3f9x2"
TEXT = [{"type": "text", "text": "Done."}]
CALL = {"role": "assistant", "stopReason": "toolUse", "content": [{"type": "toolCall", "name": "bash"}]}
FINAL = {"role": "assistant", "stopReason": "stop", "content": TEXT}
ABORTED = {"role": "assistant", "stopReason": "aborted", "content": TEXT}
REFUSAL = {"role": "toolResult", "content": [{"type": "text", "text": f"{status.FENCE_OPENING} ws."}]}


class Rollback:
    """A Pi session that was at work when the fence was set."""

    def __init__(self, home, monkeypatch, since_the_fence, activity=Activity.IDLE, tool_interrupted=False, **fields):
        monkeypatch.setattr(turns, "SETTLE_SECONDS", 0)
        monkeypatch.setattr(turns, "PROMPT_SECONDS", 0)
        self._path = home / ".pi/agent/sessions/x/t_s.jsonl"
        self._path.parent.mkdir(parents=True)
        self._append(FINAL, {"role": "user", "content": TEXT})
        spec = HandoffSpec(ID, 1, "pi", "s", "", Group("", ""), [], "")
        handoff = Handoff(
            spec,
            "ws",
            "/app",
            phase=Phase.UNDOING,
            turn=StoppedTurn(self._path.stat().st_size, tool_interrupted),
            **fields,
        )
        self._append(*since_the_fence)
        self.journal = LaptopJournal.open()
        self.journal.adopt(handoff)
        self.context, self.prompts = context_of(self.journal, ID), 0
        monkeypatch.setattr(self.context.agent.sessions, "state", lambda _: SessionState(activity))

    def _append(self, *messages):
        with open(self._path, "a") as file:
            file.writelines(json.dumps({"message": each}, separators=(",", ":")) + "\n" for each in messages)

    def take_prompt(self, *_):
        self.prompts += 1
        self._append(FINAL)
        return True

    def run(self):
        """Twice, as a worker that was revived would."""
        for _ in range(2):
            stopped_turn.go_on(self.context, self.context.handoff())
        return [warning.code for warning in self.context.handoff().warnings]


@pytest.mark.parametrize(
    ("since_the_fence", "activity", "resumed"),
    [
        ([], Activity.IDLE, True),
        ([CALL], Activity.IDLE, True),
        ([CALL, ABORTED], Activity.IDLE, True),
        ([CALL, REFUSAL, FINAL], Activity.IDLE, True),
        ([CALL, FINAL], Activity.IDLE, False),
        ([CALL], Activity.RUNNING_TOOL, False),
    ],
)
def test_a_turn_goes_on_once_unless_it_finished_or_still_runs(home, monkeypatch, since_the_fence, activity, resumed):
    rollback = Rollback(home, monkeypatch, since_the_fence, activity)
    monkeypatch.setattr(rollback.context.agent.sessions, "prompt", rollback.take_prompt)
    assert (rollback.run(), rollback.prompts) == ((["turn_resumed"], 1) if resumed else ([], 0))


def test_an_answer_to_a_tool_that_was_interrupted_does_not_finish_the_turn(home, monkeypatch):
    assert Rollback(home, monkeypatch, [CALL, FINAL], tool_interrupted=True).run() == ["turn_stopped"]


def test_a_prompt_that_no_bridge_takes_is_withdrawn_and_the_user_told(home, monkeypatch):
    assert Rollback(home, monkeypatch, [CALL]).run() == ["turn_stopped"]
    assert board.names(board.SIGNALS, "pi") == []


def test_a_session_whose_process_has_ended_gets_the_command_that_resumes_it(home, monkeypatch):
    rollback = Rollback(home, monkeypatch, [CALL], Activity.EXITED)
    assert rollback.run() == ["turn_stopped"]
    assert "cd /app && pi --session s" in rollback.context.handoff().warnings[0].hint


def test_no_prompt_is_given_while_the_workstation_may_still_run_the_session(home, monkeypatch):
    rollback = Rollback(home, monkeypatch, [CALL], granted=True, pending=Pending.REVOKE)
    monkeypatch.setattr(rollback.context.agent.sessions, "prompt", rollback.take_prompt)
    assert (rollback.run(), rollback.prompts) == (["turn_stopped"], 0)


def test_a_start_that_begins_afresh_leaves_the_turn_to_the_second_handoff(home, monkeypatch):
    rollback = Rollback(
        home, monkeypatch, [CALL], standby=StandbyInfo(fallback="second"), error=Notice("git_failed", "", "")
    )
    assert rollback.run() == []
    first = rollback.journal.move(ID, Event.DONE)
    assert rollback.journal.get("second").turn.mark == first.turn.mark > 0


def test_a_cancel_after_the_verdict_continues_nothing(home, monkeypatch):
    rollback = Rollback(home, monkeypatch, [CALL])
    with editing(rollback.journal, ID) as record:
        record.phase = Phase.STARTING
    for event in (Event.DONE, Event.CANCEL, Event.DONE):
        rollback.journal.move(ID, event)
    assert rollback.run() == []
