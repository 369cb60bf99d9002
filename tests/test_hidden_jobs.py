"""Jobs whose environment cannot be read, as on a Mac. Here `env -i` has that effect on real processes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from handoff.adapters import registry
from handoff.core.session import Session
from handoff.laptop.outbound import warnings
from handoff.store import board
from handoff.system import jobs, process_table
from handoff.system.birth import birth
from integration.lab.support import until

# It starts each command as agents do, in a session of its own, and also has a helper in its own group.
AGENT = """
import subprocess, sys
subprocess.Popen(["/bin/sleep", "699"], env={})
tools = [subprocess.Popen(["/bin/sh", "-c", each], env={}, start_new_session=True) for each in sys.argv[1:]]
sys.stdin.read()
"""


@pytest.fixture
def start(home):
    """Start a process in a folder below the home. Whatever still runs there afterwards is ended."""

    def run(argv, folder, **options):
        (home / folder / ".git").mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(argv, cwd=home / folder, stdin=subprocess.PIPE, start_new_session=True, **options)

    yield run
    for process in running_in(home):
        with suppress(psutil.Error):
            process.send_signal(signal.SIGKILL)


def running_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(folder))]


def wait_for_sleeps(folder, count):
    until(lambda: sum(each.name() == "sleep" for each in running_in(folder)) == count)


@pytest.mark.parametrize("name", [info.name for info in registry.INFOS])
def test_commands_are_named_by_parent_and_orphans_by_folder(home, start, monkeypatch, name):
    tools = ["sleep 601 && git push", "(sleep 602 && git push) &", "cd ../other; sleep 603 | cat"]
    start(["/bin/sh", "-c", "sleep 604 &"], "other", env={})
    # The user's own, from a shell that is still open.
    start(["/bin/sh", "-c", "(sleep 605 &); read line"], "repo", env={})
    process = start([sys.executable, "-c", AGENT, *tools], "repo")
    wait_for_sleeps(home, 6)
    agent = registry.agent(name)
    record = {"session": "s", "pid": process.pid, "birth": birth(process.pid), "activity": "idle", "heard": 1}
    board.write(board.SESSIONS, name, f"s@{process.pid}", record)
    monkeypatch.setattr(agent.sessions, "find", lambda id: Session(name, id, "", str(home / "repo"), 0))
    monkeypatch.setattr(agent.history, "is_loaded", lambda id: True, raising=False)
    monkeypatch.setattr(agent.history, "turn_is_over", lambda id: True, raising=False)
    assert sorted(warnings.jobs(agent, "s")) == ["cat", "sleep 601", "sleep 602", "sleep 603"]

    # A process that runs other sessions too is answerable only for what runs in this one's folder.
    board.write(board.SESSIONS, name, f"t@{process.pid}", record | {"session": "t"})
    assert sorted(warnings.jobs(agent, "s")) == ["sleep 601", "sleep 602"]


def test_the_group_of_a_job_is_found_and_that_of_the_agent_is_not(home, start):
    start(["/bin/sh", "-c", "(cd /; exec sleep 5) & sleep 601 &"], "repo", env={})
    agent = start([sys.executable, "-c", AGENT], "repo")
    wait_for_sleeps(home, 2)
    job, helper = sorted((each for each in running_in(home) if each.name() == "sleep"), key=psutil.Process.cmdline)
    found = jobs.with_relatives([job.pid, helper.pid], spared=[agent.pid])
    assert sorted(psutil.Process(pid).cmdline()[1] for pid in found) == ["5", "601", "699"]


def test_the_workstation_reads_a_folder_without_psutil(monkeypatch):
    assert process_table.Proc().cwd(os.getpid()) == os.getcwd()
    # As a Mac lays out `struct proc_vnodepathinfo`: the working folder, then the root folder.
    paths = b"\1" * 152 + b"/Users/A B/repo".ljust(1024, b"\0") + b"\1" * 152 + b"/".ljust(1024, b"\0")
    monkeypatch.setattr(process_table, "_vnode_paths", lambda pid: paths)
    assert process_table.Darwin().cwd(71) == "/Users/A B/repo"
