"""The endpoint: one process for each SSH login, one handler for each request."""

from __future__ import annotations

import os
import threading
import time
import traceback
from typing import Any, BinaryIO

from handoff.core import codec, messages
from handoff.core.errors import explain
from handoff.link import wire
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, files
from handoff.workstation.requests import admission, machine
from handoff.workstation.session.hosted import HostedHandoff

HEARTBEAT_SECONDS = 2
# sshd does not always notice that the laptop is gone.
IDLE_SECONDS = 300
_REQUESTS = {kind.__name__: kind for kind in messages.Request.__subclasses__()}


class Endpoint:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._writing = threading.Lock()
        self._heard = time.monotonic()
        self._dispatcher = _Dispatcher()

    def serve(self) -> None:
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

    def beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            if threading.active_count() > 2:
                self._heard = time.monotonic()
            if time.monotonic() - self._heard > IDLE_SECONDS:
                os._exit(0)
            self._write(wire.encode({"n": 0}))

    def _answer(self, header: dict[str, Any], body: bytes) -> None:
        try:
            reply = self._dispatcher.handle(codec.load(_REQUESTS[header["ask"]], header["with"]), body)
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
        self._journal: WorkstationJournal | None = None
        self._hosted: dict[str, HostedHandoff] = {}

    def handle(self, request: Any, body: bytes) -> Any:
        id = request.spec.id if hasattr(request, "spec") else getattr(request, "id", None)
        with self._guard:
            if self._journal is None:
                machine.install_build()
                self._journal = WorkstationJournal.open()
            if id and id not in self._hosted:
                self._hosted[id] = HostedHandoff(self._journal, id)
        # The login that only opens the pane is on the way to the verdict, and needs none of the other handlers.
        if isinstance(request, messages.OpenPane):
            return admission.open_pane(self._hosted[request.spec.id], request)
        with self._guard:
            from handoff.workstation.requests.handlers import HANDLERS
        handler = HANDLERS[type(request)]
        arguments = (self._hosted[id] if id else self._journal, request)
        return (
            handler(*arguments, body)
            if isinstance(request, messages.Put | messages.PutOverlay)
            else handler(*arguments)
        )
