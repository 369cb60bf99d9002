"""Telling apart the errors that end a turn, and reading when a usage limit resets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from enum import Enum, auto
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


class Cause(Enum):
    """Why a model did not answer."""

    # A usage limit or a rate limit.
    LIMIT = auto()
    # A busy server or a broken network, which is likely to pass in minutes.
    PASSING = auto()
    SIGNED_OUT = auto()
    OTHER = auto()


# Words that say more than the agent's own kind of error, which mostly follows the HTTP status. The first match counts.
_TELLING = (
    (Cause.OTHER, r"dis[kc] quota|EDQUOT|no space left|ENOSPC"),
    (Cause.PASSING, r"not your usage limit"),
    (Cause.LIMIT, r"out of (extra )?usage|usage.?limit|hit your [^.]{0,20}limit"),
    (Cause.PASSING, r"overload|at capacity"),
    (Cause.SIGNED_OUT, r"(run|use) /login|not logged in|(login|sign-in|token) (has |is )?expired"),
    (Cause.SIGNED_OUT, r"refresh.token\W[\w ]{0,20}(used|expired|revoked)"),
)
# For an error of which the agent gives no kind.
_USUAL = (
    (Cause.LIMIT, r"\b429\b|rate.?limit|too many requests|quota|(session|weekly|daily|monthly|hour).limit"),
    (Cause.LIMIT, r"out of budget|reached (your monthly|today's).*(allowance|limit)"),
    (Cause.SIGNED_OUT, r"\b401\b|invalid.{0,10}key|unauthori|invalid_grant"),
    (Cause.OTHER, r"\b4(0[0-7]|1\d|2[0-8])\b"),
    (Cause.PASSING, r"\b(408|50[0234]|52\d)\b|high demand|(server|servers are)[ \w]{0,12}busy|unavailable"),
    (Cause.PASSING, r"(server|internal).?error|bad gateway|stream (was )?(interrupted|closed|ended)|terminated"),
    (Cause.PASSING, r"connect|network|timed?.?out|fetch failed|hang up|sending request"),
    (Cause.PASSING, r"ECONN|ENOTFOUND|EAI_AGAIN|ENETUNREACH|getaddrinfo"),
    (Cause.SIGNED_OUT, r"authentica|API key"),
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LENGTH = r"(\d+(?:\.\d+)?) ?(d|h|m(?!s|illi)|s)[a-z]*"
# "again at Jan 2nd, 2027 11:29 PM", or "resets Jan 5, 3pm (Asia/Colombo)". Only the hour is always there.
_CLOCK = re.compile(
    r"(?:again at|resets?(?: at)?) (?:(?P<day>[a-z]{3} \d+)(?:st|nd|rd|th)?,? (?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d+)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)


def cause_of(error: str, own: Cause | None = None) -> Cause:
    """Return the cause of an error. `own` is the one that the agent has named, if it has."""

    def first(patterns: Iterable[tuple[Cause, str]]) -> Cause | None:
        return next((cause for cause, pattern in patterns if re.search(pattern, error, re.I)), None)

    return first(_TELLING) or own or first(_USUAL) or Cause.OTHER


def is_limit(error: str) -> bool:
    """Return whether an agent's error message is about a usage limit or a rate limit."""
    return cause_of(error) is Cause.LIMIT


def reset_time(error: str, at: float) -> float:
    """Return when the limit resets, according to an error that came at the time `at`, or 0 if it does not say."""
    if stamp := re.search(r"resets_?at\W{1,4}(\d{10})\b", error, re.I):
        return float(stamp[1])
    if wait := re.search(rf"(?:again|retry|resets?) (?:in|after) ~?((?:{_LENGTH}(?:,? and |,? )?)+)", error, re.I):
        parts = [(float(count), _SECONDS[unit.lower()]) for count, unit in re.findall(_LENGTH, wait[1], re.I)]
        # The last unit may have been rounded down.
        return at + sum(count * unit for count, unit in parts) + min(60, parts[-1][1])
    if clock := _CLOCK.search(error):
        with suppress(ValueError):
            return _next_time(clock, at)
    return 0.0


def _next_time(clock: re.Match[str], at: float) -> float:
    """Return the first moment after `at` that fits a time of day. With no zone, it is read in this machine's."""
    zone: tzinfo | None = None
    with suppress(ZoneInfoNotFoundError):
        zone = ZoneInfo(clock["zone"]) if clock["zone"] else None
    then = datetime.fromtimestamp(at, zone)
    written = f"{clock['day'] or then.strftime('%b %d')} {clock['year'] or then.year}"
    written += f" {clock['hour']}:{clock['minute'] or 0} {clock['half']}"
    # The reset is at some second of that minute.
    reset = datetime.strptime(written, "%b %d %Y %I:%M %p").replace(tzinfo=zone) + timedelta(minutes=1)
    if not clock["year"] and reset < then - timedelta(hours=1):
        reset = reset.replace(year=then.year + 1) if clock["day"] else reset + timedelta(days=1)
    return reset.timestamp()
