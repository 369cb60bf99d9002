"""Finding the lines of a set-up's file that hold a secret, and recording the user's `--not-secret` for a line."""

from __future__ import annotations

import hashlib
from pathlib import Path

from handoff.core import secrets
from handoff.core.errors import Failure
from handoff.core.secrets import Secret
from handoff.sessions import caller
from handoff.store import waivers

_MEDIA = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".ico", ".mp4", ".mov", ".webm"),
    *(".mp3", ".wav", ".ogg", ".aiff", ".ttf", ".otf", ".woff", ".woff2"),
)
# By the file's name and hash. A worker reads the same set-up several times, and a standby all evening.
_scanned: dict[tuple[str, bytes], list[Secret]] = {}


def _scan(name: str, content: bytes) -> list[Secret]:
    # Searching takes a second for every few megabytes, and most of a large plugin is pictures.
    if name.lower().endswith(_MEDIA) and b"\0" in content[:8000]:
        return []
    key = (name, hashlib.sha256(content).digest())
    if key not in _scanned:
        _scanned[key] = secrets.find(name, content.decode(errors="replace"))
    return _scanned[key]


def find(name: str, content: bytes) -> list[int]:
    """Return the numbers of the lines that keep a file of this name from travelling."""
    hits = _scan(name, content)
    cleared = waivers.not_secrets() if hits else set()
    return sorted({secret.line for secret in hits if secret.digest not in cleared})


def clear(places: list[str]) -> None:
    """Remember that what stands at each FILE:LINE is no secret. Only the user can say so."""
    if places:
        caller.require_user("say that something is no secret")
        waivers.add_not_secrets([digest for place in places for digest in _digests_at(place)])


def _digests_at(place: str) -> list[str]:
    """List the digests of what is taken for a secret at FILE:LINE. Raise if nothing is."""
    name, _, line = place.rpartition(":")
    hint = "Give FILE:LINE as `handoff start --dry-run` shows it."
    if not name or not (line.isascii() and line.isdigit()):
        raise Failure("bad_place", f"{place!r} does not name a file and a line.", hint)
    try:
        path = Path(name).expanduser()
        hits = _scan(path.name, path.read_bytes())
    except (OSError, RuntimeError) as error:
        raise Failure("bad_place", f"{name} cannot be read: {error}.", hint) from None
    digests = [secret.digest for secret in hits if str(secret.line) == line]
    if not digests:
        raise Failure("bad_place", f"Nothing in line {line} of {name} is taken for a secret.", hint)
    return digests
