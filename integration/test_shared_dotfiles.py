"""Real agents whose settings are synced with another machine, or are read-only."""

import shutil
import subprocess
import sys
import time

from integration.lab.agents import DRIVERS
from integration.lab.machine import Machine
from integration.lab.marks import one_agent
from integration.lab.pair import LAPTOP_KEY
from integration.lab.support import CHECKOUT, write

# The last build whose bridges named the home folder.
EARLIER = "aaffcba"
BRIDGES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot": ".copilot/hooks/handoff.json",
    "omp": ".omp/agent/extensions/handoff-omp.js",
    "opencode": ".config/opencode/plugins/handoff.js",
    "opencode2": ".config/opencode/plugins/handoff.js",
    "pi": ".pi/agent/extensions/handoff.js",
}


@one_agent("claude", "pi")
def test_a_session_stays_fenced_whatever_another_machine_does_to_a_synced_file(lab, agent):
    driver, laptop, desktop = DRIVERS[agent], lab.laptop, Machine(lab.root / "desktop")
    laptop.export(XDG_STATE_HOME=str(laptop.home / "moved-state"))
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    assert lab.start(session)["safe_to_close"]

    try:
        driver.install(desktop, lab.model.url, LAPTOP_KEY)
        write(desktop.home / BRIDGES[agent], (laptop.home / BRIDGES[agent]).read_text())
        assert "hook" not in desktop.run(*driver.one_shot("RUN: touch free"), cwd=repo, check=False).stdout
        assert agent == "codex" or (repo / "free").exists()
        desktop.handoff("install")
        assert (desktop.home / BRIDGES[agent]).read_text() == (laptop.home / BRIDGES[agent]).read_text()
        assert "The bridge stays" in desktop.handoff("uninstall").stdout
        shutil.copy(desktop.home / BRIDGES[agent], laptop.home / BRIDGES[agent])
    finally:
        desktop.power_off()

    (laptop.home / ".local/share/handoff/hook.sh").unlink()
    laptop.run(*driver.one_shot("RUN: touch forbidden", session), cwd=repo, check=False, XDG_STATE_HOME="")
    assert not any("forbidden" in request.text for request in lab.asked_here())
    laptop.run(*driver.one_shot("RUN: touch another"), cwd=repo)
    assert (repo / "another").exists()


def test_claude_stays_fenced_when_a_sync_takes_the_hooks_out_of_its_settings(lab):
    """As after `uninstall` on a machine that had no way to know that the file is shared."""
    lab.set_up("claude")
    session, terminal = lab.live_session("claude", repo := lab.repo(), "hello")
    id = lab.start(session)["id"]
    write(lab.laptop.home / BRIDGES["claude"], '{"skipDangerousModePermissionPrompt": true}')
    # A running Claude Code drops the hooks within three seconds.
    time.sleep(3)
    lab.laptop.run(*DRIVERS["claude"].one_shot("forbidden", session), cwd=repo, check=False)
    terminal.type("forbidden")
    terminal.wait_for("Original prompt: forbidden")
    assert f"handoff back {id}" in terminal.words()
    assert not any("forbidden" in request.text for request in lab.asked_here())
    assert not lab.status(id)["safe_to_close"]
    assert "has been taken out" in lab.laptop.handoff("doctor", check=False).stdout
    lab.laptop.handoff("install")
    assert (status := lab.status(id))["safe_to_close"], status["warnings"]


@one_agent("claude", "pi")
def test_an_upgrade_keeps_a_session_fenced_that_left_with_bridges_for_one_machine(lab, agent):
    laptop, current = lab.laptop, lab.laptop.handoff_program
    (earlier := lab.root / "earlier").mkdir()
    archive = subprocess.run(["git", "archive", EARLIER, "handoff", "agents"], cwd=CHECKOUT, capture_output=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=earlier, check=True)
    program = f"import sys; sys.path.insert(0, '{earlier}'); from handoff.__main__ import main; main()"
    laptop.script("earlier", f'exec {sys.executable} -I -c "{program}" "$@"')
    laptop.handoff_program = str(laptop.bin / "earlier")
    lab.set_up(agent)
    session = lab.closed_session(agent, repo := lab.repo())
    id = lab.start(session)["id"]

    laptop.handoff_program = current
    assert (status := lab.status(id))["safe_to_close"], status["warnings"]
    laptop.handoff("install")
    assert (status := lab.status(id))["safe_to_close"], status["warnings"]
    assert str(laptop.home) not in (laptop.home / BRIDGES[agent]).read_text()
    laptop.run(*DRIVERS[agent].one_shot("forbidden", session), cwd=repo, check=False)
    assert not any("forbidden" in request.text for request in lab.asked_here())


def test_a_read_only_file_stops_neither_install_nor_enroll_for_other_agents(lab):
    lab.provide("claude", "pi")
    paths = [write(machine.home / BRIDGES["claude"], "{}", 0o444) for machine in (lab.laptop, lab.workstation)]
    results = [lab.laptop.handoff("install", check=False), lab.laptop.handoff("enroll", "ws", "--yes")]
    assert results[0].returncode == 1
    repo = lab.repo()
    assert lab.start(lab.closed_session("pi", repo))["safe_to_close"]

    for path, result in zip(paths, results, strict=True):
        assert path.read_text() == "{}"
        addition = result.stdout.partition(f"To {path}, add:\n")[2].partition("\n}}")
        path.unlink()
        write(path, "".join(addition[:2]), 0o444)
    assert lab.start(lab.closed_session("claude", repo))["safe_to_close"]
