"""The endpoint: one process for each SSH login, which reads requests and writes their replies."""

from __future__ import annotations

import io
import logging
import os
import threading
import time
from functools import cached_property
from typing import Any

from handoff.core import codec, messages
from handoff.core.errors import explain
from handoff.link import wire
from handoff.system import dirs, login, logs
from handoff.workstation.requests import machine
from handoff.workstation.requests.dispatch import Dispatcher

HEARTBEAT_SECONDS = 2
# sshd does not always notice that the laptop is gone.
IDLE_SECONDS = 300
_REQUESTS = {kind.__name__: kind for kind in messages.Request.__subclasses__()}
_log = logging.getLogger(__name__)


def main() -> None:
    """Serve the login that this process was started by, in the environment of the user's own shell."""
    endpoint = SshEndpoint(open(os.dup(0), "rb"), open(os.dup(1), "wb"))  # noqa: SIM115
    # No child may read or write the link, or keep it open.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    threading.Thread(target=endpoint.beat, daemon=True).start()
    login.adopt(login.interactive_environment())
    endpoint.serve()


class SshEndpoint:
    """Answers requests side by side. Its process ends with the link, since whatever is cut can be asked for again."""

    def __init__(self, requests: io.BufferedReader, replies: io.BufferedWriter) -> None:
        self._requests = requests
        self._replies = replies
        self._writing = threading.Lock()
        self._starting = threading.Lock()
        self._heard = time.monotonic()

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        """Make the dispatcher. That waits for the first request, so that an error becomes that request's reply."""
        machine.install_build()
        dispatcher = Dispatcher()
        logs.to_file(dirs.state() / "endpoint.log")
        return dispatcher

    def serve(self) -> None:
        """Read requests until the link ends."""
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
            os._exit(0)

    def beat(self) -> None:
        """Show the laptop that the endpoint lives, and end it once nothing has been asked or done for long."""
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            # Any thread but this one and the reader is at work on a request.
            if threading.active_count() > 2:
                self._heard = time.monotonic()
            if time.monotonic() - self._heard > IDLE_SECONDS:
                os._exit(0)
            self._write(wire.encode({"n": 0}))

    def _answer(self, header: dict[str, Any], body: bytes) -> None:
        number = header["n"]
        try:
            with self._starting:
                dispatcher = self._dispatcher
            reply = dispatcher.call(codec.load(_REQUESTS[header["ask"]], header["with"]), body)
            if isinstance(reply, bytes):
                frame = wire.encode({"n": number, "reply": None}, reply)
            else:
                frame = wire.encode({"n": number, "reply": codec.dump(reply)})
        except Exception as error:
            notice = explain(error, "the workstation")
            frame = wire.encode({"n": number, "error": codec.dump(notice)})
            if notice.code == "internal_error":
                _log.exception("%s has failed", header["ask"])
        self._write(frame)

    def _write(self, data: bytes) -> None:
        with self._writing:
            try:
                self._replies.write(data)
                self._replies.flush()
            except OSError:
                os._exit(0)
