"""Reading and checking the user's settings file, which handoff never writes. docs/settings.md explains each key."""

from __future__ import annotations

import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handoff.core.errors import Failure, Notice
from handoff.core.text import some
from handoff.system import dirs

VERSION = 1
MULTIPLEXERS = ("auto", "herdr", "tmux")
# The kinds of value, each in the words that an error message uses for it.
_TEXT = "text in quotes"
_SECONDS = "a number of seconds"
_PATHS = "a list of paths"
_TABLES = "a table of tables"
_NAMES = "a list of names"
_SWITCH = "true or false"
_COUNT = "a number of sessions, from 0 to 20"
# The keys that may stand under [workstations.NAME], under [repos."PATH"], and at the top.
_WORKSTATION = {
    "multiplexer": _TEXT,
    "notify": _TEXT,
    "accept_seconds": _SECONDS,
    "link_seconds": _SECONDS,
    "without": _NAMES,
    "continue_after_limit": _SWITCH,
    "reopen_at_boot": _SWITCH,
    "standby_seconds": _SECONDS,
    "wake": _TEXT,
    "keep_awake": _TEXT,
    "stops_at": _TEXT,
    "shallow": _SWITCH,
}
_REPO = {
    "name": _TEXT,
    "paired": _PATHS,
    "setup": _TEXT,
    "workstation": _TEXT,
    "standby": _COUNT,
    "shallow": _SWITCH,
    "lid": _SWITCH,
}
_TOP = _WORKSTATION | {"version": "the number 1", "workstation": _TEXT, "workstations": _TABLES, "repos": _TABLES}


@dataclass(frozen=True)
class Repo:
    """The settings of one repo, from its [repos."PATH"] section."""

    name: str = ""
    paired: list[str] = field(default_factory=list)
    setup: str = ""
    standby: int = 0
    shallow: bool | None = None
    lid: bool | None = None
    workstation: str = ""


@dataclass(frozen=True)
class Settings:
    """The whole settings file, with a default for every key that it lacks."""

    multiplexer: str = "auto"
    notify: str = ""
    accept_seconds: float = 120.0
    link_seconds: float = 60.0
    without: list[str] = field(default_factory=list)
    continue_after_limit: bool = True
    reopen_at_boot: bool = False
    standby_seconds: float = 4 * 3600
    wake: str = ""
    keep_awake: str = ""
    stops_at: str = ""
    shallow: bool | None = None
    workstation: str = ""
    workstations: dict[str, dict[str, Any]] = field(default_factory=dict)
    repos: dict[str, Repo] = field(default_factory=dict)

    def at(self, workstation: str) -> Settings:
        """Return these settings with that workstation's section laid over them."""
        return replace(self, **self.workstations.get(workstation, {}))

    def repo(self, root: str) -> Repo:
        """Return the settings of the repo at this full path."""
        return self.repos.get(root, Repo())

    def workstation_for(self, folder: Path) -> str | None:
        """Return the name of the default workstation for work in a folder, if there is one.

        That of the nearest repo around the folder counts first, and then the one at the top of the file.
        """
        named = (self.repo(str(parent)).workstation for parent in (folder, *folder.parents))
        return next(filter(None, named), self.workstation or None)

    def shallow_for(self, root: Path, git_folder: Path) -> bool | None:
        """Return whether a checkout's old commits follow later, or None if their size decides.

        The nearest repo around the checkout counts first, then that around its git folder, then the top of the file.
        """
        wishes = (self.repo(str(folder)).shallow for folder in (root, *root.parents, *git_folder.parents))
        return next((wish for wish in wishes if wish is not None), self.shallow)

    def allows_lid(self, *folders: Path) -> bool:
        """Return whether the lid may move work in these folders. The nearest section around each counts."""
        wishes = ((self.repo(str(each)).lid for each in (folder, *folder.parents)) for folder in folders)
        return all(next((wish for wish in each if wish is not None), True) for each in wishes)

    def misspelt(self, workstations: list[str], roots: list[str]) -> list[Notice]:
        """Warn of sections that do nothing, since they differ only by case from one of these workstations or repos."""
        sections = (
            ("[workstations.{}]", list(self.workstations), workstations),
            ('[repos."{}"]', list(self.repos), roots),
        )
        wrong = []
        for header, written, real_names in sections:
            for name in written:
                if name not in real_names:
                    alike = [real for real in real_names if real.casefold() == name.casefold()]
                    wrong += [f"{header.format(name)} should be {header.format(real)}" for real in alike]
        message = f"In {dirs.short(path())}, {some(wrong)}. As it is, it does nothing."
        return [Notice("settings_unused", message, "Correct its capitals.")] if wrong else []


