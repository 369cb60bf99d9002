"""The endpoint: one process for each SSH login, one handler for each request."""

from __future__ import annotations

import importlib
import os
import threading
import time
import traceback
from typing import Any, BinaryIO

from handoff.core import codec, messages
from handoff.core.errors import explain
from handoff.endpoint import upkeep
from handoff.endpoint.stay import Stay
from handoff.link import wire
from handoff.store.ledger import Ledger
from handoff.system import dirs, files, login

HEARTBEAT_SECONDS = 2
# sshd does not always notice that the laptop is gone.
IDLE_SECONDS = 300
# Each is given the request and its handoff's Stay, or the ledger if it names none. A login loads only what it uses.
_HANDLERS = {
    messages.Survey: "upkeep.describe",
    messages.Admit: "arrival.admit",
    messages.OpenPane: "welcome.open_pane",
    messages.Held: "arrival.held",
    messages.Put: "arrival.put",
    messages.Unpack: "arrival.unpack",
    messages.Ready: "arrival.ready",
    messages.Launch: "control.launch",
    messages.Observe: "observe.reports",
    messages.Revoke: "control.revoke",
    messages.Pause: "control.pause",
    messages.Resume: "control.resume",
    messages.Attach: "control.attach",
    messages.Gather: "departure.gather",
    messages.Get: "departure.get",
    messages.Sweep: "sweep.sweep",
    messages.BeginProbe: "logout.begin",
    messages.AwaitProbe: "logout.survived",
    messages.ListHosted: "takeover.hosted",
    messages.TakeOver: "takeover.take_over",
}


def main() -> None:
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # No child may read or write the link, or keep it open.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    Endpoint(requests, replies).serve()


class Endpoint:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._writing = threading.Lock()
        self._heard = time.monotonic()
        self._dispatcher = _Dispatcher()

    def serve(self) -> None:
        threading.Thread(target=self._beat, daemon=True).start()
        login.adopt(login.interactive_environment())
        try:
            while True:
                header, body = wire.receive(self._requests)
                self._heard = time.monotonic()
                # Bytes are written in the order in which they were sent. All else may take long.
                if header["ask"] in ("Put", "Get"):
                    self._answer(header, body)
                else:
                    threading.Thread(target=self._answer, args=(header, body), daemon=True).start()
        except EOFError:
            # Whatever is cut short here can be asked for again.
            os._exit(0)

    def _write(self, data: bytes) -> None:
        with self._writing:
            try:
                self._replies.write(data)
                self._replies.flush()
            except OSError:
                os._exit(0)

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            if threading.active_count() > 2:
                self._heard = time.monotonic()
            if time.monotonic() - self._heard > IDLE_SECONDS:
                os._exit(0)
            self._write(wire.encode({"n": 0}))

    def _answer(self, header: dict[str, Any], body: bytes) -> None:
        try:
            reply = self._dispatcher.handle(codec.load(getattr(messages, header["ask"]), header["with"]), body)
            sent = reply if isinstance(reply, bytes) else b""
            frame = wire.encode(
                {"n": header["n"], "reply": None if isinstance(reply, bytes) else codec.dump(reply)}, sent
            )
        except Exception as error:
            notice = explain(error, "the workstation")
            frame = wire.encode({"n": header["n"], "error": codec.dump(notice)})
            if notice.code == "internal_error":
                with open(dirs.state() / "endpoint.log", "a", opener=files.private_opener) as log:
                    traceback.print_exc(file=log)
        self._write(frame)


class _Dispatcher:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._ledger: Ledger | None = None
        self._stays: dict[str, Stay] = {}

    def handle(self, request: Any, body: bytes) -> Any:
        module, _, name = _HANDLERS[type(request)].partition(".")
        id = request.visit.id if hasattr(request, "visit") else getattr(request, "id", None)
        with self._guard:
            if self._ledger is None:
                upkeep.level()
                self._ledger = Ledger.open()
            if id and id not in self._stays:
                self._stays[id] = Stay(self._ledger, id)
            handler = getattr(importlib.import_module(f"handoff.endpoint.{module}"), name)
        arguments = (self._stays[id] if id else self._ledger, request)
        return handler(*arguments, body) if isinstance(request, messages.Put) else handler(*arguments)
