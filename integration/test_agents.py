"""The conformance suite: what every agent's adapter and bridge must do, with the real program."""

import time
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents, every_agent, one_agent, rare
from integration.lab.pair import CONTINUE, LAPTOP_KEY, WORKSTATION_KEY
from integration.lab.support import free_port, until

HELD_TOOL = "echo . >> ../started; until [ -e ../go ]; do sleep 0.1; done; echo result-$((6*7))"


def far_pane(lab, status):
    return lab.workstation.pane_of(status["id"])


def start_and_release_tool(lab, session, repo, *words):
    """The tool ends only once handoff has said that it waits for it."""
    start = lab.laptop.spawn(lab.laptop.handoff_program, "start", session, *words)
    said = ""
    for line in start.stdout:
        said += line
        if "waiting for" in line and "echo . >>" in line:
            (repo.parent / "go").touch()
    assert start.wait() == 0, said
    assert (repo.parent / "go").exists(), said
    return lab.laptop.ask("status")[-1]


@every_agent
def test_mid_turn_out_and_twice_back(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, f"LOOP 5: {HELD_TOOL}")
    lab.wait_for_activity(session, "running_tool")
    listed = lab.sessions()[session]
    assert (listed["agent"], listed["host"], listed["cwd"]) == (agent, "terminal", str(repo))
    until((repo.parent / "started").exists)

    status = start_and_release_tool(
        lab, session, repo, "--prompt", "RUN: pwd > where; echo db=$OPENCODE_DB. night-$((1+1))"
    )
    assert (status["state"], status["safe_to_close"], status["owner"]) == ("running", True, "workstation")
    assert status["warnings"] == []
    first = lab.asked_there()[0]
    assert "result-42" in first.text
    assert first.body["model"] == driver.model
    assert "approves nothing" in first.text and "approves nothing" not in first.system
    until(lambda: any("night-2" in request.text for request in lab.asked_there()))
    assert Path(status["cwd"], "where").read_text().strip() == status["cwd"]
    assert "db=. night-2" in lab.asked_there()[-1].text
    lab.wait_for_status(status["id"], activity="idle")
    far_pane(lab, status).wait_for("done")

    asked = len(lab.asked_here())
    terminal.type("typed overnight")
    terminal.wait_for(f"handoff back {status['id']}")
    assert (repo.parent / "started").read_text() == ".\n"
    assert len(lab.asked_here()) == asked

    home = lab.laptop.ask("back", status["id"])[-1]
    assert (home["state"], home["owner"], home["cwd"]) == ("returned", "laptop", str(repo))
    assert (repo / "where").exists()
    assert len(lab.asked_here()) == asked
    until(lambda: not far_pane(lab, status))
    terminal.close()
    until(lambda: not lab.sessions().get(session, {}).get("live"))
    lab.laptop.run(*driver.latest("morning one"), cwd=repo)
    assert all(turn in lab.asked_here()[-1].text for turn in ("result-42", "night-2", "morning one"))

    again = lab.start(home["session"], "--prompt", "RUN: echo night-$((1+2))")
    until(lambda: any("night-3" in request.text for request in lab.asked_there()))
    home = lab.laptop.ask("back", again["id"])[-1]
    lab.laptop.run(*driver.one_shot("morning two", home["session"]), cwd=repo)
    turns = ("result-42", "night-2", "morning one", "night-3", "morning two")
    assert all(turn in lab.asked_here()[-1].text for turn in turns)


