"""The laptop's end of the link: many requests in flight over one `ssh` process."""

from __future__ import annotations

import io
import itertools
import os
import subprocess
import tempfile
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
from handoff.link import bootstrap, login_times, shared_login, ssh, tunnel, wire
from handoff.store.workstations import Workstation
from handoff.system import deadlines

# The endpoint sends a frame every few seconds. ssh's own keepalive would miss an endpoint that hangs.
SILENCE_SECONDS = 12.0
LOGIN_SECONDS = 60.0
# For sending a build that the workstation lacks.
_INSTALL_SECONDS = 600.0


def _usual_login_limit(workstation: Workstation) -> float:
    return LOGIN_SECONDS + (ssh.TUNNEL_CONNECT_SECONDS if workstation.is_slow_to_reach else 0)


class PendingReply(Generic[R]):
    """The reply to a request that has been sent."""

    def __init__(self, request: Request[R]) -> None:
        self._type = request.reply_type()
        self.future: Future[tuple[Any, bytes]] = Future()

    def result(self) -> R:
        """Wait for the reply and return it, or raise the workstation's error or `LinkLost`."""
        return cast(R, codec.load(self._type, self.future.result()[0]))

    def body(self) -> bytes:
        """Wait for the reply, and return the bytes that follow it."""
        return self.future.result()[1]


