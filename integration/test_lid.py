"""Closing the lid as the only command, and going on from a standby's copy when that came too late."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.faults import Sabotage
from integration.lab.lid import LidLaptop
from integration.lab.marks import agents
from integration.lab.pair import CONTINUE
from integration.lab.support import until, write

# In a loop, since some agents leave a long tool in the background and go on.
LONG_TOOL = "LOOP 99: echo begun > begun.txt; sleep 600"
SHORT_TOOLS = "LOOP 9999: sleep 0.3"


@pytest.fixture
def lid(lab):
    with LidLaptop(lab) as laptop:
        yield laptop


def at_work(lab, agent, repo, prompt=LONG_TOOL):
    session, terminal = lab.live_session(agent, repo, prompt)
    lab.wait_for_activity(session, "running_tool")
    return session, terminal


def is_fenced(lab, session):
    return any(lab.laptop.home.glob(f".local/state/handoff/board/fences/*/{session}.json"))


@agents("claude")
def test_the_lid_moves_what_is_at_work_and_the_workstation_finishes_alone(lab, lid, agent):
    lab.set_up(*dict.fromkeys((agent, "pi")))
    repo, private = lab.repo(), lab.repo("code/private")
    write(repo / ".gitignore", ".env\n")
    write(repo / ".env", "KEY=1\n")
    lid.settings('[repos."~/code/private"]\nlid = false\n')
    idle, _ = lab.live_session("pi", repo, "RUN: true")
    lab.wait_for_activity(idle, "idle")
    left_out, _ = at_work(lab, "pi", private, "RUN: sleep 601")
    assert lid.state()["problem"]["code"] == "lid_off"
    lid.watch()
    session, _ = at_work(lab, agent, repo)
    id = lid.wait_for_standby(session)
    state = lid.state()
    assert state["armed"]
    assert {row["session"]: row["goes"] for row in state["sessions"]} == {session: True, idle: False, left_out: False}
    (early,) = until(lid.notices)
    assert ".env" in early and not lab.asked_there()
    assert [path.name for path in lab.workstation.home.glob(".local/share/handoff/work/*")] == [id]

    assert lid.close_and_sleep() < 20 and lid.logind.screen_locks == 1
    assert [is_fenced(lab, each) for each in (session, idle, left_out)] == [True, False, False]
    until(lambda: lid.events() == ["accepted", "finished"], explain=lid.events)
    assert CONTINUE in lab.asked_there()[-1].text
    # Codex stops waiting for a tool every ten seconds, which may be just as the lid closes.
    assert agent == "codex" or "was interrupted" in lab.asked_there()[-1].text
    lab.workstation.handoff("send", "RUN: echo night > night.txt")
    until(lambda: lid.events().count("finished") == 2)

    # An agent that has ended by morning has still done its work.
    lab.workstation.pane_of(id).close()
    until(lambda: "died" in lid.events())
    lid.wake()
    until(lambda: len(lid.notices()) == 2)
    for words in ("1 session went and 2 sessions stayed", f"handoff back {id}", "turn has ended", "leave its repo out"):
        assert words in lid.notices()[1]
    assert (lab.status(id)["state"], lab.status(id)["safe_to_close"]) == ("running", False)
    assert not (repo / "night.txt").exists() and not lab.laptop.processes(exactly="sleep 600")
    assert lab.laptop.ask("back")[-1]["state"] == "returned" and (repo / "night.txt").exists()


def test_a_move_that_is_called_off_or_fails_leaves_the_session_free(lab, lid):
    lab.set_up("pi")
    sabotage = Sabotage(lab)
    lid.watch()
    assert lid.close_and_sleep() < 10 and lid.logind.screen_locks == 0
    lid.wake()
    session, terminal = at_work(lab, "pi", lab.repo(), SHORT_TOOLS)
    id = lid.wait_for_standby(session)

    sabotage.arm("Renew", "before", "link stalled", started=True)
    lid.close()
    until(sabotage.has_struck)
    # The turn stops while the checks still wait for the link.
    lab.wait_for_activity(session, "idle")
    assert is_fenced(lab, session)
    lid.wake(online=False)
    warned = {each["code"] for each in lab.wait_for_status(id, state="cancelled")["warnings"]}
    assert warned >= {"lid_called_off", "turn_resumed"}
    until(lambda: any("opened again" in notice for notice in lid.notices()))
    lab.wait_for_activity(session, "idle")
    terminal.type(SHORT_TOOLS)

    # The service hangs after the fence, with the link dead. The worker and the latch keep their times by themselves.
    id = lid.wait_for_standby(session)
    sabotage.arm("Unpack last", "before", "link stalled")
    lid.close()
    until(sabotage.has_struck)
    with lab.holding_logins():
        lid.service.send_signal(signal.SIGSTOP)
        assert is_fenced(lab, session)
        assert lid.seconds_to_sleep() < 20 and not is_fenced(lab, session)
    lid.sleep()
    lid.wake()
    assert lab.wait_for_status(id, state="failed")["error"]["code"] == "lid_too_late"
    until(lambda: any("could not be moved" in notice for notice in lid.notices()))
    assert not lab.asked_there() and lid.events() == []


def test_a_failure_after_the_grant_reaches_the_phone(lab, lid):
    lab.set_up("pi")
    DRIVERS["pi"].install(lab.workstation, lab.model.url, "bad-key")
    lid.watch()
    session, _ = at_work(lab, "pi", lab.repo(), SHORT_TOOLS)
    id = lid.wait_for_standby(session)
    lid.close_and_sleep()
    until(lambda: lid.events() == ["failed"], explain=lid.events)
    lid.wake()
    assert lab.wait_for_status(id, state="failed")["error"]["code"] == "model_auth" and not is_fenced(lab, session)
    until(lambda: any("1 session stayed" in notice for notice in lid.notices()))


def let_time_pass(lab, id, seconds):
    """Date back all that the workstation has heard of a standby."""
    state = lab.workstation.home / ".local/state/handoff"
    for path in state.glob(f"guests/{id}/out/*"):
        os.utime(path, (0, time.time() - seconds))
    with closing(sqlite3.connect(state / "workstation.db", timeout=30)) as journal, journal:
        journal.execute("UPDATE records SET data = json_set(data, '$.renewed', ?)", [time.time() - seconds])


@agents("pi")
def test_the_copy_of_a_silent_laptop_is_rescued_and_comes_home(lab, lid, agent):
    lab.set_up(agent)
    laptop, there, repo = lab.laptop, lab.workstation, lab.repo()
    session, _ = at_work(lab, agent, repo)
    lid.watch()
    id = lid.wait_for_standby(session)
    lid.sleep()
    write(repo / "offline.txt", "done on the laptop\n")
    (copy,) = there.ask("status")
    assert (copy["id"], copy["state"], copy["owner"]) == (id, "standby", "laptop") and copy["behind"] < 120
    assert "handoff rescue" in there.handoff("status").stdout
    assert there.ask("rescue", check=False, HANDOFF_RUN="abcdef")[0]["error"]["code"] == "user_only"
    let_time_pass(lab, id, 20 * 3600)
    until(lambda: lid.events() == ["laptop_silent"])

    terminal = there.terminal(["bash", "-c", f"{there.handoff_program} rescue; echo exit=$?; sleep 600"], size=(80, 24))
    terminal.wait_for("may only be offline")
    terminal.keys("n", "Enter")
    terminal.wait_for("exit=1")
    assert not lab.asked_there()
    (rescued,) = there.ask("rescue", "--prompt", "RUN: cat begun.txt > night.txt")
    assert (rescued["id"], rescued["state"]) == (id, "running") and rescued["session"] != session
    asked = lab.asked_there()[0]
    assert LONG_TOOL in asked.text and "may already have run" in asked.text
    until(lambda: lid.events() == ["laptop_silent", "finished"], explain=lid.events)
    assert Path(rescued["cwd"], "night.txt").read_text() == "begun\n"

    lid.wake()
    until(lambda: is_fenced(lab, session) and any("rescue" in notice for notice in lid.notices()))
    status = lab.wait_for_status(id, state="running", safe_to_close=True)
    assert status["session"] == rescued["session"] and "rescued" in {each["code"] for each in status["warnings"]}
    home = laptop.ask("back")[-1]
    assert (home["state"], home["session"], home["cwd"]) == ("returned", rescued["session"], str(repo))
    assert (repo / "night.txt").exists() and (repo / "offline.txt").exists() and is_fenced(lab, session)
    assert lab.sessions()[home["session"]]["cwd"] == str(repo)


def test_a_copy_whose_grant_never_came_is_rescued_too(lab):
    lab.set_up("pi")
    sabotage, repo = Sabotage(lab), lab.repo()
    session = lab.closed_session("pi", repo)
    id = lab.laptop.ask("prepare", session)[-1]["id"]
    write(repo / "last.txt", "last\n")
    sabotage.arm("Launch", "before", "link stalled")
    lab.start(session, "--detach")
    until(sabotage.has_struck)
    lab.sshd.stop()
    lab.laptop.handoff("cancel", id, "--force")
    until(lambda: not lab.laptop.processes("--as-worker"))
    (rescued,) = lab.workstation.ask("rescue", id, "--prompt", "RUN: cp last.txt night.txt")
    until(Path(rescued["cwd"], "night.txt").exists)
    lab.sshd.start()
    home = lab.laptop.ask("back")[-1]
    assert (home["id"], home["session"]) == (id, rescued["session"]) and (repo / "night.txt").exists()
    assert not any(lab.workstation.home.glob(f".pi/**/*{session}*"))


SYSTEMCTL = """unit=~/.config/systemd/user/$3 pid=~/service.pid
case $2 in restart | stop)
    [ -f $pid ] && kill "$(cat $pid)" && flock ~/.local/state/handoff/lid/service.lock true
    rm -f $pid ;;