@every_agent
def test_the_fence_outlives_a_restart_and_spares_a_sibling(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    listed = lab.sessions()[session]
    assert (listed["activity"], listed["host"]) == ("exited", "terminal")
    lab.live_session(agent, repo, "LOOP 500: sleep 0.5; echo . >> ../sibling")
    status = lab.start(session)
    assert status["safe_to_close"]
    assert [request.prompts.count(CONTINUE) for request in lab.asked_there()] == [1]

    steps = until(lambda: (repo.parent / "sibling").exists() and (repo.parent / "sibling").read_text())
    until(lambda: len((repo.parent / "sibling").read_text()) > len(steps) + 2)
    lab.laptop.power_off()
    refused = lab.laptop.run(*driver.one_shot("RUN: touch forbidden", session), cwd=repo, check=False)
    assert not any("forbidden" in request.text for request in lab.asked_here())
    # `codex exec` prints only that a hook blocked the prompt.
    assert ("Blocked" if agent == "codex" else f"handoff back {status['id']}") in refused.stdout + refused.stderr
    lab.laptop.run(*driver.fork(session, "RUN: touch copied"), cwd=repo, check=False)
    assert not (repo / "copied").exists()

    assert lab.laptop.ask("cancel", status["id"])[-1]["state"] == "cancelled"
    assert not lab.workstation.processes(driver.word)
    lab.laptop.run(*driver.one_shot("RUN: touch allowed", session), cwd=repo)
    assert (repo / "allowed").exists()


@every_agent
def test_only_a_real_answer_is_acceptance(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    for url, key, code in (
        (lab.model.url, "bad-key", "model_auth"),
        (lab.model.url, "limit-key", "model_rate_limited"),
        (f"http://127.0.0.1:{free_port()}", WORKSTATION_KEY, "model_unreachable"),
    ):
        driver.install(lab.workstation, url, key)
        said = lab.laptop.ask("start", session, check=False)
        assert not any(status["safe_to_close"] for status in said)
        assert (said[-1]["state"], said[-1]["owner"], said[-1]["error"]["code"]) == ("failed", "laptop", code)
        assert said[-1]["error"]["hint"]
        assert not lab.workstation.processes(driver.word)
    driver.install(lab.workstation, lab.model.url, WORKSTATION_KEY)
    lab.settings("accept_seconds = 20")
    for prompt in ("FAIL", "EMPTY"):
        said = lab.laptop.ask("start", session, "--prompt", prompt, check=False)
        assert not any(status["safe_to_close"] for status in said)
        assert said[-1]["error"]["code"] == "model_error", prompt
    lab.laptop.run(*driver.one_shot("still mine", session), cwd=repo)
    assert "first-turn" in lab.asked_here()[-1].text
    assert CONTINUE not in lab.asked_here()[-1].text


def test_pi_is_quoted_if_it_exits_after_a_screenful(lab):
    lab.set_up("pi")
    session, real = lab.closed_session("pi", lab.repo()), DRIVERS["pi"].binary()
    lab.workstation.script(
        "pi", f'[ "$1" != --session ] || {{ seq 200; echo bad extension; exit 1; }}\nexec {real} "$@"'
    )
    assert lab.start(session, check=False)["error"]["message"].endswith("200 bad extension")


@one_agent("claude", "codex")
def test_a_first_prompt_that_looks_like_a_command_is_text(lab, agent):
    lab.set_up(agent)
    session = lab.closed_session(agent, lab.repo())
    for prompt in ("--help", "doctor", "exit", "/handoff", "!touch ran"):
        status = lab.start(session, f"--prompt={prompt}")
        assert lab.asked_there()[-1].prompts[-1].strip().removeprefix("\\") == prompt
        assert not Path(status["cwd"], "ran").exists()
        lab.laptop.handoff("cancel", status["id"])


@one_agent("opencode", "claude", "codex")
def test_from_inside_with_the_primer_and_the_window(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    lab.laptop.script("notify-send", 'echo "$@" >> ~/notifications')
    build, define = lab.alis_workspace()
    session, terminal = lab.live_session(agent, build / "cli/v1", "LOOP 500: sleep 1")
    lab.wait_for_activity(session, "running_tool")
    assert lab.asked_here()[-1].text.count("alis.os.cli.v1") == 1
    assert f"{define}/alis/os/cli/v1" in lab.asked_here()[-1].text
    if driver.interrupt_key:
        terminal.keys(driver.interrupt_key)
        lab.wait_for_activity(session, "idle")

    terminal.type(f"{driver.handoff_command} ws")
    panes = until(lambda: set(lab.laptop.tmux("list-panes", "-a", "-F", "#{pane_id}").split()) - {terminal.pane})
    window = type(terminal)(lab.laptop, panes.pop())
    window.wait_for("Press Enter")
    assert "Safe to close." in window.screen("-S", "-")
    assert "████" in window.screen()
    assert not any(request.prompts[-1].startswith(driver.handoff_command) for request in lab.asked_here())
    if agent not in ("claude", "codex", "copilot"):
        terminal.wait_for("Safe to close")
    until(lambda: "Safe to close" in lab.laptop.run("cat", "notifications", check=False).stdout)
    terminal.close()
    assert "Press Enter" in window.screen()


@one_agent("opencode2", "pi")
def test_the_agent_itself_hands_off_and_now_interrupts(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    session, _ = lab.live_session(agent, repo, "RUN: ~/bin/handoff start --json > ../said; sleep 300")
    (status,) = until(lambda: lab.laptop.ask("status"))
    assert status["session"] == session
    until(lambda: "sleep 300" in lab.status(status["id"])["progress"]["step"])
    assert '"safe_to_close": false' in (repo.parent / "said").read_text()
    joined = lab.start(session, "--now")
    assert (joined["id"], joined["safe_to_close"]) == (status["id"], True)
    assert not lab.laptop.processes(exactly="sleep 300")


@agents("claude")
def test_a_permission_prompt_is_reported_and_never_answered(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    argv = driver.careful(lab.laptop, lab.model.url, LAPTOP_KEY)
    session, terminal = lab.live_session(agent, repo, driver.risky_prompt, argv)
    lab.wait_for_activity(session, "waiting_input")

    # The workstation's own default is to allow everything.
    status = lab.start(session, "--prompt", driver.risky_prompt)
    assert status["safe_to_close"]
    expected = ["question_dropped"] if agent == "pi" else ["question_dropped", "will_ask"]
    assert [warning["code"] for warning in status["warnings"]] == expected
    assert "touch risky" in status["warnings"][0]["message"]
    assert "They gave none, so it is not approved" in lab.asked_there()[0].text
    assert "touch risky" in lab.wait_for_status(status["id"], activity="waiting_input")["detail"]
    # The laptop's question has been withdrawn, so this approves nothing.
    lab.laptop.tmux("send-keys", "-t", terminal.pane, "Enter", check=agent != "copilot")  # Its UI has been ended.
    time.sleep(2)
    assert not (repo / "risky").exists()
    assert not Path(status["cwd"], "risky").exists()
    home = lab.laptop.ask("back", status["id"])[-1]
    assert (home["state"], [warning["code"] for warning in home["warnings"]]) == ("returned", ["question_dropped"])


@one_agent("opencode2", "claude", of=["opencode", "opencode2", "claude", "omp"])
def test_only_a_clean_read_only_command_runs_unasked(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    argv = DRIVERS[agent].careful(lab.laptop, lab.model.url, LAPTOP_KEY)
    session, terminal = lab.live_session(agent, repo, "RUN: handoff status", argv)
    until(lambda: any("No handoffs" in request.text for request in lab.asked_here()), explain=terminal.screen)
    lab.wait_for_activity(session, "idle")
    asked = len(lab.asked_here())
    terminal.type("RUN: handoff doctor")
    until(lambda: len(lab.asked_here()) == asked + 2, explain=terminal.screen)
    assert "multiplexer" not in lab.asked_here()[-1].text
    lab.wait_for_activity(session, "idle")
    terminal.type("RUN: handoff status; touch chained")
    lab.wait_for_activity(session, "waiting_input")
    time.sleep(2)
    assert not (repo / "chained").exists()


@one_agent("opencode", "claude", "codex", of=[name for name in DRIVERS if name != "pi"])  # Pi has none.
def test_subagents_and_long_output_arrive_and_return(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, driver.subagent_prompt)
    until(lambda: any("sub42" in request.text for request in lab.asked_here()), explain=terminal.screen)
    lab.wait_for_activity(session, "idle")
    asked = len(lab.asked_here())
    # opencode 1.x drops what it has not read by the time that the command ends.
    terminal.type("RUN: seq 100000 130000; sleep 2")
    until(lambda: len(lab.asked_here()) >= asked + 2)
    lab.wait_for_activity(session, "idle")
    assert list(lab.sessions()) == [session]

    status = lab.start(session)
    assert status["safe_to_close"]
    # Looked for outside handoff's own copies, in what the agent keeps.
    stores = [
        ".claude/projects",
        ".codex/sessions",
        ".copilot/session-state",
        ".omp/agent/sessions",
        ".local/share/opencode",
        f".local/state/handoff/guests/{status['id']}",
    ]
    search = ("grep", "-rlsa", "--exclude-dir=out", "--exclude-dir=history", "-e")
    assert lab.workstation.run(*search, "sub42", *stores, check=False).stdout
    if agent not in ("codex", "copilot"):  # They keep none.
        assert lab.workstation.run(*search, "^115000$", *stores, check=False).stdout
    assert lab.laptop.ask("back", status["id"])[-1]["state"] == "returned"


@one_agent("claude", "pi")
def test_an_old_path_is_turned_back(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    status = lab.start(lab.closed_session(agent, repo), "--prompt", f"RUN: touch {repo}/wrong-machine")
    until(lambda: any("Make the call again" in request.text for request in lab.asked_there()))
    assert f"{repo} is now {status['cwd']}. Make the call again" in lab.asked_there()[-1].text
    assert not (repo / "wrong-machine").exists()


@pytest.mark.parametrize(
    ("agent", "settings", "old", "new", "code"),
    [
        ("opencode2", ".config/opencode/opencode.json", '"m2"', '"m3"', "model_unknown"),
        ("pi", ".pi/agent/models.json", '"m2"', '"m3"', "model_unknown"),
        rare("omp", ".omp/agent/models.yml", '"m2"', '"m3"', "model_unknown"),
        rare("copilot", ".bashrc", "COPILOT_PROVIDER_BASE_URL", "NO_URL", "signed_out"),
        ("claude", ".bashrc", "ANTHROPIC_API_KEY", "NO_KEY", "signed_out"),
        ("codex", ".bashrc", "LAB_KEY", "NO_KEY", "signed_out"),
    ],
)
def test_a_workstation_that_worked_before_is_checked_again_before_the_fence(lab, agent, settings, old, new, code):
    lab.set_up(agent)
    session = lab.closed_session(agent, lab.repo())
    lab.laptop.handoff("cancel", lab.start(session)["id"])
    path = lab.workstation.home / settings
    path.write_text(path.read_text().replace(old, new))
    said = lab.laptop.ask("start", session, check=False)
    assert said[-1]["error"]["code"] == code
    assert {status["state"] for status in said} <= {"preparing", "cancelling", "failed"}


@agents("opencode2", of=["opencode", "opencode2"])
def test_auto_holds_before_the_ui_has_attached_and_a_turn_taken_while_preparing_travels(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    argv = [*driver.careful(lab.laptop, lab.model.url, LAPTOP_KEY), "--auto"]
    session, terminal = lab.live_session(agent, lab.repo(), "hello", argv)
    lab.wait_for_activity(session, "idle")
    # The server starts when it is let, and no UI ever does.
    program = (lab.workstation.bin / "opencode").resolve()
    gate = "case $1 in serve) until [ -e ~/go ]; do sleep 0.1; done ;; attach | --server) sleep 999 ;; esac"
    lab.workstation.script("opencode", f'{gate}\nexec {program} "$@"')

    id = lab.start(session, "--detach", "--prompt", driver.risky_prompt)["id"]
    until(lambda: lab.status(id)["progress"]["step"].startswith("starting"))
    terminal.type("a late turn")
    until(lambda: "a late turn" in lab.asked_here()[-1].prompts)
    (lab.workstation.home / "go").touch()
    status = lab.laptop.ask("status", id, "--watch")[-1]
    assert status["warnings"] == []
    assert "a late turn" in lab.asked_there()[0].prompts
    until(Path(status["cwd"], "risky").exists)
