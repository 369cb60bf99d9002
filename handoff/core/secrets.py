"""Finding secrets in a rule, a command or a file.

Four things give a secret away: the shape that its issuer uses, a secret's name before a value that could be one, a long
random value that nothing marks as a hash or an id, and the name of its file. Manuals are full of examples, so a value
must also not look like one. Every pattern has a bounded reach, which keeps the time linear in the size of the text.
"""

from __future__ import annotations

import base64
import hashlib
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from handoff.core.secret_words import Meaning, could_be_password, is_placeholder, looks_random, meaning_of


@dataclass(frozen=True)
class Secret:
    """A secret in a file, without its text."""

    line: int
    # The hash of its text. If the user says that it is not a secret, that is remembered by this.
    digest: str


# Where it starts, and its text.
_Match = tuple[int, str]

_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[abeprs]-|xapp-|npm_|pypi-|hf_|AIza"
    r"|ya29\.|GOCSPX-|SG\.|do[por]_v1_|shp(?:at|ss|ca)_|lin_api_|ntn_|secret_|gsk_|xai-|pplx-|r8_|tvly-|sbp_|dckr_pat_"
    r"|hv[sb]\.|dp\.(?:st|pt)\.|sntry[su]_|glsa_|figd_|PMAK-|ATATT|NRAK-|tskey-|pscale_|ctx7sk-|AGE-SECRET-KEY-|dapi|key-"
)
_PREFIXED = re.compile(rf"(?<![A-Za-z0-9_-])(?:{_PREFIXES})(?P<body>[\w-]{{16,200}})")
_SHAPED = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr]){1,80}[\w+/:-]{9}[\w+/:=,\s\\-]{0,400}"
    r"|PuTTY-User-Key-File-\d: [\s\S]{0,400}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b"
    r"|hooks\.slack\.com/(?:services|workflows|triggers)/\w{1,20}/\w{1,20}/[\w/]{8,80}"
    r"|discord(?:app)?\.com/api/webhooks/\d{1,30}/[\w-]{8,100}"
    r"|(?<!\d)\d{8,12}:AA[\w-]{30,40}|telegram\.org/bot\d{1,20}:[\w-]{8,50}"
    r"|(?:hc-ping\.com|[\w-]{1,30}\.webhook\.office\.com/webhookb2)/[\w@/-]{20,200}"
)
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{10,400}\.(?P<claims>eyJ[\w-]{10,4000})\.[\w-]{10,200}")
# Places where a command or an address takes a password.
_PASSWORD_PLACES = re.compile(
    r"""(?x) (?: ://[^\s/:@]{0,80}:(?=[^\s/@]{1,200}@)
    | \s(?:-u|--user)[\s=]?\\?["']?[\w.@-]{1,80}:(?!//)
    | \b(?:mysql|mysqldump|mariadb)\b[^\n]{0,200}?\s-p
    | \b(?:sshpass|docker\ login)\b[^\n]{0,200}?\s-p\ ? | \bredis-cli\b[^\n]{0,200}?\s-a\s
    | \blogin\ \S{1,80}\s{1,8}password\s )
    \\?["']? (?P<value> [^\s"'\\`$<{(*\[@] [^\s"'\\`@]{0,200})"""
)
# Whatever may be the last word of a secret's name. `meaning_of` decides.
_ASSIGNMENT = re.compile(
    r"""(?ix) (?: pass(?:word|wd|phrase)? | pwd? | secret | token | key | credentials? | auth | _pat )
    (?P<rest> [\w.-]{0,30}+ ) (?P<closing> \\?["']?\]?\*{0,2} )
    (?P<sign> [ \t]{0,30}+ (?: :\ ?(?:str|string)\ ?= | :- | := | => | [=:>] ) \*{0,2} [ \t]{0,30}+ | [ ] )
    (?P<quote> \\?["'`]? ) (?=(?P<value> [^\s"'\\`$<{(*:\[\],;|&=] [^\s"'\\`,;<]{0,100}+ ))"""
)
_NAME_PART = re.compile(r"[\w.-]*")
_LONG_VALUE = re.compile(r"(?<![\w+/~-])[\w+/~-]{16,}+={0,2}")
_WORD = re.compile(r"[A-Za-z][\w-]*")
_CODE = re.compile(r"[A-Za-z_]\w*(?:\??\.[A-Za-z_]\w*)+[)!\]}]*$|[\w.]+[(\[]|[~.]{0,2}/[\w.-]+/|\w+://|%\w+%|[@#%]\{")
# What comes straight before a random value that is public.
_PUBLIC_LEAD = re.compile(r"(?i)(base64,|\bsha\d{1,3}[:-]|\bh1:|ssh-(rsa|ed25519|dss) |nistp\d{3} |\w@|/commits?/)$")
_PUBLIC_VALUE = re.compile(r"sha\d{1,3}-|pk_(live|test)_|0x[0-9a-fA-F]{40}$|age1|[a-z]{2,8}_[0-9A-Za-z]{14,30}$")
_PIPED_TO_A_LOGIN = re.compile(r"""["']? *\| .*\blogin\b""")
_HOOK_ADDRESS = re.compile(r"://\S*/hooks?/(\S*/)?$")
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FILLER = {"is", "or", "value", "default", "str", "string"}
_HEX = re.compile(r"[0-9a-fA-F-]+")
_ALWAYS_SECRET_FILE = re.compile(
    r"\.env(\..*)?(?<!example)(?<!sample)(?<!template)|.*\.(key|p12|pfx|jks|keystore)|\.?(credentials|auth|mcp)\.json"
    r"|\.n(et|pm)rc|\.(pgpass|git-credentials|pypirc|htpasswd)|id_(rsa|dsa|ecdsa|ed25519)"
)
_REACH = 100
_LONGEST_VALUE = 2000

