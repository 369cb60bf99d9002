"""The first release is replaced in place, with one session away and one half sent."""

import shutil
import subprocess
import sys
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.support import CHECKOUT, until, write

RELEASE = "392efb8"


def test_what_the_release_left_goes_on_after_an_upgrade(lab):
    installed, laptop = lab.root / "installed", lab.laptop
    installed.mkdir()
    released = subprocess.run(["git", "archive", RELEASE, "handoff", "agents"], cwd=CHECKOUT, capture_output=True)
    subprocess.run(["tar", "-x"], input=released.stdout, cwd=installed, check=True)
    program = f"import sys; sys.path.insert(0, '{installed}'); from handoff.__main__ import main; main()"
    laptop.script("handoff", f'exec {sys.executable} -I -c "{program}" "$@"')
    laptop.handoff_program = str(laptop.bin / "handoff")
    lab.set_up("claude", "pi")
    lab.settings('multiplexer = "tmux"\naccept_seconds = 90\n')
    old_build = laptop.handoff("--version").stdout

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

    for name in ("handoff", "agents"):
        shutil.rmtree(installed / name)
        shutil.copytree(CHECKOUT / name, installed / name)
    assert laptop.handoff("--version").stdout != old_build
    laptop.run(*DRIVERS["pi"].one_shot("forbidden", away["session"]), cwd=app, check=False)
    assert not any("forbidden" in request.text for request in lab.asked_here())
    write(site.parent / "go", "")
    assert (Path(lab.wait_for_status(half, safe_to_close=True)["cwd"]) / "made").exists()
    assert lab.status(away["id"])["safe_to_close"]
    laptop.terminal(["handoff", "open", away["id"]]).wait_for("done")

    assert {row["id"]: row["state"] for row in laptop.ask("back", "--all")} == dict.fromkeys(
        (away["id"], half), "returned"
    )
    assert [(app / name).read_text() for name in ("night", "notes.txt")] == ["night\n", "a day's work\n"]
    laptop.handoff("gc")
    assert not Path(away["cwd"]).exists()

    # Still through the bridge that the release installed.
    terminal.close()
    _, terminal = lab.live_session("claude", site, "hello")
    terminal.wait_for("ack")
    asked = len(lab.asked_there())
    terminal.type("/handoff")
    until(lambda: len(lab.asked_there()) > asked, explain=terminal.screen)
