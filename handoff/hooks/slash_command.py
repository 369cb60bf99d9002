"""The `/handoff` command that the user types inside an agent."""

from __future__ import annotations

import os
import subprocess

from handoff.system import build


def start(session: str, words: str) -> tuple[str, bool]:
    """Run `handoff start` for the session. Return what to tell the user, and whether the handoff was recorded."""
    flags = [word for word in words.split() if word in ("--now", "--all")]
    names = [word for word in words.split() if word not in (*flags, "--to", "to")]
    if len(names) > 1:
        return "Give at most a workstation, --now and --all.", False
    result = subprocess.run(
        build.command("start", *flags, *(f"--to={name}" for name in names)),
        env=os.environ | {"HANDOFF_CALLER": session, "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return " ".join((result.stdout + result.stderr).split()), result.returncode == 0
