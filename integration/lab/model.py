"""The scripted model, and what it has been asked."""

from __future__ import annotations

import json
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

from integration.lab.support import CHECKOUT, free_port, listening, until
from integration.scripted_model import texts


class Request:
    """One request that an agent made to the model."""

    def __init__(self, row: dict[str, Any]) -> None:
        self.time, self.key, self.body = row["t"], row["key"].removeprefix("Bearer "), row["body"]
        self.text = json.dumps(self.body, ensure_ascii=False)

    @property
    def system(self) -> str:
        """Return what stands before the conversation."""
        opening = takewhile(lambda item: item.get("role") != "user", self.body.get("messages") or self.body["input"])
        return json.dumps([self.body.get("system"), self.body.get("instructions"), *opening])

    @property
    def prompts(self) -> list[str]:
        """List the user's prompts in the conversation, without what the agent adds in tags."""
        history = self.body.get("messages") or self.body.get("input") or []
        # `opencode run` puts a prompt with spaces in quotes.
        said = [
            text.strip().strip('"')
            for item in history
            if item.get("role") == "user"
            for text in texts(item.get("content"))
        ]
        return [text for text in said if text and not text.startswith("<")]


class Model:
    """A running scripted model."""

    def __init__(self, folder: Path) -> None:
        self.port, self._log = free_port(), folder / "model.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self._log.touch()
        command = [sys.executable, str(CHECKOUT / "integration/scripted_model.py"), str(self.port), str(self._log)]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._requests: list[Request] = []
        self._read = 0
        until(lambda: listening(self.port))

    def requests(self, key: str) -> list[Request]:
        """List the requests of turns that were made with this key. One for a title offers no tools, and is left out."""
        with open(self._log, "rb") as log:
            log.seek(self._read)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._read += len(line)
                self._requests.append(Request(json.loads(line)))
        return [request for request in self._requests if request.key == key and request.body.get("tools")]

    def stop(self) -> None:
        """End the model's process."""
        self._process.kill()
        self._process.wait()
