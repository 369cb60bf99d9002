"""Beginning the way out: check what can be checked here, record the handoff, and leave it to a worker."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import releases
from handoff.core.errors import Failure, Notice
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff, StartRequest
from handoff.core.phases import GOING_OUT, OVER, Phase
from handoff.core.records import DEFAULT_PROMPT, HandoffSpec, new_id, require_prompt
from handoff.core.session import Session
from handoff.core.text import one_line
from handoff.git.run import top_level
from handoff.laptop.handoffs import workers
from handoff.laptop.inbound import conflicts
from handoff.laptop.outbound import confirmation, installers
from handoff.laptop.outbound.first_questions import Questions
from handoff.sessions import bridge_check, caller, discovery, further_folders, layout
from handoff.store import fences, settings, waivers, workstations
from handoff.store.fences import FenceKind
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, machine, versions


@dataclass
class StartOptions:
    """How the sessions of one command are to leave."""

    # The workstation's name. None stands for each session's default.
    to: str | None
    prompt: str | None = None
    group: str | None = None
    # Whether a running tool is interrupted.
    now: bool = False
    without: list[str] = field(default_factory=list)
    # Whether the command returns before the verdict.
    unwatched: bool = False
    # Whether the session was made by `handoff new`.
    new: bool = False
    shallow: bool = False
    # The further folders that travel.
    folders: list[Path] = field(default_factory=list)
    # Whether no command of the user's has asked for it, as with an automatic standby.
    in_background: bool = False
    # None if there is no user to ask.
    questions: Questions | None = None
    batch: str = field(default_factory=new_id)

    def __post_init__(self) -> None:
        if self.prompt is not None:
            require_prompt(self.prompt)
        if self.without:
            caller.require_user("leave a limit behind")

    def workstation(self, session: Session) -> str:
        """Return the name of the workstation that this session goes to."""
        return workstations.for_folder(self.to, Path(session.cwd)).name


def start_one(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff:
    """Begin a session's handoff, or join the one that is under way."""
    (handoff,) = record(journal, [_join(journal, session, options) or checked_handoff(journal, session, options)])
    # Another `start` may have recorded the session in between, for another workstation.
    _require_joinable(handoff, options)
    workers.ensure_worker(journal, handoff)
    return handoff


def start_all(
    journal: LaptopJournal, sessions: list[Session], failed: list[Handoff], options: StartOptions
) -> list[Handoff]:
    """Begin the handoffs of several sessions. All are recorded before any leaves.

    A session that is refused gets a failed handoff, like those in `failed`, so that it counts in the verdict.
    """
    wanted = list(failed)
    for session in sessions:
        try:
            wanted.append(_join(journal, session, options) or checked_handoff(journal, session, options))
        except Failure as failure:
            wanted.append(refused(session, options, failure))
    # A fork and its origin may have joined the same handoff.
    handoffs = list({handoff.id: handoff for handoff in record(journal, wanted)}.values())
    for handoff in handoffs:
        workers.ensure_worker(journal, handoff)
    return handoffs


def record(journal: LaptopJournal, wanted: list[Handoff]) -> list[Handoff]:
    """Record handoffs, once the user has given any second factor. From then on any command may start their workers."""
    for name in {handoff.workstation for handoff in wanted if handoff.phase not in OVER}:
        workers.log_in(workstations.choose(name))
    return journal.begin(*wanted)


def refuse_unseen(options: StartOptions) -> list[Handoff]:
    """Return a failed handoff for each agent process with no session to move. Closing the laptop would stop it."""
    found = []
    for process, (agent, failure) in bridge_check.unseen_processes().items():
        stand_in = Session(agent.name, f"pid-{process.pid}", f"{agent.label}, pid {process.pid}", process.cwd(), 0)
        found.append(refused(stand_in, options, failure))
    return found


def refused(session: Session, options: StartOptions, failure: Failure) -> Handoff:
    """Return a handoff, not yet recorded, that has failed in this way before it began."""
    handoff = _new_handoff(session, options, layout.Layout([], session.cwd, "", Group("", "")))
    return replace(handoff, phase=Phase.ENDED, error=failure.notice, at_rest_since=time.time())


