"""The tip first, and old commits afterwards."""

import pytest

from handoff.core.laptop_record import Handoff, StartRequest
from handoff.git import shallow
from handoff.git.snapshot import Repo
from handoff.laptop.outbound import tip_first
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker, init_repo
from integration.lab.support import write
from tests import records
from tests.repos import assert_same, every_byte, make_repo, sh

OLD = """for n in 1 2 3 4; do head -c 900000 /dev/urandom > big; git add big; git commit -qm "old $n"
git tag -a -m v v$n; done; git branch stale HEAD~; git rm -q big; git commit -qm small
git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q origin; git branch -qu origin/main
for n in $(seq 60); do echo $n > a; git commit -qam "pushed $n"; done; git push -q
"""


def pack_tip(packer, have=()):
    have = {"app": list(have)}
    return packer.pack_tip(have, {place: cut for place, (cut, _) in packer.find_cuts(have, ["app"]).items()})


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
    sent = pack_tip(packer)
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
    unpacker.unpack(pack_tip(packer).number)
    packer.look()
    assert not packer.has_changed()
    sh(repo, "git checkout -q stale")
    unpacker.unpack(packer.pack({}).number)
    assert (home / "far/app/big").read_bytes() == (repo / "big").read_bytes()


@pytest.mark.parametrize("script", ["true", f"{OLD} git rev-parse HEAD~3 > .git/shallow"])
def test_a_short_history_goes_whole(home, script):
    assert not pack_tip(Packer(ShipmentFolder(home / "out"), Checkouts({"app": make_repo(home / "app", script)}))).cuts


# The settings, whether `--shallow` is given, what is left of a shipment on its way, and the places that are cut.
CHOICES = [
    ("", False, None, ["app", "app/lib"]),
    ("", False, 1_000_000, []),
    ("shallow = false", False, None, []),
    ("shallow = false", True, None, ["app", "app/lib"]),
    ("[workstations.ws]\nshallow = false", False, None, []),
    ('shallow = true\n[repos."~/app"]\nshallow = false', False, None, []),
    ('shallow = false\n[repos."~/app/lib"]\nshallow = true', False, None, ["app/lib"]),
    ('[repos."~/app/lib"]\nshallow = false', False, None, ["app"]),
    ('[repos."~/app"]\nshallow = false\n[repos."~/app/lib"]\nname = "lib"', False, None, []),
]


def test_the_size_the_settings_and_the_flag_decide_what_follows_later(home):
    repo = make_repo(home / "app", OLD)
    make_repo(
        repo / "lib", "head -c 1100000 /dev/urandom > c; git add c; git commit -qm c; git rm -q c; git commit -qm d"
    )
    packer = Packer(ShipmentFolder(home / "out"), Checkouts({"app": repo}))
    packer.look()
    for text, flag, unsent, cut in CHOICES:
        write(home / ".config/handoff/config.toml", text)
        handoff = Handoff(records.bare_spec(), "ws", "/", request=StartRequest(shallow=flag))
        assert sorted(tip_first.cuts(handoff, packer, {}, unsent)) == cut, text


def test_a_receiver_with_an_older_clone_is_sent_neither_its_files_nor_a_needless_cut(home):
    tip = "head -c 2000000 /dev/urandom > kept; git add kept; git commit -qm kept; git clone -q --no-local . ../clone; "
    repo = make_repo(home / "app", tip + OLD)
    had = sh(home / "clone", "git rev-parse HEAD").split()
    out = ShipmentFolder(home / "out")
    sent = pack_tip(Packer(out, Checkouts({"app": repo})), had)
    assert sent.cuts and sum(out.sizes().values()) < 100_000
    Unpacker(out, init_repo(home / "far", "app", "sha1", home / "clone/.git").parent).unpack(sent.number)

    sh(repo, "git checkout -qb side; " + OLD.partition("git tag")[0] + "done; git rm -q big; git commit -qm gone")
    sh(repo, "git tag release; git checkout -q main; git branch -qD side")
    had = sh(repo, "git rev-parse main stale v4").split()
    cut = pack_tip(Packer(ShipmentFolder(home / "again"), Checkouts({"app": repo})), had).cut("app")
    assert cut.boundary == [] and "refs/tags/release" in cut.refs


def test_a_session_that_deepens_its_history_by_itself_still_comes_home_and_ends_up_whole(home):
    repo, out, copy = make_repo(home / "app", OLD), ShipmentFolder(home / "out"), home / "far/app"
    sent = pack_tip(Packer(out, Checkouts({"app": repo})))
    Unpacker(out, copy.parent).unpack(sent.number)
    sh(copy, "git fetch -q --deepen=3 --no-tags file://$HOME/origin main")
    assert (copy / ".git/shallow").read_text().split() != sent.cut("app").boundary
    found = Checkouts.arrived(copy.parent, ["app"], sent)
    found.whole = {"app": sent.older_tips("app")}
    assert found.snapshots()[0][2].shallow == ""

    with open(home / "rest", "wb") as rest:
        shallow.pack_rest(repo, sent.cut("app"), [], rest)
    shallow.deepen(Repo(copy), sent.cut("app"), home / "rest")
    assert not (copy / ".git/shallow").exists() and "refs/heads/stale" not in found.snapshots()[0][2].refs
    # A laptop that has lost its repo gets the old branches too.
    found.whole = {}
    assert "refs/heads/stale" in found.snapshots()[0][2].refs
