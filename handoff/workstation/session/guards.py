"""Running a session's guards on the workstation so that one which crashes lets no call through.

The overlay puts `handoff --as-guard` in front of each guard's command. If the guard crashes, which the agent would take
for a yes, the call is denied, and a file is left for the launcher, which tells the user.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from handoff.adapters.support import guards
from handoff.core import codec
from handoff.core.readback import Outcome
from handoff.system import files

VERSION = 1
_DENY = 2


class GuardRecords:
    """What is known of one handoff's guards, in a file or two for each."""

    def __init__(self, hosted: Path) -> None:
        self._folder = hosted / "guards"

    def note_trial(self, key: str, name: str, outcome: Outcome) -> None:
        """Keep the guard's name, and how it took the harmless call before the fence."""
        files.write(
            self._folder / f"{key}.json", json.dumps({"version": VERSION, "name": name, "outcome": codec.dump(outcome)})
        )

    def trial(self, key: str) -> tuple[str, Outcome]:
        """Return the guard's name, and how it took the harmless call."""
        with suppress(FileNotFoundError):
            stored = json.loads((self._folder / f"{key}.json").read_bytes())
            return stored["name"], codec.load(Outcome, stored["outcome"])
        return "of this session", Outcome()

    def note_crash(self, key: str, message: str) -> None:
        """Keep the first crash of each guard."""
        if not any(self._folder.glob(f"{key}.crash*")):
            files.write(self._folder / f"{key}.crash", message)

    def take_new_crashes(self) -> list[str]:
        """Return the message of each crash that has not been returned before."""
        return [path.rename(f"{path}-told").read_text() for path in sorted(self._folder.glob("*.crash"))]


def main(hosted: str, key: str, seconds: str, command: str) -> None:
    """Run a guard on the call that is on the input. Answer as it does, or deny the call if it crashes."""
    try:
        _watch(GuardRecords(Path(hosted)), key, float(seconds), command)
    except Exception as error:
        # A traceback would give status 1, which lets the call through.
        print(f"handoff could not run a guard, so this call is denied: {error}", file=sys.stderr)
        sys.exit(_DENY)


def _watch(records: GuardRecords, key: str, seconds: float, command: str) -> None:
    outcome, output, errors = guards.run(command, sys.stdin.buffer.read(), seconds, os.getcwd(), os.environ)
    name, usual = records.trial(key) if outcome.is_crash else ("", outcome)
    # The laptop has accepted the trial's outcome as this guard's own way, such as status 1 for "no match".
    if outcome == usual:
        sys.stdout.buffer.write(output)
        sys.stderr.buffer.write(errors)
        sys.exit(1 if outcome.status is None else outcome.status)
    message = f"The guard {name} {outcome.describe()}. The calls that it cannot judge are denied."
    with suppress(OSError):
        records.note_crash(key, message)
    print(message, file=sys.stderr)
    sys.exit(_DENY)
