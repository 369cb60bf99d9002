"""Real processes, cut at every step. `./integration/check --whole` runs every case; by default a sample runs."""

import json
import random
import signal
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from integration.lab import fault_matrix
from integration.lab.faults import BACK, OUT, RIGS
from integration.lab.marks import dice, rare
from integration.lab.pair import Lab
from integration.lab.support import until
from tests.repos import assert_same


def cases(part, *found_a_fault):
    """Run a test for each case of one part of the matrix. By default, only for those drawn and those named here."""
    usual = [*fault_matrix.draw(dice("faults"))[part], *found_a_fault]
    marked = [case if case in usual else rare(*case) for case in fault_matrix.cases(part)]
    return pytest.mark.parametrize(("agent", "step", "when", "fault"), marked)


@pytest.fixture
def agent():
    return "claude"


@pytest.fixture(scope="module")
def shared_rigs():
    with ExitStack() as labs:
        yield cache(lambda agent: RIGS[agent](labs.enter_context(Lab())))


@pytest.fixture
def rig(shared_rigs, agent):
    yield shared_rigs(agent)
    shared_rigs(agent).reset()


@cases("out", ("opencode", "Unpack last", "after", "reboot"))
def test_on_the_way_out(rig, step, when, fault):
    rig.go_out(step, when, fault)


@cases("standby")
def test_on_standby(rig, step, when, fault):
    rig.stand_by(step, when, fault)


@cases("leaving standby", ("claude", "Launch", "after", "reboot"))
def test_on_the_way_out_of_standby(rig, step, when, fault):
    rig.go_out(step, when, fault, prepared=True)


@cases("lid")
def test_at_the_lid(agent, step, when, fault, lab):
    RIGS[agent](lab).close_lid(step, when, fault)


@cases("older")
def test_as_old_commits_follow(agent, step, when, fault, lab):
    RIGS[agent](lab).deepen(step, when, fault)


@cases("back")
def test_on_the_way_back(rig, step, when, fault):
    rig.come_back(step, when, fault)


@cases("pull")
def test_in_a_pull(rig, step, when, fault):
    rig.pull(step, when, fault)


@pytest.mark.parametrize("step", [step if step == "Launch" else rare(step) for step in OUT + BACK])
def test_a_laptop_that_wakes_after_every_deadline_goes_on(rig, step):
    rig.lab.settings("link_seconds = 5\naccept_seconds = 10\n")
    (rig.go_out if step in OUT else rig.come_back)(step, "after", "laptop sleeps", seconds=15)


