"""The process that puts a repo's live sessions on standby, where the settings say so. It ends with the last agent."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.states import OVER, Event, Phase
from handoff.laptop.handoffs import progress, workers
from handoff.laptop.outbound.begin import StartOptions
from handoff.laptop.standby import control
from handoff.store import auto_standby, board, fences, settings
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import build, files

_LOOK_SECONDS, _LINGER_SECONDS = 5, 60


def main() -> None:
    if files.claim(auto_standby.lock()) is None:
        return
    journal, installed, seen, last = LaptopJournal.open(), build.stamp(), time.monotonic(), object()
    while time.monotonic() < seen + _LINGER_SECONDS and build.stamp() == installed:
        records = [record for info in registry.INFOS for record in presence.open_records(info.name)]
        seen = time.monotonic() if records or _an_agent_runs() else seen
        with suppress(Failure):
            chosen = settings.load()
            # Finding sessions costs more than this, and only a turn's start or end can change the choice.
            if (signs := (chosen, {(record["session"], record["activity"] == "idle") for record in records})) != last:
                last = signs
                _choose(journal, chosen)
            if not any(repo.standby for repo in chosen.repos.values()):
                return
        time.sleep(_LOOK_SECONDS)


def _an_agent_runs() -> bool:
    """One may have no session yet."""
    return any(
        presence.bridge_of(name, int(pid))
        for name in board.agents(board.PROCESSES)
        for pid in board.names(board.PROCESSES, name)
    )


def _choose(journal: LaptopJournal, chosen: settings.Settings) -> None:
    live = [each for agent in registry.agents() for each in agent.sessions.recent(0) if each.state.live]
    live.sort(key=lambda session: -session.updated)
    allowed = {root: repo.standby for root, repo in chosen.repos.items() if repo.standby}
    for standby in (each for each in journal.standbys() if each.automatic):
        root = next((root for root in allowed if allowed[root] and Path(standby.source_cwd).is_relative_to(root)), "")
        if root and any(session.id == standby.spec.session for session in live):
            allowed[root] -= 1
        else:
            workers.revive(journal, journal.move(standby.id, Event.DONE, standby))
    for root, repo in chosen.repos.items():
        room = repo.standby - sum(Path(each.source_cwd).is_relative_to(root) for each in journal.standbys())
        inside = [session for session in live if Path(session.cwd).resolve().is_relative_to(root)]
        for session in inside:
            if room > 0 and _is_wanted(session, journal.of_session(session.agent, session.id), chosen):
                try:
                    control.prepare(journal, session, StartOptions(None), automatic=True)
                    room -= 1
                except Failure as failure:
                    progress.log(failure.notice.message)


def _is_wanted(session: Session, handoffs: list[Handoff], chosen: settings.Settings) -> bool:
    """Not again after the user has stopped it or it has failed, nor after it has lapsed until the session goes on."""
    if fences.read(session.agent, session.id) or any(h.phase not in OVER for h in handoffs):
        return False
    if handoffs and (last := handoffs[-1]).phase is Phase.ENDED and last.spec.standby:
        return last.lapsed and session.updated > last.rested
    return session.updated > time.time() - chosen.standby_seconds
