"""Plain folders and folders of repos go out as they are, less their secrets, and the night's work comes home."""

import os
from pathlib import Path

import pytest

from handoff.core.errors import Failure
from handoff.git import limits
from handoff.laptop.outbound import confirmation, folder_warnings
from handoff.sessions import further_folders, layout
from handoff.store import waivers
from handoff.store.settings import Settings
from tests.folders import REPO, Trips
from tests.repos import assert_same, every_byte, sh, working_files

# Made up, and joined here so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "x7Qm2LpV9sKd4RtB8nWz3YhC6fJa1UeG5oNi"


def entries(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_a_plain_folder_looks_the_same_there_and_nothing_is_put_in_it(home):
    trips = Trips(home, "plain", "mkdir -p e/empty; ln -s a link; chmod 750 b; echo x > ':odd\nname'")
    before = every_byte(trips.laptop)
    far = trips.out()
    assert every_byte(far) == every_byte(trips.laptop) == before and entries(far) == entries(trips.laptop)
    assert sh(far, "git status 2>&1 || true").startswith("fatal: not a git repository")


def test_caches_and_secrets_stay_and_are_named(home):
    staying = {
        "d/.env": "A=1",
        "d/node_modules/x/i.js": "1",
        "env/pyvenv.cfg": "home = /usr",
        "deploy.pem": "1",
        "todo.md": f"one\nuse {TOKEN}",
        "mirror.git/HEAD": "ref",
    }
    going = {"ids.csv": "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms", ".env.example": "A=", "named.md": TOKEN}
    trips = Trips(home, "plain", "mkdir -p mirror.git/{objects,refs}; echo named.md > .worktreeinclude")
    for name, text in (staying | going).items():
        (trips.laptop / name).parent.mkdir(parents=True, exist_ok=True)
        (trips.laptop / name).write_text(text)
    far = trips.out()
    assert every_byte(trips.laptop).keys() - every_byte(far).keys() == staying.keys()
    left = folder_warnings.find(list(trips.checkouts.repos.values()))
    named = {path.removeprefix("~/code/top/") for path in left.files + left.caches}
    assert named == {"d/.env", "d/node_modules", "env", "deploy.pem", "todo.md", "mirror.git"}
    assert list(left.secrets.values()) == ["~/code/top/todo.md:2"]
    before = every_byte(trips.laptop)
    assert trips.back() == [] and every_byte(trips.laptop) == before


def test_deletions_and_renames_stand_on_both_sides_and_what_was_replaced_is_kept(home):
    trips = Trips(home, "plain", "mkdir spare")
    assert trips.night("mv d moved; rmdir spare; sed -i 1s/.*/night/ a", "rm b; sed -i 20s/.*/train/ a") == []
    assert entries(trips.laptop) == ["a", "moved", "moved/c"]
    assert (trips.laptop / "a").read_text().split()[::19] == ["night", "train"]
    assert (trips.kept / "before/top/d/c").read_text() == "c\n" and "kept/before" in trips.said
    assert "refs/" not in trips.said and "discarded" not in trips.said


@pytest.mark.parametrize("where", [".", "d"])
def test_after_git_init_at_night_only_the_files_come_home(home, where):
    trips = Trips(home, "plain")
    assert trips.night(f"cd {where}; git init -q; echo n > new; git add -A; git commit -qm n; echo K=1 > .env") == []
    assert set(entries(trips.laptop)) == {"a", "b", "d", "d/c", os.path.normpath(f"{where}/new")}


def test_a_repo_that_the_night_cloned_comes_home_as_one(home):
    trips = Trips(home, "repos")
    assert trips.night("git clone -q api d/copy; echo n > d/copy/n; echo night > api/b; git -C api commit -qam n") == []
    for name in ("api", "d/copy"):
        assert_same(trips.far / name, trips.laptop / name)
    assert not (trips.far / "web").exists() and not (trips.laptop / ".git").exists()


@pytest.mark.parametrize(
    ("there", "overlap"),
    [
        ("mkdir web; echo n > web/new", "web, which is a repo here that did not travel"),
        ("mkdir web; echo n > web/b", "both sides changed web/b"),
        ("git clone -q api web", "both sides made a repo"),
    ],
)
def test_a_repo_that_stayed_is_never_written_to(home, there, overlap):
    trips = Trips(home, "repos")
    before = every_byte(trips.laptop)
    assert overlap in trips.night(there)[0]
    assert every_byte(trips.laptop) == before and (trips.returned / "top/web").is_dir()


def test_the_user_may_make_the_folder_a_repo_while_the_session_is_away(home):
    trips = Trips(home, "plain")
    assert trips.night("echo night > b", "git init -q; git add -A; git commit -qm mine") == []
    assert sh(trips.laptop, "git status -sb") == "## main\n M b\n"


def test_the_worktrees_of_a_bare_repo_stay_linked_and_a_new_one_joins_them(home):
    trips = Trips(home, "bare")
    there = "echo n > fix/b; git -C fix commit -qam n; git -C main merge -q fix; git -C main worktree add -q ../new"
    assert trips.night(there) == []
    assert sorted(os.listdir(trips.far)) == ["a", "b", "d", "fix", "main", "new"]
    assert working_files(trips.laptop / "main") == working_files(trips.far / "fix")
    assert sh(trips.laptop, "git -C main status -s; git worktree list | wc -l; git config core.bare") == "5\ntrue\n"


def places(cwd, *folders):
    placed = layout.around(cwd, Settings(), None, None, folders)
    return {tree.place: tree.plain for tree in placed.worktrees}, placed.cwd_place


def test_the_home_folder_and_a_large_one_are_refused_unless_parts_are_named(home, monkeypatch):
    sh(home, f"mkdir -p big/part big/repo; touch big/part/f big/{{1..9}}; cd big/repo; {REPO}")
    monkeypatch.setattr(limits, "MAX_FILES", 8)
    for folder in (home, home / "big"):
        with pytest.raises(Failure) as refused:
            places(folder)
        assert refused.value.notice.code == "too_large" and "--with" in refused.value.notice.hint
    assert places(home, home / "big/part") == ({"home/big/part": True}, "home")
    assert places(home / "big", home / "big/repo/d") == ({"big/repo": False}, "big")


def test_no_file_is_in_two_plain_folders(home):
    sh(home, "mkdir -p notes/a/b notes/.cache/c")
    assert places(home / "notes/a", home / "notes/a/b") == ({"a": True}, "a")
    assert places(home / "notes/a", home / "notes") == ({"notes": True}, "notes/a")
    assert places(home / "notes", home / "notes/.cache/c") == ({"notes": True, "notes/.cache/c": True}, "notes")


def test_an_added_folder_brings_its_repo_but_not_what_the_sessions_repo_ignores(home):
    sh(home, f"mkdir app mono; (cd mono; {REPO}); cd app; {REPO}; printf 'out\\nvendor\\n' > .gitignore; mkdir out")
    sh(home / "app", "git clone -q ../mono vendor/lib; git submodule -q add ../mono sub")
    trees = layout.around(home / "app", Settings(), None, None).worktrees
    for name in ("mono/d", "app/d", "app/out", "app/vendor/lib", "app/sub/d"):
        trees = further_folders.with_folder(trees, home / name, Settings(), named=False)
    assert [os.path.relpath(tree.source, home) for tree in trees] == ["app", "mono", "app/vendor/lib"]
    assert not further_folders.is_brought(home / "app/out", trees)


def test_places_of_programs_settings_and_caches_are_no_projects(home):
    sh(home, "mkdir -p code/lib code/target; touch code/target/CACHEDIR.TAG")
    others = (
        home,
        home.parent,
        home / ".ssh",
        home / "go/pkg/mod",
        home / "code/target",
        Path("/tmp"),
        Path("/usr/lib"),
    )
    assert list(filter(further_folders.is_project, (*others, home / "code/lib"))) == [home / "code/lib"]


def test_in_the_background_an_added_folder_stays_until_the_user_has_sent_it(home):
    sh(home, f"mkdir app lib; cd app; {REPO}")
    placed = layout.around(home / "app", Settings(), None, None)
    trees = further_folders.with_folder(placed.worktrees, home / "lib", Settings(), named=False)
    both = layout.with_trees(placed, trees)
    assert confirmation.only_confirmed(both) == placed
    waivers.confirm_folders({str(home / "lib")})
    assert confirmation.only_confirmed(both) == both
