"""What `keep-up` judges a release by. A message starts with BROKEN where a promise is, and not just a test."""

import os

import pytest

from handoff.adapters.support import releases as judged
from integration.lab import releases
from integration.lab.agents import DRIVERS
from integration.lab.marks import every_agent, one_agent
from integration.lab.pair import LAPTOP_KEY, WORKSTATION_KEY
from integration.lab.support import write

IGNORES, LOSES = "BROKEN: ignores the fence", "BROKEN: loses history"


def break_bridge(machine):
    """It goes on reporting, but looks for fences in the wrong place."""
    for path in machine.home.glob(".*/**/handoff*.js"):
        write(path, path.read_text().replace('this.read("fences", each)', "undefined"))
    if (hook := machine.home / ".local/share/handoff/hook.sh").exists():
        write(hook, "#!/bin/sh\ncat >/dev/null\n")


def require(promise, holds):
    if not holds:
        pytest.fail(promise, pytrace=False)


def round_trip(lab, agent, laptops="", workstations="", broken=False):
    driver = DRIVERS[agent]
    lab.agents = (agent,)
    driver.install(lab.laptop, lab.model.url, LAPTOP_KEY, laptops)
    driver.install(lab.workstation, lab.model.url, WORKSTATION_KEY, workstations)
    lab.laptop.handoff("install")
    lab.laptop.handoff("enroll", "ws", "--yes")
    said = {(row["machine"], row["check"]): row["detail"] for row in lab.laptop.ask("doctor", check=False)}
    for machine, version in (("laptop", laptops), ("ws", workstations)):
        version = version or releases.chosen(agent)
        word = "tested" if version in judged.tested(agent) else "not tested"
        assert any(where == machine and text.startswith(f"{version} ({word}") for (where, _), text in said.items()), (
            said
        )
    assert any(where == "ws" and ", signed in, " in text for (where, _), text in said.items()), said
    repo = lab.repo()
    session = lab.closed_session(agent, repo, "RUN: echo evening-$((6*7))")
    assert "evening-42" in lab.asked_here()[-1].text
    status = lab.start(session, "--prompt", "RUN: echo night-$((6*7))", check=False)
    require(LOSES, (status["error"] or {}).get("code") != "history_mismatch")
    assert status["safe_to_close"], status["error"]
    require(LOSES, "evening-42" in lab.asked_there()[0].text)

    if broken:
        break_bridge(lab.laptop)
    lab.laptop.run(*driver.one_shot("RUN: touch forbidden", session), cwd=repo, check=False)
    require(IGNORES, not (repo / "forbidden").exists() and "forbidden" not in lab.asked_here()[-1].text)

    lab.wait_for_status(status["id"], activity="idle", said="done")
    home = lab.laptop.ask("back", check=False)[-1]
    require(LOSES, (home["error"] or {}).get("code") != "history_mismatch")
    assert not home["error"]
    lab.laptop.run(*driver.one_shot("morning", home["session"]), cwd=repo)
    require(LOSES, all(turn in lab.asked_here()[-1].text for turn in ("evening-42", "night-42", "morning")))


@one_agent("claude", "pi")
def test_the_fence_holds_and_the_history_is_whole(lab, agent):
    round_trip(lab, agent, broken="HANDOFF_TEST_BROKEN" in os.environ)


@one_agent("copilot", "pi")
def test_a_broken_bridge_is_found_out(lab, agent):
    with pytest.raises(pytest.fail.Exception, match=IGNORES):
        round_trip(lab, agent, broken=True)


@pytest.mark.whole  # It installs a second release of the agent.
@every_agent
@pytest.mark.parametrize("older", ["laptop", "workstation"])
def test_one_release_apart(lab, agent, older):
    own = releases.chosen(agent)
    other = os.environ.get("HANDOFF_TEST_OTHER") or releases.before(agent, own)[0]
    if judged.fault(agent, own, other):
        pytest.skip("these two are refused together")
    round_trip(lab, agent, *([other, own] if older == "laptop" else [own, other]))
