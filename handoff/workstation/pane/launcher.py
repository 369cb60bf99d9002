"""The launcher warms the agent up, waits for the grant, sends the prompt at most once, and then keeps watch."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from handoff.adapters.base.agent import Runner, Spawn
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.support import fence_check
from handoff.core.errors import AGENT_GONE, Failure, Notice, explain
from handoff.core.overlay import Manifest
from handoff.core.records import DEFAULT_PROMPT, WorkstationRecord
from handoff.core.session import Activity, Profile
from handoff.core.states import OWNS, Act, Stage
from handoff.core.text import one_line
from handoff.mux import registry as multiplexers
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files, login, machine, processes
from handoff.system.birth import birth
from handoff.workstation.host import logout_probe
from handoff.workstation.pane import readback, repo_setup
from handoff.workstation.pane.acceptance import Acceptance
from handoff.workstation.pane.monitor import Monitor
from handoff.workstation.pane.outbox import Outbox
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

GRANT_SECONDS = 3600
_UI_PATIENCE_SECONDS = 20
# For the process that takes a session over from the pane's, as after /bg.
_SUCCESSOR_SECONDS = 10
_LAPSED = Notice("standby_lapsed", "The workstation has given the standby up.", "Run `handoff prepare` again.")
_FROM_THE_PANE = ("TERM", "COLORTERM")
# What an agent was started with: its profile and overlay, and digests of what it has read in the repos.
_Warmed = tuple[Profile, Manifest, list[str]]


class _Over(BaseException):
    """There is nothing more for this pane to do."""


def _owes_readback(record: WorkstationRecord) -> bool:
    return record.readback.number < record.readbacks_asked


def main(id: str, environment: dict[str, str], opener: tuple[int, str]) -> None:
    """`opener` is the endpoint of the login that made this pane."""
    pane = dict(os.environ)
    login.adopt(environment)
    hosted = HostedHandoff(WorkstationJournal.open(), id)
    kept = (*_FROM_THE_PANE, *multiplexers.named(hosted.record().multiplexer).pane_variables)
    os.environ.update({name: pane[name] for name in kept if name in pane})
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{dirs.data() / 'bin'}"
    Launcher(hosted, opener).run()


class Launcher(Spawn):
    def __init__(self, hosted: HostedHandoff, opener: tuple[int, str]) -> None:
        self._hosted, self._opener = hosted, opener
        self._session = hosted.current()
        self._multiplexer = multiplexers.named(hosted.record().multiplexer)
        self.overlay, self.pane = hosted.overlay.folder, hosted.pane
        self._children: list[subprocess.Popen[bytes]] = []
        self._logs: list[Path] = []
        self._viewer: subprocess.Popen[bytes] | None = None

    def run(self) -> None:
        # Ctrl-C belongs to the agent. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, self._hang_up)
        threading.Thread(target=self._see_login_end, daemon=True).start()
        try:
            self._live()
        except _Over:
            pass
        except Exception as error:
            with suppress(OSError), open(self._hosted.folder / "launcher.log", "a", opener=files.private_opener) as log:
                traceback.print_exc(file=log)
            # Once accepted, the session stays this machine's until the laptop says otherwise.
            if self._hosted.record().stage not in (Stage.ACCEPTED, Stage.PAUSED):
                self._hosted.journal.revoke(self._hosted.id, explain(error, "the workstation"))
                self._hosted.sync_fence()
            else:
                # Someone who has just run `handoff open` is looking at this pane.
                notice = explain(error, "the workstation")
                with suppress(_Over):
                    print(f"\n{one_line(notice.message)}\n{notice.hint}", flush=True)
                    time.sleep(5)
        finally:
            for number in (signal.SIGHUP, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            self._end_agent()
            record = self._hosted.record()
            if record.stage is Stage.ACCEPTED:
                notify(self._hosted, "died", "The agent is no longer running.")
            elif record.error and record.spec and record.spec.standby and not record.imported:
                # Its laptop may never be back to ask for this.
                termination.end_everything(self._hosted, [])
                self._hosted.discard()

    def _end_agent(self) -> None:
        processes.end(lambda: {child.pid for child in processes.descendants([os.getpid()])})

    def _hang_up(self, *_: object) -> None:
        raise _Over

    def _see_login_end(self) -> None:
        (pid, born), started = self._opener, time.monotonic()
        while birth(pid) == born:
            time.sleep(0.02 if time.monotonic() < started + 10 else 0.5)
        time.sleep(logout_probe.seconds_to_survive())
        with self._hosted.journal.edit(self._hosted.id) as record:
            record.outlived_login = True

    def _live(self) -> None:
        hosted = self._hosted
        if login.doomed_with_login():
            raise Failure.of(login.ended_at_logout())
        runner = hosted.agent.runner(self._session, hosted.cwd, self)
        print(f"handoff {hosted.id}: getting {hosted.agent.label} ready…", flush=True)
        self._note(launched=time.time(), boot=machine.boot())
        warmed = self._warm_up(runner, again=False)
        warmed = self._read_back_if_asked(runner, warmed)
        if self._current().stage not in OWNS:
            runner.rehearse(hosted.profile())
        while self._current().stage not in OWNS:
            if hosted.spec().standby:
                warmed = self._stand_by(runner, warmed)
            else:
                self._wait_for(lambda record: record.stage in OWNS or not record.ready or _owes_readback(record))
                # The laptop may have asked for another agent as it left standby.
                warmed = warmed if self._current().ready else self._warm_up(runner, again=True)
            warmed = self._read_back_if_asked(runner, warmed)
        hosted.sync_fence()
        # A server takes its rules as it starts, and the user may have tightened them since.
        if warmed != self._wanted(runner):
            self._warm_up(runner, again=True)
        profile = hosted.profile()
        if hosted.journal.advance(hosted.id, Act.LAUNCH):
            for root, name in hosted.overlay.filters():
                from handoff.workstation.host import git_filter

                git_filter.install(root, name)
            repo_setup.run_all(hosted, lambda step: self._note(step=step))
            if warnings := hosted.overlay.drop_broken_git_hooks():
                hosted.warn(*warnings)
            time.sleep(max(0, profile.newest + 0.01 - time.time()))
            mark = hosted.agent.history.mark(self._session)
            runner.begin(profile, hosted.record().prompt)
            Acceptance(hosted, runner, mark).wait(self._require_running)
            hosted.journal.advance(hosted.id, Act.ACCEPT)
            working = True
        elif hosted.record().stage is Stage.LAUNCHED:
            raise Failure.of(AGENT_GONE)
        else:
            with hosted.journal.edit(hosted.id) as record:
                interrupted = record.stage is Stage.ACCEPTED and record.stopped == "turn"
                record.stopped = "" if record.stage is Stage.ACCEPTED else record.stopped
            if not hosted.agent.sessions.attach_command(self._session):
                runner.begin(profile, DEFAULT_PROMPT if interrupted else None)
            working = interrupted
        self._keep_watch(Monitor(hosted, Outbox(hosted, runner, profile), working), runner, profile)

    def _read_back_if_asked(self, runner: Runner, warmed: _Warmed) -> _Warmed:
        """Answer the laptop's question about the set-up, with the agent as that now has it."""
        record = self._current()
        if record.stage in OWNS or not _owes_readback(record):
            return warmed
        if warmed != self._wanted(runner):
            warmed = self._warm_up(runner, again=True)
        set_up = self._current().set_up
        found = readback.read_back(self._hosted, runner, record.readbacks_asked)
        if runner.loads and self._current().set_up != set_up:
            # A guard needed `setup`, and the agent has tried to load it before that.
            warmed = self._warm_up(runner, again=True)
            found = readback.read_back(self._hosted, runner, record.readbacks_asked)
        self._note(readback=found)
        return warmed

    def _wanted(self, runner: Runner) -> _Warmed:
        return self._hosted.profile().settled(), self._hosted.overlay.manifest(), self._loaded(runner)

    def _loaded(self, runner: Runner) -> list[str]:
        spec = self._hosted.spec()
        if not runner.loads or self._current().stage in (Stage.ACCEPTED, Stage.PAUSED):
            return []
        places = [tree.place for tree in spec.worktrees if Path(spec.cwd_place).is_relative_to(tree.place)]
        return [self._hosted.digest_of_sent(place, runner.loads) for place in places]

    def _warm_up(self, runner: Runner, again: bool) -> _Warmed:
        hosted = self._hosted
        profile, manifest = hosted.profile().settled(), hosted.overlay.manifest()
        if again:
            self._end_agent()
            self._children.clear()
            self._note(processes={}, ready=False)
        # A launcher before this one may have written an earlier set-up.
        if again or not hosted.record().prompt:
            with hosted.lock("overlay"):
                hosted.overlay.clear()
        self._write_overlay(in_worktrees=False)
        runner.boot(hosted.profile())
        self._wait_for(lambda record: record.unpacked > 0)
        loaded = self._loaded(runner)
        self._write_overlay(in_worktrees=True)
        if hosted.spec().standby:
            # First, since a plugin that the agent loads may need what it installs.
            repo_setup.run_ahead(hosted)
        with ThreadPoolExecutor(1) as pool:
            proof = pool.submit(fence_check.require_on_workstation, hosted.agent, hosted.cwd)
            runner.prepare(hosted.profile())
        proof.result()
        if hosted.spec().standby:
            runner.rehearse(hosted.profile())
        self._note(ready=True)
        return profile, manifest, loaded

    def _stand_by(self, runner: Runner, warmed: _Warmed) -> _Warmed:
        """Until something has changed."""
        hosted, seen, since = self._hosted, self._current(), time.time()
        while (record := self._current()) == seen and record.ready and record.spec and record.spec.standby:
            if _owes_readback(record):
                return warmed
            self._require_running()
            if time.time() > since + record.spec.standby:
                hosted.journal.revoke(hosted.id, _LAPSED)
                raise _Over
            time.sleep(0.1)
        if not record.ready or warmed != self._wanted(runner):
            return self._warm_up(runner, again=True)
        if hosted.spec().standby:
            repo_setup.run_ahead(hosted)
        return warmed

    def _write_overlay(self, in_worktrees: bool) -> None:
        with self._hosted.lock("overlay"):
            self._current()
            self._hosted.overlay.write(in_worktrees)

    def _keep_watch(self, monitor: Monitor, runner: Runner, profile: Profile) -> None:
        # A UI takes seconds of CPU to start, and the user is still waiting for the sessions that left with this one.
        patient_until = time.monotonic() + _UI_PATIENCE_SECONDS
        while self._goes_on():
            time.sleep(0.5)
            # A passing fault of ours must not end the agent.
            with suppress(Exception):
                stage = self._current().stage
                if time.monotonic() > patient_until or not self._hosted.journal.arriving():
                    patient_until = 0
                    if not runner.show(profile):
                        return
                if self._hosted.state().activity in (Activity.EXITED, Activity.WAITING_INPUT):
                    runner.dismiss()
                monitor.look(stage)

    def _goes_on(self) -> bool:
        """The agent may have passed the work to a process with no terminal, which the pane then shows."""
        hosted, deadline = self._hosted, time.monotonic() + _SUCCESSOR_SECONDS
        if self._children and all(child.poll() is None for child in self._children):
            return True
        while not (command := hosted.agent.sessions.attach_command(hosted.current())):
            successors = [
                id
                for id in map(hosted.agent.history.successor, hosted.sessions())
                if id and id not in hosted.sessions()
            ]
            if not successors or self._current().stage is Stage.PAUSED or time.monotonic() > deadline:
                return False
            time.sleep(0.2)
        if self._viewer is None or self._viewer.poll() is not None:
            self._viewer = self(command, {}, vital=False)
        return True

    def __call__(
        self, argv: list[str], variables: dict[str, str], log: Path | None = None, vital: bool = True
    ) -> subprocess.Popen[bytes]:
        hosted = self._hosted
        with hosted.lock("spawn"):
            self._current()
            environment = (
                hosted.agent.program.environment
                | hosted.overlay.git_variables()
                | variables
                | {RUN_VARIABLE: hosted.id}
            )
            cwd = hosted.cwd if hosted.cwd.is_dir() and not log else dirs.private(hosted.root)
            output = None
            if log:
                self._logs.append(log)
                output = files.private_opener(str(log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            # A server may take the end of its input as the order to stop.
            stdin = subprocess.PIPE if log else None
            child = subprocess.Popen(
                argv, env=environment | {"PWD": str(cwd)}, cwd=cwd, stdin=stdin, stdout=output, stderr=output
            )
            if vital:
                self._children.append(child)
                with hosted.journal.edit(hosted.id) as record:
                    record.processes[str(child.pid)] = birth(child.pid) or ""
        return child

    def _current(self) -> WorkstationRecord:
        record = self._hosted.record()
        if record.stage is Stage.CLOSED:
            raise _Over
        return record

    def _note(self, **fields: object) -> None:
        with self._hosted.journal.edit(self._hosted.id) as record:
            vars(record).update(fields)

    def _wait_for(self, condition: Callable[[WorkstationRecord], bool]) -> None:
        started = time.monotonic()
        while not condition(self._current()):
            self._require_running()
            if time.monotonic() > started + GRANT_SECONDS:
                raise _Over
            self._hosted.journal.wait(0.25)

    def _require_running(self) -> None:
        for child in self._children:
            if child.poll() is not None:
                shown = "\n".join(
                    [
                        self._multiplexer.screen(self._hosted.id),
                        *(log.read_text(errors="replace") for log in self._logs),
                    ]
                )
                last = one_line(" ".join(shown.split("ready…", 1)[-1].split()[-50:]), 400)
                message = f"{self._hosted.agent.label} exited on the workstation with status {child.returncode}: {last}"
                raise Failure("agent_exited", message, f"Check that `{self._hosted.agent.program.word}` starts there.")
