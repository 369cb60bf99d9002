"""The command line, and what it draws."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from handoff import __version__
from handoff.cli.render import handoffs, live, terminal
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff, LastReport
from handoff.core.phases import Phase, Stage
from handoff.core.records import HandoffSpec, Progress, Report
from handoff.core.session import Activity, SessionState
from handoff.core.status import View


@pytest.fixture
def run(home):
    program, environment = Path(sys.executable).with_name("handoff"), {"HOME": str(home), "PATH": "/nowhere"}
    return lambda *words: subprocess.run([program, *words], env=environment, capture_output=True, text=True)


@pytest.fixture
def screen(monkeypatch):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, markup=False, emoji=False, _environ={})
    monkeypatch.setattr(terminal, "console", lambda stderr=False: console)
    return console.file


def handoff(title="", **fields):
    spec = HandoffSpec("k3f9x2", 1, "pi", "s", title, Group("a", "b"), [], "")
    return Handoff(spec, "a-workstation-with-a-long-name.example.invalid", "/", **fields)


def test_the_version_has_the_release_before_the_build(run):
    assert re.fullmatch(rf"handoff {re.escape(__version__)} \(build [0-9a-f]{{12}}\)\n", run("--version").stdout)


def test_a_slip_is_answered_with_the_nearest_command(run):
    result = run("statsu")
    assert result.returncode == 2 and "'status'" in result.stderr and "unenroll" not in result.stderr


def test_help_is_a_command_too(run):
    assert run("help").stdout == run("--help").stdout
    assert run("help", "send").stdout == run("send", "--help").stdout


def test_help_follows_the_day_and_every_command_has_an_example(run):
    shown = run("--help").stdout
    assert re.findall(r"^(\w+):$", shown, re.M) == ["Options", "Once", "Evening", "Night", "Morning", "Upkeep"]
    commands = re.findall(r"^  ([a-z]+)  ", shown, re.M)
    assert len(commands) == 24 and max(map(len, shown.splitlines())) <= 80
    for command in commands:
        assert f"handoff {command}" in run(command, "-h").stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    "words",
    [("start", "one", "--all"), ("cancel",), ("completion", "csh"), ("gc", "--dry"), ("start", "--prompt", "--now")],
)
def test_wrong_usage_is_exit_2(run, words):
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "") and "Traceback" not in result.stderr


def test_an_error_has_a_next_step_in_words_and_in_json(run):
    in_words, in_json = run("cancel", "[red]:smile:"), run("cancel", "[red]:smile:", "--json")
    error = json.loads(in_json.stdout)["error"]
    assert (in_words.returncode, in_json.returncode, error["code"]) == (1, 1, "unknown_handoff")
    assert "[red]:smile:" in in_words.stderr and error["hint"] in in_words.stderr and "\x1b" not in in_words.stderr


@pytest.mark.parametrize("title", ["fix it", "長い題名" * 40, "[bold]x\x1b]0;y\x07\n" * 20])
def test_a_table_fits_80_columns_with_the_whole_state(screen, title):
    report = Report(Stage.ACCEPTED, True, state=SessionState(Activity.WAITING_INPUT), lasted=4000, commits=120)
    lines = handoffs.overview([View(handoff(title, phase=Phase.RUNNING, last_report=LastReport(report)))])
    assert max(line.cell_len for line in lines) < 80 and "\x1b" not in lines[1].plain
    assert re.fullmatch(r"k3f9x2 .* needs input 1h", lines[1].plain)


def test_a_command_in_a_paragraph_is_never_broken(screen):
    lines = terminal.paragraph("word " * 14 + "`handoff cancel k3f9x2 --force` frees it.")
    assert [line.plain for line in lines][1:] == ["  `handoff cancel k3f9x2 --force` frees it."]
    lines = terminal.paragraph(f"See /{'long/' * 20} {'word ' * 40}")
    assert [line.cell_len for line in lines if line.cell_len > 80] == [103]


def test_a_label_as_wide_as_the_indent_leaves_the_first_line_its_room(screen):
    lines = terminal.paragraph("word " * 40, "label".ljust(17), 17)
    assert [line.cell_len for line in lines[:2]] == [76, 76]


@pytest.mark.parametrize("words", [["doctor"], ["doctor", "--json"], ["status"]])
def test_a_closed_pipe_is_no_verdict(home, words):
    reader, writer = os.pipe()
    os.close(reader)
    environment = {"HOME": str(home), "PATH": "/nowhere"}
    result = subprocess.run([Path(sys.executable).with_name("handoff"), *words], env=environment, stdout=writer)
    os.close(writer)
    assert result.returncode == 141


@pytest.mark.parametrize(("total", "has_bar"), [(90_000_000, True), (900_000, False)])
def test_only_a_long_transfer_has_a_bar_with_rate_and_time_left(screen, total, has_bar):
    steps = [[View(handoff(), Progress("copying files", total * part // 10, total))] for part in range(1, 5)]
    live.redraw(steps, handoffs.moving)
    assert bool(re.search(r"━.*B/s.*\d\d:\d\d", screen.getvalue())) == has_bar
