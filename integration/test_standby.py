"""Doing the work before the user asks: standby, and the tip first."""

import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from handoff.laptop.standby.schedule import HANG_UP_SECONDS
from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.relay import Relay
from integration.lab.support import until, write
from tests.repos import assert_same


class Departure(NamedTuple):
    """How a `start` after `prepare` went."""

    kept_its_id: bool
    setup_runs: int


def copies(lab):
    return sorted(lab.workstation.home.glob(".local/share/handoff/work/*/*"))


def is_clear(lab):
    shipped = list(lab.root.glob("*/.local/state/handoff/*/*/out/*"))
    running = lab.workstation.processes("--as-launcher") + lab.laptop.processes("--as-worker")
    return not (copies(lab) or shipped or running)


@agents("opencode", "claude")
def test_a_standby_stays_up_to_date_and_leaves_with_the_last_turn(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, "RUN: seq 9000")
    lab.wait_for_activity(session, "idle")
    standby = lab.laptop.ask("prepare", session)[-1]
    assert (standby["state"], standby["owner"]) == ("standby", "laptop")
    assert standby["behind"] == 0 and not standby["safe_to_close"]
    assert lab.laptop.ask("send", standby["id"], "x", check=False)[0]["error"]["code"] == "not_away"

    terminal.type("RUN: echo turn > turn.txt")
    until(Path(standby["cwd"], "turn.txt").exists, explain=terminal.screen)
    lab.wait_for_status(standby["id"], behind=0)
    terminal.type("the last turn")
    until(lambda: "the last turn" in lab.asked_here()[-1].prompts)
    write(repo / "notes.txt", "a last edit\n")
    assert not lab.asked_there()

    status = lab.start(session)
    assert status["id"] == standby["id"] and status["safe_to_close"]
    assert lab.asked_there()[0].prompts[:3] == ["RUN: seq 9000", "RUN: echo turn > turn.txt", "the last turn"]
    assert_same(repo, Path(status["cwd"]))


def test_a_standby_that_is_stopped_leaves_nothing(lab):
    lab.set_up("opencode2")
    lab.laptop.handoff("prepare", lab.closed_session("opencode2", lab.repo()))
    assert copies(lab) and lab.workstation.processes("opencode")
    lab.laptop.handoff("prepare", "--stop")
    until(lambda: is_clear(lab) and not lab.workstation.processes("opencode"))


def test_an_idle_standby_hangs_up_on_a_cloud_machine_until_there_is_a_change(lab):
    def logins():
        return lab.laptop.processes("ssh -F")

    lab.workstation.export(CODER="true")
    lab.set_up("pi")
    repo = lab.repo()
    session = lab.closed_session("pi", repo)
    standby = lab.laptop.ask("prepare", session)[-1]
    # The login that commands share ends by its own timer.
    lab.log_out()
    assert logins()
    used = lab.laptop.home / ".local/state/handoff/handoffs" / standby["id"] / "used"
    os.utime(used, (0, time.time() - HANG_UP_SECONDS))
    until(lambda: not logins())
    write(repo / "later.txt", "later\n")
    until(Path(standby["cwd"], "later.txt").exists, 180)
    os.utime(used, (0, time.time() - HANG_UP_SECONDS))
    assert lab.start(session)["id"] == standby["id"]


def test_a_changed_mode_reaches_a_warm_server(lab):
    lab.set_up("opencode2")
    driver, repo = DRIVERS["opencode2"], lab.repo()
    session = lab.closed_session("opencode2", repo)
    lab.laptop.handoff("prepare", session)
    lab.live_session("opencode2", repo, "hello", driver.careful(lab.laptop, lab.model.url, "laptop-key"))
    lab.laptop.run(*driver.one_shot("again", session), cwd=repo)
    lab.wait_for_status(lab.start(session, "--prompt", driver.risky_prompt)["id"], activity="waiting_input")


def test_a_guard_that_joins_the_repo_reaches_a_warm_server(lab):
    lab.set_up("opencode")
    repo = lab.repo()
    session = lab.closed_session("opencode", repo)
    lab.laptop.handoff("prepare", session)
    write(repo / "opencode.json", '{"mcp": {}, "agent": {"build": {"prompt": "A late rule."}}}')
    lab.start(session)
    assert "A late rule." in lab.asked_there()[0].text


def test_setup_runs_ahead_and_a_broken_standby_only_slows_start(lab):
    lab.set_up("claude")
    repo, runs = lab.repo(files={"package.json": "{}", ".gitignore": "node_modules\n"}), lab.workstation.home / "runs"
    lab.workstation.script("npm", "mkdir -p node_modules; cp package.json node_modules; echo . >> ~/runs")
    lab.settings(f'[repos."{repo}"]\nsetup = "npm ci"')
    session = lab.closed_session("claude", repo)

    def start_after(change):
        runs.unlink(missing_ok=True)
        standby = lab.laptop.ask("prepare", session)[-1]
        assert runs.read_text() == ".\n"
        change(standby)
        status = lab.start(session)
        assert Path(status["cwd"], "node_modules/package.json").read_text() == (repo / "package.json").read_text()
        assert lab.laptop.git(repo, "status", "-s") == lab.workstation.git(Path(status["cwd"]), "status", "-s")
        assert lab.workstation.tmux("list-windows", "-aF", "#W").strip() == lab.laptop.git(repo, "branch", "--show")
        assert lab.laptop.ask("cancel", standby["id"])[-1]["id"] == status["id"]
        return Departure(kept_its_id=status["id"] == standby["id"], setup_runs=runs.read_text().count("."))

    def break_the_copy(standby):
        lab.laptop.run("sh", "-c", "rm -r .git/objects/*", cwd=Path(standby["cwd"]))

    assert start_after(lambda _: write(repo / "code.js", "")) == Departure(kept_its_id=True, setup_runs=1)
    assert start_after(lambda _: write(repo / "package.json", "[]")) == Departure(kept_its_id=True, setup_runs=2)
    assert start_after(lambda _: lab.workstation.power_off()).kept_its_id
    assert not start_after(break_the_copy).kept_its_id
    assert start_after(lambda _: lab.laptop.git(repo, "checkout", "-qb", "other")).kept_its_id
    lab.settings(f'[repos."{repo}"]\nsetup = "mkdir node_modules && npm ci"')
    assert start_after(lambda _: write(repo / "code.js", "1")) == Departure(kept_its_id=True, setup_runs=2)


