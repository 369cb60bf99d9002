"""Fetching the commits below a cut from a repo's origin, with this machine's own access.

They go into a repo of their own first. So the fetch holds no lock in the session's repo, moves none of its refs, and
follows none of the settings that the session may have put there.
"""

from __future__ import annotations

import os
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.git import apply, backup, config, objects, run, shallow
from handoff.git.checkout import Checkout, Listing
from handoff.git.run import git, present
from handoff.git.shallow import Cut
from handoff.git.snapshot import Repo
from handoff.system import dirs

# git reports its progress every second. The laptop waits for the fetch, so one that says nothing is given up.
SILENCE_SECONDS = 15.0
_MOST_SECONDS = 1800
# git has no terminal, and with these nothing opens a window to ask in either.
_UNATTENDED = {
    "GIT_ALLOW_PROTOCOL": "ssh:https",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "DISPLAY": "",
    "WAYLAND_DISPLAY": "",
    "GCM_INTERACTIVE": "never",
}
# A loose object would look like the session's own work, so whatever comes stays a pack.
_FETCH = ("-c", "credential.interactive=false", "-c", "fetch.unpackLimit=1")
_ONLY_OBJECTS = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--progress", "--stdin")
_HINT = "The laptop sends the old commits."


class _Refused(Failure):
    """git has ended with an error."""


class Fetcher:
    """Gets one shallow repo's old commits from its origin, and keeps them in a folder until the history is whole."""

    def __init__(self, repo: Repo, cut: Cut, folder: Path, variables: dict[str, str]) -> None:
        """Fetch into `folder`. git gets these further `variables`."""
        self._variables = variables
        self._repo = repo
        self._cut = cut
        self._folder = folder

    def fetch(self, sent: Checkout, have: list[str], is_wanted: Callable[[], bool]) -> None:
        """Fetch what the origin of the checkout `sent` has of its history, beyond the commits in `have`.

        Raise if the origin cannot be asked, or as soon as the fetch is no longer wanted.
        """
        remote = config.origin(sent.config)
        if not remote.url:
            return
        apply.create(dirs.private(self._folder), self._repo.object_format)
        if have:
            objects.link(self._repo.common, self._folder / ".git")
            self._record(have)
        rows = self._ask(is_wanted, "ls-remote", "--", remote.url).splitlines()
        offered = {name: id for id, _, name in (row.partition("\t") for row in rows)}
        prefix = f"refs/remotes/{remote.name}/"
        refs = {name: id for name, id in (sent.refs | self._cut.refs).items() if not id.startswith("ref: ")}
        followed = {name.removeprefix(prefix): id for name, id in refs.items() if name.startswith(prefix)}
        unmoved = {*refs.values(), *self._cut.boundary}.intersection(offered.values())
        # A server may refuse a commit that is no longer a tip, or have lost it. Today's tips have the rest.
        names = ["HEAD", *(f"refs/heads/{branch}" for branch in followed), sent.branch]
        try:
            self._get(remote.url, unmoved.union(followed.values()), is_wanted)
            is_enough = set(self._whole_part().boundary) == set(self._cut.boundary)
        except _Refused:
            is_enough = False
        if not is_enough:
            self._get(remote.url, unmoved.union(offered[name] for name in names if name in offered), is_wanted)

    def join(self) -> bool:
        """Give the repo what has been fetched, and end its cut where that is enough. Return whether it all is."""
        if not self._fetched():
            return False
        self.lend()
        part = self._whole_part()
        shallow.join(self._repo, part)
        return set(part.boundary) == set(self._cut.boundary) and part.refs == self._cut.refs

    def lend(self) -> None:
        """Link the fetched objects into the repo. No ref there need reach them, so git may prune them again."""
        if self._fetched():
            objects.link(self._folder / ".git", self._repo.common)

    def have(self) -> list[str]:
        """List fetched commits and tags by which the laptop can tell what it need not send."""
        fetched = self._fetched()
        if not fetched:
            return []
        commits = git(self._folder, "rev-list", "--all").split()
        # The laptop may not know the newest, if the origin has gone on.
        samples = [commits[2**power] for power in range(24) if 2**power < len(commits)]
        return sorted({*fetched, *samples, *set(self._cut.tips).intersection(commits)})

    def _fetched(self) -> list[str]:
        """List the objects whose whole history is in the folder."""
        if not (self._folder / ".git/objects").is_dir():
            return []
        return git(self._folder, "for-each-ref", "--format=%(objectname)").split()

    def _whole_part(self) -> Cut:
        whole = {*self._fetched(), *git(self._folder, "rev-list", "--all").split()}
        return shallow.whole_part(self._repo.root, self._cut, whole)

    def _record(self, ids: Iterable[str]) -> None:
        refs: Listing = {f"refs/whole/{id}": id for id in present(self._folder, ids)}
        backup.point(Repo(self._folder), refs)

    def _get(self, url: str, ids: set[str], is_wanted: Callable[[], bool]) -> None:
        """Fetch these commits and tags by their ids."""
        if ids := ids.difference(self._fetched()):
            self._ask(is_wanted, "fetch", *_ONLY_OBJECTS, "--", url, feed=sorted(ids))
            # An origin that is shallow itself may have sent only a part, with no error.
            objects.require_connected(self._folder, sorted(ids), self._fetched(), False)
            self._record(ids)

    def _ask(self, is_wanted: Callable[[], bool], *words: str, feed: Iterable[str] = ()) -> str:
        """Run a git command that talks to the origin, and return its output."""
        own = {name: value for name, value in os.environ.items() if name.startswith(("GIT_SSH", "GIT_SSL_"))}
        orders = self._folder / "wanted"
        orders.write_text("".join(f"{id}\n" for id in feed))
        with open(orders, "rb") as wanted:
            process = run.start(
                self._folder,
                *_FETCH,
                *words,
                env=own | self._variables | _UNATTENDED,
                stdin=wanted,
                start_new_session=True,
            )
        assert process.stdout and process.stderr
        said = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
        output, complaint = said.values()
        streams = list(said)
        began = heard = time.monotonic()
        with process:
            while streams:
                ready = select.select(streams, [], [], 0.2)[0]
                for stream in ready:
                    chunk = os.read(stream, 1 << 16)
                    said[stream] += chunk
                    heard = time.monotonic()
                    if not chunk:
                        streams.remove(stream)
                # An ssh that stays to share its connection keeps a stream open.
                if not ready and process.poll() is not None:
                    break
                is_slow = time.monotonic() > min(heard + SILENCE_SECONDS, began + _MOST_SECONDS)
                if is_slow or not is_wanted():
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
                    raise Failure("git_failed", "It did not answer in time." if is_slow else "It was stopped.", _HINT)
        if process.returncode:
            raise _Refused("git_failed", one_line(os.fsdecode(bytes(complaint[-300:]))), _HINT)
        return os.fsdecode(bytes(output))
