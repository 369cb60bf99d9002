"""Bringing home what the agent has noted on the workstation. Nothing of the laptop's is overwritten."""

from __future__ import annotations

from pathlib import Path

from handoff.system import files


def add(returned: Path, memory: Path, index: str, id: str) -> None:
    """Can be repeated."""
    for name, path in files.below(returned).items():
        target, text = memory / name, path.read_text(errors="surrogateescape")
        own = target.read_text(errors="surrogateescape") if target.exists() else ""
        if name == index:
            new = [line for line in text.splitlines() if line not in own.splitlines()]
            text = own + "\n" * (bool(new) and own[-1:] not in "\n") + "".join(f"{line}\n" for line in new)
        elif not text.startswith(own):
            target = target.with_stem(f"{target.stem}.{id}")
        files.write(target.resolve(), text)
