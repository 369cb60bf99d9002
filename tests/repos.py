"""Making checkouts, moving them without a link, and comparing them without handoff's own code."""

import hashlib
import os
import subprocess
from pathlib import Path

from handoff.shipment.apply import Applier
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker, init_repo


def sh(folder, script):
    result = subprocess.run(
        ["bash", "-ec", script], cwd=folder, capture_output=True, text=True, errors="surrogateescape"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def make_repo(folder, script=""):
    folder.mkdir(parents=True)
    sh(folder, "git init -q; seq 20 > a; echo b > b; mkdir d; echo c > d/c; git add -A; git commit -qm one\n" + script)
    return folder


def every_byte(folder):
    """All of a folder, its git folders included."""
    found = {}
    for top, folders, names in os.walk(folder):
        for path in (Path(top, name) for name in names + folders):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = os.readlink(path)
            elif path.is_file():
                with open(path, "rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                found[str(path.relative_to(folder))] = (path.stat().st_mode, digest)
    return found


def working_files(folder):
    return {name: file for name, file in every_byte(folder).items() if ".git" not in name.split("/")}


def as_git_sees_it(folder):
    commands = (
        "rev-parse -q --verify HEAD",
        "symbolic-ref -q HEAD",
        "ls-files -z --stage -v",
        "diff-index --cached -z --ita-invisible-in-index $(git hash-object -t tree /dev/null)",
        "for-each-ref refs/heads refs/tags",
        "stash list --format='%H %gs'",
    )
    return sh(folder, "".join(f"git --no-optional-locks {command} || true\n" for command in commands))


def assert_same(source, copy, ignored=()):
    assert as_git_sees_it(copy) == as_git_sees_it(source)
    assert working_files(copy) == {name: file for name, file in working_files(source).items() if name not in ignored}


class Trip:
    """Packs `source` and unpacks it elsewhere, as often as asked."""

    def __init__(self, source, scratch, leaving=False):
        self.source, self.copy = source, scratch / "far" / "repo"
        self.shipments = ShipmentFolder(scratch / "shipments")
        self.packer = Packer(self.shipments, Checkouts({"repo": source}, leaving))
        self.unpacker = Unpacker(self.shipments, scratch / "far")
        self.history = scratch / "history"
        self.history.mkdir()

    def go(self, have=()):
        shipment = self.packer.pack({"repo": list(have)}, self.history)
        self.unpacker.unpack(shipment.number)
        return shipment


class Night:
    """A checkout goes out, each side runs its script, and the work is fetched and verified."""

    def __init__(self, home, before="", there="", here="", worktrees=()):
        self.home, self.trip = home, Trip(make_repo(home / "code/repo", before), home)
        self.laptop, self.far = self.trip.source, self.trip.copy
        self.roots = self.trip.packer.checkouts.roots
        self.roots |= {place: home / "code" / place for place in worktrees}
        self.sent = self.trip.go()
        sh(self.far, there)
        sh(self.laptop, here)
        shipments, far = ShipmentFolder(home / "back"), self.far.parent
        found = Checkouts.arrived(far, list(self.roots), self.sent)
        Packer(shipments, found, known=self.trip.shipments.contents()).pack({}, self.trip.history)
        self.staged = Unpacker(shipments, home / "staged", also_from=self.trip.shipments)
        init_repo(self.staged.root, "repo", "sha1", self.laptop / ".git")
        self.staged.unpack(1)

    def land(self):
        outcome = Applier("k3f9x2", self.staged, self.sent, Homes(self.roots), self.home / "kept", 0).run()
        self.said = "\n".join(outcome.remarks)
        return outcome.overlaps
