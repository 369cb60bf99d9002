"""The cases, and the report. Each ratio compares runs that alternate within this one process."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from handoff.adapters.support import hook_command
from integration.bench import chart, long_repo
from integration.bench.rig import TOOL, Rig, Run
from integration.lab.lid import LidLaptop
from integration.lab.memory import PeakMemory

OTHER_AGENTS = ("claude", "codex", "pi", "opencode2", "copilot", "omp")
# The commit of release 0.2.0.
EARLIER_DOCTOR = "aaffcba"


def median(runs: list[Run], field: str = "seconds") -> float:
    return float(statistics.median(getattr(run, field) for run in runs))


def spread(runs: list[Run], field: str = "seconds", unit: str = "s") -> str:
    values = [getattr(run, field) * (1000 if unit == "ms" else 1) for run in runs]
    digits = 0 if unit == "ms" else 2
    return f"{statistics.median(values):.{digits}f} {unit} ({min(values):.{digits}f} to {max(values):.{digits}f})"


class Benchmark:
    def __init__(self, runs: int, scale: float) -> None:
        self.runs, self.files, self.calls = runs, max(1000, int(20_000 * scale)), max(1, int(20 * scale))
        self.commits, self.rest_seconds = max(2, int(long_repo.COMMITS * scale)), 120 * scale
        self.rows: list[str] = []
        self.details: list[str] = []
        self.loads: list[str] = []
        self.bars: dict[str, dict[str, float]] = {}

    def alternate(self, **rivals: Callable[[], Run]) -> dict[str, list[Run]]:
        rounds = [{name: rival() for name, rival in rivals.items()} for _ in range(self.runs)]
        return {name: [each[name] for each in rounds] for name in rivals}

    def row(self, case: str, ours: str, against: str, value: float, target: float | None, unit: str = "") -> None:
        verdict = "|" if target is None else f"{target:g}{unit} | {'met' if value <= target else 'missed'}"
        self.rows.append(f"| {case} | {ours} | {against} | {value:.2f}{unit} | {verdict} |")
        print(self.rows[-1], file=sys.stderr, flush=True)

    def ratio(self, case: str, ours: list[Run], name: str, theirs: list[Run], target: float | None, **how: str) -> None:
        field = how.get("field", "seconds")
        self.row(
            case,
            spread(ours, **how),
            f"{name} {spread(theirs, **how)}",
            median(ours, field) / median(theirs, field),
            target,
        )

    def share(self, case: str, run: Run) -> None:
        """Add a row for work in the background, as a share of one core."""
        cost = f"{run.cpu:.2f} s of CPU, {run.bytes / 1000:.0f} kB"
        self.row(case, cost, f"{run.seconds:.0f} s", 100 * run.cpu / run.seconds, 1, "%")

    def detail(self, case: str, runs: list[Run], rig: Rig | None = None, session: str = "") -> None:
        """Memory is sampled in a run of its own, since sampling takes time."""
        peak = ""
        if rig:
            with PeakMemory(rig) as memory:
                rig.handoff(session)
            peak = f"{max(size for role, size in memory.megabytes.items() if role != 'git'):.0f} MB"
        steps = " | ".join(f"{statistics.median(run.steps[step] for run in runs):.2f}" for step in runs[0].steps)
        link = f"{median(runs, 'round_trips'):.0f} | {median(runs, 'bytes') / 1000:.0f} kB"
        self.details.append(f"| {case} | {steps} | {link} | {peak} |")
        print(self.details[-1], file=sys.stderr, flush=True)

    def load(self, case: str, runs: list[Run]) -> None:
        seconds, cpu = median(runs), median(runs, "cpu")
        self.loads.append(f"| {case} | {seconds:.1f} | {cpu:.1f} | {cpu / seconds / (os.cpu_count() or 1):.0%} |")

    def bar(self, case: str, **rivals: list[Run]) -> None:
        self.bars[case] = {name: median(runs) for name, runs in rivals.items()}

    def opencode(self) -> None:
        with Rig("opencode") as rig:
            repos, many = rig.alis_workspace(), rig.large_repo("many", self.files)
            cwd, few = repos[0] / "cli/v1", rig.large_repo("few", self.files // 10)
            sessions = {
                "small": rig.session(cwd, self.calls),
                f"{self.files // 10:,} files": rig.session(few, self.calls),
                f"{self.files:,} files": rig.session(many, self.calls),
                f"{self.calls * 10} calls": rig.session(cwd, self.calls * 10),
            }
            small, tenth, large, long = sessions
            resident = rig.resident_session(self.calls)
            found = self.alternate(
                script=lambda: rig.by_hand(sessions[small], cwd, "small", *repos),
                floor=lambda: rig.floor(*resident),
                **{name: lambda id=id: rig.handoff(id) for name, id in sessions.items()},
                large_script=lambda: rig.by_hand(sessions[large], many, "clone", many),
                prepared=lambda: rig.prepared(sessions[small]),
                large_prepared=lambda: rig.prepared(sessions[large]),
            )
            self.ratio("opencode prepared, small workspace", found["prepared"], "script", found["script"], 0.2)
            self.ratio(f"opencode prepared, {large}", found["large_prepared"], "script", found["large_script"], None)
            self.ratio("opencode, small workspace", found[small], "script", found["script"], 1.15)
            self.ratio(f"opencode, {large}", found[large], "script", found["large_script"], None)
            self.ratio("the pause, large repo", found[large], small, found[small], 1.5, field="pause")
            self.ratio("ten times the files", found[large], tenth, found[tenth], 10)
            self.ratio("ten times the history", found[long], f"{self.calls} calls", found[small], 10)
            self.detail("opencode prepared, small", found["prepared"])
            self.detail(f"opencode prepared, {large}", found["large_prepared"])
            for name, id in sessions.items():
                self.detail(f"opencode, {name}", found[name], rig, id)
            self.load("opencode alone, the floor", found["floor"])
            for case, ours, script in (("small", small, "script"), (large, large, "large_script")):
                self.load(f"opencode, {case}", found[ours])
                self.load(f"the script, {case}", found[script])
            self.bar("opencode, small", prepared=found["prepared"], handoff=found[small], script=found["script"])
            self.bar(
                "opencode, large", prepared=found["large_prepared"], handoff=found[large], script=found["large_script"]
            )
            self._second_handoff(rig, sessions[tenth], few)

    def _second_handoff(self, rig: Rig, session: str, repo: Path) -> None:
        """With no clone on the workstation, it has only the first to build on."""
        (rig.workstation.home / "code/few").rename(rig.workstation.home / ".away")
        rig.handoff(session, keep=True)
        sent = rig.handoff(session).bytes / 1000
        history = int(rig.laptop.run("sh", "-c", f"opencode export --pure {session} > e; wc -c < e").stdout)
        changes = sum((repo / name).stat().st_size for name in rig.laptop.git(repo, "ls-files", "-m").split())
        own = (history + changes) / 1000
        self.row(
            "bytes of a second handoff", f"{sent:.0f} kB", f"changes and history {own:.0f} kB", sent - own, 100, " kB"
        )

    def five(self) -> None:
        with Rig("opencode") as rig:
            sessions = [rig.session(rig.repo(f"code/app{number}"), self.calls) for number in range(5)]
            found = self.alternate(one=partial(rig.handoff, sessions[0]), five=partial(rig.prepared, *sessions))
            self.ratio("five prepared opencode sessions, --all", found["five"], "one unprepared", found["one"], 1)
            self.load("opencode, five prepared sessions", found["five"])

    def other_agent(self, agent: str) -> None:
        with Rig(agent) as rig:
            session, resident = rig.session(rig.alis_workspace()[0], self.calls), rig.resident_session(self.calls)
            found = self.alternate(
                prepared=partial(rig.prepared, session),
                handoff=partial(rig.handoff, session),
                floor=partial(rig.floor, *resident),
            )
            self.ratio(f"{agent} prepared", found["prepared"], "floor", found["floor"], None)
            self.ratio(agent, found["handoff"], "floor", found["floor"], None)
            self.detail(f"{agent} prepared", found["prepared"])
            self.detail(agent, found["handoff"], rig, session)
            self.bar(f"{agent}, small", **found)

    def fwd(self) -> None:
        with Rig("claude") as rig:
            ours, theirs = rig.session(rig.repo("code/ours"), self.calls), rig.repo("code/theirs")
            rig.closed_session("claude", theirs, f"LOOP {self.calls}: {TOOL}")
            found = self.alternate(
                handoff=partial(rig.handoff, ours), prepared=partial(rig.prepared, ours), fwd=partial(rig.fwd, theirs)
            )
            self.ratio("claude, against a peer", found["handoff"], "fwd", found["fwd"], 0.33)
            self.ratio("claude prepared, against a peer", found["prepared"], "fwd", found["fwd"], None)

    def mid_turn(self) -> None:
        with Rig("claude") as rig:
            session = rig.session(rig.repo(), self.calls)
            found = self.alternate(idle=partial(rig.handoff, session), busy=partial(rig.in_mid_turn, session))
            self.ratio("claude in mid-turn", found["busy"], "idle", found["idle"], None)

    def long_history(self) -> None:
        with Rig("claude") as rig:
            ours, theirs = (rig.long_repo(name, self.commits) for name in ("ours", "theirs"))
            rig.origin(ours)
            long, flat = (rig.session(repo, self.calls) for repo in (ours, rig.same_files("flat", ours)))
            rig.closed_session("claude", theirs, f"LOOP {self.calls}: {TOOL}")
            found = self.alternate(
                handoff=partial(rig.handoff, long), flat=partial(rig.handoff, flat), fwd=partial(rig.fwd, theirs)
            )
            case, first = f"first handoff of {self.commits:,} commits", found["handoff"]
            self.ratio(case, first, "the same files in one commit", found["flat"], 1.5)
            self.ratio("the same, against a peer", first, "fwd", found["fwd"], 0.15)
            whole = (
                f"the repo {sum(pack.stat().st_size for pack in ours.glob('.git/objects/pack/*.pack')) / 1e6:.0f} MB"
            )
            sent = median(first, "bytes") / 1e6
            self.row("bytes before that verdict", f"{sent:.1f} MB", whole, sent, 10, " MB")
            again = rig.after_gc(long)
            cost = f"{again.bytes / 1000:.0f} kB, in {again.seconds:.2f} s"
            self.row("bytes of the next handoff, after back and gc", cost, whole, again.bytes / 1e6, 1, " MB")
            self.detail(f"claude, {self.commits:,} commits", first)
            self.detail("claude, the same files in one commit", found["flat"])
            self.bar(f"{self.commits:,} commits", handoff=first, fwd=found["fwd"])

    def commands(self) -> None:
        with Rig("claude", round_trip=0.2) as rig:
            id = rig.start(rig.closed_session("claude", rig.repo()), "--prompt", "RUN: date >> notes.txt")["id"]
            rig.wait_for_status(id, said="done")
            # ssh looks for its settings in the real home folder.
            login = ("ssh", "-F", rig.laptop.home / ".ssh/config", "-oStrictHostKeyChecking=accept-new", "ws", "true")
            ours = {name: partial(rig.command, rig.laptop.handoff_program, name) for name in ("status", "log", "diff")}
            found = self.alternate(**ours, ssh=partial(rig.command, *login))
            for name in ours:
                self.ratio(f"{name} repeated, at 200 ms", found[name], "ssh ws true", found["ssh"], 0.5)

    def doctor(self) -> None:
        agents = ("claude", "codex", "opencode", "pi")
        with Rig(*agents) as ours, Rig(*agents, commit=EARLIER_DOCTOR) as earlier:
            found = self.alternate(ours=ours.doctor, earlier=earlier.doctor)
            self.ratio("doctor with four agents", found["ours"], EARLIER_DOCTOR, found["earlier"], 0.5)

    def back(self) -> None:
        night = "git ls-files | head -n {} | while read -r name; do date >> $name; done"
        for agent in ("opencode", "claude"):
            with Rig(agent) as rig:
                repos = rig.alis_workspace()[0], rig.large_repo("many", self.files)
                small, large = (rig.closed_session(agent, repo, f"LOOP {self.calls}: {TOOL}") for repo in repos)
                found = self.alternate(
                    small=partial(rig.back, small, night.format(1)), large=partial(rig.back, large, night.format(100))
                )
                case = f"back, {agent}, {self.files:,} files with 100 changed"
                self.ratio(case, found["large"], "small", found["small"], None)

    def rest(self) -> None:
        with Rig("claude") as rig:
            run = rig.at_rest(rig.session(rig.large_repo("many", self.files), self.calls), self.rest_seconds)
            self.share(f"a standby at rest, {self.files:,} files", run)

    def lid(self) -> None:
        with Rig("claude") as rig, LidLaptop(rig) as lid:
            sessions = [rig.session(rig.repo(f"code/app{number}"), self.calls) for number in range(5)]
            lid.watch()
            found = self.alternate(
                one=partial(rig.lid_to_sleep, lid, sessions[0]),
                start=partial(rig.prepared_in_mid_turn, lid, sessions[0]),
                five=partial(rig.lid_to_sleep, lid, *sessions),
            )
            self.ratio("from the lid to sleep, in mid-turn", found["one"], "prepared start", found["start"], 1)
            self.ratio("the same with five sessions", found["five"], "one", found["one"], 2.5)
            self.load("the lid, five sessions", found["five"])

    def lid_rest(self) -> None:
        with Rig("claude") as rig, LidLaptop(rig) as lid:
            sessions = [rig.session(rig.repo(f"code/app{number}"), self.calls) for number in range(3)]
            lid.watch()
            run = rig.lid_at_rest(lid, sessions, self.rest_seconds)
            self.share("the lid's service at rest, with three standbys", run)

    def start_up(self) -> None:
        with Rig("claude") as rig:
            laptop = rig.laptop
            rig.handoff(rig.closed_session("claude", rig.repo()))
            event = {
                "session_id": "s",
                "hook_event_name": "PreToolUse",
                "tool_name": "Bash",
                "tool_input": {"command": "ls"},
            }
            environment = laptop.environment | {"CLAUDE_PID": str(os.getpid())}

            def timed(*argv: str | Path) -> Callable[[], Run]:
                def run() -> Run:
                    began = time.perf_counter()
                    for _ in range(10):
                        subprocess.run(
                            argv, input=json.dumps(event).encode(), env=environment, capture_output=True, check=True
                        )
                    return Run((time.perf_counter() - began) / 10)

                return run

            found = self.alternate(
                bare=timed(sys.executable, "-c", "pass"),
                hook=timed("/bin/sh", "-c", hook_command.for_event("claude", "PreToolUse")),
                imports=timed(sys.executable, "-c", "import typer, rich"),
                help=timed(laptop.handoff_program, "--help"),
                status=timed(laptop.handoff_program, "status"),
            )
            self.ratio("a hook on a tool call", found["hook"], "bare Python", found["bare"], 3, unit="ms")
            for name, case in (("help", "--help"), ("status", "status from the journal")):
                self.ratio(case, found[name], "importing typer and rich", found["imports"], None, unit="ms")


def main() -> None:
    cases = ["long_history", "lid", "lid_rest", "commands", "doctor", "opencode", "five", *OTHER_AGENTS]
    cases += ["fwd", "mid_turn", "back", "rest", "start_up"]
    parser = argparse.ArgumentParser(prog="benchmark", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(cases)}")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="shrink the repo and the history, to check that it runs")
    parser.add_argument("--chart", type=Path, help="write a chart to this SVG file")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(cases):
        parser.error(f"no such case: {', '.join(unknown)}")
    benchmark = Benchmark(given.runs, given.scale)
    for case in given.cases or cases:
        if case in OTHER_AGENTS:
            benchmark.other_agent(case)
        else:
            getattr(benchmark, case)()
    print("| case | handoff | against | result | target | |", "| --- " * 6 + "|", *benchmark.rows, "", sep="\n")
    header = "| case | command | preparing | fencing | sending | starting | round trips | on the link | peak memory |"
    print(header, "| --- " * 9 + "|", *benchmark.details, sep="\n")
    print("", "| case | seconds | CPU seconds | of all cores |", "| --- " * 4 + "|", *benchmark.loads, sep="\n")
    if given.chart:
        given.chart.write_text(chart.svg(benchmark.bars))


if __name__ == "__main__":
    main()