def test_a_cut_transfer_goes_on_from_where_it_stopped(rig):
    session, size = rig.session(), 20_000_000
    (rig.repo / "large").write_bytes(random.Random(1).randbytes(size))
    rig.plan.with_suffix(".seen").unlink(missing_ok=True)
    rig.arm("Put", "before", "link reset", offset=size * 3 // 4)
    status = rig.lab.start(session)
    assert_same(rig.repo, Path(status["cwd"]))
    (rig.repo / "large").unlink()
    assert rig.has_struck()
    sent = sum(json.loads(line)[1] for line in rig.plan.with_suffix(".seen").read_text().splitlines())
    assert size < sent < size * 1.2


@pytest.mark.parametrize(("seconds", "command"), [("0", None), ("1", ["enroll", "ws"]), ("1", ["doctor"])])
def test_a_server_that_ends_a_logins_processes_is_refused_before_the_fence(rig, seconds, command):
    rig.plan.with_suffix(".logout").write_text(seconds)
    try:
        assert not command or "at logout" in rig.lab.laptop.handoff(*command, check=False).stdout
        said = rig.lab.laptop.ask("start", rig.session(), check=False)
    finally:
        rig.plan.with_suffix(".logout").unlink()
    assert said[-1]["error"]["code"] == "ended_at_logout"
    assert {status["state"] for status in said} <= {"preparing", "cancelling", "failed"}
    assert not rig.fenced(said[-1]["session"])
    assert "processes outlive a login" in rig.lab.laptop.handoff("doctor").stdout


def test_a_session_at_work_is_not_fenced_for_a_server_that_has_come_to_end_its_logins(rig):
    lab = rig.lab
    session, terminal = lab.live_session("claude", rig.repo, "RUN: sleep 600")
    lab.wait_for_activity(session, "running_tool")
    rig.plan.with_suffix(".logout").write_text("0")
    try:
        said = lab.laptop.ask("start", session, "--now", check=False)
    finally:
        rig.plan.with_suffix(".logout").unlink()
    assert said[-1]["error"]["code"] == "ended_at_logout"
    assert lab.laptop.processes(exactly="sleep 600") and "fencing" not in {status["state"] for status in said}
    terminal.close()


@pytest.mark.parametrize("fault", ["worker killed", "link reset"])
def test_what_will_not_work_there_is_said_though_the_question_was_cut(rig, fault):
    rig.lab.laptop.git(rig.repo, "remote", "add", "origin", "git@git.example.invalid:app.git")
    try:
        rig.arm("Inspect", "before", fault)
        status = rig.lab.start(rig.session())
    finally:
        rig.lab.laptop.git(rig.repo, "remote", "remove", "origin")
    assert rig.has_struck() and "push_needs_agent" in {warning["code"] for warning in status["warnings"]}


def test_a_stalled_link_is_shown_until_it_is_back(rig):
    lab = rig.lab
    rig.arm("Unpack last", "before", "link stalled")
    id = lab.start(rig.session(), "--detach")["id"]
    until(rig.has_struck)

    def is_shown():
        return any("stalled" in warning["message"] for warning in lab.status(id)["warnings"])

    with lab.holding_logins():
        until(is_shown, 60)
    assert rig.at_rest(id)["safe_to_close"] and not is_shown()


def test_out_of_reach_cancel_works_before_the_grant(rig):
    lab, session = rig.lab, rig.session()
    rig.arm("Unpack last", "before", "link stalled")
    id = lab.start(session, "--detach")["id"]
    until(rig.has_struck)
    lab.sshd.stop()
    try:
        assert rig.fenced(session)
        assert lab.laptop.ask("cancel", id)[-1]["state"] == "cancelled"
        assert not rig.fenced(session)
    finally:
        lab.sshd.start()


def test_out_of_reach_after_the_grant_only_force_frees_and_is_settled_later(rig):
    lab, session = rig.lab, rig.session()
    id = lab.start(session)["id"]
    lab.sshd.stop()
    try:
        status = lab.status(id)
        assert status["state"] == "running"
        assert status["stale"] and not status["safe_to_close"]
        again = lab.laptop.handoff("start", session, check=False)
        assert again.returncode == 1 and "Not safe to close. ws cannot be asked" in again.stdout
        assert not lab.start(session, "--detach")["safe_to_close"]
        assert lab.laptop.ask("back", id, check=False)[-1]["state"] == "running"
        refused = lab.laptop.handoff("cancel", id, check=False)
        assert refused.returncode == 1 and f"handoff cancel {id} --force" in refused.stdout
        assert rig.fenced(session)
        forced = lab.laptop.ask("cancel", id, "--force")[-1]
        assert forced["state"] == "cancelled" and "revoke_owed" in [warning["code"] for warning in forced["warnings"]]
        assert not rig.fenced(session) and rig.agents_there(session)
        until(lambda: not lab.laptop.processes("--as-worker"))
    finally:
        lab.sshd.start()
    assert lab.status(id)["warnings"] == []
    assert not rig.agents_there(session)


def heed_ctrl_c():
    """A test run that was started in the background hands SIGINT down as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_closing_the_watcher_changes_nothing(rig):
    lab = rig.lab
    start = lab.laptop.spawn(
        lab.laptop.handoff_program, "start", rig.session(), "--json", "--prompt", "SLOW 2", preexec_fn=heed_ctrl_c
    )
    id = json.loads(start.stdout.readline())["id"]
    start.send_signal(signal.SIGINT)
    assert start.wait() == 130
    time.sleep(0.2)
    assert lab.laptop.ask("status", id, "--watch")[-1]["safe_to_close"]
