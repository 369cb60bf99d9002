"""The workstation's journal, and with it the rules for requests that come late or twice."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handoff.core.errors import Failure, Notice, taken_over
from handoff.core.records import Guest, Visit
from handoff.core.states import OWNS, WORKSTATION, Act, Stage
from handoff.store.database import Table
from handoff.system import dirs


def _refusal(guest: Guest) -> Failure:
    if guest.error:
        return Failure.of(guest.error)
    message = f"The workstation has handoff {guest.id} as {guest.stage}, and refused a request that does not fit."
    return Failure("out_of_turn", message, "Run `handoff status`, then start again if the handoff is over.")


def _act(guest: Guest, act: Act) -> None:
    if act not in WORKSTATION[guest.stage]:
        raise _refusal(guest)
    guest.stage = WORKSTATION[guest.stage][act]


class Ledger:
    def __init__(self, path: Path | None) -> None:
        self._table = Table(path, Guest)

    @classmethod
    def open(cls) -> Ledger:
        return cls(dirs.state() / "workstation.db")

    @classmethod
    def guests_here(cls) -> list[Guest]:
        """The sessions that this machine runs for a laptop."""
        if not (dirs.state() / "workstation.db").exists():
            return []
        return [guest for guest in cls.open().all() if guest.stage in OWNS]

    def wait(self, seconds: float) -> None:
        self._table.wait(seconds)

    def all(self) -> list[Guest]:
        return self._table.select()

    def arriving(self) -> bool:
        return bool(
            self._table.select(
                "json_extract(data, '$.stage') NOT IN (?, ?, ?)", Stage.ACCEPTED, Stage.PAUSED, Stage.CLOSED
            )
        )

    def of_session(self, agent: str, session: str) -> list[Guest]:
        return self._table.select("session = ?", f"{agent}/{session}")

    def get(self, id: str) -> Guest:
        if not re.fullmatch(r"[a-z0-9]+", id):
            raise Failure("unknown_handoff", f"{id!r} is not a handoff's id.", "`handoff status` lists them.")
        return next(iter(self._table.select("id = ?", id)), Guest(id))

    def visit(self, id: str) -> Visit:
        guest = self.get(id)
        if guest.visit is None:
            raise _refusal(guest)
        return guest.visit

    @contextmanager
    def edit(self, id: str) -> Iterator[Guest]:
        with self._table.transaction():
            guest = self.get(id)
            yield guest
            self._table.put(id, f"{guest.visit.agent}/{guest.visit.session}" if guest.visit else "", guest)

    def require_claim(self, id: str, claim: str) -> None:
        guest = self.get(id)
        if claim != guest.claim:
            raise Failure.of(taken_over(id, guest.claimed_by))

    def admit(self, visit: Visit) -> Guest:
        with self.edit(visit.id) as guest:
            _act(guest, Act.ADMIT)
            guest.visit = guest.visit or visit
            self._require_latest(visit)
        return guest

    def _require_latest(self, visit: Visit) -> None:
        for other in self.of_session(visit.agent, visit.session):
            newer = other.visit is not None and other.visit.epoch > visit.epoch
            if other.id != visit.id and (other.stage in OWNS or (newer and other.stage is not Stage.CLOSED)):
                message = f"The workstation already has this session, as handoff {other.id}."
                hint = f"Run `handoff back {other.id}` or `handoff cancel {other.id}` on the laptop that sent it."
                raise Failure("session_away", message, hint)

    def begin_writing(self, id: str, shipment: int) -> None:
        with self.edit(id) as guest:
            if shipment < guest.writing:
                raise _refusal(guest)
            _act(guest, Act.WRITE)
            guest.writing = shipment

    def finish_writing(self, id: str, shipment: int, final: bool) -> None:
        with self.edit(id) as guest:
            if shipment != guest.writing:
                raise _refusal(guest)
            _act(guest, Act.VERIFY if final else Act.WRITE)
            guest.unpacked = shipment

    def grant(self, id: str, shipment: int, prompt: str) -> None:
        with self.edit(id) as guest:
            if guest.visit is None or shipment != guest.unpacked:
                raise _refusal(guest)
            _act(guest, Act.GRANT)
            self._require_latest(guest.visit)
            guest.prompt = prompt

    def advance(self, id: str, act: Act) -> bool:
        """For the launcher's own moves. LAUNCH is true once in a handoff's life."""
        with self.edit(id) as guest:
            allowed = act in WORKSTATION[guest.stage]
            if allowed:
                _act(guest, act)
        return allowed

    def pause(self, id: str, attempt: int) -> None:
        with self.edit(id) as guest:
            if attempt <= guest.resumed or attempt < guest.paused:
                raise _refusal(guest)
            _act(guest, Act.PAUSE)
            guest.paused = attempt

    def resume(self, id: str, attempt: int) -> None:
        with self.edit(id) as guest:
            guest.resumed = max(guest.resumed, attempt)
            if attempt >= guest.paused and Act.RESUME in WORKSTATION[guest.stage]:
                _act(guest, Act.RESUME)

    def revoke(self, id: str, error: Notice | None = None) -> Guest:
        with self.edit(id) as guest:
            if guest.stage is not Stage.CLOSED:
                guest.error = error
            _act(guest, Act.REVOKE)
        return guest
