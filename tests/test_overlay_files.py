"""The workstation may free its store of overlay files between saying that it holds one and being given a manifest."""

import hashlib
from types import SimpleNamespace

from handoff.core import messages
from handoff.core.laptop_record import Handoff
from handoff.core.overlay import Manifest
from handoff.laptop.overlay.delivery import Delivery
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import files
from handoff.workstation.requests import overlay as requests
from handoff.workstation.session import overlay
from handoff.workstation.session.hosted import HostedHandoff
from tests.records import bare_spec

CONTENT = b"A rule."
HASH = hashlib.sha256(CONTENT).hexdigest()


class OneFilePlan:
    """A plan whose first question is overtaken by a `gc`."""

    def __init__(self, journal):
        self._journal = journal

    def ask(self, _):
        self._held = requests.check(self._journal, messages.CheckOverlay("pi", [], [HASH])).held
        overlay.free_blobs(self._journal)

    def refusal(self):
        return None

    def pack(self):
        return Manifest({"rule.md": HASH}), {} if self._held else {HASH: CONTENT}


def test_a_file_that_was_freed_meanwhile_is_sent_after_all(home, monkeypatch):
    monkeypatch.setattr(requests, "admit", lambda hosted, spec: hosted.journal.admit(spec))
    hosted = HostedHandoff(WorkstationJournal(None), "a")
    files.write(overlay.blobs() / HASH, CONTENT.decode())
    link = SimpleNamespace(send=lambda *request: SimpleNamespace(result=lambda: requests.put(hosted, *request)))
    Delivery(None).send(link, Handoff(bare_spec("a"), "ws", "/"), OneFilePlan(hosted.journal))
    overlay.free_blobs(hosted.journal)
    hosted.overlay.write(in_worktrees=False)
    assert (hosted.overlay.folder / "rule.md").read_bytes() == CONTENT
