"""The flags with which an OMP session is resumed on the laptop."""

from __future__ import annotations

from handoff.adapters.base.settings import Flag
from handoff.adapters.omp.effective_settings import EXTENSIONS, LISTS, SWITCHES, YOLO
from handoff.adapters.support import arguments
from handoff.adapters.support.pi.items import PROMPTS

_KEPT: dict[str, int | None] = {
    **dict.fromkeys((*LISTS, *EXTENSIONS, *PROMPTS, "--config", "--approval-mode", "--add-dir", "--plugin-dir"), 1),
    **dict.fromkeys(("--provider", "--model", "--models", "--smol", "--slow", "--plan", "--thinking"), 1),
    "--service-tier": 1,
    **dict.fromkeys((*SWITCHES, *YOLO, "--allow-home", "--hide-thinking", "--advisor", "--no-title"), 0),
}


def of(words: list[str]) -> list[Flag]:
    """List the flags to keep of a command line."""
    return arguments.as_typed(words, _KEPT, YOLO)
