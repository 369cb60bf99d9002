"""Bridges go in and come out, and the user's own settings stay as they were."""

import json
import os
import subprocess
import tomllib

import pytest

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.codex import config as codex_config
from handoff.adapters.support import bridges, hook_settings
from handoff.core.errors import Failure
from handoff.core.session import Activity
from handoff.store import board
from handoff.system import dirs
from handoff.system.birth import birth
from tests.repos import every_byte

THEIR_HOOK = '{"hooks": [{"type": "command", "command": "mine"}]}'
SETTINGS = [
    '{\n  // why\n  "model": "x" // and\n}\n',
    '\ufeff{\r\n\t"hooks": {\r\n\t\t"Stop": [' + THEIR_HOOK + '],\r\n\t},\r\n\t"a": "}/*"\r\n}',
    '{"hooks": {"PreToolUse": [' + THEIR_HOOK + " /* last */]}}",
    "{}",
]


def outside_ours(home):
    return {name: file for name, file in every_byte(home).items() if "/handoff/" not in name or "skills" in name}


@pytest.mark.parametrize("name", [info.name for info in registry.INFOS])
def test_install_and_uninstall_can_be_repeated_and_leave_nothing(home, name):
    agent, before = registry.agent(name), outside_ours(home)
    assert (agent.bridge.install(), agent.bridge.install(), agent.bridge.installed()) == (True, False, True)
    agent.bridge.uninstall()
    agent.bridge.uninstall()
    assert not agent.bridge.installed()
    assert outside_ours(home) == before


@pytest.mark.parametrize("text", SETTINGS)
def test_comments_layout_and_other_hooks_are_kept(home, text):
    (home / ".claude").mkdir()
    (home / "dotfiles.json").write_bytes(text.encode())
    path, claude = home / ".claude/settings.json", registry.agent("claude")
    path.symlink_to(home / "dotfiles.json")
    theirs = hook_settings.read(path)
    claude.bridge.install()
    now = hook_settings.read(path)
    assert len(hook_settings.positions(path, "claude")) == 11
    assert all(now["hooks"][event][0] == groups[0] for event, groups in theirs.get("hooks", {}).items())
    assert [backup.read_bytes() for backup in (dirs.state() / "backups").iterdir()] == [text.encode()]
    claude.bridge.uninstall()
    assert path.is_symlink()
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("text", ['{"a": 1\n"b": 2}', "[]", '{"hooks": []}', '{"a": '])
def test_broken_settings_are_named_and_not_touched(home, text):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(text)
    with pytest.raises(Failure, match=r"settings\.json cannot be read"):
        registry.agent("claude").bridge.install()
    assert (home / ".claude/settings.json").read_text() == text


def test_codex_trusts_our_hooks_and_no_others(home, monkeypatch):
    folder = home / "elsewhere"
    folder.mkdir()
    monkeypatch.setenv("CODEX_HOME", str(folder))
    (folder / "hooks.json").write_text('{"hooks": {"Stop": [' + THEIR_HOOK + "]}}")
    (folder / "config.toml").write_text('# mine\nmodel = "x"')
    before = every_byte(folder)
    registry.agent("codex").bridge.install()
    trusted = tomllib.loads((folder / "config.toml").read_text())["hooks"]["state"]
    assert f"{folder}/hooks.json:stop:1:0" in trusted
    assert f"{folder}/hooks.json:stop:0:0" not in trusted
    registry.agent("codex").bridge.uninstall()
    assert every_byte(folder) == before


