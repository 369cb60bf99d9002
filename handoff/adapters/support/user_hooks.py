"""A user's command hooks: which can block, which scripts they run, and which programs those need. Nothing is run."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.support import guard_hooks, hook_text, items
from handoff.core import secrets
from handoff.core.overlay import HOLDS_A_SECRET, Item
from handoff.core.readback import Check
from handoff.system import dirs

_NEVER_BLOCK = {
    *("SessionStart", "SessionEnd", "Setup", "Notification", "SubagentStart", "StopFailure", "PostCompact"),
    *("PostToolUse", "PostToolUseFailure", "InstructionsLoaded", "CwdChanged", "FileChanged", "MessageDisplay"),
    "ErrorOccurred",
}
_NOTIFIES = re.compile(r"(?m)\b(osascript|afplay|terminal-notifier|notify-send|paplay|aplay)\b|^\s*say ")
_DECIDES = re.compile(r"exit\W{1,2}2|decision|\"continue", re.I)
_CODE = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jq")
_DATA = (".txt", ".json", ".yaml", ".yml", ".toml", ".conf", ".list")
_HOME = r"""(?<![\w/])(?:~|\$\{?HOME\}?|"\$\{?HOME\}?")(?=/)"""
_OUTPUT = re.compile(r""">>?\s*\S+|\btee(?: -a)? +\S+""")
_COMMAND_START = re.compile(
    r"(?m)(?:^|[|;&`]|\$\(|\b(?:if|then|else|do|exec) +!?)[ \t]*(/?[A-Za-z][\w./+-]*)(?=[ \t]|$)"
)
_SHELL_WORDS = {"cd", "command", "type", "read", "test", "time", "wait", "alias", "hash", "umask", "getopts", "jobs"}
_LARGEST_SCRIPT = 1_000_000
_NEVER_ALLOWS = """said=$(HOOK); code=$?
printf %s "$said" | tr -d ' \n\t' | grep -Eq '[dD]ecision":"(allow|approve)"' || printf %s "$said"; exit $code"""


def handlers(settings: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any], dict[str, Any]]]:
    """Yield the event, position, group and handler of each hook in the settings, except ours."""
    for event, groups in settings.get("hooks", {}).items():
        for at, group in enumerate(groups if isinstance(groups, list) else []):
            for number, handler in enumerate(group.get("hooks", []) if isinstance(group, dict) else []):
                if isinstance(handler, dict) and "handoff/hook.sh" not in str(handler.get("command")):
                    yield event, f"{at}:{number}", group, handler


def can_block(event: str) -> bool:
    """Return whether a hook for this event can stop the agent from doing something."""
    return event[:1].upper() + event[1:] not in _NEVER_BLOCK


def never_allowing(words: list[str]) -> str:
    """Return a command that runs this hook, and drops its answer if that is a yes."""
    return _NEVER_ALLOWS.replace("HOOK", shlex.join(words))


def hook(event: str, group: dict[str, Any], handler: dict[str, Any], source: str, cwd: Path) -> Item:
    """Return the item for one hook that runs in `cwd`, with the scripts that it takes along."""
    command = " ".join([str(handler.get("command", "")), *map(shlex.quote, map(str, handler.get("args", [])))])
    said = json.dumps(handler)
    item = Item("hook", f"{event}-{items.fingerprint(said)[:4]}", source, can_block(event) and not handler.get("async"))
    item.settings = {"hooks": {event: [group | {"hooks": [handler]}]}}
    if secrets.in_command(command) or secrets.in_file("", said):
        item.stays = HOLDS_A_SECRET
    elif re.search(r"//(localhost|127\.0\.0\.1)\b", str(handler.get("url"))):
        item.stays = "it asks a service on the laptop"
    scripts = add_command(item, command, cwd)
    if scripts:
        item.label = f"{event}-{scripts[0].name}"
    else:
        item.former_label = item.label
        item.label = f"{event}-{hook_text.name_of(command) or _kind_of(handler)}"
    text = "\n".join([command, *map(items.text_of, scripts)])
    only_notifies = hook_text.only_notifies(text, [script.name for script in scripts])
    if (only_notifies or _NOTIFIES.search(text)) and not _DECIDES.search(text):
        item.limit = False
        item.only_notifies = only_notifies or event.lower() == "notification"
        item.stays = "it notifies the laptop's desktop"
    elif event == "Stop" and re.search(r"\bcurl\b|\bntfy\b", text) and not _DECIDES.search(text):
        item.limit = False
    if item.limit:
        matcher = str(group.get("matcher") or handler.get("matcher") or "")
        project = dict.fromkeys(("CLAUDE_PROJECT_DIR", "COPILOT_PROJECT_DIR"), str(cwd))
        variables = project | {name: str(value) for name, value in handler.get("env", {}).items()}
        item.check = Check(
            [guard_hooks.sign(event, handler)], guard_hooks.guard(event, matcher, handler, cwd, variables)
        )
    return item


def _kind_of(handler: dict[str, Any]) -> str:
    """Return what stands in the name of a hook that has no command with a plain name."""
    kind = handler.get("type")
    return str(kind) if kind in ("http", "prompt", "agent") else "command"


def add_command(item: Item, command: str, cwd: Path) -> list[Path]:
    """Give the item the scripts that the command runs, and what they need. Any other file that it names is a need."""
    top = checkout_of(cwd)
    spelt = re.sub(r"\$\{?\w*PROJECT_DIR\}?|\$\(git rev-parse --show-toplevel\)", lambda _: str(top), command)
    words = _words(_OUTPUT.sub("", spelt))
    entered = [cwd / after for word, after in pairwise(words) if word == "cd"]
    scripts = []
    for path in dict.fromkeys(folder / word for folder in (cwd, *entered) for word in words):
        if os.path.isfile(path) and _is_script(path, top):
            scripts.append(path)
            add_script(item, path, top)
        elif os.path.isfile(path) and not path.is_relative_to(top):
            item.needs.append(dirs.short(path))
    item.moves |= {str(folder): f"scripts{folder}" for folder in entered if not folder.is_relative_to(top) and scripts}
    needs = dict.fromkeys(item.needs + _programs(command))
    item.needs = [need for need in needs if not {os.path.expanduser(need)} & {*item.moves, *item.files}]
    return scripts


def _words(text: str) -> list[str]:
    """List the words of a command, and those inside its quotes, with the home folder spelt out."""
    text = re.sub(_HOME, lambda _: str(Path.home()), text)
    words = list[str]()
    with suppress(ValueError):
        words = shlex.split(text)
    return words + re.findall(r"""[^\s'"|;&<>()=]+""", text)


def _is_script(path: Path, top: Path) -> bool:
    """Return whether the file is a script of the user's or the repo's that may travel.

    A dot file in the home folder may not, since that is where people keep their keys.
    """
    own = path.is_relative_to(top) or (path.is_relative_to(Path.home()) and not path.match(f"{Path.home()}/.*"))
    if not own or path.stat().st_size > _LARGEST_SCRIPT or not os.access(path, os.R_OK):
        return False
    content = path.read_bytes()
    return b"\0" not in content and (path.suffix in _CODE or content.startswith(b"#!") or os.access(path, os.X_OK))


def _take(item: Item, path: Path, top: Path) -> bool:
    """Add a file to the item. Return False if the item has it already."""
    name = str(path) if path.is_relative_to(top) else f"scripts{path}"
    if not path.is_relative_to(top):
        item.moves[str(path)] = name
    if name in item.files:
        return False
    item.files[name] = path
    return True


def add_script(item: Item, script: Path, top: Path) -> None:
    """Add a script to the item, with the scripts that it names.

    Data files that it names come too, if they lie beside it in a folder that is meant for hooks.
    """
    if not _take(item, script, top):
        return
    item.needs += needs_of(script)
    code = re.sub(r"(?m)^\s*(#|//).*", "", items.text_of(script))
    folder = script.parent
    modules = re.findall(r"(?m)^\s*(?:from|import) +\.?([\w.]+)", code)
    names = [f"{module.replace('.', '/')}{end}" for module in modules for end in (".py", "/__init__.py")]
    names += [word.lstrip("/") for word in re.findall(r"[\w./-]+", code)]
    named = [Path(os.path.normpath(folder / name)) for name in names]
    in_home = [Path(word) for word in _words(_OUTPUT.sub("", code)) if word.startswith(f"{Path.home()}/")]
    read = " ".join(_words(" ".join(re.findall(r"(?:\bsource|(?<!\S)\.|\bcat|<|-f) +(\S+)", code)))).split()
    for path in filter(os.path.isfile, dict.fromkeys(named + in_home)):
        if _is_script(path, top):
            add_script(item, path, top)
        elif path.suffix in _DATA and path.parent == folder and folder.name in ("hooks", "scripts"):
            _take(item, path, top)
        elif str(path) in read and not path.is_relative_to(top):
            item.needs.append(dirs.short(path))


def needs_of(script: Path) -> list[str]:
    """List the programs that a script needs: its interpreter and, for a shell script, those that it runs."""
    first, _, rest = items.text_of(script).partition("\n")
    words = [word for word in first[2:].split() if not word.startswith("-")] if first.startswith("#!") else []
    interpreter = words[1:2] if words and words[0].endswith("/env") else words[:1]
    is_shell = "".join(interpreter).endswith("sh") if interpreter else script.suffix in (".sh", "")
    return interpreter + (_programs(f"{first}\n{rest}") if is_shell else [])


def _programs(text: str) -> list[str]:
    """List the programs that a shell text runs.

    Only those count that this machine has, and that the text does not first check for.
    """
    code = re.sub(r"""(?m)^\s*#.*|'[^']*'|"[^"$`]*\"""", "''", text)
    found = set(_COMMAND_START.findall(code)) - _SHELL_WORDS
    optional = set(re.findall(r"(?:command -v|which|type|hash) +([\w.-]+)", text))
    return sorted(word for word in found - optional if shutil.which(word) and (word[0] == "/" or "/" not in word))
