"""Holding a machine awake, against stand-ins on a private bus and on a clock of the test's own."""

import os
import subprocess
import sys
import time
from datetime import datetime

import pytest

from handoff.adapters.base.agent import Answer
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import desktop
from handoff.system.birth import birth
from handoff.workstation.host import stop_time, timers
from handoff.workstation.host.awake import Awake
from handoff.workstation.pane import keeper
from handoff.workstation.requests import power
from handoff.workstation.session.hosted import HostedHandoff
from integration.lab.bus import GSETTINGS, Gnome, Logind, PrivateBus
from integration.lab.support import until, write
from tests.records import FakeClock, bare_spec, editing


@pytest.fixture
def bus(home, tmp_path_factory, monkeypatch):
    """Give a machine that is not virtual, can suspend, and runs no desktop."""
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    for name, text in {"gsettings": GSETTINGS, "systemd-detect-virt": "echo none", "systemd-run": "false"}.items():
        script(home, name, text)
    monkeypatch.setattr(timers, "_is_masked", lambda: False)
    monkeypatch.setattr(timers, "_users_by_program", dict)
    with PrivateBus(tmp_path_factory.mktemp("bus")) as made:
        for name, value in made.variables.items():
            monkeypatch.setenv(name, value)
        yield made


def script(home, name, text):
    return write(home / "bin" / name, f"#!/bin/sh\n{text}\n", 0o755)


def problem(home, keep_awake="", **known):
    awake = Awake("test", keep_awake, home / "log")
    awake.renew()
    found = awake.problem(**known)
    awake.release()
    return f"{found.message} {found.hint}" if found else ""


def test_a_server_that_refuses_the_lock_is_no_problem_even_with_gnome_installed(home, bus):
    Logind(bus, refuses=("sleep",))
    assert problem(home) == ""


@pytest.mark.parametrize(
    ("program", "is_own", "refuses", "cure"),
    [
        ("gsd-power", False, ("sleep",), "systemctl mask"),
        ("gsd-power", False, (), ""),
        ("gsd-power", True, ("sleep",), "gsettings set"),
        ("org_kde_powerde", True, ("sleep",), "systemctl mask"),
        ("org_kde_powerde", True, (), ""),
    ],
)
def test_a_desktop_needs_a_hold_that_it_heeds(home, bus, monkeypatch, program, is_own, refuses, cure):
    Logind(bus, refuses)
    monkeypatch.setattr(timers, "_users_by_program", lambda: {program: {os.getuid() + (not is_own)}})
    assert cure in problem(home) and bool(cure) == bool(problem(home))
    assert problem(home, "sleep 60") == ""


@pytest.mark.parametrize(
    ("program", "path", "text"),
    [
        ("gsd-power", "bin/gsettings", "#!/bin/sh\necho \"'nothing'\""),
        ("gsd-power", "bin/systemd-detect-virt", "#!/bin/sh\necho kvm"),
        ("org_kde_powerde", ".config/powerdevilrc", "[AC][SuspendAndShutdown]\nAutoSuspendAction=0\n"),
        ("org_kde_powerde", ".config/powermanagementprofilesrc", "[AC]\nicon=x\n\n[AC][DimDisplay]\nidleTime=1\n"),
    ],
)
def test_a_desktop_that_does_not_suspend_has_no_timer(home, bus, monkeypatch, program, path, text):
    monkeypatch.setattr(timers, "_users_by_program", lambda: {program: {os.getuid()}})
    assert timers.find()
    write(home / path, text, 0o755)
    assert not timers.find()


def test_gnomes_own_inhibitor_and_loginds_idle_lock_serve_an_ssh_login(home, bus):
    logind, gnome = Logind(bus, refuses=("sleep",)), Gnome(bus)
    logind.properties["IdleAction"] = ("s", "suspend")
    assert len(timers.find()) == 2 and problem(home) == ""
    until(lambda: not gnome.is_inhibited() and not logind.held())
    logind.refuses = ("sleep", "idle")
    assert "IdleAction=ignore" in problem(home)


