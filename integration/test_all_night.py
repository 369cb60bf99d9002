"""A workstation that would fall asleep, and turns that end in an error or a crash, with real agents."""

import signal
import time
from contextlib import suppress

import psutil
import pytest

from handoff.system.birth import birth
from integration.lab.bus import GSETTINGS, Gnome, Logind, PrivateBus
from integration.lab.marks import agents, one_agent
from integration.lab.pair import CONTINUE
from integration.lab.support import until
from integration.test_night import NOTIFY, events, said, times_given


@pytest.fixture
def bus(lab):
    """Give the workstation a bus, and GNOME's settings."""
    lab.workstation.script("gsettings", GSETTINGS)
    lab.workstation.script("systemd-detect-virt", "echo none")
    lab.workstation.script("systemd-run", "false")
    with PrivateBus(lab.root) as made:
        lab.workstation.export(**made.variables)
        yield made


def test_a_desktop_is_held_awake_from_before_the_fence_until_the_session_leaves(lab, bus):
    logind, gnome = Logind(bus), Gnome(bus)
    lab.set_up("pi")
    session = lab.closed_session("pi", lab.repo())
    lab.laptop.handoff("prepare", session)
    assert logind.held() == [] and not gnome.is_inhibited()
    status = lab.start(session)
    assert (status["warnings"], status["until"]) == ([], None)
    assert logind.held() == ["idle", "sleep"] and gnome.is_inhibited()
    lab.laptop.handoff("back")
    until(lambda: logind.held() == [] and not gnome.is_inhibited())


def test_one_that_cannot_be_held_is_refused_until_the_user_says_that_it_does_not_sleep(lab, bus):
    Logind(bus, refuses=("sleep",))
    Gnome(bus, refuses=True)
    lab.set_up("pi")
    session = lab.closed_session("pi", lab.repo())
    refused = lab.start(session, check=False)
    assert refused["error"]["code"] == "will_sleep" and "gsettings set" in refused["error"]["hint"]
    assert "fencing" not in lab.worker_log(refused["id"])
    assert [row["ok"] for row in lab.laptop.ask("doctor", check=False) if row["check"] == "sleep"] == [False]

    script = f"handoff start {session}; echo first $?; handoff start {session}; sleep 600"
    terminal = lab.laptop.terminal(["sh", "-c", script])
    terminal.wait_for("[Y/n]")
    terminal.keys("Enter")
    terminal.wait_for("first 1")
    until(lambda: terminal.screen("-S", "-").count("[Y/n]") == 2, explain=terminal.screen)
    terminal.keys("n", "Enter")
    terminal.wait_for("Safe to close.")
    assert lab.start(lab.laptop.ask("back")[-1]["session"])["safe_to_close"]


def test_the_users_commands_hold_it_and_say_when_it_stops(lab):
    lab.set_up("pi")
    session, stop = lab.closed_session("pi", lab.repo()), int(time.time()) + 500
    lab.settings("keep_awake = 'echo no token; exit 1'")
    assert lab.start(session, check=False)["error"]["message"].endswith("no token")

    lab.settings(f"{NOTIFY}keep_awake = 'sleep 4711'\nstops_at = 'echo {stop}'")
    verdict = lab.laptop.handoff("start", session).stdout
    assert f"Safe to close until {time.strftime('%H:%M', time.localtime(stop))}." in verdict
    status = lab.laptop.ask("status")[-1]
    assert status["until"] == stop and [warning["code"] for warning in status["warnings"]] == ["stops_soon"]
    until(lambda: any(event.startswith("stopping") for event in events(lab)), explain=lambda: events(lab))
    assert lab.workstation.processes("4711")
    lab.laptop.handoff("cancel", status["id"])
    until(lambda: not lab.workstation.processes("4711"))


def a_session_at_rest(lab, agent):
    lab.set_up(agent)
    lab.settings(NOTIFY)
    id = lab.start(lab.closed_session(agent, lab.repo()))["id"]
    until(lambda: events(lab))
    return id


@agents("claude", "pi")
def test_the_turn_goes_on_after_an_overload_and_an_expired_sign_in_is_named(lab, agent):
    id = a_session_at_rest(lab, agent)
    lab.laptop.handoff("send", "ERROR 529: Overloaded")
    until(lambda: "it tries again at" in lab.status(id)["detail"], 240, lambda: lab.status(id))
    lab.wait_for_status(id, activity="idle", said="ack", continued=1)
    assert times_given(lab, CONTINUE) == 2 and "note" in dict(said(lab, id))
    assert not any(event.startswith("failed") for event in events(lab))

    lab.laptop.handoff("send", "ERROR 401: The token has expired")
    assert [each["code"] for each in lab.wait_for_status(id, activity="failed")["warnings"]] == ["signed_out"]


def end_agent(lab, number):
    """Send a signal to the process that has the session, while it runs a tool. Return that tool."""
    lab.laptop.handoff("send", "RUN: /bin/sleep 4711")
    (tool,) = until(lambda: lab.workstation.processes(exactly="/bin/sleep 4711"))
    records = lab.workstation.home.glob(".local/state/handoff/board/sessions/*/*.json")
    holders = {int(record.stem.rpartition("@")[2]) for record in records}
    next(parent for parent in tool.parents() if parent.pid in holders).send_signal(number)
    return tool


@one_agent("claude", "codex", "pi", "opencode2")
def test_an_agent_that_crashes_in_mid_turn_goes_on_twice_and_one_that_is_told_to_end_does_not(lab, agent):
    id = a_session_at_rest(lab, agent)
    deaths = crashes = 0
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGABRT, signal.SIGABRT, signal.SIGABRT):
        tool = end_agent(lab, number)
        if number is signal.SIGABRT and crashes < 2:
            crashes += 1
            lab.wait_for_status(id, activity="idle", said="ack", continued=crashes, queued=0, safe_to_close=True)
            assert not birth(tool.pid) and times_given(lab, "Your program crashed") == crashes
        else:
            deaths += 1
            until(lambda n=deaths: "".join(events(lab)).count("died") == n, explain=lambda: said(lab, id))
            assert lab.wait_for_status(id, activity="exited")["continued"] == crashes, number
            with suppress(psutil.NoSuchProcess):
                tool.kill()
