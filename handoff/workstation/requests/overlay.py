"""Requests that bring a session's set-up."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.support import items
from handoff.core import messages
from handoff.core.overlay import MAX_ITEM_BYTES
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import files
from handoff.workstation.requests.admission import admit
from handoff.workstation.session import overlay
from handoff.workstation.session.hosted import HostedHandoff


def check(_: WorkstationJournal, request: messages.CheckOverlay) -> messages.OverlayCheck:
    """Say which programs this machine lacks, which files it holds, and which items its agent has of its own."""
    lacking = _lacking(request.hashes)
    lacking -= _own_copies(request.agent, request.large, lacking).keys()
    return messages.OverlayCheck(
        [need for need in request.needs if not overlay.is_here(need)],
        [hash for hash in request.hashes if hash not in lacking],
        registry.agent(request.agent).settings.installed(),
    )


def put(hosted: HostedHandoff, request: messages.PutOverlay, body: bytes) -> bool:
    """Keep the files and the manifest. Return False if the manifest names a file that is not here."""
    # From here on the handoff is open, and no file is freed.
    admit(hosted, request.spec)
    with overlay.blobs_lock():
        start = 0
        for size in request.sizes:
            _keep(body[start : start + size])
            start += size
        if request.manifest is None:
            return True
        hashes = [hash.rstrip("+") for hash in request.manifest.files.values()]
        # They are copied, so that an update of the workstation's own plugin does not change this handoff's.
        for path in _own_copies(request.spec.agent, request.manifest.large, _lacking(hashes)).values():
            _keep(_content(path))
        if _lacking(hashes):
            return False
    with hosted.lock("overlay"):
        hosted.overlay.receive(request.manifest)
    return True


def _keep(content: bytes) -> None:
    with files.replacing(overlay.blobs() / hashlib.sha256(content).hexdigest()) as file:
        file.write(content)


def _lacking(hashes: list[str]) -> set[str]:
    folder = overlay.blobs()
    return {hash for hash in hashes if not (folder / hash).exists()}


def _own_copies(agent: str, large: dict[str, str], wanted: set[str]) -> dict[str, Path]:
    """Return those files of this machine's own copies of large items that have a wanted hash, by that hash.

    A copy lies at the same path as on the laptop, or wherever the agent has installed a plugin of that name.
    """
    if not (large and wanted):
        return {}
    settings = registry.agent(agent).settings
    tops = {Path(os.path.expanduser(source)) for source in large.values()}
    tops.update(folder for name in large for folder in settings.plugin_folders(name))
    paths = [path for top in tops for path in items.below(top, "").values() if isinstance(path, Path)]
    return {hash: path for path in paths if (hash := hashlib.sha256(_content(path)).hexdigest()) in wanted}


def _content(path: Path) -> bytes:
    """Return a file's bytes, or none if it cannot be read or is larger than any item."""
    with suppress(OSError):
        if path.stat().st_size <= MAX_ITEM_BYTES:
            return path.read_bytes()
    return b""
