"""Fetching the files that a session made on the workstation and that did not travel, such as ignored ones."""

from __future__ import annotations

import itertools
import subprocess
import tempfile
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.text import one_line
from handoff.laptop.handoffs import wake
from handoff.link import bootstrap, connection, ssh
from handoff.store import workstations
from handoff.system import dirs


def fetch(handoff: Handoff) -> Path:
    """Fetch them into a new folder, and return that. They may have any name, so they stay out of the checkouts."""
    packing = handoff.back.fetched.leftovers_command
    if not packing:
        raise Failure("nothing_to_bring", f"Handoff {handoff.id} has left nothing behind.", "Run `handoff back` first.")
    workstation = workstations.choose(handoff.workstation)
    folder = _unused_folder(dirs.kept(handoff.id))
    # This also names whatever keeps a login from working, before a folder is made.
    wake.reach(workstation).close()
    with (
        connection.command(workstation, packing, greeting=bootstrap.READY) as command,
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(command, bufsize=0, stdout=subprocess.PIPE, stderr=complaints) as remote,
    ):
        assert remote.stdout
        # The shell's start-up files may print first. This reads up to the greeting.
        has_begun = bootstrap.READY in remote.stdout
        unpacking = ["tar", "-xf", "-", "--no-same-owner", "-C", str(dirs.private(folder))]
        has_failed = not has_begun or subprocess.run(unpacking, stdin=remote.stdout, stderr=complaints).returncode
        remote.stdout.close()
        if remote.wait() or has_failed:
            complaints.seek(0)
            said = one_line(ssh.without_remarks(complaints.read())[-400:])
            message = f"Not all was fetched into {dirs.short(folder)}: {said}"
            raise Failure("io_error", message, f"Check that {workstation.name} can be reached and still has the files.")
    return folder


def _unused_folder(kept: Path) -> Path:
    names = itertools.chain(["workstation"], (f"workstation-{number}" for number in itertools.count(2)))
    return next(kept / name for name in names if not (kept / name).exists())
