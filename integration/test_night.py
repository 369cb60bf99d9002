"""Seeing and steering a session that is away, with every real agent."""

import json
import re
import signal
import sqlite3
import sys
import urllib.request
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.faults import Sabotage
from integration.lab.marks import agents, one_agent
from integration.lab.pair import CONTINUE, LAPTOP_KEY, WORKSTATION_KEY
from integration.lab.support import free_port, listening, until, write
from tests.repos import every_byte

NOTIFY = """notify = 'echo "$HANDOFF_EVENT $HANDOFF_QUESTION $HANDOFF_MESSAGE" >> ~/events'\n"""
AWKWARD = "/help me 'a' \"b\" $(touch c) `d`;\n!second line\nthird\nfourth\nfifth \\"
TITLE_SETTER = "\x1b]0;owned\x07\x1b[2J"


def said(lab, id, machine=None):
    return [(row["kind"], row["text"]) for row in (machine or lab.laptop).ask("log", id)]


def events(lab):
    path = lab.workstation.home / "events"
    return path.read_text().splitlines() if path.exists() else []


def times_given(lab, text):
    return sum(text in prompt for prompt in lab.asked_there()[-1].prompts)


def refusal(machine, *words):
    return machine.ask(*words, check=False)[-1]["error"]["code"]


@one_agent("opencode2", "claude", "codex", "pi")
def test_log_send_and_diff(lab, agent):
    lab.set_up(agent)
    lab.settings(NOTIFY)
    repo, laptop = lab.repo(), lab.laptop
    write(repo / "evening.txt", "one\n")
    status = lab.start(lab.closed_session(agent, repo), "--prompt", "RUN: echo two >> evening.txt")
    id, pane = status["id"], lab.workstation.pane_of(status["id"])
    lab.wait_for_status(id, activity="idle", said="done")
    prompt, tool, answer = said(lab, id)
    assert (prompt, answer) == (("prompt", "RUN: echo two >> evening.txt"), ("answer", "done"))
    assert tool[0] == "tool" and tool[1].endswith(": echo two >> evening.txt")
    assert laptop.handoff("diff").stdout.endswith("+++ b/evening.txt\n@@ -1 +1,2 @@\n one\n+two\n")
    follower = laptop.spawn(laptop.handoff_program, "log", "--follow", "--json")

    pane.wait_for("done")
    pane.keys("-l", "half typed")
    pane.wait_for("half typed")
    sabotage = Sabotage(lab)
    sabotage.arm("Send", "after", "reply lost")
    assert laptop.ask("send", id, "-", feed=AWKWARD)[0]["prompt"] == "sent" and sabotage.has_struck()
    lab.wait_for_status(id, activity="idle", said="ack")
    assert lab.asked_there()[-1].prompts[-1].removeprefix("\\") == AWKWARD and times_given(lab, "/help me") == 1
    pane.wait_for("half typed")
    pane.keys("C-u")

    laptop.handoff("send", "RUN: until [ -e ../go ]; do sleep 0.1; done")
    lab.wait_for_status(id, activity="running_tool")
    assert lab.workstation.ask("send", "queued one")[0]["behind"] == "the running turn"
    assert lab.status(id)["queued"] == 1 and said(lab, id, lab.workstation)[-1][0] == "tool"
    Path(status["cwd"], "../go").touch()
    lab.wait_for_status(id, activity="idle", said="ack", queued=0)

    laptop.handoff("send", "LOOP 300: sleep 1")
    lab.wait_for_status(id, activity="running_tool")
    assert laptop.ask("send", "--now", "!stop that")[0]["prompt"] == "sent"
    lab.wait_for_status(id, activity="idle", said="ack")
    laptop.handoff("send", "FAIL")
    assert "fatal mistake" in lab.wait_for_status(id, activity="failed")["detail"]
    until(lambda: any(event.startswith("failed") for event in events(lab)), explain=lambda: events(lab))

    pane.close()
    lab.wait_for_status(id, activity="exited")
    (reopened,) = laptop.ask("send", "RUN: env -i HOME=$HOME ~/.local/bin/handoff send hello")
    assert reopened["prompt"] == "sent", reopened["behind"]
    lab.wait_for_status(id, activity="idle", said="done")
    assert "Only the user" in lab.asked_there()[-1].text and lab.asked_there()[-1].body["model"] == DRIVERS[agent].model
    assert [times_given(lab, text) for text in ("queued one", "!stop that", "half typed")] == [1, 1, 0]

    whole = said(lab, id)
    # A follower is shown a tool again once it has failed.
    spoken = [text for kind, text in whole if kind != "tool"]
    followed = (row["text"] for row in map(json.loads, follower.stdout) if row["kind"] != "tool")
    assert list(islice(followed, len(spoken))) == spoken
    assert "error" in dict(whole)
    assert "Its last words:\n  done" in laptop.handoff("back").stdout
    assert follower.wait(30) == 0


