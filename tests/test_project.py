"""The code's layers, and the manual against the code."""

import ast
import graphlib
import json
import os
import re
import subprocess
import sys

import pytest

from handoff.adapters import registry
from handoff.adapters.registry import INFOS
from handoff.core.states import LAPTOP
from handoff.store import board
from handoff.system import libraries
from handoff.system.build import PACKAGE, role_command

DOCS = PACKAGE.parent / "docs"
LAYERS = [
    ["core"],
    ["system"],
    ["store"],
    ["git", "mux", "adapters"],
    ["shipment", "sessions"],
    ["link"],
    ["transfer"],
    ["laptop", "workstation", "hooks"],
    ["cli"],
    ["__main__"],
]
LEVEL = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
# The stub is sent as text, and runs on the workstation.
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
    if path.name != "stub.py"
}


def imports(module):
    """Wherever they stand: in a function too, or only for the type checker."""
    found = set()
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            names = [f"{node.module}.{each.name}" for each in node.names]
            found |= {name if name.removeprefix("handoff.") in MODULES else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {each.name for each in node.names}
    return {name.removeprefix("handoff.") for name in found if name.startswith("handoff.")}


def test_imports_go_one_way():
    pairs = {(module, used) for module in MODULES for used in imports(module)}
    tops = {pair: [name.partition(".")[0] for name in pair] for pair in pairs}
    assert ("laptop.worker.driver", "core.states") in pairs
    assert [pair for pair, (own, used) in tops.items() if own != used and LEVEL[used] >= LEVEL[own]] == []


def test_there_is_no_import_circle():
    order = list(graphlib.TopologicalSorter({module: imports(module) for module in MODULES}).static_order())
    assert set(order) == set(MODULES)


def test_no_two_folders_import_each_other_at_any_depth():
    """The loose files of a folder count as one more folder in it."""
    folders = {module for module in MODULES if (PACKAGE / module.replace(".", "/")).is_dir()}

    def folder_of(module):
        return tuple((module if module in folders else module.rpartition(".")[0]).split("."))

    uses = {}
    for module in MODULES:
        for used in imports(module):
            own, other = (*folder_of(module), "*"), (*folder_of(used), "*")
            depth = next(
                (depth for depth, pair in enumerate(zip(own, other, strict=False)) if len(set(pair)) > 1), None
            )
            if depth is not None:
                uses.setdefault(own[: depth + 1], set()).add(other[: depth + 1])
    assert ("laptop", "outbound") in uses["laptop", "worker"]
    graphlib.TopologicalSorter(uses).prepare()


def test_every_module_and_public_function_says_what_it_is_for():
    functions = (ast.FunctionDef, ast.ClassDef)
    missing = [module for module, tree in MODULES.items() if not ast.get_docstring(tree)]
    missing += [
        f"{module}.{node.name}"
        for module, tree in MODULES.items()
        for node in tree.body
        # A command's options are described by their help.
        if isinstance(node, functions) and not node.name.startswith(("_", "Options")) and not ast.get_docstring(node)
    ]
    assert missing == []


def test_only_the_adapters_name_an_agent():
    names = re.compile(rf"(?<![a-z])({'|'.join(info.name for info in INFOS)})(?![a-z])", re.I)
    outside = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "adapters")]
    assert [
        f"{path.name}: {line}" for path in outside for line in path.read_text().splitlines() if names.search(line)
    ] == []
    used = {name for module in MODULES if not module.startswith("adapters") for name in imports(module)}
    assert [name for name in used if name.startswith("adapters.") and names.search(name)] == []


def test_the_map_has_every_folder():
    folders = {str(path.parent.relative_to(PACKAGE)) for path in PACKAGE.glob("*/**/__init__.py")}
    drawing = (DOCS / "architecture.md").read_text().partition("\nhandoff/\n")[2].partition("\ntests/")[0]
    shown, above = set(), []
    for indent, names in re.findall(r"^( +)((?:\w+/ *)+)", drawing, re.M):
        above = above[: len(indent) // 2 - 1]
        shown |= {"/".join([*above, name]) for name in re.findall(r"\w+", names)}
        above.append(names.split("/")[0])
    assert shown == folders


def traced_hook(home, agent, payload, **variables):
    """Its result, and the modules that it loaded."""
    traced = [sys.executable, "-X", "importtime", *role_command("hook", agent)[1:]]
    environment = {"HOME": str(home), "CLAUDE_PID": str(os.getpid())} | variables
    result = subprocess.run(traced, input=json.dumps(payload), env=environment, capture_output=True, text=True)
    return result, {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot"])
def test_no_hook_loads_a_library_and_one_on_a_tool_call_nothing_heavy(home, agent):
    for event in registry.dialect(agent).events:
        payload = {"session_id": "s", "hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": "ls"}}
        given = payload | {"source": "fork", "transcript_path": os.devnull} if "Start" in event else payload
        board.remove(board.SESSIONS, agent, f"s@{os.getpid()}")
        result, loaded = traced_hook(home, agent, given)
        assert result.returncode == 0 and "handoff.hooks.pipeline" in loaded
        assert not loaded & {"psutil", "asyncssh", *libraries.TRAVELLING}
        assert "Tool" not in event or not loaded & {"typing", "dataclasses", "pathlib", "subprocess", "sqlite3"}


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot"])
def test_a_start_in_a_pane_gets_no_primer_and_loads_nothing_heavy(home, agent):
    payload = {"session_id": "s", "hook_event_name": "SessionStart", "cwd": "/h/alis.build/alis/build/os/cli/v1"}
    result, loaded = traced_hook(home, agent, payload, HANDOFF_RUN="abcdef")
    assert (result.returncode, result.stdout) == (0, "") and "handoff.hooks.primer" in loaded
    assert not loaded & {"dataclasses", "pathlib", "subprocess"}


def test_the_manual_lists_every_code_and_no_other():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    codes = set(re.findall(r'(?:Failure|Notice|Notice\.listing|LinkLost|__init__)\(\s*"([a-z_]+)"', source))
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