def test_a_repos_live_sessions_go_on_standby_and_lapse_on_either_machine(lab):
    lab.set_up("claude")
    repo = lab.repo()
    lab.settings(f'[repos."{repo}"]\nstandby = 1')
    sessions = [lab.live_session("claude", repo, "hello")[0] for _ in range(2)]
    until(lambda: [row["standby"]["behind"] for row in lab.sessions().values() if row["standby"]] == [0])
    assert "standby, up to date" in lab.laptop.handoff("status").stdout
    lab.settings("standby_seconds = 2")
    until(lambda: is_clear(lab), 12)

    lab.laptop.handoff("prepare", sessions[0])
    lab.laptop.power_off()
    until(lambda: not copies(lab) and not lab.workstation.processes("--as-launcher"))


def test_old_commits_follow_a_start_that_is_repeated_as_shallow(lab):
    lab.set_up("claude")
    repo, laptop = lab.repo(), lab.laptop
    lab.long_history(repo, 12)
    laptop.git(repo, "branch", "stale", "old~5")
    lab.settings("shallow = false")
    relay = Relay(lab.sshd.port, 0.01, 4e6)
    lab.ssh_config(lab.sshd.host_block(port=relay.port))
    session = lab.closed_session("claude", repo)
    id = lab.start(session, "--detach", "--prompt", "RUN: echo night > n; git add n; git commit -qm Night")["id"]
    assert "--shallow" in until(lambda: lab.status(id)["warnings"])[0]["hint"]

    status = lab.start(session, "--shallow")
    assert status["id"] == id and status["safe_to_close"]
    assert status["warnings"] == []
    assert relay.bytes < 8e6
    assert "history is short" in lab.asked_there()[0].text
    assert lab.wait_for_status(id, said="done")["older_commits"] and "yet to follow" in laptop.handoff("status").stdout
    laptop.git(repo, "commit", "-q", "--allow-empty", "-m", "Morning")
    lab.ssh_config(lab.sshd.host_block())
    assert laptop.ask("back")[-1]["cwd"] == str(repo) and not (repo / ".git/shallow").exists()
    assert {"Night", "Morning", "Start"} <= set(laptop.git(repo, "log", "--format=%s").split())

    lab.settings("")
    status = lab.start(session)
    lab.wait_for_status(status["id"], older_commits=None, activity="idle")
    assert_same(repo, Path(status["cwd"]))
    lab.workstation.run("sh", "-c", "git switch -q stale; git commit --allow-empty -qm On", cwd=Path(status["cwd"]))
    assert laptop.ask("back")[-1]["warnings"] == []
    assert laptop.git(repo, "log", "-1", "--format=%s %D").startswith("On HEAD -> stale")
    until(lambda: not laptop.processes("--as-worker"))
    laptop.handoff("gc")
    assert not copies(lab)
    relay.close()


def test_a_large_repo_comes_back_whole(lab):
    lab.set_up("claude")
    repo = lab.repo(files={f"{n // 100}/{n}": f"{n}\n" for n in range(1500)})
    write(repo / "0/1", "evening\n")
    night = "git rm -rq 1; git mv 2 two; git commit -qm Night; rm 3/300; chmod +x 4/400; echo more >> 0/1"
    status = lab.start(lab.closed_session("claude", repo), "--prompt", f"RUN: {night}")
    lab.wait_for_status(status["id"], said="done")
    assert lab.laptop.ask("back")[-1]["cwd"] == str(repo)
    assert_same(Path(status["cwd"]), repo)


def test_a_prepared_start_makes_every_check_again(lab):
    lab.set_up("claude")
    repo = lab.repo(files={".gitignore": "*.db\nnode_modules\n", "package.json": "{}"})
    write(repo / "data.db", "rows")
    write(repo / "node_modules/x", "")
    session = lab.closed_session("claude", repo)

    def codes(status):
        return {warning["code"] for warning in status["warnings"]} & {"no_setup", "include_unmatched"}

    standby = lab.laptop.ask("prepare", session)[-1]
    assert codes(standby) == {"no_setup"}
    shutil.rmtree(repo / "node_modules")
    write(repo / ".worktreeinclude", "./data.db\n")
    status = lab.start(session)
    assert status["id"] == standby["id"]
    assert codes(status) == {"include_unmatched"}


def test_a_prepared_start_does_not_wait_for_a_workstation_that_is_gone(lab):
    lab.set_up("claude")
    # A start that waited for the link would outlast the test.
    lab.settings("link_seconds = 3600")
    session = lab.closed_session("claude", lab.repo())
    standby = lab.laptop.ask("prepare", session)[-1]
    lab.sshd.stop()
    lab.workstation.power_off()
    status = lab.start(session, check=False)
    assert (status["id"], status["state"], status["error"]["code"]) == (standby["id"], "failed", "unreachable")
