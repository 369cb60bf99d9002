"""Guards: their trial on both machines, and the watch over them during the night."""

import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.claude import set_up_query
from handoff.adapters.support import guard_hooks, guards
from handoff.core.readback import Readback
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.laptop.overlay.plan import Plan
from handoff.laptop.overlay.verification import Verification
from handoff.workstation.session.guards import GuardRecords
from integration.lab.support import write
from tests.claude_answers import answers_from_files
from tests.repos import make_repo
from tests.test_overlay import arrived, plan

BLOCKS = "grep -q 'rm -rf' && exit 2"


@pytest.fixture
def repo(home, monkeypatch):
    monkeypatch.setattr(set_up_query, "ask", answers_from_files)
    monkeypatch.setattr(type(registry.agent("claude").program), "require", lambda *_: "claude")
    (home / "work/app").mkdir(parents=True)
    return make_repo(home / "code/app")


def sent(home, repo, command, **fields):
    """Return the plan and the overlay for a user with this guard, which has had its trial there."""
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": command, **fields}]}]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    found = plan(repo)
    far = arrived(home, found)
    outcomes = {}
    for name, check in far.checks().items():
        for guard in check.guards:
            outcomes[guard.key] = guards.try_out(guard, {"PATH": "/usr/bin:/bin", "HOME": str(home)})
            GuardRecords(home / "hosted").note_trial(guard.key, name, outcomes[guard.key])
    readback = Readback(outcomes={key: each for key, each in outcomes.items() if not each.is_clean})
    found.judge(Verification(registry.agent("claude"), Session("claude", "s", "", str(repo), 0), readback).fault)
    return SimpleNamespace(plan=found, far=far)


def call(home, far, command):
    """Run the overlay's hook as the agent would."""
    (handler,) = guard_hooks.handlers_ahead(json.loads((far.folder / "settings.json").read_text()))
    given = json.dumps({"tool_input": {"command": command}})
    options = {"input": given, "text": True, "capture_output": True, "timeout": handler["timeout"]}
    return subprocess.run(handler["command"], shell=True, cwd=home / "work/app", **options)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (".venv/bin/check", "No such file"),
        ("sh -c 'cat .venv/list' >/dev/null; exit 0", "No such file"),
        ("test -d .venv || exit 2", "refuses a harmless call"),
        ("""test -d .venv || echo '{"permissionDecision": "ask"}'""", "asks about a harmless call"),
        ("test -d .venv || sleep 5", "does not answer in time"),
        ("test -d .venv 2>/dev/null", "status 1"),
        # The harmless call does not suit it, so it fails here too, but later.
        ("""python3 -c 'open(".venv/list"); {}["sql"]'""", "No such file"),
    ],
)
def test_a_guard_that_works_only_here_is_refused(home, repo, command, said):
    write(repo / ".gitignore", ".venv\n")
    write(repo / ".venv/list", "")
    (repo / ".venv/bin").mkdir()
    shutil.copy(shutil.which("true"), repo / ".venv/bin/check")
    assert said in sent(home, repo, command, timeout=1).plan.refusal().notice.message


@pytest.mark.parametrize("command", [BLOCKS, "exit 2", "no-such-program", "true"])
def test_a_guard_that_behaves_alike_on_both_machines_is_not_refused_or_changed(home, repo, command):
    found = sent(home, repo, command)
    usual = subprocess.run(["bash", "-c", command], input=b"ls", capture_output=True).returncode
    assert found.plan.refusal() is None and call(home, found.far, "ls").returncode == usual
    assert GuardRecords(home / "hosted").take_new_crashes() == []


def test_a_guard_that_passes_there_is_not_run_here(home, repo):
    assert sent(home, repo, "touch ran").plan.refusal() is None
    assert (home / "work/app/ran").exists() and not (repo / "ran").exists()