def test_a_mac_and_googles_workstation_are_held_by_their_programs(home, bus, monkeypatch):
    script(home, "pmset", "echo ' displaysleep 10'; echo ' sleep                1 (sleep prevented by powerd)'")
    assert "pmset -c sleep 0" in problem(home)
    script(home, "caffeinate", 'echo "$@" > ~/flags; exec sleep 60')
    monkeypatch.setattr(timers, "GOOGLES_SCRIPT", script(home, "keep_alive.sh", "sleep 60"))
    assert problem(home) == "" and len(timers.find()) == 2
    until(lambda: (home / "flags").exists() and (home / "flags").read_text() == "-i -s\n")


def test_a_codespace_needs_a_command_of_the_users(home, bus, monkeypatch):
    monkeypatch.setenv("CODESPACES", "true")
    assert "Codespace stops" in problem(home) and problem(home, stop_is_known=True) == ""
    assert problem(home, "sleep 60 >/dev/null 2>&1 &") == ""
    assert "has ended: no token" in problem(home, "echo no token; exit 1")


def test_a_command_ends_with_a_holder_that_is_killed_even_if_it_ignores_the_signal(home):
    command = f"trap '' TERM; echo $$ > {home}/pid; while sleep 1; do :; done"
    program = f"from handoff.system.holds import Command; kept = Command(['sh', '-c', {command!r}]); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as holder:
        pid = int(until(lambda: (home / "pid").exists() and (home / "pid").read_text()))
        holder.kill()
    until(lambda: not birth(pid))


def test_the_laptop_takes_no_lock_that_would_stop_its_lid(bus):
    logind, gnome = Logind(bus), Gnome(bus)
    held = desktop.stay_awake()
    assert logind.held() == ["idle"] and gnome.is_inhibited()
    for hold in held:
        hold.release()


@pytest.mark.parametrize(
    ("printed", "moment"),
    [
        ("4102444800", 4102444800),
        ("2100-01-01T00:00:00Z", 4102444800),
        ("Welcome\n2100-01-01 01:00+01:00\r\n", 4102444800),
        ("2100-01-01T00:00", datetime(2100, 1, 1).timestamp()),
        ("", 0),
    ],
)
def test_the_time_of_a_stop_is_read(home, printed, moment):
    assert stop_time.asked(f"cat {write(home / 'time', printed)}") == moment


@pytest.mark.parametrize("command", ["echo soon", "echo 4102444800000", "echo 5", "exit 3", "echo nan"])
def test_a_command_that_prints_no_coming_time_is_named(home, command):
    with pytest.raises(Failure, match="stops_at"):
        stop_time.asked(command)


class Kept:
    """A keeper whose session does as the test says."""

    def __init__(self, monkeypatch, **spec):
        self.journal = WorkstationJournal(None)
        self.journal.admit(bare_spec("a", **spec))
        self.hosted = HostedHandoff(self.journal, "a", FakeClock(time.time()))
        self.answers, self.events = True, []
        self.hosted.agent.history.answer = lambda *_: Answer(answered=self.answers)
        monkeypatch.setattr(keeper, "notify", lambda _, event, __: self.events.append(event))
        self.keeper = keeper.Keeper(self.hosted)
        self.keeper.check()

    def accept(self):
        with editing(self.journal, "a") as record:
            record.stage = Stage.ACCEPTED
        self.journal.record_working("a", True, False)

    def passes(self, minutes):
        for _ in range(4):
            self.hosted.clock.now += 15 * minutes
            self.keeper.check()

    def power(self):
        return self.hosted.record().pane.power


def test_a_standby_holds_nothing(bus, monkeypatch):
    logind = Logind(bus)
    assert not Kept(monkeypatch, standby_seconds=9).power().is_checked and logind.held() == []


