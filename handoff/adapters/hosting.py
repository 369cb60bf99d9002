"""Which editor or app hosts a session, and how a session that has come back is opened in it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from handoff.adapters.base import bundles, hosts
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import launch_options
from handoff.core.session import TERMINAL, Session
from handoff.system import processes


class Reopening(NamedTuple):
    """How to open a session in its host."""

    link: str | None
    # A sentence, which leads up to the link if there is one. A terminal has none, since it has a command.
    steps: str


def with_host(agent: Agent, session: Session) -> Session:
    """Return the session with the host that has it open, or had it last, and with that host's copy of the agent."""
    process = processes.find(session.state.pid) if session.state.pid else None
    record = launch_options.last_record(session.agent, session.id, "launch")
    if process and (host := agent.program.host_of(process)):
        program = agent.program.started_from(process)
    elif record and session.state.pid in (None, record["pid"]):
        host = record["launch"].get("host", "")
        program = record["launch"].get("program", "")
    else:
        host = "" if process else agent.sessions.host_in_history(session.id)
        program = ""
    bundle = {bundles.VARIABLE: program} if host and program else {}
    return replace(session, host=host or TERMINAL, environment=session.environment | bundle)


def described(agent: Agent, host: str) -> str:
    """Return the agent's name for a message, with its host if it has one."""
    if host == hosts.SERVER:
        return f"{agent.label}'s server"
    return f"{agent.label} in {hosts.label(host)}" if host not in ("", TERMINAL) else agent.label


def reopening(agent: Agent, host: str, id: str) -> Reopening:
    """Return the link that opens a session in this host, if the host has links, and the steps in words."""
    if host == TERMINAL:
        return Reopening(None, "")
    name = hosts.label(host)
    link = agent.sessions.link(host, quote(id, safe=""))
    if link and host in hosts.EDITORS:
        # In another folder's window, the link may open a new conversation without a word.
        steps = f"To go on in {name}, bring the window of the session's folder to the front, then open this link:"
    elif link:
        steps = f"To go on in {name}, open this link:"
    elif host == "zed":
        steps = f"To go on in {name}, open the session's folder, then Thread History, Import Threads, and pick {id}."
    else:
        steps = f"To go on in {name}, open the session's folder there, and pick {id} from its list of sessions."
    return Reopening(link or None, steps)