@one_agent("opencode", "claude", "codex")
def test_a_question_is_answered_once(lab, agent):
    driver, laptop = DRIVERS[agent], lab.laptop
    lab.set_up(agent)
    lab.settings(NOTIFY)
    session, _ = lab.live_session(agent, lab.repo(), "hello", driver.careful(laptop, lab.model.url, LAPTOP_KEY))
    lab.wait_for_activity(session, "idle")
    long = f"touch risky {'x' * 200} {'y' * 200} end"
    status = lab.start(session, "--prompt", driver.risky_prompt.replace("touch risky", long))
    id, made = status["id"], Path(status["cwd"], "risky")

    def question():
        return until(lambda: lab.status(id)["question"], explain=lambda: lab.status(id))

    first = question()
    assert long in first["text"]
    until(lambda: first["id"] in "".join(events(lab)) and long in "".join(events(lab)), explain=lambda: events(lab))
    assert refusal(laptop, "answer", "yes") == "no_terminal"
    assert refusal(laptop, "answer", "yes", "--question", "000000") == "question_gone"
    assert laptop.ask("send", "behind the question")[0]["behind"] == "an open question"

    sabotage = Sabotage(lab)
    sabotage.arm("AnswerQuestion", "after", "reply lost")
    assert laptop.ask("answer", id, "yes", "--question", first["id"])[0]["answer"] == "yes" and sabotage.has_struck()
    lab.wait_for_status(id, activity="idle", said="ack", queued=0, question=None)
    made.unlink()

    laptop.handoff("send", driver.risky_prompt)
    second = question()
    assert refusal(laptop, "answer", "yes", "--question", first["id"]) == "question_gone" and question() == second
    phone = lab.workstation.terminal(["sh", "-c", "~/.local/bin/handoff answer no; sleep 600"], size=(50, 30))
    phone.wait_for("Answer no? [y/N]")
    assert "touch risky" in phone.words()
    phone.keys("y", "Enter")
    phone.wait_for("Answered no.")
    lab.wait_for_status(id, activity="idle", question=None)
    assert laptop.ask("send", "after the no")[0]["prompt"] == "sent" and not made.exists()


@one_agent("opencode", "claude")
def test_new_begins_there_and_comes_home(lab, agent):
    driver, laptop = DRIVERS[agent], lab.laptop
    lab.set_up(agent)
    repo = lab.repo()
    write(repo / "dirty.txt", "evening\n")
    if agent == "claude":
        settings = json.loads((laptop.home / ".claude/settings.json").read_text())
        own = {"model": driver.model, "permissions": {"defaultMode": "bypassPermissions"}}
        write(laptop.home / ".claude/settings.json", json.dumps(settings | own))
    write(laptop.home / ".copilot/settings.json", '{"defaultPermissionMode": "allow-all"}')
    for path in (laptop.home / ".codex/config.toml", laptop.home / ".config/opencode/opencode.json"):
        if path.exists():
            write(path, re.sub(r'(model"? ?[=:] "(lab/)?)m1', r"\1m2", path.read_text()))

    assert laptop.ask("new", "--prompt", "x", cwd=repo, check=False)[0]["error"]["code"] == "which_agent"
    status = laptop.ask("new", "--agent", agent, "--prompt", "RUN: cp dirty.txt night.txt", cwd=repo)[-1]
    assert status["safe_to_close"] and not lab.asked_here()
    first = lab.asked_there()[0]
    assert (first.prompts, first.body["model"]) == (["RUN: cp dirty.txt night.txt"], driver.model)
    lab.wait_for_status(status["id"], activity="idle", said="done")

    home = laptop.ask("back", "cp dirty")[-1]
    assert (repo / "night.txt").read_text() == "evening\n" and (home["files_changed"], home["said"]) == (1, "done")
    laptop.run(*driver.one_shot("morning", home["session"]), cwd=repo)
    assert lab.asked_here()[-1].prompts == ["RUN: cp dirty.txt night.txt", "morning"]


