"""The workstation's journal, and with it the rules for requests that come late or twice."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from handoff.core import codec
from handoff.core.errors import Failure, Notice, taken_over
from handoff.core.records import HandoffSpec, WorkstationRecord
from handoff.core.states import OWNS, WORKSTATION, Act, Stage
from handoff.store import record_copies
from handoff.store.database import Table
from handoff.system import dirs

_ID = re.compile(r"[a-z0-9]+")


def record_lost(id: str) -> Notice:
    message = f"The workstation has lost its record of handoff {id}, so its work cannot be fetched."
    hint = f"`handoff cancel {id}` stops the agent. Copy the work from {dirs.worktrees(id)} there."
    return Notice("record_lost", message, hint)


def _refusal(record: WorkstationRecord) -> Failure:
    if record.spec is None and dirs.worktrees(record.id).exists():
        return Failure.of(record_lost(record.id))
    if record.error:
        return Failure.of(record.error)
    message = f"The workstation has handoff {record.id} as {record.stage}, and refused a request that does not fit."
    return Failure("out_of_turn", message, "Run `handoff status`, then start again if the handoff is over.")


def _act(record: WorkstationRecord, act: Act) -> None:
    if act not in WORKSTATION[record.stage]:
        raise _refusal(record)
    record.stage = WORKSTATION[record.stage][act]


def _inode_of(path: Path | None) -> int | None:
    try:
        return path.stat().st_ino if path else None
    except FileNotFoundError:
        return None


class WorkstationJournal:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._opened = Table(path, WorkstationRecord)
        self._inode = _inode_of(path)
        if path:
            self._restore_records()

    @property
    def _table(self) -> Table[WorkstationRecord]:
        """The table in the file that is the journal now. A launcher may outlive a damaged one."""
        if (inode := _inode_of(self._path)) not in (None, self._inode):
            self._opened, self._inode = Table(self._path, WorkstationRecord), inode
        return self._opened

    def _restore_records(self) -> None:
        """Take back from their copies the records that this journal lacks, or has only from before the grant."""
        for id in record_copies.ids():
            known = next(iter(self._table.select("id = ?", id)), None)
            if (known and known.prompt and record_copies.exists(id)) or not _ID.fullmatch(id):
                continue
            with self._table.transaction():
                record, copy = self.get(id), record_copies.read(id)
                if copy is None:
                    record_copies.write(record, durable=True)
                elif record.spec is None or (copy.prompt and not record.prompt):
                    # A tombstone stays one.
                    copy.stage = Stage.CLOSED if record.stage is Stage.CLOSED else copy.stage
                    self._put(copy)

    @classmethod
    def open(cls) -> WorkstationJournal:
        return cls(dirs.state() / "workstation.db")

    @classmethod
    def hosted_here(cls) -> list[WorkstationRecord]:
        """The sessions that this machine runs for a laptop."""
        if not (dirs.state() / "workstation.db").exists() and not record_copies.ids():
            return []
        return [record for record in cls.open().all() if record.stage in OWNS]

    def wait(self, seconds: float) -> None:
        self._table.wait(seconds)

    def all(self) -> list[WorkstationRecord]:
        return self._table.select()

    def arriving(self) -> bool:
        """Whether a user is waiting for a verdict."""
        condition = (
            "json_extract(data, '$.stage') NOT IN (?, ?, ?) AND NOT coalesce(json_extract(data, '$.visit.standby'), 0)"
        )
        return bool(self._table.select(condition, Stage.ACCEPTED, Stage.PAUSED, Stage.CLOSED))

    def of_session(self, agent: str, session: str) -> list[WorkstationRecord]:
        return self._table.select("session = ?", f"{agent}/{session}")

    def get(self, id: str) -> WorkstationRecord:
        if not _ID.fullmatch(id):
            raise Failure("unknown_handoff", f"{id!r} is not a handoff's id.", "`handoff status` lists them.")
        return next(iter(self._table.select("id = ?", id)), WorkstationRecord(id))

    def spec(self, id: str) -> HandoffSpec:
        record = self.get(id)
        if record.spec is None:
            raise _refusal(record)
        return record.spec

    @contextmanager
    def edit(self, id: str) -> Iterator[WorkstationRecord]:
        with self._table.transaction():
            record = self.get(id)
            stage, before = record.stage, codec.dump(record)
            yield record
            # The copy goes first, so that it is never behind: it must not let a prompt be sent again.
            if self._path and codec.dump(record) != before:
                record_copies.write(record, durable=record.stage is not stage)
            self._put(record)

    def _put(self, record: WorkstationRecord) -> None:
        self._table.put(record.id, f"{record.spec.agent}/{record.spec.session}" if record.spec else "", record)

    def require_claim(self, id: str, claim: str) -> None:
        record = self.get(id)
        if claim != record.claim:
            raise Failure.of(taken_over(id, record.claimed_by))

    def admit(self, spec: HandoffSpec) -> WorkstationRecord:
        with self.edit(spec.id) as record:
            _act(record, Act.ADMIT)
            record.spec = record.spec or spec
            self._require_latest(spec)
        return record

    def _require_latest(self, spec: HandoffSpec) -> None:
        for other in self.of_session(spec.agent, spec.session):
            newer = other.spec is not None and other.spec.epoch > spec.epoch
            if other.id != spec.id and (other.stage in OWNS or (newer and other.stage is not Stage.CLOSED)):
                message = f"The workstation already has this session, as handoff {other.id}."
                hint = f"Run `handoff back {other.id}` or `handoff cancel {other.id}` on the laptop that sent it."
                raise Failure("session_away", message, hint)

    def renew(self, spec: HandoffSpec) -> WorkstationRecord:
        """A late request cannot put one that has begun to leave on standby again."""
        with self.edit(spec.id) as record:
            if record.spec is None or record.stage is not Stage.RECEIVING or record.imported:
                raise _refusal(record)
            if record.spec.standby:
                record.ready &= record.spec.profile.settled() == spec.profile.settled()
                # The group is that of the pane, and changes only when the pane is moved.
                record.spec = replace(spec, group=record.spec.group)
                record.renewed = time.time()
        return record

    def begin_writing(self, id: str, shipment: int) -> None:
        with self.edit(id) as record:
            if shipment < record.writing:
                raise _refusal(record)
            _act(record, Act.WRITE)
            record.writing = shipment

    def finish_writing(self, id: str, shipment: int, final: bool) -> None:
        with self.edit(id) as record:
            if shipment != record.writing:
                raise _refusal(record)
            _act(record, Act.VERIFY if final else Act.WRITE)
            record.unpacked = shipment

    def grant(self, id: str, shipment: int, prompt: str) -> None:
        with self.edit(id) as record:
            if record.spec is None or shipment != record.unpacked:
                raise _refusal(record)
            _act(record, Act.GRANT)
            self._require_latest(record.spec)
            record.prompt = prompt

    def advance(self, id: str, act: Act) -> bool:
        """For the launcher's own moves. LAUNCH is true once in a handoff's life."""
        with self.edit(id) as record:
            allowed = act in WORKSTATION[record.stage]
            if allowed:
                _act(record, act)
        return allowed

    def pause(self, id: str, attempt: int) -> None:
        with self.edit(id) as record:
            if attempt <= record.resumed or attempt < record.paused:
                raise _refusal(record)
            _act(record, Act.PAUSE)
            record.paused = attempt

    def resume(self, id: str, attempt: int) -> None:
        with self.edit(id) as record:
            record.resumed = max(record.resumed, attempt)
            if attempt >= record.paused and Act.RESUME in WORKSTATION[record.stage]:
                _act(record, Act.RESUME)

    def revoke(self, id: str, error: Notice | None = None) -> WorkstationRecord:
        with self.edit(id) as record:
            if record.stage is not Stage.CLOSED:
                record.error = error
            _act(record, Act.REVOKE)
        return record
