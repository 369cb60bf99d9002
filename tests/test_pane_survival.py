"""Each pane must show for itself that it outlives the login that made it."""

from types import SimpleNamespace

import pytest

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.phases import Stage
from handoff.core.records import HandoffSpec
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build
from handoff.workstation.host import logout_probe
from handoff.workstation.requests import arrival, panes
from handoff.workstation.session.hosted import HostedHandoff
from tests.records import editing


@pytest.fixture
def hosted(home):
    journal = WorkstationJournal(None)
    with editing(journal, "a") as record:
        record.spec = HandoffSpec("a", 1, "pi", "s", "", Group("", ""), [], "")
        record.stage = Stage.RECEIVING
        record.pane.ready, record.pane.launcher_build = True, str(build.PACKAGE)
        # The launcher has answered the first request to read the set-up back.
        record.readback.answer.number = 1
    return HostedHandoff(journal, "a")


def test_a_second_pane_does_not_inherit_the_proof_of_the_first(hosted):
    hosted.journal.record_outlived_login("a")
    hosted.multiplexer = SimpleNamespace(
        close=lambda _: None, place=lambda *_: (hosted.folder / "orders.json").unlink()
    )
    panes.ensure_launcher(hosted)
    assert not hosted.record().pane.outlived_login


def test_a_session_is_refused_before_the_fence_if_its_pane_dies_at_logout(hosted, monkeypatch):
    """The machine passed the logout test earlier, and the pane is still alive at the first look."""
    monkeypatch.setattr(logout_probe, "is_proved", lambda: True)
    alive = iter([True, False])
    monkeypatch.setattr(hosted, "launcher_runs", lambda: next(alive))
    with pytest.raises(Failure) as refusal:
        arrival.ready(hosted, messages.Ready("a"))
    assert refusal.value.notice.code == "ended_at_logout"