@agents("pi")
def test_a_turn_that_a_limit_cut_short_goes_on_once(lab, agent):
    """With Claude Code and Codex it takes over a minute. OMP says nothing of a wait that is shorter than that."""
    by_itself = agent in ("claude", "opencode", "copilot", "omp")
    id = hit_a_limit(lab, agent, 65 if agent == "omp" else 25)
    until(lambda: lab.status(id)["activity"] == "idle", 180, lambda: lab.status(id))
    assert said(lab, id)[-1] == ("answer", "ack")
    assert lab.status(id)["continued"] == times_given(lab, CONTINUE) - 1 == (not by_itself)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_subscriptions_limit_is_reported_and_refuses_a_start(lab, agent):
    id = hit_a_limit(lab, agent, 400_000)
    session = lab.laptop.ask("back", id)[-1]["session"]
    assert lab.start(session, check=False)["error"]["code"] == "model_rate_limited"


def test_claude_codes_box_in_shell_mode_with_a_tall_prompt_and_after_an_early_interrupt(lab):
    lab.set_up("claude")
    repo = lab.repo(files={".claude/settings.json": '{"permissions": {"defaultMode": "bypassPermissions"}}'})
    status = lab.laptop.ask("new", "--agent", "claude", "--prompt", "hello", cwd=repo)[-1]
    pane, tall = lab.workstation.pane_of(status["id"]), "\n".join(f"- line {number}" for number in range(70))
    lab.wait_for_status(status["id"], activity="idle")
    pane.keys("!")
    pane.wait_for("shell mode")
    for text in ("touch x", tall, "<task-notification>"):
        lab.laptop.handoff("send", status["id"], text)
        until(lambda text=text: json.dumps(text)[1:-1] in lab.asked_there()[-1].text)
    assert not Path(status["cwd"], "x").exists() and "bypass permissions" not in pane.words()

    lab.laptop.handoff("send", "SLOW 5 first")
    lab.laptop.handoff("send", "--now", "second")
    until(lambda: "second" in lab.asked_there()[-1].prompts[-1])
    assert times_given(lab, "SLOW 5 first") == 1


@pytest.mark.whole
def test_a_limit_that_only_the_agents_memory_holds_outlives_the_agent(lab):
    id = hit_a_limit(lab, "opencode", 5000)
    lab.workstation.power_off()
    lab.workstation.handoff("open", check=False)
    assert lab.wait_for_status(id, activity="limited")["detail"].endswith("it then goes on")


def hit_a_limit(lab, agent, seconds):
    lab.set_up(agent)
    DRIVERS[agent].subscribe(lab.workstation, WORKSTATION_KEY)
    lab.settings(NOTIFY)
    id = lab.start(lab.closed_session(agent, lab.repo()))["id"]
    lab.wait_for_status(id, activity="idle")
    lab.laptop.handoff("send", f"LIMIT {seconds}")
    status = lab.wait_for_status(id, activity="limited")
    (asked, *_) = (request.time for request in lab.asked_there() if f"LIMIT {seconds}" in request.prompts)
    assert -2 < status["resets"] - asked - seconds < 62 and status["detail"].endswith("it then goes on")
    until(lambda: events(lab)[-1:] == [f"limited  {status['detail']}"], explain=lambda: events(lab))
    return id


def a_night(lab, command="true"):
    """Hand off a session that runs the command and commits an edit. Return its repo and its status once it is idle."""
    repo = lab.repo(files={"a": "1\n2\n3\n4\n5\n", ".gitignore": ".env\n"})
    write(repo / ".env", "KEY=private\n")
    write(repo / ".worktreeinclude", ".env\n")
    prompt = f"RUN: {command}; sed -i s/1/night/ a; git commit -qam Night"
    id = lab.start(lab.closed_session("claude", repo), "--prompt", prompt)["id"]
    return repo, lab.wait_for_status(id, activity="idle", said="done")


def set_up_with_a_service(lab):
    """Enroll a workstation that reopens its sessions at boot."""
    lab.settings(f"{NOTIFY}reopen_at_boot = true\nworkstation = 'ws'")
    lab.workstation.script("loginctl", "true")
    lab.set_up("claude")


