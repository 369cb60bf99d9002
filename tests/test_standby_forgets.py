"""A standby keeps only what the current state needs."""

import pytest

from handoff.shipment.unpacker import Unpacker
from integration.lab.marks import rare
from tests.repos import Trip, assert_same, make_repo, sh

SECRET = "made-up-secret-4711"
MAKE = f"echo {SECRET} > .env"
IGNORE = "echo .env > .gitignore"


def places_with_secret(trip):
    """Search the shipments, the objects of their packs, the copy's files and the copy's git objects."""
    script = f"""git init -q --bare opened; cp -r {trip.source}/.git/objects opened/known
        for pack in shipments/*.pack; do
            GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/opened/known git -C opened index-pack --stdin --fix-thin <$pack || :
        done > /dev/null 2>&1
        grep -rl {SECRET} shipments far || true
        for repo in opened $(dirname $(find far -name .git)); do
            git -C $repo cat-file --batch-all-objects --batch | grep -aq {SECRET} && echo $repo || true
        done; rm -rf opened"""
    return sh(trip.copy.parents[1], script).split()


@pytest.mark.parametrize("reconnects", [True, rare(False)])
@pytest.mark.parametrize(
    ("made", "withdrawn"),
    [
        (MAKE, IGNORE),
        (f"{MAKE}; git add .env", f"git rm -q --cached .env; {IGNORE}"),
        (f"{MAKE}; git add .env; git commit -qm oops", f"git reset -q @~; {IGNORE}"),
        (f"{MAKE}; git stash -qu", "git stash drop -q"),
        (f"echo {SECRET} > b", "echo harmless > b"),
        (f"git init -q n; cd n; {MAKE}; git add .env; git commit -qm oops", "rm -rf n"),
    ],
)
def test_what_no_longer_travels_is_erased(home, made, withdrawn, reconnects):
    trip = Trip(make_repo(home / "code/repo", "echo kept > kept; echo staged > staged; git add staged"), home)
    trip.go()
    later, made_again = "git commit -qam later --allow-empty", f"rm -f .gitignore; {made}"
    for script, has_secret in ((made, True), (withdrawn, False), (later, False), (made_again, True)):
        sh(trip.source, script)
        if reconnects:
            trip.unpacker = Unpacker(trip.shipments, trip.copy.parent)
        trip.go()
        assert bool(places_with_secret(trip)) == has_secret
        assert_same(trip.source, trip.copy, ignored=[] if has_secret else [".env"])
        assert sh(trip.copy, "git fsck --no-dangling 2>&1") == ""


def test_old_versions_of_a_file_take_no_room(home):
    trip = Trip(make_repo(home / "code/repo"), home)
    for _ in range(5):
        sh(trip.source, "head -c 1000000 /dev/urandom > data")
        trip.go()
    assert 1_000_000 <= int(sh(home, "du -s --block-size=1 shipments").split()[0]) < 1_200_000
