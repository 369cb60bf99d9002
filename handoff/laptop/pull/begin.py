"""Beginning a pull: find the session and the laptop's clone, compare the limits, and leave the rest to a worker."""

from __future__ import annotations

import os
import shlex
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import releases
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff, RemotePaths, Return, Sent
from handoff.core.phases import OVER, Phase
from handoff.core.pull import Limit, OwnSession
from handoff.core.records import HandoffSpec, Worktree, new_id
from handoff.core.text import one_line, some
from handoff.git import limits as git_limits
from handoff.git.run import git, is_checkout, present
from handoff.git.writer import require_safe
from handoff.laptop.handoffs import pending, wake
from handoff.laptop.inbound.begin import begin_return
from handoff.laptop.pull import clones
from handoff.sessions import caller
from handoff.store import waivers, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import machine, versions
from handoff.transfer import limits

# Of the commits that both machines have, the newest few say what need not cross.
_COMMON_COMMITS = 20


@dataclass
class PullOptions:
    """Which session is to come, and how."""

    words: str
    workstation: str | None = None
    into: Path | None = None
    now: bool = False
    without: list[str] = field(default_factory=list)


class LimitsLack(Failure):
    """The session has limits on the workstation that it would not have on the laptop."""

    def __init__(self, lacking: list[Limit], workstation: str) -> None:
        self.by_name = {limit.name: [each for each in lacking if each.name == limit.name] for limit in lacking}
        reasons = "; ".join(
            one_line(f"{name} ({some([limit.description for limit in group], 20)})")
            for name, group in self.by_name.items()
        )
        words = " ".join(f"--without {shlex.quote(name)}" for name in self.by_name)
        message = f"On {workstation} the session has a limit that it would lack on this laptop: {reasons}."
        super().__init__("limit_cannot_hold", message, f"Set the same here, or add `{words}` to `handoff pull`.")


def begin_pull(journal: LaptopJournal, options: PullOptions) -> Handoff:
    """Record the pull and start its worker, or do for an earlier one what a repeated `back` would."""
    if options.without:
        caller.require_user("leave a limit behind")
    versions.require_git(machine.git_version(), "this laptop")
    earlier = _earlier(journal, options)
    if earlier and earlier.phase not in OVER:
        handoff = earlier
    else:
        try:
            (handoff,) = journal.begin(_checked(journal, options))
        except Failure as failure:
            # Only the workstation knows whether it has freed its copy since.
            if earlier is None or failure.notice.code != "session_away":
                raise
            handoff = earlier
    begin_return(journal, handoff.id, options.now)
    return handoff


def _earlier(journal: LaptopJournal, options: PullOptions) -> Handoff | None:
    """Return the last pull of this very session, if it is under way or has brought the session home."""
    pulls = [each for each in journal.all() if each.is_pull and each.phase is not Phase.ENDED]
    pulls = [each for each in pulls if options.workstation in (None, each.workstation)]
    return next((each for each in reversed(pulls) if each.spec.session == options.words), None)


def _checked(journal: LaptopJournal, options: PullOptions) -> Handoff:
    """Return a record for the pull, or refuse it for whatever can be told before the fence."""
    workstation = workstations.for_folder(options.workstation, options.into or Path.cwd(), "--from")
    with wake.reach(workstation) as link:
        pending.settle(journal, link)
        own = link.call(messages.DescribeOwn(options.words))
    _require_safe_names(own)
    agent = registry.agent(own.session.agent)
    agent.program.require()
    releases.require_sound(agent.program, "this laptop")
    if refusal := releases.refusal(agent.name, agent.label, own.version, "the workstation", agent.program.version()):
        raise Failure.of(refusal)
    first, *others = own.repos
    roots = {first.place: clones.named(first, options.into) if options.into else clones.find(first, journal)}
    roots |= {repo.place: clones.find(repo, journal) for repo in others}
    trees = [Worktree(repo.role, str(roots[repo.place]), repo.place, path=repo.path) for repo in own.repos]
    spec = HandoffSpec(
        id=new_id(),
        epoch=0,
        agent=agent.name,
        session=own.session.id,
        title=one_line(own.session.title, 200),
        group=Group("", ""),
        worktrees=trees,
        cwd_place=own.cwd_place,
        sender=os.uname().nodename,
    )
    for root in roots.values():
        git_limits.refuse_home(root)
    _require_limits(agent, own, roots, Path(spec.source_cwd), options, workstation.name)
    handoff = Handoff(spec, workstation.name, spec.source_cwd, agent.program.home_of(None), time.time())
    handoff.phase = Phase.PULLING
    handoff.pulled = own.session
    handoff.remote = RemotePaths(own.session.cwd)
    handoff.sent = Sent(shipment=1)
    handoff.back = Return(interrupt=options.now)
    for repo in own.repos:
        root = roots[repo.place]
        if not is_checkout(root):
            git(Path("/"), "init", "-q", "--", str(root))
        handoff.common_commits[repo.place] = list(present(root, repo.commits))[:_COMMON_COMMITS]
    return handoff


def _require_safe_names(own: OwnSession) -> None:
    """Refuse the names that the workstation has chosen, if one would lead out of its folder here."""
    for name in (own.session.id, own.cwd_place, *(repo.place for repo in own.repos)):
        require_safe(name)


def _require_limits(
    agent: Agent, own: OwnSession, roots: dict[str, Path], cwd: Path, options: PullOptions, workstation: str
) -> None:
    """Refuse a session with a limit that it would lack here, unless the user has waived that."""
    wanted = [
        each
        for each in own.limits
        if not any(
            name in options.without or waivers.has(name, each.digest) for name in (each.name, each.former_name) if name
        )
    ]
    if not wanted:
        return
    # The session may have made its folder, and the clone may be yet to come.
    folder = next(folder for folder in (cwd, *cwd.parents) if folder.is_dir())
    if lacking := limits.lacking(wanted, _limits_here(agent, folder, own.mode, roots)):
        raise LimitsLack(lacking, workstation)


def _limits_here(agent: Agent, cwd: Path, mode: str, roots: dict[str, Path]) -> list[Limit]:
    """List the limits that a session in this mode would have here. The agent is asked about one with no turn yet."""
    id = agent.transfer.create(cwd, "handoff")
    try:
        session = agent.sessions.find(id)
        if session is None:
            return []
        profile = agent.settings.profile(session, list(roots.values()))
        return limits.of(agent, session, replace(profile, mode=mode), roots)
    finally:
        agent.transfer.erase(id)
