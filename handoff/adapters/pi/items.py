"""Collecting a Pi session's set-up as items. The workstation's Pi is given each on its command line, by path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import items, mcp_servers
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.pi.items import BLOCKING, PROMPTS, as_extension, flags, prompts
from handoff.core.overlay import IN_WORKTREES, OVERLAY, Item
from handoff.core.session import Session
from handoff.system import dirs

_CONTEXT = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_PROVIDED = r"@(mariozechner|earendil-works)/|(@sinclair/)?typebox"
_LOADS = {"extension": "--extension", "skill": "--skill", "command": "--prompt-template"}
_FOLDERS = {"extension": "extensions", "skill": "skills", "command": "prompts"}
_SWITCHES = ("--no-tools", "-nt", "--no-builtin-tools", "-nbt", "--no-mcp", "--no-skills", "-ns")
_TOOL_LISTS = ("--tools", "-t", "--exclude-tools", "-xt")
_TRUST = {"--approve": True, "-a": True, "--no-approve": False, "-na": False}
_FLAGS: dict[str, int | None] = {
    **dict.fromkeys((*_SWITCHES, *_TRUST), 0),
    **dict.fromkeys((*_TOOL_LISTS, *PROMPTS, *_LOADS.values(), "-e"), 1),
}


def trust(program: PiProgram, session: Session) -> bool:
    """Return whether the session loads the project's own extensions."""
    if given := [_TRUST[flag] for flag, _ in flags(program.name, session.id, _FLAGS) if flag in _TRUST]:
        return given[-1]
    if not program.asks_for_trust():
        return True
    seen = presence.latest(program.name, session.id, "trust")
    if seen is not None:
        return bool(seen == "trusted")
    saved = program.saved_trust(Path(session.cwd))
    if saved is not None:
        return saved is True
    return read_json(program.home / "settings.json").get("defaultProjectTrust") == "always"


def collect(program: PiProgram, session: Session) -> Iterator[Item]:
    """Yield the session's instructions, extensions, skills, commands, packages and limits on tools."""
    cwd = Path(session.cwd)
    home = program.home
    given = flags(program.name, session.id, _FLAGS)
    settings = read_json(home / "settings.json")
    context = [path for folder in (home, *items.above(cwd)) for path in items.first_file(folder, *_CONTEXT)]
    # Pi reads one in each folder above its own.
    yield from items.instructions(context, f"{IN_WORKTREES}AGENTS.md")
    for kind, folder in _FOLDERS.items():
        folders = [home / folder]
        if kind == "skill":
            folders.append(program.user_home / ".agents/skills")
        found = items.entries(kind, folders, folder)
        named = [home / os.path.expanduser(each) for each in settings.get(folder, []) if isinstance(each, str)]
        named += [cwd / v[0] for flag, v in given if flag == _LOADS[kind] or (flag, kind) == ("-e", "extension")]
        found += [items.from_path(kind, path, f"{folder}/{path.name}") for path in named if path.exists()]
        yield from map(_loaded, found)
    yield from map(partial(_judged_package, program), installed(home))
    yield from prompts(home, cwd / ".pi", given)
    for flag, values in (each for each in given if each[0] in (*_SWITCHES, *_TOOL_LISTS)):
        yield Item("flag", flag.lstrip("-"), COMMAND_LINE, True, arguments=[flag, *values])
    tools = settings.get("defaultTools")
    if tools is not None and not {"--tools", "-t"}.intersection(dict(given)):
        words = ["--tools", ",".join(tools)] if tools else ["--no-builtin-tools"]
        yield Item("setting", "defaultTools", dirs.short(home / "settings.json"), True, arguments=words)
    own: dict[str, tuple[str, ...]] = {kind: (f".pi/{folder}/*",) for kind, folder in _FOLDERS.items()}
    own["skill"] += (".agents/skills/*",)
    for item in items.in_checkout(
        cwd, instructions=(*_CONTEXT, ".pi/*SYSTEM.md"), settings=(".pi/settings.json",), **own
    ):
        yield items.as_plugin(item, BLOCKING, _PROVIDED) if item.kind == "extension" else item


def installed(home: Path) -> Iterator[Item]:
    """Yield the MCP servers and packages, which each machine must have installed for itself."""
    yield from mcp_servers.as_items(read_json(home / "mcp.json").get("mcpServers", {}), home / "mcp.json", _adding)
    for package in read_json(home / "settings.json").get("packages", []):
        given = str(package.get("source") if isinstance(package, dict) else package)
        name = re.sub(r"^(npm:|git:)?(\w+://)?([^/@]+@(?=[\w.]+[:/]))?|(?<=\w)(\.git)?(@[^/@]*)?$", "", given)
        yield Item("package", name, dirs.short(home / "settings.json"), stays="the workstation has not installed it")


def _adding(server: mcp_servers.Server) -> list[str]:
    return ["pi", "mcp", "add", *mcp_servers.with_url(server)]


def _judged_package(program: PiProgram, item: Item) -> Item:
    """Return the item, marked as a limit if it is a package that can block, or whose code is not found."""
    if item.kind == "package":
        home = program.home
        # An older Pi has npm's packages installed beside itself.
        beside = [up for up in Path(program.path() or "").resolve().parents if up.name == "node_modules"]
        folders = [
            top / os.path.expanduser(item.label) for top in (home / "npm/node_modules", home / "git", home, *beside)
        ]
        found = [items.from_path("", folder, "") for folder in folders if folder.exists()]
        item.limit = not found or items.as_plugin(found[0], BLOCKING, "").limit
    return item


def _loaded(item: Item) -> Item:
    """Return the item with the arguments that have Pi load it."""
    if item.kind == "extension":
        return as_extension(item, _PROVIDED)
    (name,) = item.moves.values()
    item.arguments = [_LOADS[item.kind], f"{OVERLAY}/{name}"]
    return item
