"""Reading the command line that an agent was started with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

# As the source of an item.
COMMAND_LINE = "the command line"


def given(words: list[str], flags: dict[str, int | None]) -> Iterator[tuple[str, list[str]]]:
    """Each of these flags with its values. `flags` says how many it takes; None is all up to the next flag."""
    at = 0
    while at < len(words):
        flag, joined, value = words[at].partition("=")
        at += 1
        if flag in flags and joined:
            yield flag, [value]
        elif flag in flags:
            ahead = next((n for n, word in enumerate(words[at:]) if word.startswith("-")), len(words))
            count = ahead if (wanted := flags[flag]) is None else wanted
            yield flag, words[at : at + count]
            at += count


def as_words(flags: Iterable[tuple[str, list[str]]]) -> list[str]:
    """Return these flags and their values as the words of a command line."""
    return [word for flag, values in flags for word in (flag, *values)]
