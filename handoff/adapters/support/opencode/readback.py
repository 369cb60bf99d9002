"""The plugins and skills that a running opencode has loaded, as items and signs. Its bridge reports them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.support import items, readback_signs
from handoff.adapters.support.opencode.items import CONFIG, FOLDERS, judged
from handoff.core.overlay import Item
from handoff.core.readback import Loaded

_OUR_PLUGIN = "handoff.js"


def _file(plugin: str) -> Path:
    return Path(unquote(plugin.removeprefix("file://")) if plugin.startswith("file://") else plugin)


def completed(found: Iterable[Item], loaded: dict[str, Any], cwd: Path) -> list[Item]:
    """Return the items with their signs, and a further item for each loaded file that none of them has."""
    found = list(found)
    packages = [plugin for plugin in loaded.get("plugins", []) if not _file(plugin).is_absolute()]
    files = [("plugin", _file(plugin).name, _file(plugin)) for plugin in loaded.get("plugins", [])]
    files += [("skill", name, Path(path)) for name, path in loaded.get("skills", [])]
    files = [(kind, name, path) for kind, name, path in files if path.is_absolute() and path.is_file()]
    files = [(kind, name, path) for kind, name, path in files if name not in (_OUR_PLUGIN, "handoff")]
    known = {path.resolve() for item in found for path in item.files.values() if isinstance(path, Path)}
    for kind, _, path in (each for each in files if each[2].resolve() not in known):
        entry = path.parent if path.name == "SKILL.md" else path
        name = str(entry) if entry.is_relative_to(checkout_of(cwd)) else f"{CONFIG}/{FOLDERS[kind]}/{entry.name}"
        item = judged(items.from_path(kind, entry, name))
        if name == str(entry):
            item.moves = {}
        found.append(item)
    named = repr([item.settings for item in found])
    for package in (package for package in packages if repr(package) not in named):
        found.append(Item("plugin", package.rpartition("/")[2], "the settings", True, settings={"plugin": [package]}))
    readback_signs.attach(found, files)
    return found


def loaded(plugins: Iterable[str], skills: Iterable[str]) -> Loaded:
    """Return the signs of the workstation's server, which has these plugins, by path, and these skills, by name."""
    return Loaded({*(f"plugin {_file(plugin).name}" for plugin in plugins), *(f"skill {name}" for name in skills)})
