"""Combining the work of a session that began on the workstation with a clone on the laptop, with real git."""

import os
import random
import shutil
from contextlib import chdir

import pytest

from handoff.core.errors import Failure
from handoff.core.pull import OwnRepo
from handoff.laptop.pull import clones
from handoff.shipment import common_bases
from handoff.shipment.apply import Applier
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.own_checkouts import OwnCheckouts
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker, init_repo
from handoff.store.laptop_journal import LaptopJournal
from integration.lab.marks import rare
from tests import everyday
from tests.repos import every_byte, make_repo, sh, working_files

COMMIT = "git add -A; git commit -qm"


class Pull:
    """Two clones of one repo each run their script, and the workstation's work is fetched and verified."""

    def __init__(self, home, there="", here="", before="", clone="git clone -q"):
        self.home, self.laptop, self.far = home, make_repo(home / "code/repo", before), home / "far/repo"
        sh(home, f"{clone} file://{self.laptop} {self.far}")
        sh(self.far, there)
        sh(self.laptop, here)
        untouched = every_byte(self.far)
        own = Checkouts({"repo": self.laptop})
        have = {place: checkout.tips for place, _, checkout in own.snapshots()}
        have["repo"] += sh(self.laptop, "git rev-list --all").split()
        shipments, found = ShipmentFolder(home / "back"), OwnCheckouts({"repo": self.far}, have, 0o022)
        (home / "history").mkdir()
        packed = Packer(shipments, found).pack(have, home / "history")
        modified, self.staying = found.edited()
        assert every_byte(self.far) == untouched
        self.staged = Unpacker(shipments, home / "staged")
        for place in packed.repos.keys() & own.repos.keys():
            init_repo(self.staged.root, place, "sha1", own.repos[place].common)
        self.staged.unpack(1)
        self.bases, self.summary = common_bases.find(own, self.staged, modified)

    def land(self):
        outcome = Applier("k3f9x2", self.staged, self.bases, Homes({"repo": self.laptop}), self.home / "kept", 0).run()
        self.said = "\n".join(outcome.remarks)
        return outcome.overlaps

    def git(self, words):
        return sh(self.laptop, f"git {words}").split()


def test_commits_staged_and_unstaged_work_of_both_sides_are_combined(home):
    there = f"sed -i 2s/.*/there/ a; {COMMIT} there; echo s > staged; git add staged; echo u > new; rm b"
    pull = Pull(home, there, f"echo mine > mine; {COMMIT} here; sed -i 18s/.*/here/ a")
    assert (len(pull.summary.commits), sorted(pull.summary.files)) == (1, ["a", "b", "new", "staged"])
    assert not pull.land()
    assert {"there", "here"} < set((pull.laptop / "a").read_text().split())
    assert pull.git("status --porcelain") == ["M", "a", "D", "b", "A", "staged", "??", "new"]
    assert sorted(pull.git("log --no-merges --format=%s")) == ["here", "one", "there"]


def test_other_branches_tags_stashes_and_settings_stay_there(home):
    there = "git branch other; git tag t; echo s >> b; git stash -q; git config core.editor evil; git checkout -qb fix"
    pull = Pull(
        home,
        f"{there}; git worktree add -q sub; git branch -qu origin/main; echo '* -diff' > .git/info/attributes",
    )
    settings = (pull.laptop / ".git/config").read_text()
    assert not pull.land()
    assert pull.git("for-each-ref --format='%(refname:short)' refs/heads refs/tags refs/stash") == ["fix", "main"]
    assert not (pull.laptop / "sub").exists() and "from main to fix" in pull.said
    assert (pull.laptop / ".git/config").read_text() == settings and not (pull.laptop / ".git/info/attributes").exists()


@pytest.mark.parametrize(
    ("here", "follows"),
    [
        ("echo edit >> b", True),
        (f"echo m > m; {COMMIT} main", True),
        ("git branch fix", True),
        # Edits to other work would be carried along, commits would be left on no branch, or the branch has gone on.
        (f"echo m > m; {COMMIT} main; echo edit >> b", False),
        (f"git checkout -q --detach; echo m > m; {COMMIT} loose", False),
        (f"git checkout -qb fix; echo m > m; {COMMIT} mine; git checkout -q main", False),
    ],
)
def test_the_clone_follows_the_session_to_its_branch_where_that_mixes_nothing(home, here, follows):
    pull = Pull(home, f"git checkout -qb fix; echo f > f; {COMMIT} fix; echo u > u", here)
    main, untouched = pull.git("rev-parse main"), every_byte(pull.laptop)
    assert (not pull.land()) == follows
    assert pull.git("rev-parse main") == main
    if follows:
        assert pull.git("branch --show-current") == ["fix"] and pull.git("log --format=%s") == ["fix", "one"]
        assert (pull.laptop / "u").exists() and not (pull.laptop / "m").exists()
        assert ("edit" in (pull.laptop / "b").read_text()) == ("edit" in here)
    else:
        assert every_byte(pull.laptop) == untouched


def test_after_a_switch_to_the_sessions_branch_the_work_combines(home):
    pull = Pull(
        home, f"git checkout -qb fix; echo f > f; {COMMIT} fix", f"git checkout -qb fix; echo m > m; {COMMIT} m"
    )
    assert not pull.land() and {"f", "m"} < working_files(pull.laptop).keys()