def test_a_port_that_the_session_opened_is_forwarded(lab):
    lab.set_up("claude")
    laptop, port, local = lab.laptop, free_port(), free_port()
    _, status = a_night(lab, f"({sys.executable} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &)")
    lab.wait_for_status(status["id"], ports=[port])

    assert "Name another" in laptop.handoff("forward", str(port), check=False).stderr
    forwarding = laptop.spawn(laptop.handoff_program, "forward", f"{local}:{port}")
    until(lambda: listening(local))
    assert urllib.request.urlopen(f"http://127.0.0.1:{local}/a").read().startswith(b"night")
    forwarding.send_signal(signal.SIGKILL)
    until(lambda: not listening(local))


def test_reading_a_session_at_work_changes_nothing(lab):
    lab.set_up("claude")
    repo, status = a_night(lab)
    laptop, id, there = lab.laptop, status["id"], Path(status["cwd"])
    repeated = lab.start(status["session"], "--prompt", "other")
    assert [warning["code"] for warning in repeated["warnings"]] == ["prompt_dropped"]

    write(there / "b", f"{TITLE_SETTER}\n")
    laptop.handoff("send", f"TOOL Bash {json.dumps({'command': f'echo {TITLE_SETTER}'})}")
    lab.wait_for_status(id, activity="idle")
    laptop.handoff("send", "RUN: sleep 300")
    lab.wait_for_status(id, activity="running_tool")
    before = every_byte(there)
    shown = [laptop.handoff(*words).stdout for words in (["log"], ["diff"], ["diff", "--stat"], ["status"])]
    assert all("owned" in text for text in shown[:2]) and "\x1b" not in "".join(shown) and ".env" not in shown[1]
    write(repo / "a", "1\n2\n3\n4\nmorning\n")
    assert laptop.ask("back", "--dry-run")[0]["combined"] == ["a"]
    write(repo / "a", "morning\n2\n3\n4\n5\n")
    own = every_byte(repo)
    assert "both sides changed a" in laptop.handoff("back", "--dry-run", check=False).stdout
    assert (every_byte(there), every_byte(repo), lab.status(id)["activity"]) == (before, own, "running_tool")


def test_a_reboot_reopens_a_session_that_was_at_work(lab):
    set_up_with_a_service(lab)
    _, status = a_night(lab)
    laptop, far, id = lab.laptop, lab.workstation, status["id"]
    laptop.handoff("send", "RUN: sleep 300")
    lab.wait_for_status(id, activity="running_tool")

    far.power_off()
    with closing(sqlite3.connect(far.home / ".local/state/handoff/workstation.db")) as journal, journal:
        journal.execute("UPDATE records SET data = json_set(data, '$.boot', 'an earlier one')")
    assert "restarted" in laptop.handoff("status").stdout and lab.status(id)["restarted"]
    unit = (far.home / ".config/systemd/user/default.target.wants/handoff.service").read_text()
    far.run("env", "-i", *(f"{k}={v}" for k, v in far.base.items()), "sh", "-c", re.search("ExecStart=(.*)", unit)[1])
    lab.wait_for_status(id, activity="idle", said="ack", safe_to_close=True, restarted=False)
    assert times_given(lab, "The machine restarted") == 1 and any(e.startswith("restarted") for e in events(lab))


def test_clearing_up_deletes_kept_work_only_when_forced(lab):
    set_up_with_a_service(lab)
    laptop, far = lab.laptop, lab.workstation
    laptop.handoff("enroll", "ws", "--name", "other", "--yes")
    _, status = a_night(lab)
    assert status["workstation"] == "ws"
    id, there = status["id"], Path(status["cwd"])
    write(there / "b", "only there\n")

    laptop.handoff("cancel", id)
    assert "keep" in laptop.handoff("unenroll", "other", "--purge").stdout and (there / "b").exists()
    listed = laptop.handoff("gc", id, "--force").stdout
    assert all(each in listed for each in ("turns of its history", "Night", "app/b")) and not there.exists()
    laptop.handoff("uninstall", "--purge")
    assert not far.run("grep", "-rls", "KEY=private", ".", check=False).stdout
    assert not (far.home / ".claude/settings.json").exists()
    assert not list(far.home.glob(".config/systemd/**/handoff.service")) and not Path(far.handoff_program).is_symlink()
