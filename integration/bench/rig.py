"""A lab behind a slow link, and single timed runs in it."""

from __future__ import annotations

import ast
import os
import random
import shutil
import sqlite3
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from integration.lab.agents import DRIVERS
from integration.lab.pair import Lab
from integration.lab.relay import Relay
from integration.lab.support import until, write

ROUND_TRIP, BITS_PER_SECOND = 0.040, 20e6
# opencode keeps a tool's output twice, so twenty of these make 400 kB. Random, so that compression flatters nobody.
TOOL = "head -c 7000 /dev/urandom | base64"


@dataclass
class Run:
    seconds: float
    bytes: int = 0
    round_trips: int = 0
    # From the fence to the first request on the workstation.
    pause: float = 0.0
    steps: dict[str, float] = field(default_factory=dict)
    # Seconds of work by all cores, whoever did it.
    cpu: float = 0.0


def _cpu_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system)


class Rig(Lab):
    def __init__(self, agent: str) -> None:
        super().__init__()
        self.agent, self.relay = agent, Relay(self.sshd.port, ROUND_TRIP, BITS_PER_SECOND)
        self.set_up(agent)
        self.ssh_config(self.sshd.host_block(port=self.relay.port))

    def large_repo(self, name: str, files: int) -> Path:
        """With 100 files changed, and a clone on the workstation."""
        generator = random.Random(1)
        repo = self.repo(f"code/{name}", {f"{n // 100}/{n}.txt": generator.randbytes(1000).hex() for n in range(files)})
        self.laptop.git(repo, "gc", "-q")
        self.workstation.run("git", "clone", "-q", "--no-local", repo, f"code/{name}")
        for n in generator.sample(range(files), 100):
            write(repo / f"{n // 100}/{n}.txt", generator.randbytes(1000).hex())
        return repo

    def session(self, cwd: Path, calls: int = 20) -> str:
        """Open and idle in the agent's own UI."""
        asked = len(self.asked_here())
        session, _ = self.live_session(self.agent, cwd, f"LOOP {calls}: {TOOL}")
        until(lambda: len(self.asked_here()) > asked + calls, 600)
        self.wait_for_activity(session, "idle")
        return session

    def _begin(self) -> tuple[float, int]:
        """On a quiet machine, with nothing waiting to be written."""
        os.sync()
        time.sleep(0.5)
        self.relay.reset()
        self._cpu_before = _cpu_seconds()
        return time.time(), len(self.asked_there())

    def _ended(self, seconds: float) -> Run:
        return Run(seconds, self.relay.bytes, self.relay.round_trips, cpu=_cpu_seconds() - self._cpu_before)

    def _first_request(self, asked: int) -> float:
        until(lambda: len(self.asked_there()) > asked, 120, self.logs)
        return float(self.asked_there()[asked].time)

    def handoff(self, *words: str, keep: bool = False) -> Run:
        """With `keep`, its worktrees stay on the workstation for the next one to build on."""
        began, asked = self._begin()
        self.laptop.handoff("start", *words)
        run = self._ended(time.time() - began)
        ids = [status["id"] for status in self.laptop.ask("status") if status["state"] == "running"]
        log = (self.laptop.home / f".local/state/handoff/handoffs/{ids[0]}/worker.log").read_text().splitlines()
        events = {ast.literal_eval(text): float(at) for at, text in (line.split(" ", 1) for line in log)}
        ends = {"command": next(iter(events.values()))}
        ends |= {step: events[f"{step} done"] for step in ("preparing", "fencing", "sending", "starting")}
        run.steps = {
            step: end - start for (step, end), start in zip(ends.items(), [began, *ends.values()], strict=False)
        }
        run.pause = self._first_request(asked) - ends["preparing"]
        for id in ids:
            self.laptop.handoff("cancel", id)
        if not keep:
            shutil.rmtree(self.workstation.home / ".local/share/handoff/work")
        return run

    def by_hand(self, session: str, cwd: Path, kind: str, *repos: Path) -> Run:
        paths = [str(path.relative_to(self.laptop.home)) for path in (cwd, *repos)]
        to = f"by-hand/{time.time_ns()}"
        began, asked = self._begin()
        script = Path(__file__).with_name("by_hand.sh")
        self.laptop.run("sh", script, session, paths[0], to, kind, *paths[1:])
        run = self._ended(self._first_request(asked) - began)
        until(lambda: not self.workstation.processes("opencode", "run"))
        subprocess.run(
            ["ssh", "-F", "none", "-S", self.laptop.home / "tmp/shared", "-O", "exit", "ws"], capture_output=True
        )
        shutil.rmtree(self.workstation.home / "by-hand")
        with sqlite3.connect(self.workstation.home / ".local/share/opencode/opencode.db") as db:
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("DELETE FROM session WHERE id = ?", (session,))
        return run

    def resident_session(self, calls: int = 20) -> tuple[str, Path]:
        """A session that is already on the workstation, for the agent's own floor."""
        far, driver = self.workstation, DRIVERS[self.agent]
        repo = write(far.home / "floor/README.md", "floor\n").parent
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
            far.git(repo, *words)
        driver.trust(far, repo)
        far.run(*driver.one_shot(f"LOOP {calls}: {TOOL}"), cwd=repo)
        return next(row["session"] for row in far.ask("sessions") if row["cwd"] == str(repo)), repo

    def floor(self, session: str, repo: Path) -> Run:
        began, asked = self._begin()
        terminal = self.workstation.terminal(DRIVERS[self.agent].resume(session, "Continue"), repo)
        run = self._ended(self._first_request(asked) - began)
        time.sleep(1)
        terminal.close()
        until(lambda: not self.workstation.processes(session))
        return run
