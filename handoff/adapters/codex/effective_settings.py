"""The settings that are in force for one thread, as Codex reports them for its folder and its flags."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from handoff.adapters.base.answer_cache import Recent
from handoff.adapters.codex import config, set_up_query
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import arguments, items
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.core.overlay import laid_over
from handoff.system import dirs

_PROFILE = ("-p", "--profile")
# These are stronger than a profile.
_LATER = ("project", "sessionFlags")
TRUSTS_EVERY_HOOK = "--dangerously-bypass-hook-trust"


class Layer(NamedTuple):
    """One source of settings."""

    source: str
    settings: dict[str, Any]
    # Its file, if that is one of a checkout.
    shared: str = ""


@dataclass(frozen=True)
class SetUp:
    """What a thread has loaded."""

    answers: set_up_query.Answers
    # The weakest first.
    layers: list[Layer]
    # The file of its profile, which only a thread loads, so that Codex cannot be asked about it.
    profile: Path | None
    trusts_every_hook: bool

    @property
    def settings(self) -> dict[str, Any]:
        """Return what all of the layers set."""
        return together([layer.settings for layer in self.layers])


def together(tables: list[dict[str, Any]]) -> dict[str, Any]:
    """Return what these layers set. Codex's own sum of them has every default too."""
    return dict(reduce(laid_over, tables, dict[str, Any]()))


def read(program: CodexProgram, cwd: Path, words: list[str], known: Recent) -> SetUp:
    """Return a thread's set-up. `known` keeps it while its flags and its files of settings stay the same."""
    folders = [program.home, *(folder / ".codex" for folder in items.within(cwd))]
    paths = [path for folder in folders for name in ("*config.toml", "hooks.json") for path in folder.glob(name)]
    return known.until_changed((cwd, words), paths, lambda: _ask(program, cwd, words))


def _ask(program: CodexProgram, cwd: Path, words: list[str]) -> SetUp:
    """Ask Codex what it loads with these flags, and add the layer of the profile that they name."""
    given = [each for each in arguments.given(words, dict.fromkeys((*_PROFILE, *set_up_query.OVERRIDES), 1)) if each[1]]
    overrides = arguments.as_words((flag, values) for flag, values in given if flag in set_up_query.OVERRIDES)
    answers = program.recent.shared((cwd, overrides), lambda: set_up_query.ask(program, cwd, overrides), max_age=0)
    layers = [_layer(each["name"], each["config"]) for each in answers.layers]
    profiles = [program.home / f"{values[0]}.config.toml" for flag, values in given if flag in _PROFILE]
    for path in profiles[-1:]:
        at = next((at for at, each in enumerate(answers.layers) if each["name"]["type"] in _LATER), len(layers))
        layers.insert(at, Layer(COMMAND_LINE, config.read(path)))
    return SetUp(answers, layers, profiles[-1] if profiles else None, TRUSTS_EVERY_HOOK in words)


def _layer(name: dict[str, Any], settings: dict[str, Any]) -> Layer:
    if name["type"] == "project":
        path = Path(name["dotCodexFolder"], "config.toml")
        return Layer(dirs.short(path), settings, str(path))
    if name["type"] == "sessionFlags":
        return Layer(COMMAND_LINE, settings)
    return Layer(dirs.short(name["file"]) if "file" in name else "the managed settings", settings)
