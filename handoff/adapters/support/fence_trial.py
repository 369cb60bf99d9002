"""Trying an installed bridge against a throwaway fence, for a session that does not exist."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from handoff.adapters.base.info import ASKING_VARIABLE
from handoff.adapters.base.program import Program
from handoff.adapters.support import hook_command
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import processes

# Holds the id of the throwaway session. agents/shared/board.js looks for it.
_TRIAL_VARIABLE = "HANDOFF_TRIAL"
_PATIENCE_SECONDS = 20


@contextmanager
def _throwaway_fence(agent: str) -> Iterator[str]:
    """Fence a made-up session for the length of the block, and give its id."""
    session = board.TRIAL + os.urandom(8).hex()
    fences.put(agent, session, Fence(FenceKind.REHEARSAL))
    try:
        yield session
    finally:
        board.lift(agent, session)
        board.remove(board.SIGNALS, agent, f"{session}.refused")


def hooks_fault(program: Program, commands: Mapping[str, str], cwd: Path, variables: Mapping[str, str]) -> str:
    """Return why the agent's hooks would let a fenced session go on, or nothing if they refuse it.

    `commands` has, by event, those of our hooks that the agent says it runs. `variables` are what it gives a hook.
    """
    if missing := [event for event in hook_command.REFUSING_EVENTS if event not in commands]:
        return f"it does not run handoff's {missing[0]} hook"
    environment = {**program.environment, **variables}

    def refuses(event: str) -> bool:
        payload = {"session_id": session, "hook_event_name": event, "cwd": str(cwd), "tool_name": "Read"}
        try:
            command = ["/bin/sh", "-c", commands[event]]
            result = processes.run(command, _PATIENCE_SECONDS, json.dumps(payload).encode(), env=environment, cwd=cwd)
        except subprocess.TimeoutExpired:
            return False
        if event == "UserPromptSubmit":
            return result.returncode == 0 and b'"decision": "block"' in result.stdout
        return result.returncode == 2 or (result.returncode == 0 and b'"permissionDecision": "deny"' in result.stdout)

    with _throwaway_fence(program.name) as session, ThreadPoolExecutor() as pool:
        refused = dict(zip(hook_command.REFUSING_EVENTS, pool.map(refuses, hook_command.REFUSING_EVENTS), strict=True))
    return next((f"handoff's {event} hook lets a fenced session pass" for event in refused if not refused[event]), "")


def script_refuses(program: Program, load: Callable[[dict[str, str]], object]) -> bool:
    """Return whether a JavaScript bridge loads and sees the fence. `load` starts its agent with the given variables."""
    with _throwaway_fence(program.name) as session:
        load({_TRIAL_VARIABLE: session, ASKING_VARIABLE: "1"})
        return board.read(board.SIGNALS, program.name, f"{session}.refused") is not None
