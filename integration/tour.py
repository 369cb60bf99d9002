"""The tour that ./integration/demo gives: a whole day with one opencode session, on two pretend machines."""

from __future__ import annotations

import shlex
import signal
import subprocess
import sys
from pathlib import Path

from integration.lab.pair import Lab
from integration.lab.support import until


def heading(text: str) -> None:
    """Print the title of the next part."""
    print(f"\n== {text}", flush=True)


def show(lab: Lab, cwd: Path, *words: str) -> None:
    """Print a `handoff` command and run it on the laptop. End the demo if it fails."""
    print(f"$ handoff {shlex.join(words)}", flush=True)
    if lab.laptop.spawn(lab.laptop.handoff_program, *words, cwd=cwd, stdout=None, stderr=subprocess.STDOUT).wait():
        sys.exit(f"The demo failed.\n{lab.logs()}")


def main() -> None:
    """Run the tour."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Lab() as lab:
        heading("A throwaway laptop and workstation, with real sshd, tmux and opencode. Only the model is scripted.")
        lab.provide("opencode")
        service = lab.alis_workspace()[0] / "cli/v1"
        show(lab, service, "install")
        show(lab, service, "enroll", "ws", "--yes")

        heading("opencode gets to work on the laptop, with uncommitted changes in two repos.")
        session, _ = lab.live_session("opencode", service, "KEEP going. LOOP 200: sleep 2; pwd | tee -a steps.txt")
        until((service / "steps.txt").exists)
        show(lab, service, "sessions")

        heading("The lid has to close, in the middle of the turn.")
        show(lab, service, "start", session)

        heading("The same session, in its pane on the workstation.")
        (status,) = lab.laptop.ask("status")
        until(lambda: status["cwd"] in Path(status["cwd"], "steps.txt").read_text())
        pane = lab.workstation.pane_of(status["id"])
        assert pane
        pane.wait_for("Continue where you left off.")
        print("\n".join(line[:118].rstrip() for line in pane.screen().splitlines()[-26:]))
        show(lab, service, "status")

        heading("In the night: what it has done, one more thing, and what has changed.")
        show(lab, service, "log")
        show(
            lab, service, "send", "--now", "RUN: echo Done. > notes.md; git add notes.md; git commit -qm Notes notes.md"
        )
        lab.wait_for_status(status["id"], activity="idle", said="done")
        show(lab, service, "diff", "--stat")

        heading("Next morning.")
        show(lab, service, "back", "--dry-run")
        show(lab, service, "back")
        steps = (service / "steps.txt").read_text().splitlines()
        there = steps.count(status["cwd"])
        print(f"\nsteps.txt on the laptop: {len(steps) - there} steps from here, then {there} from the workstation.")
    print("Cleaned up.")


if __name__ == "__main__":
    main()
