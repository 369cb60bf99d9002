"""A lab whose link goes through the saboteur, and what must hold after any fault."""

import json
import re
import shutil
import sqlite3
import sys
import uuid
from contextlib import closing, nullcontext
from functools import cached_property
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.lid import LidLaptop
from integration.lab.pair import CONTINUE
from integration.lab.support import CHECKOUT, until, write
from integration.scripted_model import is_result
from tests.repos import assert_same, every_byte

OUT = ["Admit", "OpenPane", "Put", "Unpack", "Ready", "Unpack last", "Launch"]
LEAVING_STANDBY = ["Renew", "Put", "Unpack last", "Launch"]
STANDBY = ["Unpack", "Renew"]
OLDER = ["Put older", "Deepen"]
BACK = ["Pause", "Gather", "Get", "Revoke"]
PULL = ["FenceOwn", "PackOwn", "Get", "Release"]
# After these a handoff may end either way. After "cancel" it must end, and after any other it must go on.
MAY_ROLL_BACK = {"disk full", "disk filled", "reboot"}


class Sabotage:
    """Routes a lab's logins through the saboteur, and tells it which fault to cause."""

    def __init__(self, lab):
        self.lab, self.plan = lab, lab.root / "plan.json"
        lab.sshd.extra = f"ForceCommand exec {sys.executable} {CHECKOUT}/integration/lab/saboteur.py {self.plan}"
        lab.sshd.start()

    def arm(self, request, when, fault, **more):
        """Plan one fault, to strike "before" or "after" the next request of this name."""
        self.plan.with_suffix(".used").unlink(missing_ok=True)
        self.plan.with_suffix(".cancelled").unlink(missing_ok=True)
        plan = {"request": request, "when": when, "fault": fault, "laptop": self.lab.laptop.environment}
        self.plan.write_text(json.dumps(plan | more))

    def has_struck(self):
        """Return whether the planned fault has happened."""
        return self.plan.with_suffix(".used").exists()

    def cancel_outcome(self):
        """Wait for the saboteur's `handoff cancel` to end. Return the handoff's id, and the command's exit code."""
        outcome = self.plan.with_suffix(".cancelled")
        until(outcome.exists)
        id, exit_code = outcome.read_text().split()
        return id, int(exit_code)

    def assert_cancelled(self):
        """Check that the saboteur's `handoff cancel` ended its handoff, and return that handoff's id."""
        id, exit_code = self.cancel_outcome()
        assert exit_code == 0
        assert self.lab.status(id)["state"] == "cancelled"
        return id


