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
    return messages.OverlayCheck(
        [need for need in request.needs if not overlay.is_here(need)],
        [hash for hash in request.hashes if (overlay.blobs() / hash).exists()],
        registry.agent(request.agent).settings.installed(),
    )


def put(hosted: HostedHandoff, request: messages.PutOverlay, body: bytes) -> None:
    admit(hosted, request.spec)
    at = 0
    for size in request.sizes:
        content, at = body[at : at + size], at + size
        with files.replacing(overlay.blobs() / hashlib.sha256(content).hexdigest()) as file:
            file.write(content)
    with hosted.lock("overlay"):
        hosted.overlay.receive(request.manifest)
