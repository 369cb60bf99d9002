"""`handoff start --dry-run`, and the question about a limit that cannot hold."""

from __future__ import annotations

from pathlib import Path

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import cell, paragraph, say
from handoff.core import codec
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.text import size
from handoff.laptop.commands import preview
from handoff.laptop.overlay.plan import REFUSED
from handoff.store import waivers, workstations


def show(sessions: list[Session], to: str | None, without: list[str], as_json: bool) -> int:
    code = 0
    for session in sessions:
        rows, refusal = preview.findings(session, workstations.for_folder(to, Path(session.cwd)).name, without)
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
    return code


def waive(handoff: Handoff) -> bool:
    """True if the user leaves every refused limit behind."""
    for name, digest in handoff.refused:
        say(paragraph(f"Leave {name} behind, now and until it changes?", indent=0))
        if not terminal.confirm(""):
            return False
        waivers.add(name, digest)
    return bool(handoff.refused)
