"""Requests that bring a session's set-up."""

from __future__ import annotations

import hashlib

from handoff.adapters import registry
from handoff.core import messages
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import files
from handoff.workstation.requests.admission import admit
from handoff.workstation.session import overlay
from handoff.workstation.session.hosted import HostedHandoff


def check(_: WorkstationJournal, request: messages.CheckOverlay) -> messages.OverlayCheck:
    """Say which programs this machine lacks, which files it holds, and which items its agent has of its own."""
    return messages.OverlayCheck(
        [need for need in request.needs if not overlay.is_here(need)],
        [hash for hash in request.hashes if (overlay.blobs() / hash).exists()],
        registry.agent(request.agent).settings.installed(),
    )


def put(hosted: HostedHandoff, request: messages.PutOverlay, body: bytes) -> bool:
    """Keep the files and the manifest. Return False if the manifest names a file that is not here."""
    # From here on the handoff is open, and no file is freed.
    admit(hosted, request.spec)
    with overlay.blobs_lock():
        start = 0
        for size in request.sizes:
            content = body[start : start + size]
            start += size
            with files.replacing(overlay.blobs() / hashlib.sha256(content).hexdigest()) as file:
                file.write(content)
        if not all((overlay.blobs() / hash.rstrip("+")).exists() for hash in request.manifest.files.values()):
            return False
    with hosted.lock("overlay"):
        hosted.overlay.receive(request.manifest)
    return True
