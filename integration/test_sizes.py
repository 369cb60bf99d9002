"""Large things work, and a large file costs no memory."""

import json
import os
import sqlite3
from pathlib import Path

import pytest

from integration.lab.memory import PeakMemory
from tests.repos import assert_same

pytestmark = pytest.mark.timeout(1500)


@pytest.mark.parametrize("megabytes", [300, pytest.param(1000, marks=pytest.mark.whole)])
def test_a_large_file_goes_out_and_comes_back(lab, megabytes):
    lab.set_up("claude")
    repo = lab.repo()
    with open(repo / "large", "wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1_000_000))
    session = lab.closed_session("claude", repo, "hello")
    with PeakMemory(lab) as memory:
        status = lab.start(session)
        assert_same(repo, Path(status["cwd"]))
        with open(Path(status["cwd"], "large"), "ab") as file:
            file.write(b"night")
        lab.laptop.handoff("back")
    assert_same(Path(status["cwd"]), repo)
    print(memory.megabytes)
    assert {"worker", "endpoint"} <= memory.megabytes.keys() and max(memory.megabytes.values()) < 200


@pytest.mark.whole
def test_200_000_files(lab):
    lab.set_up("claude")
    repo = lab.repo(files={f"{n // 1000}/{n}": f"{n}\n" for n in range(200_000)})
    (repo / "0/0").write_text("edited\n")
    status = lab.start(lab.closed_session("claude", repo, "hello"))
    assert_same(repo, Path(status["cwd"]))
    Path(status["cwd"], "0/1").write_text("night\n")
    lab.laptop.handoff("back")
    assert (repo / "0/1").read_text() == "night\n"


@pytest.mark.parametrize("records", [1, pytest.param(15, marks=pytest.mark.whole)])
def test_a_transcript_with_records_of_10_mb(lab, records):
    lab.set_up("claude")
    session = lab.closed_session("claude", lab.repo())
    (transcript,) = lab.laptop.home.glob(".claude/projects/*/*.jsonl")
    with open(transcript, "a") as file:
        for _ in range(records):
            file.write(
                json.dumps({"type": "note", "text": "\u2028" + os.urandom(5_000_000).hex()}, ensure_ascii=False) + "\n"
            )
    lab.start(session)
    (arrived,) = lab.workstation.home.glob(".claude/projects/*/*.jsonl")
    assert arrived.read_bytes().startswith(transcript.read_bytes())


@pytest.mark.whole
def test_an_opencode_history_of_150_mb(lab):
    lab.set_up("opencode")
    session = lab.closed_session("opencode", lab.repo(), "LOOP 15: echo step")
    with sqlite3.connect(lab.laptop.home / ".local/share/opencode/opencode.db") as db:
        db.execute(
            "UPDATE part SET data = json_set(data, '$.state.output', hex(randomblob(5000000))) "
            "WHERE data LIKE '%\"tool\"%'"
        )
    status = lab.start(session)
    there = sqlite3.connect(lab.workstation.home / f".local/state/handoff/guests/{status['id']}/opencode.db")
    assert there.execute("SELECT total(length(data)) FROM part").fetchone()[0] > 150_000_000
