"""The code's layers, and the manual against the code."""

import ast
import re
import subprocess
import sys

from handoff.core.states import LAPTOP
from handoff.system.build import PACKAGE, role_command

DOCS = PACKAGE.parent / "docs"
LAYERS = [
    ["core"],
    ["system"],
    ["store"],
    ["git", "link", "mux", "adapters"],
    ["cargo"],
    ["flow", "endpoint", "hooks"],
    ["cli"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


def test_imports_go_one_way():
    wrong = []
    for path in PACKAGE.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("handoff.") and path.name != "stub.py":
                used = node.module.split(".")[1]
                if used != path.parent.name and LEVEL[used] >= LEVEL[path.parent.name]:
                    wrong.append(f"{path.parent.name}/{path.name} imports {node.module}")
    assert wrong == []


def test_a_hook_on_a_tool_call_loads_nothing_heavy(home):
    command = role_command("hook", "claude")
    payload = (
        '{"session_id": "s", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}'
    )
    traced = [sys.executable, "-X", "importtime", *command[1:]]
    result = subprocess.run(
        traced, input=payload, env={"HOME": str(home), "CLAUDE_PID": "1"}, capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "handoff.hooks.pipeline" in loaded
    assert not loaded & {"typing", "dataclasses", "pathlib", "subprocess", "sqlite3"}


def test_the_manual_lists_every_code_and_no_other():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    codes = set(re.findall(r'(?:Failure|Notice|LinkLost|__init__)\(\s*"([a-z_]+)"', source))
    codes |= set(re.findall(r'"(model_[a-z_]+)",\s*"[A-Z]', source))
    section = (DOCS / "commands.md").read_text().partition("## Errors and warnings")[2]
    assert {
        code for row in re.findall(r"^\| (`.*?) \|", section, re.M) for code in re.findall(r"`(\w+)`", row)
    } == codes


def test_the_manual_has_the_state_table():
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", (DOCS / "architecture.md").read_text(), re.M)
    expected = {
        phase: ", ".join(f"{event} → {move.to}" for event, move in moves.items()) or "none"
        for phase, moves in LAPTOP.items()
    }
    assert {phase: moves for phase, moves in rows if phase in LAPTOP} == expected
