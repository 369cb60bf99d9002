"""The `omp` program, its folders and its models."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from handoff.adapters.omp import INFO
from handoff.adapters.support import arguments, items
from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.adapters.support.yaml_files import read_yaml
from handoff.system import build
from handoff.system.processes import Process

# Its subcommands and workers that stay running, and hold no session.
_HELPERS = ("stats", "auth-broker", "auth-gateway", "browser-relay", "ps", "models", "shell", "git")
_PRELOAD = f"--preload={build.AGENTS / 'omp/preload.js'}"


class OmpProgram(PiFamilyProgram):
    """OMP on this machine, with one of its profiles."""

    info = INFO
    home_variables = (*PiFamilyProgram.home_variables, "OMP_PROFILE", "PI_CONFIG_DIR", "XDG_DATA_HOME")
    model_files = ("models.yml", "config.yml", ".env")

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        given = self.environment.get
        name = given("OMP_PROFILE", "")
        profile = f"profiles/{name}" if name not in ("", "default") else ""
        self.root = self.user_home / (given("PI_CONFIG_DIR") or ".omp") / profile
        moved = None if profile else given("PI_CODING_AGENT_DIR")
        self.home = Path(moved) if moved else self.root / "agent"
        # After `omp config init-xdg`.
        xdg = Path(given("XDG_DATA_HOME") or "/nonexistent", "omp", profile)
        self.data = xdg if xdg.exists() and not moved else self.home
        self.sessions = self.data / "sessions"

    def settings_file(self) -> Path:
        """Return the user's file of settings, which may not exist yet."""
        return next(iter(items.first_file(self.home, "config.yml", "config.yaml")), self.home / "config.yml")

    def settings(self) -> dict[str, Any]:
        """Return the user's own settings."""
        return read_yaml(self.settings_file())

    def quick_command(self) -> list[str]:
        """Return the command that starts OMP, with agents/omp/preload.js run first where Bun runs its script.

        For an OMP that is one executable the bridge does the same, but later.
        """
        command = self.require()
        bun = shutil.which("bun", path=self.environment.get("PATH"))
        is_script = Path(command).resolve().suffix in (".js", ".ts")
        return [bun, _PRELOAD, command] if bun and is_script else [command]

    def listing(self, cwd: Path) -> str:
        listed = json.loads(self.run(self.require(), "models", "--json", cwd=cwd).stdout)["models"]
        return "\n".join(f"{model['provider']} {model['id']}" for model in listed)

    def home_of(self, process: Process | None) -> dict[str, str]:
        flags = dict(arguments.given(process.options(), {"--profile": 1})) if process else {}
        return super().home_of(process) | ({"OMP_PROFILE": flags["--profile"][0]} if flags.get("--profile") else {})

    def runs_sessions(self, process: Process) -> bool:
        """Return whether this is a process of OMP that can run a turn.

        It is one executable, or Bun running its script.
        """
        words = process.argv[1:] if Path(process.argv[0]).name in ("bun", "bun.exe") else process.argv
        words = [word for word in words if not word.startswith("--preload=")]
        is_omp = bool(words) and (Path(words[0]).name == "omp" or "@oh-my-pi/pi-coding-agent/" in words[0])
        return is_omp and not any(word in _HELPERS or word.startswith("__omp_") for word in words[1:2])
