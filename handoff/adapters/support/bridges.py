"""Making the files in agents/ ready to install, and editing the agents' own settings with care."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.store import board
from handoff.system import build, dirs, files

_OWN_IMPORT = re.compile(r'^import .* from "(\.[^"]+)"\n', re.M)


def _our_folders() -> dict[str, str]:
    return {name: value for name, value in dirs.variables().items() if name != "HOME"}


@functools.cache
def version() -> str:
    sources = [path.read_bytes() for path in sorted(build.AGENTS.rglob("*.js"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def script(entry: str) -> str:
    """A JavaScript bridge and what it imports from us, as one file."""
    parts: dict[Path, str] = {}

    def include(path: Path) -> None:
        text = path.read_text()
        for name in _OWN_IMPORT.findall(text):
            include((path.parent / name).resolve())
        parts.setdefault(path, re.sub(r"^export \{.*\}\n", "", _OWN_IMPORT.sub("", text), flags=re.M))

    include(build.AGENTS / entry)
    setup = {"board": board.root(), "command": build.role_command("hook"), "environment": _our_folders()}
    filled = f"const SETUP = {json.dumps(setup | {'bridge': version()})}"
    return "// Written by `handoff install`.\n" + "\n".join(parts.values()).replace("const SETUP = {}", filled)


def hook_script() -> Path:
    """Its path never changes, so an upgrade needs no edit to an agent's settings."""
    return dirs.data() / "hook.sh"


def install_hook_script() -> bool:
    words = {
        "ENVIRONMENT": " ".join(f"{name}={shlex.quote(value)}" for name, value in _our_folders().items()),
        "COMMAND": shlex.join(build.role_command("hook")),
        "BOARD": shlex.quote(board.root()),
    }
    text = re.sub(r"@([A-Z]+)@", lambda word: words[word[1]], (build.AGENTS / "shared/hook.sh").read_text())
    changed = files.write(hook_script(), text, 0o700)
    if not os.access(hook_script(), os.X_OK):
        hook_script().chmod(0o700)
        if not os.access(hook_script(), os.X_OK):
            message = f"{hook_script()} is on a disk that runs no programs, so no session could be fenced."
            raise Failure("bridge_missing", message, "Set XDG_DATA_HOME to another disk, and run `handoff install`.")
        return True
    return changed


def hook_script_fault() -> str:
    return _fault([str(hook_script())])


def script_fault(path: Path) -> str:
    setup = re.search(r"^const SETUP = (\{.+\})$", path.read_text(), re.M)
    return _fault(json.loads(setup[1])["command"]) if setup else f"{path} is damaged"


def _fault(command: list[str]) -> str:
    try:
        answer = subprocess.run([*command, "query"], input=b'{"ask": "ping"}', capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} cannot run: {error}"
    return "" if answer.strip() == b'"pong"' else f"{command[0]} does not reach handoff"


def hook_command(agent: str) -> str:
    return shlex.join([str(hook_script()), agent])


def place(path: Path, text: str) -> bool:
    """Write a file that is ours alone. Something else of that name is backed up first."""
    if path.exists() and b"handoff" not in path.read_bytes():
        _back_up(path)
    return files.write(path, text)


def take_out(path: Path, *folders: Path) -> None:
    """Remove our file, and those of the folders that are empty without it."""
    path.unlink(missing_ok=True)
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def place_skill(path: Path, source: str) -> bool:
    """A skill of the user's own with our name stays: the hook answers the command anyway."""
    return (not path.exists() or _is_our_skill(path)) and files.write(path, (build.AGENTS / source).read_text())


def take_out_skill(path: Path) -> None:
    if path.exists() and _is_our_skill(path):
        take_out(path, path.parent, path.parent.parent)


def _is_our_skill(path: Path) -> bool:
    return b"description: Move this session to the user's workstation" in path.read_bytes()


def read_settings(path: Path) -> str:
    try:
        return path.read_bytes().decode() if path.exists() else ""
    except UnicodeDecodeError as error:
        raise unreadable(path, error) from None


def rewrite(path: Path, text: str) -> bool:
    """Change a file of the user's: through its link if it is one, keeping its mode, after a backup."""
    if text == read_settings(path):
        return False
    mode = 0o600
    if path.exists():
        _back_up(path)
        mode = path.stat().st_mode & 0o777
    if text or path.is_symlink():
        files.write(path.resolve(), text, mode)
    else:
        path.unlink()
    return True


def _back_up(path: Path) -> None:
    content = path.read_bytes()
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{hashlib.sha256(content).hexdigest()[:6]}-{path.name}"
    with files.replacing(dirs.state() / "backups" / name) as backup:
        backup.write(content)


def unreadable(path: Path, error: Exception) -> Failure:
    return Failure(
        "bad_agent_settings", f"{path} cannot be read: {error}.", "Correct it, then run `handoff install` again."
    )
