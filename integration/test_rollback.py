"""A `start` that fails after the fence has ended the laptop's turn."""

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import until

GOES_ON = "The handoff to the workstation did not happen"


def failing_start(lab, agent, prompt, activity, *words):
    """The workstation's `setup` fails, which it does only after the grant."""
    lab.set_up(agent)
    repo = lab.repo()
    lab.settings(f'[repos."{repo}"]\nsetup = "false"')
    session, _ = lab.live_session(agent, repo, prompt)
    lab.wait_for_activity(session, activity)
    result = lab.laptop.handoff("start", session, *words, check=False)
    (status,) = lab.laptop.ask("status")
    assert (result.returncode, status["error"]["code"]) == (1, "setup_failed")
    codes = [warning["code"] for warning in status["warnings"] if warning["code"].startswith("turn_")]
    return codes, " ".join((result.stdout + result.stderr).split())


def told_to_go_on(lab):
    return [request for request in lab.asked_here() if GOES_ON in request.text]


@agents("claude", of=[name for name in DRIVERS if name != "copilot"])
def test_the_turn_goes_on_here(lab, agent):
    codes, shown = failing_start(lab, agent, "RUN: sleep 600", "running_tool", "--now")
    assert codes == ["turn_resumed"] and "It goes on here now" in shown
    request = until(lambda: told_to_go_on(lab))[0]
    assert request.text.count(GOES_ON) == 1
    assert request.body["model"] == DRIVERS[agent].model


@pytest.mark.whole
def test_copilot_takes_no_prompt_from_outside_so_the_user_is_told(lab):
    codes, shown = failing_start(lab, "copilot", "RUN: sleep 600", "running_tool", "--now")
    assert codes == ["turn_stopped"] and 'type "continue" in Copilot CLI' in shown


@pytest.mark.whole
def test_an_idle_session_is_left_alone(lab):
    codes, _ = failing_start(lab, "claude", "hello", "idle")
    assert codes == [] and not told_to_go_on(lab)
