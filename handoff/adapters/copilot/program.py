"""The `copilot` program, and where it keeps things."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.program import Program
from handoff.adapters.copilot import INFO
from handoff.adapters.support import arguments, hook_settings
from handoff.core.readback import Outcome
from handoff.system import login
from handoff.system.processes import Process

_SIGN_INS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDERS_CONFIG")
# Where config.json has the tokens, if there was no keyring to put them in.
TOKENS = ("copilotTokens", "authTokens")
_LOADER = "npm-loader.js"
_SERVERS = {"--server", "--headless", "--acp"}
_WITHOUT_SESSIONS = ("login", "help", "config", "update", "version", "mcp", "plugin", "--version")
_OF_A_REPO = (".claude/settings{}.json", ".github/copilot/settings{}.json")


class CopilotProgram(Program):
    """Copilot CLI on this machine, with one of its home folders."""

    info = INFO
    home_variables = ("COPILOT_HOME",)
    without_keychain = "Export a token as COPILOT_GITHUB_TOKEN in that machine's shell profile."

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        self.home = Path(self.environment.get("COPILOT_HOME") or self.user_home / ".copilot")
        self.sessions = self.home / "session-state"
        self.hooks_file = self.home / "hooks/handoff.json"

    def executable(self) -> str:
        """Return the native program behind npm's command, which only starts it and costs a start of Node."""
        command = self.require()
        script = Path(command).resolve()
        scopes = (script.parent / "node_modules/@github", script.parent.parent) if script.name == _LOADER else ()
        builds = [path for scope in scopes for path in scope.glob("copilot-*/copilot")]
        return str(builds[0]) if len(builds) == 1 else command

    def state(self) -> dict[str, Any]:
        """Return what Copilot CLI keeps for itself: sign-ins, trusted folders and plugins."""
        return hook_settings.read(self.home / "config.json")

    def settings_files(self, cwd: Path) -> list[Path]:
        """List the files that may hold settings for a session in this folder, the weakest first."""
        shared = [checkout_of(cwd) / name.format(local) for name in _OF_A_REPO for local in ("", ".local")]
        return [self.home / "settings.json", *shared]

    def hooks_off(self, cwd: Path) -> bool:
        """Return whether a setting turns all hooks off in this folder."""
        return any(hook_settings.read(path).get("disableAllHooks") for path in self.settings_files(cwd))

    def signed_in(self) -> bool:
        given = self.environment.get
        if given("COPILOT_PROVIDER_BASE_URL") or given("COPILOT_OFFLINE") == "true":
            return bool(given("COPILOT_PROVIDER_BASE_URL"))
        if any(map(given, _SIGN_INS)) or self._has_stored_sign_in() or (self.home / "providers.json").exists():
            return True
        gh = shutil.which("gh", path=given("PATH"))
        return gh is not None and self.run(gh, "auth", "token", check=False).returncode == 0

    def _has_stored_sign_in(self) -> bool:
        """Return whether a user is listed whose token is in the file too, or in a keyring that may be open."""
        state = self.state()
        has_token = any(state.get(key) for key in TOKENS)
        return bool(state.get("loggedInUsers")) and (has_token or not login.keychain_is_locked())

    def stops_the_call(self, outcome: Outcome) -> bool:
        return super().stops_the_call(outcome) or outcome.status != 0

    def runs_sessions(self, process: Process) -> bool:
        """Return whether this is a process of Copilot CLI that can run a turn.

        Another program has this name too, and sets none of its folders up.
        """
        first = "".join(process.argv[1:2])
        if Path(process.argv[0]).name != "copilot" or first in _WITHOUT_SESSIONS or first.endswith("js"):
            return False
        return Path(self.home_of(process)["COPILOT_HOME"] or self.user_home / ".copilot", "session-state").exists()

    def home_of(self, process: Process | None) -> dict[str, str]:
        if process:
            for _, values in arguments.given(process.options(), {"--config-dir": 1}):
                return {"COPILOT_HOME": str(Path(process.cwd(), *values))}
        return super().home_of(process)

    def is_shared(self, process: Process) -> bool:
        return self.runs_sessions(process) and bool(_SERVERS.intersection(process.options()))
