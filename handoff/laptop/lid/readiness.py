"""Keeping the sessions that are at work ready for the lid, and saying now what would keep one here."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from handoff.core import lid
from handoff.core.errors import Failure, Notice, explain
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.text import some
from handoff.laptop.handoffs import pending, progress, workers
from handoff.laptop.lid import choice
from handoff.laptop.lid.choice import Choice
from handoff.laptop.outbound import first_questions
from handoff.laptop.outbound.begin import StartOptions
from handoff.laptop.standby import automatic, control
from handoff.link.client import Link
from handoff.sessions import bridge_check
from handoff.store import settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs

# The cause of a refusal may have gone. It is looked into again after this long, or when the settings change.
_RETRY_SECONDS = 300
# For what no bridge tells of: a dead worker, an agent without the bridge, or a workstation that is back in reach.
_ROUND_SECONDS = 60
# A link that is down for less than this may only be waking up.
_OUTAGE_SECONDS = 45
_WOULD_STAY = "would stay when the lid closes"

Tell = Callable[[str, str], None]


class Readiness:
    """Checks the open sessions, every few seconds."""

    def __init__(self, journal: LaptopJournal, to: str | None, tell: Tell) -> None:
        """`tell` is given the title and the text of each notification."""
        self._journal = journal
        self._to = to
        self._tell = tell
        self._told: set[str] = set()
        self._settings: object = None
        self._lookout = automatic.Lookout(journal)
        self._last_round = -float("inf")
        # When each session was last put on standby, or refused.
        self._tried: dict[str, float] = {}
        # The workstation of each standby whose outcome has yet to be told, and since when each has had no link.
        self._watched: dict[str, str] = {}
        self._down_since: dict[str, float] = {}
        # The pids of the agents that showed no session in the last round.
        self._unseen: set[int] = set()

    def check(self) -> None:
        """Begin and end standbys as the sessions now need, and tell the user what is new."""
        try:
            chosen = settings.load()
        except Failure as failure:
            self._warn(f"Every session {_WOULD_STAY}", failure.notice)
            return
        if chosen != self._settings:
            self._settings = chosen
            self._tried.clear()
        is_round = time.monotonic() > self._last_round + _ROUND_SECONDS
        live = automatic.live_sessions() if is_round else self._lookout.news(chosen)
        if live is not None:
            self._update_standbys(choice.of_open_sessions(self._journal, live))
        for id in self._watched.keys() - self._journal.ids_in({Phase.STANDBY}):
            self._stop_watching(self._journal.get(id))
        for id in self._watched:
            self._look_at_link(id)
        if is_round:
            self._last_round = time.monotonic()
            self._do_round()

    def _update_standbys(self, choices: list[Choice]) -> None:
        wanted = {each.session.id for each in choices if not each.is_left_out}
        for standby in self._journal.standbys():
            if standby.standby.for_lid and standby.spec.session not in wanted:
                automatic.end(self._journal, standby)
        for each in choices:
            if each.standby and not each.is_left_out:
                self._watched[each.standby.id] = each.standby.workstation
            elif self._needs_standby(each):
                self._begin(each)

    def _needs_standby(self, each: Choice) -> bool:
        if each.is_left_out or each.is_stopped or not lid.is_in_turn(each.session.state):
            return False
        return not each.refusal or time.time() > self._tried.get(each.session.id, 0) + _RETRY_SECONDS

    def _begin(self, each: Choice) -> None:
        session = each.session
        self._tried[session.id] = time.time()
        options = StartOptions(self._to, in_background=True)
        try:
            standby = control.prepare(self._journal, session, options, for_lid=True)
        except Exception as error:
            notice = explain(error, "this laptop")
            # The user may have run `start` at this very moment.
            if notice.code != "session_away":
                self._warn(f"{each.name} {_WOULD_STAY}", notice)
                control.record_refusal(self._journal, session, options, notice)
            return
        self._watched[standby.id] = standby.workstation
        if unasked := first_questions.unasked(standby.workstation, standby.spec.worktrees):
            message = f"You have not said whether the workstation gets these: {some(unasked)}."
            hint = f"To decide, run `handoff prepare` in {dirs.short(standby.source_cwd)}."
            self._warn(f"{each.name} would go without some files", Notice("ignored_files_stay", message, hint))

    def _stop_watching(self, ended: Handoff) -> None:
        """Stop watching what is no longer a standby, and tell the user if it has failed as one."""
        del self._watched[ended.id]
        if ended.error and ended.spec.is_standby:
            self._warn(f"{choice.named(ended.spec.title or ended.spec.session)} {_WOULD_STAY}", ended.error)

    def _look_at_link(self, id: str) -> None:
        """Tell the user if a standby has had no link for a while."""
        trouble = progress.read(id).trouble
        outage = f"outage of {self._watched[id]}"
        if trouble is None:
            if self._down_since.pop(id, None):
                self._told.discard(outage)
        elif time.monotonic() > self._down_since.setdefault(id, time.monotonic()) + _OUTAGE_SECONDS:
            self._warn(f"Sessions {_WOULD_STAY}", trouble, outage)

    def _do_round(self) -> None:
        workers.open_journal()
        unseen = bridge_check.unseen_now()
        for process, (agent, failure) in unseen.items():
            # One that was not there a round ago may only be slow to start.
            if process.pid in self._unseen:
                self._warn(f"A session of {agent.label} {_WOULD_STAY}", failure.notice)
        self._unseen = {process.pid for process in unseen}
        # A workstation that was out of reach at the lid may have had its copy rescued since.
        owed = {each.workstation for each in self._journal.with_pending() if each.standby.prepared}
        for name in owed:
            with suppress(Failure), Link(workstations.choose(name)) as link:
                pending.settle(self._journal, link)

    def _warn(self, title: str, notice: Notice, topic: str = "") -> None:
        """Notify the user, unless they have been told of this topic. By default that is the notice's own words."""
        topic = topic or notice.message
        if topic not in self._told:
            self._told.add(topic)
            self._tell(title, f"{notice.message} {notice.hint}")
