"""Finding the sessions of every agent on the laptop, and the one that a user means."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from handoff.adapters import hosting, other_homes, registry
from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.core.text import one_line, some
from handoff.git.run import top_level
from handoff.store import fences
from handoff.store.fences import FenceKind
from handoff.system import processes

_SEARCHED = 200


class Ambiguous(Failure):
    """The user must choose among several sessions."""

    def __init__(self, message: str, candidates: list[Session], command: str = "start") -> None:
        listed = some([f"{session.id} ({one_line(session.title, 40)})" for session in candidates])
        super().__init__("ambiguous_session", f"{message}: {listed}.", f"Give one of these ids to `handoff {command}`.")
        self.candidates = candidates


def superseded(session: Session) -> str | None:
    """Return what to do instead, if the session came back under another id."""
    fence = fences.read(session.agent, session.id)
    return fence.message if fence and fence.kind is FenceKind.SUPERSEDED else None


def _best_first(sessions: list[Session]) -> list[Session]:
    """Sort live sessions first and then the newest, each id once. Two major versions of an agent may share an id."""
    ordered = sorted(sessions, key=lambda session: (not session.state.live, -session.updated))
    best: dict[str, Session] = {}
    return [session for session in ordered if best.setdefault(session.id, session) is session]


def _with_home(agent: Agent, session: Session) -> Session:
    """Return the session with its host, and every variable that selects its home, so that any shell finds it again."""
    process = processes.find(session.state.pid) if session.state.pid else None
    if process and (home := agent.program.home_of(process)) != agent.program.home_of(None):
        # A bridge's record can lead to a session of another home.
        other = registry.agent(agent.name, home)
        if found := other.sessions.find(session.id):
            agent = other
            session = found
    return hosting.with_host(agent, replace(session, environment=agent.program.home_of(None) | session.environment))


def recent(limit: int) -> list[Session]:
    """Return the newest sessions of our own homes, and the live ones of every home."""
    listed = [_with_home(agent, each) for agent in registry.agents() for each in agent.sessions.recent(limit)]
    listed += [
        _with_home(agent, each)
        for agent in other_homes.others()
        for each in agent.sessions.recent(0)
        if each.state.live
    ]
    found = _best_first([session for session in listed if not superseded(session)])
    return [session for number, session in enumerate(found) if number < limit or session.state.live]


def by_id(id: str) -> Session | None:
    """Return the session with this id, of any agent and in any home."""
    names = [info.name for info in registry.INFOS]
    bridged = _found(id, [name for name in names if presence.open_records(name, [id])])
    # A live one comes first anyway, so the other adapters are not loaded if a bridge has it open.
    live = [session for session in bridged if session.state.live]
    sessions = live or _found(id, names) or _found_in(id, other_homes.others())
    return sessions[0] if sessions else None


def _found(id: str, agents: list[str]) -> list[Session]:
    return _found_in(id, [registry.agent(name) for name in agents])


def _found_in(id: str, agents: list[Agent]) -> list[Session]:
    return _best_first([_with_home(agent, session) for agent in agents if (session := agent.sessions.find(id))])


def calling() -> Session | None:
    """Return the session that this command runs in. If one agent runs inside another, return the nearer."""
    if "HANDOFF_CALLER" in os.environ:
        return by_id(os.environ["HANDOFF_CALLER"])
    named = [(info.name, os.environ.get(info.session_variable)) for info in registry.INFOS]
    found = [session for name, id in named if id for session in _found(id, [name])]
    if len(found) > 1:
        chain = processes.ancestors()
        found.sort(key=lambda session: chain.index(session.state.pid) if session.state.pid in chain else len(chain))
    return next(iter(found), None)


def choose(query: str | None) -> Session:
    """Return the session with this id, start of an id or part of a title. With none, the obvious one."""
    if query is None:
        return calling() or _in_this_folder()
    if exact := by_id(query):
        if superseded(exact):
            return exact
        # The agent may have moved it to another id, as /bg does.
        successor = registry.agent(exact.agent, exact.environment).history.successor(exact.id)
        return choose(successor) if successor and by_id(successor) else exact
    matches = matching(recent(_SEARCHED), query)
    if not matches:
        raise Failure("unknown_session", f"No session matches {query!r}.", "`handoff sessions` lists them.")
    if len(matches) > 1:
        raise Ambiguous(f"Several sessions match {query!r}", matches)
    return matches[0]


def abridged(id: str) -> str:
    """Return an id's start and end, which commands take for it."""
    return f"{id[:6]}..{id[-5:]}"


def matching(known: list[Session], query: str) -> list[Session]:
    """List the sessions whose id starts with the query or is abridged to it, or else whose title has it."""
    if not query:
        return []
    matches = [session for session in known if session.id.startswith(query) or abridged(session.id) == query]
    return matches or [session for session in known if query.casefold() in session.title.casefold()]


def _in_this_folder() -> Session:
    """Return the only session of the current folder, or else of its repo."""
    here = Path.cwd()
    root = top_level(here) or here
    known = recent(_SEARCHED)
    nearby = [session for session in known if Path(session.cwd) == here]
    if not nearby and root != Path.home():
        nearby = [session for session in known if Path(session.cwd).is_relative_to(root)]
    # Closed sessions count only if none is open.
    candidates = [session for session in nearby if session.state.live] or nearby
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise Ambiguous("This folder has several sessions", candidates)
    if known:
        raise Ambiguous("This folder has no session. Elsewhere there are", known)
    raise Failure("unknown_session", "There is no session to hand off.", "Start your agent and give it a task first.")
