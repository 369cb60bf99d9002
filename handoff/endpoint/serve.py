"""The endpoint: one process for each SSH login, one handler for each request."""

from __future__ import annotations

import os
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO

from handoff.core import codec, messages
from handoff.core.errors import explain
from handoff.link import wire
from handoff.link.bootstrap import READY
from handoff.system import dirs, files, login

HEARTBEAT_SECONDS = 2
# sshd does not always notice that the laptop is gone.
IDLE_SECONDS = 300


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

    def serve(self) -> None:
        self._write(b"\n" + READY)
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
            reply = _handle(codec.load(getattr(messages, header["ask"]), header["with"]), body)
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


_starting = threading.Lock()


def _handle(request: Any, body: bytes) -> Any:
    with _starting:
        handler = _handlers()[type(request)]
    return handler(request, body)


@cache
def _handlers() -> dict[type, Callable[[Any, bytes], Any]]:
    """Loaded after the greeting, while the first request is on its way, and after the user's folders are known."""
    from handoff.endpoint import arrival, control, departure, observe, setup, sweep
    from handoff.endpoint.stay import Stay
    from handoff.store.ledger import Ledger

    setup.level()
    ledger, stays = Ledger.open(), dict[str, Stay]()

    def stay(id: str) -> Stay:
        return stays.get(id) or stays.setdefault(id, Stay(ledger, id))

    def of_one(handler: Callable[[Stay, Any], Any]) -> Callable[[Any, bytes], Any]:
        return lambda request, _: handler(stay(request.id), request)

    return {
        messages.Survey: lambda request, _: setup.describe(request),
        messages.Admit: lambda request, _: arrival.admit(stay(request.visit.id), request),
        messages.OpenPane: lambda request, _: arrival.open_pane(stay(request.visit.id), request),
        messages.Held: of_one(arrival.held),
        messages.Put: lambda request, body: arrival.put(stay(request.id), request, body),
        messages.Unpack: of_one(arrival.unpack),
        messages.Ready: of_one(arrival.ready),
        messages.Launch: of_one(control.launch),
        messages.Observe: lambda request, _: {id: observe.report(stay(id), detailed=True) for id in request.ids},
        messages.Revoke: of_one(control.revoke),
        messages.Pause: of_one(control.pause),
        messages.Resume: of_one(control.resume),
        messages.Attach: of_one(control.attach),
        messages.Gather: of_one(departure.gather),
        messages.Get: of_one(departure.get),
        messages.Sweep: lambda request, _: sweep.sweep(ledger, request),
    }
