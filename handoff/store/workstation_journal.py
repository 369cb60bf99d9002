"""The workstation's journal: its record of every handoff, and each change that can be made to one.

Every change is one transaction. A change of stage goes through core/states.py, which refuses late requests.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from handoff.core import codec, states
from handoff.core.conversation import LogEntry, LogKind, Prompt
from handoff.core.errors import Failure, Notice, rescued, taken_over
from handoff.core.groups import Group
from handoff.core.phases import OWNS, Act, Stage
from handoff.core.readback import Readback
from handoff.core.records import HandoffSpec, StandbyCopy
from handoff.core.session import Profile
from handoff.core.workstation_record import (
    Claim,
    Moment,
    Outage,
    PaneState,
    Power,
    SetupRun,
    Stopped,
    UsageLimit,
    WorkstationRecord,
)
from handoff.store import record_copies
from handoff.store.database import Table, key
from handoff.system import dirs

_ID = re.compile(r"[a-z0-9]+")
_STAGE = key("stage")


def record_lost(id: str) -> Notice:
    """Return the error for a handoff whose worktrees are here, and whose record is not."""
    message = f"The workstation has lost its record of handoff {id}, so its work cannot be fetched."
    hint = f"`handoff cancel {id}` stops the agent. Copy the work from {dirs.worktrees(id)} there."
    return Notice("record_lost", message, hint)


def _refusal(record: WorkstationRecord) -> Failure:
    """Return the best reason why a request does not fit this record."""
    if record.spec is None and dirs.worktrees(record.id).exists():
        return Failure.of(record_lost(record.id))
    if record.rescue and not record.error:
        return Failure.of(rescued(record.id))
    return Failure.of(record.error) if record.error else states.out_of_turn(record)


def _inode_of(path: Path | None) -> int | None:
    try:
        return path.stat().st_ino if path else None
    except FileNotFoundError:
        return None


class WorkstationJournal:
    """The handoffs that this machine has been sent."""

    def __init__(self, path: Path | None) -> None:
        """Open the journal at this path. With none, it lives in memory."""
        self._path = path
        self._opened = Table(path, WorkstationRecord)
        self._inode = _inode_of(path)
        if path:
            self._restore_records()

    @classmethod
    def open(cls) -> WorkstationJournal:
        """Open this user's journal."""
        return cls(dirs.state() / "workstation.db")

    @property
    def _table(self) -> Table[WorkstationRecord]:
        """The journal's table. It is opened again if the file was replaced, as a damaged one may be."""
        inode = _inode_of(self._path)
        if inode not in (None, self._inode):
            self._opened = Table(self._path, WorkstationRecord)
            self._inode = inode
        return self._opened

    def _restore_records(self) -> None:
        """Take back from their copies the records that this journal lacks, or has only from before the grant."""
        for id in filter(_ID.fullmatch, record_copies.ids()):
            if self._table.exists(f"id = ? AND {key('prompt')} != ''", id) and record_copies.exists(id):
                continue
            if self._table.exists(f"id = ? AND {_STAGE} NOT IN ({', '.join('?' for _ in Stage)})", id, *Stage):
                # A newer build looks after it.
                continue
            with self._table.transaction():
                record = self.get(id)
                copy = record_copies.read(id)
                if copy is None:
                    record_copies.write(record, durable=True)
                elif record.spec is None or (copy.was_granted and not record.was_granted):
                    # A tombstone stays one.
                    if record.stage is Stage.CLOSED:
                        copy.stage = Stage.CLOSED
                    self._put(copy)

    # Reading

    @classmethod
    def hosted_here(cls) -> list[WorkstationRecord]:
        """List the sessions that this machine runs for a laptop. No journal is made if there is none."""
        return [record for record in cls._all_here() if record.stage in OWNS]

    @classmethod
    def standbys_here(cls) -> list[WorkstationRecord]:
        """List the copies that `rescue` could go on from."""
        return [record for record in cls._all_here() if record.can_be_rescued]

    @classmethod
    def _all_here(cls) -> list[WorkstationRecord]:
        return cls.open().all() if (dirs.state() / "workstation.db").exists() or record_copies.ids() else []

    def wait(self, seconds: float) -> None:
        """Wait until a record may have changed, or until the time is up."""
        self._table.wait(seconds)

    def all(self) -> list[WorkstationRecord]:
        """List every handoff, oldest first."""
        return self._table.select()

    def any_open(self) -> bool:
        """Return whether any handoff is not over."""
        return self._table.exists(f"{_STAGE} != ?", Stage.CLOSED)

    def any_arriving(self) -> bool:
        """Return whether a user is waiting for the verdict on any handoff."""
        condition = f"{_STAGE} NOT IN (?, ?, ?) AND NOT coalesce({key('visit.standby')}, 0)"
        return self._table.exists(condition, Stage.ACCEPTED, Stage.PAUSED, Stage.CLOSED)

    def of_session(self, agent: str, session: str) -> list[WorkstationRecord]:
        """List the handoffs of one session, oldest first."""
        return self._table.select("session = ?", f"{agent}/{session}")

    def get(self, id: str) -> WorkstationRecord:
        """Return the record with this id. For an id that has not arrived, its stage is ABSENT."""
        if not _ID.fullmatch(id):
            raise Failure("unknown_handoff", f"{id!r} is not a handoff's id.", "`handoff status` lists them.")
        return next(iter(self._table.select("id = ?", id)), WorkstationRecord(id))

    def spec(self, id: str) -> HandoffSpec:
        """Return the spec of a handoff that has been admitted."""
        record = self.get(id)
        if record.spec is None:
            raise _refusal(record)
        return record.spec

    def require_claim(self, id: str, claim: str) -> None:
        """Refuse a laptop from which another has taken the handoff over."""
        record = self.get(id)
        if record.rescue and not claim:
            self.require_not_rescued(id)
        elif claim != record.claim.token:
            raise Failure.of(taken_over(id, record.claim.host))

    def require_not_rescued(self, id: str) -> None:
        """Refuse a laptop that does not know of a rescue. One whose agent has failed to start changes nothing."""
        record = self.get(id)
        if record.rescue and not record.error:
            raise Failure.of(rescued(id))

    # Moving

    def admit(self, spec: HandoffSpec) -> WorkstationRecord:
        """Record a handoff that arrives, unless another of the same session comes first."""
        with self._edit(spec.id) as record:
            states.apply(record, Act.ADMIT)
            record.spec = record.spec or spec
            states.require_only_owner(spec, self.of_session(spec.agent, spec.session))
        return record

    def renew(self, spec: HandoffSpec, copy: StandbyCopy | None = None) -> WorkstationRecord:
        """Keep a standby, with the spec as it is now. Once it has been started, this changes nothing."""
        with self._edit(spec.id) as record:
            if record.spec is None or not record.is_before_fence:
                raise states.out_of_turn(record)
            if record.spec.is_standby:
                if record.spec.profile.settled() != spec.profile.settled():
                    record.pane.ready = False
                # The group is that of the pane, and changes only when the pane is moved.
                record.spec = replace(spec, group=record.spec.group)
                record.arrival.renewed = time.time()
                record.arrival.is_abandoned = False
            if copy:
                record.arrival.copy = copy
                record.arrival.renewed = time.time()
        return record

    def begin_writing(self, id: str, shipment: int) -> None:
        """Record that a shipment is being written to the worktrees."""
        with self._edit(id) as record:
            states.begin_writing(record, shipment)

    def finish_writing(self, id: str, shipment: int, final: bool) -> None:
        """Record that a shipment is whole on the disk. The `final` one holds the history."""
        with self._edit(id) as record:
            states.finish_writing(record, shipment, final)

    def grant(self, id: str, shipment: int, prompt: str) -> None:
        """Record the laptop's word that the session may run here."""
        with self._edit(id) as record:
            states.grant(record, shipment, prompt)
            assert record.spec
            states.require_only_owner(record.spec, self.of_session(record.spec.agent, record.spec.session))

    def record_alone(self, id: str) -> None:
        """Record that the laptop will not wait for the verdict."""
        with self._edit(id) as record:
            record.arrival.is_alone = True

    def record_abandoned(self, id: str) -> None:
        """Record that the user has been told of the laptop's silence."""
        with self._edit(id) as record:
            record.arrival.is_abandoned = True

    def rescue(self, id: str, session: str, prompt: str, laptops_mark: int, mark: int) -> None:
        """Record that the copy may run as this new session, whose history here ends at `mark`."""
        with self._edit(id) as record:
            states.rescue(record, session, prompt, laptops_mark)
            record.history.marks[Moment.ARRIVED] = mark
            record.warnings.append(rescued(id))

    def try_to(self, id: str, act: Act) -> bool:
        """Make one of the launcher's own moves, and return whether it was allowed. LAUNCH is allowed only once."""
        with self._edit(id) as record:
            is_allowed = states.allows(record, act)
            if is_allowed:
                states.apply(record, act)
        return is_allowed

    def pause(self, id: str, attempt: int) -> None:
        """Record that an attempt of `back` has paused the session."""
        with self._edit(id) as record:
            states.pause(record, attempt)

    def resume(self, id: str, attempt: int) -> None:
        """Record that an attempt of `back` was given up."""
        with self._edit(id) as record:
            states.resume(record, attempt)

    def revoke(self, id: str, error: Notice | None = None) -> WorkstationRecord:
        """Write the handoff's tombstone."""
        with self._edit(id) as record:
            states.revoke(record, error)
        return record

    def take_over(self, id: str, claim: Claim) -> WorkstationRecord:
        """Record that only requests with this claim may from now on stop the session or fetch its work."""
        with self._edit(id) as record:
            record.claim = claim
        return record

    # The pane

    def record_multiplexer(self, id: str, name: str) -> None:
        """Record which multiplexer has the handoff's pane."""
        with self._edit(id) as record:
            record.multiplexer = name

    def regroup(self, id: str, group: Group) -> None:
        """Record another space and tab for the pane."""
        with self._edit(id) as record:
            assert record.spec
            record.spec.group = group

    def record_new_pane(self, id: str, launcher_build: str) -> None:
        """Forget all that was known of an earlier pane."""
        with self._edit(id) as record:
            record.pane = PaneState(launcher_build)

    def record_launcher_started(self, id: str, boot: str) -> None:
        """Record that a launcher has started, and in which boot of the machine."""
        with self._edit(id) as record:
            record.night.launched = time.time()
            record.night.boot = boot

    def record_outlived_login(self, id: str) -> None:
        """Record that the pane has outlived the login that made it."""
        with self._edit(id) as record:
            record.pane.outlived_login = True

    def record_process(self, id: str, pid: int, birth: str) -> None:
        """Record a process without which the agent does not run."""
        with self._edit(id) as record:
            record.pane.processes[str(pid)] = birth

    def record_agent_ready(self, id: str) -> None:
        """Record that the agent could start at once."""
        with self._edit(id) as record:
            record.pane.ready = True

    def record_agent_ended(self, id: str) -> None:
        """Record that the launcher has ended its agent, to start it again."""
        with self._edit(id) as record:
            record.pane.processes = {}
            record.pane.ready = False

    def show_step(self, id: str, step: str, dialog: str = "") -> None:
        """Record what the launcher is waiting for, and a dialog that is in the way."""
        with self._edit(id) as record:
            record.pane.step = step
            record.pane.dialog = dialog

    def record_watch_fault(self, id: str, fault: Notice | None) -> None:
        """Record why the launcher cannot watch the session, or with None that it can again."""
        with self._edit(id) as record:
            record.pane.watch_fault = fault

    def record_power(self, id: str, power: Power) -> None:
        """Record how long the machine will stay up."""
        with self._edit(id) as record:
            record.pane.power = power

    # The set-up

    def ask_for_readback(self, id: str) -> None:
        """Have the launcher read the set-up back afresh."""
        with self._edit(id) as record:
            record.readback.asked += 1

    def record_readback(self, id: str, answer: Readback) -> None:
        """Record what the launcher has read back."""
        with self._edit(id) as record:
            record.readback.answer = answer

    def record_early_setup(self, id: str, place: str, run: SetupRun, made: set[str]) -> None:
        """Record a run of a repo's `setup` before the grant, and the ignored files that it made."""
        with self._edit(id) as record:
            record.setup.last_runs[place] = run
            record.setup.made[place] = sorted(made.union(record.setup.made.get(place, ())))

    # The history

    def begin_import(self, id: str, profile: Profile) -> None:
        """Record that the history is about to be given to the agent, with the session's settings at the fence."""
        with self._edit(id) as record:
            assert record.spec
            record.history.imported = True
            record.spec.profile = profile

    def record_arrived(self, id: str, mark: int) -> None:
        """Record where the history ended when it had been imported."""
        with self._edit(id) as record:
            record.history.marks[Moment.ARRIVED] = mark

    def record_sessions(self, id: str, companions: list[str], current: str) -> None:
        """Record the other sessions in the worktrees and, if it is known, the one that was worked in last."""
        with self._edit(id) as record:
            record.history.companions = companions
            record.history.current = current or record.history.current

    def record_gathered(self, id: str, mark: int, companions: list[str]) -> None:
        """Record how much of the history, and which other sessions, `back` has packed."""
        with self._edit(id) as record:
            history = record.history
            history.marks[Moment.GATHERED] = mark
            history.gathered = companions
            history.answered_since = [moment for moment in history.answered_since if moment is not Moment.GATHERED]

    def record_answered_since(self, id: str, moments: list[Moment]) -> None:
        """Record the moments after which the model has answered, while the history can still be read."""
        with self._edit(id) as record:
            record.history.answered_since = moments

    def record_moved_out(self, id: str) -> None:
        """Record that the history has left this machine's agent."""
        with self._edit(id) as record:
            record.history.moved_out = True

    def record_stopped(self, id: str, stopped: Stopped, question: str) -> None:
        """Record what `back` stops. A turn that an earlier attempt stopped is still owed its continuation."""
        with self._edit(id) as record:
            if record.back.stopped is not Stopped.TURN:
                record.back.stopped = stopped
                record.back.question = question

    def take_stopped(self, id: str) -> Stopped:
        """Return and clear what a failed `back` had stopped. Return NOTHING unless the stage is ACCEPTED."""
        with self._edit(id) as record:
            if record.stage is not Stage.ACCEPTED:
                return Stopped.NOTHING
            stopped = record.back.stopped
            record.back.stopped = Stopped.NOTHING
        return stopped

    # The night

    def queue_prompt(self, id: str, prompt: Prompt, first: bool = False) -> None:
        """Put a prompt in the outbox, unless it is there already."""
        with self._edit(id) as record:
            outbox = record.night.outbox
            if all(other.id != prompt.id for other in outbox):
                outbox.insert(0 if first else len(outbox), prompt)

    def update_prompt(self, id: str, prompt: Prompt) -> None:
        """Record how far a prompt of the outbox has come."""
        with self._edit(id) as record:
            record.night.outbox = [prompt if other.id == prompt.id else other for other in record.night.outbox]

    def drop_prompt(self, id: str, prompt_id: str) -> None:
        """Take a prompt out of the outbox."""
        with self._edit(id) as record:
            record.night.outbox = [prompt for prompt in record.night.outbox if prompt.id != prompt_id]

    def record_answer(self, id: str, token: str) -> None:
        """Record a request that answers a question, so that it is known if it comes again."""
        with self._edit(id) as record:
            record.night.answers.append(token)

    def record_working(self, id: str, working: bool, awaits_reset: bool) -> None:
        """Record whether a turn is under way, or will be once a usage limit has passed."""
        with self._edit(id) as record:
            record.night.working = working
            record.night.awaits_reset = awaits_reset

    def record_limit(self, id: str, limit: UsageLimit) -> None:
        """Record a usage limit, which some agents forget when they restart."""
        with self._edit(id) as record:
            record.night.last_limit = limit

    def record_continued(self, id: str, limit_time: float) -> int:
        """Record that the session is made to go on after a usage limit. Return how often it has been."""
        with self._edit(id) as record:
            record.night.continued.append(limit_time)
        return len(record.night.continued)

    def record_retry(self, id: str, outage: Outage) -> None:
        """Record that the session is made to go on after an error that passes."""
        with self._edit(id) as record:
            record.night.outage = outage
            record.night.retries += 1

    def record_crash(self, id: str) -> int:
        """Record that the agent has crashed, and is reopened. Return how often it has been."""
        with self._edit(id) as record:
            record.night.crashes += 1
            record.pane.processes = {}
        return record.night.crashes

    def add_note(self, id: str, text: str) -> None:
        """Add a line of handoff's own to what `handoff log` shows."""
        with self._edit(id) as record:
            record.night.notes.append(LogEntry(LogKind.NOTE, text, time.time()))

    def warn(self, id: str, *notices: Notice) -> None:
        """Add to the warnings that `handoff status` shows."""
        with self._edit(id) as record:
            record.warnings += [notice for notice in notices if notice not in record.warnings]

    @contextmanager
    def _edit(self, id: str) -> Iterator[WorkstationRecord]:
        with self._table.transaction():
            record = self.get(id)
            stage = record.stage
            before = codec.dump(record)
            try:
                yield record
            except states.IllegalMove:
                raise _refusal(record) from None
            # The copy goes first, so that it is never behind: it must not let a prompt be sent again.
            if self._path and codec.dump(record) != before:
                record_copies.write(record, durable=record.stage is not stage)
            self._put(record)

    def _put(self, record: WorkstationRecord) -> None:
        self._table.put(record.id, f"{record.spec.agent}/{record.spec.session}" if record.spec else "", record)
