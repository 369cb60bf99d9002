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
from handoff.laptop.worker.announce import announce
from handoff.laptop.worker.context import StepContext
from handoff.laptop.worker.driver import Driver
from handoff.link.dial import Dial
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import build, desktop, dirs, files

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
    awake, started = desktop.stay_awake(), time.monotonic()
    while True:
        time.sleep(0.2)
        if awake and awake.stdin and time.monotonic() - started > _AWAKE_SECONDS:
            awake.stdin.close()
        with driver.moving:
            if not context.folder.exists():
                context.hang_up()
                os._exit(1)
            handoff = context.handoff()
            if driver.at and driver.at != (handoff.phase, handoff.attempt):
                context.hang_up()
                command = build.role_command("worker", context.id)
                os.execv(command[0], command)


def _finish(driver: Driver, context: StepContext) -> None:
    """What nobody waits for."""
    handoff = context.handoff()
    if driver.went_out:
        announce(context.journal, handoff)
    if handoff.phase is Phase.RETURNED:
        driver.inbound.tidy(handoff)
    context.hang_up()
    if handoff.pending:
        with suppress(Failure):
            context.link()
        context.hang_up()
