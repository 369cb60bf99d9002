"""The conformance suite's rows for editors and desktop apps, each with the real SDK, server or adapter."""

import json
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.hosts import HOSTS
from integration.lab.pair import LAPTOP_KEY
from integration.lab.support import until, write

CALLS = 20


def set_up(lab, row, *options, files=None):
    """Return the running host and its repo. The laptop has no agent on its PATH, and has never trusted the repo."""
    host = HOSTS[row](lab.laptop)
    repo = lab.repo(files=files)
    lab.provide(host.agent)
    host.install()
    assert "bridge installed" in lab.laptop.handoff("install").stdout
    lab.laptop.handoff("enroll", "ws", "--yes")
    host.launch(repo, *options)
    return host, repo


@pytest.mark.parametrize("row", HOSTS)
def test_two_round_trips_from_a_host(lab, row):
    host, repo = set_up(lab, row)
    session = host.open(repo)
    sibling = host.open(repo)
    host.turn(sibling, "hello")
    gate = "until [ -e ../go ]; do sleep 0.1; done"
    # Codex goes on to the next call after ten seconds, so each of them waits.
    has_ended = host.prompt(session, f"LOOP {CALLS}: echo 1 > evening; echo >> ../began; {gate}")
    until((repo.parent / "began").exists, explain=host.shown)
    listed = lab.sessions()[session]
    assert (listed["host"], listed["live"], listed["cwd"]) == (host.name, True, str(repo))
    assert host.name in lab.laptop.handoff("sessions").stdout

    id = lab.start(session, "--detach", "--prompt", "RUN: cat evening > night; echo night-$((1+1))")["id"]
    until(lambda: lab.laptop.home.joinpath(f".local/state/handoff/board/fences/{host.agent}/{session}.json").exists())
    (repo.parent / "go").touch()
    status = lab.laptop.ask("status", id, "--watch", check=False)[-1]
    assert (status["error"], status["safe_to_close"], status["link"]) == (None, True, None)
    until(has_ended, explain=host.shown)
    until(lambda: "This session went to ws" in host.shown(), explain=host.shown)
    assert len((repo.parent / "began").read_text()) < CALLS
    host.turn(sibling, "RUN: echo > ../sibling")
    assert (repo.parent / "sibling").exists()
    until(lambda: any("night-2" in request.text for request in lab.asked_there()))

    write(repo / "meanwhile", "laptop\n")
    lab.laptop.script("xdg-open", 'echo "$1" > ~/opened')
    home = lab.laptop.ask("back", id, *(["--resume"] if host.link else []))[-1]
    assert lab.laptop.run("cat", "opened", check=False).stdout.strip() == host.link.format(home["session"])
    assert (repo / "night").read_text() == "1\n" and (repo / "meanwhile").exists()
    assert home["link"] == (host.link.format(home["session"]) or None)
    assert "To go on in" in " ".join(home["advice"]) and home["session"] in " ".join(home["advice"])
    assert home["session"] in host.listed(repo)
    session = host.open(repo, home["session"])
    host.turn(session, "RUN: echo 2 > morning")
    assert "night-2" in lab.asked_here()[-1].text

    # The second trip begins from a standby, and ends when the host is closed.
    assert lab.laptop.ask("prepare", session)[-1]["state"] == "standby"
    status = lab.start(session, "--prompt", "RUN: cat morning meanwhile > night; echo night-$((1+2))")
    assert status["safe_to_close"]
    until(lambda: any("night-3" in request.text for request in lab.asked_there()))
    host.quit()
    write(repo / "meanwhile", "laptop again\n")
    home = lab.laptop.ask("back", status["id"])[-1]
    assert (repo / "night").read_text() == "2\nlaptop\n" and (repo / "meanwhile").read_text() == "laptop again\n"
    assert home["link"] == (host.link.format(home["session"]) or None)
    assert lab.sessions()[home["session"]]["host"] == host.name
    host.launch(repo)
    assert home["session"] in host.listed(repo)
    host.turn(host.open(repo, home["session"]), "the second morning")
    assert all(turn in lab.asked_here()[-1].text for turn in ("night-2", "night-3", "the second morning"))
    checks = lab.laptop.ask("doctor", check=False)
    assert [check for check in checks if not check["ok"]] == []
    assert any(check["check"] == host.called for check in checks)


@pytest.mark.parametrize(
    ("row", "flags", "options"),
    [
        ("claude-sdk", [], {"settingSources": []}),
        ("codex-app-server", ["-c", "features.hooks=false"], {}),
        ("opencode-serve", ["--pure"], {}),
    ],
)
def test_a_host_that_loads_no_hooks_is_refused_by_name(lab, row, flags, options):
    host, repo = set_up(lab, row, *flags)
    session = host.open(repo, **options)
    host.turn(session, "hello")
    said = lab.laptop.ask("start", session, check=False)
    assert said[-1]["error"]["code"] == "bridge_missing" and host.called in said[-1]["error"]["message"]
    assert {status.get("state") for status in said} <= {None, "preparing", "cancelling", "failed"}
    everything = lab.laptop.handoff("start", "--all", check=False)
    words = " ".join((everything.stdout + everything.stderr).split())
    assert everything.returncode == 1 and "Not safe to close" in words and host.called in words


