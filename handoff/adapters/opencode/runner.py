"""Running opencode 1.x in its pane on the workstation, through the requests that its server takes."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.opencode.settings import as_last_asked
from handoff.adapters.support.opencode import readback
from handoff.adapters.support.opencode.history import REHEARSAL_TITLE
from handoff.adapters.support.opencode.runner import SharedRunner
from handoff.core.errors import Failure
from handoff.core.readback import Loaded
from handoff.core.session import Profile
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import files


class OpenCodeRunner(SharedRunner):
    """Starts a private server of opencode 1.x, and gives the session its prompts."""

    _rehearsed = False

    def boot(self, profile: Profile) -> None:
        self.transfer.warm_up()
        self._rehearsed = False
        # Given port 0, it would take 4096, which the user's own `opencode serve` expects.
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.serve(profile, "--port", str(port))

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        """Make a request about the session's folder, and return the reply."""
        return self.request(method, f"{path}?directory={quote(os.fsencode(self.cwd))}", body)

    def prepare(self, profile: Profile) -> None:
        providers = self._ask("GET", "/config/providers")["providers"]
        self.program.require_model(profile, [(each["id"], model) for each in providers for model in each["models"]])
        self.require_bridge("Unset OPENCODE_PURE there, and run `handoff doctor`.")
        # A turn's first step takes a snapshot of every file. In a large repo that would outlast the sending.
        if files.has_large_index(checkout_of(self.cwd) / ".git"):
            self.rehearse(profile)

    def read_back(self, profile: Profile) -> Loaded:
        plugins = [
            each[0] if isinstance(each, list) else each for each in self._ask("GET", "/config").get("plugin", [])
        ]
        return readback.loaded(plugins, [skill["name"] for skill in self._ask("GET", "/skill")])

    def rehearse(self, profile: Profile) -> None:
        """Take a throwaway session as far as the request, where a fence stops it.

        That loads all that a turn needs, and halves the time of a start from standby.
        """
        if self._rehearsed:
            return
        self._rehearsed = True
        # It may lose the database to the import. Any other cause will fail the real turn too.
        with suppress(Failure):
            id = self._ask("POST", "/session", {"title": REHEARSAL_TITLE})["id"]
            fences.put(self.program.name, id, Fence(FenceKind.REHEARSAL))
            self._ask("POST", f"/session/{id}/message", _prompt(profile, "warm-up"))
            self._ask("DELETE", f"/session/{id}")
            board.lift(self.program.name, id)

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if prompt is not None:
            self._ask("POST", f"/session/{self.id}/prompt_async", _prompt(profile, prompt))
        else:
            self._ask("GET", f"/session/{self.id}")
            self.announce()

    def send(self, id: str, profile: Profile, text: str) -> None:
        """Give a prompt with the model and agent of the last one, which the user may have changed in the UI."""
        self._ask(
            "POST", f"/session/{id}/prompt_async", _prompt(as_last_asked(self.transfer.history, id, profile), text)
        )

    def interrupt(self, id: str) -> None:
        self._ask("POST", f"/session/{id}/abort")

    def ui_words(self, profile: Profile) -> list[str]:
        return ["attach", "--dir", str(self.cwd), "--session", self.id, self.url]


def _prompt(profile: Profile, text: str) -> dict[str, Any]:
    """Return the body of a prompt's request.

    Agent, model and variant are all named, or the variant is lost and `plan` becomes `build`.
    """
    model = {"providerID": profile.provider, "modelID": profile.model} if profile.model else None
    fields = {
        "parts": [{"type": "text", "text": text}],
        "agent": profile.mode,
        "model": model,
        "variant": profile.variant,
    }
    return {key: value for key, value in fields.items() if value}
