"""The worker's process: it holds the handoff's lock, keeps the laptop awake, and heeds the user's commands."""

from __future__ import annotations

import json
import os
import shutil
import threading
import time
from contextlib import suppress

from handoff.core.errors import Failure
from handoff.core.states import AT_REST, Phase
from handoff.laptop.handoffs import wakeup, workers
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.worker.announce import announce
from handoff.laptop.worker.driver import Driver
from handoff.link.dial import Dial
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop, dirs, files

_AWAKE_SECONDS = 1800
_RESERVE_BYTES = 256_000


def main(id: str, handed: str = "[]") -> None:
    journal, dials = LaptopJournal.open(), [Dial(*fields) for fields in json.loads(handed)]
    while (lock := files.claim(dirs.handoff(id) / "worker.lock")) is not None:
        driver = Driver(context := StepContext(journal, id, dials))
        threading.Thread(target=_watch_journal, args=(driver, context), daemon=True).start()
        # If the disk fills and the journal cannot even record that, this leaves the next worker room to.
        reserve = context.folder / "reserve"
        try:
            if shutil.disk_usage(context.folder).free > 10 * _RESERVE_BYTES:
                with open(reserve, "wb", opener=files.private_opener) as file:
                    file.write(bytes(_RESERVE_BYTES))
            stuck = driver.drive()
        finally:
            reserve.unlink(missing_ok=True)
            os.close(lock)
        # A command may have moved the handoff on, and found the lock still held.
        if stuck or journal.get(id).phase in AT_REST:
            _finish(driver, context)
            return


def _watch_journal(driver: Driver, context: StepContext) -> None:
    """`cancel` moves the handoff in the journal. Starting afresh drops the step under way, wherever it is stuck."""
    awake, started, phase = None, 0.0, context.handoff().phase
    while True:
        # A standby lets the laptop sleep.
        if not started and phase is not Phase.STANDBY:
            awake, started = desktop.stay_awake(), time.monotonic()
        time.sleep(0.2 if started else 0.5)
        if awake and awake.stdin and time.monotonic() - started > _AWAKE_SECONDS:
            awake.stdin.close()
        with driver.moving:
            if not context.folder.exists():
                context.hang_up()
                os._exit(1)
            phase = (handoff := context.handoff()).phase
            if driver.is_overtaken(handoff):
                context.start_afresh()


def _finish(driver: Driver, context: StepContext) -> None:
    """What nobody waits for."""
    handoff = context.handoff()
    wakeup.remove(handoff.id)
    if handoff.fallback and context.journal.has(handoff.fallback):
        workers.revive(context.journal, context.journal.get(handoff.fallback))
    elif driver.went_out:
        announce(context.journal, handoff)
    if handoff.phase is Phase.RETURNED:
        driver.inbound.tidy(handoff)
    context.hang_up()
    workers.send_older_commits(handoff)
    if handoff.phase is Phase.ENDED and handoff.spec.standby:
        for copies in ("out", "ahead"):
            shutil.rmtree(context.folder / copies, ignore_errors=True)
    if handoff.pending:
        with suppress(Failure):
            context.link()
        context.hang_up()
