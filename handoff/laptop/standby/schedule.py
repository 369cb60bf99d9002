"""When a standby is brought up to date: soon after the session has worked, and at next to no cost while it rests.

The history is checked every few seconds. Reading the files costs more, so that is done no more often than keeps the
standby at a small share of a core. File events would cost less, but they differ by system and are limited in number.
"""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.git.run import top_level
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound.steps import Outbound
from handoff.sessions import kept_flags, layout
from handoff.store import lid_service, settings, waivers
from handoff.system import build, files

_CHECK_SECONDS = 1
# Once the session has been quiet for a while.
_QUIET_CHECK_SECONDS = 5
# A pause that takes this much longer than it should has been slept through.
_SLEPT_SECONDS = 9
_RENEW_SECONDS = 60
# While the lid would move the session. The workstation takes a minute of silence for a laptop that is gone.
_RENEW_IN_TURN_SECONDS = 15
# A provider takes an open connection for use. So after this long idle, a standby leaves such a machine alone.
HANG_UP_SECONDS = 300
# A file that never stops changing must not keep the link and both disks busy.
_BYTES_PER_SECOND = 50_000


@dataclass(frozen=True)
class _Gap:
    """The least time between two syncs."""

    seconds: float
    # It is also at least this many times the CPU time that the last sync took.
    cost_factor: float


_AFTER_A_TURN = _Gap(0, 0)
_DURING_A_TURN = _Gap(15, 20)
_AT_REST = _Gap(20, 400)


class Pace:
    """Decides when the next sync is due, from what the last one cost."""

    def __init__(self) -> None:
        self._time = 0.0
        self._cpu_seconds = 0.0
        self._sent_bytes = 0

    def record(self, now: float, cpu_seconds: float, sent_bytes: int) -> None:
        """Take note of a sync that has just ended."""
        self._time = now
        self._cpu_seconds = cpu_seconds
        self._sent_bytes = sent_bytes

    def is_due(self, now: float, has_gone_on: bool, is_busy: bool) -> bool:
        """Return whether to sync, given whether the session has gone on since the last and is in a turn."""
        if not has_gone_on:
            gap = _AT_REST
        elif is_busy:
            gap = _DURING_A_TURN
        else:
            gap = _AFTER_A_TURN
        least = max(gap.seconds, gap.cost_factor * self._cpu_seconds, self._sent_bytes / _BYTES_PER_SECOND)
        return now - self._time > least


def _cpu_seconds() -> float:
    """Return the CPU time of this process and of those that it has waited for."""
    return sum(os.times()[:4])