def path() -> Path:
    """Return the path of the settings file."""
    return dirs.config() / "config.toml"


def load() -> Settings:
    """Read the settings. If the file has a mistake, raise an error that names its line."""
    try:
        text = path().read_text(encoding="utf-8-sig")
        values = tomllib.loads(text)
    except FileNotFoundError:
        return Settings()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise _mistake(f"line {line}: this is not UTF-8 text", "Save the file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        position = re.fullmatch(r"(.*) \(at (?:line (\d+).*|end of document)\)", str(error), re.S)
        where = f"line {position[2] or len(text.splitlines())}: {position[1]}" if position else str(error)
        raise _mistake(where, 'Correct that line. TOML wants text in straight quotes: key = "text".') from None
    _check(text, values, _TOP, "")
    for kind, allowed in (("workstations", _WORKSTATION), ("repos", _REPO)):
        for name, table in values.get(kind, {}).items():
            _check(text, table, allowed, name)
    values.pop("version", None)
    values["repos"] = dict(_repo(text, *item) for item in values.get("repos", {}).items())
    return Settings(**values)


def _repo(text: str, name: str, table: dict[str, Any]) -> tuple[str, Repo]:
    """Return the full path and the settings of one repo's section."""
    root = Path(os.path.expanduser(name))
    named = [*map(os.path.expanduser, table.get("paired", []))]
    if not root.is_absolute():
        raise _mistake(f"line {_line(text, name, '')}: {name!r} is not a full path", "Start it with / or ~/.")
    for other in named:
        if other.startswith("~"):
            raise _mistake(f"line {_line(text, 'paired', name)}: {other!r} is in no home folder", "Start it with ~/.")
    paired = [str((root / other).resolve()) for other in named]
    return str(root.resolve()), replace(Repo(**table), paired=paired)


def _check(text: str, table: dict[str, Any], allowed: dict[str, str], section: str) -> None:
    """Raise if the table has a key that is not allowed, or a value of the wrong kind."""
    for key, value in table.items():
        where = f"line {_line(text, key, section)}"
        if key not in allowed:
            raise _mistake(f"{where}: there is no setting {key!r} here", f"Use one of: {', '.join(allowed)}.")
        if not _fits(allowed[key], value):
            raise _mistake(f"{where}: {key} must be {allowed[key]}", "Correct that line.")
        if key == "multiplexer" and value not in MULTIPLEXERS:
            raise _mistake(f"{where}: there is no multiplexer {value!r}", f"Use one of: {', '.join(MULTIPLEXERS)}.")


def _fits(kind: str, value: Any) -> bool:
    """Return whether the value is of this kind."""
    if kind == _TEXT:
        return isinstance(value, str)
    if kind == _COUNT:
        return type(value) is int and 0 <= value <= 20
    if kind == _SWITCH:
        return isinstance(value, bool)
    if kind == _SECONDS:
        return type(value) in (int, float) and 0 < value < 1e6
    if kind in (_PATHS, _NAMES):
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    if kind == _TABLES:
        return isinstance(value, dict) and all(isinstance(item, dict) for item in value.values())
    return bool(value == VERSION)


def _line(text: str, key: str, section: str) -> int:
    """Return the number of the key's line, searching from its section's header on. tomllib keeps no positions."""
    lines = [line if not line.lstrip().startswith("#") else "" for line in text.split("\n")]

    def search(name: str, start: int) -> int:
        pattern = re.compile(rf"""(^|[\[.{{,])\s*["']?{re.escape(name)}["']?\s*[=.\]]""")
        return next((number for number in range(start, len(lines)) if pattern.search(lines[number])), start)

    return search(key, search(section, 0) if section else 0) + 1


def _mistake(what: str, hint: str) -> Failure:
    return Failure("bad_settings", f"{dirs.short(path())}, {what}.", hint)
