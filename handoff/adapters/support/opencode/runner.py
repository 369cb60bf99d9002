"""Running either major of opencode as a private server, with its terminal UI attached once the model has answered.

The UI takes seconds to make its first request. A server can start while the laptop's agent still works.
"""

from __future__ import annotations

import json
import os
import subprocess
import time
from abc import abstractmethod
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.runner import Runner, Spawn
from handoff.adapters.support import overlay
from handoff.adapters.support.opencode import api
from handoff.adapters.support.opencode.items import CONFIG, FOLDERS
from handoff.adapters.support.opencode.transfer import SharedTransfer
from handoff.core.errors import Failure
from handoff.core.session import Profile, SessionState
from handoff.core.text import one_line
from handoff.store import board
from handoff.system import processes
from handoff.system.birth import birth

_UI_RETRY_SECONDS = 30


class SharedRunner(Runner):
    """Starts a private server of opencode, makes requests to it, and keeps its UI attached."""

    loads = r"(.*/)?(opencode\.jsonc?|\.opencode/.*|\.(claude|agents)/skills/.*)"
    _ui: subprocess.Popen[bytes] | None = None
    _shown = 0.0

    def __init__(self, transfer: SharedTransfer, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = transfer.program
        self.transfer = transfer

    def is_compacting(self, screen: str) -> bool:
        return self.transfer.history.is_compacting(self.id)

    def serve(self, profile: Profile, *options: str) -> None:
        """Start the server with the laptop's rules and the overlay, and wait until it names its port."""
        self.password = os.urandom(24).hex()
        self._secret = api.variables(self.password)
        auto = {"HANDOFF_AUTO": "1" if profile.permissions == "auto" else "", "HANDOFF_CWD": str(self.cwd)}
        rules = {
            "HANDOFF_RULES": profile.options["rules"].replace('"~/', json.dumps(f"{self.program.user_home}/")[:-1])
        }
        log = Path(self.program.environment["OPENCODE_DB"]).with_name("server.log")
        command = [self.program.require(), "serve", "--hostname", "127.0.0.1", *options]
        self.server = self.spawn(command, self._secret | rules | auto | self._overlay_variables(), log)
        deadline = time.monotonic() + api.START_SECONDS
        while True:
            said = log.read_bytes()
            if named := api.ADDRESS.search(said):
                break
            if self.server.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"its server did not start: {one_line(said[-300:].decode(errors='replace'))}")
            time.sleep(0.02)
        self._port = int(named[1])
        self.url = f"http://127.0.0.1:{self._port}"

    def _overlay_variables(self) -> dict[str, str]:
        """Complete the overlay's configuration folder, and return the variables that have opencode read it."""
        real = self.program.config
        own = self.spawn.overlay / CONFIG
        variables = {}
        if settings := overlay.settings(self.spawn.overlay):
            variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        if not own.exists():
            return variables
        # 1.x reads the folder beside the user's, and would wait for npm without its packages. 2 reads it instead.
        if self.program.major == 1:
            overlay.mirror(real, own, *(set(os.listdir(real)) - {"node_modules", "package.json", "package-lock.json"}))
            for twice in (path for path in own.glob("plugins/*.*s") if (real / "plugins" / path.name).is_file()):
                if twice.read_bytes() == (real / "plugins" / twice.name).read_bytes():
                    twice.unlink()
        else:
            for name in (name for name in FOLDERS.values() if not (own / name).is_symlink()):
                overlay.mirror(real / name, own / name)
            overlay.mirror(real, own)
        return variables | {"OPENCODE_CONFIG_DIR": str(own)}

    def request(self, method: str, url: str, body: object = None) -> Any:
        """Make a request to the server, and return its reply."""
        try:
            return api.request(self._port, self.password, method, url, body)
        except OSError as error:
            raise self.failure(str(error)) from None

    def announce(self) -> None:
        """Record the session as open and idle, since the bridge learns of it only at its next prompt."""
        pid = self.server.pid
        now = time.time()
        record = {"session": self.id, "pid": pid, "birth": birth(pid), "activity": "idle", "since": now, "heard": now}
        record |= {"database": str(self.program.database), "run": self.spawn.overlay.parent.name}
        board.write(board.SESSIONS, self.program.name, f"{self.id}@{pid}", record)

    def obstacle(self, id: str, state: SessionState) -> str:
        """Return nothing, since the server takes a prompt whatever the UI shows."""
        return ""

    def require_bridge(self, advice: str) -> None:
        """Fail unless the server has loaded our plugin."""
        pids = [self.server.pid, *(child.pid for child in processes.descendants([self.server.pid]))]
        if not any(presence.bridge_of(self.program.name, pid) for pid in pids):
            message = (
                f"{self.program.label} on the workstation did not load handoff's plugin, so it could not be fenced."
            )
            raise Failure("bridge_missing", message, advice)

    def show(self, profile: Profile) -> bool:
        """Attach the UI, and return False if the user has quit it.

        A UI that crashes takes no turn with it, and is started again.
        """
        if self._ui is None or (self._ui.poll() and time.monotonic() > self._shown + _UI_RETRY_SECONDS):
            variables = self._secret | self.program.without_proxy()
            self._ui = self.spawn([self.program.require(), *self.ui_words(profile)], variables, vital=False)
            self._shown = time.monotonic()
        return self._ui.poll() != 0

    @abstractmethod
    def ui_words(self, profile: Profile) -> list[str]:
        """Return the arguments that attach the terminal UI to our server."""

    def failure(self, why: str) -> Failure:
        """Return the failure for a server that does not work."""
        message = f"{self.program.label} failed on the workstation: {why}."
        return Failure("agent_exited", message, "Check that `opencode` starts there.")
