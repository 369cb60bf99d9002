"""Reading the workstation's own checkouts for a pull, which takes the session's work and nothing else of them."""

from __future__ import annotations

import stat
from pathlib import Path

from handoff.git import filters
from handoff.git.checkout import FOLDER, GITLINK, Checkout, clean_files, mode_of, usual_modes
from handoff.shipment.packer import Checkouts, Snapshot

# The tags of index entries whose files git has been told not to look at.
_HIDDEN = ("S", "s", "h")


class OwnCheckouts(Checkouts):
    """Checkouts of which only the branches that are checked out, the index, the files and an open merge count.

    Their other branches and their stashes are not the session's, and how they are set up is this machine's own affair.
    """

    def __init__(self, roots: dict[str, Path], have: dict[str, list[str]], umask: int) -> None:
        """Take the folders by place, the commits that the laptop has by place, and the laptop's umask."""
        super().__init__(roots, leaving=True)
        self._have = have
        self._umask = umask

    def snapshots(self, lenient: bool = False) -> list[Snapshot]:
        super().snapshots(lenient)
        self._leave_out_other_worktrees()
        snapshots = self.last
        links = self.links()
        for place, _, checkout in snapshots:
            branches = self.branches(place)
            checkout.refs = {name: id for name, id in checkout.refs.items() if name in branches}
            checkout.stashes = []
            checkout.state = {name: file for name, file in checkout.state.items() if not name.startswith("info/")}
            # A shallow clone's history does not end at a commit that the laptop has whole.
            whole = self._have.get(links.get(place, place), [])
            checkout.shallow = "".join(f"{id}\n" for id in checkout.shallow.split() if id not in whole)
            _show_hidden(checkout)
            checkout.files = {name: _masked(file, self._umask) for name, file in checkout.files.items()}
        return snapshots

    def _leave_out_other_worktrees(self) -> None:
        """Forget the worktrees that lie inside a checkout and that the session has not used. They hold other work."""
        others = tuple(f"{place}/" for place in self.links() if place not in self.roots)
        self.last = [snapshot for snapshot in self.last if not f"{snapshot[0]}/".startswith(others)]
        self.repos = {place: repo for place, repo, _ in self.last}
        for place, _, checkout in self.last:
            checkout.files = {name: file for name, file in checkout.files.items() if f"{place}/{name}/" not in others}

    def edited(self) -> tuple[dict[str, list[str]], list[Path]]:
        """Return by place the tracked files that git finds edited, and apart the encrypted ones, whose edits stay."""
        travelling = {}
        staying = []
        for place, repo in self.repos.items():
            modified = repo.modified()
            secret = filters.secret(repo.root, repo.settings).difference(repo.included)
            travelling[place] = sorted(modified - secret)
            staying += [repo.root / name for name in sorted(secret.intersection([*modified, *repo.unignored()]))]
        return travelling, staying


def _show_hidden(checkout: Checkout) -> None:
    """Give the files that a sparse checkout lacks, or whose edits git is told to overlook, as the index has them."""
    hidden = {name: f"H{entry[1:]}" for name, entry in checkout.index.items() if entry.startswith(_HIDDEN)}
    checkout.index |= hidden
    checkout.files |= clean_files(hidden, usual_modes(checkout.files))
    checkout.files |= {name: FOLDER for name, entry in hidden.items() if GITLINK in entry[:9]}


def _masked(file: str, umask: int) -> str:
    mode = mode_of(file)
    return f"{mode & ~umask:o} {file.partition(' ')[2]}" if stat.S_ISREG(mode) else file
