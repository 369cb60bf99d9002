"""Reading the command line that an agent was started with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from handoff.adapters.base.settings import Flag

# What an item gives as its source if it came from a flag.
COMMAND_LINE = "the command line"


def given(words: list[str], flags: dict[str, int | None]) -> Iterator[tuple[str, list[str]]]:
    """Yield each of these flags that the words have, with its values.

    `flags` says how many values each takes. None means all up to the next flag.
    """
    at = 0
    while at < len(words):
        flag, joined, value = words[at].partition("=")
        at += 1
        if flag in flags and joined:
            yield flag, [value]
        elif flag in flags:
            ahead = next((n for n, word in enumerate(words[at:]) if word.startswith("-")), len(words))
            wanted = flags[flag]
            count = ahead if wanted is None else wanted
            yield flag, words[at : at + count]
            at += count


def as_words(flags: Iterable[tuple[str, list[str]]]) -> list[str]:
    """Return these flags and their values as the words of a command line."""
    return [word for flag, values in flags for word in (flag, *values)]


def as_typed(words: list[str], flags: dict[str, int | None], loosening: Iterable[str] = ()) -> list[Flag]:
    """List each of these flags that the words have, in the form in which it was typed."""
    found = []
    for name, values in given(words, flags):
        joined = f"{name}={''.join(values)}"
        if values or flags[name] != 1:
            found.append(Flag(name, [joined] if joined in words else [name, *values], name in loosening))
    return found


def value_of(flag: Flag) -> str:
    """Return the value of a flag that takes one."""
    return flag.words[-1].removeprefix(f"{flag.name}=")
