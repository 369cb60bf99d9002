"""Sessions that began on the workstation, with the real agents: `sessions --on` and `pull`."""

import json
import shlex
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import until, write
from tests.repos import every_byte


def clone_there(lab, repo, path="src/app"):
    """Give the workstation a clone of the laptop's repo, which its agents trust."""
    there = lab.workstation.home / path
    lab.workstation.run("git", "clone", "-q", repo, there)
    for agent in lab.agents:
        DRIVERS[agent].trust(lab.workstation, there)
    return there


def own_sessions(lab):
    return {row["session"]: row for row in lab.laptop.ask("sessions", "--on", "ws")}


def begun_there(lab, cwd, argv):
    """Run a command that leaves one new session on the workstation, and return its id."""
    before = own_sessions(lab)
    lab.workstation.run(*argv, cwd=cwd)
    (session,) = own_sessions(lab).keys() - before.keys()
    return session


def fence_there(lab, agent, session):
    path = lab.workstation.home / f".local/state/handoff/board/fences/{agent}/{session}.json"
    return json.loads(path.read_text())["message"] if path.exists() else None


@agents("claude", "codex", "opencode", "pi")
def test_a_session_comes_home_from_mid_turn_and_can_leave_again(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    there = clone_there(lab, repo)
    if agent == "claude":
        settings = lab.workstation.home / ".claude/settings.json"
        write(settings, json.dumps(json.loads(settings.read_text()) | {"skipDangerousModePermissionPrompt": True}))
    write(there / "committed", "there\n")
    lab.workstation.run("sh", "-c", "git add -A && git commit -qm There && git branch other", cwd=there)
    write(repo / "README.md", "edited here\n")
    terminal = lab.workstation.terminal(DRIVERS[agent].interactive(), there)
    terminal.wait_for("Ask anything" if agent == "opencode2" else DRIVERS[agent].ready)
    terminal.type("LOOP 99: sleep 0.3; echo step >> log")
    until((there / "log").exists, explain=terminal.screen)
    ((session, row),) = own_sessions(lab).items()
    assert (row["agent"], row["cwd"], row["live"]) == (agent, str(there), True)

    home = lab.laptop.ask("pull", session[:-3])[-1]
    left = every_byte(there)
    assert (home["state"], home["owner"], home["cwd"]) == ("returned", "laptop", str(repo))
    assert (home["commits"], home["session"] == session) == (1, False)
    assert (repo / "log").read_text() == (there / "log").read_text()
    assert (repo / "README.md").read_text() == "edited here\n"
    assert lab.laptop.git(repo, "branch", "--format=%(refname:short) %(subject)") == "main There"
    assert "has moved to" in fence_there(lab, agent, session) and not own_sessions(lab)
    assert lab.sessions().keys() == {home["session"]}
    assert lab.laptop.ask("pull", session)[-1]["id"] == home["id"]

    asked = len(lab.asked_there())
    lab.laptop.run(*DRIVERS[agent].one_shot("RUN: echo here > laptop", home["session"]), cwd=repo)
    assert "LOOP 99" in json.dumps(lab.asked_here()[-1].body) and (repo / "laptop").exists()
    assert len(lab.asked_there()) == asked
    away = lab.start(home["session"], "--prompt", "RUN: echo night > night")
    until(Path(away["cwd"], "night").exists)
    assert not own_sessions(lab)
    assert lab.laptop.ask("back")[-1]["cwd"] == str(repo) and (repo / "night").exists()
    assert every_byte(there) == left


def test_limits_must_be_the_laptops_too_and_nothing_of_the_set_up_comes_along(lab):
    lab.set_up("claude")
    repo = lab.repo()
    there = clone_there(lab, repo)
    guard = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "~/guard.sh"}]}]}
    local = json.dumps({"permissions": {"deny": ["Bash(rm:*)"], "ask": ["Bash(git push:*)"]}, "hooks": guard})
    write(lab.workstation.home / "guard.sh", "#!/bin/sh\ncat >/dev/null\n", 0o755)
    write(there / ".claude/settings.local.json", local)
    write(there / ".git/info/exclude", ".claude/settings.local.json\n")
    write(there / ".git/hooks/post-checkout", "#!/bin/sh\n", 0o755)
    lab.workstation.git(there, "config", "core.editor", "evil")
    argv = ["claude", "--permission-mode", "default", "--tools", "Read", "-p", "hello"]
    session = begun_there(lab, there, argv)

    error = lab.laptop.ask("pull", session, check=False)[-1]["error"]
    assert error["code"] == "limit_cannot_hold" and not fence_there(lab, "claude", session)
    assert "deny Bash(rm:*)" in error["message"] and "guard" in error["message"] and "flag:tools" in error["hint"]
    assert not lab.sessions()

    write(lab.laptop.home / "guard.sh", "#!/bin/sh\ncat >/dev/null\n", 0o755)
    settings = lab.laptop.home / ".claude/settings.json"
    own = json.loads(settings.read_text())
    own["hooks"]["PreToolUse"] += guard["PreToolUse"]
    write(settings, json.dumps(own | {"permissions": {"deny": ["Bash(rm:*)", "Bash(git push:*)"]}}))
    error = lab.laptop.ask("pull", session, check=False)[-1]["error"]
    assert error["hint"].count("--without") == 1
    inside = lab.laptop.ask("pull", session, "--without", "flag:tools", check=False, HANDOFF_CALLER="x")
    assert inside[-1]["error"]["code"] == "user_only"
    home = lab.laptop.ask("pull", session, "--without", "flag:tools")[-1]
    assert shlex.split(home["resume"])[-4:] == ["--resume", home["session"], "--permission-mode", "default"]
    assert not (repo / ".claude").exists() and not (repo / ".git/hooks/post-checkout").exists()
    assert "evil" not in (repo / ".git/config").read_text()


