"""Real processes, cut at every step. `./integration/check --whole` runs every case; otherwise a seeded sample runs."""

import itertools
import json
import random
import shutil
import signal
import sys
import time
import uuid
from pathlib import Path

import pytest

from integration.lab.pair import Lab
from integration.lab.support import CHECKOUT, until, write
from tests.repos import assert_same, every_byte

OUT = ["Admit", "OpenPane", "Put", "Unpack", "Ready", "Unpack last", "Launch"]
BACK = ["Pause", "Gather", "Get", "Revoke"]
FAULTS = [
    "worker killed",
    "endpoint killed",
    "link reset",
    "link stalled",
    "cancel",
    "disk full",
    "reboot",
    "laptop sleeps",
]
# After these a handoff may end either way. After any other it must go on.
MAY_ROLL_BACK = {"cancel", "disk full", "reboot"}


def cases(steps, sample):
    every = [*itertools.product(steps, ("before", "after"), FAULTS), *((step, "after", "reply lost") for step in steps)]
    chosen = random.Random(7).sample(every, sample)
    return [pytest.param(*case, marks=[] if case in chosen else pytest.mark.whole) for case in every]


class Rig:
    """One lab for many cases, with Claude Code, which starts quickest."""

    def __init__(self, lab):
        self.lab, self.plan = lab, lab.root / "plan.json"
        lab.set_up("claude")
        self.repo = lab.repo()
        write(self.repo / "notes.txt", "a day's work\n")
        lab.closed_session("claude", self.repo)
        (self.transcript,) = lab.laptop.home.glob(".claude/projects/*/*.jsonl")
        lab.sshd.extra = f"ForceCommand exec {sys.executable} {CHECKOUT}/integration/lab/saboteur.py {self.plan}"
        lab.sshd.start()

    def session(self):
        session = str(uuid.uuid4())
        shutil.copy(self.transcript, self.transcript.with_stem(session))
        return session

    def arm(self, request, when, fault, **more):
        self.plan.with_suffix(".used").unlink(missing_ok=True)
        plan = {"request": request, "when": when, "fault": fault, "laptop": self.lab.laptop.environment}
        self.plan.write_text(json.dumps(plan | more))

    def fenced(self, session):
        return (self.lab.laptop.home / f".local/state/handoff/board/fences/claude/{session}.json").exists()

    def agents_there(self, session):
        return self.lab.workstation.processes("--resume", session)

    def prompts(self, prompt):
        """How often the model was given the prompt afresh."""
        asked = [request for request in self.lab.asked_there() if prompt in request.prompts]
        assert all(request.prompts.count(prompt) == 1 for request in asked)
        return sum("tool_result" not in json.dumps(request.body["messages"][-1]) for request in asked)

    def at_rest(self, id):
        def resting():
            status = self.lab.status(id)
            return status["state"] in ("running", "returned", "cancelled", "failed") and status

        return until(resting, 60, lambda: self.lab.status(id))


@pytest.fixture(scope="module")
def shared_rig():
    with Lab() as lab:
        yield Rig(lab)


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    print(shared_rig.lab.logs()[-6000:])
    shared_rig.plan.unlink(missing_ok=True)
    for status in shared_rig.lab.laptop.ask("status"):
        if status["state"] not in ("returned", "cancelled", "failed"):
            shared_rig.lab.laptop.handoff("cancel", status["id"], "--force", check=False)
    shared_rig.lab.workstation.power_off()
    for log in shared_rig.lab.root.glob("*/.local/state/handoff/**/*.log"):
        log.unlink()


@pytest.mark.parametrize(("step", "when", "fault"), cases(OUT, 10))
def test_on_the_way_out(rig, step, when, fault):
    lab, session, before = rig.lab, rig.session(), every_byte(rig.repo)
    rig.arm(step, when, fault)
    said = lab.laptop.ask("start", session, "--prompt", session, check=False)
    assert rig.plan.with_suffix(".used").exists()
    assert not any(status["safe_to_close"] for status in said[:-1])
    status = rig.at_rest(said[-1]["id"])
    assert every_byte(rig.repo) == before
    assert rig.prompts(session) <= 1
    if fault == "link stalled" and step != "OpenPane":
        assert any("stalled" in warning["message"] for each in said for warning in each["warnings"])
    if said[-1]["safe_to_close"]:
        assert status["safe_to_close"] and rig.fenced(session)
        assert len(rig.agents_there(session)) == rig.prompts(session) == 1
        assert_same(rig.repo, Path(status["cwd"]))
    else:
        assert fault in MAY_ROLL_BACK
        assert (status["state"], status["owner"]) == ("cancelled" if fault == "cancel" else "failed", "laptop")
        assert fault == "cancel" or status["error"]["hint"]
        assert not rig.fenced(session) and not rig.agents_there(session)


@pytest.mark.parametrize(("step", "when", "fault"), cases(BACK, 5))
def test_on_the_way_back(rig, step, when, fault):
    lab, session = rig.lab, rig.session()
    id = lab.start(session, "--prompt", f"RUN: echo night > {session}")["id"]
    lab.wait_for_status(id, said="done")
    rig.arm(step, when, fault)
    first = lab.laptop.ask("back", id, check=False)[-1]
    assert rig.plan.with_suffix(".used").exists()
    assert first["state"] == "returned" or fault in MAY_ROLL_BACK
    status = rig.at_rest(id)
    assert rig.fenced(session) == (status["state"] == "running")
    assert status["state"] == "running" or not rig.agents_there(session)
    home = lab.laptop.ask("back", id)[-1]
    assert (rig.repo / session).read_text() == "night\n"
    assert f"echo night > {session}" in rig.transcript.with_stem(home["session"]).read_text()
    assert not rig.fenced(home["session"]) and not rig.agents_there(session)


def test_a_cut_transfer_goes_on_from_where_it_stopped(rig):
    session, size = rig.session(), 20_000_000
    (rig.repo / "large").write_bytes(random.Random(1).randbytes(size))
    rig.plan.with_suffix(".seen").unlink(missing_ok=True)
    rig.arm("Put", "before", "link reset", offset=size * 3 // 4)
    status = rig.lab.start(session)
    assert_same(rig.repo, Path(status["cwd"]))
    (rig.repo / "large").unlink()
    assert rig.plan.with_suffix(".used").exists()
    assert (
        size < sum(json.loads(line)[1] for line in rig.plan.with_suffix(".seen").read_text().splitlines()) < size * 1.2
    )


def test_a_server_that_ends_a_logins_processes_is_refused_before_the_fence(rig):
    rig.plan.with_suffix(".logout").touch()
    try:
        said = rig.lab.laptop.ask("start", rig.session(), check=False)
    finally:
        rig.plan.with_suffix(".logout").unlink()
    assert said[-1]["error"]["code"] == "ended_at_logout"
    assert {status["state"] for status in said} <= {"preparing", "cancelling", "failed"}


def test_out_of_reach_cancel_works_before_the_grant(rig):
    lab, session = rig.lab, rig.session()
    rig.arm("Unpack last", "before", "link stalled")
    id = lab.start(session, "--detach")["id"]
    until(rig.plan.with_suffix(".used").exists)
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
        assert lab.status(id) | {"stale": True, "safe_to_close": True} == lab.status(id)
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
