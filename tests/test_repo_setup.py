"""Running a repo's `setup` command."""

import pytest

from handoff.core.errors import Failure
from handoff.core.records import Worktree
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system.birth import birth
from handoff.workstation.pane import repo_setup
from handoff.workstation.session.hosted import HostedHandoff


def test_one_that_takes_too_long_is_ended_with_what_it_started(home, monkeypatch):
    monkeypatch.setattr(repo_setup, "SETUP_SECONDS", 2)
    hosted = HostedHandoff(WorkstationJournal(None), "a")
    (hosted.root / "app").mkdir(parents=True)
    with pytest.raises(Failure, match="did not end in time"):
        repo_setup.run(hosted, Worktree("build", "/app", "app", setup="sleep 600 & echo $! > pid; wait"))
    assert birth(int((hosted.root / "app/pid").read_text())) is None
