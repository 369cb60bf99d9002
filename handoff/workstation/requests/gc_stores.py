"""What `gc` does with the stores: it fills them from the worktrees that it deletes, and holds them to their limits."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.messages import GcItem
from handoff.core.text import size
from handoff.git import config, stores
from handoff.git.snapshot import Repo
from handoff.system import machine
from handoff.workstation.session.hosted import HostedHandoff

_log = logging.getLogger(__name__)


class StoreKeeper:
    """One run of `gc` over the stores. A dry run gives the same answers."""

    def __init__(self, dry_run: bool) -> None:
        self._dry_run = dry_run
        # The size of each store that this run has filled, the first filled first.
        self._filled: dict[Path, int] = {}

    def fill_from(self, hosted: HostedHandoff) -> int:
        """Keep the pushed commits of a handoff's repos, unless this run has. Return how many bytes that takes."""
        record = hosted.record()
        if not (record.spec and record.arrival.unpacked and hosted.shipments().is_whole(record.arrival.unpacked)):
            return 0
        sent = hosted.sent()
        growth = 0
        for place, checkout in sent.repos.items():
            store = stores.folder(config.origin(checkout["config"]).url, place)
            if place not in sent.links and store not in self._filled and (hosted.root / place / ".git").is_dir():
                try:
                    growth += self._fill(store, Repo(hosted.root / place))
                except (Failure, OSError) as error:
                    _log.warning("no store was kept for %s: %s", place, error)
        return growth

    def _fill(self, store: Path, repo: Repo) -> int:
        needed = stores.needed_bytes(repo)
        # Whoever runs `gc` on a full disk wants room.
        if not needed or needed > stores.MOST_BYTES or needed > machine.free_bytes() / 2:
            return 0
        with stores.locked():
            before = stores.size(store)
            if not self._dry_run:
                stores.fill(store, repo)
        self._filled[store] = needed
        return needed - before

    def trim(self, keep: bool = True) -> list[GcItem]:
        """Evict the stores that are past a limit, the longest unused first, or without `keep` all. List every store."""
        items = []
        room = stores.MOST_BYTES
        with stores.locked():
            others = sorted(set(stores.listed()) - set(self._filled), key=os.path.getmtime, reverse=True)
            for store, used in (self._filled | {store: stores.size(store) for store in others}).items():
                item = GcItem(f"pushed commits of {stores.label(store)}", used)
                if keep and used <= room and (store in self._filled or not stores.is_too_old(store)):
                    room -= used
                    limits = f"{stores.MOST_DAYS} days unused, and {size(stores.MOST_BYTES)} for all repos"
                    item.kept = f"a store for the next handoff; at most {limits}"
                elif not self._dry_run:
                    stores.evict(store)
                items.append(item)
        return items
