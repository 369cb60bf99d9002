"""Copilot CLI's adapter, with rows as the real program writes them."""

import json
import os
import time

import pytest

from handoff.adapters import registry
from handoff.adapters.copilot import current_turn, discovery
from handoff.adapters.copilot import handoff_home as own_home
from handoff.adapters.copilot.hooks import CopilotDialect
from handoff.adapters.support.json_lines import append_rows
from handoff.adapters.support.transcripts import timestamp
from handoff.core.errors import Failure
from handoff.store import board
from integration.lab.support import write
from tests.repos import make_repo
from tests.test_overlay import TOKEN, plan, verdicts

ID = "11111111-2222-4333-8444-555555555555"
CALL = {"toolCallId": "c", "toolName": "bash", "arguments": {"command": "make"}}
REQUEST = {"requestId": "abcdef12", "permissionRequest": {"kind": "shell", "fullCommandText": "make"}}
PROMPTED = [("user.message", {"content": "go"}), ("assistant.turn_start", {})]
CALLING = [*PROMPTED, ("assistant.message", {"toolRequests": [{"name": "bash"}]}), ("tool.execution_start", CALL)]
SUBAGENT = [("assistant.turn_start", {}, "sub"), ("hook.start", {}), ("assistant.turn_end", {}, "sub")] * 200


def session(home, *events, id=ID):
    folder = home / ".copilot/session-state" / id
    write(folder / "workspace.yaml", f"id: {id}\ncwd: /old\nname: |-\n  Two lines\n  cwd: not this\n")
    write(folder / f"inuse.{os.getpid()}.lock", "")
    rows = [("session.start", {"sessionId": id}), *events]
    fields = [dict(zip(("type", "data", "agentId"), row, strict=False)) for row in rows]
    append_rows(folder / "events.jsonl", *(row | {"timestamp": timestamp()} for row in fields))
    return folder


@pytest.mark.parametrize(
    ("events", "activity"),
    [
        (PROMPTED, "active"),
        (CALLING, "running_tool"),
        ([*CALLING, ("permission.requested", REQUEST), *SUBAGENT], "waiting_input"),
        ([*CALLING, ("permission.requested", REQUEST), ("abort", {})], "idle"),
        ([*CALLING, ("tool.execution_complete", CALL), ("assistant.turn_end", {})], "active"),
        ([*PROMPTED, ("assistant.turn_end", {}), ("session.error", {"message": "x"})], "idle"),
        ([*PROMPTED, ("assistant.message", {"content": "done"}), ("assistant.turn_end", {})], "idle"),
        ([*PROMPTED, ("assistant.turn_end", {}), ("tool.execution_start", CALL, "sub")], "running_tool"),
        ([*CALLING, ("session.resume", {})], "idle"),
    ],
)
def test_what_a_session_is_doing(home, events, activity):
    session(home, *events)
    assert registry.agent("copilot").sessions.state(ID).activity == activity


def test_a_lock_from_before_a_process_began_is_not_its_own(home):
    os.utime(session(home, *CALLING) / f"inuse.{os.getpid()}.lock", (0, time.time() - 10**8))
    assert not registry.agent("copilot").sessions.state(ID).live


def test_a_subagents_answer_and_an_empty_one_are_no_acceptance(home):
    session(home, *PROMPTED, ("assistant.message", {"content": "x"}, "sub"), ("assistant.message", {"content": ""}))
    assert not registry.agent("copilot").history.answer(ID, 0).answered


def test_a_session_arrives_whole_in_its_new_folder_without_its_locks(home):
    agent, cwd = registry.agent("copilot"), home / "it's: #1 é"
    write(session(home, *PROMPTED) / "files/paste.txt", "pasted")
    agent.transfer.export(ID, home / "export")
    twin = agent.sessions.find(agent.transfer.receive(home / "export", ID, cwd, fork=True))
    assert (twin.cwd, twin.title, twin.state.live) == (str(cwd), "Two lines\ncwd: not this", False)
    assert agent.history.history_files(twin.id).keys() == {"events.jsonl", "workspace.yaml", "files/paste.txt"}
    assert agent.history.last(twin.id, "session.start") == {"sessionId": twin.id} != {"sessionId": ID}


def test_a_subagents_subagent_belongs_to_the_session(home):
    session(home, ("subagent.started", {}, "sub"))
    session(home, id="other")
    assert CopilotDialect({"sessionId": "inner", "parent_agent_id": "sub"}).session == ID


