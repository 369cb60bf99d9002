"""Install releases of the agents, run the conformance suite with each, and print a table of what holds."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import tomlkit

from handoff.adapters import registry
from handoff.adapters.support import releases as judged
from integration.lab import releases
from integration.lab.support import CHECKOUT, TOOLS

MANUAL = CHECKOUT / "docs/agents.md"
_ROUND_TRIP, _APART = "test_the_fence_holds_and_the_history_is_whole", "test_one_release_apart"
# The table's further columns, each with its file of tests.
_FILES = {"moving": "agents", "habits": "habits", "set-up": "same_agent", "night": "night", "standby": "standby"}
_COLUMNS = ("fence, history", "one apart", *_FILES)
_BROKEN = re.compile(r"BROKEN: ([a-z ]+)")


@dataclass
class Verdict:
    """How one release of an agent did in the tests."""

    agent: str
    version: str
    # The release that it was tried with on the other machine.
    other: str = ""
    remark: str = ""
    # By column: each test's name, and the message of its failure if it has one.
    results: dict[str, dict[str, str]] = field(default_factory=dict)

    def broken(self, column: str) -> str:
        """Return the promise that a test has seen broken, if any. Any other failure may be the test's own."""
        for message in self.results.get(column, {}).values():
            if promise := _BROKEN.search(message):
                return promise[1]
        return ""

    def cell(self, column: str) -> str:
        """Return the table's text for one column."""
        results = self.results.get(column, {})
        failed = sum(map(bool, results.values()))
        if promise := self.broken(column):
            return promise.upper()
        if failed:
            return f"{failed} of {len(results)} FAIL"
        return "holds" if results else ""

    @property
    def holds(self) -> bool:
        """Return whether tests ran, and all of them passed."""
        return bool(self.results) and not any(said for results in self.results.values() for said in results.values())


def first_installed(agent: str, versions: list[str], skipped: list[Verdict]) -> str:
    """Return the first of these releases that installs. Those that do not are added to `skipped`."""
    for version in versions:
        try:
            releases.programs(agent, version)
            return version
        except RuntimeError as error:
            skipped.append(Verdict(agent, version, remark=f"does not install: {error}"))
    return ""


def run(verdict: Verdict, words: list[str], broken: bool) -> None:
    """Run these tests with the verdict's release, and store their results in it."""
    report = TOOLS / f"keep-up-{verdict.agent}-{verdict.version}.xml"
    report.unlink(missing_ok=True)
    variables = {"HANDOFF_TEST_RELEASE": f"{verdict.agent}@{verdict.version}"}
    variables |= {"HANDOFF_TEST_OTHER": verdict.other} | ({"HANDOFF_TEST_BROKEN": "1"} if broken else {})
    options = ["-n", "2", "-q", "--tb=no", "--whole", "--agent", verdict.agent, f"--junit-xml={report}"]
    subprocess.run([sys.executable, "-m", "pytest", *options, *words], env=os.environ | variables, stdout=sys.stderr)
    for case in ElementTree.parse(report).iter("testcase"):
        name, file = case.attrib["name"], case.attrib["classname"].rpartition(".test_")[2]
        of_releases = "one apart" if name.startswith(_APART) else "fence, history"
        column = next((column for column, own in _FILES.items() if own == file), of_releases)
        if case.find("skipped") is None:
            said = [each.get("message") or "failed" for each in case if each.tag in ("failure", "error")]
            verdict.results.setdefault(column, {})[name] = "".join(said)


def judge(wanted: str, quick: bool, broken: bool) -> list[Verdict]:
    """Test AGENT[@VERSION]. Its verdict comes last, after those of newer releases that do not install."""
    agent, _, named = wanted.partition("@")
    skipped: list[Verdict] = []
    if not (version := first_installed(agent, [named] if named else releases.published(agent), skipped)):
        return skipped
    if reason := judged.fault(agent, version):
        return [
            *skipped,
            Verdict(agent, version, remark=f"is refused: it {reason}. To try again, take it off the list."),
        ]
    verdict, suite = Verdict(agent, version), "integration/test_releases.py"
    tests = [f"{suite}::{_ROUND_TRIP}"]
    if not broken:
        verdict.other = first_installed(agent, releases.before(agent, version)[:3], [])
        if verdict.other:
            tests.append(f"{suite}::{_APART}")
        if not quick:
            tests += [f"integration/test_{file}.py" for file in _FILES.values()]
    run(verdict, tests, broken)
    return [*skipped, verdict]


