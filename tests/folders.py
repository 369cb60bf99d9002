"""Making each kind of folder that a session may work in, and taking it on round trips without a link."""

import os
import shutil
from itertools import count

from handoff.git import jj, plain
from handoff.git.run import is_checkout
from handoff.git.snapshot import Repo
from handoff.shipment.apply import Applier
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker, init_repo
from integration.lab.support import TOOLS
from tests.repos import sh

JJ = TOOLS / "jj/bin/jj"
FILES = "seq 20 > a; echo b > b; mkdir d; echo c > d/c"
REPO = f"git init -q; {FILES}; git add -A; git commit -qm one"
_CLONE = f"(mkdir ../origin; cd ../origin; {REPO}; git config uploadpack.allowFilter true); git clone -q"
# For each kind: the script that makes it in ~/code/top, the plain folders that travel, and the repos that do.
KINDS = {
    "plain": (FILES, ["top"], []),
    "repos": (f"{FILES}; for n in api web; do (mkdir $n; cd $n; {REPO}); done", ["top"], ["top/api"]),
    "bare": (
        f"{_CLONE} --bare ../origin .bare; echo 'gitdir: ./.bare' > .git; {FILES};"
        "for n in main fix idle; do git worktree add -q $n; done",
        ["top"],
        ["top/main", "top/fix"],
    ),
    "added": (f"{REPO}; mkdir ../lib; cd ../lib; {FILES}", ["lib"], ["top"]),
    "blobless": (f"{_CLONE} --filter=blob:none file://$PWD/../origin .", [], ["top"]),
    "treeless": (f"{_CLONE} --filter=tree:0 file://$PWD/../origin .", [], ["top"]),
    "jj": (f"{REPO}; jj git init --colocate; echo evening >> b; jj describe -m evening", [], ["top"]),
}


def provide_jj(home, monkeypatch):
    assert JJ.exists(), "./integration/check installs jj"
    monkeypatch.setenv("PATH", f"{JJ.parent}:{os.environ['PATH']}")
    sh(home, "jj config set --user user.name Test; jj config set --user user.email test@example.invalid")


class Trips:
    """A folder of one kind, which goes out and comes home as often as asked."""

    def __init__(self, home, kind, before=""):
        script, self.folders, self.repos = KINDS[kind]
        self.home, self.laptop, self._numbers = home, home / "code/top", count(1)
        self.laptop.mkdir(parents=True)
        sh(self.laptop, f"({script})\n{before}")
        self.roots = {place: home / "code" / place for place in self.folders + self.repos}

    def out(self):
        """Send it, and return the copy."""
        self.id = f"trip{next(self._numbers)}"
        self.scratch = self.home / self.id
        for place in self.folders:
            plain.adopt(self.roots[place])
        self.shipments = ShipmentFolder(self.scratch / "out")
        (self.scratch / "history").mkdir()
        self.checkouts = Checkouts(self.roots, leaving=True)
        self.sent = Packer(self.shipments, self.checkouts).pack({}, self.scratch / "history")
        Unpacker(self.shipments, self.scratch / "far").unpack(1)
        for place in self.sent.jj:
            jj.set_up(Repo(self.scratch / "far" / place), self.sent.changes(place))
        self.far = self.scratch / "far/top"
        return self.far

    def back(self):
        """Bring it home, and return the overlaps."""
        shipments = ShipmentFolder(self.scratch / "back")
        found = Checkouts.arrived(self.far.parent, list(self.roots), self.sent)
        found.arrival_time = (self.scratch / "history").stat().st_mtime
        came = Packer(shipments, found, known=self.shipments.contents()).pack({}, self.scratch / "history")
        self.returned, self.kept = self.scratch / "returned", self.scratch / "kept"
        staged = Unpacker(shipments, self.returned, also_from=self.shipments)
        for place in came.repos.keys() - came.plain:
            own = self.home / "code" / place
            init_repo(
                self.returned, came.links.get(place, place), "sha1", Repo(own).common if is_checkout(own) else None
            )
        staged.unpack(1)
        outcome = Applier(self.id, staged, self.sent, Homes(self.roots), self.kept, 0).run()
        self.said = "\n".join(outcome.remarks)
        if not outcome.overlaps:
            shutil.rmtree(self.returned)
        return outcome.overlaps

    def night(self, there, here=""):
        """Make one round trip with a script on each side, and return the overlaps."""
        sh(self.out(), there)
        sh(self.laptop, here)
        return self.back()