def test_a_hook_that_may_be_switched_off_a_secret_in_a_rule_and_an_untrusted_folder_are_refused(home, monkeypatch):
    # As a release that cannot say which hooks are off.
    monkeypatch.setattr(discovery, "discover", lambda *_: None)
    repo = make_repo(home / "code/app")
    write(repo / ".github/hooks/theirs.json", "{}")
    write(
        home / ".copilot/settings.json",
        '// mine\n{"disabledHooks": ["1234"], "hooks": {"preToolUse": [{"bash": "true"}]}}',
    )
    launch = {"options": ["-p", "x", "--deny-tool", f"shell(curl {TOKEN})", "write"], "variables": {}}
    board.write(board.SESSIONS, "copilot", "s@1", {"session": "s", "launch": launch})
    found = verdicts(plan(repo, "copilot"))
    assert sorted(name.partition("-")[0] for name in found if found[name] == "refused") == [
        "hook:preToolUse",
        "rule:deny",
        "setting:untrusted",
    ]
    assert found["flag:deny-tool"] == "travels"


def test_its_home_there_has_the_sign_in_and_the_limits_but_no_leave_of_that_machines(home):
    write(home / ".copilot/config.json", '// managed\n{"loggedInUsers": [{}], "trustedFolders": ["/"]}')
    write(home / ".copilot/settings.json", '{"allowedUrls": ["*"], "deniedUrls": ["a.example"]}')
    write(home / ".copilot/permissions-config.json", "{}")
    write(home / "overlay/settings.json", '{"deniedUrls": ["b.example"]}')
    agent, own = registry.agent("copilot"), home / "overlay/home"
    agent.bridge.install()
    own_home.make(agent.program, home / "overlay", home / "work")
    assert json.loads((own / "config.json").read_text()) == {"loggedInUsers": [{}], "trustedFolders": [f"{home}/work"]}
    assert json.loads((own / "settings.json").read_text()) == {"deniedUrls": ["a.example", "b.example"]}
    assert not (own / "permissions-config.json").exists() and (own / "session-state").is_symlink()


@pytest.mark.parametrize(("opened", "running"), [(0.5, ["sleep 9"]), (1.5, [])])
def test_a_second_process_that_resumes_and_quits_hides_no_running_tool(tmp_path, opened, running):
    events = [
        ("tool.execution_start", {"toolCallId": "c", "toolName": "bash", "arguments": {"command": "sleep 9"}}),
        ("session.resume", {"alreadyInUse": True}),
        ("tool.execution_complete", {"toolCallId": "c", "interactionId": "resume"}),
        ("session.shutdown", {}),
    ]
    rows = [
        {"type": kind, "data": data, "timestamp": f"1970-01-01T00:00:0{n}Z"} for n, (kind, data) in enumerate(events, 1)
    ]
    (path := tmp_path / "events.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert [row["data"]["arguments"]["command"] for row in current_turn.read(path, lambda: opened).calls] == running


def installed(home, version, script, *builds):
    """As npm leaves it. Gives the agent, with that on its PATH."""
    for path in (script, *builds):
        write(home / path, f"#!/bin/sh\necho {version}\n").chmod(0o755)
    (home / "bin").mkdir()
    (home / "bin/copilot").symlink_to(home / script)
    return registry.agent("copilot", {"PATH": str(home / "bin")})


@pytest.mark.parametrize(
    ("script", "builds", "started"),
    [
        ("m/@github/copilot/npm-loader.js", ["m/@github/copilot-linux-x64/copilot"], 0),
        ("m/@github/copilot/npm-loader.js", ["m/@github/copilot/node_modules/@github/copilot-darwin-arm64/copilot"], 0),
        (
            "m/@github/copilot/npm-loader.js",
            ["m/@github/copilot-linux-x64/copilot", "m/@github/copilot-linuxmusl-x64/copilot"],
            None,
        ),
        ("m/wrapper/copilot", ["m/copilot-linux-x64/copilot"], None),
    ],
)
def test_only_npms_own_script_is_passed_over_and_only_with_no_choice_to_make(home, script, builds, started):
    program = installed(home, "1.0.102", script, *builds).program
    assert program.executable() == str(home / ("bin/copilot" if started is None else builds[started]))


def test_a_release_that_cannot_be_given_its_folder_is_refused_before_the_fence(home):
    with pytest.raises(Failure, match=r"1\.0\.41 on the workstation cannot be told"):
        installed(home, "1.0.41", "own/copilot").runner(ID, home, None).boot(None)
