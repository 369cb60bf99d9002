"""The morning: the command that resumes a session, and `back --resume`."""

import shlex

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import until

# A flag of each agent's that a resume does not restore.
FLAGS = {
    "claude": ["--disallowedTools", "WebFetch"],
    "codex": ["-c", "tui.animations=false"],
    "copilot": ["--deny-tool=shell(rm)"],
    "omp": ["--no-lsp"],
    "opencode": ["--auto"],
    "opencode2": ["--auto"],
    "pi": ["--exclude-tools", "write"],
}


@agents("claude")
def test_back_resume_runs_the_agent_here_with_the_flags_that_it_had(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    session, terminal = lab.live_session(agent, repo, "hello", [*DRIVERS[agent].interactive(), *FLAGS[agent]])
    lab.wait_for_activity(session, "idle")
    id = lab.start(session, "--prompt", "RUN: echo night")["id"]
    lab.wait_for_status(id, said="done")
    home = lab.laptop.ask("back")[-1]
    assert shlex.join(FLAGS[agent]) in home["resume"]
    assert (home["session"] != session) == any("/resume" in line for line in home["advice"])
    assert "only a terminal" in lab.laptop.handoff("back", "--resume", check=False).stderr
    terminal.close()
    until(lambda: not lab.laptop.processes(*FLAGS[agent]))
    lab.laptop.power_off()

    morning = lab.laptop.terminal(["handoff", "back", "--resume"])
    until(lambda: lab.laptop.processes(home["session"], *FLAGS[agent]), explain=morning.screen)
    morning.wait_for(DRIVERS[agent].ready)
    morning.wait_for("echo night")
    morning.type("RUN: touch morning")
    until((repo / "morning").exists, explain=morning.screen)
    second = lab.laptop.terminal(["sh", "-c", "handoff back --resume; sleep 60"])
    second.wait_for("open already")
