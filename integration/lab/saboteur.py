"""Stands between sshd and the endpoint, as sshd's ForceCommand, and causes one planned fault.

usage: saboteur.py PLAN
PLAN is a JSON file that is used once: {"request", "when": "before" or "after", "fault", "laptop": its environment}.
With "started", it passes over the requests of a standby that have its spec.
The fault "cancel" leaves the handoff's id and the exit code of `handoff cancel` in PLAN.cancelled.
With PLAN.logout beside it, every process that a login started is ended that many seconds after that login.
"""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from handoff.link import bootstrap, wire

PR_SET_CHILD_SUBREAPER = 36


def with_home(home: str) -> list[psutil.Process]:
    """List the other processes that have this HOME, which are those of one pretend machine."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == home and process.pid != os.getpid():
                found.append(process)
    return found


def send_signal(processes: list[psutil.Process], number: int) -> None:
    """Signal each of these processes that still exists."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


class Saboteur:
    """Passes the frames of one login on, and watches for the request that the plan names."""

    def __init__(self, plan: Path) -> None:
        self.plan = plan
        command = [os.environ["SHELL"], "-c", os.environ["SSH_ORIGINAL_COMMAND"]]
        self.endpoint = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.awaited: tuple[int, dict] | None = None
        self.stalled = False

    def claim(self, header: dict) -> dict | None:
        """Return the plan if this request is the one that it names, and mark the plan as used."""
        fields = header["with"]
        name = "Unpack last" if header["ask"] == "Unpack" and fields["profile"] else header["ask"]
        if name == "Put" and fields["folder"] == "older":
            name = "Put older"
        with suppress(FileNotFoundError):
            plan = json.loads(self.plan.read_text())
            if plan.get("started") and fields.get("spec", {}).get("standby"):
                return None
            if plan["request"] == name and fields.get("offset", 0) >= plan.get("offset", 0):
                self.plan.rename(self.plan.with_suffix(".used"))
                return plan | {"id": fields.get("id") or fields["spec"]["id"]}
        return None

    def strike(self, plan: dict) -> bool:
        """Cause the fault, and return whether the frame at hand still gets through."""
        workers = [p for p in with_home(plan["laptop"]["HOME"]) if {"--as-worker", "--as-backfill"} & set(p.cmdline())]
        match plan["fault"]:
            case "worker killed":
                send_signal(workers, signal.SIGKILL)
            case "endpoint killed":
                self.endpoint.kill()
                os._exit(1)
            case "link reset":
                os.kill(os.getppid(), signal.SIGKILL)
            case "link stalled":
                self.stalled = True
            case "reply lost":
                # Its end is all that tells a stream's reader that something was dropped.
                os._exit(0)
            case "cancel":
                # A shell writes the outcome, since this process may end with the link that `cancel` closes.
                script = 'handoff cancel "$1" >/dev/null 2>&1; echo "$1 $?" > "$2.draft"; mv "$2.draft" "$2"'
                command = ["sh", "-c", script, "sh", plan["id"], self.plan.with_suffix(".cancelled")]
                subprocess.run(command, env=plan["laptop"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
            case "disk full":
                resource.prlimit(self.endpoint.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            case "disk filled":
                with suppress(OSError), open(Path(plan["home"], "filler"), "wb", buffering=0) as filler:
                    while True:
                        filler.write(bytes(1 << 20))
            case "reboot":
                send_signal(with_home(os.environ["HOME"]), signal.SIGKILL)
                os._exit(1)
            case "laptop sleeps":
                send_signal(workers, signal.SIGSTOP)
                time.sleep(plan.get("seconds", 4))
                send_signal(workers, signal.SIGCONT)
                # Not sooner: this process ends with the endpoint, and would leave the worker stopped.
                self.endpoint.kill()
                os._exit(1)
        return not self.stalled

    def up(self) -> None:
        """Pass the laptop's requests to the endpoint."""
        with suppress(EOFError, OSError), self.endpoint.stdin as to:
            to.write(sys.stdin.buffer.readline())
            to.flush()
            while True:
                header, body = wire.receive(sys.stdin.buffer)
                with open(self.plan.with_suffix(".seen"), "a") as seen:
                    seen.write(json.dumps([header["ask"], len(body)]) + "\n")
                plan = self.claim(header)
                if plan and plan["when"] == "after":
                    self.awaited = (header["n"], plan)
                elif plan:
                    self.strike(plan)
                if not self.stalled:
                    to.write(wire.encode(header, body))
                    to.flush()

    def down(self) -> None:
        """Pass the endpoint's replies to the laptop."""
        with suppress(EOFError, OSError):
            for line in self.endpoint.stdout:
                os.write(1, line)
                if line == bootstrap.READY:
                    break
            while True:
                header, body = wire.receive(self.endpoint.stdout)
                if self.awaited and header["n"] == self.awaited[0]:
                    self.strike(self.awaited[1])
                if not self.stalled:
                    sys.stdout.buffer.write(wire.encode(header, body))
                    sys.stdout.buffer.flush()


def main(plan: Path) -> None:
    """Serve one login."""
    ends_at_logout = plan.with_suffix(".logout").exists()
    if ends_at_logout:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    saboteur = Saboteur(plan)
    threading.Thread(target=saboteur.up, daemon=True).start()
    saboteur.down()
    if ends_at_logout:
        time.sleep(float(plan.with_suffix(".logout").read_text()))
        send_signal(psutil.Process().children(recursive=True), signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