@pytest.mark.parametrize("later", ["", "\n# Mine\n[mcp_servers.x]\ncommand = 'y'\n", "\n# [profiles.old]\n"])
@pytest.mark.parametrize(
    "text",
    [
        'hooks.state."u:stop:0:0".trusted_hash = "z"\nsandbox_mode = "read-only"\n[a]\nb = 1\n',
        'model = "x"\n[hooks]\nstate."u:stop:0:0".trusted_hash = "z"\n[a]\nb = 1\n',
        "[hooks]\n# A note\n\n[a]\nb = 1\n",
        '\ufeffa = """x\ny"""\r\nb = 1\r\n',
        '[hooks.state."u:stop:0:0"]\ntrusted_hash = "z"\n[a]\n[hooks.state."v:stop:0:0"]\nenabled = false\n',
    ],
)
def test_trust_comes_and_goes_and_the_rest_of_the_file_stays(home, text, later):
    path, key = home / "config.toml", "/h.json:stop:0:0"
    path.write_bytes(text.encode())
    codex_config.set_entries(path, {key: {"trusted_hash": "first"}})
    path.write_bytes(path.read_bytes() + later.encode())
    codex_config.set_entries(path, {key: {"trusted_hash": "second"}})
    assert codex_config.trusts(path, {key: "second"})
    codex_config.drop_trust(path, [key])
    assert path.read_bytes().decode() == text + later


def test_a_codex_hook_added_after_ours_keeps_its_trust_when_ours_goes(home):
    codex, hooks, config = registry.agent("codex"), home / ".codex/hooks.json", home / ".codex/config.toml"
    codex.bridge.install()
    settings = hook_settings.read(hooks)
    settings["hooks"]["Stop"].append(json.loads(THEIR_HOOK))
    hooks.write_text(json.dumps(settings))
    config.write_text(f'model = "x"\n{config.read_text()}[hooks.state."{hooks}:stop:1:0"]\ntrusted_hash = "theirs"\n')
    codex.bridge.uninstall()
    assert tomllib.loads(config.read_text()) == {
        "model": "x",
        "hooks": {"state": {f"{hooks}:stop:0:0": {"trusted_hash": "theirs"}}},
    }


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("claude", "CLAUDE_CONFIG_DIR"),
        ("copilot", "COPILOT_HOME"),
        *((name, "PI_CODING_AGENT_DIR") for name in ("pi", "omp")),
    ],
)
def test_an_agents_own_home_is_honoured(home, monkeypatch, name, variable):
    monkeypatch.setenv(variable, str(home / "moved"))
    registry.agent(name).bridge.install()
    assert every_byte(home / "moved")
    assert not (home / f".{name}").exists()


def run_hook(session, event, **more):
    payload = {"session_id": session, "hook_event_name": event, "cwd": "/", "prompt": "hi", "tool_name": "Read"}
    environment = os.environ | {"CLAUDE_PID": str(os.getpid())}
    command = [bridges.hook_script(), "claude"]
    return subprocess.run(command, input=json.dumps(payload | more), env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse"])
def test_a_broken_handoff_frees_no_fenced_session_and_blocks_no_other(home, monkeypatch, event):
    monkeypatch.setattr("sys.executable", "/gone/python")
    bridges.install_hook_script()
    board.fence("claude", "away", "k3f9x2", "gone")
    for refused in (run_hook("away", event), run_hook("its-subagent", event, parent_agent_id="away")):
        assert refused.returncode == 2 if event == "PreToolUse" else json.loads(refused.stdout)["decision"] == "block"
    other = run_hook("here", event)
    assert (other.returncode, other.stdout, other.stderr) == (0, "", "")


def test_a_damaged_marker_still_fences(home):
    bridges.install_hook_script()
    board.fence("claude", "away", "k3f9x2", "gone")
    os.truncate(board.path(board.FENCES, "claude", "away"), 3)
    assert json.loads(run_hook("away", "UserPromptSubmit").stdout)["decision"] == "block"


def test_a_dead_process_or_a_reused_pid_is_not_live(home):
    ended = subprocess.Popen(["true"])
    ended.wait()
    own = birth(os.getpid())
    for session, pid, born in (
        ("live", os.getpid(), own),
        ("dead", ended.pid, own),
        ("reused", os.getpid(), "earlier"),
    ):
        record = {"session": session, "pid": pid, "birth": born, "activity": "active", "heard": 1}
        board.write(board.SESSIONS, "pi", f"{session}@{pid}", record)
    activities = [presence.state("pi", [session]).activity for session in ("live", "dead", "reused")]
    assert activities == [Activity.ACTIVE, Activity.EXITED, Activity.EXITED]
