"""One handoff's belongings on the workstation."""

from __future__ import annotations

import re
import shutil
import time
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.core.conversation import LogEntry, LogKind
from handoff.core.errors import Failure, Notice
from handoff.core.records import HandoffSpec, WorkstationRecord
from handoff.core.session import WORKTREES, Profile, SessionState
from handoff.core.states import MAY_RUN, Stage
from handoff.mux import registry as multiplexers
from handoff.mux.base import Multiplexer
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files
from handoff.system.birth import birth
from handoff.workstation.session.overlay import Overlay, blobs

if TYPE_CHECKING:
    from handoff.shipment.folder import Shipment

GOING_BACK = "This work is on its way back to the laptop."
HAS_LEFT = "This work has left the workstation."


class HostedPane:
    """A handoff's pane, as its agent's adapter sees it."""

    def __init__(self, multiplexer: Multiplexer, tag: str) -> None:
        self._multiplexer, self._tag = multiplexer, tag

    def screen(self) -> str:
        return self._multiplexer.screen(self._tag)

    def press(self, key: str) -> None:
        self._multiplexer.press(self._tag, key)

    def paste(self, text: str) -> None:
        self._multiplexer.paste(self._tag, text)


class HostedHandoff:
    def __init__(self, journal: WorkstationJournal, id: str) -> None:
        self.journal, self.id = journal, journal.get(id).id
        self._digests: dict[tuple[str, str, str], str] = {}

    @property
    def folder(self) -> Path:
        return dirs.hosted(self.id)

    @property
    def root(self) -> Path:
        return dirs.worktrees(self.id)

    @property
    def overlay(self) -> Overlay:
        return Overlay(self.folder, self.root)

    def record(self) -> WorkstationRecord:
        return self.journal.get(self.id)

    def spec(self) -> HandoffSpec:
        return self.journal.spec(self.id)

    def profile(self) -> Profile:
        return self.spec().profile.with_paths({WORKTREES: dirs.short(self.root)})

    def companions(self) -> list[str]:
        """Other sessions that were begun in the worktrees: the work under a new id, as after /bg, /fork or /clear."""
        record, session = self.record(), self.spec().session
        if record.shelved or not record.prompt:
            return record.companions
        inside = [r for r in presence.records(self.agent.name) if Path(r.get("cwd") or "/").is_relative_to(self.root)]
        ids = {session, *(seen["session"] for seen in inside)}
        # An agent may make a copy first, and then resume that.
        begun = [seen["session"] for seen in inside if not seen.get("resumed") or seen.get("origin", [""])[0] in ids]
        new = [
            id
            for id in dict.fromkeys(begun + self.agent.history.other_sessions(session))
            if id not in (session, *record.companions) and not self._is_rehearsal(id)
        ]
        found = [
            id for id in new if self.agent.history.mark(id) and (own := self.agent.sessions.find(id)) and own.id == id
        ]
        return record.companions + [id for id in found if not self.journal.of_session(self.agent.name, id)]

    def _is_rehearsal(self, session: str) -> bool:
        """A runner's throwaway session, which a kill has left behind."""
        fence = fences.read(self.agent.name, session)
        return fence is not None and fence.kind is FenceKind.REHEARSAL

    def sessions(self) -> list[str]:
        return [self.spec().session, *self.companions()]

    def current(self) -> str:
        """The one of them that the work goes on in."""
        sessions, record = self.sessions(), self.record()
        if len(sessions) == 1:
            return sessions[0]
        if record.stage is not Stage.ACCEPTED and record.current:
            return record.current
        found = [
            each for id in sessions if not self.agent.history.successor(id) and (each := self.agent.sessions.find(id))
        ]
        return max(found, key=lambda each: (each.state.live, each.updated)).id if found else sessions[0]

    def mark_of_arrival(self, session: str) -> int:
        return self.record().marks.get("arrived", 0) if session == self.spec().session else 0

    def state(self) -> SessionState:
        return presence.most_telling([self.agent.sessions.state(id) for id in self.sessions()])

    @cached_property
    def cwd(self) -> Path:
        return self.root / self.spec().cwd_place

    @cached_property
    def agent(self) -> Agent:
        return registry.agent(self.spec().agent, hosted=self.folder)

    @cached_property
    def pane(self) -> HostedPane:
        return HostedPane(multiplexers.named(self.record().multiplexer), self.id)

    def sent(self) -> Shipment:
        """The last that was unpacked."""
        # A launcher has no use for it on its way to the verdict.
        from handoff.shipment.folder import ShipmentFolder

        return ShipmentFolder(self.folder / "out").shipment(self.record().unpacked)

    def digest_of_sent(self, place: str, names: str) -> str:
        """Of the files whose names match that pattern, as they last arrived."""
        import hashlib

        from handoff.git.checkout import restore
        from handoff.git.snapshot import Repo

        sent = self.sent()
        # Listing a large tree takes a while, and the last shipment seldom changes it.
        if (key := (place, names, sent.digests[place])) not in self._digests:
            short, wanted = sent.repos[place], re.compile(names)
            listing = restore(short, Repo(self.root / place).tree(short["head"])).files
            rows = sorted(row for row in listing.items() if wanted.fullmatch(row[0]))
            self._digests[key] = hashlib.sha256(ascii(rows).encode()).hexdigest()
        return self._digests[key]

    def discard(self) -> None:
        """A standby holds only copies."""
        if self.root.exists() and all(record.stage is Stage.CLOSED for record in self.journal.all()):
            shutil.rmtree(blobs(), ignore_errors=True)
        for folder in (self.root, self.folder):
            shutil.rmtree(folder, ignore_errors=True)

    def arrival_time(self) -> float:
        return (self.folder / "history").stat().st_mtime

    def require_running_here(self) -> None:
        """For what steers the session."""
        if (stage := self.record().stage) is not Stage.ACCEPTED:
            how = {Stage.PAUSED: "is on its way back", Stage.CLOSED: "is over"}.get(stage, "has not arrived yet")
            raise Failure("not_away", f"Handoff {self.id} {how}.", "`handoff status` on its laptop says where it is.")

    def note(self, text: str) -> None:
        """For the log."""
        with self.journal.edit(self.id) as record:
            record.notes.append(LogEntry(LogKind.NOTE, text, time.time()))

    def warn(self, *notices: Notice) -> None:
        """Add to the warnings that `status` shows."""
        with self.journal.edit(self.id) as record:
            record.warnings += [notice for notice in notices if notice not in record.warnings]

    def shelf(self, session: str) -> Path:
        """Where a history goes once the handoff is over."""
        return self.folder / ("shelf" if session == self.spec().session else f"shelf-{session}")

    def lock(self, name: str) -> AbstractContextManager[int]:
        """An endpoint whose link died may still be at work beside a new one.

        "welcome" guards the admission, "files" worktrees and history, "overlay" the set-up, "pane" the making of the
        launcher, "spawn" the start of a process, and "answer" the open question.
        """
        return files.locked(self.folder / f"{name}.lock")

    def launcher_runs(self) -> bool:
        return files.claimed(self.folder / "launcher.lock")

    def agent_runs(self) -> bool:
        """The one that the launcher started."""
        started = self.record().processes
        return self.launcher_runs() and bool(started) and all(birth(int(pid)) == born for pid, born in started.items())

    def sync_fence(self) -> None:
        """The copy here is fenced unless one of the session's handoffs lets it run. A late request cannot undo that."""
        spec = self.spec()
        with files.locked(dirs.state() / "fence.lock"):
            if (record := self.record()).stage in MAY_RUN:
                for other in record.companions:
                    board.lift(spec.agent, other, self.id)
            records = self.journal.of_session(spec.agent, spec.session)
            if any(record.stage in MAY_RUN for record in records):
                board.lift(spec.agent, spec.session)
            elif any(each.imported and not each.shelved for each in records) and not any(
                each.stage is Stage.PAUSED for each in records
            ):
                message = "The laptop has this session. `handoff start` there sends it here again."
                fences.put(spec.agent, spec.session, Fence(FenceKind.COPY, self.id, message))
            elif any(record.stage is Stage.PAUSED for record in records):
                fences.put(spec.agent, spec.session, Fence(FenceKind.COPY, self.id, GOING_BACK))
