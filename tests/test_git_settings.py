"""Git's settings and hooks: which of the night's come home, and which of the laptop's hold in other checkouts."""

import shutil
import subprocess

import pytest

from tests.repos import Night, sh

ORIGIN = "git init -q --bare ../../origin; git remote add origin ~/origin; git push -q origin main"
REDIRECTS = """git config remote.origin.pushurl /elsewhere; git config remote.origin.push '+refs/heads/*:refs/heads/*'
    git remote add fork /fork; git config remote.pushDefault fork; git config branch.main.pushRemote fork
    git config alias.st status"""
NAMED = ("remote.origin.pushurl", "remote.origin.push", "remote.pushdefault", "remote.fork.url", "alias.st")
OVERLAP = {"there": "echo night > b", "here": "echo train > b"}
REFUSING_HOOK = "printf '#!/bin/sh\\necho refused by the laptop >&2; exit 1\\n' > {0}; chmod +x {0}"
SIGNING = """ssh-keygen -qt ed25519 -N '' -f ~/key; echo "test@example.invalid $(cat ~/key.pub)" > ~/signers
    git config gpg.format ssh; git config user.signingKey ~/key; git config gpg.ssh.allowedSignersFile ~/signers
    git config commit.gpgSign true"""
BOTH_COMMIT = {"there": "echo n > b; git commit -qam night", "here": "echo t > d/c; git commit -qam train"}


def settings_of(repo):
    return sh(repo, "git config --local --list").splitlines()


def complaint_about_commit(folder):
    result = subprocess.run(["git", "commit", "--allow-empty", "-m", "x"], cwd=folder, capture_output=True, text=True)
    return result.stderr.strip() if result.returncode else None


def test_only_the_upstream_of_a_new_branch_comes_home_and_the_rest_is_named(home):
    there = f"git branch new; git push -qu origin new; git branch -qu origin/main; {REDIRECTS}"
    night = Night(home, ORIGIN, there)
    before = settings_of(night.laptop)
    for _ in range(2):
        assert night.land() == []
    assert settings_of(night.laptop) == [*before, "branch.new.remote=origin", "branch.new.merge=refs/heads/new"]
    for key in (*NAMED, "branch.main.remote", "branch.main.pushremote"):
        assert key in night.said
    assert "branch.new" not in night.said


@pytest.mark.parametrize("remote", ["fork", "https://example.invalid/other.git"])
def test_an_upstream_on_a_remote_that_the_laptop_lacks_stays(home, remote):
    there = f"git branch new; git config branch.new.remote {remote}; git config branch.new.merge refs/heads/new"
    night = Night(home, ORIGIN, there)
    before = settings_of(night.laptop)
    assert night.land() == []
    assert settings_of(night.laptop) == before
    assert "branch.new.remote" in night.said


def test_a_night_that_changes_no_setting_names_none(home):
    night = Night(home, f"{ORIGIN}; git config alias.st status", "echo night > b")
    assert night.land() == []
    assert "settings" not in night.said


def test_a_repo_that_the_night_cloned_keeps_its_origin_and_loses_its_redirects(home):
    night = Night(home, ORIGIN, f"git clone -q ~/origin lib; cd lib; {REDIRECTS}")
    assert night.land() == []
    assert sh(night.laptop / "lib", "git remote get-url --push origin") == f"{home}/origin\n"
    assert [line for line in settings_of(night.laptop / "lib") if "push" in line] == []
    assert "remote.origin.pushurl" in night.said


def test_the_returned_copy_has_the_laptops_settings_and_not_the_nights(home):
    before = f"{ORIGIN}; git config push.default nothing; git config --global includeIf.gitdir:~/code/.path ~/work"
    (home / "work").write_text("[user]\nemail = work@example.invalid\n")
    night = Night(home, before, f"{OVERLAP['there']}; {REDIRECTS}", OVERLAP["here"])
    assert night.land()
    copy = night.staged.root / "repo"
    assert [line for line in settings_of(copy) if "push" in line] == ["push.default=nothing"]
    assert sh(copy, "git config user.email; git status -s") == "work@example.invalid\n M b\n"
    assert "remote.origin.pushurl" in night.said


@pytest.mark.parametrize(
    "before",
    [
        REFUSING_HOOK.format(".git/hooks/pre-commit"),
        f"mkdir hooks; {REFUSING_HOOK.format('hooks/pre-commit')}; git config core.hooksPath hooks",
    ],
)
def test_the_returned_copy_and_its_worktrees_run_the_laptops_hooks(home, before):
    there = "echo night > b; git worktree add -q ../fix; mkdir -p hooks; echo 'exit 0' > hooks/pre-commit"
    night = Night(home, before, there, OVERLAP["here"])
    assert night.land()
    for place in ("repo", "fix"):
        assert complaint_about_commit(night.staged.root / place) == "refused by the laptop"


def test_the_merge_that_back_adds_is_signed_and_the_nights_unsigned_commits_are_named(home):
    night = Night(home, SIGNING, **BOTH_COMMIT)
    assert night.land() == []
    shutil.rmtree(night.staged.root)
    assert sh(night.laptop, "git show -s --format='%G? %s' @ @^2") == "G Merge the work of handoff k3f9x2\nN night\n"
    assert "the session made 1 commit without a signature" in night.said


def test_a_merge_that_cannot_be_signed_is_left_to_the_user(home):
    night = Night(home, SIGNING, BOTH_COMMIT["there"], f"{BOTH_COMMIT['here']}; rm ~/key")
    head = sh(night.laptop, "git rev-parse HEAD")
    (overlap,) = night.land()
    assert "could not be signed" in overlap
    assert sh(night.laptop, "git rev-parse HEAD") == head


def test_the_commit_that_the_printed_merge_builds_on_is_signed(home):
    night = Night(home, f"{SIGNING}; echo evening > b", **OVERLAP)
    assert night.land()
    assert sh(night.staged.root / "repo", "git show -s --format=%G? refs/handoff/k3f9x2/base") == "G\n"
