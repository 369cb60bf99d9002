"""OMP's adapter, with files as the real program writes them."""

import json
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.base.history import EMPTY_REPLY
from handoff.adapters.support.json_lines import append_rows, rows
from handoff.core.errors import Failure
from handoff.store import board
from handoff.system.birth import birth
from integration.lab.support import write
from tests.repos import make_repo
from tests.test_overlay import arrived, plan, verdicts


def test_a_projects_folder_is_named_as_omp_names_it(home):
    folders = [home, home / "code/a:b", Path(tempfile.gettempdir(), "x"), Path("/srv/app")]
    assert list(map(registry.agent("omp").transfer.project_key, folders)) == ["-", "-code-a-b", "-tmp-x", "--srv-app--"]


@pytest.mark.parametrize("draft", ["Sub.md.tmp-0733162a-35a0-40c4-8463-53feca218191", "Sub.md.part"])
def test_a_file_that_is_renamed_during_the_export_travels_under_its_new_name(home, monkeypatch, draft):
    agent = registry.agent("omp")
    id = agent.transfer.create(home, "")
    beside = agent.history.outputs(id)
    write(beside / draft, "the result")
    listed = [agent.history.history_files(id)]
    assert (f"session/{draft}" in listed[0]) == draft.endswith(".part")
    listed[0][f"session/{draft}"] = beside / draft
    (beside / draft).rename(beside / "Sub.md")
    real = agent.history.history_files
    monkeypatch.setattr(agent.history, "history_files", lambda id: listed.pop() if listed else real(id))
    agent.transfer.export(id, home / "export")
    assert [path.name for path in (home / "export/session").iterdir()] == ["Sub.md"]


def test_subagents_output_and_images_follow_a_session_that_is_renamed_and_moved(home):
    laptop, far = registry.agent("omp"), registry.agent("omp", {"PI_CODING_AGENT_DIR": str(home / "far")})
    id = laptop.transfer.create(home / "old", "")
    path, hash = laptop.history.transcript(id), "ab" * 32
    assert len(path.read_bytes().splitlines(keepends=True)[0]) == 256
    write(path.with_suffix("") / "0.bash.log", "output")
    header = {"type": "session", "id": "sub", "cwd": str(home / "old"), "parentSession": str(path)}
    append_rows(path.with_suffix("") / "Sub.jsonl", {"type": "title"}, header, {"data": f"blob:sha256:{hash}"})
    write(home / ".omp/agent/blobs" / hash, "image")

    laptop.transfer.export(id, home / "export")
    twin = far.transfer.receive(home / "export", id, home / "new", fork=True)
    moved = far.history.transcript(twin)
    assert far.sessions.find(twin).cwd == str(home / "new") and moved.parent.name == "-new"
    assert list(rows(moved.with_suffix("") / "Sub.jsonl"))[1] == header | {
        "cwd": f"{home}/new",
        "parentSession": str(moved),
    }
    assert (moved.with_suffix("") / "0.bash.log").exists() and (home / "far/blobs" / hash).read_text() == "image"
    laptop.transfer.erase(id)
    assert (home / ".omp/agent/blobs" / hash).exists() and not path.with_suffix("").exists()


def test_a_file_from_before_titles_is_found(home):
    write(home / ".omp/agent/sessions/-app/2025_old.jsonl", '{"type":"session","id":"old","cwd":"/app"}\n')
    assert registry.agent("omp").sessions.find("old").cwd == "/app"


def test_settings_as_people_write_them(home):
    repo = make_repo(home / "code/app")
    text = "\ufefftools:\r\n  # approvalMode: write\r\nskills:\r\nextensions:\r\nsecrets: {enabled: true}\r\n"
    write(home / ".omp/agent/config.yml", text + "personality: off\r\n")
    write(home / ".omp/agent/secrets.yml", "- {type: plain, content: x}")
    write(home / ".omp/agent/mcp.json", '{"disabledServers": ["tracker"]}')
    write(repo / ".omp/config.yml", "tools:\n  approval: {eval: deny}\nfetch: {enabled: false}\n")
    found = plan(repo, "omp")
    assert verdicts(found)["setting:secrets.yml"] == "refused"
    assert json.loads((arrived(home, found).folder / "settings.json").read_text()) == {
        "tools": {"approval": {"eval": "deny"}},
        "fetch": {"enabled": False},
        "secrets": {"enabled": True},
        "personality": "off",
        "disabledExtensions": ["mcp:tracker"],
    }
    write(repo / ".omp/config.yml", "tools: [")
    with pytest.raises(Failure, match=r"config\.yml cannot be read"):
        plan(repo, "omp")


@pytest.mark.parametrize(("file", "first"), [("dist/cli.js", "bun"), ("omp-linux-x64", "omp")])
def test_it_is_known_by_its_process_however_it_was_started(home, file, first):
    for path in (file, "bin/bun"):
        write(home / path, "").chmod(0o755)
    (home / "bin/omp").symlink_to(home / file)
    program = registry.agent("omp", {"PATH": str(home / "bin")}).program
    command = program.quick_command()
    assert command[0] == str(home / "bin" / first)
    assert program.runs_sessions(SimpleNamespace(argv=[*command, "--resume", "x"]))
    assert not program.runs_sessions(SimpleNamespace(argv=[*command, "stats"]))


def test_empty_replies_that_omp_has_deleted_still_end_the_wait_for_an_answer(home):
    omp = registry.agent("omp")
    id = omp.transfer.create(home, "")
    record = {"session": id, "pid": os.getpid(), "birth": birth(os.getpid()), "gave_up": True}
    for activity, error in (("active", ""), ("idle", EMPTY_REPLY)):
        board.write(board.SESSIONS, "omp", f"{id}@{os.getpid()}", record | {"activity": activity})
        assert omp.history.answer(id, 0).error == error
