"""Agents' settings that are synced between machines, or that cannot be written."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest

from handoff.adapters import installer, registry
from handoff.adapters.codex import config as codex_config
from handoff.adapters.support import bridges, hook_command, hook_settings
from handoff.store import board
from integration.lab.support import program, write

AGENTS = [info.name for info in registry.INFOS]
SYNCED = (".claude", ".codex", ".copilot", ".pi", ".omp", ".agents", ".config/opencode")


@pytest.fixture
def use(home, monkeypatch):
    """Switch to the machine of that name. The one called "moved" has XDG folders of its own."""

    def switch(name):
        folder = home / f"{name} home"
        folder.mkdir(exist_ok=True)
        monkeypatch.setenv("HOME", str(folder))
        for variable in ("XDG_STATE_HOME", "XDG_DATA_HOME"):
            monkeypatch.setenv(variable, str(home / variable) if name == "moved" else "")
        return folder

    return switch


def synced_files(folder):
    found = (path for name in SYNCED for path in (folder / name).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def sync(source, target):
    for name in filter(lambda name: (source / name).exists(), SYNCED):
        shutil.copytree(source / name, target / name, dirs_exist_ok=True)


def run_hook(folder, event, session, shell="/bin/sh", **payload):
    """Run Claude Code's hook as an agent would that has no XDG variables."""
    command = hook_settings.read(folder / ".claude/settings.json")["hooks"][event][-1]["hooks"][0]["command"]
    event = json.dumps({"session_id": session, "hook_event_name": event, "tool_name": "Read", **payload})
    environment = {"HOME": str(folder), "PATH": os.defpath, "CLAUDE_PID": str(os.getpid())}
    return subprocess.run([shell, "-c", command], input=event, env=environment, capture_output=True, text=True)


def refuses(folder, session, shell="/bin/sh"):
    prompt, tool = (run_hook(folder, event, session, shell) for event in hook_command.REFUSING_EVENTS)
    return '"block"' in prompt.stdout and (tool.returncode == 2 or '"deny"' in tool.stdout)


def pi_refuses(folder, session):
    module = shutil.copy(folder / ".pi/agent/extensions/handoff.js", folder.parent / "bridge.mjs")
    script = f"""
        import bridge from {json.dumps(str(module))}
        const handlers = {{}}
        bridge({{ on: (event, handle) => (handlers[event] = handle), registerCommand() {{}} }})
        const sessionManager = {{ getSessionId: () => "{session}", getSessionFile() {{}}, getHeader() {{}} }}
        handlers.session_start({{}}, {{ cwd: "/", ui: {{}}, sessionManager }})
        console.log(Boolean(await handlers.tool_call({{ toolCallId: "1", toolName: "bash", input: {{}} }})))
        process.exit(0)"""
    argv = [program("node"), "--input-type=module", "-e", script]
    return json.loads(subprocess.run(argv, env={"HOME": str(folder)}, capture_output=True, check=True).stdout)


def earlier_hooks(folder, agent):
    """Return hooks as builds wrote them that named the script by its full path."""
    handler = {"type": "command", "command": f"'{folder}/.local/share/handoff/hook.sh' {agent}", "timeout": 60}
    return {"hooks": {event: [{"hooks": [handler]}] for event in hook_command.REFUSING_EVENTS}}


def test_every_machine_gets_the_same_bytes(use):
    found = []
    for machine in ("laptop", "moved"):
        folder = use(machine)
        for name in AGENTS:
            registry.agent(name).bridge.install()
        found.append(synced_files(folder))
    # Codex knows a hook by the full path of its file, so each machine has entries of its own, with the same hashes.
    trust = [tomllib.loads(each.pop(".codex/config.toml").decode())["hooks"]["state"] for each in found]
    assert list(trust[0].values()) == list(trust[1].values())
    assert found[0] == found[1] and len(found[0]) > len(AGENTS)


def test_a_synced_codex_config_ends_with_the_trust_of_both_machines(use):
    laptop, other = use("laptop"), use("other")
    registry.agent("codex").bridge.install()
    sync(other, use("laptop"))
    registry.agent("codex").bridge.install()
    sync(laptop, use("other"))
    assert not registry.agent("codex").bridge.install()


@pytest.mark.parametrize("machine", ["laptop", "moved"])
@pytest.mark.parametrize("script", ["present", "missing", "empty"])
def test_the_fence_holds_after_a_sync_even_without_its_script(use, machine, script):
    for folder in map(use, ("other", machine)):
        for name in ("claude", "pi"):
            registry.agent(name).bridge.install()
            board.fence(name, f"away-from-{folder.name.split()[0]}", "k3f9x2", "gone")
    sync(folder.with_name("other home"), folder)
    if script == "missing":
        shutil.rmtree(bridges.hook_script().parent)
    elif script == "empty":
        bridges.hook_script().write_text("")
    for is_refused in (refuses, pi_refuses):
        assert is_refused(folder, f"away-from-{machine}") and not is_refused(folder, "away-from-other")
    assert not run_hook(folder, "UserPromptSubmit", "s", prompt=f'"session_id": "away-from-{machine}"').stdout


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_any_login_shell_can_run_the_command(use, shell):
    path = program(shell)
    folder = use("laptop")
    registry.agent("claude").bridge.install()
    board.fence("claude", "away", "k3f9x2", "gone")
    assert "gone" in run_hook(folder, "UserPromptSubmit", "away", path).stdout
    bridges.hook_script().unlink()
    assert refuses(folder, "away", path) and not refuses(folder, "here", path)


