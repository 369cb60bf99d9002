"""One handoff's belongings on the workstation: its record, folders, locks, agent and sessions."""

from __future__ import annotations

import hashlib
import re
import shutil
import time
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import MAY_RUN, Stage
from handoff.core.records import HandoffSpec
from handoff.core.session import WORKTREES, Profile, SessionState
from handoff.core.workstation_record import Moment, WorkstationRecord
from handoff.git import apply, plain
from handoff.git.checkout import outline, restore
from handoff.git.run import private_git_dir
from handoff.git.snapshot import Repo
from handoff.mux import registry as multiplexers
from handoff.mux.base import Multiplexer
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files
from handoff.system.birth import birth
from handoff.system.clock import Clock
from handoff.workstation.session.overlay import Overlay, free_blobs

# What the bridge says when it refuses this machine's copy of a session.
GOING_BACK = "This work is on its way back to the laptop."
HAS_LEFT = "This work has left the workstation."
_NOT_GRANTED = "The laptop has this session. `handoff start` there sends it here again."
_SHIPMENT_FOLDER = re.compile(rf"{messages.OUT}|{messages.OLDER}|(back|preview)-\d+")


class HostedPane:
    """A handoff's pane, as its agent's adapter sees it."""

    def __init__(self, multiplexer: Multiplexer, tag: str) -> None:
        self._multiplexer = multiplexer
        self._tag = tag

    def screen(self) -> str:
        """Return the text that the pane shows."""
        return self._multiplexer.screen(self._tag)

    def press(self, key: str) -> None:
        """Press one key in the pane."""
        self._multiplexer.press(self._tag, key)

    def paste(self, text: str) -> None:
        """Paste text into the pane."""
        self._multiplexer.paste(self._tag, text)


