"""The workstation's store of overlay files: what it spares the link, and that it may be freed at any moment."""

import hashlib
import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.claude import set_up_query
from handoff.core import messages
from handoff.core.laptop_record import Handoff
from handoff.core.overlay import Manifest
from handoff.core.session import Session
from handoff.laptop.overlay.delivery import Delivery
from handoff.laptop.overlay.plan import Plan
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files
from handoff.workstation.requests import overlay as requests
from handoff.workstation.session import overlay
from handoff.workstation.session.hosted import HostedHandoff
from tests.claude_answers import answers_from_files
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


@pytest.mark.parametrize("copy", ["identical", "one file differs", "none"])
def test_a_large_plugin_is_taken_from_the_workstations_copy_or_else_sent_once(home, monkeypatch, copy):
    monkeypatch.setattr(requests, "admit", lambda hosted, spec: hosted.journal.admit(spec))
    monkeypatch.setattr(set_up_query, "ask", answers_from_files)
    pictures = {f"{number}.png": b"\0" + os.urandom(5_000_000) for number in range(5)}

    def install(folder):
        listed = {"plugins": {"art@market": [{"installPath": str(folder)}]}}
        files.write(home / ".claude/plugins/installed_plugins.json", json.dumps(listed))
        for name, content in pictures.items():
            (dirs.private(folder) / name).write_bytes(content)

    # One home folder stands for both machines: first for the laptop, until its plugin has been read.
    install(home / "laptop")
    files.write(home / ".claude/settings.json", json.dumps({"enabledPlugins": {"art@market": True}}))
    plan = Plan(registry.agent("claude"), Session("claude", "s", "", str(home), 0), [], [])
    shutil.rmtree(home / "laptop")
    if copy != "none":
        install(home / "workstation")
    if copy == "one file differs":
        (home / "workstation/0.png").write_bytes(b"\0" * 5_000_001)

    hosted = HostedHandoff(WorkstationJournal(None), "a")
    sent = []

    def send(request, body):
        sent.append(len(body))
        return SimpleNamespace(result=lambda: requests.put(hosted, request, body))

    link = SimpleNamespace(send=send, call=lambda request: requests.check(hosted.journal, request))
    handoff = Handoff(replace(bare_spec("a"), agent="claude"), "ws", "/")
    for _ in range(2):
        Delivery(None).send(link, handoff, plan)
    assert sum(sent) // 1_000_000 == {"identical": 0, "one file differs": 5, "none": 25}[copy]
    hosted.overlay.write(in_worktrees=False)
    assert all((hosted.overlay.folder / "plugins/art" / name).read_bytes() == pictures[name] for name in pictures)
