"""The `claude` program, and where it keeps things."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from handoff.adapters.base import bundles
from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.base.program import Program
from handoff.adapters.claude import INFO, hosts
from handoff.adapters.support.documents import read_json
from handoff.system.process_table import table
from handoff.system.processes import Process

# In an overlay: the folder of instructions, skills, subagents and commands.
KNOWN = "known"
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_INSTALLED = re.compile(r"/claude/versions/[^/]+$|/claude-code/cli\.js$")
_WITHOUT_SESSIONS = re.compile(
    "agents|attach|auth|config|daemon|doctor|install|logs|mcp|plugins?|setup-token|update|upgrade"
    "|-v|--version|-h|--help|--bg-[a-z-]+|--chrome-native-host|--claude-in-chrome-mcp|--ripgrep"
)


class ClaudeProgram(Program):
    """Claude Code on this machine, with one of its home folders."""

    info = INFO
    home_variables = ("CLAUDE_CONFIG_DIR",)
    without_keychain = (
        "Run `claude setup-token` there, and export its token as CLAUDE_CODE_OAUTH_TOKEN in that machine's shell "
        "profile. `security unlock-keychain` lasts only for the login that runs it."
    )

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        moved = self.environment.get("CLAUDE_CONFIG_DIR")
        self.home = Path(moved or self.user_home / ".claude")
        self.state_file = (self.home if moved else self.user_home) / ".claude.json"
        self.settings_file = self.home / "settings.json"

    def signed_in(self) -> bool:
        """Return whether Claude Code has a sign-in.

        It accepts a key or a saved token without trying it, so it is asked only if there is neither: it knows of
        further ways.
        """
        saved = read_json(self.home / ".credentials.json").get("claudeAiOauth") or {}
        if self.environment.get("ANTHROPIC_API_KEY") or saved.get("accessToken"):
            return True
        return self.run(self.require(), "auth", "status", check=False).returncode == 0

    def runs_sessions(self, process: Process) -> bool:
        return (self.home / f"sessions/{process.pid}.json").exists()

    def is_agent(self, process: Process) -> bool:
        """Return whether this is a process of Claude Code that may have a session open.

        It is one executable, which may be named for its version, or Node running its script.
        """
        words = process.argv[1:] if Path(process.argv[0]).name in ("node", "bun") else process.argv
        program = "".join(words[:1]).strip()
        first = "".join(words[1:2])
        is_claude = Path(program).name in ("claude", "claude.exe") or _INSTALLED.search(program)
        return bool(is_claude and not _WITHOUT_SESSIONS.fullmatch(first)) or self.runs_sessions(process)

    def is_shared(self, process: Process) -> bool:
        return "claude" in process.argv[0] and process.argv[1:3] == ["daemon", "run"]

    def _host_of(self, process: Process) -> str:
        return hosts.host_of(table(), process.pid)

    def bundle_patterns(self) -> list[str]:
        return [
            *bundles.in_extensions("anthropic.claude-code-*/resources/native-binary/claude"),
            *bundles.in_adapter("claude-agent-acp", "@anthropic-ai/claude-agent-sdk-*/claude", self.environment),
            "Library/Application Support/Claude/claude-code/*/claude.app/Contents/MacOS/claude",
            "Library/Application Support/Claude/claude-code/*/claude",
            ".config/Claude/claude-code/*/claude",
            "Library/Application Support/com.conductor.app/bin/claude",
        ]

    def settings_files(self, cwd: Path) -> list[Path]:
        """Return every file that may hold settings for a session in this folder."""
        local = [
            folder / ".claude" / name
            for folder in dict.fromkeys((main_checkout_of(cwd), checkout_of(cwd), cwd))
            for name in ("settings.json", "settings.local.json")
        ]
        return [self.settings_file, *local]

    def managed_files(self) -> list[Path]:
        """List the files of an administrator's settings that can be read."""
        found = [MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))]
        return [path for path in found if os.access(path, os.R_OK)]