class Rig(Sabotage):
    """One lab for many cases, with Claude Code, which starts quickest."""

    agent = "claude"
    # Whether a standby has its agent running.
    warms_up = False

    def __init__(self, lab):
        lab.set_up(self.agent)
        self.repo = lab.repo()
        write(self.repo / "notes.txt", "a day's work\n")
        self.first = lab.closed_session(self.agent, self.repo)
        super().__init__(lab)

    @cached_property
    def own(self):
        """The workstation's own clone of the repo, and its first session there."""
        workstation, clone = self.lab.workstation, self.lab.workstation.home / "src/app"
        workstation.run("git", "clone", "-q", self.repo, clone)
        workstation.run(*DRIVERS[self.agent].one_shot("RUN: echo begun-there"), cwd=clone)
        (row,) = self.lab.laptop.ask("sessions", "--on", "ws")
        return clone, row["session"]

    def _transcript(self, machine, session):
        return next(machine.home.glob(f".claude/projects/*/{session}.jsonl"))

    def _copy(self, machine, original):
        session, path = str(uuid.uuid4()), self._transcript(machine, original)
        shutil.copy(path, path.with_stem(session))
        return session

    def session(self):
        """Return a new closed session, which is a copy of the first one."""
        return self._copy(self.lab.laptop, self.first)

    def history(self, session):
        """Return the text of the session's history on the laptop."""
        return self._transcript(self.lab.laptop, session).read_text()

    def fenced(self, session, machine=None):
        """Return whether the session is fenced on this machine, by default the laptop."""
        home = (machine or self.lab.laptop).home
        return (home / f".local/state/handoff/board/fences/{self.agent}/{session}.json").exists()

    def agents_there(self, session):
        """List the workstation's processes that run this session."""
        return self.lab.workstation.programs("--resume", session)

    def prompts(self, prompt):
        """Count how often the workstation's model was given the prompt afresh."""
        asked = [request for request in self.lab.asked_there() if prompt in request.prompts]
        assert all(request.prompts.count(prompt) == 1 for request in asked)
        return sum(not is_result(request.body["messages"][-1]) for request in asked)

    def at_rest(self, id):
        """Wait until the handoff is running or over, and return its status."""

        def resting():
            status = self.lab.status(id)
            return status["state"] in ("running", "returned", "cancelled", "failed") and status

        return until(resting, 60, lambda: self.lab.status(id))

    def reset(self):
        """Make the lab ready for the next case."""
        # pytest shows this only for a test that failed.
        print(self.lab.logs()[-6000:])
        self.plan.unlink(missing_ok=True)
        self.free_disks()
        self.lab.settings("")
        for status in self.lab.laptop.ask("status"):
            if status["state"] not in ("returned", "cancelled", "failed"):
                self.lab.laptop.handoff("cancel", status["id"], "--force", check=False)
        self.lab.workstation.power_off()
        for log in self.lab.root.glob("*/.local/state/handoff/**/*.log"):
            log.unlink()

    def free_disks(self):
        """Delete the files with which the saboteur filled a disk."""
        for filler in self.lab.root.glob("*/filler"):
            filler.unlink()

    def go_out(self, step, when, fault, prepared=False, **more):
        """Cause a fault during `start`.

        However that ends, check for one owner, one prompt, equal files and true output.
        """
        lab, session, before = self.lab, self.session(), every_byte(self.repo)
        if prepared:
            lab.laptop.handoff("prepare", session)
        self.arm(step, when, fault, **more)
        said = lab.laptop.ask("start", session, "--prompt", session, check=False)
        assert self.has_struck()
        self.free_disks()
        assert not any(status["safe_to_close"] for status in said[:-1])
        status = self.at_rest(said[-1]["id"])
        assert every_byte(self.repo) == before
        assert self.prompts(session) <= 1
        if fault == "link stalled" and step != "OpenPane":
            # The link may be back between two looks of the watcher.
            assert "The link to ws stalled." in lab.worker_log(status["id"])
        if fault == "cancel":
            cancelled = self.assert_cancelled()
            # A standby may be struck before `start` has claimed it. Then `start` begins another handoff.
            assert prepared or cancelled == status["id"]
        if said[-1]["safe_to_close"]:
            assert status["safe_to_close"] and self.fenced(session)
            assert len(self.agents_there(session)) == self.prompts(session) == 1
            assert_same(self.repo, Path(status["cwd"]))
        else:
            assert fault == "cancel" or fault in MAY_ROLL_BACK
            assert (status["state"], status["owner"]) == ("cancelled" if fault == "cancel" else "failed", "laptop")
            assert fault == "cancel" or status["error"]["hint"]
            assert not self.fenced(session) and not self.agents_there(session)

    def stand_by(self, step, when, fault):
        """Cause a fault during `prepare`. The standby may end, and the session must then still leave whole."""
        lab, session = self.lab, self.session()
        self.arm(step, when, fault)
        lab.laptop.handoff("prepare", session, check=False)
        assert self.has_struck() and not self.fenced(session) and not self.prompts(session)
        assert len(self.agents_there(session)) <= (1 if self.warms_up else 0)
        if fault == "cancel":
            self.assert_cancelled()
        status = lab.start(session, "--prompt", session)
        assert status["safe_to_close"] and len(self.agents_there(session)) == self.prompts(session) == 1
        assert_same(self.repo, Path(status["cwd"]))

    def close_lid(self, step, when, fault):
        """Cause a fault as the lid moves a session.

        The laptop must sleep in time, with the session running there or free here, unless the fault hit the grant.
        """
        lab = self.lab
        with LidLaptop(lab) as lid:
            lid.watch()
            session, _ = lab.live_session(self.agent, self.repo, "RUN: sleep 600")
            lab.wait_for_activity(session, "running_tool")
            id = lid.wait_for_standby(session)
            # The lid decides when this laptop sleeps. So the link goes at this request, and stays away.
            is_offline = fault == "laptop sleeps"
            self.arm(step, when, "link stalled" if is_offline else fault, started=True)
            lid.close()
            until(self.has_struck)
            with lab.holding_logins() if is_offline else nullcontext():
                assert lid.seconds_to_sleep() < 20
                # Before any login gets through again.
                lid.freeze()
            lid.sleep()
            if not self.fenced(session):
                # A launch may have been revoked by now.
                assert not self.prompts(CONTINUE) or (step == "Launch" and not self.agents_there(session))
            elif step != "Launch":
                until(lambda: self.prompts(CONTINUE), explain=lab.logs)
            lid.wake()
            until(lambda: any("At the lid" in notice for notice in lid.notices()), explain=lid.notices)
            status = self.at_rest(id)
            assert self.prompts(CONTINUE) <= 1 and self.fenced(session) == (status["state"] == "running")
            if status["state"] == "running":
                assert len(self.agents_there(session)) == self.prompts(CONTINUE) == 1
                assert_same(self.repo, Path(status["cwd"]))
            else:
                assert step == "Launch" or not self.prompts(CONTINUE)
                # The service may have begun a new standby by now, which for opencode has a server.
                assert self.warms_up or not self.agents_there(session)

    def deepen(self, step, when, fault):
        """Cause a fault as old commits follow.

        They must arrive unless the handoff is over, and the work must come back.
        """
        lab, session = self.lab, self.session()
        lab.long_history(self.repo, 3)
        self.arm(step, when, fault)
        status = lab.start(session, "--shallow", "--prompt", f"RUN: echo night > {session}", check=False)
        until(self.has_struck)
        there = Path(status["cwd"])
        if fault != "cancel":
            lab.wait_for_status(status["id"], older_commits=None)
            assert lab.workstation.git(there, "rev-list", "HEAD") == lab.laptop.git(self.repo, "rev-list", "HEAD")
        else:
            assert self.assert_cancelled() == status["id"]
        made = (there / session).exists()
        assert lab.laptop.ask("back", status["id"])[-1]["cwd"] == str(self.repo)
        if made:
            assert (self.repo / session).exists()
        assert not (self.repo / ".git/shallow").exists()

    def come_back(self, step, when, fault, **more):
        """Cause a fault during `back`. The night's work and history must arrive, at the second try if not the first."""
        lab, session = self.lab, self.session()
        id = lab.start(session, "--prompt", f"RUN: echo night > {session}")["id"]
        lab.wait_for_status(id, said="done")
        self.arm(step, when, fault, **more)
        first = lab.laptop.ask("back", id, check=False)[-1]
        assert self.has_struck()
        self.free_disks()
        if fault == "cancel" and step == "Revoke":
            # The work has been fetched, so `cancel` refuses and `back` goes on.
            assert self.cancel_outcome() == (id, 1)
            assert first["state"] == "returned"
        elif fault == "cancel":
            assert self.assert_cancelled() == id
        elif fault not in MAY_ROLL_BACK:
            assert first["state"] == "returned"
        status = self.at_rest(id)
        assert self.fenced(session) == (status["state"] == "running")
        assert status["state"] == "running" or not self.agents_there(session)
        home = lab.laptop.ask("back", id)[-1]
        assert (self.repo / session).read_text() == "night\n"
        assert f"echo night > {session}" in self.history(home["session"])
        assert not self.fenced(home["session"]) and not self.agents_there(session)

    def pull(self, step, when, fault):
        """Cause a fault during `pull`. The session must have one owner, and come home at the second try at least."""
        lab, (clone, first) = self.lab, self.own
        session = self._copy(lab.workstation, first)
        write(clone / session, "begun there\n")
        before = every_byte(clone)
        self.arm(step, when, fault)
        id = lab.laptop.ask("pull", session, check=False)[-1]["id"]
        assert self.has_struck()
        self.free_disks()
        if fault == "cancel":
            assert self.assert_cancelled() == id
        until(lambda: not lab.laptop.processes("--as-worker"))
        status = self.at_rest(id)
        assert status["state"] == "returned" or fault == "cancel" or fault in MAY_ROLL_BACK
        is_home = status["owner"] == "laptop"
        assert self.fenced(session, lab.workstation) == (self.repo / session).exists() == is_home
        home = lab.laptop.ask("pull", session)[-1]
        assert (self.repo / session).read_text() == "begun there\n" and "begun-there" in self.history(home["session"])
        assert self.fenced(session, lab.workstation) and not self.fenced(home["session"])
        assert every_byte(clone) == before
        for folder in (clone, self.repo):
            (folder / session).unlink()


