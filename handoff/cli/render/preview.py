"""What `start --dry-run` shows: a summary of what travels, the names of what stays, and each refusal in full."""

from __future__ import annotations

import shlex
from collections import Counter

from rich.text import Text

from handoff.cli.render import terminal, warnings
from handoff.cli.render.terminal import cell, paragraph
from handoff.core.text import counted, one_line, size, some
from handoff.laptop.outbound.dry_run import Finding
from handoff.laptop.overlay.plan import LEFT_OUT, REFUSED, STAYS, TRAVELS

# The kinds of row that have a line each, even in the summary.
_WORK = ("repo", "files", "setup")
_NOUNS = {"instructions": "instruction file", "memory": "memory note", "rules": "rule list", "git-hook": "git hook"}
# Of files and caches that stay for the same reason, the summary names so many. `--without` takes no such name.
_FILES = ("file", "cache")
_MOST_FILES = 12


def summary(title: str, workstation: str, findings: list[Finding], is_verbose: bool) -> list[Text]:
    """Return all the lines for one session. If `is_verbose`, every item that travels is named too."""

    def of(verdict: str) -> list[Finding]:
        return [each for each in findings if each.verdict == verdict]

    found = [cell(title, "bold", terminal.console().width - 1)]
    found += _section(f"Would travel to {workstation}:", "green", _travelling(of(TRAVELS), is_verbose))
    found += _section("Would stay on the laptop:", "yellow", _staying(of(STAYS), is_verbose))
    found += _section("Left out, as you chose:", "", warnings.names([each.name for each in of(LEFT_OUT)], 2))
    refusals = [line for each in of(REFUSED) for line in _refusal(each)]
    found += _section("Refused, since these limits on the agent would not hold there:", "red", refusals)
    outcome = (
        f"`handoff start` would refuse {counted(len(of(REFUSED)), 'limit')}." if refusals else "Nothing is refused."
    )
    return found + paragraph(f"{outcome} Nothing was sent.", indent=0)


def _section(heading: str, colour: str, body: list[Text]) -> list[Text]:
    return [Text(one_line(heading), colour), *body] if body else []


def _travelling(findings: list[Finding], is_verbose: bool) -> list[Text]:
    found = []
    for each in findings:
        if each.kind == "history":
            found += paragraph(f"the history of {each.source}, {size(each.bytes)}", "  ", 4)
        elif each.kind == "setup":
            found += paragraph(f"the command `{each.name.partition(':')[2]}`, to run there", "  ", 4)
        elif each.kind in _WORK:
            found += paragraph(f"{each.name} from {each.source}, {size(each.bytes)}", "  ", 4)
    if ignored := [each.name.partition(":")[2] for each in findings if each.kind == "file"]:
        found += [Text("  ignored files:"), *_file_names(ignored, is_verbose)]
    set_up = [each for each in findings if each.kind not in ("history", "file", *_WORK)]
    if not set_up:
        return found
    more = "" if is_verbose else " (`--verbose` names each item)"
    found.append(Text(f"  the agent's set-up, {size(sum(each.bytes for each in set_up))}{more}:"))
    if is_verbose:
        return found + [Text(f"    {one_line(each.name)}  ").append(size(each.bytes), "dim") for each in set_up]
    kinds = Counter(each.kind for each in set_up).most_common()
    return found + warnings.names([counted(count, _NOUNS.get(kind, kind)) for kind, count in kinds], 4)


def _file_names(names: list[str], is_verbose: bool) -> list[Text]:
    if is_verbose or len(names) <= _MOST_FILES:
        return warnings.names(names, 4)
    return warnings.names([*names[:_MOST_FILES], f"and {len(names) - _MOST_FILES} more"], 4)


def _staying(findings: list[Finding], is_verbose: bool) -> list[Text]:
    """Return each reason, with the names of all that stays for it."""
    found = []
    for reason in dict.fromkeys(each.reason for each in findings):
        alike = [each for each in findings if each.reason == reason]
        found += paragraph(f"since {reason}:", "  ", 4)
        files = [each for each in alike if each.kind in _FILES]
        found += _file_names(list(dict.fromkeys(some(each.secrets) or each.name for each in files)), is_verbose)
        found += warnings.names([each.name for each in alike if each.kind not in _FILES and not each.command], 4)
        for each in (each for each in alike if each.command):
            found += warnings.names([each.name], 4) + warnings.add_command(each.command, 6)
    return found


def _refusal(finding: Finding) -> list[Text]:
    """Return a refused limit with its source, its reason and the ways out. Nothing is cut, and no option wrapped."""
    found = [Text(f"  {one_line(finding.name)}", "bold")]
    found += paragraph(f"From {finding.source}: {finding.reason}.", "    ", 4)
    found += paragraph(f"Fix that, or leave it behind with `--without {shlex.quote(finding.name)}`", "    ", 4)
    if finding.secrets:
        options = " ".join(f"`--not-secret {shlex.quote(place)}`" for place in finding.secrets)
        found += paragraph(f"If that is no secret, say so once with {options}", "    ", 4)
    return found