@pytest.mark.parametrize("message", ["It went to ws. See `handoff open k3f9x2`.", 'It went to "café".\n', None])
def test_the_reserve_fence_refuses_with_any_marker_and_only_that_session(home, message):
    board.write(board.FENCES, "claude", "away", {"message": message})
    for session in ("away", "here"):
        event = json.dumps({"session_id": session})
        said = subprocess.run(hook_command.reserve("claude"), shell=True, input=event, capture_output=True, text=True)
        assert (said.returncode, bool(said.stdout)) == (0, session == "away")
        if said.stdout:
            reply = json.loads(said.stdout)
            assert reply["decision"] == "block" and (reply["reason"] == message) == ("k3f9x2" in str(message))


def test_the_bridges_do_nothing_on_a_machine_without_handoff(use):
    laptop = use("laptop")
    for name in ("claude", "pi"):
        registry.agent(name).bridge.install()
    sync(laptop, bare := use("bare"))
    before = set(bare.rglob("*"))
    for event in hook_settings.positions(bare / ".claude/settings.json", "claude"):
        result = run_hook(bare, event, "s", prompt="long " * 50_000)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not pi_refuses(bare, "s")
    assert set(bare.rglob("*")) == before


def test_an_upgrade_replaces_the_hooks_of_any_machine_and_keeps_the_fence(use):
    folder = use("laptop")
    earlier = earlier_hooks(folder, "claude")
    earlier["hooks"]["PreToolUse"] += earlier_hooks("/Users/me", "claude")["hooks"]["PreToolUse"]
    path = write(folder / ".claude/settings.json", json.dumps(earlier))
    board.fence("claude", "away", "k3f9x2", "gone")
    registry.agent("claude").bridge.install()
    assert all(len(groups) == 1 for groups in hook_settings.read(path)["hooks"].values())
    assert refuses(folder, "away") and str(folder) not in path.read_text()


@pytest.mark.parametrize("owner", ["laptop", "other"])
def test_an_upgrade_keeps_a_codex_hook_that_another_machine_trusts(use, owner):
    earlier, folder = earlier_hooks(use(owner), "codex"), use("laptop")
    path, codex = write(folder / ".codex/hooks.json", json.dumps(earlier)), registry.agent("codex")
    assert (codex.bridge.install(), codex.bridge.install()) == (True, False)
    first = hook_settings.read(path)["hooks"]["PreToolUse"][0]
    state = codex_config.read(folder / ".codex/config.toml")["hooks"]["state"]
    is_enabled = [entry.get("enabled", True) for key, entry in state.items() if ":pre_tool_use:" in key]
    assert (first == earlier["hooks"]["PreToolUse"][0]) == (owner == "other")
    assert is_enabled == ([False, True] if owner == "other" else [True])
    installer.uninstall(shared_too=True)
    assert not codex.bridge.installed() and not (folder / ".codex/config.toml").exists()


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("sign", ["it came by sync", "the laptop has handed off", "it is in a repo"])
def test_uninstall_leaves_a_bridge_that_another_machine_may_use(use, name, sign):
    laptop, other = use("laptop"), use("other")
    if sign == "it came by sync":
        use("laptop")
        registry.agent(name).bridge.install()
        sync(laptop, use("other"))
    registry.agent(name).bridge.install()
    if sign == "the laptop has handed off":
        sync(other, use("laptop"))
        installer.refresh(registry.agent(name))
        sync(laptop, use("other"))
    elif sign == "it is in a repo":
        (other / ".git").mkdir()
    before = synced_files(other)
    assert installer.uninstall(shared_too=False).shared
    assert synced_files(other) == before and not bridges.hook_script().exists()
    assert installer.uninstall(shared_too=True).removed and not registry.agent(name).bridge.installed()


def test_uninstall_on_the_only_machine_leaves_nothing(use):
    folder = use("moved")
    for name in AGENTS:
        installer.refresh(registry.agent(name))
    assert not installer.uninstall(shared_too=False).shared
    assert not synced_files(folder) and not [path for path in folder.rglob("*") if path.is_symlink()]


def make_read_only(path, text):
    """Do as Nix does: link the path to a file in a store that nobody may write."""
    stored = write(path.parents[1] / f"store-{len(text)}" / path.name, text, 0o444)
    stored.parent.chmod(0o555)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(stored)


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude", ".claude/settings.json", "{}"),
        ("codex", ".codex/hooks.json", "{}"),
        ("codex", ".codex/config.toml", ""),
        ("copilot", ".copilot/hooks/handoff.json", "{}"),
        ("pi", ".pi/agent/extensions/handoff.js", "// old"),
        ("opencode2", ".config/opencode/plugins/handoff.js", "// old"),
    ],
)
def test_a_read_only_file_is_named_and_what_is_printed_completes_the_bridge(home, name, file, text):
    make_read_only(home / file, text)
    _, problem = installer.install(registry.agent(name))
    assert problem.notice.code == "settings_read_only" and list(problem.additions) == [str(home / file)]
    assert (home / file).is_symlink() and (home / file).read_text() == text
    addition = problem.additions[str(home / file)]
    if addition.startswith("the whole of "):
        addition = (home / addition.removeprefix("the whole of ")).read_text()
    make_read_only(home / file, addition)
    assert installer.install(registry.agent(name)) == (False, None)


def test_codex_hooks_are_not_upgraded_while_their_trust_cannot_be(home):
    path = write(home / ".codex/hooks.json", text := json.dumps(earlier_hooks(home, "codex")))
    make_read_only(home / ".codex/config.toml", "")
    assert len(installer.install(registry.agent("codex"))[1].additions) == 2
    assert path.read_text() == text
