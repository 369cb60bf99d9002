"""Starting an agent's program only to ask it something, and talking to it through its input and output."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from handoff.adapters.base.info import ASKING_VARIABLE
from handoff.adapters.base.program import Program
from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.system import deadlines

_PATIENCE_SECONDS = 60
Message = dict[str, Any]


class Conversation:
    """The input and output of one such process."""

    def __init__(self, label: str, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self._label = label
        self._process = process
        self._errors = errors

    def send(self, message: Message) -> None:
        """Write one message as a line of JSON. If the process has ended, the next `receive` says why."""
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, data: bytes) -> None:
        """Write to the process's input, and ignore that it may have ended."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), data)

    @property
    def output(self) -> IO[bytes]:
        """Return the process's output, for a protocol other than JSON lines."""
        assert self._process.stdout
        return self._process.stdout

    def receive(self, wanted: Callable[[Message], bool]) -> Message:
        """Return the next message that is wanted, and pass over all other output."""
        for line in self.output:
            with suppress(ValueError):
                message = json.loads(line)
                if isinstance(message, dict) and wanted(message):
                    return message
        self._errors.seek(0)
        said = one_line(self._errors.read()[-400:].decode(errors="replace")) or "it gave no answer"
        text = f"{self._label} on {os.uname().nodename} could not be asked for its set-up: {said}"
        raise Failure("agent_failed", text, "Check that the agent starts in the session's folder.")


@contextmanager
def converse(program: Program, words: list[str], cwd: Path, variables: Mapping[str, str]) -> Iterator[Conversation]:
    """Start the agent with these arguments, and end it, with all that it has started, after the block."""
    environment = program.environment | {"PWD": str(cwd), ASKING_VARIABLE: "1"} | dict(variables)
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [program.executable(), *words],
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):

        def kill() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(_PATIENCE_SECONDS, kill)
        timer.daemon = True
        timer.start()
        try:
            with deadlines.current().interrupting(kill):
                yield Conversation(program.label, process, errors)
        finally:
            # The end of its input stops it, and lets it release its locks and remove its records.
            assert process.stdin
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            timer.cancel()
            kill()
