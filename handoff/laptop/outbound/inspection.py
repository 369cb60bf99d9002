"""Asking the workstation what will not work there once the laptop is gone, such as a push.

Trying a push may take seconds. So the question is asked in the background, and only the verdict waits for the answer.
"""

from __future__ import annotations

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import LinkLost
from handoff.core.laptop_record import Handoff
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound import warnings
from handoff.laptop.outbound.sync import Sync
from handoff.link.client import Link
from handoff.system.deadlines import Cancelled

_log = logging.getLogger(__name__)


class Inspection:
    """One worker's question. Its answer becomes warnings, and fails nothing."""

    def __init__(self, context: StepContext, sync: Sync) -> None:
        self._context = context
        self._sync = sync
        self._asking: Future[None] | None = None

    def begin(self, handoff: Handoff) -> None:
        """Ask afresh, and return at once."""
        self._asking = ThreadPoolExecutor(1).submit(self._ask, self._context.link(), handoff)

    def is_done(self) -> bool:
        """Return whether `finish` would have nothing to wait for."""
        return self._asking is not None and self._asking.done() and not self._was_cut()

    def finish(self, handoff: Handoff) -> None:
        """Wait until the warnings are recorded. Ask first if this worker has not, or if its question was cut."""
        if self._asking is None or self._was_cut():
            self.begin(handoff)
        assert self._asking
        error = self._asking.exception()
        if error and self._was_cut():
            raise error
        if error:
            _log.warning("the workstation could not be inspected", exc_info=error)

    def _was_cut(self) -> bool:
        asking = self._asking
        return asking is not None and asking.done() and isinstance(asking.exception(), LinkLost | Cancelled)

    def _ask(self, link: Link, handoff: Handoff) -> None:
        checkouts = self._sync.packer.checkouts
        # A worker that took over after the last shipment has not read the checkouts.
        snapshots = checkouts.last or checkouts.snapshots(lenient=True)
        request = messages.Inspect(
            handoff.id,
            warnings.filters_in_use(snapshots),
            warnings.local_services(self._context.agent, Path(handoff.source_cwd)),
            warnings.signed_repos(snapshots),
            sorted(checkouts.changes),
        )
        self._context.journal.warn(handoff.id, *link.call(request))
