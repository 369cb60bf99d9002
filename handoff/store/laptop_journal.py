"""The laptop's journal: its record of every handoff, and each change that can be made to one.

Every change is one transaction. A change of phase goes through core/states.py.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from handoff.core import lid, lookup, messages, states
from handoff.core.errors import Failure, Notice, rescued
from handoff.core.groups import Group
from handoff.core.laptop_record import (
    Fetched,
    Handoff,
    KeptFlags,
    LastReport,
    RefusedLimit,
    ReturnResult,
    Sent,
    StoppedTurn,
    Takeover,
)
from handoff.core.phases import AT_REST, BEFORE_GRANT, GOING_OUT, OVER, Event, Phase
from handoff.core.records import Report
from handoff.core.session import Profile
from handoff.core.workstation_record import RESCUE_CLAIM
from handoff.store.database import Damaged, Table, key
from handoff.system import dirs, files

_PHASE = key("phase")
_HAS_PENDING = f"{key('owes')} IS NOT NULL"


def _has_same_layout(one: Handoff, other: Handoff) -> bool:
    """Return whether what was made ready for one handoff would serve the other."""

    def layout(handoff: Handoff) -> object:
        trees = [replace(tree, path=None) for tree in handoff.spec.worktrees]
        return handoff.workstation, trees, handoff.spec.cwd_place, handoff.spec.multiplexer

    return layout(one) == layout(other)


def _without_repeats(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


class LaptopJournal:
    """The handoffs that this machine has sent."""

    def __init__(self, path: Path | None) -> None:
        """Open the journal at this path. With none, it lives in memory."""
        self._table = Table(path, Handoff)

    @classmethod
    def open(cls) -> LaptopJournal:
        """Open this user's journal. A damaged one is put aside: the workstations know what is away."""
        path = dirs.state() / "laptop.db"
        with suppress(Damaged):
            return cls(path)
        with files.locked(path.with_suffix(".lock")):
            # Another process may have put it aside meanwhile.
            with suppress(Damaged):
                return cls(path)
            path.rename(path.with_name(f"laptop.db.damaged-{int(time.time())}"))
            path.with_name("laptop.db-journal").unlink(missing_ok=True)
            return cls(path)

    # Reading

    def wait(self, seconds: float) -> None:
        """Wait until a record may have changed, or until the time is up."""
        self._table.wait(seconds)

    def all(self) -> list[Handoff]:
        """List every handoff, oldest first."""
        return self._table.select()

    def current(self, since: float) -> list[Handoff]:
        """List the handoffs that are open, have something pending, or began after `since`."""
        return self._table.select(f"{_PHASE} NOT IN (?, ?) OR {_HAS_PENDING} OR {key('created')} > ?", *OVER, since)

    def unfinished(self) -> list[Handoff]:
        """List the handoffs whose session is away, or on its way."""
        return self._table.select(f"{_PHASE} NOT IN (?, ?, ?)", *OVER, Phase.STANDBY)

    def standbys(self) -> list[Handoff]:
        """List the handoffs that are on standby."""
        return self._table.select(f"{_PHASE} = ?", Phase.STANDBY)

    def ids_in(self, phases: set[Phase]) -> set[str]:
        """Return the ids of the handoffs in these phases, which costs far less than listing those."""
        return self._table.ids(f"{_PHASE} IN ({', '.join('?' * len(phases))})", *phases)

    def with_pending(self) -> list[Handoff]:
        """List the handoffs about which a workstation has yet to be told something."""
        return self._table.select(_HAS_PENDING)

    def of_session(self, agent: str, session: str) -> list[Handoff]:
        """List the handoffs of one session, oldest first."""
        return self._table.select("session = ?", f"{agent}/{session}")

    def has(self, id: str) -> bool:
        """Return whether a handoff has this id."""
        return self._table.exists("id = ?", id)

    def get(self, id: str) -> Handoff:
        """Return the handoff with this id."""
        for handoff in self._table.select("id = ?", id):
            return handoff
        raise Failure("unknown_handoff", f"No handoff has the id {id!r}.", "`handoff status` lists them.")

    def find(self, words: str) -> Handoff:
        """Return the handoff that a user means by an id, its start, or part of a title."""
        return self.latest(words if self.has(words) else lookup.one(self.all(), words).id)

    def latest(self, id: str) -> Handoff:
        """Return the handoff with this id, or the one that has begun afresh in its place."""
        handoff = self.get(id)
        return self.get(handoff.standby.fallback) if self.has(handoff.standby.fallback) else handoff

    def beside_checkouts(self) -> list[Handoff]:
        """List the handoffs whose work came home beside the checkouts, and whose copy is still there."""
        top = dirs.returned("")
        found = [self.get(copy.name) for copy in (top.iterdir() if top.is_dir() else []) if self.has(copy.name)]
        results = [(each, each.back.result) for each in found if each.phase is Phase.RETURNED]
        return [each for each, result in results if result and result.overlaps and not result.rejoined]

    def returned_to(self, cwd: Path) -> Handoff | None:
        """Return the handoff whose copy in `returned/` holds this folder."""
        top = dirs.returned("")
        id = cwd.relative_to(top).parts[0] if top in cwd.parents else ""
        return self.get(id) if self.has(id) else None

    # Beginning

    def begin(self, *handoffs: Handoff) -> list[Handoff]:
        """Record new handoffs, all at once. For a session that has one open, that one is returned in its place."""
        with self._table.transaction():
            begun = [self._begin(handoff) for handoff in handoffs]
            for wanted, handoff in zip(handoffs, begun, strict=True):
                if not wanted.standby.automatic and handoff.phase not in AT_REST:
                    handoff.wake_allowed_at = time.time()
                    self._put(handoff)
        return begun

    def _begin(self, handoff: Handoff) -> Handoff:
        spec = handoff.spec
        earlier = self.of_session(spec.agent, spec.session)
        for other in (other for other in earlier if other.phase not in OVER):
            if other.phase is not Phase.STANDBY or handoff.phase is Phase.STANDBY:
                return other
            if handoff.phase is Phase.PREPARING and _has_same_layout(other, handoff):
                return self._start_standby(other, handoff)
            self._move(other, Event.CANCEL)
        # Starting from the clock keeps epochs rising even if this journal is ever lost.
        spec.epoch = max([int(handoff.created * 1000), *(other.spec.epoch + 1 for other in earlier)])
        self._put(handoff)
        return handoff

    def _start_standby(self, standby: Handoff, asked: Handoff) -> Handoff:
        """Turn a standby into the handoff that was asked for. It keeps its id, and what it has sent."""
        kept = standby.spec
        standby.spec = replace(asked.spec, id=kept.id, epoch=kept.epoch, worktrees=kept.worktrees, profile=kept.profile)
        standby.request = replace(
            asked.request, without=_without_repeats(standby.request.without + asked.request.without)
        )
        standby.environment = asked.environment
        standby.host = asked.host
        standby.created = asked.created
        # Every check is made again, so the standby's own warnings are out of date.
        standby.warnings = asked.warnings
        standby.standby.fallback = asked.id
        self._move(standby, Event.START)
        return standby

    def _begin_afresh(self, failed: Handoff) -> None:
        """Begin the handoff that takes the place of one whose standby may have gone bad."""
        trees = [replace(tree, path=None) for tree in failed.spec.worktrees]
        spec = replace(failed.spec, id=failed.standby.fallback, worktrees=trees)
        fresh = Handoff(spec, failed.workstation, failed.source_cwd, failed.environment, failed.created, failed.host)
        fresh.request = failed.request
        fresh.turn = failed.turn
        fresh.warnings = failed.warnings
        self._begin(fresh)

    def adopt(self, handoff: Handoff) -> None:
        """Record a handoff that only a workstation knew of."""
        with self._table.transaction():
            self._put(handoff)

    def join(self, id: str, batch: str, prompt: str | None, *, interrupt: bool, shallow: bool) -> Handoff:
        """Add what a second `start` asks for to a handoff that is under way. A new prompt only gets a warning."""
        with self._edit(id) as handoff:
            handoff.request.interrupt |= interrupt
            handoff.request.shallow |= shallow
            handoff.request.batch = batch
            # The user is at the laptop, so there is no hurry any more.
            handoff.request.by_lid = False
            handoff.withdraw_warning("prompt_dropped")
            if prompt not in (None, handoff.request.prompt):
                message = f"The session had already left as {id}, so your --prompt was not given to it."
                handoff.warn(Notice("prompt_dropped", message, f"Give it with `handoff send {id} TEXT`."))
        return handoff

    def join_standby(self, id: str, batch: str, without: list[str]) -> None:
        """Add what a second `prepare` asks for to a standby."""
        with self._edit(id) as handoff:
            handoff.request.batch = batch
            handoff.request.without = _without_repeats(handoff.request.without + without)

    def record_stopped(self, id: str) -> None:
        """Record that the user wants a session off standby."""
        with self._edit(id) as handoff:
            handoff.standby.stopped = handoff.phase is Phase.STANDBY

    def regroup_standby(self, id: str, group: Group) -> None:
        """Give a standby another space and tab, unless it has been started meanwhile."""
        with self._edit(id) as handoff:
            if handoff.phase is Phase.STANDBY:
                handoff.spec.group = group

    # Moving

    def move(self, id: str, event: Event, seen: Handoff | None = None, error: Notice | None = None) -> Handoff:
        """Apply an event, or raise `IllegalMove`. Given `seen`, a handoff that has moved on since is left as it is."""
        with self._table.transaction():
            handoff = self.get(id)
            if seen is None or seen.step == handoff.step:
                self._move(handoff, event, error)
        return handoff

    def _move(self, handoff: Handoff, event: Event, error: Notice | None = None) -> None:
        before = handoff.phase
        states.advance(handoff, event, time.time(), error)
        self._put(handoff)
        # Do this in the same transaction, so that no command sees the failure without the handoff that replaces it.
        if before is not Phase.ENDED and handoff.phase is Phase.ENDED and states.will_begin_afresh(handoff):
            self._begin_afresh(handoff)

    def record_lid(self, id: str, closed: float) -> None:
        """Record when the lid closed on a handoff that a command has begun, or with zero that it is open again."""
        with self._edit(id) as handoff:
            if handoff.phase in (GOING_OUT if closed else BEFORE_GRANT):
                handoff.request.lid_closed = closed

    def call_off(self, id: str, reason: Notice) -> None:
        """Cancel a move that the lid has begun, unless it has been granted."""
        with self._edit(id) as handoff:
            if handoff.request.by_lid and handoff.phase in BEFORE_GRANT:
                handoff.warn(reason)
                self._move(handoff, Event.CANCEL)

    def roll_back_if_too_late(self, seen: Handoff) -> None:
        """Fail a move that the lid has begun, if it has not been granted and the time for that is over."""
        if seen.phase in BEFORE_GRANT and seen.request.is_too_late(time.time()):
            self.move(seen.id, Event.ERROR, seen=seen, error=lid.TOO_LATE)

    def record_rescue(self, id: str, found: messages.Rescued) -> Handoff:
        """Record that the workstation runs the handoff's copy. No other handoff of the session may then leave."""
        with self._edit(id) as handoff:
            if handoff.rescued_as:
                return handoff
            for other in self.of_session(handoff.spec.agent, handoff.spec.session):
                if other.id != id and other.phase in (Phase.STANDBY, *BEFORE_GRANT):
                    self._move(other, Event.ERROR, rescued(id))
            self._move(handoff, Event.RESCUED)
            handoff.rescued_as = found.session
            handoff.takeover = Takeover(RESCUE_CLAIM)
            handoff.place_below(found.root)
            handoff.sent = Sent(found.shipment, found.mark, moves=found.moves, flags=handoff.sent.flags)
            handoff.last_report = LastReport(found.report, time.time())
            handoff.warnings = []
        return handoff

    def begin_return(self, id: str, interrupt: bool = False) -> Handoff:
        """Begin an attempt of `back`, or join the one under way. A standby of the same session is ended."""
        with self._table.transaction():
            handoff = self.get(id)
            handoff.back.interrupt = interrupt
            handoff.wake_allowed_at = time.time()
            self._move(handoff, Event.BACK)
            for other in self.of_session(handoff.spec.agent, handoff.spec.session):
                if other.phase is Phase.STANDBY:
                    self._move(other, Event.CANCEL)
                elif other.id != id and other.phase not in OVER and not handoff.rescued_as:
                    message = f"The session is in handoff {other.id} now."
                    raise Failure("session_away", message, f"Run `handoff back {other.id}` first.")
        return handoff

    def allow_wake(self, id: str) -> None:
        """Record that the user is waiting for this handoff, so that its worker may wake the workstation."""
        with self._edit(id) as handoff:
            handoff.wake_allowed_at = time.time()

    def take_wake(self, id: str) -> float:
        """Return when the user allowed a wake, and clear that. A worker that is started later may not use it."""
        with self._edit(id) as handoff:
            allowed_at = handoff.wake_allowed_at
            handoff.wake_allowed_at = 0.0
        return allowed_at

    def settle(self, seen: Handoff) -> None:
        """Record that the workstation has been told what was pending in `seen`."""
        with self._edit(seen.id) as handoff:
            if handoff.pending == seen.pending and handoff.back.attempt == seen.back.attempt:
                handoff.pending = None

    def set_obstacle(self, id: str, obstacle: Notice | None) -> None:
        """Record why a step is stuck, or with None that it is being tried again."""
        with self._edit(id) as handoff:
            handoff.obstacle = obstacle

    # What the steps find out

    def warn(self, id: str, *notices: Notice, in_place_of: str = "") -> None:
        """Add warnings. Each replaces one with the same code, and all replace one with the code `in_place_of`."""
        with self._edit(id) as handoff:
            handoff.withdraw_warning(in_place_of)
            handoff.warn(*notices)

    def record_contact(self, id: str) -> None:
        """Record that the workstation may from now on hold something that a rollback must clear."""
        with self._edit(id) as handoff:
            handoff.contacted = True

    def record_remote_paths(self, id: str, root: str, memory: str) -> None:
        """Record the handoff's folder on the workstation, and that of the agent's memory."""
        with self._edit(id) as handoff:
            handoff.place_below(root)
            handoff.remote.memory = memory

    def record_refused(self, id: str, limits: list[RefusedLimit]) -> None:
        """Record the limits that cannot hold, so that `start` can ask the user about each."""
        with self._edit(id) as handoff:
            handoff.refused = limits

    def record_stopped_turn(self, id: str, turn: StoppedTurn, *warnings: Notice) -> None:
        """Record what the fence has interrupted, and what the user is told about that."""
        with self._edit(id) as handoff:
            handoff.turn = turn
            handoff.warn(*warnings)

    def record_sent(self, id: str, sent: Sent, profile: Profile) -> None:
        """Record what the workstation has verified, and the session's settings at the fence."""
        with self._edit(id) as handoff:
            handoff.sent = sent
            handoff.spec.profile = profile

    def record_flags(self, id: str, flags: KeptFlags) -> None:
        """Record a standby's flags, with which a session that was rescued is resumed here."""
        with self._edit(id) as handoff:
            handoff.sent.flags = flags

    def record_older_commits_sent(self, id: str) -> None:
        """Record that the commits which follow after the verdict have all arrived."""
        with self._edit(id) as handoff:
            handoff.sent.owes_commits = False

    def record_report(self, seen: Handoff, report: Report) -> None:
        """Record the workstation's answer, unless the handoff has moved on since it was asked for."""
        with self._edit(seen.id) as handoff:
            if handoff.step == seen.step:
                handoff.last_report.report = report
                handoff.last_report.time = time.time()
                if handoff.phase is Phase.STARTING:
                    handoff.last_report.took = time.time() - handoff.created

    def record_fetched(self, id: str, fetched: Fetched, warnings: list[Notice]) -> None:
        """Record the work that has been verified here. Its warnings replace those of the way out."""
        with self._edit(id) as handoff:
            handoff.back.fetched = fetched
            handoff.warnings = warnings

    def record_moved_checkouts(self, id: str, moves: dict[str, str]) -> None:
        """Record the new path of each of these checkouts, by its old one."""

        def moved(path: str) -> str:
            old = next((old for old in moves if Path(path).is_relative_to(old)), None)
            return path if old is None else moves[old] + path.removeprefix(old)

        with self._edit(id) as handoff:
            handoff.source_cwd = moved(handoff.source_cwd)
            for tree in handoff.spec.worktrees:
                tree.source = moved(tree.source)

    def record_result(self, id: str, result: ReturnResult) -> Handoff:
        """Record where the work has landed."""
        with self._edit(id) as handoff:
            handoff.back.result = result
        return handoff

    @contextmanager
    def _edit(self, id: str) -> Iterator[Handoff]:
        with self._table.transaction():
            handoff = self.get(id)
            yield handoff
            self._put(handoff)

    def _put(self, handoff: Handoff) -> None:
        self._table.put(handoff.id, f"{handoff.spec.agent}/{handoff.spec.session}", handoff)
