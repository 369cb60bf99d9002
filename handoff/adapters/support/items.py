"""Making items for the parts of a set-up that several agents keep alike: instructions, skills and plugins."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.core import secrets
from handoff.core.overlay import ADDED_FOLDER, FOLDER_STAYS, HOLDS_A_SECRET, Item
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
    """Return a file's text, with any undecodable bytes replaced."""
    return path.read_text(errors="replace")


def below(entry: Path, name: str) -> dict[str, Path | bytes]:
    """Return one file, or the files of a folder, by their names below `name`.

    The entry itself may be a link, but none is followed out of it.
    """
    if not entry.is_dir():
        return {name: entry} if entry.is_file() else {}
    found: dict[str, Path | bytes] = {}
    tops = [entry.resolve()]
    # stow and its kin link each file of a skill, and not its folder.
    real = (entry / "SKILL.md").resolve()
    if real.name == "SKILL.md":
        tops.append(real.parent)
    for folder, folders, names in os.walk(entry):
        folders[:] = sorted(set(folders) - {".git", "__pycache__", ".venv"})
        for path in (Path(folder, each) for each in sorted(names)):
            if path.is_file() and any(map(path.resolve().is_relative_to, tops)):
                found[f"{name}/{path.relative_to(entry)}"] = path
        if len(found) > _MOST_FILES:
            break
    return found


def from_path(kind: str, entry: Path, name: str) -> Item:
    """Return the item for one file or folder, which will lie at `name` in the overlay."""
    found = below(entry, name)
    label = entry.name if entry.is_dir() else entry.stem
    stays = f"it has more than {_MOST_FILES} files" if len(found) > _MOST_FILES else ""
    return Item(kind, label, dirs.short(entry), stays=stays, files=found, moves={str(entry): name})


def entries(kind: str, folders: Iterable[Path], into: str) -> list[Item]:
    """Return an item for each entry of these folders, to lie below `into` in the overlay.

    Of two with one name, the earlier folder's counts. Our own are left out, since the workstation has them.
    """
    found: dict[str, Path] = {}
    for folder in folders:
        for entry in sorted(folder.iterdir()) if folder.is_dir() else []:
            if not entry.name.startswith(".") and entry.stem not in _OUR_OWN and entry.exists():
                found.setdefault(entry.name, entry)
    return [from_path(kind, entry, f"{into}/{name}") for name, entry in found.items()]


def first_file(folder: Path, *names: str) -> list[Path]:
    """Return a list of the first of these files that the folder has, or an empty list."""
    return [folder / name for name in names if (folder / name).is_file()][:1]


def instructions(paths: Iterable[Path], name: str) -> list[Item]:
    """Return an item for each file of instructions. All go into the overlay's file `name`."""
    return [Item("instructions", dirs.short(path), dirs.short(path), files={name: path}) for path in paths]


def with_imports(paths: list[Path]) -> list[Path]:
    """List these files and those that they name after an @, which are loaded with them."""
    found = list(paths)
    for path in found:
        for name in re.findall(r"(?<!\S)@(\S+\.(?:md|txt))\b", re.sub(r"(?s)```.*?```|`.*?`", "", text_of(path))):
            imported = Path(os.path.normpath(path.parent / os.path.expanduser(name)))
            if imported.is_file() and imported not in found:
                found.append(imported)
    return found


def added_folder(folder: Path, roots: list[Path]) -> Item:
    """Return the item for a folder that was given with --add-dir. It stays unless it is in one of the `roots`."""
    item = Item(ADDED_FOLDER, dirs.short(folder), "--add-dir", arguments=["--add-dir", str(folder)])
    if not any(folder.is_relative_to(root) for root in roots):
        item.stays = FOLDER_STAYS
    return item


def above(cwd: Path) -> list[Path]:
    """List the folders above the checkout, from the top."""
    return list(reversed(checkout_of(cwd).parents))


def within(cwd: Path) -> list[Path]:
    """List the folders from the top of the checkout down to this one."""
    return [folder for folder in reversed((cwd, *cwd.parents)) if folder.is_relative_to(checkout_of(cwd))]


def in_checkout(cwd: Path, **patterns: tuple[str, ...]) -> Iterator[Item]:
    """Yield an item for each match in the checkout. Each keyword is a kind of item, with its patterns.

    They keep their place, and count only if git ignores them.
    """
    for folder in within(cwd):
        for kind, globs in patterns.items():
            for entry in (entry for pattern in globs for entry in sorted(folder.glob(pattern))):
                # For a session in the home folder, a project's places are those of the bridges too.
                if entry.stem in _OUR_OWN and folder == Path.home().resolve():
                    continue
                item = from_path(kind, entry, str(entry))
                item.label = str(entry.relative_to(checkout_of(cwd)))
                item.moves = {}
                yield item


def as_plugin(item: Item, blocking: str, provided: str) -> Item:
    """Judge a plugin's item by its code, and return it.

    It is a limit if it names an event that matches `blocking`. It stays if it needs a package that it does not bring
    and that does not match `provided`, since it could not load.
    """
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


def variable(name: str, source: str, shared: str = "") -> Item:
    """Return the item that names a variable which the agent's settings give to its tools."""
    return Item("env", name, source, stays="variables never travel", shared=shared)


def fingerprint(text: str) -> str:
    """Return a short hash of the text."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]


def secret_rule(effect: str, rule: str, source: str, shared: str = "") -> list[Item]:
    """Return a list with the item that stands for a rule which holds a secret. It is empty for any other rule."""
    if not secrets.in_command(rule):
        return []
    # The name must not help to guess the secret.
    label = f"{effect}-{fingerprint(rule)[:3]}"
    return [Item("rule", label, source, effect != "allow", HOLDS_A_SECRET, shared=shared, text=rule)]
