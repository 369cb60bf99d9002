"""Completing a session's short histories: from the repos' origins first, and then with what the laptop sends."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import threading

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import MAY_RUN
from handoff.git import shallow
from handoff.git.checkout import outline
from handoff.git.origin import Fetcher
from handoff.git.snapshot import Repo
from handoff.system import files
from handoff.workstation.session.hosted import HostedHandoff

_log = logging.getLogger(__name__)


class OldCommits:
    """The commits that one handoff's cuts have held back."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self._sent = hosted.sent()
        self._fetched = hosted.folder / "origins"
        self._done = hosted.folder / "deepened"

    def fetch_in_background(self) -> None:
        """Begin to fetch from the origins. The lock is taken at once, so that the laptop waits for the outcome."""
        if self._lacking() and (lock := files.claim(self._hosted.folder / "origins.lock")) is not None:
            threading.Thread(target=self._fetch, args=(lock,), daemon=True).start()

    def complete(self) -> dict[str, list[str]]:
        """Add what the laptop has sent. Return the places that still lack commits, each with those that it has."""
        hosted = self._hosted
        with hosted.lock("origins"), hosted.lock("files"):
            hosted.require_running_here()
            older = hosted.shipments(messages.OLDER)
            lacking = self._lacking()
            if lacking and not older.is_whole(1):
                return {place: self._fetcher(place).have() for place in lacking}
            for name, place in older.shipment(1).packs.items() if lacking else ():
                if place in lacking:
                    self._fetcher(place).lend()
                    shallow.deepen(Repo(hosted.root / place), lacking[place], older.path(name))
            self._finish("The older commits have arrived.")
            shutil.rmtree(older.folder)
        return {}

    def _lacking(self) -> dict[str, shallow.Cut]:
        """Return the cut of each repo that is still there, and is not known to be whole."""
        places = [] if self._done.exists() else self._sent.cuts
        return {
            place: cut
            for place in places
            if (cut := self._sent.cut(place))
            and (self._hosted.root / place / ".git").exists()
            and not (self._fetched / f"{_name(place)}.whole").exists()
        }

    def _fetcher(self, place: str) -> Fetcher:
        # The variable marks git as one of the handoff's processes, which end with it.
        marks = {RUN_VARIABLE: self._hosted.id}
        repo = Repo(self._hosted.root / place)
        return Fetcher(repo, self._sent.cut(place) or shallow.Cut(), self._fetched / _name(place), marks)

    def _is_wanted(self) -> bool:
        return self._hosted.record().stage in MAY_RUN

    def _fetch(self, lock: int) -> None:
        """Fetch for each repo in turn. Whatever goes wrong leaves its commits to the laptop."""
        try:
            for place in self._lacking():
                try:
                    self._fetch_repo(place)
                except (Failure, OSError) as error:
                    _log.info("the origin of %s has not given its old commits: %s", place, error)
        finally:
            os.close(lock)

    def _fetch_repo(self, place: str) -> None:
        fetcher = self._fetcher(place)
        try:
            fetcher.fetch(outline(self._sent.repos[place]), self._sent.have[place], self._is_wanted)
        finally:
            # What came before an error still counts.
            with self._hosted.lock("files"):
                if self._is_wanted() and fetcher.join():
                    files.write(self._fetched / f"{_name(place)}.whole", "")
                    if not self._lacking():
                        self._finish("The older commits have arrived, from the origin.")

    def _finish(self, note: str) -> None:
        if not self._done.exists():
            files.write(self._done, "")
            self._hosted.note(note)
        shutil.rmtree(self._fetched, ignore_errors=True)


def _name(place: str) -> str:
    """Return a plain file name for a place."""
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
