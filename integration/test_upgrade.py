"""A release is replaced in place while its sessions are away, half sent or on standby."""

import shutil
import uuid
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.support import CHECKOUT, until, write

COMMITS = {"0.1.0": "392efb8", "0.2.0": "aaffcba"}


def upgrade(lab):
    """Replace the installed release by this checkout, under whatever still runs, as `pipx install --force` does."""
    old_build = lab.laptop.handoff("--version").stdout
    for name in ("handoff", "agents"):
        shutil.rmtree(lab.root / "installed" / name)
        shutil.copytree(CHECKOUT / name, lab.root / "installed" / name)
    assert lab.laptop.handoff("--version").stdout != old_build


def takes_a_prompt(lab, agent, session, cwd):
    """Give the session a prompt on the laptop, and return whether that reaches the model."""
    prompt = f"probe {uuid.uuid4()}"
    lab.laptop.run(*DRIVERS[agent].one_shot(prompt, session), cwd=cwd, check=False)
    return any(prompt in request.text for request in lab.asked_here())


def test_sessions_that_0_1_0_left_away_and_half_sent_go_on(lab):
    laptop = lab.laptop
    lab.install_commit(COMMITS["0.1.0"])
    lab.set_up("claude", "pi")
    lab.settings('multiplexer = "tmux"\naccept_seconds = 90\n')

    app, site = lab.repo(), lab.repo("code/site")
    write(app / "notes.txt", "a day's work\n")
    away = lab.start(lab.closed_session("pi", app), "--prompt", "RUN: echo night > night")
    lab.wait_for_status(away["id"], said="done")
    session, terminal = lab.live_session(
        "claude", site, "RUN: until [ -e ../go ]; do sleep 0.1; done; echo tool > made"
    )
    lab.wait_for_activity(session, "running_tool")
    half = lab.start(session, "--detach")["id"]
    lab.wait_for_status(half, state="fencing")
    for worker in laptop.processes("--as-worker"):
        worker.kill()

    upgrade(lab)
    assert not takes_a_prompt(lab, "pi", away["session"], app)
    write(site.parent / "go", "")
    assert (Path(lab.wait_for_status(half, safe_to_close=True)["cwd"]) / "made").exists()
    assert lab.status(away["id"])["safe_to_close"]
    laptop.terminal(["handoff", "open", away["id"]]).wait_for("done")

    states = {row["id"]: row["state"] for row in laptop.ask("back", "--all")}
    assert states == {away["id"]: "returned", half: "returned"}
    assert [(app / name).read_text() for name in ("night", "notes.txt")] == ["night\n", "a day's work\n"]
    assert takes_a_prompt(lab, "pi", away["session"], app)
    laptop.handoff("gc")
    assert not Path(away["cwd"]).exists()

    # Still through the bridge that the release installed.
    terminal.close()
    _, terminal = lab.live_session("claude", site, "hello")
    terminal.wait_for("ack")
    asked = len(lab.asked_there())
    terminal.type("/handoff")
    until(lambda: len(lab.asked_there()) > asked, explain=terminal.screen)


def test_sessions_that_0_2_0_left_away_and_on_standby_go_on(lab):
    laptop = lab.laptop
    lab.install_commit(COMMITS["0.2.0"])
    lab.set_up("claude", "pi")
    app, site = lab.repo(), lab.repo("code/site")
    away = lab.start(lab.closed_session("pi", app), "--prompt", "RUN: echo night > night")
    lab.wait_for_status(away["id"], said="done")
    session, _ = lab.live_session("claude", site, "hello")
    lab.wait_for_activity(session, "idle")
    standby = laptop.ask("prepare", session)[-1]
    assert standby["state"] == "standby"

    upgrade(lab)
    assert not takes_a_prompt(lab, "pi", away["session"], app)
    assert lab.status(away["id"])["safe_to_close"]
    laptop.handoff("send", away["id"], "RUN: echo later > later")
    until(Path(away["cwd"], "later").exists)

    write(site / "notes.txt", "after the upgrade\n")
    write(site / "added", "")
    until(Path(standby["cwd"], "added").exists, explain=lab.logs)
    started = lab.start(session, "--prompt", "RUN: echo night > night")
    assert started["id"] == standby["id"] and started["safe_to_close"]
    assert not takes_a_prompt(lab, "claude", session, site)
    lab.wait_for_status(started["id"], said="done")

    states = {row["id"]: row["state"] for row in laptop.ask("back", "--all")}
    assert states == {away["id"]: "returned", started["id"]: "returned"}
    assert [(app / name).read_text() for name in ("night", "later")] == ["night\n", "later\n"]
    assert takes_a_prompt(lab, "pi", away["session"], app)
    assert [(site / name).read_text() for name in ("night", "notes.txt")] == ["night\n", "after the upgrade\n"]
