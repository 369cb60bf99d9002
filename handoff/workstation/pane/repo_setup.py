"""The user's set-up command for a repo, run in the pane before the prompt."""

from __future__ import annotations

import os
import subprocess
import time

from handoff.adapters.info import RUN_VARIABLE
from handoff.core.errors import Failure
from handoff.core.records import Worktree
from handoff.core.states import Stage
from handoff.core.text import one_line
from handoff.system import dirs, files
from handoff.workstation.hosted import HostedHandoff

SETUP_SECONDS = 1800


def run(hosted: HostedHandoff, tree: Worktree) -> None:
    log = hosted.folder / "setup.log"
    print(f"$ {one_line(tree.setup)}", flush=True)
    with hosted.lock("spawn"), open(log, "ab", opener=files.private_opener) as output:
        if hosted.record().stage is Stage.CLOSED:
            return
        shown = output.tell()
        child = subprocess.Popen(
            ["/bin/sh", "-c", tree.setup],
            cwd=hosted.root / tree.place,
            env=os.environ | {RUN_VARIABLE: hosted.id},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    deadline = time.monotonic() + SETUP_SECONDS
    with open(log, "rb") as output:
        output.seek(shown)
        while child.poll() is None and time.monotonic() < deadline:
            os.write(1, output.read())
            time.sleep(0.02)
        output.seek(max(shown, log.stat().st_size - 300))
        last = one_line(output.read().decode(errors="replace"))
    if child.returncode != 0:
        how = "did not end in time" if child.returncode is None else f"failed with status {child.returncode}"
        message = f"The set-up command `{one_line(tree.setup, 80)}` {how}: {last}"
        raise Failure("setup_failed", message, f"Its output is on the workstation, in {dirs.short(log)}.")
