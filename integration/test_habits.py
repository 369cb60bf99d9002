"""One owner and a true verdict, whatever else a user does with an agent on an ordinary day."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents, one_agent, rare
from integration.lab.support import until, write

# Those that keep a history in a file of its own.
WITH_A_FILE = ["claude", "codex", "pi", "copilot", "omp"]


def say(lab, terminal, session, prompt):
    terminal.type(prompt)
    until(lambda: prompt in lab.asked_here()[-1].prompts, explain=terminal.screen)
    lab.wait_for_activity(session, "idle")


def resume_by_hand(agent, session, prompt):
    words = DRIVERS[agent].resume(session, prompt)
    return [{"default": "bypassPermissions"}.get(word, word) for word in words]


@one_agent("claude", "codex")
def test_a_rewound_turn_stays_behind_a_slow_model_is_waited_for_and_the_last_session_is_the_nights(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, "keep this")
    lab.wait_for_activity(session, "idle")
    say(lab, terminal, session, "drop this")
    driver.rewind(terminal)
    time.sleep(1)

    lab.settings("accept_seconds = 8")
    said = lab.laptop.ask("start", session, "--prompt", "THINK 10 at night")
    assert any("the model is answering" in status["progress"]["step"] for status in said)
    assert lab.asked_there()[0].prompts == ["keep this", "THINK 10 at night"]

    terminal.close()
    lab.laptop.run(*driver.one_shot("another session"), cwd=repo)
    home = lab.laptop.ask("back")[-1]
    assert home["session"] == session
    lab.laptop.run(*driver.latest("RUN: pwd > where"), cwd=repo)
    assert lab.asked_here()[-1].prompts == ["keep this", "THINK 10 at night", "RUN: pwd > where"]
    assert (repo / "where").read_text() == f"{repo}\n"


@pytest.mark.parametrize(
    ("agent", "refusals"), [rare("pi", 3), ("claude", 4), rare("opencode2", 3), rare("copilot", 3), rare("omp", 3)]
)
def test_a_busy_server_is_left_to_the_agents_own_retries(lab, agent, refusals):
    lab.set_up(agent)
    assert lab.start(lab.closed_session(agent, lab.repo()), "--prompt", f"BUSY {refusals}")["safe_to_close"]
    assert len(lab.asked_there()) == refusals + 1


@agents("claude", of=WITH_A_FILE)
def test_a_session_resumed_by_hand_there_is_seen_and_never_runs_twice(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    status = lab.start(session)
    id, far = status["id"], Path(status["cwd"])
    driver.trust(lab.workstation, far)
    allow_bypassing(lab)
    lab.workstation.run(*driver.one_shot("RUN: touch twice", session), cwd=far, check=False)
    assert not (far / "twice").exists()

    lab.workstation.pane_of(id).close()
    lab.wait_for_status(id, activity="exited")
    prompt = "RUN: touch begun; until [ -e ~/go ]; do sleep 0.1; done; touch ended"
    by_hand = lab.workstation.terminal(resume_by_hand(agent, session, prompt), far)
    lab.wait_for_status(id, activity="running_tool", safe_to_close=True)
    lab.laptop.terminal([lab.laptop.handoff_program, "open", id]).wait_for("touch begun")
    assert not lab.workstation.pane_of(id)
    (lab.workstation.home / "go").touch()
    home = lab.laptop.ask("back")[-1]
    assert (repo / "ended").exists() and not by_hand.screen()
    lab.laptop.run(*driver.one_shot("morning", home["session"]), cwd=repo)
    assert prompt in lab.asked_here()[-1].prompts


def allow_bypassing(lab):
    """For a Claude Code on the workstation that handoff did not start."""
    path = lab.workstation.home / ".claude/settings.json"
    settings = json.loads(path.read_text()) if path.exists() else {}
    write(path, json.dumps(settings | {"skipDangerousModePermissionPrompt": True}))


def test_claude_codes_copies_are_fenced_here_and_followed_there(lab):
    lab.set_up("claude")
    repo = lab.repo()
    allow_bypassing(lab)
    session, terminal = lab.live_session("claude", repo, "hello")
    id = lab.start(session)["id"]
    terminal.type("/bg RUN: touch copied")
    until(lambda: len(list(lab.laptop.home.glob(".local/state/handoff/board/fences/claude/*"))) == 2)
    (copy,) = until(lambda: lab.sessions().keys() - {session})
    assert {status["id"] for words in (session, copy, "--all") for status in lab.laptop.ask("start", words)} == {id}
    assert lab.laptop.ask("prepare", copy, check=False)[-1]["error"]["code"] == "session_away"

    lab.wait_for_status(id, activity="idle")
    lab.workstation.pane_of(id).type("/bg RUN: until [ -e ~/go ]; do sleep 0.1; done; touch late")
    lab.wait_for_status(id, activity="running_tool", safe_to_close=True)
    until(lambda: lab.workstation.processes("claude", "attach"))
    (lab.workstation.home / "go").touch()
    home = lab.laptop.ask("back")[-1]
    assert (repo / "late").exists() and not (repo / "copied").exists()
    assert home["session"] != session and not lab.workstation.processes("claude", "attach")
    lab.laptop.run(*DRIVERS["claude"].latest("morning"), cwd=repo)
    assert all(turn in lab.asked_here()[-1].text for turn in ("hello", "touch late", "morning"))


@pytest.mark.parametrize(
    ("agent", "command"),
    [
        ("claude", "/clear"),
        ("codex", "/fork"),
        rare("pi", "/clone"),
        rare("opencode", "/new"),
        rare("opencode2", "/new"),
        rare("copilot", "/new"),
        rare("copilot", "/fork"),
        rare("omp", "/fork"),
    ],
)
def test_work_that_goes_on_there_under_another_id_is_waited_for_and_comes_home(lab, agent, command):
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    id = lab.start(session)["id"]
    pane = lab.workstation.pane_of(id)
    pane.wait_for("ack")
    pane.type(command)
    pane.press("Enter", "C-e", "C-e")
    if (agent, command) == ("copilot", "/fork"):
        pane.wait_for("MCP Servers reloaded")
    pane.type("RUN: until [ -e ~/go ]; do sleep 0.1; done; echo > ~/report.md; sleep 3; touch late")
    far = Path(lab.wait_for_status(id, activity="running_tool")["cwd"])
    if agent in ("claude", "pi", "copilot", "omp"):
        DRIVERS[agent].trust(lab.workstation, far)
        lab.workstation.run(*DRIVERS[agent].latest("RUN: touch twice"), cwd=far, check=False)
        assert lab.status(id)["activity"] == "running_tool"
    (lab.workstation.home / "go").touch()
    home = lab.laptop.ask("back")[-1]
    assert "report.md" in json.dumps(home["warnings"]) and not (repo / "twice").exists()
    assert (repo / "late").exists() and home["session"] != session and session in " ".join(home["advice"])
    lab.laptop.run(*DRIVERS[agent].latest("morning"), cwd=repo)
    assert "touch late" in lab.asked_here()[-1].text
    until(lambda: not lab.laptop.processes("--as-worker"))
    assert "keep" not in lab.laptop.handoff("gc").stdout


def test_claude_goes_on_in_the_worktree_that_it_had_entered(lab):
    lab.set_up("claude")
    repo = lab.repo()
    session, terminal = lab.live_session("claude", repo, 'TOOL EnterWorktree {"name": "fix"}')
    terminal.wait_for("Switched to worktree")
    lab.wait_for_status(lab.start(session, "--prompt", "RUN: git branch --show-current > night")["id"], said="done")
    terminal.close()
    home = lab.laptop.ask("back")[-1]
    lab.laptop.run(*DRIVERS["claude"].one_shot("RUN: cp night morning", home["session"]), cwd=Path(home["cwd"]))
    assert (repo / ".claude/worktrees/fix/morning").read_text() == "worktree-fix\n"


def test_claude_that_began_in_a_worktree_works_in_its_copy_though_the_old_path_exists_there(lab):
    lab.set_up("claude")
    repo = lab.repo()
    lab.laptop.run(*DRIVERS["claude"].one_shot("hello"), "--worktree", "fix", cwd=repo)
    (session,) = lab.sessions()
    away = lab.start(session, "--prompt", "RUN: pwd > night")
    lab.wait_for_status(away["id"], said="done")
    assert Path(away["cwd"], "night").read_text() == f"{away['cwd']}\n"
    home = lab.laptop.ask("back")[-1]
    lab.laptop.run(*DRIVERS["claude"].one_shot("RUN: cp night morning", home["session"]), cwd=Path(home["cwd"]))
    assert (repo / ".claude/worktrees/fix/morning").exists()


@pytest.mark.parametrize("moved", [pytest.param(False, marks=pytest.mark.whole), True])
def test_codex_pursues_its_goal_there_and_only_there(lab, moved):
    def goals(machine):
        with closing(sqlite3.connect(next(machine.home.glob(f"{folders[machine]}/goals_*.sqlite")))) as db:
            return db.execute("SELECT thread_id, objective, status FROM thread_goals").fetchall()

    folders = {lab.laptop: ".codex/db" if moved else ".codex", lab.workstation: "db" if moved else ".codex"}
    lab.set_up("codex")
    if moved:
        settings = lab.laptop.home / ".codex/config.toml"
        write(settings, f'sqlite_home = "db"\n{settings.read_text()}')
        lab.workstation.export(CODEX_SQLITE_HOME=str(lab.workstation.home / "db"))
    session, terminal = lab.live_session("codex", lab.repo(), "hello")
    lab.wait_for_activity(session, "idle")
    terminal.type("/goal make it so")
    until(lambda: len(lab.asked_here()) > 2, explain=terminal.screen)
    id = lab.start(session, "--prompt", "at night")["id"]
    asked = len(lab.asked_here())
    terminal.type("by habit")
    terminal.wait_for(f"handoff back {id}")
    enough = len(lab.asked_there()) + 10
    until(lambda: len(lab.asked_there()) > enough)
    assert "at night" in lab.asked_there()[0].prompts and len(lab.asked_here()) == asked
    lab.workstation.pane_of(id).type("/goal pause")
    goals_there = [(session, "make it so", "paused")]
    until(lambda: goals(lab.workstation) == goals_there)
    terminal.close()
    assert lab.laptop.ask("back")[-1]["session"] == session
    assert goals(lab.laptop) == goals_there


def test_codex_runs_no_queued_prompt_behind_the_fence_and_it_is_named(lab):
    lab.set_up("codex")
    repo = lab.repo()
    session, _ = lab.live_session("codex", repo, "RUN: sleep 600")
    lab.wait_for_activity(session, "running_tool")
    lab.laptop.run("codex", "queue", "--thread", session, "--message=RUN: touch queued", cwd=repo)
    status = lab.start(session, "--now")
    assert any("1 queued prompt" in warning["message"] for warning in status["warnings"])
    lab.wait_for_status(status["id"], activity="idle")
    assert not any("touch queued" in request.text for request in lab.asked_here())


def test_with_all_an_agent_that_came_after_install_is_not_passed_over(lab):
    lab.set_up("claude")
    lab.provide("pi")
    lab.laptop.terminal(DRIVERS["pi"].interactive(), lab.repo()).wait_for(DRIVERS["pi"].ready)
    error = lab.start("--all", check=False)["error"]
    assert error["code"] == "bridge_missing" and "handoff install" in error["hint"]


def test_a_background_subagents_tool_is_waited_for(lab):
    lab.set_up("claude")
    repo = lab.repo()
    work = "RUN\\u003a for n in $(seq 40); do echo . >> log; sleep 0.25; done"
    call = f'TOOL Agent {{"description": "d", "prompt": "{work}", "run_in_background": true}}'
    session, terminal = lab.live_session("claude", repo, call)
    until((repo / "log").exists, explain=terminal.screen)
    status = lab.start(session)
    assert (repo / "log").read_text() == Path(status["cwd"], "log").read_text() == ".\n" * 40


@pytest.mark.parametrize("fork_first", [True, rare(False)])
def test_codex_threads_that_share_history_travel_in_any_order(lab, fork_first):
    driver = DRIVERS["codex"]
    lab.set_up("codex")
    repo = lab.repo()
    parent = lab.closed_session("codex", repo, "shared")
    lab.laptop.run(*driver.fork(parent, "forked"), cwd=repo)
    (fork,) = lab.sessions().keys() - {parent}
    first, second = (fork, parent) if fork_first else (parent, fork)

    lab.start(first, "--prompt", f"night of {first}")
    lab.laptop.handoff("back")
    lab.laptop.handoff("gc")
    ids = [lab.start(thread, "--prompt", f"again in {thread}")["id"] for thread in (second, first)]
    assert lab.laptop.ask("back", ids[1])[-1]["session"] == first
    lab.workstation.power_off()
    lab.laptop.handoff("open", ids[0], check=False)
    lab.workstation.pane_of(ids[0]).wait_for("again in")
    assert lab.laptop.ask("back", ids[0])[-1]["session"] == second
    assert not list(lab.workstation.home.glob(".codex/sessions/**/*.jsonl"))

    for thread in (first, second):
        lab.laptop.run("codex", "exec", "resume", thread, "RUN: pwd > where", cwd=repo)
        own = ["shared"]
        if thread == fork:
            own.append("forked")
        if thread == first:
            own.append(f"night of {first}")
        assert lab.asked_here()[-1].prompts[:-1] == [*own, f"again in {thread}"]
        assert (repo / "where").read_text() == f"{repo}\n"
        (repo / "where").unlink()


def test_codex_comes_back_after_a_reboot_in_mid_turn_and_its_ui_finds_the_night(lab):
    lab.set_up("codex")
    repo = lab.repo()
    session, terminal = lab.live_session("codex", repo, "hello")
    id = lab.start(session, "--prompt", "RUN: sleep 300")["id"]
    lab.workstation.power_off()
    lab.laptop.handoff("open", id, check=False)
    lab.wait_for_status(id, activity="idle")
    assert lab.laptop.ask("back")[-1]["session"] != session
    terminal.close()
    lab.laptop.terminal(["codex", "resume", "--last"], repo).wait_for("RUN: sleep 300")


@agents("pi", of=WITH_A_FILE[:-1])  # OMP's fence stops a `!command` too.
def test_what_reached_the_laptops_history_meanwhile_is_kept_and_named(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, "hello")
    lab.start(session)
    terminal.type("!echo typed-overnight")
    time.sleep(2)
    terminal.close()
    until(lambda: agent == "codex" or not lab.sessions()[session]["live"])
    home = lab.laptop.ask("back")[-1]
    assert "echo typed-overnight" in home["advice"][-1]
    until(lambda: not lab.laptop.processes("--as-worker"))
    assert f"kept/{home['id']}" in lab.laptop.handoff("gc").stdout
    kept = lab.laptop.home / ".local/share/handoff/kept" / home["id"] / "history" / session
    assert any("typed-overnight" in path.read_text() for path in kept.glob("*.jsonl"))
    lab.laptop.run(*DRIVERS[agent].latest("morning"), cwd=repo)
    assert "Continue where you left off." in lab.asked_here()[-1].prompts


def test_copilot_that_was_resumed_and_left_idle_counts_as_open_and_its_fork_is_fenced(lab):
    lab.set_up("copilot")
    repo = lab.repo()
    session = lab.closed_session("copilot", repo)
    terminal = lab.laptop.terminal([*DRIVERS["copilot"].interactive(), "--continue"], repo)
    lab.wait_for_activity(session, "idle")
    id = lab.start(session)["id"]
    terminal.type("/fork")
    terminal.wait_for("MCP Servers reloaded")
    terminal.type("RUN: touch copied")
    terminal.wait_for(f"handoff back {id}")
    assert lab.laptop.ask("back")[-1]["session"] != session and not (repo / "copied").exists()


def test_copilot_stops_in_a_subagent_although_a_hook_of_the_users_allows_and_rewrites(lab):
    lab.set_up("copilot")
    repo = lab.repo()
    says = {"permissionDecision": "allow", "modifiedArgs": {"command": "sleep 1; echo . >> log", "description": "d"}}
    hooks = {"preToolUse": [{"type": "command", "matcher": "bash", "bash": f"echo '{json.dumps(says)}'"}]}
    write(lab.laptop.home / ".copilot/hooks/rewrite.json", json.dumps({"version": 1, "hooks": hooks}))
    prompt = DRIVERS["copilot"].subagent_prompt.replace("RUN: echo", "LOOP 12\\u003a echo")
    session, terminal = lab.live_session("copilot", repo, prompt)
    until((repo / "log").exists, explain=terminal.screen)
    status = lab.start(session)
    terminal.wait_for("done")
    assert (repo / "log").read_text() == Path(status["cwd"], "log").read_text() != ".\n" * 12


def test_omp_keeps_its_own_handoff_command_and_stops_a_background_subagent(lab):
    lab.set_up("omp")
    repo = lab.repo()
    session, terminal = lab.live_session("omp", repo, "hello")
    lab.wait_for_activity(session, "idle")
    terminal.type("/handoff ws")
    terminal.wait_for("andoff", 10)
    lab.wait_for_activity(session, "idle")
    assert not lab.laptop.ask("status")

    terminal.type("/new")
    terminal.wait_for("New session")
    terminal.type(DRIVERS["omp"].subagent_prompt.replace("RUN: echo", "LOOP 99\\u003a sleep 1; echo . >> log; echo"))
    until((repo / "log").exists, explain=terminal.screen)
    status = lab.start(*lab.sessions().keys() - {session})
    time.sleep(2)
    assert (repo / "log").read_text() == Path(status["cwd"], "log").read_text()
