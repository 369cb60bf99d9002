"""Refusing a checkout that is too large to travel, quickly and before its files are read."""

from __future__ import annotations

import os
import select
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.text import one_line, size
from handoff.git import run

MAX_FILES = 500_000
MAX_BYTES = 20_000_000_000
_SAMPLE_SECONDS = 2.0


def listing(root: Path, *options: str) -> list[str]:
    """Return what `git ls-files` lists with these options.

    Raise as soon as there are too many files, without reading to the end, and if a folder cannot be read.
    """
    with run.start(root, "ls-files", "-z", *options) as process:
        assert process.stdout and process.stderr
        chunks = []
        count = 0
        complaint = b""
        pipes = [process.stdout.fileno(), process.stderr.fileno()]
        while pipes:
            pipe = select.select(pipes, [], [])[0][0]
            chunk = os.read(pipe, 1 << 16)
            if not chunk:
                pipes.remove(pipe)
            elif pipe == process.stderr.fileno():
                complaint += chunk
            else:
                chunks.append(chunk)
                count += chunk.count(0)
            if count > MAX_FILES:
                process.kill()
                raise too_large(root, f"has more than {MAX_FILES:,} files", run.fields(os.fsdecode(b"".join(chunks))))
    if process.returncode:
        raise run.failure(root, "ls-files", complaint)
    if b"could not open directory" in complaint:
        message = f"A folder in {root} cannot be read: {one_line(os.fsdecode(complaint), 200)}"
        raise Failure("cannot_travel", message, "Make it readable, or add it to .gitignore.")
    return run.fields(os.fsdecode(b"".join(chunks)))


def require_light(root: Path, names: list[str]) -> None:
    """Raise if these files together are too large to travel."""
    total = 0
    for name in names:
        with suppress(OSError):
            total += os.lstat(f"{root}/{name}").st_size
    if total > MAX_BYTES:
        raise too_large(root, f"holds more than {size(MAX_BYTES)}", names)


def refuse_home(root: Path) -> None:
    """Raise if the repo holds the home folder, and so the user's keys, however small it is."""
    if not Path.home().resolve().is_relative_to(root):
        return
    names: list[str] = []
    tops = [entry.name for entry in os.scandir(root) if entry.name != ".git" and entry.is_dir(follow_symlinks=False)]
    for top in tops:
        deadline = time.monotonic() + _SAMPLE_SECONDS / len(tops)
        for folder, _, files in os.walk(root / top):
            names += [os.path.join(folder, name)[len(str(root).rstrip("/")) + 1 :] for name in files]
            if time.monotonic() > deadline:
                break
    hint = "Run `git init` in the project's own folder, and start the session there."
    raise too_large(root, "is your whole home folder", names, hint)


def too_large(root: Path, why: str, names: list[str], hint: str = "") -> Failure:
    """Return the error for a repo that is too large. It names the largest folders, from a sample of `names`."""
    weights: Counter[str] = Counter()
    step = len(names) // 50_000 + 1
    for name in names[::step]:
        with suppress(OSError):
            # Count a block for each file, so that many empty ones weigh something too.
            weights[name.partition("/")[0]] += (os.lstat(f"{root}/{name}").st_size + 4096) * step
    largest = ", ".join(f"{one_line(name, 60)} ({size(weight)})" for name, weight in weights.most_common(3))
    kind = "folder" if run.private_git_dir(root) else "repo"
    message = f"The {kind} {root} {why}. The largest folders seen: {largest or 'none'}."
    return Failure("too_large", message, hint or "Add what the agent does not need to .gitignore.")
