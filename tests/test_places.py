"""Which files of a handoff a typed path stands for."""

import pytest

from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.records import Worktree
from handoff.laptop.handoffs import places
from tests.records import bare_spec


@pytest.fixture
def handoff(home, monkeypatch):
    spec = bare_spec()
    spec.worktrees, spec.cwd_place = [Worktree(role="main", source=str(home / "app"), place="app")], "app/sub"
    monkeypatch.chdir(home)
    return Handoff(spec, "ws", str(home / "app/sub"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("app/a", ["app/a"]),
        ("sub/s", ["app/sub/sub/s", "app/sub/s", "sub/s"]),
        ("./s", ["app/sub/s"]),
        ("../a", ["app/a"]),
    ],
)
def test_a_path_counts_from_here_from_the_session_or_as_diff_prints_it(handoff, typed, meant):
    assert places.meant_by(handoff, typed) == meant


@pytest.mark.parametrize("typed", ["/etc/hosts", "../../../a"])
def test_a_path_outside_every_folder_is_refused(handoff, typed):
    with pytest.raises(Failure, match="is in no folder"):
        places.meant_by(handoff, typed)
