"""Items of a set-up that several agents keep alike: instructions, folders of skills, and plugins."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.core import secrets
from handoff.core.overlay import HOLDS_A_SECRET, MCP_SERVER, Item
from handoff.system import dirs

_MOST_FILES = 5000
_OUR_OWN = ("handoff", "handoff-tui", "handoff-omp", "handoff-fence")
_IMPORT = re.compile(
    r"""(?m)(?:^import\s|^(?:import|export|\})(?! type)[^"'\n=(]*from\s|\brequire\()\s*["']([^"'\n]+)"""
)
_NODE = re.compile(
    r"(node|bun)(:.*)?|(assert|async_hooks|buffer|child_process|crypto|dgram|dns|events|fs|http[s2]?|module|net|os|path"
    r"|perf_hooks|process|querystring|readline|stream|string_decoder|timers|tls|tty|url|util|vm|worker_threads|zlib)(/.*)?"
)


def text_of(path: Path) -> str:
    return path.read_text(errors="replace")


def below(entry: Path, name: str) -> dict[str, Path | bytes]:
    """The files of a folder, or one file. The entry itself may be a link, but none is followed out of it."""
    if not entry.is_dir():
        return {name: entry} if entry.is_file() else {}
    found: dict[str, Path | bytes] = {}
    tops = [entry.resolve()]
    # stow and its kin link each file of a skill, and not its folder.
    if (real := (entry / "SKILL.md").resolve()).name == "SKILL.md":
        tops.append(real.parent)
    for folder, folders, names in os.walk(entry):
        folders[:] = sorted(set(folders) - {".git", "__pycache__", ".venv"})
        for path in (Path(folder, each) for each in sorted(names)):
            if path.is_file() and any(map(path.resolve().is_relative_to, tops)):
                found[f"{name}/{path.relative_to(entry)}"] = path
        if len(found) > _MOST_FILES:
            break
    return found


def of_entry(kind: str, entry: Path, name: str) -> Item:
    found, label = below(entry, name), entry.name if entry.is_dir() else entry.stem
    stays = f"it has more than {_MOST_FILES} files" if len(found) > _MOST_FILES else ""
    return Item(kind, label, dirs.short(entry), stays=stays, files=found, moves={str(entry): name})


def entries(kind: str, folders: Iterable[Path], into: str) -> list[Item]:
    """One for each entry. Of two with one name, the earlier folder's counts. Our own are there already."""
    found: dict[str, Path] = {}
    for folder in folders:
        for entry in sorted(folder.iterdir()) if folder.is_dir() else []:
            if not entry.name.startswith(".") and entry.stem not in _OUR_OWN and entry.exists():
                found.setdefault(entry.name, entry)
    return [of_entry(kind, entry, f"{into}/{name}") for name, entry in found.items()]


def first_file(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()][:1]


def instructions(paths: Iterable[Path], name: str) -> list[Item]:
    return [Item("instructions", dirs.short(path), dirs.short(path), files={name: path}) for path in paths]


def with_imports(paths: list[Path]) -> list[Path]:
    """And the files that they name after an @, which are loaded with them."""
    found = list(paths)
    for path in found:
        for name in re.findall(r"(?<!\S)@(\S+\.(?:md|txt))\b", re.sub(r"(?s)```.*?```|`.*?`", "", text_of(path))):
            imported = Path(os.path.normpath(path.parent / os.path.expanduser(name)))
            found += [imported] if imported.is_file() and imported not in found else []
    return found


def added_folder(folder: Path, roots: list[Path]) -> Item:
    item = Item("folder", dirs.short(folder), "--add-dir", arguments=["--add-dir", str(folder)])
    if not any(folder.is_relative_to(root) for root in roots):
        item.stays = "it is outside the session's repos; a repo that is `paired` in the settings travels"
    return item


def above(cwd: Path) -> list[Path]:
    """The folders above the checkout, from the top."""
    return list(reversed(checkout_of(cwd).parents))


def within(cwd: Path) -> list[Path]:
    """The folders from the top of the checkout down."""
    return [folder for folder in reversed((cwd, *cwd.parents)) if folder.is_relative_to(checkout_of(cwd))]


def in_checkout(cwd: Path, **patterns: tuple[str, ...]) -> Iterator[Item]:
    """By kind. They keep their place, and count only if git ignores them."""
    for folder in within(cwd):
        for kind, entry in ((k, e) for k, each in patterns.items() for p in each for e in sorted(folder.glob(p))):
            item = of_entry(kind, entry, str(entry))
            item.label, item.moves = str(entry.relative_to(checkout_of(cwd))), {}
            yield item


def as_plugin(item: Item, blocking: str, provided: str) -> Item:
    """A limit if it names an event that can block. It cannot load without a package that the agent does not provide."""
    own = [path for name, path in item.files.items() if isinstance(path, Path) and "/node_modules/" not in name]
    texts = [text_of(path) for path in own if path.suffix in (".js", ".ts", ".mjs", ".cjs")]
    item.limit = any(re.search(blocking, text) for text in texts)
    for package in (package for text in texts for package in _IMPORT.findall(text)):
        brought = any(f"/node_modules/{'/'.join(package.split('/')[:2])}" in name for name in item.files)
        if package.startswith("../") and len(item.files) == 1 and item.moves:
            item.stays = item.stays or f"it needs {package}, outside its folder"
        elif not (package.startswith(".") or _NODE.fullmatch(package) or re.match(provided, package) or brought):
            item.stays = item.stays or f"it needs the package {package}"
    return item


def mcp_servers(names: Iterable[str], source: Path) -> list[Item]:
    return [
        Item(MCP_SERVER, name, dirs.short(source), stays="the workstation has no server of that name") for name in names
    ]


def variable(name: str, source: str, shared: str = "") -> Item:
    """Return the item that names a variable which the agent's settings give to its tools."""
    return Item("env", name, source, stays="variables never travel", shared=shared)


def fingerprint(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]


def secret_rule(effect: str, rule: str, source: str, shared: str = "") -> list[Item]:
    """The item that stands for the rule, if it must stay."""
    if not secrets.in_command(rule):
        return []
    # The name must not help to guess the secret.
    label = f"{effect}-{fingerprint(rule)[:3]}"
    return [Item("rule", label, source, effect != "allow", HOLDS_A_SECRET, shared=shared, text=rule)]
