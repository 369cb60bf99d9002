"""Items for the extensions and system prompts of Pi and OMP, which travel as command-line arguments."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.support import arguments, guard_plugins, items, launch_options, overlay
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.core.overlay import OVERLAY, Item
from handoff.system import dirs, files

Flags = list[tuple[str, list[str]]]
BLOCKING = r"""on\(\s*["'`](tool_call|user_bash|input)\b|setActiveTools|name: ["'](bash|write|edit)["']"""
# The agent loads our script as its only extension, and that ends it before a session begins.
TRIAL = f'exec "$HANDOFF_PROGRAM" --no-extensions --no-session --extension {guard_plugins.SCRIPT} --mode rpc'
PROMPTS = {"--system-prompt": "SYSTEM.md", "--append-system-prompt": "APPEND_SYSTEM.md"}


def flags(agent: str, session: str, known: dict[str, int | None]) -> Flags:
    """Return the `known` flags of the session's process, or else of its last one.

    The bridge keeps them, since a process overwrites them with its title.
    """
    return list(arguments.given(launch_options.last_record(agent, session).get("arguments", []), known))


def as_extension(item: Item, provided: str) -> Item:
    """Judge an extension's item, give it the argument that loads it, and return it.

    `provided` matches the packages that the agent itself has for extensions.
    """
    (name,) = items.as_plugin(item, BLOCKING, provided).moves.values()
    # Anything else in that folder is there for an extension to import.
    entry_points = (f"{name}/{each}" for each in ("index.ts", "index.js", "package.json"))
    if name.endswith((".ts", ".js", ".mjs", ".cjs")) or item.files.keys() & entry_points:
        item.arguments = ["--extension", f"{OVERLAY}/{name}"]
    return item


def prompts(home: Path, project: Path, given: Flags) -> Iterator[Item]:
    """Yield an item for each system prompt that has to travel.

    A flag replaces the file in the project's folder of settings, and that the user's.
    """
    cwd = project.parent
    for flag, name in PROMPTS.items():
        texts = [values[0] for each, values in given if each == flag and values]
        if not texts and (home / name).is_file() and not (project / name).is_file():
            texts = [str(home / name)]
        for number, text in enumerate(texts):
            content = cwd / text if os.path.isfile(cwd / text) else os.fsencode(text)
            source = dirs.short(content) if isinstance(content, Path) else COMMAND_LINE
            found = {f"{number}-{name}": content}
            words = [flag, f"{OVERLAY}/{number}-{name}"]
            yield Item("instructions", flag.lstrip("-"), source, files=found, arguments=words)


def overlay_words(folder: Path, home: Path) -> list[str]:
    """Return the overlay's arguments, less each extension that the workstation has too.

    A tool may not be registered twice.
    """
    words = overlay.arguments(folder)
    for at in reversed([at for at, word in enumerate(words) if word == "--extension"]):
        brought = Path(words[at + 1])
        if _contents(brought) == _contents(home / "extensions" / brought.name):
            del words[at : at + 2]
    return words


def _contents(entry: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in ({"": entry} if entry.is_file() else files.below(entry)).items()}
