"""The worker's process: it holds the handoff's lock, keeps the laptop awake, and heeds the user's commands."""

from __future__ import annotations

import logging
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import AT_REST, Phase
from handoff.laptop.handoffs import workers
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import apply
from handoff.laptop.worker import steps
from handoff.laptop.worker.announce import announce
from handoff.laptop.worker.driver import Driver
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop, dirs, files, logs
from handoff.system.holds import Hold

_log = logging.getLogger(__name__)
# A handoff that takes longer no longer keeps the laptop awake.
_AWAKE_SECONDS = 1800
_RESERVE_BYTES = 256_000


def main(id: str, *_: str) -> None:
    """Drive a handoff until it is at rest, unless another worker does.

    A command that has been running since before an upgrade may start this worker with further arguments.
    """
    logs.to_output()
    journal = LaptopJournal.open()
    while (lock := files.claim(dirs.handoff(id) / "worker.lock")) is not None:
        context = StepContext(journal, id, Reporter(id))
        driver = Driver(context, steps.table(context))
        threading.Thread(target=_watch_journal, args=(driver, context), daemon=True).start()
        try:
            with _disk_reserve(context):
                is_stuck = driver.drive()
        finally:
            os.close(lock)
        # A command may have moved the handoff on, and found the lock still held.
        if is_stuck or journal.get(id).phase in AT_REST:
            _finish(driver, context)
            return
        context.hang_up()


@contextmanager
def _disk_reserve(context: StepContext) -> Iterator[None]:
    """Hold some disk space during the block. If the disk fills, the next worker then has room to record that."""
    reserve = context.folder / "reserve"
    try:
        if shutil.disk_usage(context.folder).free > 10 * _RESERVE_BYTES:
            with open(reserve, "wb", opener=files.private_opener) as file:
                file.write(bytes(_RESERVE_BYTES))
        yield
    finally:
        reserve.unlink(missing_ok=True)


def _watch_journal(driver: Driver, context: StepContext) -> None:
    """Cancel a step that a command has overtaken, and keep the laptop awake while the session is on its way."""
    holds: list[Hold] = []
    awake_since: float | None = None
    while context.folder.exists():
        handoff = context.handoff()
        # A standby lets the laptop sleep.
        if awake_since is None and handoff.phase is not Phase.STANDBY:
            holds = desktop.stay_awake()
            awake_since = time.monotonic()
        while holds and awake_since and time.monotonic() > awake_since + _AWAKE_SECONDS:
            holds.pop().release()
        context.journal.roll_back_if_too_late(handoff)
        driver.cancel_if_overtaken()
        context.journal.wait(5 if awake_since is None else 0.25)
    # The user has deleted handoff's state, lock and all. A later worker could not tell that this one still runs.
    context.hang_up()
    os._exit(1)


def _finish(driver: Driver, context: StepContext) -> None:
    """Clean up after the verdict: notify, delete temporary copies, and send what is pending."""
    handoff = context.handoff()
    successor = context.journal.latest(handoff.id)
    if successor.id != handoff.id:
        workers.ensure_worker(context.journal, successor)
    elif driver.went_out:
        announce(context.journal, handoff)
    if handoff.phase is Phase.RETURNED:
        apply.remove_verified_copy(handoff)
    context.hang_up()
    workers.ensure_older_commits_follow(handoff)
    if handoff.phase is Phase.ENDED and handoff.spec.is_standby:
        for copies in (messages.OUT, "ahead"):
            shutil.rmtree(context.folder / copies, ignore_errors=True)
    if handoff.pending:
        try:
            context.link()
        except Failure as failure:
            _log.warning("%s is left for the next contact: %s", handoff.pending, failure)
        context.hang_up()
