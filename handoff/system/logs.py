"""Where each of handoff's own processes writes its log. Modules log through `logging.getLogger(__name__)`."""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import TextIO

from handoff.system import files

_ROOT = logging.getLogger("handoff")
# A message may hold a user's text, so it is quoted, and stays one line with no escape sequence.
_FORMAT = "%(created).3f %(message)a"


def to_output() -> None:
    """Log to the standard output, which for a detached process is its log file."""
    _to_stream(sys.stdout)


def to_file(path: Path) -> None:
    """Log to the end of a file that only this user can read."""
    _to_stream(open(path, "a", errors="backslashreplace", opener=files.private_opener))  # noqa: SIM115


def to_nowhere() -> None:
    """Keep the log off the terminal of a command."""
    _ROOT.addHandler(logging.NullHandler())


def _to_stream(stream: TextIO) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter(_FORMAT))
    _ROOT.addHandler(handler)
    _ROOT.setLevel(logging.INFO)
    # A log that cannot be written, as on a full disk, must not disturb the work.
    logging.raiseExceptions = False
