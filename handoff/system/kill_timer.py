"""A timer by which the kernel ends this process, whatever it is doing."""

from __future__ import annotations

import ctypes
import signal
import struct
import sys
import time

_SIGEV_SIGNAL = 0
_SIGEVENT_BYTES = 64


class KillTimer:
    """Sends SIGKILL, since SIGALRM would wait for a process that is stopped. A Mac has only SIGALRM to offer."""

    def __init__(self) -> None:
        self._timer = ctypes.c_void_p()
        if sys.platform == "darwin":
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            return
        self._library = ctypes.CDLL("librt.so.1", use_errno=True)
        event = struct.pack("Pii", 0, signal.SIGKILL, _SIGEV_SIGNAL).ljust(_SIGEVENT_BYTES, b"\0")
        if self._library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer)):
            raise OSError(ctypes.get_errno(), "no timer could be made")

    def set(self, seconds: int) -> None:
        """End the process this long from now, in place of any earlier time. Time asleep does not count."""
        if sys.platform == "darwin":
            signal.alarm(seconds)
        else:
            self._library.timer_settime(self._timer, 0, struct.pack("4l", 0, 0, seconds, 0), None)
