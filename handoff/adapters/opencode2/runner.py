"""Running OpenCode 2 in its pane on the workstation.

One server answers the checks, takes the import and runs the turn.
"""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any
from urllib.parse import quote

from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.opencode2.sign_ins import SignIns
from handoff.adapters.opencode2.transfer import OpenCode2Transfer
from handoff.adapters.support.opencode import readback
from handoff.adapters.support.opencode.api import START_SECONDS
from handoff.adapters.support.opencode.runner import SharedRunner
from handoff.core.readback import Loaded
from handoff.core.session import Profile
from handoff.system import retry


class OpenCode2Runner(SharedRunner):
    """Starts a private server of OpenCode 2, and gives the session its prompts."""

    program: OpenCode2Program
    transfer: OpenCode2Transfer

    @cached_property
    def _sign_ins(self) -> SignIns:
        return SignIns(self.program)

    def boot(self, profile: Profile) -> None:
        self.program.require_no_wider(profile)
        self.transfer.warm_up()
        self._sign_ins.lend(profile.provider)
        # The server that `--standalone` would start. It never meets the user's background service.
        self.serve(profile, "--stdio", "--port", "0")
        self.transfer.note_server(self.server.pid, self.url, self.password)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        """Make a request about the session's folder, and return the reply's data."""
        answer = self.request(method, f"/api{path}?location%5Bdirectory%5D={quote(os.fsencode(self.cwd))}", body)
        return answer and answer["data"]

    def prepare(self, profile: Profile) -> None:
        # Plugins supply the models. Until they have settled, none is listed, and the list of models may be short.
        if not retry.until(lambda: self._ask("GET", "/plugin"), START_SECONDS, 0.05):
            raise self.failure("its plugins did not load")
        self.program.require_model(profile, [(each["providerID"], each["id"]) for each in self._ask("GET", "/model")])
        self.require_bridge("Run `opencode plugin list` there to see why.")

    def read_back(self, profile: Profile) -> Loaded:
        active = [each["source"] for each in self._ask("GET", "/plugin") if each["state"]["status"] == "active"]
        plugins = [source["path"] for source in active if "path" in source]
        return readback.loaded(plugins, [skill["name"] for skill in self._ask("GET", "/skill")])

    def begin(self, profile: Profile, prompt: str | None) -> None:
        path = f"/session/{self.id}"
        session = self._ask("GET", path)
        if prompt is None:
            self.announce()
            return
        # What a session never chose would come from the workstation's defaults, and its UI may have chosen since.
        model = {"providerID": profile.provider, "id": profile.model, "variant": profile.variant or "default"}
        if profile.model and {"variant": "default"} | (session.get("model") or {}) != model:
            self._ask("POST", f"{path}/model", {"model": model})
        if session.get("agent") != profile.mode:
            self._ask("POST", f"{path}/agent", {"agent": profile.mode})
        self._ask("POST", f"{path}/prompt", {"text": prompt})

    def send(self, id: str, profile: Profile, text: str) -> None:
        self._ask("POST", f"/session/{id}/prompt", {"text": text})

    def interrupt(self, id: str) -> None:
        self.request("POST", f"/api/session/{id}/interrupt")

    def ui_words(self, profile: Profile) -> list[str]:
        return ["--server", self.url, "--session", self.id, *(["--auto"] if profile.permissions == "auto" else [])]
