"""The launcher runs in the pane, and is the parent of the agent. Its life has four parts:

1. It starts as much of the agent as can be started early, and keeps that current until the grant (warm_up.py).
2. It runs the repos' `setup`, and gives the prompt at most once.
3. It waits for the model's answer (acceptance.py).
4. It watches the session until the agent ends (watch.py). One that has crashed is started again (crashes.py).

Beside all that, it holds the machine awake (keeper.py). A pane that is opened again for an accepted session goes
from the first part to the last.
"""

from __future__ import annotations

import json
import logging
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from handoff.adapters.base.agent import Runner
from handoff.core.errors import AGENT_GONE, Failure, explain
from handoff.core.phases import Act, Stage
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.session import Profile
from handoff.core.text import one_line
from handoff.core.workstation_record import Stopped
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files, login, logs, machine
from handoff.system.birth import birth
from handoff.workstation.host import git_filter, logout_probe
from handoff.workstation.pane import crashes, repo_setup
from handoff.workstation.pane.acceptance import Acceptance
from handoff.workstation.pane.children import Children, PaneIsDone
from handoff.workstation.pane.keeper import Keeper
from handoff.workstation.pane.warm_up import WarmUp
from handoff.workstation.pane.watch import keep_watch
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify
from handoff.workstation.session.old_commits import OldCommits

_log = logging.getLogger(__name__)
_FROM_THE_PANE = ("TERM", "COLORTERM")


def main(orders_file: str) -> None:
    """Run a handoff's launcher, unless one runs. Deleting the file of orders tells the endpoint that it has started."""
    folder = Path(orders_file).parent
    if files.claim(folder / "launcher.lock") is None:
        return
    orders = json.loads(Path(orders_file).read_bytes())
    os.unlink(orders_file)
    logs.to_file(folder / "launcher.log")
    # The agent gets the login's environment. The multiplexer's server may be older, and have another.
    pane_variables = dict(os.environ)
    login.adopt(orders["environment"])
    hosted = HostedHandoff(WorkstationJournal.open(), folder.name)
    kept = (*_FROM_THE_PANE, *hosted.multiplexer.pane_variables)
    os.environ.update({name: pane_variables[name] for name in kept if name in pane_variables})
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{dirs.data() / 'bin'}"
    threading.Thread(target=_prove_survival, args=(hosted, *orders["opener"]), daemon=True).start()
    threading.Thread(target=Keeper(HostedHandoff(hosted.journal, hosted.id)).run, daemon=True).start()
    Launcher(hosted).run()


def _prove_survival(hosted: HostedHandoff, pid: int, born: str) -> None:
    """Wait until the endpoint that made this pane has ended, and record that the pane is still here."""
    started = time.monotonic()
    while birth(pid) == born:
        time.sleep(0.02 if time.monotonic() < started + 10 else 0.5)
    time.sleep(logout_probe.seconds_to_survive())
    hosted.journal.record_outlived_login(hosted.id)


def _hang_up(*_: object) -> None:
    raise PaneIsDone


