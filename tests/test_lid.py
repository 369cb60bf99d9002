"""When the lid counts as shut, and who may hold it, against stand-ins for logind and IOKit."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import pytest

from handoff.core import lid as rules
from handoff.core.errors import Failure
from handoff.core.laptop_record import StartRequest
from handoff.core.session import Activity, SessionState
from handoff.laptop.lid.latch import News
from handoff.laptop.lid.latch_client import LatchClient
from handoff.laptop.standby import automatic
from handoff.store import settings
from handoff.system import service
from handoff.system.lids import mac
from handoff.system.lids.logind import LogindLid
from integration.lab.bus import Logind, PrivateBus
from integration.lab.support import until, write


@pytest.fixture
def logind(home, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("WSL_DISTRO_NAME", raising=False)
    with PrivateBus(tmp_path_factory.mktemp("bus")) as bus:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", bus.address)
        yield Logind(bus)


@pytest.fixture
def lid(logind):
    with LogindLid() as held:
        held.hold()
        yield held


@pytest.mark.parametrize(
    ("properties", "sleeps"),
    [
        ({}, True),
        ({"Docked": True}, False),
        ({"Docked": True, "HandleLidSwitchDocked": "suspend"}, True),
        ({"OnExternalPower": True}, True),
        ({"OnExternalPower": True, "HandleLidSwitchExternalPower": "ignore"}, False),
        ({"HandleLidSwitchExternalPower": "ignore"}, True),
        ({"HandleLidSwitch": "hibernate"}, True),
    ],
)
@pytest.mark.parametrize("announces", [True, False])
def test_the_lid_is_shut_only_if_the_laptop_would_sleep(logind, lid, properties, sleeps, announces):
    logind.properties |= {name: ("b" if value is True else "s", value) for name, value in properties.items()}
    assert not lid.wait_until_shut(0)
    logind.set_lid(True, announces)
    assert lid.wait_until_shut(0.01) == sleeps


def test_a_laptop_that_loses_its_monitor_with_the_lid_closed_is_then_shut(logind, lid):
    gnome = logind.hold_for("handle-lid-switch", "user", "External monitor attached or configuration changed recently")
    logind.set_lid(True)
    assert lid.problem() is None and not lid.wait_until_shut(0.01)
    os.close(gnome)
    assert lid.wait_until_shut(0.01)


def test_a_lid_that_only_locks_the_screen_still_does_so(logind, lid):
    logind.properties |= {"OnExternalPower": ("b", True), "HandleLidSwitchExternalPower": ("s", "lock")}
    assert not lid.wait_until_shut(0)
    logind.set_lid(True)
    assert not lid.wait_until_shut(0.01) and not lid.wait_until_shut(0.01)
    assert logind.screen_locks == 1


@pytest.mark.parametrize(("setting", "locks"), [("true", 1), ("false", 0)])
def test_the_screen_locks_unless_gnome_would_not(home, logind, lid, setting, locks):
    write(home / "bin/gsettings", f"#!/bin/sh\necho {setting}\n", 0o755)
    lid.lock_screen()
    assert logind.screen_locks == locks


def test_a_lid_that_cannot_be_held_is_named(logind, lid, monkeypatch):
    assert lid.problem() is None
    logind.properties["HandleLidSwitch"] = ("s", "ignore")
    assert "does not put this laptop to sleep" in lid.problem().message
    xfce = logind.hold_for("handle-lid-switch", "xfce4-power-manager", "xfce4-power-manager handles these events")
    assert "xfce4-power-manager handles the lid" in lid.problem().message
    os.close(xfce)
    del logind.properties["LidClosed"]
    assert "no logind" in lid.problem().message
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    assert "WSL" in lid.problem().message and "handoff start --all" in lid.problem().hint


def test_the_latch_passes_on_a_refusal(logind):
    logind.refuses = ("handle-lid-switch",)
    with LatchClient() as latch, pytest.raises(Failure, match="refused handoff the lid"):
        latch.hear(60)


def test_the_latch_ends_with_the_service_and_no_child_keeps_it(logind):
    with LatchClient() as latch:
        assert latch.hear(60) is News.HELD
        child = subprocess.Popen(["sleep", "600"], close_fds=False)
        logind.set_lid(True)
        assert latch.hear(60) is News.CLOSED and not logind.would_suspend()
    try:
        until(logind.would_suspend, rules.GRANT_SECONDS)
    finally:
        child.kill()
        child.wait()


def test_the_latchs_timer_ends_even_a_process_that_is_stopped():
    code = "import os; from handoff.system.kill_timer import KillTimer; KillTimer().set(1); os.kill(os.getpid(), {})"
    stopped = subprocess.run([sys.executable, "-c", code.format(int(signal.SIGSTOP))], timeout=60)
    assert stopped.returncode == -signal.SIGKILL


def test_a_new_latch_does_not_keep_a_shut_laptop_awake(logind):
    logind.set_lid(True)
    with LatchClient() as latch:
        assert latch.hear(2) is None and logind.would_suspend()
        logind.set_lid(False)
        assert latch.hear(60) is News.HELD


def test_a_tool_is_interrupted_for_any_handoff_and_only_the_lids_own_is_too_late():
    closed = time.time()
    typed, by_lid = StartRequest(lid_closed=closed), StartRequest(lid_closed=closed, by_lid=True)
    assert [typed.interrupts(closed + seconds) for seconds in (1, 5)] == [False, True]
    assert [by_lid.is_too_late(closed + seconds) for seconds in (13, 15)] == [False, True]
    assert not typed.is_too_late(closed + 60) and not StartRequest().interrupts(closed)


def test_a_repo_is_left_out_with_its_folders_and_worktrees(home):
    write(home / ".config/handoff/config.toml", '[repos."~/private"]\nlid = false\n')
    allows = settings.load().allows_lid
    assert not allows(home / "private/src", home / "private") and not allows(home / "branch", home / "private")
    assert allows(home / "private-too", home / "private-too")


def test_the_unit_keeps_a_path_as_text(home):
    service.LID.install(["/opt/my $apps/100%/python", "--as-lid"])
    unit = (home / ".config/systemd/user/default.target.wants/handoff-lid.service").read_text()
    assert 'ExecStart="/opt/my $$apps/100%%/python" "--as-lid"\nRestart=always' in unit


@pytest.mark.parametrize(
    ("message", "is_closed", "causes_sleep", "is_held"),
    [
        (mac._WILL_SLEEP, "Yes", "Yes", True),
        (mac._WILL_SLEEP, "No", "Yes", False),
        (mac._WILL_SLEEP, "Yes", "No", False),
        (mac._CAN_SLEEP, "No", "Yes", False),
    ],
)
def test_a_mac_waits_only_for_the_sleep_of_its_lid(monkeypatch, message, is_closed, causes_sleep, is_held):
    allowed = []
    lid = mac.MacLid()
    iokit = SimpleNamespace(
        IORegisterForSystemPower=lambda *_: 7,
        IONotificationPortGetRunLoopSource=lambda _: 1,
        CFRunLoopGetCurrent=lambda: 1,
        CFRunLoopAddSource=lambda *_: None,
        CFRunLoopRunInMode=lambda *_: lid._callback(None, 0, message, 42),
        IOAllowPowerChange=lambda *answer: allowed.append(answer),
    )
    shown = f'"AppleClamshellState" = {is_closed}\n"AppleClamshellCausesSleep" = {causes_sleep}'
    monkeypatch.setattr(mac, "_load", lambda: (iokit, None))
    monkeypatch.setattr(mac, "_clamshell", lambda: shown)
    with lid:
        lid.hold()
        assert lid.wait_until_shut(0) == is_held and bool(allowed) != is_held
    assert allowed == [(7, 42)]


@pytest.fixture
def open_sessions(home, monkeypatch):
    """Stand in for the bridges' records, the listing of sessions and the journal. `look` returns the lookout's news."""
    record = {"session": "new", "activity": "active", "heard": 1}
    shown = SimpleNamespace(record=record, listed=[], handoffs=set())
    monkeypatch.setattr(
        automatic.presence, "open_records", lambda _: [record, record | {"session": "a", "parent": "new"}]
    )
    monkeypatch.setattr(automatic, "live_sessions", lambda: list(shown.listed))
    lookout = automatic.Lookout(SimpleNamespace(ids_in=lambda _: shown.handoffs))
    shown.look = partial(lookout.news, settings.load())
    return shown


def listed_as(activity):
    return [SimpleNamespace(id="new", state=SessionState(activity))]


def test_a_session_that_is_saved_late_in_its_first_turn_is_still_found(open_sessions):
    assert open_sessions.look() == []
    open_sessions.listed = listed_as(Activity.ACTIVE)
    assert [open_sessions.look(), open_sessions.look()] == [open_sessions.listed, None]


def test_a_turn_is_found_that_follows_one_whose_end_no_hook_was_told(open_sessions):
    open_sessions.listed = listed_as(Activity.IDLE)
    assert [open_sessions.look(), open_sessions.look()] == [open_sessions.listed, None]
    open_sessions.record["heard"], open_sessions.listed = 2, listed_as(Activity.ACTIVE)
    assert open_sessions.look() == open_sessions.listed
    open_sessions.record["heard"] = 3
    assert open_sessions.look() is None


def test_a_session_at_work_is_looked_at_again_when_its_handoff_ends(open_sessions):
    open_sessions.listed, open_sessions.handoffs = listed_as(Activity.ACTIVE), {"abcdef"}
    assert [open_sessions.look(), open_sessions.look()] == [open_sessions.listed, None]
    open_sessions.handoffs = set()
    assert open_sessions.look() == open_sessions.listed
