"""The `pi` program, and the models that it has."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from handoff.adapters.pi import INFO
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.system.processes import Process


class PiProgram(PiFamilyProgram):
    """Pi on this machine, with one of its home folders."""

    info = INFO
    model_files = ("auth.json", "models.json", "settings.json")

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        self.home = Path(
            os.path.expanduser(self.environment.get("PI_CODING_AGENT_DIR") or self.user_home / ".pi/agent")
        )
        self.sessions = self.home / "sessions"

    def asks_for_trust(self) -> bool:
        """Return whether this release asks the user before it loads a project's own extensions."""
        return tuple(map(int, re.findall(r"\d+", self.version())[:2])) > (0, 78)

    def listing(self, cwd: Path) -> str:
        listed = self.run(self.require(), "--list-models", cwd=cwd, check=False)
        said = listed.stdout + listed.stderr
        table = [] if "No models available" in said else map(str.split, said.splitlines())
        return "\n".join(" ".join(words[:2]) for words in table if len(words) > 1)

    def runs_sessions(self, process: Process) -> bool:
        """Return whether this is a process of Pi.

        It sets its title once it has loaded. Until then it is Node, running its script.
        """
        program = Path(process.argv[0].strip()).name
        script = "".join(process.argv[1:2])
        return program == "pi" or (program in ("node", "bun") and script.endswith("/bin/pi"))

    @property
    def trust_file(self) -> Path:
        """Return the file in which Pi keeps the user's answers about folders."""
        return self.home / "trust.json"

    def saved_trust(self, cwd: Path) -> object:
        """Return the user's answer for the nearest folder that has one, whether yes or no. None if none has."""
        saved = read_json(self.trust_file)
        return next((saved[str(up)] for up in (cwd, *cwd.parents) if saved.get(str(up)) is not None), None)