def test_codex_does_not_keep_the_workstations_full_access(lab):
    lab.set_up("codex")
    repo = lab.repo()
    DRIVERS["codex"].configure(lab.laptop, lab.model.url, "", sandbox="workspace-write")
    session = begun_there(lab, clone_there(lab, repo), DRIVERS["codex"].one_shot("hello"))
    home = lab.laptop.ask("pull", session)[-1]

    def sandbox_after(prompt, argv):
        terminal = lab.laptop.terminal([*argv, "--no-daemon", prompt], repo)
        until(lambda: any(prompt in request.prompts for request in lab.asked_here()), explain=terminal.screen)
        terminal.close()
        lab.wait_for_activity(home["session"], "exited")
        (rollout,) = lab.laptop.home.glob(f".codex/sessions/**/*{home['session']}*")
        contexts = [row for row in map(json.loads, rollout.read_text().splitlines()) if row["type"] == "turn_context"]
        return contexts[-1]["payload"]["sandbox_policy"]["type"]

    assert sandbox_after("by hand", ["codex", "resume", "-C", ".", home["session"]]) == "read-only"
    assert sandbox_after("as printed", shlex.split(home["resume"].partition("&&")[2])) == "workspace-write"


def test_copilot_does_not_keep_the_workstations_allow_all(lab):
    lab.set_up("copilot")
    repo = lab.repo()
    session = begun_there(lab, clone_there(lab, repo), DRIVERS["copilot"].one_shot("hello"))
    terminal = lab.laptop.terminal(["sh", "-c", lab.laptop.ask("pull", session)[-1]["resume"]])
    terminal.wait_for("hello")
    terminal.type("RUN: touch risky")
    terminal.wait_for("Do you want to")
    assert not (repo / "risky").exists()


def test_a_pull_that_is_called_off_lets_the_turn_go_on_there(lab):
    lab.set_up("pi")
    there = clone_there(lab, lab.repo())
    terminal = lab.workstation.terminal(DRIVERS["pi"].interactive(), there)
    terminal.wait_for(DRIVERS["pi"].ready)
    terminal.type("LOOP 99: sleep 0.3; echo step >> log")
    until((there / "log").exists, explain=terminal.screen)
    (session,) = own_sessions(lab)
    # It cannot be packed, which shows only after the fence.
    lab.workstation.run("sh", "-c", "rm notes.txt; mkfifo notes.txt", cwd=there)
    status = lab.laptop.ask("pull", session, check=False)[-1]
    assert (status["state"], status["owner"], status["error"]["code"]) == ("failed", "workstation", "cannot_travel")
    until(lambda: any("did not happen" in prompt for request in lab.asked_there() for prompt in request.prompts))
    assert not fence_there(lab, "pi", session) and not lab.sessions()
    assert lab.laptop.ask("back", status["id"], check=False)[-1]["error"]["code"] == "nothing_to_bring"


def test_a_session_in_a_worktree_comes_into_a_new_folder_and_overlapping_work_lands_beside(lab):
    lab.set_up("claude")
    repo = lab.repo()
    there = clone_there(lab, repo)
    lab.workstation.git(there, "worktree", "add", "-q", "-b", "fix", "../fix")
    first = begun_there(lab, there.parent / "fix", DRIVERS["claude"].one_shot("RUN: echo fixed > fix"))
    new = lab.laptop.home / "new/app"
    assert lab.laptop.ask("pull", first, "--into", str(new))[-1]["cwd"] == str(new)
    assert lab.laptop.git(new, "status", "-sb").split() == ["##", "fix", "??", "fix"]

    second = begun_there(lab, there, DRIVERS["claude"].one_shot("RUN: echo there > README.md"))
    write(repo / "README.md", "here\n")
    apart = lab.laptop.ask("pull", second, cwd=repo)[-1]
    assert (repo / "README.md").read_text() == "here\n" and Path(apart["cwd"], "README.md").read_text() == "there\n"
    lab.laptop.git(repo, "checkout", "README.md")
    assert lab.laptop.ask("back", apart["id"])[-1]["cwd"] == str(repo)
    assert (repo / "README.md").read_text() == "there\n"
    until(lambda: not lab.laptop.processes("--as-worker"))
    lab.laptop.handoff("gc")
    assert not list(lab.workstation.home.glob(".local/state/handoff/pulls/*/*"))
