"""`start --all` accounts for agents that run with a home folder of their own, and for work that they do not save."""

import json
import shutil

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import until

# The variable that moves the agent's home, what it replaces, and the folder that the agent then reads.
HOMES = {
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", ""),
    "codex": ("CODEX_HOME", ".codex", ""),
    "copilot": ("COPILOT_HOME", ".copilot", ""),
    "omp": ("PI_CODING_AGENT_DIR", ".omp/agent", ""),
    "opencode": ("XDG_CONFIG_HOME", ".config/opencode", "opencode"),
    "opencode2": ("XDG_CONFIG_HOME", ".config/opencode", "opencode"),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", ""),
}
WORK = "RUN: touch began; sleep 300"


def second_home(lab, agent):
    """Copy the agent's home before it has the bridge, and return the variables that select the copy."""
    variable, usual, below = HOMES[agent]
    folder = lab.laptop.home / "second"
    shutil.copytree(lab.laptop.home / usual, folder / below)
    if agent == "claude":
        shutil.copy(lab.laptop.home / ".claude.json", folder)
    return {variable: str(folder)} | ({"XDG_DATA_HOME": str(folder / "data")} if below else {})


def begin_work(lab, repo, argv):
    lab.laptop.terminal(argv, repo)
    until((repo / "began").exists, explain=lab.logs)


def start_all(lab):
    """Return the exit code and the last word on each session."""
    result = lab.laptop.handoff("start", "--all", "--now", "--json", check=False)
    return result.returncode, list({row.get("id"): row for row in map(json.loads, result.stdout.splitlines())}.values())


@agents("claude")
@pytest.mark.parametrize("bridged", [pytest.param(False, marks=pytest.mark.whole), True])
def test_a_session_in_a_second_home_is_moved_or_named(lab, agent, bridged):
    lab.provide(agent)
    repo = lab.repo()
    variables = second_home(lab, agent)
    lab.laptop.handoff("install")
    lab.laptop.handoff("enroll", "ws", "--yes")
    if bridged:
        # Its data folder is the agent's alone.
        lab.laptop.handoff("install", **{name: value for name, value in variables.items() if "DATA" not in name})
    words = [f"{name}={value}" for name, value in variables.items()]
    begin_work(lab, repo, ["env", *words, *DRIVERS[agent].one_shot(WORK)])

    code, rows = start_all(lab)
    if not bridged:
        assert code == 1 and rows and all(row["error"]["code"] == "bridge_missing" for row in rows)
        assert "installed in ~/second" in lab.laptop.handoff("install").stdout
        return
    assert [row["error"] for row in rows] == [None] and code == 0
    assert lab.status(rows[0]["id"])["safe_to_close"]
    assert words[0] in lab.laptop.ask("back", "--now")[-1]["resume"]


@pytest.mark.parametrize(
    ("agent", "flag"),
    [
        ("pi", "--no-session"),
        pytest.param("claude", "--no-session-persistence", marks=pytest.mark.whole),
        pytest.param("codex", "--ephemeral", marks=pytest.mark.whole),
    ],
)
def test_work_that_is_not_saved_is_named(lab, agent, flag):
    lab.set_up(agent)
    begin_work(lab, lab.repo(), [*DRIVERS[agent].one_shot(WORK), flag])
    code, (row,) = start_all(lab)
    assert code == 1 and "(pid " in row["error"]["message"]
