"""The agent on the workstation gets what a terminal there gets, and a prompt reaches it however it is set up."""

import json
import shutil
from pathlib import Path

import pytest

from integration.lab.marks import one_agent, rare
from integration.lab.sshd import keygen
from integration.lab.support import program, until, write

TWO_LINES = "first line\n\n  second line \\"
SAY = "RUN: echo found=$(project-tool),$FROM_ENVRC,$SOURCED"


def last_prompt(lab):
    return lab.asked_there()[-1].prompts[-1]


def codes(status):
    return [warning["code"] for warning in status["warnings"]]


def own_agent(machine, key):
    socket = machine.home / "agent.sock"
    machine.spawn(program("ssh-agent"), "-D", "-a", socket).stdout.readline()
    machine.run(program("ssh-add"), key, SSH_AUTH_SOCK=str(socket))
    return socket


@one_agent("opencode", "opencode2", "claude")
def test_a_profile_that_enters_tmux_an_envrc_and_a_cleaned_temporary_folder(lab, agent):
    far = lab.workstation
    lab.provide(agent)
    far.provide("direnv", program("direnv"))
    with open(far.home / ".bashrc", "a") as bashrc:
        bashrc.write("exec tmux\n")
    lab.laptop.handoff("install")
    lab.laptop.handoff("enroll", "ws", "--yes")
    envrc = "PATH_add tools\nexport FROM_ENVRC=yes XDG_STATE_HOME=/nowhere OPENCODE_DB=/nowhere/db\n. ./more.sh\n"
    files = {".envrc": envrc, "more.sh": "export SOURCED=evening; echo . >> ~/runs\n"}
    repo = lab.repo(files=files)
    write(repo / "tools/project-tool", "#!/bin/sh\necho tool\n", 0o755)
    far.git(far.home, "clone", "-q", str(repo), "elsewhere")
    far.run("direnv", "allow", cwd=far.home / "elsewhere")

    status = lab.start(lab.closed_session(agent, repo), "--prompt", SAY)
    id = status["id"]
    lab.wait_for_status(id, activity="idle", said="done")
    assert "found=tool,yes,evening" in lab.asked_there()[-1].text and not codes(status)
    assert far.tmux("list-panes", "-a").count("\n") == 1

    shutil.rmtree(next(far.home.glob("tmp/tmux-*")))
    assert lab.laptop.ask("send", "-", feed=TWO_LINES)[0]["prompt"] == "sent"
    until(lambda: last_prompt(lab) == TWO_LINES)

    for name in files:
        write(Path(status["cwd"], name), "export SOURCED=night FROM_ENVRC=night; echo night >> ~/runs\n")
    far.power_off()
    lab.laptop.handoff("send", SAY.replace("found", "again"))
    until(lambda: "again=tool,yes,evening" in lab.asked_there()[-1].text)
    assert (far.home / "runs").read_text() == ".\n"


