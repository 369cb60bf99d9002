"""The launcher's work before the grant: start what can be started of the agent, and keep it as the session now is.

A cold start waits here for a moment, and a standby for hours. Either way the agent is started again whenever its
profile, its overlay, its .envrc or a file that it has read changes, and the laptop's questions about the set-up are
answered.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.base.agent import Runner
from handoff.adapters.support import fence_check, releases
from handoff.core.errors import Failure, Notice
from handoff.core.overlay import Manifest
from handoff.core.phases import OWNS, Stage
from handoff.core.session import Profile
from handoff.core.text import time_of_day
from handoff.core.workstation_record import WorkstationRecord
from handoff.workstation.pane import direnv, readback, repo_setup
from handoff.workstation.pane.children import Children, PaneIsDone, open_record
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

# A pane gives up when the laptop has been silent for this long. A standby has a time of its own.
GRANT_SECONDS = 3600
# After this much silence in mid-turn the user is told, and the copy is then kept for a day.
SILENT_SECONDS = 60
ABANDONED_SECONDS = 24 * 3600
_LAPSED = Notice("standby_lapsed", "The workstation has given the standby up.", "Run `handoff prepare` again.")


@dataclass(frozen=True)
class _Inputs:
    """All that an agent takes in as it starts."""

    profile: Profile
    manifest: Manifest
    # A digest for each repo of the files in it that the agent reads.
    repo_files: list[str]


class WarmUp:
    """Keeps one pane's agent ready."""

    def __init__(self, hosted: HostedHandoff, runner: Runner, children: Children) -> None:
        self._hosted = hosted
        self._runner = runner
        self._children = children
        self._direnv = direnv.Direnv(hosted)
        # What the running agent was started with. None until it has been.
        self._started_with: _Inputs | None = None

    def until_granted(self) -> None:
        """Return once the session may run here, with its fence lifted and its agent started as the session now is."""
        hosted = self._hosted
        self._start_agent()
        self._read_back_if_asked()
        if open_record(hosted).stage not in OWNS:
            self._runner.rehearse(hosted.profile())
        for record in self._changes():
            if record.stage in OWNS:
                break
            if not record.pane.ready or (record.is_standby and self._is_outdated()):
                self._start_agent()
            elif record.is_standby:
                repo_setup.run_ahead(hosted)
            self._read_back_if_asked()
        hosted.sync_fence()
        # A server takes its rules as it starts, and the user may have tightened them since.
        if self._is_outdated():
            self._start_agent()
        if self._direnv.problem:
            hosted.journal.warn(hosted.id, self._direnv.problem)

    def _changes(self) -> Iterator[WorkstationRecord]:
        """Yield the record now, and again each time it changes. The launcher ends if the laptop stays silent."""
        hosted = self._hosted
        began = time.time()
        seen = None
        while True:
            record = open_record(hosted)
            if record != seen:
                seen = record
                yield record
                continue
            self._children.require_running()
            silent_for = time.time() - max(began, record.arrival.renewed)
            if record.arrival.is_abandoned and silent_for < ABANDONED_SECONDS:
                hosted.journal.wait(1)
                continue
            if silent_for > SILENT_SECONDS and self._is_abandoned(record):
                self._tell_of_silence(record)
                continue
            # Both from one record: `start` may have set the time to zero since.
            if record.spec and record.is_standby and silent_for > record.spec.standby_seconds:
                hosted.journal.revoke(hosted.id, _LAPSED)
                raise PaneIsDone
            if not record.is_standby and silent_for > GRANT_SECONDS:
                raise PaneIsDone
            hosted.journal.wait(0.25)

    def _is_abandoned(self, record: WorkstationRecord) -> bool:
        """Return whether it is news that a laptop is gone, whose lid should have moved a turn here."""
        copy = record.arrival.copy
        if record.arrival.is_abandoned or not (record.can_be_rescued and copy and copy.expects_lid):
            return False
        # It renews nothing while a large file is crossing.
        with suppress(FileNotFoundError):
            newest = max(path.stat().st_mtime for path in self._hosted.shipments().folder.iterdir())
            return time.time() > newest + SILENT_SECONDS
        return False

    def _tell_of_silence(self, record: WorkstationRecord) -> None:
        hosted = self._hosted
        hosted.journal.record_abandoned(hosted.id)
        text = (
            f"{hosted.spec().sender} fell silent in mid-turn. The workstation has a copy from "
            f"{time_of_day(record.arrival.copied)}, and keeps it for a day. To go on from that, run there: "
            f"handoff rescue {hosted.id}"
        )
        notify(hosted, "laptop_silent", text)

    def _start_agent(self) -> None:
        """Write the overlay and start the agent, in place of one that runs.

        The runner's `boot` needs no checkouts, so it goes ahead. The rest waits for the first shipment.
        """
        hosted = self._hosted
        is_restart = self._started_with is not None
        profile = hosted.profile().settled()
        manifest = hosted.overlay.manifest()
        if is_restart:
            self._end_agent()
        # A launcher before this one may have written an earlier set-up.
        if is_restart or not hosted.record().was_granted:
            with hosted.lock("overlay"):
                hosted.overlay.clear()
        self._write_overlay(in_worktrees=False)
        has_booted = self._boot_early()
        for record in self._changes():
            if record.arrival.unpacked:
                break
        self._started_with = _Inputs(profile, manifest, self._repo_files())
        self._write_overlay(in_worktrees=True)
        if self._load_envrc() or not has_booted:
            # A server has taken its variables as it started. And the PATH may now lead to another release.
            self._end_agent()
            releases.require_sound(hosted.agent.program, "the workstation", profile.version)
            self._runner.boot(hosted.profile())
        if hosted.record().is_standby:
            # Run `setup` first, since a plugin that the agent loads may need what it installs.
            repo_setup.run_ahead(hosted)
        with ThreadPoolExecutor(1) as pool:
            proof = pool.submit(fence_check.require_on_workstation, hosted.agent, hosted.cwd)
            self._runner.prepare(hosted.profile())
        proof.result()
        if hosted.record().is_standby:
            self._runner.rehearse(hosted.profile())
        hosted.journal.record_agent_ready(hosted.id)

    def _end_agent(self) -> None:
        self._children.end_all()
        self._hosted.journal.record_agent_ended(self._hosted.id)

    def _boot_early(self) -> bool:
        """Boot the agent before the checkouts are here. Return False if it lacks a key that an .envrc may yet bring."""
        try:
            self._runner.boot(self._hosted.profile())
        except Failure as failure:
            if failure.notice.code != "signed_out" or not direnv.is_installed():
                raise
            return False
        return True

    def _load_envrc(self) -> bool:
        """Bring the agent's environment up to date with the repo's .envrc, and return whether it has changed."""
        has_changed = self._direnv.update()
        if self._direnv.lacks_a_file():
            # Such as .venv/bin/activate. `setup` usually comes later, since it may need what the .envrc provides.
            repo_setup.run_ahead(self._hosted)
            has_changed |= self._direnv.update()
        return has_changed

    def _write_overlay(self, in_worktrees: bool) -> None:
        with self._hosted.lock("overlay"):
            # A revoke clears the overlay under this lock, and nothing may be written after that.
            open_record(self._hosted)
            self._hosted.overlay.write(in_worktrees)

    def _read_back_if_asked(self) -> None:
        """Answer the laptop's question about the set-up, with the agent as the set-up now has it."""
        hosted = self._hosted
        record = open_record(hosted)
        if record.stage in OWNS or not record.readback.is_owed:
            return
        if self._is_outdated():
            self._start_agent()
        runs_before = open_record(hosted).setup.last_runs
        answer = readback.read_back(hosted, self._runner, record.readback.asked)
        if self._runner.loads and open_record(hosted).setup.last_runs != runs_before:
            # A guard needed `setup`, and the agent has tried to load it before that.
            self._start_agent()
            answer = readback.read_back(hosted, self._runner, record.readback.asked)
        hosted.journal.record_readback(hosted.id, answer)

    def _is_outdated(self) -> bool:
        """Return whether the profile, the overlay or a file that the agent has read has changed since it started."""
        hosted = self._hosted
        now = _Inputs(hosted.profile().settled(), hosted.overlay.manifest(), self._repo_files())
        return self._started_with != now or self._direnv.is_outdated()

    def _repo_files(self) -> list[str]:
        """Return a digest of the files that the agent reads as it starts, for each repo around its folder."""
        hosted = self._hosted
        if not self._runner.loads or open_record(hosted).stage in (Stage.ACCEPTED, Stage.PAUSED):
            return []
        spec = hosted.spec()
        places = [tree.place for tree in spec.worktrees if Path(spec.cwd_place).is_relative_to(tree.place)]
        return [hosted.digest_of_sent(place, self._runner.loads) for place in places]
