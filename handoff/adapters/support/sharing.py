"""Telling whether another machine may rely on a bridge's file, because the user syncs that file.

`uninstall` leaves such a bridge in place: taking it out would free a session that the other machine has handed off.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from handoff.adapters.support.documents import read_json
from handoff.store import board
from handoff.store.database import too_new
from handoff.system import dirs, files, machine

VERSION = 1
_BRIDGE_MARKERS = ("handoff/hook.sh", "Written by `handoff install`")
# What git, Syncthing, Dropbox and Resilio keep at the top of a folder that they carry.
_SYNC_MARKERS = (".git", ".stfolder", ".dropbox", ".sync")
_SYNCED_FOLDERS = ("Dropbox", "Mobile Documents", "CloudStorage", "Nextcloud", "OneDrive")
_CLAIM = ".handoff-used-by-"


def note_install(path: Path) -> None:
    """Record that this machine puts the bridge into the file, unless it is there already. Call it before writing."""
    if not _holds_bridge(path) or _names_this_machine(path):
        _save(_written_here() | {str(path)})


def was_installed_here(path: Path) -> bool:
    """Return whether this machine has put the bridge into the file, and has not taken it out."""
    return str(path) in _written_here()


def note_uninstall(path: Path, for_all: bool) -> None:
    """Record that this machine, or with `for_all` every machine, no longer uses the bridge in the file."""
    for claimed in list(path.resolve().parent.glob(f"{_CLAIM}*")) if for_all else [_own_claim(path)]:
        with suppress(OSError):
            claimed.unlink()
    if str(path) in _written_here():
        _save(_written_here() - {str(path)})


def claim(path: Path) -> None:
    """Write a marker beside the file, which tells any machine that shares the folder that this one relies on it."""
    # A folder that is known to be synced needs none, and may be a repo, to which a handoff writes nothing.
    if not _synced_folder(path):
        with suppress(OSError):
            files.write(_own_claim(path), json.dumps({"version": VERSION}))


def why_shared(path: Path) -> str:
    """Return why another machine may use the bridge in this file, or nothing if there is no sign of that."""
    if not _holds_bridge(path):
        return ""
    if str(path) not in _written_here() and not _names_this_machine(path):
        return "this machine did not put it there"
    if set(path.resolve().parent.glob(f"{_CLAIM}*")) - {_own_claim(path)}:
        return "another machine hands off sessions with it"
    folder = _synced_folder(path)
    return f"it lies in {dirs.short(folder)}, which may be synced" if folder else ""


def _own_claim(path: Path) -> Path:
    return path.resolve().parent / f"{_CLAIM}{machine.identity()}"


def _synced_folder(path: Path) -> Path | None:
    """Return the nearest folder above the file that git or a sync service may carry, if any."""
    home = Path.home().resolve()
    for folder in path.resolve().parents:
        if folder in home.parents:
            break
        # Dropbox keeps its own settings in the home folder, under the name of its marker.
        markers = (".git",) if folder == home else _SYNC_MARKERS
        if folder.name in _SYNCED_FOLDERS or any((folder / name).exists() for name in markers):
            return folder
    return None


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _holds_bridge(path: Path) -> bool:
    return any(marker in _text(path) for marker in _BRIDGE_MARKERS)


def _names_this_machine(path: Path) -> bool:
    """Return whether an earlier build, which kept no record but wrote full paths, installed the bridge here."""
    return any(json.dumps(own)[1:-1] in _text(path) for own in (str(dirs.data() / "hook.sh"), board.root()))


def _record() -> Path:
    return dirs.state() / "installed.json"


def _written_here() -> set[str]:
    stored = read_json(_record())
    if stored.get("version", VERSION) > VERSION:
        raise too_new(_record())
    return set(stored.get("files", []))


def _save(paths: set[str]) -> None:
    files.write(_record(), json.dumps({"version": VERSION, "files": sorted(paths)}))
