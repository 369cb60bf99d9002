"""Formatting text for messages, and making text from elsewhere safe to show in a terminal."""

import re
import time

# Control characters, line separators, direction overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")
_OBEYED = re.compile(f"(?![\t\n]|\r\n){_UNPRINTABLE.pattern[:-1]}")


def one_line(text: str, limit: int = 2000) -> str:
    """Return the text as one line of at most `limit` characters, with nothing that a terminal would obey."""
    line = _UNPRINTABLE.sub(" ", text).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def as_lines(text: str) -> str:
    """Return the text with its line breaks, and a visible mark in place of anything that a terminal would obey."""
    return _OBEYED.sub("\N{REPLACEMENT CHARACTER}", text)


def size(count: float) -> str:
    """Format a number of bytes, as in "1.5 MB"."""
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def duration(seconds: float) -> str:
    """Format a length of time in its largest whole unit, as in "12m"."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def some(names: list[str], limit: int = 5) -> str:
    """Join the first few names with commas, and count the rest, as in "a, b and 3 more"."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(one_line(name, 200) for name in names[:limit]) + more


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 file" or "2 files"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def time_of_day(moment: float) -> str:
    """Return a time in this machine's zone, with its date unless it is within the coming day."""
    is_near = time.time() < moment < time.time() + 23 * 3600
    return time.strftime("%H:%M" if is_near else "%a %d %b %H:%M", time.localtime(moment))
