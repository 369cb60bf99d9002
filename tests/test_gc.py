"""What `gc` keeps for the next handoff, and the refs and trust entries that it frees."""

import json
import os
import time
from dataclasses import replace

import pytest

from handoff.core import messages
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Stage
from handoff.core.records import HandoffSpec, Worktree
from handoff.git import objects, stores
from handoff.laptop.upkeep import old_refs
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs
from handoff.workstation.requests import arrival, gc
from handoff.workstation.session.hosted import HostedHandoff
from integration.lab.support import write
from tests.records import editing
from tests.repos import Night, every_byte, sh
from tests.test_damaged_work import ID, RoundTrip

PUSHED = """git clone -q --bare . ../origin; git remote add origin ~/code/origin; git fetch -q origin
echo UNPUSHED > b; git commit -qam UNPUSHED; echo STASHED > b; git stash -q; echo STAGED > b; git add b
"""


def collect(trip, dry_run=False, **options):
    request = messages.Collect({ID: 0}, dry_run, force=True)
    return [item for item in gc.collect(trip.hosted.journal, request, **options) if "pushed commits" in item.what]


def test_a_store_has_only_what_remote_branches_reach_and_a_handoff_outlives_it(home):
    trip = RoundTrip(home, PUSHED, "echo NIGHT > b; git commit -qam NIGHT")
    plan = collect(trip, dry_run=True)
    assert not stores.listed() and plan == collect(trip) and not trip.far.exists()
    assert plan[0].what == "pushed commits of origin" and "30 days" in plan[0].kept and "2.0 GB" in plan[0].kept
    (store,) = stores.listed()
    listed = sh(store, "git cat-file --batch-all-objects --batch-check='%(objectname)'").split()
    assert set(listed) == set(sh(trip.laptop, "git rev-list --objects --no-object-names --remotes").split())

    # Another clone of the same origin.
    hint = messages.RepoHint("x", "/x", "", "sha1", objects.sample_commits(trip.laptop), f"{home}/code/origin.git")
    next_one = HostedHandoff(trip.hosted.journal, "next")
    (have,) = arrival._make_repo(next_one, hint)
    assert not collect(trip, keep_stores=False)[0].kept and not stores.listed()
    assert sh(next_one.root / "x", f"git show {have}:b") == "b\n"


@pytest.mark.parametrize(
    "harm", ["rm .git/objects/pack/*.pack", "rm -rf .git/refs", "truncate -s 9 .git/objects/pack/*"]
)
def test_a_damaged_store_offers_nothing(home, harm):
    trip = RoundTrip(home, PUSHED)
    collect(trip)
    sh(stores.listed()[0], f"chmod -R u+w .; {harm}")
    hint = messages.RepoHint("x", "/x", "", "sha1", objects.sample_commits(trip.laptop), f"{home}/code/origin")
    assert arrival._make_repo(HostedHandoff(trip.hosted.journal, "next"), hint) == []


def test_stores_go_by_age_and_by_size_the_longest_unused_first(home, monkeypatch):
    monkeypatch.setattr(stores, "MOST_BYTES", 250)
    for name, days in (("new", 1), ("older", 2), ("crowded", 3), ("aged", 31)):
        store = stores.folder(name, "")
        write(store / ".git/objects/pack/a.pack", "x" * (1 if name == "aged" else 100))
        os.utime(store, (time.time() - days * 86400,) * 2)
    gc.collect(WorkstationJournal(None), messages.Collect({}, dry_run=False))
    assert list(map(stores.label, stores.listed())) == ["new", "older"]


@pytest.mark.parametrize("script", ["true", PUSHED + "git rev-parse origin/main > .git/shallow"])
def test_no_store_is_made_of_a_repo_with_no_remote_branch_or_a_short_history(home, script):
    assert collect(RoundTrip(home, script)) == []


def test_trust_goes_with_its_folder_unless_the_user_has_added_to_it(home):
    trip = RoundTrip(home, there="echo night > b")
    with editing(trip.hosted.journal, "freed") as record:
        record.stage = Stage.CLOSED
    earlier = dirs.worktrees("freed")
    trusted = {"hasTrustDialogAccepted": True, "allowedTools": []}
    own = {str(home / "app"): trusted, f"{earlier}x": trusted, f"{earlier}/b": {"mcpServers": {"db": {}}}}
    kept = {str(trip.far): trusted, str(trip.hosted.folder / "overlay/known"): trusted}
    state = write(home / ".claude.json", json.dumps({"a": 1, "projects": own | kept | {f"{earlier}/a": trusted}}))
    before = state.read_text()

    def projects_after(**options):
        gc.collect(trip.hosted.journal, messages.Collect({ID: 0}, **options))
        return json.loads(state.read_text())["projects"]

    assert projects_after(dry_run=True, force=True) == json.loads(before)["projects"]
    assert projects_after(dry_run=False) == own | kept
    assert projects_after(dry_run=False, force=True) == own and json.loads(state.read_text())["a"] == 1


def handoff_of(repo, id=ID):
    spec = HandoffSpec(id, 1, "pi", "s", "", Group("", ""), [Worktree("", str(repo), "repo")], "repo")
    return Handoff(spec, "ws", str(repo), created=1, at_rest_since=2)


def refs_left(repo):
    return [name.split("/", 3)[3] for name in sh(repo, "git for-each-ref --format='%(refname)' refs/handoff").split()]


@pytest.mark.parametrize(
    ("evening", "night", "morning", "left"),
    [
        ("", "echo n > b; git commit -qam n", "", []),
        ("echo e > u; ln -s a l", "echo n > b; git rm -q a", "", []),
        ("echo e > u", "echo n > b", "git add -A; git commit -qm m; echo later > b; git mv u v; git commit -qam l", []),
        ("", "echo n > b", "git stash -q", []),
        ("", "echo n > b", "git checkout -q .", ["session"]),
        ("echo e > b", "echo n > b; git commit -qam n", "", ["before"]),
        ("echo staged > b; git add b; echo e > b", "echo n > u", "git add -A; git commit -qm m", ["before", "session"]),
        ("", "echo n > b; git commit -qam n", "git reset -q HEAD~", ["session"]),
        ("git commit -q --allow-empty -m e", "git reset -q HEAD~", "", ["before", "before-refs/heads/main"]),
    ],
)
def test_a_ref_goes_only_if_the_repo_has_all_of_it_elsewhere(home, evening, night, morning, left):
    trip = Night(home, evening, night)
    assert trip.land() == [] and refs_left(trip.laptop)
    sh(trip.laptop, morning)
    before, handoff = every_byte(trip.laptop), handoff_of(trip.laptop)
    plan = old_refs.collect([handoff], [], dry_run=True)
    assert every_byte(trip.laptop) == before
    assert old_refs.collect([handoff], [], dry_run=False) == plan and refs_left(trip.laptop) == left
    assert all(name in plan[-1].kept for name in left)


def test_refs_stay_while_another_back_may_read_them_and_go_in_nested_repos_too(home):
    trip = Night(home, "git clone -q . lib", "echo n > lib/b")
    trip.land()
    lib, handoff, away = trip.laptop / "lib", handoff_of(trip.laptop), handoff_of(trip.laptop, "other")
    sh(lib, "git update-ref refs/handoff/unknown/mine HEAD")
    assert old_refs.collect([handoff], [away], dry_run=False) == [] and "session" in refs_left(lib)
    old_refs.collect([handoff], [replace(away, created=3)], dry_run=False)
    assert refs_left(lib) == ["mine"]