@pytest.mark.parametrize("crash", ["exit 1", "kill -9 $$", "sleep 30", "cat list; exit 0"])
def test_a_crash_in_the_night_denies_the_call_and_is_told_once(home, repo, crash):
    far = sent(home, repo, f"if [ -e broken ]; then {crash}; fi; {BLOCKS}; echo fine", timeout=1).far
    records = GuardRecords(home / "hosted")
    assert [call(home, far, each).returncode for each in ("ls", "rm -rf /")] == [0, 2]
    assert call(home, far, "ls").stdout == "fine\n" and records.take_new_crashes() == []

    write(home / "work/app/broken", "")
    assert call(home, far, "ls").returncode == 2
    (message,) = records.take_new_crashes()
    assert "hook:PreToolUse" in message
    assert call(home, far, "ls").returncode == 2 and records.take_new_crashes() == []


def test_a_hook_without_a_shell_keeps_its_words_under_watch(home, repo):
    far = sent(home, repo, "printf", args=["%s|", "it's $HOME", "a  b"]).far
    assert call(home, far, "ls").stdout == "it's $HOME|a  b|"


@pytest.mark.parametrize(
    ("matcher", "tool"),
    [("", "Bash"), ("Edit|Write", "Edit"), ("bash", "Bash"), ("mcp__db__.*", "mcp__db__"), ("(", "Bash")],
)
def test_the_harmless_call_is_one_that_the_guard_is_for(home, matcher, tool):
    (guard,) = guard_hooks.guard("PreToolUse", matcher, {"command": "true"}, home, {})
    assert json.loads(guard.call)["tool_name"] == tool


@pytest.mark.parametrize(("runner", "verdict"), [("python3", "refused"), ("", "travels")])
def test_a_repo_s_hook_on_prompts_is_refused_only_if_it_blocks_without_its_script(home, repo, runner, verdict):
    write(home / "hooks/check.py", "#!/usr/bin/env python3\nopen('/no/such/folder/ran', 'w')\n", 0o755)
    hooks = {"UserPromptSubmit": [{"hooks": [{"command": f"{runner} ~/hooks/check.py"}]}]}
    write(repo / ".claude/settings.json", json.dumps({"hooks": hooks}))
    found = plan(repo)
    ((guard,),) = (check.guards for check in arrived(home, found).checks().values())
    there = guards.try_out(guard, {"PATH": os.environ["PATH"], "HOME": str(home / "work")})
    session = Session("claude", "s", "", str(repo), 0)
    found.judge(Verification(registry.agent("claude"), session, Readback(outcomes={guard.key: there})).fault)
    assert [entry.verdict for entry in found.entries] == [verdict]


def test_one_script_for_two_tools_is_judged_for_each(home, repo):
    handler = {"command": "grep -q old_string && exit 2; exit 0"}
    hooks = {"PreToolUse": [{"matcher": matcher, "hooks": [handler]} for matcher in ("Bash", "Edit")]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    tried = [guard for check in arrived(home, plan(repo)).checks().values() for guard in check.guards]
    assert sorted({guard.key: guards.try_out(guard, os.environ).status for guard in tried}.values()) == [0, 2]


def test_a_guard_with_a_timeout_in_milliseconds_still_guards(home, repo):
    far = sent(home, repo, f"{BLOCKS}; exit 0", timeout=3_000_000).far
    assert [call(home, far, each).returncode for each in ("ls", "rm -rf /")] == [0, 2]


def test_a_setup_only_postpones_the_search_for_a_guard_s_program(home, repo):
    hooks = {"PreToolUse": [{"hooks": [{"command": "tr a b 2>/dev/null; exit 0"}]}]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    session, tree = Session("claude", "s", "", str(repo), 0), Worktree("build", str(repo), "app", "make")
    (entry,) = Plan(registry.agent("claude"), session, [tree], []).entries
    assert (entry.item.needs, entry.item.check.needs) == ([], ["tr"])
