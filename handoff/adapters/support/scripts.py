"""A user's command hooks: which can block, which scripts they run, and which programs those need. Nothing is run."""

from __future__ import annotations

import json
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.adapters.support import items
from handoff.adapters.support.folders import checkout_of
from handoff.core import secrets
from handoff.core.overlay import HOLDS_A_SECRET, Item
from handoff.system import dirs

_NEVER_BLOCK = {
    *("SessionStart", "SessionEnd", "Setup", "Notification", "SubagentStart", "StopFailure", "PostCompact"),
    *("PostToolUse", "PostToolUseFailure", "InstructionsLoaded", "CwdChanged", "FileChanged", "MessageDisplay"),
}
_NOTIFIES = re.compile(r"\b(osascript|afplay|terminal-notifier|notify-send|paplay|aplay)\b|^say ")
_DECIDES = re.compile(r"exit\W{1,2}2|decision|continue", re.I)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|bun|deno|ruby|perl|uv|npx|tsx|env|exec|source|\.")
_COMMAND_START = re.compile(
    r"(?m)(?:^|[|;&`]|\$\(|\b(?:if|then|else|do|exec) +!?)[ \t]*(/?[A-Za-z][\w./+-]*)(?=[ \t]|$)"
)
_SHELL_WORDS = {"cd", "command", "type", "read", "test", "time", "wait", "alias", "hash", "umask", "getopts", "jobs"}
_LARGEST_SCRIPT = 1_000_000


def handlers(settings: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any], dict[str, Any]]]:
    """Event, position, group and handler of each hook but ours."""
    for event, groups in settings.get("hooks", {}).items():
        for at, group in enumerate(groups if isinstance(groups, list) else []):
            for number, handler in enumerate(group.get("hooks", []) if isinstance(group, dict) else []):
                if isinstance(handler, dict) and "handoff/hook.sh" not in str(handler.get("command")):
                    yield event, f"{at}:{number}", group, handler


def can_block(event: str) -> bool:
    return event not in _NEVER_BLOCK


def hook(event: str, group: dict[str, Any], handler: dict[str, Any], source: str, cwd: Path) -> Item:
    command = " ".join([str(handler.get("command", "")), *map(shlex.quote, map(str, handler.get("args", [])))])
    said = json.dumps(handler)
    item = Item("hook", f"{event}-{items.fingerprint(said)[:4]}", source, can_block(event) and not handler.get("async"))
    item.settings = {"hooks": {event: [group | {"hooks": [handler]}]}}
    if secrets.in_command(said):
        item.stays = HOLDS_A_SECRET
    elif re.search(r"//(localhost|127\.0\.0\.1)\b", str(handler.get("url"))):
        item.stays = "it asks a service on the laptop"
    scripts = add_command(item, command, cwd)
    item.label = f"{event}-{scripts[0].name}" if scripts else item.label
    text = "\n".join([command, *map(items.text_of, scripts)])
    if _NOTIFIES.search(text) and not _DECIDES.search(text):
        item.limit, item.stays = False, "it notifies the laptop's desktop"
    return item


def add_command(item: Item, command: str, cwd: Path) -> list[Path]:
    """Give the item the scripts that the command runs and what they need. A file that it only names is never taken."""
    top, scripts = checkout_of(cwd), []
    spelt = re.sub(r"\$\{?\w*PROJECT_DIR\}?|\$\(git rev-parse --show-toplevel\)", "\1", command)
    words: list[str] = []
    with suppress(ValueError):
        lexer = shlex.shlex(spelt, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
    runs, before = True, ""
    for word in words:
        path = cwd / re.sub(r"^(~|\$\{?HOME\}?)(?=/)", lambda _: str(Path.home()), word.replace("\1", str(top)))
        is_file = len(word) < 255 and path.is_file()
        if runs and is_file and _is_script(path, top):
            scripts.append(path)
        elif is_file and not path.is_relative_to(top) and ">" not in before:
            item.needs.append(dirs.short(path))
        runs = word in ("|", "||", "&&", ";", "(") or (runs and not is_file and _leads_on(word))
        before = word
    item.needs += _programs(command)
    for script in scripts:
        add_script(item, script, top, command)
    item.needs = [need for need in dict.fromkeys(item.needs) if str(Path(need).expanduser()) not in item.moves]
    return scripts


def _leads_on(word: str) -> bool:
    return bool(_INTERPRETER.fullmatch(Path(word).name) or re.match(r"-|\w+=|run$", word))


def _is_script(path: Path, top: Path) -> bool:
    if path.stat().st_size > _LARGEST_SCRIPT or not (path.is_relative_to(Path.home()) or path.is_relative_to(top)):
        return False
    return b"\0" not in path.read_bytes()


def add_script(item: Item, script: Path, top: Path, command: str = "") -> None:
    """With what it names of its own folder, unless that is a home, where the sign-ins are."""
    name = str(script) if script.is_relative_to(top) else f"scripts{script}"
    if name in item.files:
        return
    text, folder = items.text_of(script), script.parent
    item.files[name] = script
    item.needs += needs_of(script)
    is_home = folder in (Path.home(), top) or (folder.parent == Path.home() and folder.name.startswith("."))
    if not script.is_relative_to(top):
        item.moves[str(script)] = name
    named = set(re.findall(r"[\w-]+(?:\.\w+)*", f"{command} {text}"))
    named |= {f"{word.partition('.')[0]}{script.suffix}" for word in named}
    for entry in (entry for entry in sorted(folder.iterdir()) if entry.name in named and entry != script):
        if entry.is_file() and (not is_home or entry.suffix == script.suffix) and _is_script(entry, top):
            if entry.resolve().parent == script.resolve().parent or entry.suffix == script.suffix:
                add_script(item, entry, top)
        elif entry.is_dir() and not is_home:
            beside = f"{name.rpartition('/')[0]}/{entry.name}"
            item.files |= items.below(entry, beside)
            item.moves |= {} if script.is_relative_to(top) else {str(entry): beside}


def needs_of(script: Path) -> list[str]:
    first, _, rest = items.text_of(script).partition("\n")
    words = [word for word in first[2:].split() if not word.startswith("-")] if first.startswith("#!") else []
    interpreter = words[1:2] if words and words[0].endswith("/env") else words[:1]
    is_shell = "".join(interpreter).endswith("sh") if interpreter else script.suffix in (".sh", "")
    return interpreter + (_programs(f"{first}\n{rest}") if is_shell else [])


def _programs(text: str) -> list[str]:
    """Those that this machine has, that stand where a command does, and that the text does not first look for."""
    code = re.sub(r"""(?m)^\s*#.*|'[^']*'|"[^"$`]*\"""", "''", text)
    found = set(_COMMAND_START.findall(code)) - _SHELL_WORDS
    optional = set(re.findall(r"(?:command -v|which|type|hash) +([\w.-]+)", text))
    return sorted(word for word in found - optional if shutil.which(word) and (word[0] == "/" or "/" not in word))