class Schedule:
    """The step of a handoff that is on standby."""

    def __init__(self, context: StepContext, outbound: Outbound) -> None:
        self._context = context
        self._outbound = outbound
        self._pace = Pace()
        self._build = build.stamp()
        self._renewed = 0.0
        # Whether the lid would have moved the session, when the standby was last renewed.
        self._expects_lid = False
        # The session's position at the last sync.
        self._synced_position: tuple[int, float] | None = None
        # The group that the branch gave at the last sync.
        self._group_of_branch: Group | None = None

    def keep_up_to_date(self, handoff: Handoff) -> None:
        """Sync as it falls due, until the session has been idle for too long or a command moves the handoff on."""
        context = self._context
        chosen = settings.load().at(handoff.workstation)
        # This file's mtime is when the session last worked. It outlasts this worker.
        used = context.folder / "used"
        if not used.exists():
            files.write(used, "")
        while handoff.phase is Phase.STANDBY and time.time() < used.stat().st_mtime + chosen.standby_seconds:
            if handoff.standby.for_lid and not lid_service.is_on():
                return
            may_stop = self._outbound.sync.is_cloud or chosen.wake or chosen.keep_awake or chosen.stops_at
            is_resting = may_stop and self._synced_position and time.time() > used.stat().st_mtime + HANG_UP_SECONDS
            if is_resting and not self._outbound.sync.expects_lid(handoff):
                has_changed = self._has_changed_offline(handoff)
            else:
                has_changed = self._sync_if_due(handoff)
            if has_changed:
                used.touch()
            fell_asleep = time.time()
            quiet = fell_asleep - used.stat().st_mtime
            pause = max(_CHECK_SECONDS, min(_QUIET_CHECK_SECONDS, quiet / 4, chosen.standby_seconds / 10))
            context.sleep(pause, handoff)
            self._restart_if_upgraded()
            # The laptop has slept, or the workstation is silent. ssh would take long to see that the link is dead.
            if time.time() > fell_asleep + pause + _SLEPT_SECONDS or not context.is_online():
                context.hang_up()
            handoff = context.handoff()

    def _restart_if_upgraded(self) -> None:
        """Replace this process by a worker of the new build. Between two syncs, it has nothing under way."""
        if build.stamp() != self._build:
            self._context.hang_up()
            command = build.role_command("worker", self._context.id)
            os.execv(command[0], command)

    def _cost_since(self, cpu_before: float) -> float:
        """Return the CPU time since then, counted once for each standby, so that they share one allowance."""
        return (_cpu_seconds() - cpu_before) * len(self._context.journal.ids_in({Phase.STANDBY}))

    def _position(self, handoff: Handoff) -> tuple[int, float]:
        """Return where the history ends, and when the bridge last spoke."""
        agent = self._context.agent
        return agent.history.mark(handoff.spec.session), agent.sessions.heard(handoff.spec.session)

    def _has_changed_offline(self, handoff: Handoff) -> bool:
        """End the link, and return whether the session or its files have changed since the last sync."""
        self._context.hang_up()
        if self._position(handoff) != self._synced_position:
            return True
        if not self._pace.is_due(time.time(), has_gone_on=False, is_busy=False):
            return False
        packer = self._outbound.sync.packer
        cpu_before = _cpu_seconds()
        packer.look()
        self._pace.record(time.time(), self._cost_since(cpu_before), 0)
        return packer.has_changed()

    def _sync_if_due(self, handoff: Handoff) -> bool:
        """Sync or renew the standby if it is time to. Return whether the session or its files have changed."""
        agent = self._context.agent
        session = handoff.spec.session
        position = self._position(handoff)
        is_first = self._synced_position is None
        has_gone_on = position != self._synced_position
        if has_gone_on:
            self._context.reporter.behind()
        is_busy = has_gone_on and agent.sessions.state(session).busy
        if not self._outbound.sync.is_connected() or self._pace.is_due(time.time(), has_gone_on, is_busy):
            sent_bytes = self._sync(handoff, with_history=has_gone_on, is_busy=is_busy)
            self._synced_position = position
            return sent_bytes > 0 or (has_gone_on and not is_first)
        # The workstation must not take the silence after a turn for one in its middle.
        expects_lid = self._outbound.sync.expects_lid(handoff) if has_gone_on else self._expects_lid
        pause = min(_RENEW_IN_TURN_SECONDS if expects_lid else _RENEW_SECONDS, handoff.spec.standby_seconds / 3)
        if time.time() > self._renewed + pause or expects_lid != self._expects_lid:
            self._renew(handoff)
        return has_gone_on

    def _sync(self, handoff: Handoff, with_history: bool, is_busy: bool) -> int:
        """Bring the standby up to date. Return the bytes of files and commits sent, or zero if the link was new."""
        sync = self._outbound.sync
        self._follow_branch(handoff)
        is_new_link = not sync.is_connected()
        if is_new_link:
            self._prepare(handoff)
        cpu_before = _cpu_seconds()
        bytes_before = sync.packed_bytes()
        history_before = sync.ahead_bytes()
        plan = sync.run(handoff, with_history)
        sync.overlay.verify(self._context.link(), handoff, plan)
        self._renew(handoff)
        sent_bytes = 0 if is_new_link else sync.packed_bytes() - bytes_before
        # Some agents' exports are one document, which crosses whole each time.
        history_bytes = sync.ahead_bytes() - history_before if is_busy else 0
        self._pace.record(time.time(), self._cost_since(cpu_before), sent_bytes + history_bytes)
        self._context.reporter.step("")
        self._context.reporter.up_to_date()
        return sent_bytes

    def _prepare(self, handoff: Handoff) -> None:
        """Do all that `start` would before the fence, so that `prepare` can show the same refusals and warnings."""
        self._outbound.prepare(handoff)
        self._outbound.inspection.finish(handoff)
        context = self._context
        flags = context.agent.settings.resume_flags(context.session(handoff), handoff.spec.profile)
        context.journal.record_flags(handoff.id, kept_flags.without_secrets(flags))
        if handoff.standby.for_lid:
            self._require_awake(handoff)

    def _require_awake(self, handoff: Handoff) -> None:
        """Refuse now a workstation that could not be held awake. A standby's own launcher takes no hold."""
        problem = self._context.link().call(messages.TryHolds(handoff.spec.keep_awake, handoff.spec.stops_at)).problem
        if problem and problem.code == "will_sleep" and not waivers.never_sleeps(handoff.workstation):
            raise Failure.of(problem)

    def _renew(self, handoff: Handoff) -> None:
        """Ask the workstation to keep the standby, and see that its agent is ready for the session as it now is."""
        self._expects_lid = self._outbound.sync.expects_lid(handoff)
        if not self._outbound.sync.renew(handoff, is_verified=True):
            self._prepare(handoff)
        self._renewed = time.time()

    def _follow_branch(self, handoff: Handoff) -> None:
        """Move a pane whose tab is named after the branch, if that has changed. `start` would have to wait for it."""
        cwd = Path(handoff.source_cwd)
        before = self._group_of_branch
        group = self._group_of_branch = layout.by_branch(top_level(cwd) or cwd)
        if handoff.spec.group == before and group != before:
            self._context.journal.regroup_standby(handoff.id, group)
            handoff.spec.group = group
