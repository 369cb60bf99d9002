"""A terminal says what stays true of a repo once, and what bears on this handoff every time."""

import io
from dataclasses import replace

import pytest
from rich.console import Console

from handoff.cli.render import handoffs, preview, terminal
from handoff.core import status
from handoff.core.errors import Notice, Part
from handoff.core.laptop_record import Handoff, LastReport
from handoff.core.phases import Phase, Stage
from handoff.core.records import Report
from handoff.core.status import View
from handoff.laptop.outbound import said_once
from handoff.laptop.outbound.dry_run import Finding
from handoff.system import dirs
from integration.lab.support import write
from tests.records import bare_spec

NO_IDENTITY = Notice("no_git_identity", "git has no name there.", "Set one.")


@pytest.fixture(autouse=True)
def screen(home, monkeypatch):
    console = Console(file=io.StringIO(), width=80, force_terminal=True, markup=False, emoji=False, _environ={})
    monkeypatch.setattr(terminal, "console", lambda stderr=False: console)


def view_of(*warnings, phase=Phase.RUNNING, workstation="ws", cwd="/code/app", agent="pi"):
    handoff = Handoff(replace(bare_spec("k3f9x2"), agent=agent), workstation, cwd, phase=phase, warnings=list(warnings))
    handoff.last_report = LastReport(Report(Stage.ACCEPTED, alive=True, outlived_login=True))
    return View(handoff)


def evening(*warnings, **fields):
    return "\n".join(map(str, handoffs.verdict([view_of(*warnings, **fields)], said_once.take_news)))


def staying(*names, **fields):
    return Notice.listing("items_stay", [Part("This stays", name, **fields) for name in names], "It was told.")


def test_a_new_item_stands_alone_and_the_rest_is_one_line():
    old = [f"mcp:old{number}" for number in range(30)]
    first = evening(staying(*old), NO_IDENTITY)
    assert all(name in first for name in old) and "more" not in first and "no name" in first
    second = evening(staying(*old), NO_IDENTITY).splitlines()
    assert second[:2] == ["31 notes that you know of: handoff status k3f9x2", "Safe to close."] and len(second) == 3
    third = evening(staying(*old, "mcp:new"), NO_IDENTITY)
    assert "    mcp:new" in third.splitlines() and "mcp:old" not in third and "no name" not in third


def test_status_and_json_have_everything():
    view = view_of(staying(*(f"mcp:n{number}" for number in range(9))))
    said_once.take_news(view)
    assert "mcp:n8" in status.public(view)["warnings"][0]["message"]
    assert "    mcp:n8" in map(str, handoffs.details(view))


@pytest.mark.parametrize(
    "warning",
    [
        *(Notice(code, "Mind this.", "") for code in ("stops_soon", "jobs_left_behind", "not_merged", "some_new_code")),
        staying("Mind this.", every_time=True),
    ],
)
def test_what_bears_on_this_handoff_is_said_every_time(warning):
    assert "Mind this." in evening(warning) and "Mind this." in evening(warning)


@pytest.mark.parametrize("change", [{"workstation": "other"}, {"cwd": "/code/other"}, {"agent": "codex"}])
def test_each_repo_workstation_and_agent_is_told_of_its_own(change):
    evening(staying("mcp:a"))
    assert "mcp:a" in evening(staying("mcp:a"), **change) and "mcp:a" not in evening(staying("mcp:a"))


def test_a_problem_that_was_fixed_and_comes_back_is_said_again_but_another_sessions_mode_is_not():
    will_ask = Notice("will_ask", "It will ask.", "")
    evening(NO_IDENTITY, will_ask)
    evening()
    again = evening(NO_IDENTITY, will_ask)
    assert "no name" in again and "It will ask" not in again


def test_a_failed_handoff_uses_up_no_warning_and_a_standby_forgets_none():
    assert "no name" not in evening(NO_IDENTITY, phase=Phase.ENDED) and "no name" in evening(NO_IDENTITY)
    said_once.take_news(view_of(phase=Phase.STANDBY))
    assert "no name" not in evening(NO_IDENTITY)


@pytest.mark.parametrize("damage", ["", "[1]", '{"version": 1}'])
def test_with_a_damaged_record_all_is_said_again(damage):
    evening(NO_IDENTITY)
    write(dirs.state() / "said.json", damage)
    assert "no name" in evening(NO_IDENTITY) and "no name" not in evening(NO_IDENTITY)


def test_a_dry_run_counts_what_travels_and_cuts_no_name():
    long = f"hook:PreToolUse-{'very-' * 14}long name"
    findings = [Finding("skill", f"skill:s{number}", "~/skills", "travels", 1000) for number in range(300)]
    findings += [Finding("env", f"env:NAME_{number}", "~/a", "stays", reason="it must") for number in range(20)]
    findings.append(Finding("hook", long, "~/settings.json", "refused", limit=True, reason="it needs \x1b[2Jjq"))
    lines = list(map(str, preview.summary("A title", "ws", findings, is_verbose=False)))
    text = "\n".join(lines)
    assert len(lines) < 20 and "300 skills" in text and "env:NAME_19" in text and f"--without '{long}'" in text
    assert all(len(line) < 80 for line in lines if long not in line) and "\x1b" not in text
    assert "skill:s299" in "".join(map(str, preview.summary("A title", "ws", findings, is_verbose=True)))
