import json

import pytest

from handoff.core import alis_operations
from handoff.core.errors import Failure
from handoff.core.groups import Group, alis_place, dotted
from handoff.core.text import one_line
from handoff.hooks import approval, moved_paths, primer
from handoff.sessions import layout
from handoff.store.settings import Repo, Settings
from tests.repos import make_repo, sh


@pytest.mark.parametrize(
    ("folder", "package", "counterpart"),
    [
        ("build/os/cli/v1", "alis.os.cli.v1", "define/alis/os/cli/v1"),
        ("build/os/cli/v1/internal/v2", "alis.os.cli.v1", "define/alis/os/cli/v1"),
        ("define/alis/os/cli/v1", "alis.os.cli.v1", "build/os/cli/v1"),
        ("build/os", "alis.os", "define/alis/os"),
    ],
)
def test_a_folder_names_its_package_and_counterpart(folder, package, counterpart):
    place = alis_place(f"/h/alis.build/alis/{folder}")
    assert (place.package, str(place.counterpart)) == (package, f"/h/alis.build/alis/{counterpart}")


def test_the_first_two_dimensions_name_the_space():
    assert dotted("alis.os.cli.v1") == Group("alis.os", "cli.v1")
    assert dotted("solo") == Group("solo", "main")


def test_a_session_in_define_takes_build_too(home):
    for repo in ("build/os", "define"):
        make_repo(home / "alis.build/alis" / repo, "mkdir -p alis/os/cli/v1")
    plan = layout.around(home / "alis.build/alis/define/alis/os/cli/v1", Settings(), None, None)
    assert [(tree.role, tree.place) for tree in plan.worktrees] == [
        ("build", "alis.build/alis/build/os"),
        ("define", "alis.build/alis/define"),
    ]
    assert plan.group == Group("alis.os", "cli.v1")


def test_any_repo_is_grouped_by_name_and_branch_or_by_the_settings(home):
    app, api = make_repo(home / "code/app", "git checkout -qb fix/login"), make_repo(home / "lib/api")
    assert layout.around(app / "d", Settings(), None, None).group == Group("app", "fix/login")
    plan = layout.around(app / "d", Settings(repos={str(app): Repo("acme.shop.web", [str(api)])}), None, None)
    assert [(tree.role, tree.place) for tree in plan.worktrees] == [("build", "code/app"), ("api", "lib/api")]
    assert (plan.group, plan.cwd_place) == (Group("acme.shop", "web"), "code/app/d")


def test_a_session_in_an_ignored_worktree_takes_it_and_one_in_an_ignored_folder_is_refused(home):
    script = "echo .trees > .gitignore; git worktree add -q .trees/x; mkdir .trees/plain"
    build = make_repo(home / "alis.build/alis/build/os", script)
    assert [tree.source for tree in layout.around(build / ".trees/x", Settings(), None, None).worktrees] == [
        str(build),
        f"{build}/.trees/x",
    ]
    with pytest.raises(Failure, match="git ignores the session's folder"):
        layout.around(build / ".trees/plain", Settings(), None, None)


def test_text_cannot_drive_a_terminal():
    assert one_line("a\x1b]0;x\x07\r\nb\x9b\u202ec\udcff") == "a ]0;x b c"


def test_operations_are_kept_exactly_and_finished_ones_are_left_out():
    said = [
        json.dumps({"name": "operations/040fff29", "done": False}, indent=2),
        'progress\n{"operation":"operations/abcdefab","next":"alis ops wait operations/abcdefab"}',
        json.dumps(
            {"operations": [{"name": "operations/7-A_b", "done": False}, {"name": "operations/9", "done": True}]}
        ),
        "Started operations/55aa.",
        "see src/operations/v1 and operations/list and operations/v2/x.go and operations/a1.go",
        'noise {"name": "operations/abcdefab", "metadata": {"step": 2}, "done": true} more',
    ]
    assert alis_operations.unfinished(said) == ["operations/040fff29", "operations/7-A_b", "operations/55aa"]


@pytest.mark.parametrize(
    "command", ["handoff status", "handoff status k3f9x2 --json", " handoff sessions ", "handoff doctor"]
)
def test_a_clean_read_only_command_is_harmless(command):
    assert approval.is_harmless(command)


@pytest.mark.parametrize(
    "tail", ["; rm x", " && x", " | sh", " > f", " $(x)", " `x`", "\nrm x", "\n", " &", " <(x)", " 'a'", " *", "x"]
)
def test_anything_more_is_not(tail):
    assert not approval.is_harmless(f"handoff status{tail}")


@pytest.mark.parametrize("command", ["handoff start", "handoff gc", "X=1 handoff status", "./handoff status", None])
def test_other_commands_are_not(command):
    assert not approval.is_harmless(command)


@pytest.mark.parametrize(
    ("arguments", "refused"),
    [
        ({"command": "cd /u/app && make"}, True),
        ({"command": "git -C/u/app log"}, True),
        ({"command": "cat ~/app/x"}, True),
        ({"filePath": "/u/app/x"}, True),
        ({"patchText": "*** Begin Patch\n*** Update File: /u/app/x\n"}, True),
        ({"command": "*** Begin Patch\n*** Update File: x\n+/u/app is old\n"}, False),
        ({"filePath": "x", "content": "/u/app"}, False),
        ({"command": "ls /u/app-two /u/app.bak /u/apple /w/u/app"}, False),
    ],
)
def test_only_an_old_path_that_says_where_to_act_is_turned_back(arguments, refused):
    refusal = moved_paths.turned_back({"/u/app": "/w/u/app", "~/app": "/w/u/app"}, arguments)
    assert ("is now /w/u/app" in (refusal or "")) is refused


def test_the_primer_fits_the_place(home, monkeypatch):
    service = "/h/alis.build/alis/build/os/cli/v1"
    assert primer.for_folder("/plain") == ""
    assert "alis.os.cli.v1. Its definitions are in /h/alis.build/alis/define/alis/os/cli/v1" in primer.for_folder(
        service
    )
    sh(home, "mkdir -p .config/handoff/workstations; touch .config/handoff/workstations/ws.json")
    digest = primer.for_folder("/plain")
    assert "handoff start" in digest and len(digest.splitlines()) <= 6
    for kind, expected in (("off", ""), ("digest", digest)):
        monkeypatch.setenv("HANDOFF_PRIMER", kind)
        assert primer.for_folder(service) == expected
    monkeypatch.setenv("HANDOFF_PRIMER", "full")
    assert len(primer.for_folder("/plain")) > len(digest)
