"""Taking handoff off the workstation. Work that has not come home stays, with all that is needed to fetch it."""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.adapters import installer
from handoff.core import messages
from handoff.core.messages import GcItem
from handoff.core.phases import Stage
from handoff.store import board, workstations
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files, service
from handoff.workstation.requests import gc


def uninstall(journal: WorkstationJournal, request: messages.Uninstall) -> list[GcItem]:
    """Free what is spare, then remove handoff if nothing needs it. The journal stays, for its tombstones."""
    found = gc.collect(journal, messages.Collect(request.over, dry_run=False), keep_stores=False)
    folders = [dirs.cache(), *(dirs.data() / name for name in ("bin", "builds", "libraries"))]
    found.append(own := GcItem("handoff, its hooks and its service", sum(map(files.disk_usage, folders))))
    if any(record.stage is not Stage.CLOSED for record in journal.all()):
        own.kept = "another laptop's session is here"
    elif workstations.enrolled():
        own.kept = "that machine hands off sessions of its own"
    else:
        removal = installer.uninstall(shared_too=False)
        for path, reason in removal.shared.items():
            found.append(GcItem(f"the bridge in {path}", 0, f"{reason}; it does nothing without handoff"))
        found += [GcItem("a bridge", 0, problem.message) for problem in removal.problems]
        service.BOOT.remove()
        link = Path.home() / ".local/bin/handoff"
        if link.resolve() == (folders[1] / "handoff").resolve():
            link.unlink(missing_ok=True)
        for folder in (*folders, *(Path(board.root(), kind) for kind in (board.SESSIONS, board.PROCESSES))):
            shutil.rmtree(folder, ignore_errors=True)
    return found
