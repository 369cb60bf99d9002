"""Recognising a secret in a rule, a command or a file. One that looks like ordinary text is missed."""

from __future__ import annotations

import re

_NAME = r"(?:PASS(?:WORD|WD|PHRASE)?|_PWD|SECRET|TOKEN|API_?KEY|(?:ACCESS|PRIVATE|SECRET)_KEY)"
_ANYWHERE = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
    r"|\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza|ya29\.)(?=[\w-]{0,80}\d)[\w-]{16,}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.eyJ"
    r"|hooks\.slack\.com/services/\w+/\w+/\w{8,}|discord\.com/api/webhooks/\d+/[\w-]{8,}|telegram\.org/bot\d+:"
)
# The value is the last group. In a file it must also look random, since manuals are full of examples.
_NAMED = re.compile(
    rf"""(?ix) (?: {_NAME} \\?["']? \s? [=:] \s? | --(?:password|token|api-key|secret) [=\ ] | \b(?:bearer|basic)\s
    | authorization:\s?token\s | x-[\w-]{{1,20}}-key:\s? | ://[^\s/:@]{{1,80}}:(?=[^\s/@]{{1,200}}@)
    | \bcurl\b[^\n]{{0,200}}?\s(?:-u|--user)\s?["']?[\w.@-]+: | \bmysql\b[^\n]{{0,200}}?\s-p )
    \\?["']? ([^\s"'\\`$<{{(*:@)\],;] [^\s"'\\`@)(,;]{{0,200}})"""
)
_EXAMPLE = re.compile(r"(?i)your|example|xxx|\.\.\.|environ|\benv\b|changeme|placeholder")
_FILE_NAME = re.compile(
    r"\.env(\..*)?(?<!example)(?<!sample)|.*\.(pem|key|p12)|\.?(credentials|auth|mcp)\.json|\.n(et|pm)rc"
)


def in_command(text: str) -> bool:
    """Or in a rule: what follows a secret's name there is the real thing."""
    return bool(_ANYWHERE.search(text) or _NAMED.search(text))


def in_file(name: str, text: str) -> bool:
    if _FILE_NAME.fullmatch(name) or _ANYWHERE.search(text):
        return True
    return any(
        not (_EXAMPLE.search(found[1]) or text.startswith("(", found.end()))
        and (bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=!#%-]{6,}", found[1])) or _is_assignment(found))
        for found in _NAMED.finditer(text)
    )


def _is_assignment(found: re.Match[str]) -> bool:
    """As in a shell: PGPASSWORD=word."""
    return bool(re.fullmatch(rf"{_NAME}=[\"']?[\w+/!#%-]{{4,}}", found[0]))
