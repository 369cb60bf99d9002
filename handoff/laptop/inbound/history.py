"""Putting the returning history in its place on the laptop, without losing what reached the laptop's own meanwhile."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.records import Handoff, ReturnResult
from handoff.core.text import some
from handoff.laptop.inbound import conflicts, memory
from handoff.laptop.sessions import briefing
from handoff.shipment.folder import COMPANIONS, NEW_MEMORY
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import dirs, files


def restore(agent: Agent, handoff: Handoff, home: ReturnResult) -> None:
    """Can be repeated. It fills in the session and how to resume it."""
    old, folder, cwd = handoff.spec.session, dirs.handoff(handoff.id), Path(home.cwd)
    before, typed = folder / f"history-before-{handoff.attempt}", dirs.kept(handoff.id) / "history" / "typed.txt"
    if not before.exists() and agent.sessions.find(old):
        lines = [] if handoff.rescued and home.forked else agent.history.typed(old, handoff.mark)
        if lines:
            export(agent, old, typed.with_name(old))
            files.write(typed, "".join(f"{line}\n" for line in lines))
        if not home.forked:
            export(agent, old, before)
    try:
        ids = {old: agent.transfer.receive(folder / "history", old, cwd, home.forked)}
    except Failure:
        # So that `cancel --force` frees a session that is whole.
        if before.exists():
            agent.transfer.receive(before, old, Path(handoff.source_cwd))
        raise
    ids |= {id: agent.transfer.receive(folder / COMPANIONS / id, id, cwd) for id in handoff.companions}
    if own := agent.settings.memory(Path(handoff.source_cwd)):
        memory.add(folder / NEW_MEMORY, own, agent.settings.memory_index, handoff.id)
    home.session = ids.get(handoff.current, ids[old])
    home.others = [id for id in ids.values() if id != home.session]
    settle(agent, handoff, home)
    if home.others:
        commands = [f"  {shlex.join(agent.resume_command(id))}" for id in home.others]
        home.advice += ["The work went on under more than one id. These came home too:", *commands]
    if typed.exists():
        home.advice.append(
            f"While the session was away, this reached its history here: {some(typed.read_text().splitlines())}. "
            f"It is not in the workstation's history, and is kept in {dirs.short(typed.parent)}."
        )


def export(agent: Agent, session: str, folder: Path) -> None:
    """The folder is there whole, or not at all."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        agent.transfer.export(session, dirs.private(draft))
        draft.rename(folder)


def settle(agent: Agent, handoff: Handoff, home: ReturnResult) -> None:
    """Tell each session where it is now, and make the one to go on with the agent's latest."""
    for session in [*home.others, home.session]:
        agent.transfer.make_latest(session, Path(home.cwd))
        note = _note(agent, handoff, home, session, apart=bool(home.overlaps) and not home.rejoined)
        if home.overlaps and not home.rejoined:
            roots = [tree.source for tree in handoff.spec.worktrees]
            note["merged"] = _note(agent, handoff, home, session, apart=False) | {"roots": roots}
        board.write(board.NOTES, agent.name, session, note | {"at": time.time()}, durable=True)
    home.resume = f"cd {shlex.quote(home.cwd)} && {shlex.join(agent.resume_command(home.session))}"
    files.flush(Path.home())
    files.flush(Path(home.cwd))


def supersede(handoff: Handoff, home: ReturnResult) -> None:
    """For a session that came back under a new id."""
    message = f"This is the history from before the handoff. Go on with: {home.resume}"
    fence = Fence(FenceKind.SUPERSEDED, message=message, successor=home.session)
    fences.put(handoff.spec.agent, handoff.spec.session, fence)


def _note(agent: Agent, handoff: Handoff, home: ReturnResult, session: str, apart: bool) -> dict[str, object]:
    homes, returned = conflicts.homes(handoff), dirs.returned(handoff.id)
    far = {tree.place: tree.path or "" for tree in handoff.spec.worktrees} | handoff.far_paths
    paths = {path: str(returned / place if apart else homes.of(place)) for place, path in far.items()}
    if not apart and home.overlaps:
        paths |= {str(returned / place): str(homes.of(place)) for place in far}
    outputs = {handoff.far_outputs: os.fspath(agent.history.outputs(session) or "")}
    # The paths of earlier trips led to the workstation's, and now lead here. The laptop's own are valid again.
    valid = [tree.source for tree in handoff.spec.worktrees]
    if notes := agent.settings.memory(Path(handoff.source_cwd)):
        valid.append(str(notes))
        outputs[handoff.far_memory] = str(notes)
    own = briefing.with_home_forms(dict.fromkeys(valid, ""))
    moves = briefing.followed({old: new for old, new in handoff.moves.items() if old not in own}, paths | outputs)
    return {"text": briefing.on_return(handoff, paths), "moves": moves}
