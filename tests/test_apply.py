"""The night's work meets the laptop's."""

import random
import shutil

import pytest

from handoff.git import apply
from tests.repos import Night, as_git_sees_it, assert_same, every_byte, sh, working_files
from tests.test_checkouts import CONFLICT, SUBMODULE, random_step


@pytest.mark.parametrize(
    "there",
    [
        "echo 1 > b; git commit -qam night; echo 2 > b; git add b; echo 3 > b; echo u > u; rm a",
        "git checkout -qb feature; git commit -q --allow-empty -m f; git tag v2; git branch other",
        "echo s > b; git stash -q",
        "git commit -q --amend -m rewritten",
        "rm -r d; echo f > d; rm b; mkdir -p b/e; echo i > b/e/i; chmod 755 a; ln -s a l",
        f"{CONFLICT} git rebase -q other || true",
        "git init -q n; cd n; echo 1 > f; git add f; git commit -qm f",
        "echo dirty > .gitignore",
    ],
)
def test_an_unchanged_checkout_becomes_the_nights(home, there):
    night = Night(home, before="echo dirty > dirty", there=there)
    assert night.land() == []
    assert_same(night.far, night.laptop)
    if "git init" not in there:
        assert sh(night.laptop, "git show refs/handoff/k3f9x2/before:dirty") == "dirty\n"
    shutil.rmtree(night.staged.root)
    sh(night.laptop, "git fsck")


@pytest.mark.parametrize("seed", range(12))
def test_random_nights_land_whole(home, seed):
    generator = random.Random(seed)
    scripts = ["".join(f"({random_step(generator)}) >/dev/null 2>&1 || true\n" for _ in range(10)) for _ in range(2)]
    night = Night(home, *(script.replace("git stash pop -q", ":") for script in scripts))
    assert night.land() == []
    assert_same(night.far, night.laptop)


def test_edits_that_do_not_overlap_are_combined(home):
    there = "sed -i 1s/.*/night/ a; git commit -qam night; echo n > n"
    night = Night(home, there=there, here="sed -i 20s/.*/train/ a; echo t > t; git rm -q b")
    assert night.land() == []
    assert sh(night.laptop, "head -1 a; tail -1 a; git log -1 --format=%s").split() == ["night", "train", "night"]
    assert sh(night.laptop, "git status --porcelain").splitlines() == [" M a", "D  b", "?? n", "?? t"]
    assert sh(night.laptop, "git show refs/handoff/k3f9x2/before:a | sed -n '1p;$p'").split() == ["1", "train"]


def test_commits_on_both_sides_are_merged(home):
    there, here = (
        f"sed -i {line}s/.*/{word}/ a; git commit -qam {word}" for line, word in ((1, "night"), (20, "train"))
    )
    night = Night(home, there=there, here=here)
    assert night.land() == []
    assert sh(night.laptop, "git status --porcelain; git log --no-walk=unsorted --format=%s HEAD^1 HEAD^2").split() == [
        "train",
        "night",
    ]
    assert sh(night.laptop, "git show HEAD:a | sed -n '1p;$p'").split() == ["night", "train"]


def test_a_branch_that_both_moved_arrives_under_another_name(home):
    commit = "git branch -f side $(git commit-tree HEAD^{{tree}} -p HEAD -m {})"
    night = Night(home, "git branch side", commit.format("night"), commit.format("train"))
    assert night.land() == []
    assert sh(night.laptop, "git log --no-walk=unsorted --format=%s side handoff-k3f9x2/side").split() == [
        "train",
        "night",
    ]


def test_a_branch_that_the_session_never_had_moves_only_with_a_word(home):
    night = Night(home, "true", "git branch side $(git commit-tree HEAD^{tree} -p HEAD -m night)", "git branch side")
    assert night.land() == [] and "Your side has moved forward" in night.said


def test_a_submodules_work_comes_home(home):
    there = "cd lib; echo n > l; git commit -qam night"
    night = Night(home, SUBMODULE, there)
    assert night.land() == []
    assert_same(night.far / "lib", night.laptop / "lib")


@pytest.mark.parametrize(
    ("there", "here", "why"),
    [
        ("echo night > b", "echo train > b", "both sides changed b"),
        ("git branch -m main main/fix", "", "moved to main/fix"),
        ("git init -q n; echo 1 > n/f", "echo mine > n", "is not the repo"),
        ("git rev-parse HEAD > .git/shallow", "", "only part of a history"),
        ("rm b", "echo train > b", "both sides changed b"),
        ("echo night > b", "git checkout -qb elsewhere", "you moved to elsewhere"),
        ("echo night > secret", "echo secret >> .git/info/exclude; echo mine > secret", "both sides changed secret"),
        ("echo night > out", "echo out >> .git/info/exclude; mkdir out; echo mine > out/o", "out is in the way"),
        ("mkdir out; echo n > out/n", "echo out >> .git/info/exclude; ln -s d out", "out is in the way"),
        ("rm -r d; echo f > d", "echo mine > d/new", "in the way"),
        ("git commit -q --amend -m other", "git commit -q --allow-empty -m mine", "rewrote its history"),
        ("git checkout -qb feature", "git commit -q --allow-empty -m mine", "moved to feature"),
        ("git checkout -qb feature", "git worktree add -qb feature ../linked", "moved to feature"),
        (r"printf 'a\0night' > b", r"printf 'a\0train' > b", "both sides changed b"),
    ],
)
def test_an_overlap_leaves_every_byte_alone(home, there, here, why):
    night = Night(home, there=f"echo harmless > h; {there}", here=here)
    before = every_byte(night.laptop)
    assert why in " ".join(night.land())
    assert every_byte(night.laptop) == before
    assert_same(night.far, night.staged.root / "repo")


def test_a_commit_that_the_user_dropped_does_not_come_back(home):
    night = Night(
        home,
        "echo s > s; git add s; git commit -qm secret",
        "git commit -q --allow-empty -m n",
        "git reset -q --hard @~",
    )
    assert "rewrote its history" in night.land()[0]


def test_a_file_takes_the_place_of_empty_folders(home):
    night = Night(home, there="echo night > u", here="mkdir -p u/v/w")
    assert night.land() == []
    assert (night.laptop / "u").read_text() == "night\n"


@pytest.mark.parametrize("step", ["write_files", "write_index", "write_stashes", "write_refs", "refresh_index"])
def test_a_landing_that_is_cut_is_finished_by_the_next(home, monkeypatch, step):
    there = "sed -i 1s/.*/night/ a; git commit -qam night; echo s > b; git stash -q; echo n > n"
    here = "sed -i 20s/.*/train/ a"
    night = Night(home, there=there, here=here)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(apply, step, lambda *_: 1 / 0)
        night.land()
    assert night.land() == []
    sh(night.far, here)
    assert (as_git_sees_it(night.laptop), working_files(night.laptop)) == (
        as_git_sees_it(night.far),
        working_files(night.far),
    )
