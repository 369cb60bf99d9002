"""Putting the returning history in its place on the laptop, without losing what reached the laptop's own meanwhile."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from dataclasses import replace
from pathlib import Path

from handoff.adapters import hosting
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, ReturnResult
from handoff.core.session import TERMINAL
from handoff.core.text import some
from handoff.laptop.handoffs import shipments
from handoff.laptop.inbound import fetch, memory
from handoff.sessions import briefing
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import dirs, files


def restore(agent: Agent, handoff: Handoff, result: ReturnResult) -> None:
    """Import the histories that came home, and fill in the result's session and how to resume it. Can be repeated."""
    old_id = handoff.spec.session
    came = handoff.session_there
    cwd = Path(result.cwd)
    destination = fetch.destination(handoff)
    backup = dirs.handoff(handoff.id) / f"history-before-{handoff.back.attempt}"
    typed = dirs.kept(handoff.id) / "history" / "typed.txt"
    if not handoff.is_pull and not backup.exists() and agent.sessions.find(old_id):
        if not (handoff.back.rescued and result.forked):
            _keep_typed(agent, handoff, typed)
        if not result.forked:
            export(agent, old_id, backup)
    try:
        new_ids = {came: destination.import_session(agent, came, cwd, result.forked and came == old_id)}
    except Failure:
        # Put the old history back, so that `cancel --force` frees a session that is whole.
        if backup.exists():
            agent.transfer.receive(backup, old_id, Path(handoff.source_cwd))
        raise
    for companion in handoff.back.fetched.companions:
        new_ids[companion] = destination.import_companion(agent, companion, cwd)
    if own_memory := agent.settings.memory(Path(handoff.source_cwd)):
        memory.add(destination.new_memory, own_memory, agent.settings.memory_index, handoff.id)
    result.session = new_ids.get(handoff.back.fetched.current, new_ids[came])
    result.others = [id for id in new_ids.values() if id != result.session]
    make_resumable(agent, handoff, result)
    result.advice += _advise(agent, handoff, result)
    if result.others:
        commands = [f"  {shlex.join(agent.resume_command(id, handoff.sent.flags.words))}" for id in result.others]
        result.advice += ["The work went on under more than one id. These came home too:", *commands]
    if typed.exists():
        result.advice.append(
            f"While the session was away, this reached its history here: {some(typed.read_text().splitlines())}. "
            f"It is not in the workstation's history, and is kept in {dirs.short(typed.parent)}."
        )


def _keep_typed(agent: Agent, handoff: Handoff, typed: Path) -> None:
    """Save any prompts that reached the laptop's history while it was fenced, and an export of that history."""
    session = handoff.spec.session
    if prompts := agent.history.typed(session, handoff.sent.mark):
        export(agent, session, typed.with_name(session))
        files.write(typed, "".join(f"{prompt}\n" for prompt in prompts))


def export(agent: Agent, session: str, folder: Path) -> None:
    """Export a history into a folder, unless that exists. The folder is there whole, or not at all."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        agent.transfer.export(session, dirs.private(draft))
        draft.rename(folder)


def make_resumable(agent: Agent, handoff: Handoff, result: ReturnResult) -> None:
    """Tell each session where it is now, and make the one to go on with the agent's latest."""
    is_apart = bool(result.overlaps) and not result.rejoined
    for session in [*result.others, result.session]:
        agent.transfer.make_latest(session, Path(result.cwd))
        note = _note(agent, handoff, result, session, is_apart)
        if is_apart:
            # The user may merge the work, and resume the session in the real checkout.
            roots = [tree.source for tree in handoff.spec.worktrees]
            note["merged"] = _note(agent, handoff, result, session, is_apart=False) | {"roots": roots}
        board.write(board.NOTES, agent.name, session, note | {"at": time.time()}, durable=True)
    command = agent.resume_command(result.session, _flags(agent, handoff, result))
    result.resume = f"cd {shlex.quote(result.cwd)} && {shlex.join(command)}"
    result.link, steps = hosting.reopening(agent, handoff.host, result.session)
    if steps and steps not in result.advice:
        result.advice += [steps, f"  {result.link}"] if result.link else [steps]
    files.flush(Path.home())
    files.flush(Path(result.cwd))


def _flags(agent: Agent, handoff: Handoff, result: ReturnResult) -> list[str]:
    """Return the flags that the session had on the laptop. A pulled one had none, and is confined instead."""
    session = agent.sessions.find(result.session) if handoff.is_pull else None
    return agent.settings.confine(replace(session, cwd=result.cwd)) if session else handoff.sent.flags.words


def _advise(agent: Agent, handoff: Handoff, result: ReturnResult) -> list[str]:
    """Say how a UI that is still open reaches the session, and which flags the command that resumes it lacks."""
    advice = []
    is_in_terminal = handoff.host == TERMINAL and handoff.fences_here and not result.overlaps
    if result.forked and is_in_terminal and agent.sessions.state(handoff.spec.session).live:
        advice.append(f"In the {agent.label} that is still open, {agent.sessions.switch_advice(result.session)}.")
    if left_out := handoff.sent.flags.left_out:
        advice.append(f"A flag of the session's may hold a secret, so add these yourself: {', '.join(left_out)}.")
    return advice


def supersede(handoff: Handoff, result: ReturnResult) -> None:
    """Fence the old history for good, for a session that came back under a new id."""
    message = f"This is the history from before the handoff. Go on with: {result.resume}"
    if result.link:
        message += f" or open {result.link}"
    fence = Fence(FenceKind.SUPERSEDED, message=message, successor=result.session)
    fences.put(handoff.spec.agent, handoff.spec.session, fence)


def _note(agent: Agent, handoff: Handoff, result: ReturnResult, session: str, is_apart: bool) -> dict[str, object]:
    """Return what the agent is told, and the paths that have changed. `is_apart` means beside the checkouts."""
    homes = shipments.homes(handoff)
    returned = dirs.returned(handoff.id)
    remote = {tree.place: tree.path or "" for tree in handoff.spec.worktrees} | handoff.back.fetched.paths
    paths = {path: str(returned / place if is_apart else homes.of(place)) for place, path in remote.items()}
    if result.overlaps and not is_apart:
        paths |= {str(returned / place): str(homes.of(place)) for place in remote}
    agent_paths = {handoff.back.fetched.outputs: os.fspath(agent.history.outputs(session) or "")}
    # The paths of earlier trips led to the workstation's, and now lead here. The laptop's own are valid again.
    valid = [tree.source for tree in handoff.spec.worktrees]
    if own_memory := agent.settings.memory(Path(handoff.source_cwd)):
        valid.append(str(own_memory))
        agent_paths[handoff.remote.memory] = str(own_memory)
    spellings = briefing.with_home_forms(dict.fromkeys(valid, ""))
    earlier = {old: new for old, new in handoff.sent.moves.items() if old not in spellings}
    return {"text": briefing.on_return(handoff, paths), "moves": briefing.followed(earlier, paths | agent_paths)}
