"""The watcher: the process that puts a repo's live sessions on standby, where the settings say so.

A session's start hook begins it, and it ends a minute after the last agent.
"""

from __future__ import annotations

import logging
import time
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.core import lid
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import OVER, Event, Phase
from handoff.core.session import Activity, Session
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound.begin import StartOptions
from handoff.laptop.standby import control
from handoff.sessions import discovery
from handoff.store import auto_standby, board, fences, settings
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.settings import Settings
from handoff.system import build, files, logs

_log = logging.getLogger(__name__)
_CHECK_SECONDS = 5
_LINGER_SECONDS = 60


def main() -> None:
    """Watch the live sessions, unless another watcher does. An upgrade ends it too."""
    if files.claim(auto_standby.lock()) is None:
        return
    logs.to_output()
    journal = LaptopJournal.open()
    installed = build.stamp()
    agent_last_seen = time.monotonic()
    lookout = Lookout(journal)
    while time.monotonic() < agent_last_seen + _LINGER_SECONDS and build.stamp() == installed:
        if _turns() or _an_agent_runs():
            agent_last_seen = time.monotonic()
        try:
            chosen = settings.load()
            if (live := lookout.news(chosen)) is not None:
                _update_standbys(journal, chosen, live)
            if not any(repo.standby for repo in chosen.repos.values()):
                return
        except Failure as failure:
            _log.warning(failure.notice.message)
        time.sleep(_CHECK_SECONDS)


class Lookout:
    """Lists the live sessions only when that may change which need a standby, since it is costly."""

    def __init__(self, journal: LaptopJournal) -> None:
        self._journal = journal
        self._inputs: object = None
        # For each session that was listed as resting though its bridge showed a turn, when the bridge had last spoken.
        self._interrupted: dict[str, float] = {}

    def news(self, chosen: Settings) -> list[Session] | None:
        """Return the live sessions if the settings have changed, or a turn or a handoff has begun or ended."""
        turns = _turns()
        at_work = {id for id, heard in turns.items() if heard}
        inputs = chosen, set(turns), at_work, self._journal.ids_in(set(Phase) - OVER)
        if inputs == self._inputs and self._interrupted.items() <= turns.items():
            return None
        live = live_sessions()
        # A new session is listed only once its history is on disk, which may be well into its first turn.
        self._inputs = inputs if at_work <= {session.id for session in live} else None
        # Some agents tell no hook that a turn was interrupted. The bridge's next word is then that of a new turn.
        resting = {session.id for session in live if not lid.is_in_turn(session.state)}
        self._interrupted = {id: turns[id] for id in at_work & resting}
        return live


def _turns() -> dict[str, float]:
    """Return when each open session's bridge last told of its turn, or 0 if it is in none. Subagents are left out."""
    records = (record for info in registry.INFOS for record in presence.open_records(info.name))
    resting = (Activity.IDLE, Activity.WAITING_INPUT)
    return {
        record["session"]: 0 if record["activity"] in resting else record["heard"]
        for record in records
        if not record.get("parent")
    }


def live_sessions() -> list[Session]:
    """List the open sessions of every agent and home, the latest first."""
    return [session for session in discovery.recent(0) if session.state.live]


def end(journal: LaptopJournal, standby: Handoff) -> None:
    """End a standby that is no longer needed. It may be begun again."""
    workers.ensure_worker(journal, journal.move(standby.id, Event.DONE, seen=standby))


def _an_agent_runs() -> bool:
    """Return whether any agent runs with the bridge. One may have no session yet."""
    return any(
        presence.bridge_of(name, int(pid))
        for name in board.agents(board.PROCESSES)
        for pid in board.names(board.PROCESSES, name)
    )


def _update_standbys(journal: LaptopJournal, chosen: Settings, live: list[Session]) -> None:
    _end_surplus(journal, chosen, {session.id for session in live})
    for root, repo in chosen.repos.items():
        room = repo.standby - sum(Path(standby.source_cwd).is_relative_to(root) for standby in journal.standbys())
        for session in live:
            is_inside = Path(session.cwd).resolve().is_relative_to(root)
            if room > 0 and is_inside and should_begin(session, journal.of_session(session.agent, session.id), chosen):
                try:
                    control.prepare(journal, session, StartOptions(None, in_background=True))
                    room -= 1
                except Failure as failure:
                    _log.warning(failure.notice.message)


def _end_surplus(journal: LaptopJournal, chosen: Settings, live: set[str]) -> None:
    """End each automatic standby whose session has closed, or for which its repo's setting has no room."""
    room = {root: repo.standby for root, repo in chosen.repos.items()}
    for standby in journal.standbys():
        if not standby.standby.automatic or standby.standby.for_lid:
            continue
        roots = [root for root in room if room[root] and Path(standby.source_cwd).is_relative_to(root)]
        if roots and standby.spec.session in live:
            room[roots[0]] -= 1
        else:
            end(journal, standby)


def should_begin(session: Session, handoffs: list[Handoff], chosen: Settings) -> bool:
    """Return whether this session should be put on standby automatically.

    A standby that failed, or that the user stopped, is not begun again. One that lapsed is, once the session is used.
    """
    if fences.read(session.agent, session.id) or any(handoff.phase not in OVER for handoff in handoffs):
        return False
    last = handoffs[-1] if handoffs else None
    if last and last.phase is Phase.ENDED and last.spec.is_standby:
        return last.standby.lapsed and session.updated > last.at_rest_since
    return session.updated > time.time() - chosen.standby_seconds
