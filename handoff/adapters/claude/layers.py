"""The settings that are in force for one session, from its files and its command line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support import arguments, hook_settings
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.folders import checkout_of
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.system import dirs, processes

_RULE_FLAGS = {"--allowedTools": "allow", "--allowed-tools": "allow"}
_RULE_FLAGS |= {"--disallowedTools": "deny", "--disallowed-tools": "deny"}
_FLAGS: dict[str, int | None] = {
    **dict.fromkeys((*_RULE_FLAGS, "--tools", "--add-dir", "--mcp-config")),
    **dict.fromkeys(("--settings", "--setting-sources", "--agent", "--agents", "--plugin-dir", "--plugin-url"), 1),
    **{f"--{how}system-prompt{file}": 1 for how in ("", "append-") for file in ("", "-file")},
    **dict.fromkeys(("--restricted", "--strict-mcp-config", "--disable-slash-commands"), 0),
}
_PATH_RULE = re.compile(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\(((?:~?/).*)\)", re.S)


class Layer(NamedTuple):
    source: str
    settings: dict[str, Any]
    # Where a rule's path starts if it has one slash in front.
    anchor: Path
    # Its file, if that is one which a project shares.
    shared: str = ""


def flags(session: Session) -> list[tuple[str, list[str]]]:
    process = processes.find(session.state.pid) if session.state.pid else None
    return list(arguments.given(process.options(), _FLAGS)) if process else []


def layers(program: ClaudeProgram, session: Session) -> list[Layer]:
    """The weakest first."""
    cwd, given = Path(session.cwd), flags(session)
    sources = (
        "" if "--restricted" in dict(given) else "".join(dict(given).get("--setting-sources", ["user,project,local"]))
    )
    found = []
    for path in program.settings_files(cwd):
        scope = "user" if path == program.settings_file else "local" if "local" in path.name else "project"
        if scope in sources:
            found += _file(path, path.parent if scope == "user" else path.parent.parent, scope == "project")
    for flag, values in given:
        if flag in _RULE_FLAGS:
            rules = [rule for value in values for rule in re.findall(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$))?", value)]
            found.append(Layer(COMMAND_LINE, {"permissions": {_RULE_FLAGS[flag]: rules}}, cwd))
        elif flag == "--settings" and "".join(values).lstrip().startswith("{"):
            found.append(Layer(COMMAND_LINE, json.loads(values[0]), cwd))
        elif flag == "--settings" and values:
            found += _file(cwd / values[0], (cwd / values[0]).parent)
    return found + [layer for path in program.managed_files() for layer in _file(path, cwd)]


def _file(path: Path, anchor: Path, shared: bool = False) -> list[Layer]:
    """Claude Code skips one that it cannot read."""
    with suppress(Failure):
        return [Layer(dirs.short(path), hook_settings.read(path), anchor, str(path) * shared)]
    return []


def rules(found: list[Layer]) -> Iterator[tuple[str, str, Layer]]:
    """With each one's effect."""
    for layer in found:
        for effect in ("allow", "ask", "deny"):
            yield from ((effect, str(rule), layer) for rule in layer.settings.get("permissions", {}).get(effect, []))


def anchored(rule: str, layer: Layer, roots: list[Path]) -> list[str]:
    """The rule from the root, and again for each checkout that it covers from above, since that will lie elsewhere."""
    if not (named := _PATH_RULE.fullmatch(rule)):
        return [rule]
    tool, path = named.groups()
    if path[0] == "/" and path[:2] != "//":
        path = f"/{layer.anchor}{path}"
    whole = path[1:] if path[0] == "/" else f"{Path.home()}{path[1:]}"
    inside = [
        f"{tool}(/{root}/{rest})"
        for root in roots
        for rest in _remainders(whole.strip("/").split("/"), root.parts[1:])
        if not f"{whole}/".startswith(f"{root}/")
    ]
    return [f"{tool}({path})", *inside]


def _remainders(pattern: list[str], folders: tuple[str, ...]) -> set[str]:
    """What is left of a pattern once it has matched these folders."""
    if not pattern or not folders:
        return {"/".join(pattern) or "**"}
    if pattern[0] == "**":
        return _remainders(pattern, folders[1:]) | _remainders(pattern[1:], folders)
    return _remainders(pattern[1:], folders[1:]) if fnmatchcase(folders[0], pattern[0]) else set()


def project_state(state: dict[str, Any], cwd: Path) -> list[dict[str, Any]]:
    return [state.get("projects", {}).get(str(folder), {}) for folder in dict.fromkeys((checkout_of(cwd), cwd))]
