"""The flags with which a Copilot CLI session is resumed on the laptop."""

from __future__ import annotations

from handoff.adapters.base.settings import Flag
from handoff.adapters.support import arguments

_EVERYTHING = ("--allow-all", "--yolo")
_ALLOWING_ALL = (*_EVERYTHING, "--allow-all-tools", "--allow-all-paths", "--allow-all-urls", "--assisted-approval")
_ALLOWING = ("--allow-tool", "--allow-url")
_KEPT: dict[str, int | None] = {
    **dict.fromkeys((*_ALLOWING, "--deny-tool", "--deny-url", "--available-tools", "--excluded-tools")),
    "--secret-env-vars": None,
    **dict.fromkeys(("--model", "--reasoning-effort", "--context", "--auto-tier", "--agent", "--add-dir"), 1),
    **dict.fromkeys(("--plugin-dir", "--additional-mcp-config", "--disable-mcp-server", "--enable-mcp-server"), 1),
    **dict.fromkeys(("--add-github-mcp-toolset", "--add-github-mcp-tool"), 1),
    **dict.fromkeys(("--max-ai-credits", "--max-autopilot-continues"), 1),
    **dict.fromkeys((*_ALLOWING_ALL, "--disallow-temp-dir", "--disable-builtin-mcps", "--sandbox"), 0),
    **dict.fromkeys(("--no-custom-instructions", "--no-ask-user", "--enable-all-github-mcp-tools"), 0),
    **dict.fromkeys(("--experimental", "--no-experimental", "--no-remote", "--no-remote-export"), 0),
    **dict.fromkeys(("--screen-reader", "--no-color", "--no-mouse", "--plain-diff", "--no-auto-update"), 0),
}


def of(words: list[str], allows_all: bool) -> list[Flag]:
    """List the flags to keep of a command line. The user may since have turned off the one that allows all."""
    flags = arguments.as_typed(words, _KEPT, (*_ALLOWING_ALL, *_ALLOWING))
    return [flag for flag in flags if allows_all or flag.name not in _EVERYTHING]
