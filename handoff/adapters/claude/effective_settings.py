"""The settings that are in force for one session, as Claude Code reports them for its folder and its flags."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from handoff.adapters.base.answer_cache import Recent
from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.claude import set_up_query
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support import arguments, launch_options
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.core.session import Session
from handoff.system import dirs

Flags = list[tuple[str, list[str]]]
# The flags that decide what a session loads, with how many values each takes. None is all up to the next flag.
_LOADING: dict[str, int | None] = {
    **dict.fromkeys(("--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools", "--add-dir")),
    **dict.fromkeys(("--setting-sources", "--managed-settings", "--agents", "--plugin-dir"), 1),
    **dict.fromkeys(("--restricted", "--disable-slash-commands"), 0),
}
_FLAGS: dict[str, int | None] = {
    **_LOADING,
    **dict.fromkeys(("--tools", "--mcp-config")),
    **dict.fromkeys(("--settings", "--agent", "--plugin-url"), 1),
    **{f"--{how}system-prompt{file}": 1 for how in ("", "append-") for file in ("", "-file")},
    "--strict-mcp-config": 0,
}
_NAMES_A_PATH = ("--settings", "--plugin-dir", "--add-dir", "--system-prompt-file", "--append-system-prompt-file")
_PATH_RULE = re.compile(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\(((?:~?/).*)\)", re.S)


class Layer(NamedTuple):
    """One source of settings."""

    source: str
    settings: dict[str, Any]
    # Where a rule's path starts if it has one slash in front.
    anchor: Path
    # Its file, if that is one of the session's checkout.
    shared: str = ""


@dataclass(frozen=True)
class SetUp:
    """What a session has loaded."""

    answers: set_up_query.Answers
    flags: Flags
    # By Claude Code's name for each source.
    layers: dict[str, Layer]
    # Why the settings that its command line named are not known, if they are not.
    unknown: str

    def rules(self) -> Iterator[tuple[str, str, Layer]]:
        """Yield each permission rule with its effect and layer. Those that stand for --tools travel as that flag."""
        for rule in self.answers.rules:
            if rule["source"] != "toolsNarrowing":
                yield rule["behavior"], rule["rule"], self.layers.get(rule["source"], self.layers["cliArg"])


def read(program: ClaudeProgram, session: Session, known: Recent) -> SetUp:
    """Return a session's set-up. `known` keeps it while its flags and its files of settings stay the same."""
    cwd = Path(session.cwd)
    given = flags_of(session)
    paths = [*program.settings_files(cwd), *program.managed_files()]
    paths += [Path(values[0]) for flag, values in given if flag == "--settings"]
    return known.until_changed((cwd, given), paths, lambda: _ask(program, cwd, given))


def flags_of(session: Session) -> Flags:
    """Return the flags of the session's process, or else of its last one, with each path in full."""
    cwd = Path(session.cwd)
    found = []
    for flag, values in arguments.given(launch_options.options(session) or [], _FLAGS):
        if flag in _NAMES_A_PATH:
            values = [value if value.lstrip().startswith("{") else _full_path(value, cwd) for value in values]
        if values or _FLAGS[flag] != 1:
            found.append((flag, values))
    return found


def _full_path(name: str, cwd: Path) -> str:
    """Return the full path of a file that a flag names.

    With --worktree, the process was started in the main checkout.
    """
    places = [folder / os.path.expanduser(name) for folder in (cwd, main_checkout_of(cwd))]
    return str(next(filter(os.path.exists, places), places[0]))


def _ask(program: ClaudeProgram, cwd: Path, given: Flags) -> SetUp:
    """Ask Claude Code what it loads with these flags, and note the file behind each source of settings."""
    words = arguments.as_words((flag, values) for flag, values in given if flag in _LOADING)
    named = "".join(dict(given).get("--settings", []))
    is_file = bool(named) and not named.lstrip().startswith("{")
    try:
        settings = dict(json.loads(Path(named).read_bytes() if is_file else named or "{}"))
        unknown = ""
    except (OSError, ValueError, TypeError):
        settings = {}
        unknown = "the file that it named can no longer be read"
    answers = program.recent.shared(
        (cwd, words, settings), lambda: set_up_query.ask(program, cwd, words, settings), max_age=0
    )
    project = cwd / ".claude/settings.json"
    local = checkout_of(cwd) / ".claude/settings.local.json"
    main = main_checkout_of(cwd) / ".claude/settings.local.json"
    # Claude Code gives the local files of the folder, of its checkout and of the main checkout as one source.
    present = [path for path in dict.fromkeys((project.with_name(local.name), local, main)) if path.exists()]
    places = {
        "userSettings": (dirs.short(program.settings_file), program.home, ""),
        "projectSettings": (dirs.short(project), cwd, str(project)),
        "localSettings": (dirs.short([*present, local][0]), cwd, str(local) if present == [local] else ""),
        "flagSettings": (dirs.short(named), Path(named).parent, "") if is_file else (COMMAND_LINE, cwd, ""),
        "cliArg": (COMMAND_LINE, cwd, ""),
    }
    layers = {}
    for name in [*answers.sources, "cliArg"]:
        source, anchor, shared = places.get(name, ("the managed settings", cwd, ""))
        layers[name] = Layer(source, answers.sources.get(name, {}), anchor, shared)
    return SetUp(answers, given, layers, unknown)


def anchored(rule: str, layer: Layer, roots: list[Path]) -> list[str]:
    """Return the rules that stand for this one on the workstation.

    A rule with a path is spelt from the root, and is repeated for each checkout that it covers from above, since that
    will lie elsewhere.
    """
    named = _PATH_RULE.fullmatch(rule)
    if not named:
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
    """Return what may be left of a pattern once it has matched these folders."""
    if not pattern or not folders:
        return {"/".join(pattern) or "**"}
    if pattern[0] == "**":
        return _remainders(pattern, folders[1:]) | _remainders(pattern[1:], folders)
    return _remainders(pattern[1:], folders[1:]) if fnmatchcase(folders[0], pattern[0]) else set()


def project_state(state: dict[str, Any], cwd: Path) -> list[dict[str, Any]]:
    """List what Claude Code's state holds for the folder's checkout, and for the folder itself."""
    return [state.get("projects", {}).get(str(folder), {}) for folder in dict.fromkeys((checkout_of(cwd), cwd))]
