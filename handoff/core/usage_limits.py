"""Telling a usage limit from other errors, and reading when it resets."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta

LIMIT = r"\b429\b|rate.?limit|(usage|session|weekly|hour).limit|hit your [^.]{0,20}limit|quota|too many requests"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LENGTH = r"(\d+(?:\.\d+)?) ?(d|h|m(?!s|illi)|s)[a-z]*"


def is_limit(error: str) -> bool:
    """Return whether an agent's error message is about a usage limit or a rate limit."""
    return bool(re.search(LIMIT, error, re.I))


def reset_time(error: str, at: float) -> float:
    """Return when the limit resets, according to an error that came at the time `at`, or 0 if it does not say.

    A time of day is read in this machine's zone.
    """
    if stamp := re.search(r"resets_?at\W{1,4}(\d{10})\b", error, re.I):
        return float(stamp[1])
    if wait := re.search(rf"(?:again|retry|resets?) (?:in|after) ~?((?:{_LENGTH}(?:,? and |,? )?)+)", error, re.I):
        parts = [(float(count), _SECONDS[unit.lower()]) for count, unit in re.findall(_LENGTH, wait[1], re.I)]
        # The last unit may have been rounded down.
        return at + sum(count * unit for count, unit in parts) + min(60, parts[-1][1])
    clock = re.search(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", error)
    if not clock:
        return 0.0
    date, year, time_of_day = clock.groups()
    with suppress(ValueError):
        then = datetime.fromtimestamp(at)
        day = f"{date} {year}" if date else then.strftime("%b %d %Y")
        # The reset is at some second of that minute.
        reset = datetime.strptime(f"{day} {time_of_day}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)
        if not date and reset < then - timedelta(hours=1):
            # That time of day has passed, so it is tomorrow's.
            reset += timedelta(days=1)
        return reset.timestamp()
    return 0.0