@pytest.mark.parametrize(
    ("clone", "there"),
    [
        ("umask 002; git clone -q", "umask 002"),
        ("git clone -q -c core.autocrlf=true", "true"),
        ("git clone -q --depth 1", "true"),
        ("git clone -q --sparse", "true"),
        ("git clone -q", "echo local >> b; git update-index --skip-worktree b"),
    ],
)
def test_how_the_workstation_checks_files_out_changes_nothing_here(home, clone, there):
    pull = Pull(home, f"{there}; echo new > new", "echo here >> a", f"echo 2 > two; {COMMIT} two", clone)
    before = working_files(pull.laptop)
    assert not pull.land() and "discarded" not in pull.said
    assert working_files(pull.laptop) == before | {"new": working_files(pull.laptop)["new"]}
    assert (pull.laptop / "new").stat().st_mode & 0o777 == 0o644
    assert pull.git("status --porcelain") == ["M", "a", "??", "new"] and not (pull.laptop / ".git/shallow").exists()


def test_a_file_that_git_encrypts_never_crosses_decrypted(home):
    crypt = "git config filter.git-crypt.clean rev; git config filter.git-crypt.smudge rev"
    crypt += "; git config filter.git-crypt.required true"
    before = f"{crypt}; echo '*.key filter=git-crypt' > .gitattributes; echo secret | tee a.key > b.key; {COMMIT} keys"
    pull = Pull(home, f"{crypt}; rm *.key; git checkout -q .; echo edited > b.key", before=before)
    assert not pull.land() and pull.staying == [pull.far / "b.key"]
    assert {(pull.laptop / name).read_text() for name in ("a.key", "b.key")} == {"secret\n"}
    assert {(pull.staged.root / "repo" / name).read_text() for name in ("a.key", "b.key")} == {"terces\n"}


def test_a_submodule_is_combined_from_its_own_common_commit(home):
    make_repo(home / "lib")
    add = f"git -c protocol.file.allow=always submodule -q add {home}/lib lib; {COMMIT} lib"
    clone = "git -c protocol.file.allow=always clone -q --recurse-submodules"
    pull = Pull(home, "echo there >> lib/b", "echo here >> lib/a", add, clone)
    assert not pull.land()
    assert sh(pull.laptop / "lib", "git diff --name-only").split() == ["a", "b"]


@pytest.mark.parametrize("seed", [*range(12), *map(rare, range(12, 150))])
def test_after_any_ordinary_day_the_laptop_loses_nothing_and_has_the_sessions_work(home, seed):
    generator = random.Random(seed)
    there, here = (everyday.script(generator, count).replace("git worktree", ":") for count in (7, seed % 5))
    pull = Pull(home, there, here, everyday.SET_UP)
    untouched = every_byte(pull.laptop)
    work = sh(pull.far, "git rev-list HEAD; git ls-files -zmo --exclude-standard | xargs -0rn1 git hash-object || true")
    had = everyday.possessions(pull.laptop) | dict.fromkeys(work.split(), "the session's")
    if pull.land():
        assert every_byte(pull.laptop) == untouched
        named = [pull.staged.root]
    else:
        shutil.rmtree(pull.staged.root)
        named = [side for side in home.glob("kept/*") if f"~/kept/{side.name}" in pull.said]
    everyday.assert_nothing_lost(had, pull.laptop, named)


def described(root, remotes=(), branch="refs/heads/main"):
    commits = sh(root, "git rev-list HEAD").split()
    return OwnRepo("build", "/home/me/src/app", "src/app", "app", branch, list(remotes), commits)


def found(repo, cwd):
    with chdir(cwd):
        try:
            return clones.find(repo, LaptopJournal(None))
        except Failure as failure:
            return failure.notice.code


def test_the_clone_is_the_current_one_or_else_the_only_one_that_is_found(home):
    first = make_repo(home / "work/acme/renamed")
    other = make_repo(
        home / "src/app", "git commit -q --amend -m other; git reflog expire --expire=all --all; git prune"
    )
    repo = described(first)
    assert found(repo, other) == first
    sh(first, f"git worktree add -q -b fix {home}/work/fix")
    assert found(repo, home) == first
    assert found(described(first, branch="refs/heads/fix"), first / "d") == home / "work/fix"
    sh(home, f"git clone -q {first} second")
    assert (found(repo, home), found(repo, home / "second")) == ("which_clone", home / "second")
    sh(other, "git remote add origin git@Example.com:acme/app.git")
    assert found(described(first, ["https://example.com/acme/app"]), home) == other
    assert found(OwnRepo("build", "/x", "", "x", None, [], ["0" * 40]), first) == "no_clone"


def test_into_takes_a_clone_or_a_new_folder_and_no_other(home):
    clone, other = (
        make_repo(home / "app"),
        make_repo(home / "other", "git commit -q --amend -m other; git reflog expire --expire=all --all; git prune"),
    )
    repo = described(clone)
    assert (clones.named(repo, clone / "d"), clones.named(repo, home / "new")) == (clone, home / "new")
    for folder, code in ((other, "no_clone"), (home, "not_a_repo"), (os.devnull, "not_a_repo")):
        with pytest.raises(Failure) as refused:
            clones.named(repo, home / folder)
        assert refused.value.notice.code == code