class Launcher:
    """Takes one pane through its life."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self._session = hosted.current()
        self._children = Children(hosted)

    def run(self) -> None:
        """Run the agent until it or the handoff ends. Nothing that was started here is left running."""
        # Ctrl-C belongs to the agent. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        for number in (signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, _hang_up)
        try:
            self._run_agent()
            while crashes.calls_for_reopening(self._hosted, self._children.exit_statuses()):
                self._recover()
                self._run_agent()
        except PaneIsDone:
            pass
        except Exception as error:
            _log.exception("the launcher has failed")
            self._report(error)
        finally:
            for number in (signal.SIGHUP, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            self._clean_up()

    def _run_agent(self) -> None:
        hosted = self._hosted
        if login.doomed_with_login():
            raise Failure.of(login.ended_at_logout())
        runner = hosted.agent.runner(self._session, hosted.cwd, self._children)
        print(f"handoff {hosted.id}: getting {hosted.agent.label} ready…", flush=True)
        hosted.journal.record_launcher_started(hosted.id, machine.boot())
        WarmUp(hosted, runner, self._children).until_granted()
        profile = hosted.profile()
        if hosted.journal.try_to(hosted.id, Act.LAUNCH):
            self._launch(runner, profile)
            is_working = True
        elif hosted.record().stage is Stage.LAUNCHED:
            # An earlier launcher gave the prompt, and ended before the answer.
            raise Failure.of(AGENT_GONE)
        else:
            is_working = self._reopen(runner, profile)
        keep_watch(hosted, runner, profile, self._children, is_working)

    def _recover(self) -> None:
        """Leave nothing of an agent that has crashed, in the pane or running."""
        self._children.end_all()
        crashes.clear_up(self._hosted)
        # This resets the terminal, which the agent has left in its own mode.
        print("\x1bc", end="", flush=True)
        subprocess.run(["stty", "sane"])

    def _launch(self, runner: Runner, profile: Profile) -> None:
        """Make the repos ready, give the prompt, and wait for the model's answer."""
        hosted = self._hosted
        for root, name in hosted.overlay.filters():
            git_filter.install(root, name)
        repo_setup.run_all(hosted, lambda step: hosted.journal.show_step(hosted.id, step))
        hosted.journal.warn(hosted.id, *hosted.overlay.drop_broken_git_hooks())
        # An agent that orders its history by the clock must date the prompt after all of it.
        time.sleep(max(0, profile.newest + 0.01 - time.time()))
        mark = hosted.agent.history.mark(self._session)
        runner.begin(profile, hosted.record().arrival.prompt)
        Acceptance(hosted, runner, mark).wait(self._children.require_running)
        # No sooner, since the verdict would wait for the CPU that it takes.
        OldCommits(hosted).fetch_in_background()
        if hosted.journal.try_to(hosted.id, Act.ACCEPT) and hosted.record().arrival.is_alone:
            notify(hosted, "accepted", f"The session from {hosted.spec().sender} is running on the workstation.")

    def _reopen(self, runner: Runner, profile: Profile) -> bool:
        """Open an accepted session again. Return whether a turn goes on, which a failed `back` had stopped."""
        hosted = self._hosted
        with suppress(OSError, ValueError):
            OldCommits(hosted).fetch_in_background()
        was_in_turn = hosted.journal.take_stopped(hosted.id) is Stopped.TURN
        if not hosted.agent.sessions.attach_command(self._session):
            runner.begin(profile, DEFAULT_PROMPT if was_in_turn else None)
        return was_in_turn

    def _report(self, error: Exception) -> None:
        """Fail the handoff with this error. Once accepted, the session stays here until the laptop says otherwise."""
        hosted = self._hosted
        notice = explain(error, "the workstation")
        if hosted.record().stage not in (Stage.ACCEPTED, Stage.PAUSED):
            hosted.journal.revoke(hosted.id, notice)
            hosted.sync_fence()
            return
        # Someone who has just run `handoff open` is looking at this pane.
        with suppress(PaneIsDone):
            print(f"\n{one_line(notice.message)}\n{notice.hint}", flush=True)
            time.sleep(5)

    def _clean_up(self) -> None:
        hosted = self._hosted
        self._children.end_all()
        record = hosted.record()
        if record.stage is Stage.ACCEPTED:
            notify(hosted, "died", "The agent is no longer running.")
        elif record.was_granted and (record.error or record.stage in (Stage.GRANTED, Stage.LAUNCHED)):
            problem = record.error or AGENT_GONE
            notify(hosted, "failed", f"The session could not go on. {problem.message} {problem.hint}")
        elif record.error and record.is_standby:
            # Delete the standby's copy now, since its laptop may never connect again to ask for that.
            termination.end_everything(hosted, [])
            hosted.discard()
