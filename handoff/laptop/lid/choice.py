"""Deciding which sessions would go if the lid closed now, and why each of the others would stay."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.base.folders import main_checkout_of
from handoff.core import lid
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import OVER, Phase
from handoff.core.session import Activity, Session
from handoff.core.text import one_line
from handoff.laptop.standby import automatic
from handoff.store import fences, settings
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.settings import Settings

_AT_REST = {
    Activity.IDLE: "Its turn has ended.",
    Activity.WAITING_INPUT: "It is waiting for your answer.",
}


@dataclass(frozen=True)
class Choice:
    """What the lid would do with one open session."""

    session: Session
    # Its latest handoff, if it has had one.
    last: Handoff | None
    is_left_out: bool

    @property
    def name(self) -> str:
        """The session as a notification names it."""
        return named(self.session.title or self.session.id)

    @property
    def standby(self) -> Handoff | None:
        """Its standby."""
        return self.last if self.last and self.last.phase is Phase.STANDBY else None

    @property
    def refusal(self) -> Notice | None:
        """The error that ended its last standby, which `start` would meet too."""
        is_ended = self.last and self.last.phase is Phase.ENDED and self.last.spec.is_standby
        return self.last.error if self.last and is_ended else None

    @property
    def is_stopped(self) -> bool:
        """Whether the user has taken it off standby."""
        return self.last is not None and self.last.standby.stopped

    @property
    def reason_to_stay(self) -> str:
        """Why it would stay, or nothing if it would go."""
        if self.is_left_out:
            return "The settings leave its repo out."
        if self.is_stopped:
            return "You have stopped its standby."
        if not lid.is_in_turn(self.session.state):
            return _AT_REST.get(self.session.state.activity, "handoff cannot tell whether it is at work.")
        return f"{self.refusal.message} {self.refusal.hint}" if self.refusal else ""


def named(title: str) -> str:
    """Return a session's title as a notification shows it."""
    return f"“{one_line(title, 60)}”"


def of_open_sessions(journal: LaptopJournal, live: list[Session] | None = None) -> list[Choice]:
    """List each session that is open and free to run here, the latest first. `live` spares listing them again."""
    chosen = settings.load()
    found = []
    for session in automatic.live_sessions() if live is None else live:
        handoffs = journal.of_session(session.agent, session.id)
        is_on_its_way = any(each.phase not in (*OVER, Phase.STANDBY) for each in handoffs)
        if not is_on_its_way and fences.read(session.agent, session.id) is None:
            found.append(Choice(session, handoffs[-1] if handoffs else None, _is_left_out(session, chosen)))
    return found


def _is_left_out(session: Session, chosen: Settings) -> bool:
    if all(repo.lid is not False for repo in chosen.repos.values()):
        return False
    cwd = Path(session.cwd).resolve()
    return not chosen.allows_lid(cwd, main_checkout_of(cwd))
