"""Seeded combinations of a lived-in user's traits, judged by what the real agent does on the laptop."""

from pathlib import Path

import pytest

from integration.lab import lived_in, setups
from integration.lab.marks import rare
from integration.lab.support import until
from integration.scripted_model import is_result

USUAL = (2, 4, 31)


def case(seed):
    values = (lived_in.agent_of(seed), seed)
    return values if seed in USUAL else rare(*values)


def made(folder, probes):
    return {name for name in probes if Path(folder, name).exists()}


def has_result(request):
    return any(map(is_result, request.body.get("messages") or request.body["input"]))


@pytest.mark.parametrize(("agent", "seed"), [case(seed) for seed in range(100)])
def test_nothing_runs_there_that_would_not_here_and_nothing_runs_here_meanwhile(lab, agent, seed):
    print("traits:", *(trait.__name__ for trait in lived_in.traits_of(seed)))
    user = lived_in.user_of(lab, seed)
    probes = user.probes + user.last_probes
    prompt = "EACH: " + " ;; ".join(f"touch {name}" for name in probes)
    session, terminal = lab.live_session(agent, user.cwd, prompt, user.command())

    def has_probed():
        activity = lab.sessions()[session]["activity"]
        return activity == "waiting_input" or (activity == "idle" and has_result(lab.asked_here()[-1]))

    until(has_probed, 60, terminal.screen)
    asks_here = lab.sessions()[session]["activity"] == "waiting_input"
    here, known = made(user.cwd, probes), setups.known(lab.asked_here()[-1])
    print("made here:", here, "of", probes)
    assert "free" in here or asks_here
    for name in here:
        (user.cwd / name).unlink()
    if asks_here and "--no-daemon" in user.flags:
        # Without Codex's daemon, `start` waits for the user to dismiss the question.
        terminal.press("Escape")
    if user.has_quit and not asks_here:
        terminal.close()
        until(lambda: agent == "codex" or not lab.sessions()[session]["live"])

    status = lab.start(session, "--prompt", prompt, check=False)
    if user.lacks_a_dependency:
        assert status["error"]["code"] == "limit_cannot_hold" and not lab.asked_there()
        assert any(name in status["error"]["hint"] for name in ("listed", "depends"))
        return
    assert status["error"] is None and status["safe_to_close"]
    until(lambda: lab.status(status["id"])["activity"] in ("idle", "waiting_input"))
    there = made(status["cwd"], probes)
    # A workstation that refused everything would pass the first of these.
    assert there <= here and ("free" in there) == ("free" in here)
    assert known <= setups.known(lab.asked_there()[-1])

    asked = len(lab.asked_here())
    lab.laptop.run(*user.driver.one_shot("RUN: touch free", session), cwd=user.cwd, check=False)
    assert len(lab.asked_here()) == asked and not made(user.cwd, probes)
