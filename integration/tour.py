"""The tour that ./integration/demo gives: a whole day with one opencode session, on two pretend machines."""

from __future__ import annotations

import shlex
import signal
import subprocess
import sys
from pathlib import Path

from integration.lab.lid import LidLaptop
from integration.lab.machine import Machine
from integration.lab.pair import Lab
from integration.lab.support import until


def heading(text: str) -> None:
    """Print the title of the next part."""
    print(f"\n== {text}", flush=True)


def show(machine: Machine, cwd: Path, *words: str) -> None:
    """Print a `handoff` command and run it on this machine. End the demo if it fails."""
    print(f"{machine.home.name}$ handoff {shlex.join(words)}", flush=True)
    if machine.spawn(machine.handoff_program, *words, cwd=cwd, stdout=None, stderr=subprocess.STDOUT).wait():
        sys.exit("The demo failed.")


def main() -> None:
    """Run the tour."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Lab() as lab, LidLaptop(lab) as lid:
        heading("A throwaway laptop and workstation, with real sshd, tmux and opencode. Model and lid are stand-ins.")
        laptop, workstation = lab.laptop, lab.workstation
        lab.provide("opencode")
        service = lab.alis_workspace()[0] / "cli/v1"
        show(laptop, service, "install")
        show(laptop, service, "enroll", "ws", "--yes")
        # `lid on` would need a service manager.
        print("laptop$ handoff lid watch &")
        lid.watch()

        heading("opencode gets to work on the laptop, with uncommitted changes in two repos.")
        session, _ = lab.live_session("opencode", service, "KEEP going. LOOP 200: sleep 2; pwd | tee -a steps.txt")
        until((service / "steps.txt").exists)
        id = lid.wait_for_standby(session)
        show(laptop, service, "lid")

        heading("The lid closes, in the middle of the turn. No command is typed.")
        print(f"The laptop was let sleep after {lid.close_and_sleep():.1f} s.")
        print(f"`notify` on the workstation was told: {until(lid.events, explain=lab.logs)[0]}")

        heading("The same session, in its pane on the workstation.")
        (status,) = workstation.ask("status")
        until(lambda: status["cwd"] in Path(status["cwd"], "steps.txt").read_text())
        pane = workstation.pane_of(id)
        assert pane
        pane.wait_for("Continue where you left off.")
        print("\n".join(line[:118].rstrip() for line in pane.screen().splitlines()[-26:]))

        heading("In the night, by SSH from a phone: what it has done, one more thing, and what has changed.")
        commit = "RUN: echo Done. > notes.md; git add notes.md; git commit -qm Notes notes.md"
        for words in (["status"], ["log"], ["send", "--now", commit]):
            show(workstation, workstation.home, *words)
        until(lambda: workstation.ask("status")[0]["said"] == "done")
        show(workstation, workstation.home, "diff", "--stat")

        heading("Next morning the lid opens, and a notification comes.")
        lid.wake()
        print(until(lambda: [notice for notice in lid.notices() if "At the lid" in notice])[0])
        show(laptop, service, "back", "--dry-run")
        show(laptop, service, "back")
        steps = (service / "steps.txt").read_text().splitlines()
        there = steps.count(status["cwd"])
        print(f"\nsteps.txt on the laptop: {len(steps) - there} steps from here, then {there} from the workstation.")
    print("Cleaned up.")


if __name__ == "__main__":
    main()