def _join(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff | None:
    """Return the handoff that the session is in already, with these options added, or None if it is in none."""
    handoffs = journal.of_session(session.agent, session.id)
    # A fork that was made while the session was away has its work there already.
    fence = fences.read(session.agent, session.id)
    if fence and fence.kind is FenceKind.INHERITED and journal.has(fence.handoff):
        handoffs.append(journal.get(fence.handoff))
    for other in handoffs:
        if other.phase not in (*OVER, Phase.STANDBY):
            _require_joinable(other, options)
            return journal.join(other.id, options.batch, options.prompt, interrupt=options.now, shallow=options.shallow)
    return None


def _require_joinable(other: Handoff, options: StartOptions) -> None:
    is_going_out = other.phase in (*GOING_OUT, Phase.RUNNING)
    if options.to not in (None, other.workstation) or not is_going_out:
        message = f"The session is in handoff {other.id}, with {other.workstation}."
        raise Failure("session_away", message, f"`handoff status {other.id}` says what is next.")
    sources = [Path(tree.source) for tree in other.spec.worktrees]
    for folder in options.folders:
        root = top_level(folder)
        if root not in sources and (root or not any(map(folder.is_relative_to, sources))):
            message = f"The session is in handoff {other.id} already, without {folder}."
            raise Failure("session_away", message, f"Run `handoff back {other.id}`, then this command again.")


def checked_handoff(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff:
    """Return a handoff for the session, not yet recorded, or refuse it for what the laptop alone can tell."""
    _require_own(journal, session)
    versions.require_git(machine.git_version(), "this laptop")
    agent = registry.agent(session.agent, session.environment)
    chosen = settings.load()
    releases.require_sound(agent.program, "this laptop")
    placed, warnings = layout_of(journal, agent, session, options)
    if options.in_background:
        placed = confirmation.only_confirmed(placed)
    roots = [tree.source for tree in placed.worktrees]
    bridge_check.require_bridge(agent, session, list(map(Path, roots)))
    handoff = _new_handoff(session, options, with_answers(placed, session, options))
    handoff.warnings = warnings + chosen.misspelt([handoff.workstation], roots)
    if not options.in_background:
        confirmation.record(placed)
    return handoff


def layout_of(
    journal: LaptopJournal, agent: Agent, session: Session, options: StartOptions
) -> tuple[layout.Layout, list[Notice]]:
    """Return what travels with the session, and warnings about its folder."""
    chosen = settings.load()
    cwd, warnings = _folder_to_leave_from(journal, Path(session.cwd).resolve())
    earlier = journal.returned_to(cwd)
    without = options.without + chosen.at(options.workstation(session)).without
    folders = list(options.folders)
    # What the user has said of folders holds from `prepare` to `start`, and `--with` also for the next trip.
    for last in [each for each in journal.of_session(session.agent, session.id) if each.phase is not Phase.ENDED][-1:]:
        without += last.request.without if last.phase is Phase.STANDBY else []
        named = [Path(tree.source) for tree in last.spec.worktrees if tree.named and not earlier]
        folders += [folder for folder in named if folder.is_dir() and further_folders.item_name(folder) not in without]
    wishes = layout.Wishes(options.group, folders, without, options.prompt or "")
    return layout.of_session(agent, session, cwd, chosen, wishes, earlier), warnings


def with_answers(placed: layout.Layout, session: Session, options: StartOptions) -> layout.Layout:
    """Ask a first handoff's questions if there is a user to ask, and return the layout with the commands they chose."""
    workstation = options.workstation(session)
    # A copy in `returned/` has the `setup` that it first left with.
    if Path(placed.cwd).is_relative_to(dirs.returned("")):
        return placed
    if options.questions:
        options.questions.put(session.agent, workstation, placed.worktrees)
    return replace(placed, worktrees=[installers.with_chosen(tree, workstation) for tree in placed.worktrees])


def _require_own(journal: LaptopJournal, session: Session) -> None:
    """Refuse a session that this machine may not run, although the journal has no open handoff of it."""
    if instead := discovery.superseded(session):
        raise Failure("session_superseded", "That session came back under a new id.", instead)
    if any(record.spec and record.spec.session == session.id for record in WorkstationJournal.hosted_here()):
        message = "This session was handed to this machine, and its laptop still answers for it."
        raise Failure("session_away", message, "Run `handoff back` on that laptop.")
    # Its parent may be away, or the journal may have lost its handoff.
    fence = fences.read(session.agent, session.id)
    if fence and fence.is_users_session and (fence.kind is FenceKind.INHERITED or not journal.has(fence.handoff)):
        id = fence.handoff
        raise Failure("session_away", f"The session's work is in handoff {id}.", f"`handoff back {id}` brings it home.")


def _folder_to_leave_from(journal: LaptopJournal, cwd: Path) -> tuple[Path, list[Notice]]:
    """Return the session's folder, and warnings about it.

    A session that came back beside its checkout leaves from that checkout once its work has been merged.
    """
    earlier = journal.returned_to(cwd)
    if earlier is None:
        return cwd, []
    copies = conflicts.unmerged(earlier)
    if not copies:
        return Path(earlier.source_cwd), []
    if conflicts.was_pulled(earlier):
        message = f"The session has gone on in {copies[0]} since you merged that, so neither checkout has all the work."
        hint = f"Commit that, merge it with `git pull {copies[0]} HEAD`, then run `handoff back {earlier.id}`."
        raise Failure("not_merged", message, hint)
    message = f"The session works beside your checkout, in {copies[0]}. That copy travels, without your own edits."
    return cwd, [Notice("not_merged", message, f"`handoff status {earlier.id}` says how to merge the two.")]


def _new_handoff(session: Session, options: StartOptions, placed: layout.Layout) -> Handoff:
    workstation = options.workstation(session)
    chosen = settings.load().at(workstation)
    spec = HandoffSpec(
        id=new_id(),
        # The journal sets the epoch when it records the handoff.
        epoch=0,
        agent=session.agent,
        session=session.id,
        title=one_line(session.title, 200),
        group=placed.group,
        worktrees=placed.worktrees,
        cwd_place=placed.cwd_place,
        multiplexer=chosen.multiplexer,
        notify=chosen.notify,
        accept_seconds=chosen.accept_seconds,
        sender=os.uname().nodename,
        shared_login=workstations.choose(workstation).asks,
        continue_after_limit=chosen.continue_after_limit,
        keep_awake=chosen.keep_awake,
        stops_at=chosen.stops_at,
        never_sleeps=waivers.never_sleeps(workstation),
    )
    request = StartRequest(
        prompt=options.prompt or DEFAULT_PROMPT,
        interrupt=options.now,
        announce=options.unwatched,
        batch=options.batch,
        new=options.new,
        shallow=options.shallow,
        without=options.without + chosen.without,
    )
    return Handoff(spec, workstation, placed.cwd, session.environment, time.time(), session.host, request=request)
