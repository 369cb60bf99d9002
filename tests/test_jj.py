"""A colocated jj repo works on the other side, and the laptop's jj sees the night's work. jj is the real one."""

import pytest

from tests.folders import Trips, provide_jj
from tests.repos import every_byte, sh, working_files

SIDE = "jj new -m side @-; echo side > s; jj edit 'subject(evening)'"


@pytest.fixture(autouse=True)
def _jj(home, monkeypatch):
    provide_jj(home, monkeypatch)


def shown(folder, more='""'):
    """Every change with its description and files, the working copy marked."""
    files = "diff.files().map(|file| file.path())"
    template = f'separate(" ", if(current_working_copy, "@"), description.first_line(), {files}, {more}) ++ "\\n"'
    return sorted(sh(folder, f"jj log --no-graph -r '~root()' -T '{template}'").splitlines())


def files(folder):
    return {name: file for name, file in working_files(folder).items() if not name.startswith(".jj/")}


def test_the_same_changes_are_there_and_the_laptop_is_only_read(home):
    trips = Trips(home, "jj", f"{SIDE}; jj bookmark set feature; echo unseen > u")
    before = every_byte(trips.laptop)
    far = trips.out()
    assert every_byte(trips.laptop) == before and files(far) == files(trips.laptop)
    more = "change_id, bookmarks"
    assert shown(far, more) == shown(trips.laptop, more) and len(shown(far)) == 3


@pytest.mark.parametrize(
    "there",
    [
        "",
        "echo n > n; jj describe -m night",
        "jj edit 'subject(side)'",
        "jj squash -u",
        "echo more >> b; jj new main",
        "echo n > n; jj commit -m night; echo m > m",
        "jj new -m other main; echo o > o; jj new -m last 'subject(evening)'; echo l > l",
        "jj describe -m renamed 'subject(side)'; jj new; echo more >> b; jj squash",
    ],
)
def test_the_laptops_jj_shows_what_the_workstations_did(home, there):
    trips = Trips(home, "jj", SIDE)
    assert trips.night(there) == []
    assert shown(trips.laptop, "bookmarks") == shown(trips.far, "bookmarks")
    assert files(trips.laptop) == files(trips.far) and "jj may not" not in trips.said


def test_the_mornings_edits_join_the_nights_changes_twice(home):
    trips = Trips(home, "jj")
    assert trips.night("echo 1 > n; jj commit -m first", "echo train > t; jj status") == []
    assert shown(trips.laptop) == ["@ t", "first b n", "one a b d/c"]
    assert trips.night("echo 2 >> t; jj describe -m second", "echo train > u; jj status") == []
    assert shown(trips.laptop) == ["@ second t u", "first b n", "one a b d/c"]


def test_a_description_of_the_mornings_is_not_replaced(home):
    trips = Trips(home, "jj")
    assert trips.night("jj describe -m night", "jj describe -m train") == []
    assert {"@ train b", "night b"} <= set(shown(trips.laptop))


def test_work_that_was_done_with_git_alone_shows_too(home):
    trips = Trips(home, "jj")
    assert trips.night("rm -rf .jj; echo n > n; git add -A; git commit -qm night") == []
    assert "night b n" in shown(trips.laptop)


def test_a_working_copy_without_a_description_that_the_session_left_aside_is_still_shown(home):
    trips = Trips(home, "jj", "jj describe -m ''")
    assert trips.night("jj new -m night main; echo n > n") == []
    assert shown(trips.laptop) == ["@ night n", "b", "one a b d/c"]


def test_both_sides_may_commit(home):
    trips = Trips(home, "jj", "jj new")
    assert trips.night("echo n > n; jj commit -m night", "jj new -m train; echo t > t; jj new") == []
    assert {"night n", "train t"} <= set(shown(trips.laptop)) and {"n", "t"} <= files(trips.laptop).keys()
