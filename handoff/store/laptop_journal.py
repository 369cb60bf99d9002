"""The laptop's journal. Every change of phase goes through the state table, in one transaction."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from handoff.core import lookup
from handoff.core.errors import Failure, Notice
from handoff.core.records import Handoff
from handoff.core.states import AT_REST, LAPTOP, OVER, UNINTERRUPTIBLE, Event, Pending, Phase
from handoff.store.database import Damaged, Table
from handoff.system import dirs, files

# After the grant: errors that a copy which was made ready long ago may have, and a fresh one not.
# With any other, the model may already have acted on the prompt.
_MAY_BE_STALE = ("model_auth", "model_unknown", "signed_out", "setup_failed", "git_failed")


def _as_asked(handoff: Handoff, asked: Handoff) -> Handoff:
    """With what the user gave to `start`."""
    for name in ("environment", "prompt", "interrupt", "announce", "batch", "created", "shallow"):
        setattr(handoff, name, getattr(asked, name))
    handoff.without = list(dict.fromkeys(handoff.without + asked.without))
    handoff.warnings = list({notice.code: notice for notice in handoff.warnings + asked.warnings}.values())
    return handoff


def _is_laid_out_alike(one: Handoff, other: Handoff) -> bool:
    def layout(handoff: Handoff) -> object:
        spec, trees = handoff.spec, [replace(tree, path=None) for tree in handoff.spec.worktrees]
        return handoff.workstation, trees, spec.cwd_place, spec.multiplexer

    return layout(one) == layout(other)


def will_begin_afresh(failed: Handoff) -> bool:
    """Return whether a second handoff takes this one's place, because its standby may be why it failed."""
    if not failed.fallback or failed.error is None:
        return False
    return not failed.granted or failed.error.code in _MAY_BE_STALE


def _unfinished_return(handoff: Handoff) -> Notice:
    message = "`handoff back` did not finish, so your checkout may have only part of the session's work."
    return Notice("back_unfinished", message, f"`handoff back {handoff.id}` brings the rest.")


