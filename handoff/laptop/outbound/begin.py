"""`handoff start`: check what can be checked here, record the handoff, and leave it to a worker."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import installer, other_homes, registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import releases
from handoff.core.errors import Failure, Notice
from handoff.core.groups import Group
from handoff.core.records import DEFAULT_PROMPT, Handoff, HandoffSpec, require_prompt
from handoff.core.session import Session
from handoff.core.states import GOING_OUT, OVER, Phase
from handoff.core.text import one_line, some
from handoff.laptop.handoffs import workers
from handoff.laptop.sessions import caller, discovery, layout
from handoff.link.dial import Dial
from handoff.store import fences, settings, workstations
from handoff.store.fences import FenceKind
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, retry
from handoff.system.processes import Process

_LOADING_SECONDS = 4


def _new_id() -> str:
    """No letter that reads like a digit, and none first that a shell or a spreadsheet would take for a number."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    alphabets = [letters] + [f"{letters}23456789"] * 5
    return "".join(alphabet[byte % len(alphabet)] for alphabet, byte in zip(alphabets, os.urandom(6), strict=True))


@dataclass
class StartOptions:
    to: str | None
    prompt: str | None = None
    group: str | None = None
    now: bool = False
    without: list[str] = field(default_factory=list)
    unwatched: bool = False
    new: bool = False
    shallow: bool = False
    batch: str = field(default_factory=_new_id)
    # Logins under way, by workstation, for the first worker to take over.
    dials: dict[str, list[Dial]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.prompt is not None:
            require_prompt(self.prompt)
        if self.without:
            caller.require_user("leave a limit behind")

    def workstation(self, session: Session) -> str:
        return workstations.for_folder(self.to, Path(session.cwd)).name


def start_one(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff:
    (handoff,) = journal.begin(_join(journal, session, options) or checked(journal, session, options))
    # Another `start` may have recorded the session in between, for another workstation.
    _require_joinable(handoff, options)
    workers.revive(journal, handoff, options.dials.get(handoff.workstation))
    return handoff


def start_all(
    journal: LaptopJournal, sessions: list[Session], refused: list[Handoff], options: StartOptions
) -> list[Handoff]:
    """All are recorded before any leaves. One that is refused gets a failed handoff, which counts in the verdict."""
    wanted = list(refused)
    for session in sessions:
        try:
            wanted.append(_join(journal, session, options) or checked(journal, session, options))
        except Failure as failure:
            wanted.append(_refused(session, options, failure))
    found = list({handoff.id: handoff for handoff in journal.begin(*wanted)}.values())
    for handoff in found:
        workers.revive(journal, handoff, options.dials.get(handoff.workstation))
    return found


def unseen(options: StartOptions) -> list[Handoff]:
    """Return a failed handoff for each agent that shows no session to move, yet whose work the lid would stop."""
    found = _unseen_processes()
    if found:
        # One that has only just started may be about to show its session.
        retry.until(lambda: not _unseen_processes(), _LOADING_SECONDS, 0.5)
        found = _unseen_processes()
    refused = []
    for process, (agent, failure) in found.items():
        stand_in = Session(agent.name, f"pid-{process.pid}", f"{agent.label}, pid {process.pid}", process.cwd(), 0)
        refused.append(_refused(stand_in, options, failure))
    return refused


def _unseen_processes() -> dict[Process, tuple[Agent, Failure]]:
    agents = registry.agents() + other_homes.others()
    found: dict[Process, tuple[Agent, Failure]] = {}
    for agent, process in other_homes.without_history(agents):
        message = f"{agent.label} (pid {process.pid}) is at work on a session that it has not saved, which cannot move."
        found[process] = agent, Failure("unknown_session", message, "Let it finish or quit it, then try again.")
    for agent in agents:
        for process in agent.bridge.unseen():
            own = registry.agent(agent.name, agent.program.home_of(process))
            found.setdefault(process, (own, _unfenceable(own, [process])))
    return found


def _refused(session: Session, options: StartOptions, failure: Failure) -> Handoff:
    handoff = _record(session, options, layout.Layout([], session.cwd, "", Group("", "")))
    return replace(handoff, phase=Phase.ENDED, error=failure.notice, rested=time.time())


def _join(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff | None:
    # A copy that was made while the session was away has its work there already.
    fence = fences.read(session.agent, session.id)
    copied = []
    if fence and fence.kind is FenceKind.INHERITED and journal.has(fence.handoff):
        copied.append(journal.get(fence.handoff))
    for other in journal.of_session(session.agent, session.id) + copied:
        if other.phase in (*OVER, Phase.STANDBY):
            continue
        _require_joinable(other, options)
        with journal.edit(other.id) as handoff:
            handoff.interrupt |= options.now
            handoff.shallow |= options.shallow
            handoff.batch = options.batch
            handoff.warnings = [each for each in handoff.warnings if each.code != "prompt_dropped"]
            if options.prompt not in (None, handoff.prompt):
                message = f"The session had already left as {handoff.id}, so your --prompt was not given to it."
                handoff.warnings.append(
                    Notice("prompt_dropped", message, f"Give it with `handoff send {handoff.id} TEXT`.")
                )
        return handoff
    return None


def _require_joinable(other: Handoff, options: StartOptions) -> None:
    going_out = other.phase in (*GOING_OUT, Phase.RUNNING)
    if options.to not in (None, other.workstation) or not going_out:
        message = f"The session is in handoff {other.id}, with {other.workstation}."
        raise Failure("session_away", message, f"`handoff status {other.id}` says what is next.")


def checked(journal: LaptopJournal, session: Session, options: StartOptions) -> Handoff:
    if instead := discovery.superseded(session):
        raise Failure("session_superseded", "That session came back under a new id.", instead)
    if any(record.spec and record.spec.session == session.id for record in WorkstationJournal.hosted_here()):
        message = "This session was handed to this machine, and its laptop still answers for it."
        raise Failure("session_away", message, "Run `handoff back` on that laptop.")
    _require_unfenced(journal, session)
    agent, chosen = registry.agent(session.agent, session.environment), settings.load()
    cwd, warnings = _checkout(journal, Path(session.cwd).resolve())
    plan = layout.with_worktrees(layout.of(cwd, chosen, options.group, journal.returned_to(cwd)), agent, session.id)
    roots = [tree.source for tree in plan.worktrees]
    releases.require_sound(agent.program, "this laptop")
    _require_bridge(agent, session, list(map(Path, roots)))
    return replace(
        _record(session, options, plan), warnings=warnings + chosen.misspelt([options.workstation(session)], roots)
    )


def _require_unfenced(journal: LaptopJournal, session: Session) -> None:
    """Refuse a session that is fenced because its parent is away, or by a handoff that the journal lacks."""
    fence = fences.read(session.agent, session.id)
    if fence and fence.is_users_session and (fence.kind is FenceKind.INHERITED or not journal.has(fence.handoff)):
        id = fence.handoff
        raise Failure("session_away", f"The session's work is in handoff {id}.", f"`handoff back {id}` brings it home.")


def _checkout(journal: LaptopJournal, cwd: Path) -> tuple[Path, list[Notice]]:
    """A session that came back beside its checkout leaves from that checkout once its work has been merged."""
    earlier = journal.returned_to(cwd)
    if earlier is None:
        return cwd, []
    from handoff.laptop.inbound import conflicts

    if not (copies := conflicts.unmerged(earlier)):
        return Path(earlier.source_cwd), []
    hint = f"Commit that, merge it with `git pull {copies[0]} HEAD`, then run `handoff back {earlier.id}`."
    if conflicts.was_pulled(earlier):
        message = f"The session has gone on in {copies[0]} since you merged that, so neither checkout has all the work."
        raise Failure("not_merged", message, hint)
    message = f"The session works beside your checkout, in {copies[0]}. That copy travels, without your own edits."
    return cwd, [Notice("not_merged", message, f"`handoff status {earlier.id}` says how to merge the two.")]


def _require_bridge(agent: Agent, session: Session, repos: list[Path]) -> None:
    if not agent.bridge.installed():
        where = dirs.short(agent.bridge.file) + (f" (pid {session.state.pid})" if session.state.pid else "")
        message = f"{agent.label} has no handoff bridge in {where}, so the session could not be fenced."
        raise Failure("bridge_missing", message, f"Run `handoff install`. {agent.bridge.reload_advice}".strip())
    installer.refresh(agent)
    # A process that has only just started may be about to load it.
    loaded = retry.until(lambda: not agent.bridge.unfenceable(session, repos), _LOADING_SECONDS, 0.2)
    if not loaded and (running := agent.bridge.unfenceable(session, repos)):
        raise _unfenceable(agent, running)


def _unfenceable(agent: Agent, running: list[Process]) -> Failure:
    pids = some([str(process.pid) for process in running])
    message = f"{agent.label} is running here without handoff's bridge (pid {pids}), so it cannot be fenced."
    advice = agent.bridge.reload_advice or f"Restart {agent.label} with its hooks on."
    hint = advice if installer.is_installed(agent) else f"Run `handoff install`. {advice}"
    return Failure("bridge_missing", message, hint)


def _record(session: Session, options: StartOptions, plan: layout.Layout) -> Handoff:
    workstation = options.workstation(session)
    chosen = settings.load().at(workstation)
    spec = HandoffSpec(
        id=_new_id(),
        epoch=0,
        agent=session.agent,
        session=session.id,
        title=one_line(session.title, 200),
        group=plan.group,
        worktrees=plan.worktrees,
        cwd_place=plan.cwd_place,
        multiplexer=chosen.multiplexer,
        notify=chosen.notify,
        deadline=chosen.accept_seconds,
        sender=os.uname().nodename,
        shared_login=workstations.choose(workstation).asks,
        continue_after_limit=chosen.continue_after_limit,
    )
    return Handoff(
        spec,
        workstation,
        source_cwd=plan.cwd,
        environment=session.environment,
        prompt=options.prompt or DEFAULT_PROMPT,
        interrupt=options.now,
        announce=options.unwatched,
        batch=options.batch,
        new=options.new,
        shallow=options.shallow or any(chosen.repo(tree.source).shallow for tree in plan.worktrees),
        without=options.without + chosen.without,
        created=time.time(),
    )
