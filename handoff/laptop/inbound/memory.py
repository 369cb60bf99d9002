"""Bringing home what the agent has noted in its memory on the workstation. Nothing of the laptop's is overwritten."""

from __future__ import annotations

from pathlib import Path

from handoff.system import files


def add(returned: Path, memory: Path, index: str, id: str) -> None:
    """Add the returned notes to the memory folder. Can be repeated.

    The `index` file gains the lines that it lacks. A note that both sides changed is kept twice, once under the id.
    """
    for name, path in files.below(returned).items():
        target = memory / name
        text = path.read_text(errors="surrogateescape")
        own = target.read_text(errors="surrogateescape") if target.exists() else ""
        if name == index:
            text = _with_new_lines(own, text)
        elif not text.startswith(own):
            target = target.with_stem(f"{target.stem}.{id}")
        files.write(target.resolve(), text)


def _with_new_lines(own: str, theirs: str) -> str:
    known = own.splitlines()
    new = [line for line in theirs.splitlines() if line not in known]
    if new and own and not own.endswith("\n"):
        own += "\n"
    return own + "".join(f"{line}\n" for line in new)
