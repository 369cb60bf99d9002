"""Recognising a workstation that was enrolled with `--tunnel`, whose host key changes and so cannot be pinned.

`enroll` leaves a secret in its home folder. On every connection it must answer a fresh challenge with that secret
before it is sent anything else. That tells it from another machine at the tunnel's end. It cannot show a relay that
passes the challenge on to the real machine, which is why the tunnel itself must be trusted.
"""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path

from handoff.core.errors import Failure
from handoff.store import tunnel_secrets
from handoff.store.workstations import Workstation

_ANSWER = b"handoff:answer "


def place(workstation: Workstation) -> str:
    """Return where the workstation keeps the secret, below its home folder. Often only that folder outlasts a stop."""
    return f".local/share/handoff/enrolled-by/{workstation.tunnel}.json"


class Challenge:
    """The challenge for one connection."""

    def __init__(self, workstation: Workstation, gives_secret: bool = False) -> None:
        """Draw a new challenge. With `gives_secret`, which is for `enroll` alone, the secret is sent with it."""
        self._workstation = workstation
        self._gives_secret = gives_secret
        self._secret = tunnel_secrets.read(workstation.tunnel)
        self._challenge = secrets.token_hex(32)
        if not self._secret:
            raise self._failure(f"This laptop has lost the secret by which it recognises {workstation.name}.")

    def line(self) -> bytes:
        """Return the first line to send to `bootstrap.REMOTE_COMMAND`."""
        source = Path(__file__).with_name("tunnel_stub.py").read_text()
        if self._gives_secret:
            source += f"keep({place(self._workstation)!r}, {self._secret!r})\n"
        source += f"answer({place(self._workstation)!r}, {self._challenge!r})\n"
        return ascii(source).encode() + b"\n"

    def check(self, output: Iterable[bytes]) -> None:
        """Read lines up to the answer, and raise unless it is right. Raise EOFError if there is none."""
        # The shell's start-up files may print first.
        answer = next((line for line in output if line.startswith(b"handoff:")), None)
        if answer is None:
            raise EOFError
        proof = hmac.new(self._secret.encode(), self._challenge.encode(), "sha256").hexdigest()
        if not hmac.compare_digest(answer.strip(), _ANSWER + proof.encode()):
            name = self._workstation.name
            raise self._failure(f"The machine behind the tunnel lacks the secret of {name}, so it was sent nothing.")

    def _failure(self, message: str) -> Failure:
        name = self._workstation.name
        hint = f"Check where the tunnel leads. If that is {name}, run `{self._workstation.enroll_command} --tunnel`."
        return Failure("challenge_failed", message, hint)