def test_an_envrc_that_is_not_allowed_is_named_and_the_machines_own_ssh_agent_pushes(lab):
    far = lab.workstation
    lab.set_up("pi")
    far.provide("direnv", program("direnv"))
    repo = lab.repo(files={".envrc": "touch ~/ran\n"})
    far.git(far.home, "init", "-q", "--bare", "app.git")
    lab.laptop.git(repo, "remote", "add", "origin", f"ssh://origin{far.home}/app.git")
    block = "".join(line for line in lab.sshd.host_block("origin").splitlines(True) if "Identit" not in line)
    config = write(far.home / "ssh-config", f"{block}  StrictHostKeyChecking no\n  IdentityFile none\n")
    link = far.home / "ssh_auth_sock"
    link.symlink_to(own_agent(far, lab.sshd.client_key))
    far.export(SSH_AUTH_SOCK=str(link), GIT_SSH_COMMAND=f"ssh -F {config}")
    status = lab.start(lab.closed_session("pi", repo))
    assert codes(status) == ["envrc_not_allowed"] and not (far.home / "ran").exists()

    # The user logs in with their laptop's agent, and a hook of theirs points the link at it.
    laptops = own_agent(lab.laptop, keygen(lab.laptop.home / "key"))
    login = f'ln -sf "$SSH_AUTH_SOCK" {link}; echo linked; sleep 600'
    options = ("-F", lab.laptop.home / ".ssh/config", f"-oForwardAgent={laptops}", f"-oIdentityAgent={laptops}")
    forwarding = lab.laptop.spawn("ssh", *options, "-oStrictHostKeyChecking=no", "-oLogLevel=ERROR", "ws", login)
    assert forwarding.stdout.readline() == "linked\n"
    lab.laptop.handoff("send", "RUN: git push -q origin main")
    lab.wait_for_status(status["id"], activity="idle", said="done")
    assert far.git(far.home / "app.git", "rev-parse", "main") == lab.laptop.git(repo, "rev-parse", "main")

    far.pane_of(status["id"]).close()
    lab.wait_for_status(status["id"], activity="exited")
    assert far.run(program("ssh-add"), "-l").returncode == 0
    lab.laptop.handoff("send", "RUN: echo socket=${SSH_AUTH_SOCK-none}.")
    until(lambda: "socket=none." in lab.asked_there()[-1].text)


def append(path, text):
    write(path, path.read_text() + text)


def claude_keys(far, bindings):
    write(far.home / ".claude/keybindings.json", json.dumps({"bindings": [{"context": "Chat", "bindings": bindings}]}))


def in_vim_mode(far):
    line = {"type": "command", "command": "echo '── main ──'"}
    write(far.home / ".claude/settings.json", json.dumps({"editorMode": "vim", "statusLine": line}))
    write(far.home / ".copilot/settings.json", '{"editorMode": "vim"}')
    if (codex := far.home / ".codex/config.toml").exists():
        append(codex, "[tui]\nvim_mode_default = true\n")


def with_other_keys(far):
    claude_keys(far, {"enter": "chat:newline", "ctrl+enter": "chat:submit", "escape": None, "ctrl+j": "chat:submit"})
    if (codex := far.home / ".codex/config.toml").exists():
        append(codex, '[tui.keymap.composer]\nsubmit = "ctrl-x"\n[tui.keymap.chat]\ninterrupt_turn = "f9"\n')


def for_a_screen_reader(far):
    far.export(CLAUDE_AX_SCREEN_READER="1")
    write(far.home / ".copilot/settings.json", '{"screenReader": true}')


@pytest.mark.parametrize(
    ("agent", "set_up"),
    [
        ("claude", in_vim_mode),
        ("codex", with_other_keys),
        rare("copilot", in_vim_mode),
        rare("codex", in_vim_mode),
        rare("claude", with_other_keys),
        rare("claude", for_a_screen_reader),
        rare("copilot", for_a_screen_reader),
    ],
)
def test_a_prompt_arrives_exactly_however_the_input_is_set_up(lab, agent, set_up):
    lab.set_up(agent)
    set_up(lab.workstation)
    id = lab.start(lab.closed_session(agent, lab.repo()), "--prompt", "LOOP 300: sleep 1")["id"]
    lab.wait_for_status(id, activity="running_tool")
    assert lab.laptop.ask("send", "--now", "-", feed=TWO_LINES)[0]["prompt"] == "sent"
    lab.wait_for_status(id, activity="idle", said="ack")
    assert last_prompt(lab) == TWO_LINES

    lab.workstation.pane_of(id).press("Escape")
    tall = "\n".join(f"line {number}" for number in range(12))
    assert lab.laptop.ask("send", tall)[0]["prompt"] == "sent"
    until(lambda: last_prompt(lab) == tall, explain=lambda: last_prompt(lab))

    if agent == "claude":
        lab.wait_for_status(id, activity="idle")
        claude_keys(lab.workstation, {"enter": "chat:newline", "cmd+enter": "chat:submit"})
        error = lab.laptop.ask("send", "never", check=False)[0]["error"]
        assert error["code"] == "prompt_dropped" and "keybindings.json" in error["message"]
