"""Recognising a secret in a rule, a command or a file. One that looks like ordinary text is missed."""

from __future__ import annotations

import re

_NAME = r"(?:PASS(?:WORD|WD|PHRASE)|_PASS|_PWD|SECRET|TOKEN|API_?KEY|(?-i:[A-Z]_KEY))"
_SHAPED = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[\w+/:-]{9}"
    r"|\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza|ya29\.)(?=[\w-]{0,80}\d)[\w-]{16,}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.eyJ"
    r"|hooks\.slack\.com/services/\w+/\w+/\w{8,}|discord\.com/api/webhooks/\d+/[\w-]{8,}|telegram\.org/bot\d+:"
)
_NAMED = re.compile(
    rf"""(?ix) (?: {_NAME} \\?["']? \s? [=:] \s? | --(?:password|token|api-key|secret) [=\ ] | \bbearer\s
    | authorization:\s?(?:token|basic)\s | x-[\w-]{{1,20}}-key:\s? | ://[^\s/:@]{{1,80}}:(?=[^\s/@]{{1,200}}@)
    | \bcurl\b[^\n]{{0,200}}?\s(?:-u|--user)\s?["']?[\w.@-]+: | \bmysql\b[^\n]{{0,200}}?\s-p )
    \\?["']? (?P<value> [^\s"'\\`$<{{(*:@)\[\],;|] [^\s"'\\`@)(,;]{{0,200}})"""
)
_EXAMPLE = re.compile(
    r"(?i)your|example|xxx|\.\.\.|environ|\benv\b|changeme|placeholder|^(abc|password|secret|test)123"
)
_FILE_NAME = re.compile(
    r"\.env(\..*)?(?<!example)(?<!sample)|.*\.(pem|key|p12)|\.?(credentials|auth|mcp)\.json|\.n(et|pm)rc"
)


def _has_shape(text: str) -> bool:
    return any(not _EXAMPLE.search(found[0]) for found in _SHAPED.finditer(text))


def in_command(text: str) -> bool:
    """Or in a rule: what follows a secret's name there is the real thing."""
    return _has_shape(text) or bool(_NAMED.search(text))


def in_file(name: str, text: str) -> bool:
    """Manuals and code are full of such names, so the value must look random, or be set as in a shell."""
    return bool(_FILE_NAME.fullmatch(name)) or _has_shape(text) or any(map(_is_real, _NAMED.finditer(text)))


def _is_real(found: re.Match[str]) -> bool:
    if _EXAMPLE.search(value := found["value"]) or found.string.startswith("(", found.end()):
        return False
    looks_random = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])([\w+/=!#%-]{8,}|[\w+/=.-]{24,})", value)
    return bool(looks_random or re.fullmatch(r"""(PASSWORD|PASSWD|_PASS|_PWD|SECRET)=["']?[\w+/!#%-]{4,}""", found[0]))