class OpenCodeRig(Rig):
    """The rig for opencode, which imports its history into a database and runs as a server."""

    agent, warms_up = "opencode", True

    def _database(self, machine):
        return closing(sqlite3.connect(machine.home / ".local/share/opencode/opencode.db", timeout=30))

    def _copy(self, machine, original):
        """Copy the session's rows, since each start of the program takes seconds."""
        tag = uuid.uuid4().hex[:8]

        def renamed(value):
            return (
                re.sub(r"\b((?:ses|msg|prt)_\w{18})\w{8}\b", rf"\g<1>{tag}", value) if isinstance(value, str) else value
            )

        with self._database(machine) as db, db:
            for table, key in (("session", "id"), ("message", "session_id"), ("part", "session_id")):
                for row in db.execute(f"SELECT * FROM {table} WHERE {key} = ?", [original]).fetchall():
                    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", [*map(renamed, row)])
        return renamed(original)

    def history(self, session):
        with self._database(self.lab.laptop) as db:
            return "".join(data for (data,) in db.execute("SELECT data FROM part WHERE session_id = ?", [session]))

    def agents_there(self, session):
        """List every opencode server there, since a case has the workstation to itself."""
        return self.lab.workstation.programs("opencode", "serve --hostname")


RIGS = {rig.agent: rig for rig in (Rig, OpenCodeRig)}
