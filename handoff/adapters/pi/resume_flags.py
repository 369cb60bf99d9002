"""The flags with which a Pi session is resumed on the laptop."""

from __future__ import annotations

from handoff.adapters.base.settings import Flag
from handoff.adapters.support import arguments
from handoff.adapters.support.pi.items import PROMPTS

_TRUSTING = ("--approve", "-a")
_KEPT: dict[str, int | None] = {
    **dict.fromkeys((*PROMPTS, "--provider", "--model", "--models", "--thinking"), 1),
    **dict.fromkeys(("--tools", "-t", "--exclude-tools", "-xt", "--extension", "-e", "--skill"), 1),
    **dict.fromkeys(("--prompt-template", "--theme", "--use-theme", "--tui-mode"), 1),
    **dict.fromkeys((*_TRUSTING, "--no-approve", "-na", "--no-tools", "-nt", "--no-builtin-tools", "-nbt"), 0),
    **dict.fromkeys(("--no-mcp", "--no-skills", "-ns", "--no-prompt-templates", "-np", "--no-themes"), 0),
    **dict.fromkeys(("--no-context-files", "-nc", "--offline", "--verbose"), 0),
}


def of(words: list[str]) -> list[Flag]:
    """List the flags to keep of a command line."""
    return arguments.as_typed(words, _KEPT, _TRUSTING)
