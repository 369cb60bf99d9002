"""The flags with which a Claude Code session is resumed on the laptop. A resume restores none of them by itself."""

from __future__ import annotations

from handoff.adapters.base.settings import Flag
from handoff.adapters.claude.permission_mode import BYPASS
from handoff.adapters.support import arguments

# An editor or app gives these for its own use.
A_HOSTS_OWN = ("--verbose", "--mcp-config", "--ide", "--no-chrome", "--allow-dangerously-skip-permissions")
_MODE = "--permission-mode"
_BYPASS = "--dangerously-skip-permissions"
_ALLOWING = ("--allowedTools", "--allowed-tools")
_KEPT: dict[str, int | None] = {
    **dict.fromkeys((*_ALLOWING, "--disallowedTools", "--disallowed-tools", "--tools", "--add-dir", "--mcp-config")),
    "--betas": None,
    **dict.fromkeys((_MODE, "--model", "--fallback-model", "--effort", "--autocompact", "--agent", "--agents"), 1),
    **dict.fromkeys(("--settings", "--setting-sources", "--managed-settings", "--plugin-dir", "--plugin-url"), 1),
    **{f"--{how}system-prompt{file}": 1 for how in ("", "append-") for file in ("", "-file")},
    **dict.fromkeys((_BYPASS, "--allow-dangerously-skip-permissions", "--restricted", "--strict-mcp-config"), 0),
    **dict.fromkeys(("--disable-slash-commands", "--exclude-dynamic-system-prompt-sections", "--verbose"), 0),
    **dict.fromkeys(("--chrome", "--no-chrome", "--ide", "--brief", "--ax-screen-reader"), 0),
}


def of(words: list[str], mode: str, usual_mode: str) -> list[Flag]:
    """List the flags to keep of a command line. Those for the mode give the one that the session is in now.

    `usual_mode` is the one that the settings give, if they give any.
    """
    flags = arguments.as_typed(words, _KEPT, _ALLOWING)
    for_mode = [flag for flag in flags if flag.name in (_MODE, _BYPASS)]
    others = [flag for flag in flags if flag not in for_mode]
    if {BYPASS if flag.name == _BYPASS else arguments.value_of(flag) for flag in for_mode} != {mode}:
        # Left to itself, a resumed session is in auto mode.
        for_mode = [Flag(_MODE, [_MODE, mode])] if mode not in ("", usual_mode or "auto") or for_mode else []
    return others + [flag._replace(loosens=mode in (BYPASS, "auto", "acceptEdits")) for flag in for_mode]
