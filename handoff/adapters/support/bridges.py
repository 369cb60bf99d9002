"""Installing the files in agents/ into an agent's folders, and editing the agent's own settings with care."""

from __future__ import annotations

import errno
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from handoff.adapters.support import sharing
from handoff.core.errors import Failure
from handoff.store import board
from handoff.system import build, dirs, files

_OWN_IMPORT = re.compile(r'^import .* from "(\.[^"]+)"\n', re.M)
_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


class ReadOnly(Failure):
    """Files of the agent's cannot be written, as when Nix generates them."""

    def __init__(self, additions: dict[str, str]) -> None:
        """Take, by file, what the user must add to it."""
        message = f"{' and '.join(additions)} {'is' if len(additions) == 1 else 'are'} read-only."
        hint = "Add what `handoff install` prints, where you generate your settings."
        super().__init__("settings_read_only", message, hint)
        self.additions = additions


def _our_folders() -> dict[str, str]:
    return {name: value for name, value in dirs.variables().items() if name != "HOME"}


@functools.cache
def version() -> str:
    """Return a hash of the JavaScript bridges, by which a process that has an older one is recognised."""
    sources = [path.read_bytes() for path in sorted(build.AGENTS.rglob("*.js"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def script(entry: str) -> str:
    """Return a JavaScript bridge and what it imports from us, as the text of one file."""
    parts: dict[Path, str] = {}

    def include(path: Path) -> None:
        text = path.read_text()
        for name in _OWN_IMPORT.findall(text):
            include((path.parent / name).resolve())
        parts.setdefault(path, re.sub(r"^export \{.*\}\n", "", _OWN_IMPORT.sub("", text), flags=re.M))

    include(build.AGENTS / entry)
    filled = f"const SETUP = {json.dumps({'bridge': version()})}"
    return "// Written by `handoff install`.\n" + "\n".join(parts.values()).replace("const SETUP = {}", filled)


def hook_script() -> Path:
    """Return the script through which every bridge calls handoff. It alone knows this machine's folders."""
    return dirs.data() / "hook.sh"


def _links() -> dict[Path, tuple[Path, Path]]:
    """Return the links by which a bridge finds what XDG variables have moved, each with its target and usual place."""
    script = Path.home() / ".local/share/handoff/hook.sh"
    state = Path.home() / ".local/state/handoff"
    return {script: (hook_script(), script), state / "board-moved": (Path(board.root()), state / "board")}


def install_hook_script() -> bool:
    """Write the hook script and the links to it and to the board. Return whether the script changed."""
    words = {
        "ENVIRONMENT": " ".join(f"{name}={shlex.quote(value)}" for name, value in _our_folders().items()),
        "COMMAND": shlex.join(build.role_command("hook")),
        "BOARD": shlex.quote(board.root()),
    }
    text = re.sub(r"@([A-Z]+)@", lambda word: words[word[1]], (build.AGENTS / "shared/hook.sh").read_text())
    changed = files.write(hook_script(), text, 0o700)
    dirs.private(Path(board.root()))
    for link, (target, usual) in _links().items():
        # If the home folder is read-only, a bridge still follows the XDG variables of its agent.
        with suppress(OSError):
            if usual.parent.resolve() == target.parent.resolve():
                if link != usual:
                    link.unlink(missing_ok=True)
            elif not link.is_symlink() or link.readlink() != target:
                draft = dirs.private(link.parent) / f".{os.urandom(6).hex()}.draft"
                draft.symlink_to(target)
                draft.replace(link)
    if not os.access(hook_script(), os.X_OK):
        hook_script().chmod(0o700)
        if not os.access(hook_script(), os.X_OK):
            message = f"{hook_script()} is on a disk that runs no programs, so no session could be fenced."
            raise Failure("bridge_missing", message, "Set XDG_DATA_HOME to another disk, and run `handoff install`.")
        return True
    return changed


def upgrade_hook_script() -> None:
    """Replace the script of an earlier build, whose code may still be installed and cannot take part in a trial."""
    text = hook_script().read_text(errors="replace") if hook_script().is_file() else ""
    if "usage: hook.sh AGENT" in text and "usage: hook.sh query" not in text:
        install_hook_script()


def remove_hook_script() -> None:
    """Delete the hook script, and the links to it and to the board."""
    for path in (hook_script(), *_links()):
        path.unlink(missing_ok=True)


def hook_script_fault() -> str:
    """Return why the hook script does not reach handoff, or nothing if it does."""
    command = [str(hook_script()), "query"]
    try:
        answer = subprocess.run(command, input=b'{"ask": "ping"}', capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} cannot run: {error}"
    return "" if answer.strip() == b'"pong"' else f"{command[0]} does not reach handoff"


def install_all(*steps: Callable[[], bool]) -> bool:
    """Install the hook script, then run every step. Return whether anything changed.

    A read-only file stops no later step, and all such files are reported together.
    """
    changed = install_hook_script()
    additions: dict[str, str] = {}
    for step in steps:
        try:
            changed |= step()
        except ReadOnly as failure:
            additions |= failure.additions
    if additions:
        raise ReadOnly(additions)
    return changed


def is_read_only(path: Path) -> bool:
    """Return whether the file may not be changed. Its mode counts even for root, who could ignore it."""
    target = path.resolve()
    if target.exists() and not target.stat().st_mode & 0o200:
        return True
    folder = next(folder for folder in target.parents if folder.exists())
    return not (folder.stat().st_mode & 0o222 and os.access(folder, os.W_OK))


def _write(path: Path, text: str, addition: str, mode: int = 0o600) -> bool:
    """Write the file, through its link if it is one. `addition` is what the user must add if that cannot be done."""
    if path.is_file() and path.read_bytes() == text.encode():
        return False
    try:
        if not is_read_only(path):
            return files.write(path.resolve(), text, mode)
    except OSError as error:
        if error.errno not in _NOT_WRITABLE:
            raise
    raise ReadOnly({str(path): addition})


def place(path: Path, text: str) -> bool:
    """Write a file that is ours alone. Something else of that name is backed up first."""
    if path.exists() and b"handoff" not in path.read_bytes():
        _back_up(path)
    try:
        return _write(path, text, text)
    except ReadOnly:
        if len(text) < 1000:
            raise
        # It is too long to copy from a screen.
        copy = dirs.data() / "to-copy" / str(path).lstrip("/")
        files.write(copy, text)
        raise ReadOnly({str(path): f"the whole of {copy}"}) from None


def place_bridge(path: Path, text: str) -> bool:
    """Write the file of ours that holds an agent's fence."""
    if not is_read_only(path):
        sharing.note_install(path)
    return place(path, text)


def take_out(path: Path, *folders: Path) -> None:
    """Remove our file, and those of the folders that are empty without it."""
    if path.exists() and is_read_only(path):
        raise ReadOnly({str(path): ""})
    path.unlink(missing_ok=True)
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def place_skill(path: Path, source: str) -> bool:
    """Install our skill, and return whether it changed.

    A skill of the user's own with our name stays: the hook answers the command anyway.
    """
    return (not path.exists() or _is_our_skill(path)) and place(path, (build.AGENTS / source).read_text())


def take_out_skill(path: Path) -> None:
    """Remove our skill, and never one of the user's own with its name."""
    if path.exists() and _is_our_skill(path):
        take_out(path, path.parent, path.parent.parent)


def _is_our_skill(path: Path) -> bool:
    return b"description: Move this session to the user's workstation" in path.read_bytes()


def read_settings(path: Path) -> str:
    """Return the text of a settings file, or nothing if there is no such file."""
    try:
        return path.read_bytes().decode() if path.exists() else ""
    except UnicodeDecodeError as error:
        raise unreadable(path, error) from None


def rewrite(path: Path, text: str, addition: str = "") -> bool:
    """Change a file of the user's: through its link if it is one, keeping its mode, after a backup.

    `addition` is what the user must add to it if it is read-only.
    """
    if text == read_settings(path):
        return False
    if is_read_only(path):
        raise ReadOnly({str(path): addition})
    mode = 0o600
    if path.exists():
        _back_up(path)
        mode = path.stat().st_mode & 0o777
    if text or path.is_symlink():
        _write(path, text, addition, mode)
    else:
        path.unlink()
    return True


def _back_up(path: Path) -> None:
    content = path.read_bytes()
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{hashlib.sha256(content).hexdigest()[:6]}-{path.name}"
    with files.replacing(dirs.state() / "backups" / name) as backup:
        backup.write(content)


def unreadable(path: Path, error: Exception) -> Failure:
    """Return the failure for a settings file that cannot be parsed."""
    return Failure(
        "bad_agent_settings", f"{path} cannot be read: {error}.", "Correct it, then run `handoff install` again."
    )
