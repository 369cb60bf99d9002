"""A repo with a long history, generated from a seed. Its sizes are near those of mypy's."""

from __future__ import annotations

import random
from collections.abc import Iterator

COMMITS = 12_000
_FILES = 800
# Of random bytes in a file, which git cannot shrink. So the tip is 4 MB, and the old commits are 60 MB.
_FILE_BYTES = 4_000
_LINE_BYTES = 40
_COMMITS_PER_TAG = 200


def stream(commits: int, seed: int = 1) -> Iterator[str]:
    """Yield the input of `git fast-import`. The first commit adds every file, and each later one rewrites one."""
    generator = random.Random(seed)
    names = [f"src/part{number % 40}/module{number}.txt" for number in range(_FILES)]
    for number in range(commits):
        who = f"Lab <lab@example.invalid> {1_400_000_000 + number * 3600} +0000"
        yield f"commit refs/heads/main\ncommitter {who}\n{_data(f'Change {number}')}"
        for name in [generator.choice(names)] if number else names:
            text = generator.randbytes(_FILE_BYTES).hex("\n", _LINE_BYTES)
            yield f"M 100644 inline {name}\n{_data(text)}"
        if number % _COMMITS_PER_TAG == 1:
            yield f"tag v{number // _COMMITS_PER_TAG}\nfrom refs/heads/main\ntagger {who}\n{_data('Release')}"


def _data(text: str) -> str:
    return f"data {len(text) + 1}\n{text}\n"
