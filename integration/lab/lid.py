"""A lab's laptop with a lid: it sleeps when logind would, and loses its network first, as under NetworkManager."""

from __future__ import annotations

import signal
import subprocess
import time
from contextlib import suppress
from typing import Any

import psutil

from integration.lab.bus import Logind, PrivateBus
from integration.lab.pair import Lab
from integration.lab.support import until


class LidLaptop:
    """Gives the laptop a stand-in logind, and records its notifications and the workstation's."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._bus = PrivateBus(lab.root / "bus")
        self.logind = Logind(self._bus)
        self._frozen: list[psutil.Process] = []
        self._closed = 0.0
        self.service: subprocess.Popen[str] | None = None
        lab.laptop.export(DBUS_SYSTEM_BUS_ADDRESS=self._bus.address)
        self._notices, self._events = lab.root / "notices", lab.root / "events"
        self._notices.touch()
        self._events.touch()
        lab.laptop.script("notify-send", f"""echo "$3: $4" | tr '\\n' ' ' | sed 's/$/\\n/' >> {self._notices}""")
        self.settings("")

    def __enter__(self) -> LidLaptop:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_watching()
        # A tmux that is stopped would hang whoever asks it for its screens.
        self._thaw()
        self._bus.__exit__()

    def settings(self, more: str) -> None:
        """Replace the settings, but for `notify`."""
        self.lab.settings(f"""notify = 'echo "$HANDOFF_EVENT $HANDOFF_MESSAGE" >> {self._events}'\n{more}""")

    def notices(self) -> list[str]:
        """List the laptop's desktop notifications."""
        return self._notices.read_text().splitlines()

    def events(self) -> list[str]:
        """List the events that `notify` has been given."""
        return [line.split()[0] for line in self._events.read_text().splitlines()]

    def watch(self) -> None:
        """Run `handoff lid watch`, and wait until it is armed."""
        log = self.lab.laptop.home / ".local/state/handoff/lid-watch.log"
        with open(log, "a") as output:
            self.service = self.lab.laptop.spawn(self.lab.laptop.handoff_program, "lid", "watch", stdout=output)
        self.wait_until_held()

    def stop_watching(self) -> None:
        """Kill `handoff lid watch`."""
        if self.service:
            self.service.kill()
            self.service.wait()

    def wait_until_held(self) -> None:
        """Wait until handoff holds the lid."""
        until(lambda: "handle-lid-switch" in self.logind.held() and self.state()["armed"], explain=self.state)

    def state(self) -> dict[str, Any]:
        """Return what `handoff lid` shows."""
        return self.lab.laptop.ask("lid")[0]

    def wait_for_standby(self, session: str) -> str:
        """Wait until the session's standby has had its first copy, and return its id."""

        def ready() -> str | None:
            standby = self.lab.sessions()[session]["standby"]
            return standby["id"] if standby and standby["behind"] is not None else None

        return str(until(ready, 90, self.state))

    def close(self) -> None:
        """Close the lid."""
        self._closed = time.monotonic()
        self.logind.set_lid(True)

    def seconds_to_sleep(self) -> float:
        """Wait until logind would suspend, and return how long after the lid that is."""
        while not self.logind.would_suspend():
            assert time.monotonic() < self._closed + 60, "the laptop is still awake"
            time.sleep(0.005)
        return time.monotonic() - self._closed

    def close_and_sleep(self) -> float:
        """Close the lid, and sleep once that is allowed. Return how long that took."""
        self.close()
        seconds = self.seconds_to_sleep()
        self.sleep()
        return seconds

    def sleep(self) -> None:
        """Stop every process of the laptop, and cut its link."""
        self.freeze()
        self.lab.sshd.stop()

    def freeze(self) -> None:
        """Stop every process of the laptop."""
        while awake := [each for each in self.lab.laptop.processes() if each not in self._frozen]:
            # tmux comes first, since it would continue a pane's process that it sees stop.
            for process in sorted(awake, key=lambda each: each.pid):
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGSTOP)
                self._frozen.append(process)

    def wake(self, online: bool = True) -> None:
        """Open the lid, and let the laptop's processes go on."""
        if online:
            self.lab.sshd.start()
        self.logind.set_lid(False)
        self._thaw()

    def _thaw(self) -> None:
        while self._frozen:
            with suppress(psutil.Error):
                self._frozen.pop().send_signal(signal.SIGCONT)
