"""The lid on a Mac, through IOKit.

macOS tells each registered program that it is about to sleep, and waits up to 30 s for the answer.
"""

from __future__ import annotations

import ctypes
import subprocess
from ctypes import POINTER, byref, c_bool, c_double, c_int32, c_long, c_uint32, c_void_p

from handoff.core.errors import Failure, Notice
from handoff.system.lids.base import Lid, not_held

_CAN_SLEEP = 0xE0000270
_WILL_SLEEP = 0xE0000280
_CALLBACK = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_long)
# The result and the arguments of each function. Without these, a pointer would be cut to 32 bits.
_TYPES = {
    "IORegisterForSystemPower": (c_uint32, [c_void_p, POINTER(c_void_p), _CALLBACK, POINTER(c_uint32)]),
    "IONotificationPortGetRunLoopSource": (c_void_p, [c_void_p]),
    "IOAllowPowerChange": (c_int32, [c_uint32, c_long]),
    "CFRunLoopGetCurrent": (c_void_p, []),
    "CFRunLoopAddSource": (None, [c_void_p, c_void_p, c_void_p]),
    "CFRunLoopRunInMode": (c_int32, [c_void_p, c_double, c_bool]),
}


def _load() -> tuple[ctypes.CDLL, c_void_p]:
    """Return IOKit, through which CoreFoundation's functions are found too, and the run loop's default mode."""
    library = ctypes.CDLL("/System/Library/Frameworks/IOKit.framework/IOKit")
    for name, (result, arguments) in _TYPES.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    return library, c_void_p.in_dll(library, "kCFRunLoopDefaultMode")


def _clamshell() -> str:
    """Return the power manager's properties, or nothing on a Mac with no lid."""
    argv = ["ioreg", "-r", "-k", "AppleClamshellState", "-d", "1"]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout


class MacLid(Lid):
    """A registration for the messages of sleep, of which that for the lid is answered late."""

    def __init__(self) -> None:
        self._callback = _CALLBACK(self._heard)
        # What identifies the message that is waiting for its answer.
        self._unanswered: int | None = None

    def problem(self) -> Notice | None:
        return None if "AppleClamshellState" in _clamshell() else not_held("This Mac has no lid.")

    def is_shut(self) -> bool:
        shown = _clamshell()
        return '"AppleClamshellState" = Yes' in shown and '"AppleClamshellCausesSleep" = No' not in shown

    def hold(self) -> None:
        self._iokit, self._mode = _load()
        port = c_void_p()
        self._connection = self._iokit.IORegisterForSystemPower(None, byref(port), self._callback, byref(c_uint32()))
        if not self._connection:
            raise Failure.of(not_held("macOS has refused to tell handoff of sleep."))
        source = self._iokit.IONotificationPortGetRunLoopSource(port)
        self._iokit.CFRunLoopAddSource(self._iokit.CFRunLoopGetCurrent(), source, self._mode)

    def _heard(self, _: int, __: int, message: int, argument: int) -> None:
        if message == _WILL_SLEEP and self.is_shut():
            self._unanswered = argument
        elif message in (_CAN_SLEEP, _WILL_SLEEP):
            self._iokit.IOAllowPowerChange(self._connection, argument)

    def wait_until_shut(self, seconds: float) -> bool:
        self._iokit.CFRunLoopRunInMode(self._mode, seconds, True)
        return self._unanswered is not None

    def let_go(self) -> None:
        if self._unanswered is not None:
            self._iokit.IOAllowPowerChange(self._connection, self._unanswered)
            self._unanswered = None

    def lock_screen(self) -> None:
        """Do nothing: sleep has begun by the time that macOS tells of it, so the screen locks as ever."""
