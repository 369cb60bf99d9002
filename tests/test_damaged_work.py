"""Work that the session left in unusual places still comes home, is counted, and is not deleted by `gc`."""

import os
import shutil

import pytest

from handoff.core import messages
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff, Return, Sent
from handoff.core.phases import Stage
from handoff.core.records import HandoffSpec, Worktree
from handoff.core.workstation_record import Arrival, HistoryState, Moment
from handoff.laptop.inbound import apply, conflicts, fetch
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs
from handoff.workstation.requests import gc
from handoff.workstation.requests.dispatch import HANDLERS
from handoff.workstation.session import work_diff
from handoff.workstation.session.hosted import HostedHandoff
from integration.lab.support import newer_git
from tests.records import context_of, editing
from tests.repos import Night, assert_same, make_repo, sh, working_files

ID = "k3f9x2"
SUBMODULE = (
    "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib; git submodule -q add ~/lib lib; git commit -qm s"
)


class DirectLink:
    """Calls the workstation's handlers in this process."""

    def __init__(self, hosted):
        self._hosted = hosted

    def call(self, request):
        return HANDLERS[type(request)](self._hosted, request)

    def send(self, request):
        reply = self.call(request)
        return type("Reply", (), {"body": lambda: reply})


class RoundTrip:
    """A handoff that has ended on the workstation, with the real requests and steps of `back` and `gc`."""

    def __init__(self, home, before="", there=""):
        self.laptop = make_repo(home / "code/repo", before)
        spec = HandoffSpec(ID, 1, "pi", "s", "", Group("", ""), [Worktree("", str(self.laptop), "repo")], "repo")
        self.hosted = HostedHandoff(WorkstationJournal(None), ID)
        self.far = self.hosted.root / "repo"
        out = ShipmentFolder(dirs.handoff(ID) / "out")
        Packer(out, Checkouts({"repo": self.laptop})).pack({})
        shutil.copytree(out.folder, self.hosted.folder / "out")
        Unpacker(ShipmentFolder(self.hosted.folder / "out"), self.hosted.root).unpack(1)
        for name in ("history", "shelf"):
            (self.hosted.folder / name).mkdir()
        with editing(self.hosted.journal, ID) as record:
            record.spec, record.stage, record.arrival = spec, Stage.CLOSED, Arrival(unpacked=1, prompt="go")
            record.history = HistoryState(imported=True, moved_out=True, marks={Moment.ARRIVED: 0})
        self.journal = LaptopJournal.open()
        self.journal.adopt(Handoff(spec, "ws", str(self.laptop), sent=Sent(shipment=1), back=Return(attempt=1)))
        # File times have a coarser clock than this test's steps.
        sh(self.far, f"sleep 0.02\n{there}")

    def back(self):
        context = context_of(self.journal, ID)
        context.dial_main = context.link = lambda: DirectLink(self.hosted)
        context.agent.program.require = lambda: ""
        fetch.fetch(context, context.handoff())
        outcome = apply.apply_work(context.handoff())
        self.said = "\n".join([*outcome.remarks, *(warning.message for warning in context.handoff().warnings)])
        return outcome.overlaps

    def gc(self, attempt):
        """What `gc` finds only on the workstation."""
        (item,) = gc.collect(self.hosted.journal, messages.Collect({ID: attempt}, dry_run=True, only=ID))
        return item.only_there


DAMAGE = ["rm -rf .git", "rm -rf .git/*", "rm -rf .git/objects/*", "echo junk > .git/HEAD", "echo junk > .git/index"]


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_files_come_home_though_the_git_folder_is_gone_or_broken(home, damage):
    before = (
        "echo 'tracked*' > .gitignore; echo t > tracked; git add -Af; git commit -qm i; echo evening > b; git add b"
    )
    trip = RoundTrip(home, before, f"echo night > a; echo n > new; rm d/c; rmdir d; {damage}")
    refs = sh(trip.laptop, "git for-each-ref refs/heads; git ls-files --stage")
    assert trip.back() == []
    assert working_files(trip.laptop) == working_files(trip.far)
    assert sh(trip.laptop, "git for-each-ref refs/heads; git ls-files --stage") == refs
    assert "git folder" in trip.said
    assert any("broken-git" in name for name in trip.gc(1)) == (damage != "rm -rf .git")
    assert {"a", "new"} <= set(trip.journal.get(ID).back.fetched.summary.files)


def test_such_files_can_be_merged_after_an_overlap(home):
    trip = RoundTrip(home, there="echo night > b; rm -rf .git")
    sh(trip.laptop, "echo train > b")
    assert trip.back() == ["repo: both sides changed b"]
    assert sh(dirs.returned(ID) / "repo", "git status -s; git log --format=%s") == " M b\none\n"


@pytest.mark.parametrize("deleted", ["lib/.git", ".git lib/.git"])
def test_so_do_those_of_a_submodule(home, deleted):
    trip = RoundTrip(home, SUBMODULE, f"echo night > lib/n; rm -rf {deleted}")
    assert trip.back() == []
    assert sh(trip.laptop, "git status -s; git -C lib status -s") == " ? lib\n?? n\n"


