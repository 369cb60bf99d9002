"""`handoff start --dry-run`, and the question about a limit that cannot hold."""

from __future__ import annotations

import sys
from pathlib import Path

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import cell, paragraph, say
from handoff.core import codec
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.text import size, some
from handoff.laptop.outbound import dry_run
from handoff.laptop.overlay import secret_lines
from handoff.laptop.overlay.plan import REFUSED
from handoff.laptop.sessions import caller
from handoff.store import waivers, workstations


def show(sessions: list[Session], to: str | None, without: list[str], as_json: bool) -> int:
    code = 0
    for session in sessions:
        rows, refusal = dry_run.findings(session, workstations.for_folder(to, Path(session.cwd)).name, without)
        code |= refusal is not None
        if as_json:
            for row in rows:
                lines.emit({"session": session.id, **codec.dump(row)})
            continue
        cells = [[*map(cell, (row.verdict.replace("_", " "), row.name, size(row.bytes), row.source))] for row in rows]
        header, *shown = terminal.table(["WOULD", "ITEM", "SIZE", "FROM"], cells, ["ITEM", "FROM"])
        say([cell(session.title or session.id, "bold", 78), header])
        for row, line in zip(rows, shown, strict=True):
            say([line, *(paragraph(row.reason, "  ") if row.reason and row.verdict != REFUSED else [])])
        say(terminal.notice("error", refusal) if refusal else [])
        _offer_to_clear([place for row in rows for place in row.secrets])
    return code


def _offer_to_clear(places: list[str]) -> None:
    """In a terminal, let the user say of each line that it holds no secret."""
    if not places or not (sys.stdin.isatty() and sys.stdout.isatty()) or caller.is_an_agent():
        return
    for place in dict.fromkeys(places):
        say(paragraph(f"{place} looks like a secret. Is it none, so that it may travel from now on?", indent=0))
        if terminal.confirm(""):
            secret_lines.clear([place])


def waive(handoff: Handoff) -> bool:
    """Ask about each refused limit. Return whether the user has left it behind, or said that it holds no secret."""
    for name, digest, *places in handoff.refused:
        if places:
            say(paragraph(f"If there is no secret at {some(places, len(places))}, answer `send`.", indent=0))
        say(paragraph(f"Leave {name} behind, now and until it changes?", indent=0))
        answer = terminal.ask("[y/N] ").lower()
        if answer == "send" and places:
            secret_lines.clear(places)
        elif answer in ("y", "yes"):
            waivers.add(name, digest)
        else:
            return False
    return bool(handoff.refused)