def test_a_session_holds_the_machine_while_it_works_or_awaits_a_reset_and_not_long_after(bus, monkeypatch):
    logind, kept = Logind(bus), Kept(monkeypatch)
    assert logind.held() == ["idle", "sleep"] and kept.power().is_checked
    kept.accept()
    kept.passes(10 * 60)
    kept.journal.record_working("a", False, True)
    kept.passes(5 * 60)
    kept.journal.record_working("a", False, False)
    kept.passes(20)
    assert logind.held() == ["idle", "sleep"]
    kept.passes(20)
    assert logind.held() == []
    kept.journal.record_working("a", True, False)
    kept.passes(0)
    assert logind.held() == ["idle", "sleep"] and kept.events == []


def test_six_hours_with_no_answer_end_the_hold_until_there_is_one(bus, monkeypatch):
    logind, kept = Logind(bus), Kept(monkeypatch)
    kept.accept()
    kept.passes(1)
    kept.answers = False
    kept.passes(5.9 * 60)
    assert logind.held()
    kept.passes(60)
    assert logind.held() == [] and kept.events == ["may_sleep"]
    kept.answers = True
    kept.passes(1)
    assert logind.held()


def test_a_lost_lock_is_taken_again_or_ends_the_verdict(bus, monkeypatch):
    logind = Logind(bus)
    logind.properties["IdleAction"] = ("s", "poweroff")
    kept = Kept(monkeypatch)
    kept.accept()
    logind.forget()
    kept.passes(1)
    assert logind.held() and kept.power().will_sleep is None
    logind.refuses = ("sleep", "idle")
    logind.forget()
    kept.passes(5)
    assert kept.power().will_sleep.code == "will_sleep" and kept.events == ["may_sleep"]


def test_the_earliest_stop_is_announced_once_and_the_disk_is_flushed(bus, monkeypatch):
    flushes, stop = [], int(time.time()) + 3600
    monkeypatch.setattr(os, "sync", lambda: flushes.append(1))
    Logind(bus).properties["ScheduledShutdown"] = ("(st)", ("poweroff", stop * 10**6))
    kept = Kept(monkeypatch, stops_at=f"echo {stop + 500}")
    kept.accept()
    kept.passes(48)
    assert (kept.power().until, kept.events, flushes) == (stop, [], [])
    kept.passes(8)
    assert kept.events == ["stopping"] and flushes


def test_a_command_that_fails_soon_after_each_start_does_not_count_until_it_lasts(home, bus, monkeypatch):
    monkeypatch.setattr("handoff.workstation.host.awake._OWN_TRIAL_SECONDS", 0)
    kept = Kept(monkeypatch, keep_awake="until rm ~/fail 2>/dev/null; do sleep 0.05; done; echo expired; exit 1")
    kept.accept()
    (home / "fail").touch()
    until(lambda: kept.passes(0.05) or kept.power().will_sleep)
    assert kept.power().will_sleep.message.endswith("expired") and kept.events == ["may_sleep"]
    kept.passes(3)
    assert kept.power().will_sleep is None


def test_a_time_to_stop_does_not_excuse_a_hold_that_has_failed(home, bus, monkeypatch):
    monkeypatch.setattr("handoff.workstation.host.awake._TRIAL_SECONDS", 30)
    monkeypatch.setattr(timers, "GOOGLES_SCRIPT", script(home, "keep_alive.sh", "exit 1"))
    assert "keep_alive.sh" in problem(home, stop_is_known=True)


def test_a_back_that_was_cut_off_does_not_hold_the_machine(bus, monkeypatch):
    logind, kept = Logind(bus), Kept(monkeypatch)
    kept.accept()
    kept.journal.pause("a", 1)
    kept.passes(60)
    assert logind.held() == []


def test_the_endpoint_holds_the_machine_while_work_is_fetched(bus, monkeypatch):
    logind, kept = Logind(bus), Kept(monkeypatch, standby_seconds=9)
    awake = power.hold_for_this_login(kept.hosted)
    until(lambda: logind.held() == ["idle", "sleep"])
    assert power.hold_for_this_login(kept.hosted) is awake
