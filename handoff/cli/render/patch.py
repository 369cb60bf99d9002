"""Showing a patch from the workstation, in the colours and the pager that the user has set for git.

It is coloured here, since no escape sequence from there may reach the terminal.
"""

from __future__ import annotations

import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator

from handoff.core.text import as_lines

_DEFAULTS = {"meta": "bold", "frag": "cyan", "old": "red", "new": "green", "commit": "yellow"}
_RESET = "\x1b[m"


def _git(*words: str) -> str:
    return subprocess.run(["git", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.strip()


@functools.cache
def _colour(slot: str) -> str:
    return _git("config", "--get-color", f"color.diff.{slot}", _DEFAULTS[slot])


def _painted(slot: str, text: str) -> str:
    return f"{_colour(slot)}{text}{_RESET}" if slot and text else text


def _coloured(lines: list[str]) -> Iterator[str]:
    part = "stat"
    for line in lines:
        starts = {"# ": "stat", "diff ": "meta", "@@": "hunk"}
        part = next((name for start, name in starts.items() if line.startswith(start)), part)
        if part == "hunk":
            yield _painted({"@": "frag", "-": "old", "+": "new"}.get(line[:1], ""), line)
        elif part == "stat" and (graph := re.fullmatch(r"( .*\| +\d+ )(\+*)(-*)", line)):
            yield graph[1] + _painted("new", graph[2]) + _painted("old", graph[3])
        elif part == "meta":
            yield _painted("meta", line)
        else:
            yield _painted("commit", line) if line.startswith("#") else line


def _pager() -> str:
    """Return the pager that `git diff` would use, or nothing."""
    own = _git("config", "pager.diff")
    if own.lower() in ("false", "no", "off", "0"):
        return ""
    named = own.lower() not in ("", "true", "yes", "on", "1") and "GIT_PAGER" not in os.environ
    return own if named else _git("var", "GIT_PAGER")


def show(patch: str) -> None:
    """Print a patch, or page it in a terminal."""
    text = as_lines(patch)
    is_terminal = sys.stdout.isatty()
    wanted = _git("config", "--get-colorbool", "color.diff", str(is_terminal and "NO_COLOR" not in os.environ))
    text = "\n".join(_coloured(text.split("\n"))) if wanted == "true" else text
    if is_terminal and (pager := _pager()) not in ("", "cat"):
        # Ctrl-C belongs to the pager. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        subprocess.run(pager, shell=True, input=text.encode(), env={"LESS": "FRX", "LV": "-c"} | dict(os.environ))
    else:
        sys.stdout.write(text)
