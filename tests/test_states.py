"""The rules of a move, and what a journal keeps of a newer build's records."""

import copy
import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from handoff.core import codec, states
from handoff.core.conversation import Prompt
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff, RefusedLimit, StandbyInfo
from handoff.core.phases import Act, Event, Phase, Stage
from handoff.core.records import Worktree
from handoff.core.workstation_record import SetupRun, Stopped, UsageLimit, WorkstationRecord
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs
from tests.records import bare_spec

STUCK = Notice("checkout_busy", "", "")


@pytest.mark.parametrize("phase", Phase)
def test_on_the_laptop_a_move_is_listed_or_raises_and_changes_nothing(phase):
    for event in Event:
        handoff = Handoff(bare_spec(), "ws", "/", phase=phase, obstacle=STUCK)
        before = copy.deepcopy(handoff)
        if event in states.LAPTOP[phase]:
            states.advance(handoff, event, 0)
            assert handoff.phase is states.LAPTOP[phase][event].to
        elif phase in states.REPEATED.get(event, ()):
            states.advance(handoff, event, 0)
            assert handoff == before
        else:
            with pytest.raises(states.IllegalMove):
                states.advance(handoff, event, 0)
            assert handoff == before


def test_on_the_workstation_a_move_that_is_not_listed_raises():
    unlisted = [(stage, act) for stage, act in itertools.product(Stage, Act) if act not in states.WORKSTATION[stage]]
    assert (Stage.CLOSED, Act.GRANT) in unlisted
    for stage, act in unlisted:
        with pytest.raises(states.IllegalMove):
            states.apply(WorkstationRecord("a", stage), act)


@pytest.mark.parametrize(
    ("code", "granted", "begins_afresh"),
    [
        ("git_failed", False, True),
        ("unreachable", False, False),
        ("model_auth", True, True),
        ("no_answer", True, False),
    ],
)
def test_a_prepared_handoff_is_begun_afresh_only_if_that_could_help(code, granted, begins_afresh):
    failed = Handoff(bare_spec(), "ws", "/", granted=granted, error=Notice(code, "", ""))
    failed.standby = StandbyInfo(prepared=True, fallback="second")
    assert states.will_begin_afresh(failed) == begins_afresh


def test_typed_fields_keep_the_form_that_released_launchers_read():
    stored = {"id": "a", "limit": [5.0, 9.0, 70], "stopped": "turn", "set_up": {"app": "!d1", "lib": "d2"}}
    record = codec.load(WorkstationRecord, stored)
    assert record.night.last_limit == UsageLimit(at=5.0, resets=9.0, mark=70)
    assert record.back.stopped is Stopped.TURN
    assert record.setup.last_runs == {"app": SetupRun("d1", succeeded=False), "lib": SetupRun("d2", succeeded=True)}
    assert stored.items() <= json.loads(json.dumps(codec.dump(record))).items()
    assert codec.load(WorkstationRecord, {"id": "a", "limit": []}).night.last_limit is None
    assert codec.load(RefusedLimit, ["hook", "d3", "a.sh:1"]) == RefusedLimit("hook", "d3", ["a.sh:1"])


def stored_record(id, change=lambda _: None):
    """Return a record as it is stored, after a change such as a newer build might make."""
    with closing(sqlite3.connect(dirs.state() / "workstation.db")) as database, database:
        data = json.loads(database.execute("SELECT data FROM records WHERE id = ?", [id]).fetchone()[0])
        change(data)
        database.execute("UPDATE records SET data = ? WHERE id = ?", [json.dumps(data), id])
    return data


def test_fields_of_a_newer_build_survive_a_rewrite_at_any_depth(home):
    journal, spec = WorkstationJournal.open(), bare_spec("a")
    spec.worktrees = [Worktree("build", "/app", "app")]
    journal.admit(spec)
    journal.queue_prompt("a", Prompt("p1", "later"))
    journal.record_process("a", 7, "born")

    def parts(data):
        prompt = next(each for each in data["outbox"] if each["id"] == "p1")
        return data, data["visit"], data["visit"]["profile"], data["visit"]["worktrees"][0], prompt

    stored_record("a", lambda data: [part.update(newer=1) for part in parts(data)])
    journal.queue_prompt("a", Prompt("p0", "first"), first=True)
    journal.update_prompt("a", Prompt("p1", "later", behind="a turn"))
    journal.record_agent_ended("a")
    data = stored_record("a")
    assert [part.get("newer") for part in parts(data)] == [1] * 5
    assert "newer" not in data["outbox"][0]
    assert data["processes"] == {}


def test_a_stage_of_a_newer_build_stops_no_other_session_and_is_not_taken_for_over(home):
    journal = WorkstationJournal.open()
    journal.admit(bare_spec("a"))
    dirs.hosted("a")
    stored_record("a", lambda data: data.update(stage="newer"))
    assert WorkstationJournal.open().any_open()
    assert journal.any_arriving()
    with pytest.raises(Failure) as refusal:
        journal.all()
    assert refusal.value.notice.code == "format_too_new"