class LaptopJournal:
    def __init__(self, path: Path | None) -> None:
        self._table = Table(path, Handoff)

    @classmethod
    def open(cls) -> LaptopJournal:
        """A journal that is damaged is put aside: the workstations know what is away, and the fences stand."""
        path = dirs.state() / "laptop.db"
        with suppress(Damaged):
            return cls(path)
        with files.locked(path.with_suffix(".lock")):
            with suppress(Damaged):
                return cls(path)
            path.rename(path.with_name(f"laptop.db.damaged-{int(time.time())}"))
            path.with_name("laptop.db-journal").unlink(missing_ok=True)
            return cls(path)

    def wait(self, seconds: float) -> None:
        self._table.wait(seconds)

    def all(self) -> list[Handoff]:
        return self._table.select()

    def current(self, since: float) -> list[Handoff]:
        """Those that are open, owe the workstation something, or began after `since`."""
        condition = "json_extract(data, '$.phase') NOT IN (?, ?) OR json_extract(data, '$.owes') IS NOT NULL"
        return self._table.select(f"{condition} OR json_extract(data, '$.created') > ?", *OVER, since)

    def unfinished(self) -> list[Handoff]:
        """Those whose session is away, or on its way."""
        return self._table.select("json_extract(data, '$.phase') NOT IN (?, ?, ?)", *OVER, Phase.STANDBY)

    def standbys(self) -> list[Handoff]:
        return self._table.select("json_extract(data, '$.phase') = ?", Phase.STANDBY)

    def with_pending(self) -> list[Handoff]:
        return self._table.select("json_extract(data, '$.owes') IS NOT NULL")

    def of_session(self, agent: str, session: str) -> list[Handoff]:
        return self._table.select("session = ?", f"{agent}/{session}")

    def has(self, id: str) -> bool:
        return bool(self._table.select("id = ?", id))

    def get(self, id: str) -> Handoff:
        for handoff in self._table.select("id = ?", id):
            return handoff
        raise Failure("unknown_handoff", f"No handoff has the id {id!r}.", "`handoff status` lists them.")

    def find(self, words: str) -> Handoff:
        """By what a user gives for an ID."""
        return self.latest(words if self.has(words) else lookup.one(self.all(), words).id)

    def latest(self, id: str) -> Handoff:
        """One that was prepared and failed is begun afresh under another id, for which the first then stands."""
        handoff = self.get(id)
        return self.get(handoff.fallback) if handoff.fallback and self.has(handoff.fallback) else handoff

    def begin(self, *handoffs: Handoff) -> list[Handoff]:
        """Record new handoffs, all at once. For a session that has one open, that one is given in its place."""
        with self._table.transaction():
            return [self._begin(handoff) for handoff in handoffs]

    def _begin(self, handoff: Handoff) -> Handoff:
        spec = handoff.spec
        earlier = self.of_session(spec.agent, spec.session)
        for other in (other for other in earlier if other.phase not in OVER):
            if other.phase is not Phase.STANDBY or handoff.phase is Phase.STANDBY:
                return other
            if handoff.phase is Phase.PREPARING and _is_laid_out_alike(other, handoff):
                return self._leave_standby(other, handoff)
            self._move(other, Event.CANCEL)
        # Starting from the clock keeps epochs rising even if this journal is ever lost.
        spec.epoch = max([int(handoff.created * 1000), *(other.spec.epoch + 1 for other in earlier)])
        self._put(handoff)
        return handoff

    def _leave_standby(self, standby: Handoff, asked: Handoff) -> Handoff:
        """It keeps its id, and what it has sent."""
        kept = {name: getattr(standby.spec, name) for name in ("id", "epoch", "worktrees", "profile")}
        standby.spec, standby.fallback = replace(asked.spec, **kept), asked.id
        self._move(_as_asked(standby, asked), Event.START)
        return standby

    def adopt(self, handoff: Handoff) -> None:
        """Record one that only a workstation knew of."""
        with self._table.transaction():
            self._put(handoff)

    @contextmanager
    def edit(self, id: str) -> Iterator[Handoff]:
        with self._table.transaction():
            handoff = self.get(id)
            yield handoff
            self._put(handoff)

    def move(self, id: str, event: Event, seen: Handoff | None = None, error: Notice | None = None) -> Handoff:
        """Apply the event if the table allows it and, given `seen`, if the handoff has not moved on since."""
        with self._table.transaction():
            handoff = self.get(id)
            if not seen or (seen.phase, seen.attempt) == (handoff.phase, handoff.attempt):
                self._move(handoff, event, error)
        return handoff

    def _move(self, handoff: Handoff, event: Event, error: Notice | None = None) -> None:
        if event in (Event.CANCEL, Event.FORCE) and handoff.fallback and not self.has(handoff.fallback):
            handoff.fallback = ""
            self._put(handoff)
        if (move := LAPTOP[handoff.phase].get(event)) is None:
            return
        if event is Event.FORCE and handoff.phase in UNINTERRUPTIBLE:
            if handoff.obstacle is None:
                return
            handoff.warnings.append(_unfinished_return(handoff))
        if event is Event.BACK:
            self._begin_return(handoff, move.to)
        if move.to is Phase.RUNNING:
            handoff.fallback = ""
            handoff.turn_mark = None
        coming_home = handoff.phase in (Phase.FETCHING, Phase.RESCUING)
        handoff.obstacle = error if coming_home else None
        handoff.error = handoff.error or (None if coming_home else error)
        if move.to is Phase.RETURNED:
            handoff.error = None
        if move.to is Phase.UNDOING:
            handoff.result = None
        handoff.lapsed |= (handoff.phase, event) == (Phase.STANDBY, Event.DONE)
        handoff.granted |= move.to is Phase.STARTING
        handoff.pending = (move.pending if handoff.contacted else None) or handoff.pending
        handoff.phase = move.to
        handoff.rested = time.time() if move.to in AT_REST else handoff.rested
        self._put(handoff)
        if handoff.phase is Phase.ENDED and will_begin_afresh(handoff) and not coming_home:
            self._fall_back(handoff)

    def _fall_back(self, failed: Handoff) -> None:
        """What a standby had made ready may have gone bad. In the same transaction, so that no watcher sees the gap."""
        trees = [replace(tree, path=None) for tree in failed.spec.worktrees]
        spec = replace(failed.spec, id=failed.fallback, worktrees=trees)
        fresh = Handoff(spec, failed.workstation, failed.source_cwd)
        fresh.turn_mark, fresh.tool_interrupted = failed.turn_mark, failed.tool_interrupted
        self._begin(_as_asked(fresh, failed))

    def returned_to(self, cwd: Path) -> Handoff | None:
        """The handoff whose returned copy holds this folder."""
        top = dirs.returned("")
        id = cwd.relative_to(top).parts[0] if top in cwd.parents else ""
        return self.get(id) if self.has(id) else None

    def settle(self, seen: Handoff) -> None:
        """The workstation has answered what `seen` owed it."""
        with self.edit(seen.id) as handoff:
            if (handoff.pending, handoff.attempt) == (seen.pending, seen.attempt):
                handoff.pending = None

    def _begin_return(self, handoff: Handoff, to: Phase) -> None:
        for other in self.of_session(handoff.spec.agent, handoff.spec.session):
            if other.phase is Phase.STANDBY:
                self._move(other, Event.CANCEL)
            elif other.id != handoff.id and other.phase not in OVER:
                message = f"The session is in handoff {other.id} now."
                raise Failure("session_away", message, f"Run `handoff back {other.id}` first.")
        handoff.attempt += 1
        handoff.rescued = to is Phase.RESCUING
        handoff.report = handoff.result = None
        if handoff.pending is Pending.RESUME:
            handoff.pending = None

    def _put(self, handoff: Handoff) -> None:
        self._table.put(handoff.id, f"{handoff.spec.agent}/{handoff.spec.session}", handoff)
