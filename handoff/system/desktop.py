"""Using the laptop's desktop: opening a terminal window or a link, showing a notification, and keeping it awake."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import Any

from handoff.system import dirs, files, holds, processes
from handoff.system.holds import Hold

_OPENING_SECONDS = 3
# Each takes an argument list after these words, and no shell is involved.
_TERMINALS = {
    "xdg-terminal-exec": [],
    "ghostty": ["-e"],
    "kitty": ["--"],
    "wezterm": ["start", "--"],
    "alacritty": ["-e"],
    "foot": ["--"],
    "gnome-terminal": ["--"],
    "konsole": ["-e"],
    "xfce4-terminal": ["-x"],
    "x-terminal-emulator": ["-e"],
    "xterm": ["-e"],
}


def open_terminal(argv: list[str]) -> bool:
    """Run a command in a new terminal window. Return False if there is no desktop or no known terminal."""
    if sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ:
        script = dirs.cache() / f"watch-{os.urandom(4).hex()}.command"
        files.write(script, f'#!/bin/sh\nrm -- "$0"\nexec {shlex.join(argv)}\n', 0o700)
        return subprocess.run(["open", "-a", "Terminal", script], capture_output=True).returncode == 0
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        for program in filter(shutil.which, _TERMINALS):
            processes.detach([program, *_TERMINALS[program], *argv])
            return True
    return False


def open_link(link: str) -> bool:
    """Open a link in the app that it belongs to. Return False if this machine has no way to, or none takes it."""
    opener = shutil.which("open" if sys.platform == "darwin" else "xdg-open")
    if opener is None:
        return False
    nowhere: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    opening = subprocess.Popen([opener, link], start_new_session=True, **nowhere)
    # An opener that has to start the app may stay for as long as that runs.
    with suppress(subprocess.TimeoutExpired):
        return opening.wait(_OPENING_SECONDS) == 0
    return True


def can_notify() -> bool:
    """Return whether this machine has a program that shows desktop notifications."""
    return any(map(shutil.which, ("osascript", "notify-send")))


def notify(title: str, text: str) -> None:
    """Show a desktop notification, if this machine has a program for that."""
    script = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"]
    commands = (
        ["osascript", *(word for line in script for word in ("-e", line)), "--", title, text],
        # Notification servers read the text as markup.
        ["notify-send", "--app-name=handoff", "--", title, text.replace("&", "&amp;").replace("<", "&lt;")],
    )
    for command in commands:
        if shutil.which(command[0]):
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)


def stay_awake() -> list[Hold]:
    """Keep the laptop from sleeping when idle. Closing the lid still sleeps.

    So logind's `sleep` lock is not taken: under KDE, that would make the lid's request fail.
    """
    why = "Moving a session"
    if shutil.which("caffeinate"):
        return [holds.Command(["caffeinate", "-i"])]
    return [holds.LogindLock("idle", why), holds.GnomeInhibitor(why), holds.PowerManagerInhibitor(why)]
