"""The `pi` program, and the models that it has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from handoff.adapters.answers import remembered
from handoff.adapters.pi import INFO
from handoff.adapters.program import Program
from handoff.core.session import Profile
from handoff.system.processes import Process

_KEY_VARIABLE = re.compile("KEY|TOKEN|^AWS_|^GOOGLE_")


def _models(listing: str) -> set[tuple[str, ...]]:
    table = [] if "No models available" in listing else map(str.split, listing.splitlines())
    return {tuple(words[:2]) for words in table if len(words) > 1}


class PiProgram(Program):
    info = INFO

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        self.home = Path(self.environment.get("PI_CODING_AGENT_DIR") or self.user_home / ".pi/agent").expanduser()
        self.one_folder = self.environment.get("PI_CODING_AGENT_SESSION_DIR")

    def asks_for_trust(self) -> bool:
        """Before it loads a project's own extensions."""
        return tuple(map(int, re.findall(r"\d+", self.version())[:2])) > (0, 78)

    def signed_in(self) -> bool:
        return bool(_models(self._listing(Path("/"))))

    def _listing(self, cwd: Path) -> str:
        listed = self.run(self.require(), "--list-models", cwd=cwd, check=False)
        return listed.stdout + listed.stderr

    def remembered_listing(self) -> str:
        """Pi lists a provider if a file or a variable holds a key for it. Only the variables' names are kept."""
        named = sorted(name for name, value in self.environment.items() if value and _KEY_VARIABLE.search(name))
        settings = [self.home / name for name in ("auth.json", "models.json", "settings.json")]
        sources = [Path(self.require()), *settings, *sorted(self.home.glob("extensions/*"))]
        return remembered(f"models {named}", sources, lambda: self._listing(Path("/")))

    def check_model(self, profile: Profile, cwd: Path) -> None:
        """Only a fresh listing refuses. A project's own extensions may add models too."""
        if (profile.provider, profile.model) not in _models(self.remembered_listing()):
            self.require_model(profile, _models(self._listing(cwd)))

    def runs_sessions(self, process: Process) -> bool:
        """It sets its title once it has loaded. Until then it is Node, running its script."""
        program, script = Path(process.argv[0].strip()).name, "".join(process.argv[1:2])
        return program == "pi" or (program in ("node", "bun") and script.endswith("/bin/pi"))
