"""Requests about the workstation's own sessions, which no laptop has sent: listing them, and describing one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import fence_check, releases
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.core.pull import OwnRepo, OwnSession
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.git import config
from handoff.git.run import git, top_level
from handoff.git.snapshot import Repo
from handoff.sessions import bridge_check, discovery, layout
from handoff.store import fences, settings
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, machine, versions
from handoff.transfer import limits

_SEARCHED = 200
# A clone that has none of these is taken for another repo, unless it has the same remote.
_DESCRIBED_COMMITS = 2000


def list_own(journal: WorkstationJournal, request: messages.ListOwn) -> messages.OwnListing:
    """List the newest of this machine's own sessions, and every live one."""
    listed = [session for number, session in enumerate(_own()) if number < request.limit or session.state.live]
    return messages.OwnListing(listed, str(Path.home().resolve()))


def _own() -> list[Session]:
    return [session for session in discovery.recent(_SEARCHED) if _is_own(session)]


def _is_own(session: Session) -> bool:
    fence = fences.read(session.agent, session.id)
    return not Path(session.cwd).is_relative_to(dirs.worktrees("")) and (fence is None or fence.is_users_session)


def describe(journal: WorkstationJournal, request: messages.DescribeOwn) -> OwnSession:
    """Return the session that the user means, or refuse one that could not be fenced or has no repo."""
    session = _choose(journal, request.words)
    agent = registry.agent(session.agent, session.environment)
    session = replace(session, cwd=str(Path(session.cwd).resolve()))
    versions.require_git(machine.git_version(), "the workstation")
    placed = layout_of(agent, session)
    releases.require_sound(agent.program, "the workstation")
    roots = {tree.place: Path(tree.source) for tree in placed.worktrees}
    _require_fenceable(agent, session, list(roots.values()))
    # A linked worktree that travels beside its repo is made anew on the laptop.
    repos = {Repo(Path(tree.source)).common: tree for tree in reversed(placed.worktrees)}
    described = [_describe_repo(tree) for tree in placed.worktrees if tree in repos.values()]
    profile = agent.settings.profile(session, list(roots.values()))
    own_limits = limits.of(agent, session, profile, roots)
    return OwnSession(session, profile.version, profile.mode, described, placed.cwd_place, own_limits)


def _choose(journal: WorkstationJournal, words: str) -> Session:
    _refuse_hosted(journal, words)
    session = discovery.by_id(words) or _only_match(words)
    if fence := fences.read(session.agent, session.id):
        hint = fence.message or "`handoff status` there says why."
        raise Failure("session_away", "That session is fenced on the workstation.", hint)
    if not _is_own(session):
        id = Path(session.cwd).relative_to(dirs.worktrees("")).parts[0]
        raise _is_a_handoffs(id)
    return session


def _only_match(words: str) -> Session:
    matches = discovery.matching(_own(), words)
    if not matches:
        message = f"None of the workstation's own sessions matches {words!r}."
        raise Failure("unknown_session", message, "`handoff sessions --on NAME` lists them.")
    if len(matches) > 1:
        raise discovery.Ambiguous(f"Several sessions match {words!r}", matches, "pull")
    return matches[0]


def _refuse_hosted(journal: WorkstationJournal, words: str) -> None:
    for record in journal.all():
        if record.spec and record.stage is not Stage.CLOSED and words in (record.id, record.spec.session):
            raise _is_a_handoffs(record.id)


def _is_a_handoffs(id: str) -> Failure:
    return Failure("session_away", f"That session belongs to handoff {id}.", f"`handoff back {id}` brings it home.")


def layout_of(agent: Agent, session: Session) -> layout.Layout:
    """Return the checkouts that the session works in."""
    cwd = Path(session.cwd)
    if not cwd.is_dir() or top_level(cwd) is None:
        message = f"The session's folder on the workstation, {dirs.short(cwd)}, is in no git repo."
        raise Failure("not_a_repo", message, "Only a repo's session can be pulled. Run `git init` there.")
    return layout.with_worktrees(layout.around(cwd, settings.load(), None, None), agent, session.id)


def _require_fenceable(agent: Agent, session: Session, roots: list[Path]) -> None:
    try:
        bridge_check.require_bridge(agent, session, roots)
    except Failure as failure:
        hint = "Quit the agent there. If it had begun after `handoff enroll`, run that again."
        raise Failure(failure.notice.code, f"On the workstation: {failure.notice.message}", hint) from None
    if fault := fence_check.fault_of_session(agent, session.id, Path(session.cwd), max_age=0):
        raise fence_check.refusal_on_workstation(agent.label, fault)


def _describe_repo(tree: Worktree) -> OwnRepo:
    root = Path(tree.source)
    return OwnRepo(
        role=tree.role,
        path=tree.source,
        below_home=dirs.below_home(tree.source),
        place=tree.place,
        branch=git(root, "symbolic-ref", "-q", "HEAD", allow=[1]).strip() or None,
        remotes=config.remote_addresses(root),
        commits=git(root, "rev-list", f"-n{_DESCRIBED_COMMITS}", "HEAD", "--", allow=[128]).split(),
    )
