"""The laptop's end of the link: many requests in flight over one `ssh`."""

from __future__ import annotations

import itertools
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, cast

from handoff.core import codec
from handoff.core.errors import Failure, LinkLost, Notice
from handoff.core.messages import R, Request
from handoff.core.text import one_line
from handoff.link import bootstrap, ssh, wire
from handoff.link.dial import Dial
from handoff.store.workstations import Workstation
from handoff.system import dirs, files

# The endpoint sends a frame every few seconds. ssh's own keepalive would miss an endpoint that hangs.
SILENCE_SECONDS = 12.0
LOGIN_SECONDS = 60.0


def last_login_seconds(name: str) -> int:
    """A proxy, or a key that asks for a touch, makes every login slow."""
    path = dirs.cache() / f"login-{name}"
    return int(path.read_text()) if path.exists() else 0


class PendingReply(Generic[R]):
    def __init__(self, request: Request[R]) -> None:
        self._type = request.reply_type()
        self.future: Future[tuple[Any, bytes]] = Future()

    def result(self) -> R:
        return cast(R, codec.load(self._type, self.future.result()[0]))

    def body(self) -> bytes:
        return self.future.result()[1]


class Link:
    def __init__(
        self, workstation: Workstation, login_seconds: float = LOGIN_SECONDS, dial: Dial | None = None
    ) -> None:
        """Returns at once. Requests wait for the login, and fail with it."""
        self.workstation = workstation
        self._dial = dial or Dial.start(workstation)
        for descriptor in self._dial.descriptors:
            os.set_inheritable(descriptor, False)
        self._to, self._from = os.fdopen(self._dial.requests, "wb"), os.fdopen(self._dial.replies, "rb")
        self._complaints = os.fdopen(self._dial.complaints, "rb")
        self._numbers = itertools.count(1)
        self._waiting: dict[int, PendingReply[Any]] = {}
        self._guard, self._writing = threading.Lock(), threading.Lock()
        self._ready, self._ended = threading.Event(), threading.Event()
        self._failure: Failure | None = None
        self._deadline = time.monotonic() + login_seconds
        self._silent = False
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def broken(self) -> bool:
        return self._failure is not None

    def connected(self, show: Callable[[str], object] | None = None) -> None:
        """Wait for the login. If it fails, no request has left this machine.

        `show` is given what a server says as it holds the login, such as a link to sign in at.
        """
        shown = ""
        while not self._ready.wait(1 if show else None):
            with suppress(ValueError, OSError):
                said = one_line(" ".join(os.fsdecode(os.pread(self._complaints.fileno(), 2000, 0)).split()))
                if show and said != shown:
                    show(shown := said)
        if self._failure:
            raise self._failure

    def send(self, request: Request[R], body: bytes = b"") -> PendingReply[R]:
        self.connected()
        pending, number = PendingReply(request), next(self._numbers)
        with self._guard:
            if self._failure:
                raise self._failure
            self._waiting[number] = pending
        self._write(wire.encode({"n": number, "ask": type(request).__name__, "with": codec.dump(request)}, body))
        return pending

    def call(self, request: Request[R]) -> R:
        return self.send(request).result()

    def close(self) -> None:
        self._dial.end()

    def __enter__(self) -> Link:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, data: bytes) -> None:
        # The reader notices a broken pipe too, and knows why it broke.
        with self._writing, suppress(OSError, ValueError):
            self._to.write(data)
            self._to.flush()

    def _greet(self) -> None:
        self._write(bootstrap.first_line())
        installed = False
        while (line := self._from.readline()) != bootstrap.READY:
            if not line:
                raise EOFError
            if line.startswith(bootstrap.MISSING):
                self._deadline = time.monotonic() + 600
                self._write(bootstrap.archive(line))
                installed = True
        self._ready.set()
        with suppress(OSError):
            if not installed or not last_login_seconds(self.workstation.name):
                seconds = min(LOGIN_SECONDS, max(0, time.time() - self._dial.began))
                files.write(dirs.cache() / f"login-{self.workstation.name}", f"{seconds + 0.5:.0f}")

    def _read(self) -> None:
        try:
            self._greet()
            while True:
                self._deadline = time.monotonic() + SILENCE_SECONDS
                header, body = wire.receive(self._from)
                if pending := self._waiting.pop(header["n"], None):
                    if "error" in header:
                        pending.future.set_exception(Failure.of(codec.load(Notice, header["error"])))
                    else:
                        pending.future.set_result((header["reply"], body))
        except EOFError:
            pass
        except Failure as failure:
            self._failure = failure
        finally:
            self._fail()

    def _watch(self) -> None:
        while not self._ended.wait(0.25):
            if time.monotonic() > self._deadline:
                self._silent = True
                self._dial.end(signal.SIGKILL)

    def _fail(self) -> None:
        # ssh says why only after it has closed its output.
        patient_until = time.monotonic() + 1
        while self._dial.running() and time.monotonic() < patient_until:
            time.sleep(0.01)
        self._dial.end(signal.SIGKILL)
        self._complaints.seek(0)
        failure = ssh.failure(self.workstation, self._complaints.read() + b"\nno answer" * self._silent)
        if self._ready.is_set():
            message = f"The link to {self.workstation.name} {'stalled' if self._silent else 'was cut'}."
            failure = LinkLost("link_lost", message, failure.notice.hint)
        with self._guard:
            self._failure = failure = self._failure or failure
            for pending in self._waiting.values():
                pending.future.set_exception(failure)
        self._ready.set()
        self._ended.set()
        with self._writing, suppress(OSError):
            self._to.close()
        self._from.close()
        self._complaints.close()