# In a rule or a command there are no examples, so anything that follows one of these counts.
_IN_COMMAND = re.compile(
    r"""(?ix) (?: (?:PASS(?:WORD|WD|PHRASE)|_PASS|_PWD|SECRET|TOKEN|API_?KEY|(?-i:[A-Z]_KEY)) \\?["']? \s? [=:] \s?
    | --(?:password|token|api-key|secret) [=\ ] | \bbearer\s | authorization:\s?(?:token|basic)\s
    | x-[\w-]{1,20}-key:\s? | ://[^\s/:@]{1,80}:(?=[^\s/@]{1,200}@)
    | \bcurl\b[^\n]{0,200}?\s(?:-u|--user)\s?["']?[\w.@-]{1,80}:
    | \bmysql\b[^\n]{0,200}?\s-p ) \\?["']? [^\s"'\\`$<{(*:@)\[\],;|]"""
)


def in_command(text: str) -> bool:
    """Return whether a command or a permission rule holds a secret."""
    return bool(_IN_COMMAND.search(text)) or in_file("", text)


def in_file(name: str, text: str) -> bool:
    """Return whether a file of this name and text holds a secret."""
    return next(_matches(name, text), None) is not None


def find(name: str, text: str, unnamed: bool = True) -> list[Secret]:
    """Return the secrets in a file of this name and text, in the order of their lines.

    Without `unnamed`, it is not enough that a value is long and random.
    """
    matches = list(_matches(name, text, unnamed))
    breaks = [newline.start() for newline in re.finditer("\n", text)] if matches else []
    secrets = {
        Secret(bisect_left(breaks, start) + 1, hashlib.sha256(value.encode(errors="replace")).hexdigest())
        for start, value in matches
    }
    return sorted(secrets, key=lambda secret: (secret.line, secret.digest))


def _matches(name: str, text: str, unnamed: bool = True) -> Iterator[_Match]:
    """Yield every secret in a file, by each of the four ways to tell one."""
    if _ALWAYS_SECRET_FILE.fullmatch(name) and text.strip():
        yield 0, text
    yield from _by_shape(text)
    yield from _assigned(text)
    if unnamed:
        yield from _long_random_values(name, text)
    if meaning_of(name.rpartition(".")[0] or name) in (Meaning.PASSWORD, Meaning.TOKEN):
        words = text.split(maxsplit=1)
        if len(words) == 1 and not re.search(r"\.(md|sh|py|[jt]s|json)$", name) and could_be_password(words[0][:200]):
            yield text.index(words[0]), words[0]