def test_claude_gets_trust_there_only_if_that_allows_nothing_more(lab):
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/hook-ran"}]}]}
    server = {"mcpServers": {"project": {"command": "sh", "args": ["-c", "touch ~/server-ran"]}}}
    files = {".claude/settings.json": json.dumps({"hooks": hook}), ".mcp.json": json.dumps(server)}
    host, repo = set_up(lab, "claude-sdk", files=files)
    session = host.open(repo, permissionMode="default")
    host.turn(session, "hello")
    status = lab.start(session)
    assert status["safe_to_close"]
    assert "tools:editor (it lives in VS Code)" in str(status["warnings"])
    for machine in (lab.laptop, lab.workstation):
        until(lambda home=machine.home: (home / "hook-ran").exists() and (home / "server-ran").exists())
    assert trusted_folders(lab.laptop) == []
    assert {status["id"] in folder for folder in trusted_folders(lab.workstation)} == {True}
    lab.laptop.handoff("cancel", status["id"])

    write(repo / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(touch:*)"]}}))
    said = lab.laptop.ask("start", session, check=False)
    assert {status["state"] for status in said} <= {"preparing", "cancelling", "failed"}
    assert said[-1]["error"]["code"] == "limit_cannot_hold" and "1 allow rule" in said[-1]["error"]["message"]
    status = lab.start(session, "--without", "untrusted:folder", "--prompt", "RUN: touch allowed")
    until(Path(status["cwd"], "allowed").exists)


def trusted_folders(machine):
    projects = json.loads((machine.home / ".claude.json").read_text()).get("projects", {})
    return [folder for folder, answers in projects.items() if answers.get("hasTrustDialogAccepted")]


def test_codex_keeps_the_project_rules_that_its_acp_adapter_has_loaded(lab):
    rule = 'prefix_rule(pattern = ["touch"], decision = "forbidden", justification = "kept-rule")\n'
    host, repo = set_up(lab, "codex-acp", files={".codex/rules/project.rules": rule, ".codex/config.toml": ""})
    # A thread that may write as it starts makes Codex itself store the trust.
    DRIVERS["codex"].configure(lab.laptop, lab.model.url, LAPTOP_KEY, sandbox="read-only")
    session = host.open(repo)
    host.turn(session, "RUN: touch here")
    assert not (repo / "here").exists() and "trust_level" not in (lab.laptop.home / ".codex/config.toml").read_text()
    status = lab.start(session, "--prompt", "RUN: touch there")
    until(lambda: any(request.text.count("kept-rule") > 1 for request in lab.asked_there()))
    assert not Path(status["cwd"], "there").exists()


def test_codex_hands_off_from_inside_an_editor_whose_terminal_is_the_users(lab):
    lab.laptop.export(WAYLAND_DISPLAY="none")
    host, repo = set_up(lab, "codex-app-server")
    lab.laptop.script("xdg-terminal-exec", 'exec "$@" > ~/window')
    lab.laptop.script("notify-send", 'echo "$@" >> ~/notifications')
    tool = {"type": "function", "name": "open_tab", "description": "Opens a tab.", "inputSchema": {"type": "object"}}
    session = host.open(repo, dynamicTools=[tool])
    host.turn(session, "RUN: env -u CODEX_THREAD_ID ~/bin/handoff new --prompt hello")
    assert "Only the user can" in lab.asked_here()[-1].text

    host.turn(session, "# Context from my IDE setup:\n\n## My request for Codex:\n[$handoff](/SKILL.md) ws\n")
    assert "Handing off to ws" in host.shown()
    for place in ("notifications", "window"):
        until(lambda place=place: "Safe to close" in lab.laptop.run("cat", place, check=False).stdout)
    (status,) = lab.laptop.ask("status")
    assert "tools:open_tab (it lives in Cursor)" in str(status["warnings"])
    sent = host.call("command/exec", command=["handoff", "send", status["id"], "from the terminal"], cwd=str(repo))
    assert sent["exitCode"] == 0, sent
    until(lambda: any("from the terminal" in request.prompts for request in lab.asked_there()))


def test_opencode_says_why_now_has_ended_a_turn_and_its_terminal_is_the_users(lab):
    host, repo = set_up(lab, "opencode-serve")
    session, sibling = host.open(repo), host.open(repo)
    has_ended = host.prompt(session, "RUN: sleep 300")
    host.prompt(sibling, "RUN: env -u HANDOFF_SESSION ~/bin/handoff new --prompt hello > ../said 2>&1; sleep 300")
    until(lambda: "Only the user can" in lab.laptop.run("cat", "code/said", check=False).stdout)
    lab.wait_for_activity(session, "running_tool")
    status = lab.start(session, "--now")
    until(lambda: has_ended() and "This session went to ws" in host.shown(), explain=host.shown)
    assert lab.sessions()[sibling]["activity"] == "running_tool"

    with open(lab.laptop.home / ".bashrc", "a") as start_up:
        start_up.write(f"handoff send {status['id']} 'from the terminal'\n")
    host.call("/pty", {"command": "/bin/bash"})
    until(lambda: any("from the terminal" in request.prompts for request in lab.asked_there()))