class HostedHandoff:
    """A handoff on this machine. Its record is read afresh each time, since other processes change it."""

    def __init__(self, journal: WorkstationJournal, id: str, clock: Clock = time) -> None:
        self.journal = journal
        self.clock = clock
        # The journal refuses a malformed id, before it becomes part of a path.
        self.id = journal.get(id).id
        self._digests: dict[tuple[str, str, str], str] = {}

    # The record

    def record(self) -> WorkstationRecord:
        """Return the record as the journal has it now."""
        return self.journal.get(self.id)

    def spec(self) -> HandoffSpec:
        """Return the spec, or refuse a handoff that was never admitted."""
        return self.journal.spec(self.id)

    def profile(self) -> Profile:
        """Return the session's model, mode and rules, with this machine's paths."""
        return self.spec().profile.with_paths({WORKTREES: dirs.short(self.root)})

    def require_running_here(self) -> None:
        """Refuse to steer a session that has not arrived yet, or is leaving."""
        stage = self.record().stage
        if stage is not Stage.ACCEPTED:
            how = {Stage.PAUSED: "is on its way back", Stage.CLOSED: "is over"}.get(stage, "has not arrived yet")
            raise Failure("not_away", f"Handoff {self.id} {how}.", "`handoff status` on its laptop says where it is.")

    def note(self, text: str) -> None:
        """Add a line of handoff's own to what `handoff log` shows."""
        self.journal.add_note(self.id, text)

    # The files

    @property
    def folder(self) -> Path:
        """The folder of its locks, logs, shipments and overlay."""
        return dirs.hosted(self.id)

    @property
    def root(self) -> Path:
        """The folder of its worktrees."""
        return dirs.worktrees(self.id)

    @cached_property
    def cwd(self) -> Path:
        """The session's folder."""
        return self.root / self.spec().cwd_place

    @property
    def overlay(self) -> Overlay:
        """The session's set-up."""
        return Overlay(self.folder, self.root)

    def shipments(self, name: str = messages.OUT) -> ShipmentFolder:
        """Return one of its folders of shipments: by default, that of what the laptop has sent."""
        if not _SHIPMENT_FOLDER.fullmatch(name):
            raise Failure("unsafe_path", f"{name!r} is no folder of shipments.", "Try again.")
        return ShipmentFolder(self.folder / name)

    def sent(self) -> Shipment:
        """Return the manifest of the last shipment that was written to the worktrees, with the files given since."""
        return self.shipments().with_given(self.record().arrival.unpacked)

    def digest_of_sent(self, place: str, names: str) -> str:
        """Return a digest of a checkout's files whose names match a pattern, as they last arrived."""
        sent = self.sent()
        # Listing a large tree takes a while, and the last shipment seldom changes it.
        key = (place, names, sent.digests[place])
        if key not in self._digests:
            checkout = sent.repos[place]
            listing = restore(checkout, Repo(self.root / place).tree(checkout["head"])).files
            wanted = re.compile(names)
            rows = sorted(row for row in listing.items() if wanted.fullmatch(row[0]))
            self._digests[key] = hashlib.sha256(ascii(rows).encode()).hexdigest()
        return self._digests[key]

    def restore_private_git_dirs(self) -> None:
        """Give each plain folder its git directory again, if the session has deleted that. It held no work."""
        sent = self.sent()
        for place in sent.plain:
            folder = self.root / place
            if folder.is_dir() and folder.resolve() == folder and private_git_dir(folder) is None:
                plain.create_for_copy(self.root, place)
                apply.configure(Repo(folder), outline(sent.repos[place]))

    def has_work(self) -> bool:
        """Return whether the session has arrived, and its worktrees have not been freed since."""
        return Moment.ARRIVED in self.record().history.marks and self.root.exists()

    def arrival_time(self) -> float:
        """Return when the history arrived."""
        return (self.folder / "history").stat().st_mtime

    def moved_out_history(self, session: str) -> Path:
        """Return where a session's history goes once the handoff is over."""
        return self.folder / ("shelf" if session == self.spec().session else f"shelf-{session}")

    def discard(self) -> None:
        """Delete the files of a standby, which are only copies."""
        if self.root.exists():
            free_blobs(self.journal)
        for folder in (self.root, self.folder):
            shutil.rmtree(folder, ignore_errors=True)

    def lock(self, name: str) -> AbstractContextManager[int]:
        """Return one of its locks. An endpoint whose link died may still be at work beside a new one.

        "welcome" guards the admission, "files" worktrees and history, "overlay" the set-up, "pane" the making of the
        launcher, "spawn" the start of a process, "answer" the open question, and "origins" the fetch of old commits.
        """
        return files.locked(self.folder / f"{name}.lock")

    # The agent and its sessions

    @cached_property
    def agent(self) -> Agent:
        """The session's agent, with what it keeps apart from the user's in this handoff's folder."""
        return registry.agent(self.spec().agent, hosted=self.folder)

    @cached_property
    def multiplexer(self) -> Multiplexer:
        """The multiplexer that has its pane."""
        return multiplexers.named(self.record().multiplexer)

    @cached_property
    def pane(self) -> HostedPane:
        """Its pane."""
        return HostedPane(self.multiplexer, self.id)

    def launcher_runs(self) -> bool:
        """Return whether its launcher runs."""
        return files.claimed(self.folder / "launcher.lock")

    def agent_runs(self) -> bool:
        """Return whether the agent that the launcher started runs."""
        started = self.record().pane.processes
        return self.launcher_runs() and bool(started) and all(birth(int(pid)) == born for pid, born in started.items())

    def companions(self) -> list[str]:
        """List the other sessions that were begun in the worktrees, as after /bg, /fork or /clear."""
        record = self.record()
        known = record.history.companions
        if record.history.moved_out or not record.was_granted:
            return known
        session = self.spec().session
        candidates = dict.fromkeys(self._begun_inside(session) + self.agent.history.other_sessions(session))
        return known + [id for id in candidates if id not in (session, *known) and self._is_companion(id)]

    def _begun_inside(self, session: str) -> list[str]:
        """List the sessions that a bridge has seen begin in the worktrees."""
        records = presence.records(self.agent.name)
        inside = [seen for seen in records if Path(seen.get("cwd") or "/").is_relative_to(self.root)]
        ids = {session, *(seen["session"] for seen in inside)}
        # An agent may make a copy first, and then resume that.
        return [seen["session"] for seen in inside if not seen.get("resumed") or seen.get("origin", [""])[0] in ids]

    def _is_companion(self, id: str) -> bool:
        """Return whether this is a real session of its own, and no other handoff's."""
        fence = fences.read(self.agent.name, id)
        # A kill may have left a throwaway session behind.
        if (fence and fence.kind is FenceKind.REHEARSAL) or not self.agent.history.mark(id):
            return False
        session = self.agent.sessions.find(id)
        return session is not None and session.id == id and not self.journal.of_session(self.agent.name, id)

    def sessions(self) -> list[str]:
        """List the session that was handed off, and then its companions."""
        return [self.spec().session, *self.companions()]

    def current(self) -> str:
        """Return the one of its sessions that the work goes on in."""
        ids = self.sessions()
        record = self.record()
        if len(ids) == 1:
            return ids[0]
        if record.stage is not Stage.ACCEPTED and record.history.current:
            return record.history.current
        found = (self.agent.sessions.find(id) for id in ids if not self.agent.history.successor(id))
        sessions = [session for session in found if session]
        return max(sessions, key=lambda session: (session.state.live, session.updated)).id if sessions else ids[0]

    def mark_of_arrival(self, session: str) -> int:
        """Return where this session's history ended when it arrived. A companion's had not begun."""
        return self.record().history.marks.get(Moment.ARRIVED, 0) if session == self.spec().session else 0

    def state(self) -> SessionState:
        """Return what its sessions are doing, as one state."""
        return presence.most_telling([self.agent.sessions.state(id) for id in self.sessions()])

    def sync_fence(self) -> None:
        """Fence the copy here unless one of the session's handoffs lets it run. A late request cannot undo that."""
        spec = self.spec()
        with files.locked(dirs.state() / "fence.lock"):
            own = self.record()
            if own.stage in MAY_RUN:
                for companion in own.history.companions:
                    board.lift(spec.agent, companion, self.id)
            records = self.journal.of_session(spec.agent, spec.session)
            if any(record.stage in MAY_RUN for record in records):
                board.lift(spec.agent, spec.session)
            elif any(record.stage is Stage.PAUSED for record in records):
                fences.put(spec.agent, spec.session, Fence(FenceKind.COPY, self.id, GOING_BACK))
            elif any(record.history.is_with_agent for record in records):
                fences.put(spec.agent, spec.session, Fence(FenceKind.COPY, self.id, _NOT_GRANTED))
