"""The `wake` command, with a file that stands for the machine being up."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from handoff.core.errors import Failure, LinkLost
from handoff.core.laptop_record import Handoff, StandbyInfo
from handoff.core.phases import Phase
from handoff.laptop.handoffs import wake
from handoff.laptop.worker.driver import Driver
from handoff.store.laptop_journal import LaptopJournal
from integration.lab.support import until, write
from tests.records import bare_spec, context_of, editing


class Machine:
    def __init__(self, home):
        self.home, self.up = home, home / "up"

    def set_wake(self, command, seconds=10):
        text = json.dumps(f"echo $$ >> runs; {command}")
        write(
            self.home / ".config/handoff/config.toml", f"link_seconds = {seconds}\n[workstations.ws]\nwake = {text}\n"
        )

    def runs(self):
        return [int(pid) for pid in (self.home / "runs").read_text().split()] if (self.home / "runs").exists() else []

    def dial(self):
        if not self.up.exists():
            raise LinkLost("unreachable", "ws cannot be reached: refused", "")
        return "link"

    def reach(self):
        return wake.if_needed("ws", self.dial)


@pytest.fixture
def machine(home):
    yield Machine(home)
    wake.stop("ws")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_runs_only_for_a_machine_out_of_reach_and_the_wait_is_shown(machine, capsys):
    with pytest.raises(LinkLost, match="refused"):
        machine.reach()
    machine.set_wake('[ "$HANDOFF_WORKSTATION" = ws ] && touch up')

    def refuse():
        raise Failure("host_key_changed", "no", "")

    with pytest.raises(Failure, match="no"):
        wake.if_needed("ws", refuse)
    assert machine.runs() == []
    assert machine.reach() == machine.reach() == "link"
    assert len(machine.runs()) == 1 and capsys.readouterr().err == "Waking ws…\n"


@pytest.mark.parametrize("then", ["true", "exec sleep 600"])
def test_commands_that_wait_together_share_one_run(machine, then):
    machine.set_wake(then)
    redialled = set()

    def dial():
        dials.append(threading.get_ident())
        if dials.count(dials[-1]) > 2:
            redialled.add(dials[-1])
        return machine.dial()

    dials = []
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(wake.if_needed, "ws", dial) for _ in range(3)]
        until(machine.runs)
        waiting.append(pool.submit(wake.if_needed, "ws", dial))
        until(lambda: len(redialled) == 4)
        machine.up.touch()
    assert [each.result() for each in waiting] == ["link"] * 4 and len(machine.runs()) == 1


def test_a_tunnel_stays_running_and_is_started_anew_once_its_machine_has_stopped(machine):
    machine.set_wake("touch up; exec sleep 600")
    machine.reach()
    (first,) = machine.runs()
    assert is_running(first)
    machine.up.unlink()
    machine.reach()
    assert [is_running(pid) for pid in machine.runs()] == [False, True]
    wake.stop("ws")
    assert not any(map(is_running, machine.runs()))


def test_a_run_that_is_still_starting_the_machine_outlives_a_command_that_was_interrupted(machine):
    machine.set_wake("until [ -e booted ]; do sleep 0.05; done; touch up")

    def interrupted():
        if machine.runs():
            raise KeyboardInterrupt
        return machine.dial()

    with pytest.raises(KeyboardInterrupt):
        wake.if_needed("ws", interrupted)
    threading.Timer(1.5, (machine.home / "booted").touch).start()
    assert machine.reach() == "link" and len(machine.runs()) == 1


def test_a_command_that_fails_is_named_at_once_with_its_last_output(machine):
    machine.set_wake("echo starting; printf 'quota \\033[2Jexceeded' >&2; exit 3", seconds=600)
    began = time.monotonic()
    with pytest.raises(LinkLost, match=r"exit code 3\. The command said: starting quota  \[2Jexceeded") as raised:
        machine.reach()
    assert raised.value.notice.code == "wake_failed" and time.monotonic() - began < 60
    machine.set_wake("touch up; echo it runs already; exit 1")
    assert machine.reach() == "link"


def test_the_wait_ends_if_the_machine_never_answers(machine):
    machine.set_wake("echo sent", seconds=0.2)
    with pytest.raises(LinkLost, match=r"has not answered 1s after.*refused.*said: sent"):
        machine.reach()


@pytest.mark.parametrize(
    ("asked", "wakes"),
    [("just now", 1), ("by the watcher", 0), ("of a worker that has died", 0), ("before the laptop slept", 0)],
)
def test_a_worker_wakes_the_machine_once_and_only_for_a_command_that_the_user_has_just_run(machine, asked, wakes):
    machine.set_wake("true")
    journal = LaptopJournal(None)
    standby = StandbyInfo(prepared=True, automatic=asked == "by the watcher")
    (handoff,) = journal.begin(Handoff(bare_spec(), "ws", "/", phase=Phase.STANDBY, contacted=True, standby=standby))
    if asked == "of a worker that has died":
        journal.take_wake(handoff.id)
    if asked == "before the laptop slept":
        with editing(journal, handoff.id) as record:
            record.wake_allowed_at -= 3600
    woken, tries = [], []
    context = context_of(journal, handoff.id)
    context.wake_workstation = woken.append
    context.sleep = lambda *_: None

    def step(_):
        tries.append(None)
        if len(tries) < 5:
            machine.dial()

    Driver(context, {Phase.STANDBY: step}).drive()
    assert (len(tries), len(woken)) == (5, wakes)