esac
[ "$2" = restart ] || exit 0
# As bare as a service manager leaves it.
env -i HOME="$HOME" SHELL=/bin/bash PATH=/usr/bin:/bin sh -c "exec $(sed -n 's/^ExecStart=//p' $unit)" >/dev/null 2>&1 &
echo $! > $pid"""


def test_lid_on_is_armed_only_when_it_is_and_uninstall_removes_it(lab, lid):
    lab.set_up("pi")
    laptop = lab.laptop
    units = laptop.home / ".config/systemd/user"

    def refusal():
        error = laptop.ask("lid", "on", check=False)[0]["error"]
        assert error["code"] == "lid_not_held" and not any(units.glob("**/*.service")) and not lid.state()["armed"]
        return f"{error['message']} {error['hint']}"

    laptop.script("systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "lid watch" in refusal()
    laptop.script("systemctl", SYSTEMCTL)
    kde = lid.logind.hold_for("handle-power-key:handle-lid-switch", "PowerDevil", "KDE handles power events")
    assert "KDE" in refusal()
    os.close(kde)

    assert "without asking you" in " ".join(laptop.handoff("lid", "on").stdout.split())
    assert laptop.ask("lid", "on")[0]["armed"]
    assert laptop.ask("lid", "watch", check=False)[0]["error"]["code"] == "lid_in_use"
    assert [row["detail"] for row in laptop.ask("doctor") if row["check"] == "lid"] == ["armed"]
    session, _ = at_work(lab, "pi", lab.repo())
    lid.wait_for_standby(session)
    laptop.handoff("uninstall")
    assert not any(units.glob("**/*.service")) and not lab.sessions()[session]["standby"]
    until(lambda: not lid.logind.held())
