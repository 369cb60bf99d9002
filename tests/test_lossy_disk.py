"""A copy on a disk that shows every file as a program, and lists names in lower case, as `lowntfs-3g` can."""

from handoff.git import lossy_disk
from handoff.git.snapshot import Repo
from handoff.workstation.requests import leftovers
from handoff.workstation.session import work_diff
from tests.repos import Trip, make_repo, sh

# Without such a disk, each name gets a second one in lower case, or only that if nothing opens it by the first.
FORGET = """
    ln -s Src src; ln New.txt new.txt; mv .git/refs/heads/Feature .git/refs/heads/feature; ln .git/HEAD .git/head
    echo src >> .git/info/exclude; chmod -R 777 .
"""


def test_modes_and_spellings_come_back_as_they_were_sent(home, monkeypatch):
    before = (
        "mkdir Src; echo 1 > Src/A; chmod 755 b; git add -A; git branch Feature/x; echo 2 > New.txt; chmod 600 New.txt"
    )
    trip = Trip(make_repo(home / "repo", before), home)
    with monkeypatch.context() as disk:
        disk.setattr(lossy_disk, "forgets_modes", lambda _: True)
        disk.setattr(lossy_disk, "lowers_names", lambda _: True)
        trip.go()
    sh(trip.copy, FORGET)
    assert lossy_disk.forgets_modes(trip.copy / ".git") and lossy_disk.lowers_names(trip.copy / ".git")
    assert Repo(trip.copy).snapshot().differences(Repo(trip.source).snapshot()) == []
    assert sh(trip.copy, "git diff --summary") == ""

    sh(trip.copy, "echo 3 | tee plain tool; chmod 777 plain tool; git add --chmod=+x tool")
    files = Repo(trip.copy).snapshot().files
    assert (files["plain"][:6], files["tool"][:6]) == ("100644", "100755")
    assert not (trip.source / ".git/handoff-disk.json").exists()


def test_the_index_spells_a_name_first_and_a_new_file_takes_the_spelling_of_its_folder():
    note = lossy_disk.Note(names=["README.md", "Src/Deep/A"])
    assert note.spelled(["readme.md", "src/deep/new/b"], ["Readme.md"]) == ["Readme.md", "Src/Deep/new/b"]


def test_a_merge_under_way_is_seen_although_its_files_are_listed_in_lower_case(home, monkeypatch):
    repo = make_repo(home / "repo", "git rev-parse HEAD > .git/MERGE_HEAD")
    listed = [path.name.lower() for path in (repo / ".git").iterdir()]
    monkeypatch.setattr("os.listdir", lambda _: listed)
    assert "MERGE_HEAD" in Repo(repo).snapshot().state


def test_a_name_in_lower_case_is_not_shown_as_the_sessions_work(home, monkeypatch):
    trip = Trip(make_repo(home / "repo", "echo 2 > New.txt"), home)
    with monkeypatch.context() as disk:
        disk.setattr(lossy_disk, "lowers_names", lambda _: True)
        sent = trip.go().repos["repo"]
    sh(trip.copy, "ln New.txt new.txt; echo /New.txt >> .git/info/exclude; echo 3 > night")
    assert list(work_diff._changed_files(trip.copy, sent, 0)) == ["night"]
    sh(trip.copy, "rm New.txt; : > .git/info/exclude")
    (home / "scratch").mkdir()
    scratch = work_diff._Scratch(Repo(trip.copy), home / "scratch")
    shown = scratch.diff(scratch.tree_as_sent(sent, trip.shipments.contents(1)), ["--stat=80"], [], [], 1000)
    assert "night" in shown and "new.txt" not in shown.lower()


def test_a_repo_that_is_listed_under_another_spelling_is_no_leftover(home):
    # A folder cannot have two names on this disk, so a file stands for the repo.
    sh(home, "mkdir work; cd work; : > App; ln App app; : > notes")
    assert leftovers._beside(home / "work", [home / "work/App"]) == [home / "work/notes"]
