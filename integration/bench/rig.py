"""A lab behind a slow link, and single timed runs in it."""

from __future__ import annotations

import ast
import os
import random
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import tomlkit

from integration.bench import long_repo
from integration.lab.agents import DRIVERS
from integration.lab.lid import LidLaptop
from integration.lab.machine import Terminal
from integration.lab.pair import Lab
from integration.lab.relay import Relay
from integration.lab.support import TOOLS, until, write

ROUND_TRIP, BITS_PER_SECOND = 0.040, 20e6
# opencode keeps a tool's output twice, so twenty of these make 400 kB. Random, so that compression flatters nobody.
TOOL = "head -c 7000 /dev/urandom | base64"
# The user reads the last answer before leaving.
_READING_SECONDS = 3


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
    def __init__(self, *agents: str, round_trip: float = ROUND_TRIP, commit: str = "") -> None:
        """Set up these agents, of which the first has the sessions, with this checkout's handoff or a commit's."""
        super().__init__()
        self.agent, self.relay = agents[0], Relay(self.sshd.port, round_trip, BITS_PER_SECOND)
        self._open: dict[str, tuple[Terminal, Path]] = {}
        if commit:
            self.install_commit(commit)
        self.set_up(*agents)
        self.ssh_config(self.sshd.host_block(port=self.relay.port))
        self.log_out()

    def __exit__(self, *_: object) -> None:
        self.relay.close()
        super().__exit__()

    def large_repo(self, name: str, files: int) -> Path:
        """With 100 files changed, and a clone on the workstation."""
        generator = random.Random(1)
        repo = self.repo(f"code/{name}", {f"{n // 100}/{n}.txt": generator.randbytes(1000).hex() for n in range(files)})
        self.laptop.git(repo, "gc", "-q")
        self.workstation.run("git", "clone", "-q", "--no-local", repo, f"code/{name}")
        for n in generator.sample(range(files), 100):
            write(repo / f"{n // 100}/{n}.txt", generator.randbytes(1000).hex())
        return repo

    def long_repo(self, name: str, commits: int) -> Path:
        """Generated from a seed, with nothing of it on the workstation."""
        repo = self.laptop.home / "code" / name
        self.laptop.run("git", "init", "-q", repo)
        feed = "".join(long_repo.stream(commits))
        self.laptop.run("git", "-c", "core.compression=1", "fast-import", "--quiet", cwd=repo, feed=feed)
        self.laptop.git(repo, "reset", "-q", "--hard")
        DRIVERS[self.agent].trust(self.laptop, repo)
        return repo

    def same_files(self, name: str, repo: Path) -> Path:
        """A repo of one commit with the files of another."""
        names = self.laptop.git(repo, "ls-files").split()
        copy = self.repo(f"code/{name}", {each: (repo / each).read_text() for each in names})
        self.laptop.git(copy, "gc", "-q")
        return copy

    def session(self, cwd: Path, calls: int = 20) -> str:
        """Open and idle in the agent's own UI."""
        asked = len(self.asked_here())
        session, terminal = self.live_session(self.agent, cwd, f"LOOP {calls}: {TOOL}")
        self._open[session] = terminal, cwd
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

    def handoff(self, *words: str, keep: bool = False, edit: Iterable[Path] = ()) -> Run:
        """With `keep`, its worktrees stay on the workstation for the next one to build on."""
        if not self.laptop.processes("--as-worker"):
            self.log_out()
        began, asked = self._begin()
        for folder in edit:
            write(folder / "last-edit.txt", str(began))
        self.laptop.handoff("start", *words)
        run = self._ended(time.time() - began)
        ids = [status["id"] for status in self.laptop.ask("status") if status["state"] == "running"]
        log = self.worker_log(ids[0]).splitlines()
        events = {ast.literal_eval(text): float(at) for at, text in (line.split(" ", 1) for line in log)}
        ends = {"command": min(at for at in events.values() if at > began)}
        ends |= {step: events[f"{step} done"] for step in ("preparing", "fencing", "sending", "starting")}
        run.steps = {
            step: end - start for (step, end), start in zip(ends.items(), [began, *ends.values()], strict=False)
        }
        run.pause = self._first_request(asked) - ends["preparing"]
        self._cancel(ids, keep)
        return run

    def _cancel(self, ids: list[str], keep: bool = False) -> None:
        for id in ids:
            self.laptop.handoff("cancel", id)
        until(lambda: not self.laptop.processes("--as-worker") and not self.laptop.processes("--as-backfill"))
        if not keep:
            shutil.rmtree(self.workstation.home / ".local/share/handoff/work")

    def after_gc(self, session: str) -> Run:
        """The handoff that follows a whole night, `back` and `gc`, until no commit is left to cross."""
        self.wait_for_status(self.start(session)["id"], older_commits=None, activity="idle")
        session = self.laptop.ask("back")[-1]["session"]
        until(lambda: not self.laptop.processes("--as-worker"))
        self.laptop.handoff("gc")
        self.log_out()
        began, _ = self._begin()
        status = self.start(session)
        seconds = time.time() - began
        if status["older_commits"]:
            self.wait_for_status(status["id"], older_commits=None)
        return self._ended(seconds)

    def command(self, *argv: str | Path) -> Run:
        """Any command on the laptop, to its exit."""
        began, _ = self._begin()
        self.laptop.run(*argv)
        return self._ended(time.time() - began)

    def doctor(self) -> Run:
        self.log_out()
        return self.command(self.laptop.handoff_program, "doctor")

    def _turn(self, session: str, prompt: str) -> None:
        asked = len(self.asked_here())
        self._open[session][0].type(prompt)
        until(lambda: len(self.asked_here()) > asked + 1, explain=self._open[session][0].screen)

    def prepared(self, *sessions: str) -> Run:
        """After a further turn, and an edit at the last moment."""
        for session in sessions:
            self.laptop.handoff("prepare", session)
        for session in sessions:
            self._turn(session, "RUN: date >> turn.txt")
            self.wait_for_activity(session, "idle")
        time.sleep(_READING_SECONDS)
        return self.handoff(*(sessions if len(sessions) == 1 else ["--all"]), edit=[self._open[s][1] for s in sessions])

    def in_mid_turn(self, session: str) -> Run:
        self._turn(session, "LOOP 500: sleep 0.2")
        return self.handoff(session)

    def _put_to_work(self, lid: LidLaptop, sessions: Iterable[str]) -> list[str]:
        """Begin a turn of short tools in each, and return the ids of the standbys that the lid's service makes."""
        for session in sessions:
            self._turn(session, "LOOP 5000: sleep 0.5")
        ids = [lid.wait_for_standby(session) for session in sessions]
        time.sleep(_READING_SECONDS)
        return ids

    def prepared_in_mid_turn(self, lid: LidLaptop, session: str) -> Run:
        self._put_to_work(lid, [session])
        return self.handoff(session)

    def lid_to_sleep(self, lid: LidLaptop, *sessions: str) -> Run:
        """Until logind would suspend. Every session must then come to run on the workstation."""
        ids = self._put_to_work(lid, sessions)
        self._begin()
        lid.close()
        run = self._ended(lid.seconds_to_sleep())
        lid.wake(online=False)
        for id in ids:
            self.wait_for_status(id, state="running")
        self._cancel(ids)
        return run

    def at_rest(self, session: str, seconds: float) -> Run:
        self.laptop.handoff("prepare", session)
        run = self._cost(self.laptop.processes("--as-worker"), seconds)
        self.laptop.handoff("prepare", "--stop")
        return run

    def lid_at_rest(self, lid: LidLaptop, sessions: list[str], seconds: float) -> Run:
        """The service, its latch and the workers of these sessions' standbys, once their turns have ended."""
        assert lid.service
        for session in sessions:
            self._turn(session, "RUN: sleep 8")
            lid.wait_for_standby(session)
        for session in sessions:
            self.wait_for_activity(session, "idle")
        time.sleep(_READING_SECONDS)
        return self._cost([psutil.Process(lid.service.pid), *self.laptop.processes("--as-worker")], seconds)

    def _cost(self, processes: list[psutil.Process], seconds: float) -> Run:
        """What these processes cost the laptop, with all that they start."""

        def used() -> float:
            family = {each for process in processes for each in (process, *process.children(recursive=True))}
            return float(sum(sum(each.cpu_times()[:4]) for each in family))

        self.relay.reset()
        before = used()
        time.sleep(seconds)
        return Run(seconds, self.relay.bytes, cpu=used() - before)

    def back(self, session: str, night: str) -> Run:
        id = self.start(session, "--prompt", f"RUN: {night}")["id"]
        self.wait_for_status(id, activity="idle")
        began, _ = self._begin()
        self.laptop.handoff("back", id)
        run = self._ended(time.time() - began)
        self.laptop.handoff("gc", check=False)
        return run

    def fwd(self, repo: Path) -> Run:
        """To the first request. It finds no program through an interactive shell, and would download its own."""
        far, name = self.workstation, f"s{time.time_ns()}"
        self.sshd.variables = far.interactive
        self.sshd.start()
        profile = write(far.home / ".bash_profile", (far.home / ".bashrc").read_text().partition("\n")[2])
        far.script("curl", "exit 1")
        known = ["-o", f"UserKnownHostsFile={self.sshd.folder}/known_hosts", "-o", "IdentitiesOnly=yes"]
        target = {"backend": "ssh", "host": "127.0.0.1", "user": self.sshd.user, "port": self.relay.port}
        target |= {"key_path": str(self.sshd.client_key), "remote_base": str(far.home / name), "extra_opts": known}
        write(self.laptop.home / ".fwd/config.toml", tomlkit.dumps({"default_target": "ws", "targets": {"ws": target}}))
        fwd, (began, asked) = TOOLS / "fwd/bin/fwd", self._begin()
        self.laptop.run(fwd, "up", "--detach", "--no-setup-github", "--agent", "claude", "--name", name, cwd=repo)
        self.laptop.run(fwd, "send", "--name", name, "--detach", "claude", "Continue", cwd=repo)
        run = self._ended(self._first_request(asked) - began)
        self.laptop.run(fwd, "rm", "--force", name, cwd=repo)
        profile.unlink()
        self.sshd.variables = {}
        self.sshd.start()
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
