"""Judging the two halves of `NAME = VALUE`: does the name stand for a secret, and could the value be one?"""

from __future__ import annotations

import functools
import re
from enum import Enum
from itertools import pairwise


class Meaning(Enum):
    """What a name says of its value."""

    PASSWORD = "password"
    TOKEN = "token"
    # A hash, an id or the like, which looks as random as a token and is public.
    PUBLIC = "public"
    NOTHING = "nothing"


_PASSWORDS = {"password", "passwd", "passphrase", "pass", "pwd", "pw", "secret"}
_TOKENS = {
    *("token", "tok", "key", "credential", "cred", "auth", "authorization", "bearer", "pat", "jwt"),
    *("cookie", "session"),
    *("sessionid", "sid", "sig", "signature", "salt", "pepper", "dsn", "webhook", "oauth", "appid", "license"),
    *("psk", "hmac", "login", "apikey"),
}
# As the end of a word, for names such as PGPASSWORD that have no separator.
_JOINED = re.compile(r"(password|passwd|secret)$|(token|(api|access|secret|private|auth|app)key)$")
_PUBLIC = {
    *("sha", "md", "hash", "digest", "checksum", "sum", "integrity", "commit", "rev", "revision", "ref", "etag", "id"),
    *("uuid", "guid", "fingerprint", "thumbprint", "public", "pub", "publishable", "address", "version"),
    *("tag", "nonce"),
    *("fixed", "reverted", "merged", "blob", "tree", "gist", "trace", "color", "pubkey", "cursor", "oid"),
}
# Before "key" or "token", these make it something else.
_OTHER_KINDS = {
    *("public", "pub", "publishable", "cache", "primary", "foreign", "sort", "partition", "idempotency", "object"),
    *("host", "gpg", "pgp", "recv", "row", "site", "page", "next", "continuation", "restore", "issue", "project"),
}
# After the name of a secret, these say something about it.
_ABOUT = {
    *("file", "path", "dir", "name", "type", "length", "count", "limit", "env", "var", "field", "header", "prefix"),
    *("endpoint", "ttl", "expiry", "policy", "pattern", "regex", "label", "format", "algorithm", "arn", "url", "uri"),
}
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PRONOUNCEABLE = re.compile(r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{3,}")
_PLACEHOLDER = re.compile(
    r"(?i)your|example|(?-i:xxxx|XXXX)|\.\.\.|\*\*\*|change_?-?(me|it)|placeholder|redacted|dummy|sample|replace|insert|(?<![a-z])(fake|todo)"
)
_STOCK_PASSWORD = re.compile(
    r"(?i)(my|super|new|old|test|secure|strong|wrong|valid|some|top|hardcoded|plain)?[_-]?"
    r"(p[a@]ss(w[o0]rd)?|s[e3]cr[e3]t|test|admin|abc|foo|bar|qwerty|postgres|root|user|guest|true|false|none|null|string)?"
    r"[_-]?(key|value|pass(word)?)?[_-]?(1|12|123\d{0,6})?!?"
)
# A value this long that counts up is still taken for a secret, since nobody needs so long an example.
_LONGEST_COUNTING_EXAMPLE = 28


@functools.lru_cache(4096)
def meaning_of(name: str) -> Meaning:
    """Return what a name such as `aws_secret_key` or `commitSha` says of its value. Its last word counts most."""
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    words = [word if word.endswith("ss") else word.removesuffix("s") for word in words]
    is_about = False
    for at in reversed(range(len(words))):
        word = words[at]
        joined = _JOINED.search(words[at])
        if word in _PUBLIC:
            return Meaning.PUBLIC
        if word in _PASSWORDS or word in _TOKENS or joined:
            if at > 0 and words[at - 1] in _OTHER_KINDS and word in ("key", "token"):
                return Meaning.PUBLIC
            if is_about and word != "webhook":
                return Meaning.NOTHING
            return Meaning.PASSWORD if word in _PASSWORDS or (joined and joined[1]) else Meaning.TOKEN
        is_about |= word in _ABOUT
    return Meaning.NOTHING


def is_placeholder(value: str) -> bool:
    """Return whether the value is the kind that a manual shows, such as `sk-abc123` or `YOUR_TOKEN`."""
    if _PLACEHOLDER.search(value):
        return True
    body = re.sub(r"[\W_]", "", re.split(r"[_-]", value)[-1] if len(value) < 40 else value).lower()
    steps = [ord(second) - ord(first) for first, second in pairwise(body)]
    if len(steps) > 3 and steps.count(0) > 0.7 * len(steps):
        return True
    return 3 < len(steps) < _LONGEST_COUNTING_EXAMPLE and steps.count(1) > 0.6 * len(steps)


def looks_random(value: str) -> bool:
    """Return whether the value reads like random bytes in some encoding, and not like words, a path or a number."""
    pieces = _PIECE.findall(value)
    letters = sum(len(piece) for piece in pieces if not piece.isdigit())
    if re.fullmatch(r"[0-9a-f-]+|[0-9A-F-]+", value):
        return letters > 0
    in_words = sum(len(piece) for piece in pieces if _PRONOUNCEABLE.fullmatch(piece))
    switches = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", value))
    # No name in camel case has so many short words.
    if len(value) >= 20 and len(re.findall("[a-z][A-Z]", value)) >= 0.2 * len(value) and in_words < 0.9 * letters:
        return True
    if switches >= 5 or (
        switches >= 2 and len(value) >= 20 and value.isalnum() and (value.islower() or value.isupper())
    ):
        return True
    is_mixed = switches > 0 or (not value.islower() and not value.isupper())
    # About two letters in five are vowels in English, and one in five among random ones.
    if (
        is_mixed
        and letters >= 16
        and len(re.findall("(?i)[aeiou]", value)) < 0.25 * letters
        and len(pieces) > letters / 4
    ):
        return True
    has_short_pieces = len(value) < 3.3 * len(pieces)
    return letters > 3 and is_mixed and has_short_pieces and in_words < 0.7 * letters


def could_be_password(value: str) -> bool:
    """Return whether a value that is given as a password is more than a stock example."""
    return len(value) >= 4 and not _STOCK_PASSWORD.fullmatch(value) and not is_placeholder(value)