class Link:
    """One endpoint on a workstation. It is cut when it stays silent, or when the deadline in force passes."""

    def __init__(
        self,
        workstation: Workstation,
        login_seconds: float | None = None,
        gives_secret: bool = False,
        alone: bool = False,
    ) -> None:
        """Begin to log in, and return at once. Requests wait for the login, and fail with it.

        `gives_secret` is for `enroll --tunnel`, and has the workstation store its secret first.
        A link that is `alone` has a login of its own, which ends with it. With a second factor none is.
        """
        self.workstation = workstation
        self._ssh: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)
        self._waiting: dict[int, PendingReply[Any]] = {}
        self._waiting_guard = threading.Lock()
        self._writing = threading.Lock()
        # Set when the login has succeeded or failed.
        self._login_is_over = threading.Event()
        self._ended = threading.Event()
        self._failure: Failure | None = None
        self._was_silent = False
        self._is_closed = False
        self._has_installed = False
        self._is_shared = not (alone or workstation.asks)
        try:
            self._challenge = tunnel.Challenge(workstation, gives_secret) if workstation.tunnel else None
            self._own_login = ssh.command(workstation, bootstrap.REMOTE_COMMAND, alone=not workstation.asks)
        except Failure as failure:
            self._failure = failure
            self._login_is_over.set()
            return
        shared_login.ensure(workstation)
        self._login_seconds = login_seconds or _usual_login_limit(workstation)
        self._silent_after = time.monotonic() + self._login_seconds
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def broken(self) -> bool:
        """Whether the login has failed, or the link has ended since."""
        return self._failure is not None

    @property
    def is_up(self) -> bool:
        """Whether it has logged in, and has heard from the workstation within the last few heartbeats."""
        if self.broken or not self._login_is_over.is_set():
            return False
        return self._silent_after - time.monotonic() > SILENCE_SECONDS / 2

    def connected(self, show: Callable[[str], object] | None = None) -> None:
        """Wait for the login. If it fails, no request has left this machine.

        `show` is given what a server says as it holds the login, such as a link to sign in at.
        """
        shown = ""
        while not self._login_is_over.wait(1 if show else None):
            with suppress(ValueError, OSError):
                said = one_line(" ".join(ssh.without_remarks(self._said()[:2000]).split()))
                if show and said != shown:
                    show(said)
                    shown = said
        if self._failure:
            raise self._failure

    def send(self, request: Request[R], body: bytes = b"") -> PendingReply[R]:
        """Send a request, and return without waiting for its reply."""
        self.connected()
        pending = PendingReply(request)
        number = next(self._numbers)
        with self._waiting_guard:
            if self._failure:
                raise self._failure
            self._waiting[number] = pending
        self._write(wire.encode({"n": number, "ask": type(request).__name__, "with": codec.dump(request)}, body))
        return pending

    def call(self, request: Request[R]) -> R:
        """Send a request, and return its reply."""
        return self.send(request).result()

    def close(self) -> None:
        """Log out. Requests that are still in flight fail."""
        with self._waiting_guard:
            self._is_closed = True
            if self._ssh:
                self._ssh.terminate()

    def __enter__(self) -> Link:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, data: bytes) -> None:
        # The reader notices a broken pipe too, and knows why it broke.
        with self._writing, suppress(OSError, ValueError):
            self._requests.write(data)
            self._requests.flush()

    def _log_in(self) -> None:
        """Start the endpoint over the shared login. If that is not to be had, or does not answer, log in alone."""
        name = self.workstation.name
        began = time.monotonic()
        has_opened = self._is_shared and self._open_shared_login()
        if self._is_shared and shared_login.is_open(self.workstation):
            joined = time.monotonic()
            if not has_opened:
                self._silent_after = joined + login_times.limit_over_shared(name)
            with suppress(EOFError):
                self._start_endpoint(ssh.over_socket(ssh.socket_path(self.workstation), bootstrap.REMOTE_COMMAND))
                shared_login.keep_open(self.workstation)
                login_times.record(name, began if has_opened else None, joined, self._has_installed)
                return
            if has_opened and self._was_silent:
                raise EOFError
            self._begin_again()
            began = time.monotonic()
        self._start_endpoint(self._own_login)
        shared_login.keep_open(self.workstation)
        login_times.record(name, began, None, self._has_installed)

    def _open_shared_login(self) -> bool:
        """Open the shared login, and return whether this link did. Raise EOFError if the login fails."""
        with self._waiting_guard:
            master = self._ssh = None if self._is_closed else shared_login.begin(self.workstation, self._complaints)
        if master is None:
            return False
        while master.poll() is None and not shared_login.is_open(self.workstation):
            time.sleep(0.005)
        if master.returncode is None:
            with self._waiting_guard:
                # It is everyone's from here on, and does not end with this link.
                self._ssh = None
            threading.Thread(target=master.wait, daemon=True).start()
            return True
        if not ssh.cannot_share(self._said(), master.returncode):
            raise EOFError
        self._begin_again()
        return False

    def _begin_again(self) -> None:
        """Forget a try that has come to nothing."""
        with self._waiting_guard:
            self._silent_after = time.monotonic() + self._login_seconds
            self._was_silent = False
            self._end_ssh()
        self._complaints.truncate(0)
        self._complaints.seek(0)

    def _said(self) -> bytes:
        return os.pread(self._complaints.fileno(), 100_000, 0)

    def _start_endpoint(self, command: list[str]) -> None:
        """Have this build run on the workstation, and send it first if it is missing there."""
        with self._waiting_guard:
            if self._is_closed or deadlines.current().has_passed:
                raise EOFError
            self._ssh = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._complaints, start_new_session=True
            )
        self._requests = cast(io.BufferedWriter, self._ssh.stdin)
        self._replies = cast(io.BufferedReader, self._ssh.stdout)
        if self._challenge:
            self._write(self._challenge.line())
            with shared_login.closed_if_challenge_fails(self.workstation):
                self._challenge.check(self._replies)
        self._write(bootstrap.first_line())
        while (line := self._replies.readline()) != bootstrap.READY:
            if not line:
                raise EOFError
            if line.startswith(bootstrap.MISSING):
                self._silent_after = time.monotonic() + _INSTALL_SECONDS
                self._write(bootstrap.archive(line))
                self._has_installed = True
        # The endpoint has yet to load, which is slow on a small machine. ssh notices if the link dies meanwhile.
        self._silent_after = time.monotonic() + LOGIN_SECONDS

    def _heard(self) -> None:
        self._silent_after = time.monotonic() + SILENCE_SECONDS

    def _read(self) -> None:
        """Give each reply to whoever waits for it, until the link ends."""
        try:
            self._log_in()
            self._login_is_over.set()
            while True:
                # A large reply may take long on a slow link, so every piece of it counts as a sign of life.
                header, body = wire.receive(self._replies, self._heard)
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
            self._fail_everything()

    def _watch(self) -> None:
        # A standby's link rests for hours, and each look costs the battery.
        while not self._ended.wait(0.1 if self._waiting or not self._login_is_over.is_set() else 0.5):
            with self._waiting_guard:
                self._was_silent = self._was_silent or time.monotonic() > self._silent_after
                if self._ssh and (self._was_silent or deadlines.current().has_passed):
                    self._ssh.kill()

    def _end_ssh(self) -> int:
        """End the link's `ssh`, and return its exit code."""
        if self._ssh is None:
            return 255
        self._ssh.kill()
        for stream in filter(None, (self._ssh.stdin, self._ssh.stdout)):
            with self._writing, suppress(OSError):
                stream.close()
        return self._ssh.wait()

    def _fail_everything(self) -> None:
        """Find out why the link has ended, and fail every request with that."""
        # ssh says why only after it has closed its output.
        if self._ssh:
            with suppress(subprocess.TimeoutExpired):
                self._ssh.wait(0 if self._failure else 1)
        exit_code = self._end_ssh()
        failure = ssh.failure(self.workstation, self._said() + (b"\nno answer" if self._was_silent else b""), exit_code)
        if self._login_is_over.is_set():
            message = f"The link to {self.workstation.name} {'stalled' if self._was_silent else 'was cut'}."
            failure = LinkLost("link_lost", message, ssh.network_hint(self.workstation))
        with self._waiting_guard:
            self._failure = self._failure or failure
            for pending in self._waiting.values():
                pending.future.set_exception(self._failure)
        self._login_is_over.set()
        self._ended.set()
        self._complaints.close()
