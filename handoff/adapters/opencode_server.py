"""Running opencode 1.x as a private server, with its terminal UI attached once the model has answered.

The UI takes six seconds to make its first request. A server can start, and go through one turn up to the request,
while the laptop's agent still works.
"""

from __future__ import annotations

import base64
import http.client
import json
import os
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from handoff.adapters import presence
from handoff.adapters.base import Runner
from handoff.adapters.opencode_shared import REHEARSAL_TITLE
from handoff.core.errors import Failure
from handoff.core.session import Profile
from handoff.core.text import one_line
from handoff.store import board
from handoff.system import processes

# With a plugin present and no route to npm, opencode stalls for 70 s before it works.
_START_SECONDS = 150
_UI_RETRY_SECONDS = 30
# The index of about a thousand files.
_REHEARSE_ABOVE_BYTES = 80_000


class ServerRunner(Runner):
    _ui: subprocess.Popen[bytes] | None = None
    _shown = 0.0

    def boot(self, profile: Profile) -> None:
        self.agent.warm_up()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        # Other users of the machine can reach the port.
        self._secret = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": os.urandom(24).hex()}
        variables = (
            self._secret
            | self.agent.launch_variables(profile)
            | {"HANDOFF_AUTO": "1" * (profile.permissions == "auto")}
        )
        command = [self.agent.require_program(), "serve", "--hostname", "127.0.0.1", "--port", str(self._port)]
        log = Path(self.agent.environment["OPENCODE_DB"]).with_name("server.log")
        self._server = self.spawn(command, variables, log)
        # The port opens earlier than this, and a request that comes in between is never answered.
        deadline = time.monotonic() + _START_SECONDS
        while b"listening on" not in (said := log.read_bytes()):
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise _failed(f"its server did not start: {one_line(said[-300:].decode(errors='replace'))}")
            time.sleep(0.02)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        token = base64.b64encode(":".join(self._secret.values()).encode()).decode()
        headers = {"Authorization": f"Basic {token}", "Content-Type": "application/json"}
        url = f"{path}?directory={quote(os.fsencode(self.cwd))}"
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=_START_SECONDS)) as connection:
                connection.request(method, url, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise _failed(str(error)) from None
        if response.status >= 300:
            raise _failed(one_line(answer.decode(errors="replace"), 300))
        return json.loads(answer) if answer else None

    def prepare(self, profile: Profile) -> None:
        providers = {provider["id"]: provider for provider in self._ask("GET", "/config/providers")["providers"]}
        if profile.provider and profile.provider not in providers:
            raise self.agent.signed_out(profile.provider)
        if profile.provider and profile.model not in providers[profile.provider]["models"]:
            message = f"opencode on the workstation does not know the model {profile.provider}/{profile.model}."
            raise Failure("model_unknown", message, "Configure that model there, or switch the session to another.")
        if not any(presence.bridge_of(self.agent.name, pid) for pid in self._server_pids()):
            message = "opencode on the workstation did not load handoff's plugin, so it could not be fenced there."
            raise Failure("bridge_missing", message, "Unset OPENCODE_PURE there, and run `handoff doctor`.")
        # A turn's first step takes a snapshot of every file. In a small repo that is quicker than a rehearsal.
        indexes = (folder / ".git/index" for folder in (self.cwd, *self.cwd.parents))
        if next((index.stat().st_size for index in indexes if index.exists()), 0) > _REHEARSE_ABOVE_BYTES:
            self._rehearse(profile)

    def _server_pids(self) -> list[int]:
        return [self._server.pid, *(child.pid for child in processes.descendants([self._server.pid]))]

    def _rehearse(self, profile: Profile) -> None:
        """Take a throwaway session as far as the request, where a fence stops it. That loads all that a turn needs."""
        id = self._ask("POST", "/session", {"title": REHEARSAL_TITLE})["id"]
        board.write(board.FENCES, self.agent.name, id, {"rehearsal": True})
        try:
            self._ask("POST", f"/session/{id}/message", _prompt(profile, "warm-up"))
            self._ask("DELETE", f"/session/{id}")
        finally:
            board.lift(self.agent.name, id)

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if prompt is not None:
            self._ask("POST", f"/session/{self.id}/prompt_async", _prompt(profile, prompt))
        else:
            self._ask("GET", f"/session/{self.id}")

    def show(self) -> bool:
        """A UI that crashes takes no turn with it, and is started again."""
        if self._ui is None or (self._ui.poll() and time.monotonic() > self._shown + _UI_RETRY_SECONDS):
            command = self.agent.launch_command(self.id, self.cwd, Profile(), None)
            direct = {name: f"{self.agent.environment.get(name, '')},127.0.0.1" for name in ("NO_PROXY", "no_proxy")}
            self._ui = self.spawn([*command, f"http://127.0.0.1:{self._port}"], self._secret | direct, vital=False)
            self._shown = time.monotonic()
        return self._ui.poll() != 0


def _prompt(profile: Profile, text: str) -> dict[str, Any]:
    """All three are named, or the variant is lost and `plan` becomes `build`."""
    model = {"providerID": profile.provider, "modelID": profile.model} if profile.model else None
    fields = {
        "parts": [{"type": "text", "text": text}],
        "agent": profile.mode,
        "model": model,
        "variant": profile.variant,
    }
    return {key: value for key, value in fields.items() if value}


def _failed(why: str) -> Failure:
    return Failure("agent_exited", f"opencode failed on the workstation: {why}.", "Check that `opencode` starts there.")