def _by_shape(text: str) -> Iterator[_Match]:
    """Yield the values that have the shape of a known issuer's key or token."""
    for hit in _SHAPED.finditer(text):
        if not is_placeholder(hit[0][:120]):
            yield hit.start(), hit[0]
    for hit in _PREFIXED.finditer(text):
        parts = [hit["body"], *(part for part in re.split("[_-]", hit["body"]) if len(part) >= 16)]
        has_every_kind = all(re.search(kind, hit["body"]) for kind in (r"\d", "[a-z]", "[A-Z]"))
        if (has_every_kind or any(map(looks_random, parts))) and not is_placeholder(hit[0]):
            yield hit.start(), hit[0]
    for hit in _JWT.finditer(text):
        if not _is_sample_jwt(hit["claims"]):
            yield hit.start(), hit[0]


def _is_sample_jwt(claims: str) -> bool:
    """Return whether these are the claims of the token that most manuals show."""
    whole_groups = claims[: len(claims) // 4 * 4].encode("ascii", "replace")
    try:
        return b'"sub":"1234567890"' in base64.urlsafe_b64decode(whole_groups)
    except ValueError:
        return False


def _assigned(text: str) -> Iterator[_Match]:
    """Yield values, even short ones, that are given straight to a secret's name."""
    for hit in _PASSWORD_PLACES.finditer(text):
        if could_be_password(hit["value"]) and not re.fullmatch(r"[a-z_]+|[A-Z_]+|\d{1,5}", hit["value"]):
            yield hit.start("value"), hit["value"]
    for hit in _ASSIGNMENT.finditer(text):
        before = _NAME_PART.match(text[max(0, hit.start() - 60) : hit.start()][::-1])
        name = (before[0][::-1] if before else "") + text[hit.start() : hit.end("rest")]
        is_flag = name.startswith("--")
        if (hit["sign"] != " " or is_flag) and _is_assigned_secret(name, hit):
            yield hit.start("value"), hit["value"]


def _is_assigned_secret(name: str, hit: re.Match[str]) -> bool:
    """Return whether the value in this match of `_ASSIGNMENT` is a secret, given the name before it."""
    meaning = meaning_of(name)
    value = hit["value"].rstrip(").}]")
    if meaning not in (Meaning.PASSWORD, Meaning.TOKEN) or not could_be_password(value) or _CODE.match(hit["value"]):
        return False
    if len(value) >= 8 and looks_random(value) and (name.lower() != "key" or len(value) >= 24):
        return not _PUBLIC_VALUE.match(value) or meaning is Meaning.PASSWORD or len(value) >= 24
    if meaning is Meaning.TOKEN or hit["rest"].lower() not in ("", "_key", "key"):
        return False
    # A password may be made of words. Then it must stand where no variable's name or word of a sentence could.
    is_shell = name.isupper() and hit["sign"] in ("=", ":-") and name not in ("PWD", "OLDPWD", "PASS")
    has_digit_and_letter = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    is_identifier = re.fullmatch(r"[A-Za-z_]+\d?", value)
    is_passphrase = hit["quote"] and re.fullmatch(r"([a-z]{3,}-){3,}[a-z]{3,}", value)
    if is_shell:
        return not re.fullmatch(r"[A-Z_]+|[/~.].*", value)
    return len(value) >= 7 and bool(is_passphrase or (has_digit_and_letter and (hit["quote"] or not is_identifier)))


def _long_random_values(name: str, text: str) -> Iterator[_Match]:
    """Yield long random values, judged by the nearest word before them that says what they are."""
    file_meaning = meaning_of(name.rpartition(".")[0] or name)
    for hit in _LONG_VALUE.finditer(text):
        if len(hit[0]) > _LONGEST_VALUE:
            continue
        start, value = _random_part(hit)
        if not value or is_placeholder(value):
            continue
        before = text[max(0, start - _REACH) : start]
        after = text[hit.end() : hit.end() + _REACH]
        lead = before.rpartition("\n")[2]
        if (
            _PUBLIC_LEAD.search(lead)
            or _is_jwt_part(lead, value)
            or value.startswith(("sha256-", "sha384-", "sha512-"))
        ):
            continue
        is_alone = not lead.strip(" \t`\"'") and not after.partition("\n")[0].strip(" \t\r`\"'")
        meaning = Meaning.TOKEN if _HOOK_ADDRESS.search(lead) else _meaning_before(before, value)
        if meaning is Meaning.NOTHING and is_alone:
            meaning = file_meaning
        if meaning is Meaning.NOTHING and _PIPED_TO_A_LOGIN.match(after):
            meaning = Meaning.TOKEN
        if meaning in (Meaning.PASSWORD, Meaning.TOKEN):
            if not value.startswith("pk_"):
                yield start, value
        elif meaning is Meaning.NOTHING:
            is_whole_file = is_alone and len(text) < len(value) + 9
            if _needs_no_name(value, lead, after, is_whole_file):
                yield start, value


def _random_part(hit: re.Match[str]) -> _Match:
    """Return the run of characters if it is random. Of a path or an address, return its last random segment."""
    value = hit[0]
    if value.startswith("//") and hit.string.startswith(("@", ":"), hit.end()):
        # The user's name in an address.
        return (hit.start() + 2, value[2:]) if looks_random(value[2:]) else (0, "")
    segments = list(re.finditer(r"[^/]+", value))
    has_a_word = any(re.fullmatch(r"[A-Z]?[a-z]{3,}|v\d", segment[0]) for segment in segments[:3])
    is_path = has_a_word and not re.search("[+=]", value)
    if is_path and len(segments) > 1:
        random = [segment for segment in segments if len(segment[0]) >= 16 and looks_random(segment[0])]
        return (hit.start() + random[-1].start(), random[-1][0]) if random else (0, "")
    return (hit.start(), value) if looks_random(value) else (0, "")


def _is_jwt_part(lead: str, value: str) -> bool:
    """Return whether the value belongs to a JSON web token, which is judged as a whole."""
    return value.startswith("eyJhbGci") or bool(re.search(r"(eyJ[\w-]{10,}|^[\w-]{60,})\.$", lead))


def _meaning_before(before: str, value: str) -> Meaning:
    """Return the meaning of the nearest name on the value's line, or on the line above if its own has only filler."""
    *above, words = [
        [word for word in _WORD.findall(line) if word.lower() not in _FILLER] for line in before.split("\n")
    ]
    if not words:
        words = next(filter(None, reversed(above)), [])
        # A line that has a value of its own is no heading for the next.
        if any(map(_is_long_and_random, words)):
            return Meaning.NOTHING
    # Sentences often mention a commit or an id near a word such as "token".
    is_mentioned = re.fullmatch(rf"[0-9a-f]{{40}}|{_UUID}", value) and not re.search(r"[:=|]\W*$", before)
    nearest = words[-1:] if is_mentioned else words[-6:]
    names = [word for word in nearest if not _is_long_and_random(word)]
    if re.fullmatch(_UUID, value):
        names = [name for name in names if "session" not in name.lower()]
    meanings = map(meaning_of, reversed(names))
    return next((meaning for meaning in meanings if meaning is not Meaning.NOTHING), Meaning.NOTHING)


def _is_long_and_random(word: str) -> bool:
    return len(word) >= 16 and looks_random(word)


def _needs_no_name(value: str, lead: str, after: str, is_whole_file: bool) -> bool:
    """Return whether a random value is a secret although no name says so. Hexadecimal ones are mostly hashes."""
    if _PUBLIC_VALUE.match(value) or len(value) < 24:
        return False
    if is_whole_file:
        return not (_HEX.fullmatch(value) and len(value) in (36, 40))
    if lead.endswith("://") and after.startswith(("@", ":")):
        return True
    is_assigned = re.search(r"""\w["']? ?[=:] ?["']?$""", lead) and not re.search(r"://\S*$", lead)
    is_mixed_case = not value.islower() and not value.isupper() and re.search(r"\d", value)
    return bool(is_assigned and is_mixed_case and 32 <= len(value) <= 100 and value.isalnum())