def test_a_repo_that_the_night_began_anew_comes_home_and_the_old_commits_are_kept(home):
    trip = RoundTrip(home, there="rm -rf .git; git init -q; echo night > b; git add -A; git commit -qm anew")
    assert trip.back() == []
    assert_same(trip.far, trip.laptop)
    assert sh(trip.laptop, f"git log --format=%s refs/handoff/{ID}/before-refs/heads/main") == "one\n"


def test_a_worktree_of_the_sessions_whose_git_folder_is_gone_is_named_and_kept(home):
    trip = RoundTrip(home, there="git worktree add -q ../fix; echo night > ../fix/n; rm -rf .git")
    assert trip.back() == []
    assert "stays on ws: fix" in trip.said and "fix" in trip.gc(1)


def test_a_checkout_that_the_night_deleted_whole_leaves_the_laptops_as_it_is(home):
    trip = RoundTrip(home, "echo evening > b", "cd ..; rm -rf repo")
    before = working_files(trip.laptop)
    assert trip.back() == []
    assert working_files(trip.laptop) == before
    assert "deleted its copy of repo" in trip.said


@pytest.mark.parametrize("lost", ["", "out/1.json", "out/1.blobs"])
def test_the_work_comes_home_though_the_laptop_has_lost_what_it_sent(home, lost):
    trip = RoundTrip(home, "echo evening > untouched; sed -i 1s/.*/evening/ a", "sed -i 20s/.*/night/ a")
    sh(home, f"rm -r {dirs.handoff(ID) / lost}")
    assert trip.back() == []
    assert_same(trip.far, trip.laptop)
    assert not conflicts.was_pulled(trip.journal.get(ID))


COMMIT = "echo lost > b; git commit -qam left"


@pytest.mark.parametrize(
    "there",
    [
        f"git checkout -q --detach; {COMMIT}; git checkout -q main",
        f"git checkout -q --detach; {COMMIT}; git checkout -q main; git gc -q",
        f"git worktree add -q --detach ../w; cd ../w; {COMMIT}; cd ../repo; git worktree remove ../w",
        f"git checkout -qb tried; {COMMIT}; git checkout -q main; git branch -qD tried",
    ],
)
def test_a_commit_that_no_ref_reaches_is_kept_by_gc_until_back_has_given_it_one(home, there):
    trip = RoundTrip(home, there=there)
    assert [line.split(" ", 2)[2] for line in trip.gc(0)] == ["left in repo"]
    assert trip.back() == []
    (ref,) = sh(trip.laptop, f"git for-each-ref --format='%(refname)' refs/handoff/{ID}/session-refs").split()
    shutil.rmtree(dirs.returned(ID))
    assert sh(trip.laptop, f"git gc -q --prune=now; git show {ref}:b") == "lost\n"
    assert ref in trip.said
    assert trip.gc(1) == []


def test_what_an_amend_a_rebase_or_a_stash_replaced_is_no_lost_work(home):
    there = f"""git checkout -qb f; {COMMIT}; git commit -q --amend -m again; echo s > a; git stash -q; git stash pop -q
        git checkout -q a; git checkout -q main; git commit -q --allow-empty -m m; git rebase -q main f"""
    trip = RoundTrip(home, there=there)
    assert trip.back() == []
    assert "session-refs" not in trip.said


@pytest.mark.parametrize(
    ("before", "there"),
    [
        (SUBMODULE, "cd lib"),
        (f"{SUBMODULE}; git submodule -q deinit lib", "git submodule -q update --init; cd lib"),
        ("git clone -q . lib", "cd lib"),
        ("", "git clone -q . lib; cd lib"),
        ("", "git worktree add -q lib; cd lib"),
    ],
)
def test_work_in_a_submodule_nested_repo_or_worktree_is_counted(home, before, there):
    trip = RoundTrip(home, before, f"{there}; echo 1 > one; git add one; git commit -qm inner; echo 2 > two")
    commits, files = work_diff.touched(trip.hosted)
    assert ([commit.split()[1] for commit in commits], files) == (["inner"], ["lib/one", "lib/two"])
    assert "+++ b/repo/lib/one" in work_diff.diff(trip.hosted, 0)


CONFLICT = "git checkout -qb x; echo x > b; git commit -qam x; git checkout -q main; echo y > b; git commit -qam y"


@pytest.mark.parametrize(
    ("command", "ref"),
    [("cherry-pick x", "CHERRY_PICK_HEAD"), ("revert x", "REVERT_HEAD"), ("rebase x", "REBASE_HEAD")],
)
@pytest.mark.parametrize("begun", ["before", "there"])
def test_a_cherry_pick_revert_or_rebase_under_way_travels_with_a_reftable_repo(home, monkeypatch, command, ref, begun):
    monkeypatch.setenv("PATH", f"{newer_git()}:{os.environ['PATH']}")
    sh(home, "git config --global init.defaultRefFormat reftable")
    begin = f"git {command} >/dev/null || true"
    finish = f"echo z > b; git add b; GIT_EDITOR=true git {command.split()[0]} --continue"
    night = Night(home, f"{CONFLICT}; {begin}", finish) if begun == "before" else Night(home, CONFLICT, begin)
    assert night.land() == []
    read = f"git rev-parse -q --verify {ref} || true"
    assert sh(night.laptop, read) == sh(night.far, read)
    assert begun == "before" or sh(night.laptop, read)
    assert not (night.laptop / ".git" / ref).exists()