def table(verdicts: list[Verdict]) -> str:
    """Format the verdicts as a table, followed by the failures."""
    rows = [["agent", "release", *_COLUMNS]]
    for verdict in verdicts:
        cells = [verdict.cell(column) for column in _COLUMNS]
        if cells[1]:
            cells[1] += f" ({verdict.other})"
        rows.append([verdict.agent, verdict.version, *(cells if verdict.results else [])])
    widths = [max(len(row[at]) for row in rows if row[at:]) for at in range(len(rows[0]))]
    lines = ["  ".join(map(str.ljust, row, widths)) for row in rows]
    lines[1:] = [f"{line}  {verdict.remark}".rstrip() for line, verdict in zip(lines[1:], verdicts, strict=True)]
    failures = [
        f"{name}: {message.partition(chr(10))[0][:160]}"
        for verdict in verdicts
        for results in verdict.results.values()
        for name, message in results.items()
        if message
    ]
    if failures:
        lines += ["", *failures]
    return "\n".join([lines[0].rstrip(), *lines[1:]])


def record(verdicts: list[Verdict], quick: bool, path: Path) -> None:
    """Write the verdicts into the list of releases. A release counts as tested only if it passed the whole suite."""
    known = tomlkit.parse(path.read_text())
    for verdict in verdicts:
        about = known[verdict.agent]
        if reason := verdict.broken(_COLUMNS[0]):
            about.setdefault("refused", tomlkit.table())[verdict.version] = reason
            about["tested"] = [version for version in about["tested"] if version != verdict.version] or about["tested"]
        elif reason := verdict.broken(_COLUMNS[1]):
            about.setdefault("refused", tomlkit.table())[f"{verdict.other} with {verdict.version}"] = reason
        elif verdict.holds and not quick:
            about["tested"] = sorted({verdict.version, *about["tested"]}, key=judged.order, reverse=True)
    path.write_text(tomlkit.dumps(known))


def manual() -> str:
    """Return the text of docs/agents.md, with its table of releases brought up to date."""
    rows = ["| agent | tested | refused |", "| --- | --- | --- |"]
    for name, about in judged.known().items():
        label = next(info.label for info in registry.INFOS if info.name == name)
        refused = [f"{key.replace('..', 'up to ')}: {reason}" for key, reason in about.get("refused", {}).items()]
        rows.append(f"| {label} | {', '.join(about['tested'])} | {'; '.join(refused)} |")
    return re.sub(r"(?m)^\| agent \| tested \| refused \|\n(\|.*\n)+", "\n".join([*rows, ""]), MANUAL.read_text())


def main() -> int:
    """Run the command, and return its exit code."""
    parser = argparse.ArgumentParser(prog="keep-up", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT[@VERSION]", help="by default, the newest release of each")
    parser.add_argument("--quick", action="store_true", help="only the fence, the history and one release apart")
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--record", action="store_true", help="write the verdicts to agents/releases.toml and the manual")
    way.add_argument("--broken", action="store_true", help="break the bridge on purpose, to see the fence fail")
    given = parser.parse_args()
    if unknown := {wanted.partition("@")[0] for wanted in given.agents} - judged.known().keys():
        parser.error(f"no agent is named {', '.join(sorted(unknown))}; there are {', '.join(judged.known())}")
    try:
        found = [judge(wanted, given.quick, given.broken) for wanted in given.agents or judged.known()]
    except RuntimeError as error:
        parser.exit(1, f"keep-up: npm cannot list the releases: {error}\n")
    verdicts = [verdict for each in found for verdict in each]
    print(table(verdicts))
    if given.record:
        record(verdicts, given.quick, judged.FILE)
        judged.known.cache_clear()
        MANUAL.write_text(manual())
    return 0 if all(each[-1].holds for each in found) else 1


if __name__ == "__main__":
    sys.exit(main())
