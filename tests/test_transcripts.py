import json
import random
from pathlib import Path

import pytest

from handoff.adapters import registry
from handoff.adapters.base.agent import EMPTY_REPLY
from handoff.adapters.claude.history import project_key
from handoff.adapters.support import json_lines as row_files
from handoff.adapters.support import transcripts
from handoff.adapters.support.transcripts import Entry, EntryKind
from handoff.core.session import Profile
from handoff.system import files

THREAD, SEGMENT, BASE = (f"01a2cae4-ea38-77d1-a624-00000000000{n}" for n in (1, 2, 3))


def write_rows(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("seed", range(10))
def test_reading_backwards_gives_the_same_rows(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(row_files, "_BLOCK", generator.randrange(1, 60))
    rows = [{"n": n, "text": "\u2028é" * generator.randrange(30)} for n in range(20)]
    path = write_rows(tmp_path / "t.jsonl", *rows[:5])
    mark = path.stat().st_size
    write_rows(path, *rows)
    assert list(row_files.rows_backwards(path)) == rows[::-1]
    assert list(row_files.rows_backwards(path, mark)) == rows[:4:-1]


def test_a_project_key_is_made_as_claude_code_makes_it():
    assert project_key(Path("/a b/é😀.x")) == "-a-b-----x"
    assert len(project_key(Path("/" + "x" * 300)).rpartition("-")[0]) == 200


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("claude", {"type": "assistant", "message": {"model": "<synthetic>", "content": "No response requested."}}),
        (
            "claude",
            {"type": "assistant", "isApiErrorMessage": True, "message": {"model": "<synthetic>", "content": "401"}},
        ),
        ("pi", {"message": {"role": "assistant", "stopReason": "error", "content": [{"text": "half"}]}}),
        ("claude", {"type": "assistant", "message": {"model": "m", "content": [{"type": "thinking"}]}}),
        ("pi", {"message": {"role": "assistant", "stopReason": "aborted", "content": [{"text": "half"}]}}),
        ("codex", {"type": "event_msg", "payload": {"type": "task_complete"}}),
        (
            "codex",
            {"type": "response_item", "payload": {"type": "message", "role": "user", "content": [{"text": "x"}]}},
        ),
    ],
)
def test_what_only_looks_like_an_answer_is_none(home, name, row):
    assert not {entry.kind for entry in registry.agent(name).history.read_row(row)} & {EntryKind.TEXT, EntryKind.CALL}


@pytest.mark.parametrize(
    ("kinds", "finished", "error"),
    [
        ("TEXT", False, ""),
        ("TEXT STEP_END", False, ""),
        ("CALL", False, ""),
        ("TEXT ERROR TURN_END", False, "ERROR"),
        ("TURN_END", False, EMPTY_REPLY),
        ("TEXT TURN_END", True, ""),
        ("ERROR TEXT CALL STEP_END", True, ""),
    ],
)
def test_only_an_answer_that_came_to_its_end_is_finished(kinds, finished, error):
    answer = transcripts._answer([Entry(EntryKind[name], name) for name in kinds.split()])
    assert (answer.finished, answer.error) == (finished, error)


def test_a_codex_thread_takes_its_segments_and_its_base_and_a_fork_keeps_their_offsets(home):
    day = home / ".codex/sessions/2026/01/02"
    meta = {
        "type": "session_meta",
        "payload": {"id": THREAD, "history_base": {"thread_id": BASE, "end_byte_offset": 60}},
    }
    rollouts = [
        write_rows(day / f"rollout-2026-01-02T00-00-00-{BASE}.jsonl", {"payload": {"id": BASE}}, {"later": 1}),
        write_rows(day / f"rollout-2026-01-02T00-00-01-{THREAD}.jsonl", meta),
        write_rows(day / f"rollout-2026-01-02T00-00-02-{THREAD}_{SEGMENT}.jsonl", meta),
    ]
    with open(rollouts[2], "a") as file:
        file.write('{"half": ')
    codex, export = registry.agent("codex"), home / "export"
    codex.transfer.export(THREAD, export)
    assert sorted(path.name for path in export.iterdir()) == [path.name for path in rollouts]
    assert (export / rollouts[2].name).read_bytes() == rollouts[1].read_bytes()
    assert "later" not in (export / rollouts[0].name).read_text()
    twin = codex.transfer.receive(export, THREAD, home, fork=True)
    forked = codex.history.history_files(twin)
    assert set(forked.values()) & set(rollouts) == {rollouts[0]}
    assert [forked[path.name.replace(THREAD, twin)].stat().st_size for path in rollouts[1:2]] == [
        rollouts[1].stat().st_size
    ]


def test_a_base_that_is_open_as_a_thread_of_its_own_is_not_replaced(home):
    day = home / ".codex/sessions/2026/01/02"
    base = write_rows(day / f"rollout-2026-01-02T00-00-00-{BASE}.jsonl", {"payload": {"id": BASE}})
    write_rows(
        day / f"rollout-2026-01-02T00-00-01-{THREAD}.jsonl",
        {"payload": {"history_base": {"thread_id": BASE, "end_byte_offset": 60}}},
    )
    codex, inode = registry.agent("codex"), base.stat().st_ino
    codex.transfer.export(THREAD, home / "export")
    files.claim(write_rows(home / f".codex/thread-writer-locks/{BASE}.lock"))
    codex.transfer.receive(home / "export", THREAD, home)
    assert base.stat().st_ino == inode


def test_codex_settings_that_changed_after_the_last_turn_count(home):
    context = {"model": "a", "approval_policy": "never", "sandbox_policy": {"type": "danger-full-access"}}
    changed = {"model": "b", "approval_policy": "on-request", "permission_profile": {"type": "managed"}}
    rows = [{"type": "turn_context", "payload": context}, {"payload": {"thread_settings": changed}}]
    write_rows(home / f".codex/sessions/2026/01/02/rollout-2026-01-02T00-00-01-{THREAD}.jsonl", *rows)
    found = registry.agent("codex").history.context(THREAD)
    assert (found["model"], found["approval_policy"], found["sandbox_policy"]) == (
        "b",
        "on-request",
        {"type": "read-only"},
    )


def test_a_rule_that_names_a_checkout_moves_with_it():
    profile = Profile(options={"rules": json.dumps(["Read(~/app/keys/**)", "Edit(//u/app)", "Read(~/apple)"])})
    moved = profile.with_paths({"~/app": "~/w/app", "/u/app": "~/w/app", "//u/app": "~/w/app"})
    assert json.loads(moved.options["rules"]) == ["Read(~/w/app/keys/**)", "Edit(~/w/app)", "Read(~/apple)"]
