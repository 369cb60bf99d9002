"""Handoffs that have worktrees on this workstation, and no record: its journal and the record's copy are both lost."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core.errors import Failure
from handoff.mux import registry as multiplexers
from handoff.store import fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import processes
from handoff.workstation.session.hosted import HAS_LEFT, HostedHandoff


def is_orphan(hosted: HostedHandoff) -> bool:
    """Return whether this handoff has worktrees and no record."""
    return hosted.record().spec is None and hosted.root.exists()


def running(hosted: HostedHandoff) -> set[int]:
    """Return the processes that the handoff's launcher started, and their children."""
    started = {process.pid for process in processes.marked(RUN_VARIABLE, hosted.id)}
    return processes.with_descendants(started) - set(processes.ancestors())


def stop(hosted: HostedHandoff) -> None:
    """Fence every session that has worked in the handoff's folder, end its processes, and close its pane."""
    for agent in registry.agents():
        for record in presence.records(agent.name):
            is_inside = Path(record.get("cwd") or "/").is_relative_to(hosted.root)
            if record.get("run") == hosted.id or (is_inside and presence.alive(record)):
                fence = Fence(FenceKind.COPY, hosted.id, HAS_LEFT)
                fences.put(agent.name, record["session"], fence, interrupt=True)
    if not processes.end(lambda: running(hosted)):
        message = f"A process of handoff {hosted.id} on the workstation cannot be ended."
        raise Failure("still_running", message, "End it there by hand.")
    for multiplexer in multiplexers.multiplexers():
        if multiplexer.program():
            with suppress(Failure):
                multiplexer.close(hosted.id)
