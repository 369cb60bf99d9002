"""Keeping a standby level while the session goes on here, at next to no cost while nothing happens."""

from __future__ import annotations

import os
import time
from pathlib import Path

from handoff.core.groups import Group
from handoff.core.records import Handoff
from handoff.core.states import Phase
from handoff.git.run import top_level
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound.steps import Outbound
from handoff.laptop.sessions import layout
from handoff.store import settings
from handoff.system import build, files

_LOOK_SECONDS, _RENEW_SECONDS = 1.0, 60
# Files are looked through again after this many times the CPU that it took: as the session works, and at rest.
_WORKING, _RESTING = (15.0, 20), (20.0, 400)
# A file that never stops changing must not keep the link and both disks busy.
_BYTES_PER_SECOND = 50_000


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


class Standby:
    def __init__(self, context: StepContext, outbound: Outbound) -> None:
        self._context, self._outbound = context, outbound
        self._levelled, self._renewed, self._cost, self._pause = 0.0, 0.0, 0.0, 0.0
        self._signs: object = None
        self._by_branch: Group | None = None

    def keep(self, handoff: Handoff) -> None:
        """Until it has been idle for too long, or a command moves it on."""
        context, used = self._context, self._context.folder / "used"
        idle_seconds, installed = settings.load().at(handoff.workstation).standby_seconds, build.stamp()
        if not used.exists():
            files.write(used, "")
        while (
            handoff := context.handoff()
        ).phase is Phase.STANDBY and time.time() < used.stat().st_mtime + idle_seconds:
            if self._step(handoff):
                used.touch()
            slept = time.time()
            context.sleep(_LOOK_SECONDS)
            if build.stamp() != installed:
                context.start_afresh()
            # The laptop has slept, and its link is dead, however long ssh would take to see that.
            if time.time() > slept + 10 * _LOOK_SECONDS:
                context.hang_up()

    def _step(self, handoff: Handoff) -> bool:
        """True if the session or its files have changed."""
        agent, session, now = self._context.agent, handoff.spec.session, time.time()
        signs = (agent.history.mark(session), agent.sessions.heard(session))
        changed, waited = signs != self._signs, now - self._levelled
        if not self._outbound.is_prepared():
            due = True
        elif changed:
            self._context.reporter.level(False)
            at_work = agent.sessions.state(session).busy
            due = waited > max(_WORKING[0] * at_work, _WORKING[1] * self._cost * at_work, self._pause)
        else:
            due = waited > max(_RESTING[0], _RESTING[1] * self._cost, self._pause)
        if due:
            used = changed and self._signs is not None
            return self._level(handoff, signs) or used
        if now > self._renewed + min(_RENEW_SECONDS, handoff.spec.standby / 3):
            self._renew(handoff)
        return changed

    def _level(self, handoff: Handoff, signs: object) -> bool:
        """True if files were sent."""
        before, first = _cpu_seconds(), not self._outbound.is_prepared()
        self._follow_branch(handoff)
        sent = self._outbound.catch_up(handoff, history=signs != self._signs)
        self._renew(handoff)
        self._signs, self._levelled = signs, time.time()
        self._cost, self._pause = 0 if first else _cpu_seconds() - before, 0 if first else sent / _BYTES_PER_SECOND
        self._context.reporter.step("")
        self._context.reporter.level(True)
        return bool(sent) and not first

    def _follow_branch(self, handoff: Handoff) -> None:
        """A tab is named after the branch, and `start` would have to wait for a new pane."""
        cwd = Path(handoff.source_cwd)
        before, self._by_branch = self._by_branch, layout.by_branch(top_level(cwd) or cwd)
        if handoff.spec.group == before != self._by_branch:
            with self._context.journal.edit(handoff.id) as record:
                if record.phase is Phase.STANDBY:
                    record.spec.group = handoff.spec.group = self._by_branch

    def _renew(self, handoff: Handoff) -> None:
        self._outbound.make_ready(handoff)
        self._renewed = time.time()
