"""The tip first, and old commits afterwards."""

import pytest

from handoff.git import shallow
from handoff.git.snapshot import Repo
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker
from tests.repos import assert_same, every_byte, make_repo, sh

OLD = """for n in 1 2 3 4; do head -c 900000 /dev/urandom > big; git add big; git commit -qm "old $n"
git tag -a -m v v$n; done; git branch stale HEAD~; git rm -q big; git commit -qm small
git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q origin; git branch -qu origin/main
for n in $(seq 60); do echo $n > a; git commit -qam "pushed $n"; done; git push -q
"""
CLASH = "git checkout -qb side HEAD~55; echo side > a; git commit -qam side; "


@pytest.mark.parametrize(
    ("evening", "night"),
    [
        ("echo e > u", "git commit -q --allow-empty -m night; git push -q"),
        ("for n in $(seq 70); do git commit -q --allow-empty -m $n; done", "git push -q"),
        ("git checkout -q HEAD~58; echo s > b; git stash -q; git checkout -q main", "git stash pop -q"),
        (f"{CLASH} git checkout -q main; git merge -q side || true", "git commit -qa --no-edit; git push -q"),
        (f"{CLASH} git rebase -q main || true", "git add a; GIT_EDITOR=: git rebase --continue"),
        (
            "git checkout -q -b side v3; git commit -q --allow-empty -m side; git checkout -q main; "
            "git merge -q -s ours side; git branch -qD side; for n in 1 2 3; do echo $n > b; git commit -qam $n; done; "
            "git push -q",
            "git log -4",
        ),
        ("git remote remove origin", "git branch v1/x; git tag v2; git branch stale/sub"),
    ],
)
def test_the_work_goes_on_without_old_commits_and_they_follow(home, evening, night):
    repo = make_repo(home / "app", OLD + evening)
    before, out, copy = every_byte(repo), ShipmentFolder(home / "out"), home / "far/app"
    packer = Packer(out, Checkouts({"app": repo}))
    packer.pack({})
    sent = packer.pack_tip({})
    assert out.numbers() == [sent.number] and sum(out.sizes().values()) < 1_100_000
    Unpacker(out, copy.parent).unpack(sent.number)
    assert sh(copy, "git rev-parse --is-shallow-repository").strip() == "true" and every_byte(repo) == before

    with open(home / "rest", "wb") as rest:
        shallow.pack_rest(repo, sent.cut("app"), [], rest)
    sh(home, "cp -R far untouched; cp -R origin far/origin")
    sh(copy, night)
    for folder in (copy, copy, home / "untouched/app"):
        shallow.deepen(Repo(folder), sent.cut("app"), home / "rest")
        assert sh(folder, "git fsck --no-dangling; git rev-parse --is-shallow-repository").strip() == "false"
    assert_same(repo, home / "untouched/app")
    assert sh(copy, "git log --format=%s v1 -1").strip() == "old 1"


def test_a_later_shipment_brings_an_old_branch_that_was_checked_out_meanwhile(home):
    repo, out = make_repo(home / "app", OLD), ShipmentFolder(home / "out")
    packer, unpacker = Packer(out, Checkouts({"app": repo})), Unpacker(out, home / "far")
    unpacker.unpack(packer.pack_tip({}).number)
    packer.look()
    assert not packer.has_changed()
    sh(repo, "git checkout -q stale")
    unpacker.unpack(packer.pack({}).number)
    assert (home / "far/app/big").read_bytes() == (repo / "big").read_bytes()


@pytest.mark.parametrize("script", ["true", f"{OLD} git rev-parse HEAD~3 > .git/shallow"])
def test_a_short_history_goes_whole(home, script):
    assert (
        not Packer(ShipmentFolder(home / "out"), Checkouts({"app": make_repo(home / "app", script)})).pack_tip({}).cuts
    )
