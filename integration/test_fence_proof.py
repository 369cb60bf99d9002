"""Ways in which each real agent skips a bridge that is on disk. The agent itself shows that each way works."""

import json
import sys

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.support import write

CLAUDE, PI, OMP = ".claude/settings.json", ".pi/agent/settings.json", ".omp/agent/config.yml"


def setting(name, in_repo=False, **fields):
    def change(machine, repo):
        path = (repo if in_repo else machine.home) / name
        write(path, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | fields))

    return change


def edit(name, old, new):
    def change(machine, repo):
        text = (machine.home / name).read_text()
        assert old in text
        write(machine.home / name, text.replace(old, new, 1))

    return change


def disable_copilot_hooks(machine, repo):
    """Do as /hooks does, which stores a key that only Copilot CLI can compute."""
    script = """from pathlib import Path; from handoff.adapters import registry
from handoff.adapters.copilot import discovery
print(*(hook["disableKey"] for hook in discovery.discover(registry.agent("copilot").program, Path.cwd()).hooks))"""
    keys = machine.run(sys.executable, "-c", script).stdout.split()
    setting(".copilot/settings.json", disabledHooks=keys)(machine, repo)


WAYS = {
    "claude: a trailing comma": edit(CLAUDE, "]}]\n", "]}],\n"),
    "claude: a value of the wrong type": setting(CLAUDE, cleanupPeriodDays="90"),
    "claude: hooks off in the repo": setting(".claude/settings.local.json", in_repo=True, disableAllHooks=True),
    "claude: a variable in the settings": setting(CLAUDE, env={"CLAUDE_CODE_SIMPLE": "1"}),
    "codex: hooks off": edit(".codex/config.toml", "[features]\n", "[features]\nhooks = false\n"),
    "codex: a key that it does not know": setting(".codex/hooks.json", version=1),
    "copilot: hooks off": setting(".copilot/settings.json", disableAllHooks=True),
    "copilot: each hook disabled": disable_copilot_hooks,
    "omp: disabled": setting(OMP, disabledExtensions=["extension-module:handoff-omp"]),
    "omp: disabled in the repo": setting(".omp/config.yml", True, disabledExtensions=["extension-module:handoff-omp"]),
    "opencode: pure": lambda machine, repo: machine.export(OPENCODE_PURE="1"),
    "opencode2: disabled": setting(".config/opencode/opencode.json", plugins=["-handoff"]),
    "pi: disabled": setting(PI, extensions=["-extensions/handoff.js"]),
}
# Claude Code's second fence needs no settings file.
# Copilot CLI's print mode still runs the hook, but that is not relied on.
STILL_REFUSED = ("claude: a trailing comma", "claude: a value of the wrong type", "copilot: hooks off")
USUAL = ("claude: a trailing comma", "pi: disabled")


def ways(*usual):
    chosen = [
        pytest.param(way.split(":")[0], way, marks=[] if way in usual else pytest.mark.whole, id=way) for way in WAYS
    ]
    return pytest.mark.parametrize(("agent", "way"), chosen)


@ways(*USUAL)
def test_a_skipped_bridge_is_noticed_by_status_doctor_and_start(lab, agent, way):
    lab.set_up(agent)
    repo = lab.repo()
    away, here = lab.closed_session(agent, repo), lab.closed_session(agent, repo)
    id = lab.start(away)["id"]
    assert lab.status(id)["safe_to_close"]

    WAYS[way](lab.laptop, repo)
    status = lab.status(id)
    assert not status["safe_to_close"] and "fence_broken" in [warning["code"] for warning in status["warnings"]]
    failed = {row["check"] for row in lab.laptop.ask("doctor", cwd=repo, check=False) if not row["ok"]}
    assert "fence" in failed and len(failed) == 2
    assert lab.start(here, check=False)["error"]["code"] == "bridge_missing"

    lab.laptop.run(*DRIVERS[agent].one_shot("unfenced", away), cwd=repo, check=False)
    assert ("unfenced" in lab.asked_here()[-1].text) == (way not in STILL_REFUSED)


@ways()
def test_a_workstation_that_skips_the_bridge_is_refused_before_the_fence(lab, agent, way):
    if "in the repo" in way:
        pytest.skip("the laptop refuses this first")
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    WAYS[way](lab.workstation, repo)
    status = lab.start(session, check=False)
    assert status["error"]["code"] == "bridge_missing" and "workstation" in status["error"]["message"]
    assert not lab.asked_there()
    assert ("ws", False) in [(row["machine"], row["ok"]) for row in lab.laptop.ask("doctor", check=False)]


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("claude", ["--setting-sources", "project,local"]),
        pytest.param("claude", ["--settings", '{"disableAllHooks": true}'], marks=pytest.mark.whole),
        pytest.param("codex", ["--no-daemon", "-c", "features.hooks=false"], marks=pytest.mark.whole),
    ],
)
def test_a_session_whose_flags_skip_the_bridge_is_refused(lab, agent, words):
    lab.set_up(agent)
    argv = [word.replace("bypassPermissions", "default") for word in DRIVERS[agent].interactive()]
    session, _ = lab.live_session(agent, lab.repo(), "hello", argv + words)
    lab.wait_for_activity(session, "idle")
    assert lab.start(session, check=False)["error"]["code"] == "bridge_missing"
