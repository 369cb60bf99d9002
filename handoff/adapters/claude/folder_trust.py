"""What it would add to trust the folder of a session that an editor or app has run without asking about trust.

Such a session has been running under the folder's hooks, variables and MCP servers. Claude Code's UI opens only in a
trusted folder, where it also follows the rest of what a project may bring.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.claude.effective_settings import Layer, SetUp
from handoff.adapters.support import items
from handoff.adapters.support.documents import read_json
from handoff.core.overlay import Item
from handoff.core.text import counted, some
from handoff.system import dirs

_PROJECT_SOURCES = ("projectSettings", "localSettings")
# Settings that fetch plugins, and commands that only the terminal UI runs.
_RUNS_CODE = ("extraKnownMarketplaces", "statusLine", "subagentStatusLine", "fileSuggestion")
_SUBAGENT_RUNS_CODE = re.compile(r"""(?s)\A\W*---(?:(?!\n---).)*?[\n{,]\s*["']?(hooks|mcpServers)["']?\s*:""")


def _project_layers(set_up: SetUp) -> list[Layer]:
    return [layer for name, layer in set_up.layers.items() if name in _PROJECT_SOURCES]


def _reads_project(set_up: SetUp) -> bool:
    sources = dict(set_up.flags).get("--setting-sources")
    return sources is None or "project" in "".join(sources).split(",")


def ignored_rules(set_up: SetUp) -> list[str]:
    """List the project's allow rules that are not in force, since its folder is not trusted."""
    in_force = {rule.replace("\\", "") for effect, rule, _ in set_up.rules() if effect == "allow"}
    written = [rule for layer in _project_layers(set_up) for rule in _permissions(layer).get("allow", [])]
    return [rule for rule in written if rule.replace("\\", "") not in in_force]


def _permissions(layer: Layer) -> dict[str, list[str]]:
    return dict(layer.settings.get("permissions", {}))


def project_servers(set_up: SetUp, cwd: Path) -> dict[str, Any]:
    """Return the project's own MCP servers, which a host's session connects without asking, by name."""
    if not _reads_project(set_up) or "--strict-mcp-config" in dict(set_up.flags):
        return {}
    tables = [read_json(folder / ".mcp.json").get("mcpServers", {}) for folder in reversed((cwd, *cwd.parents))]
    return {name: server for table in tables if isinstance(table, dict) for name, server in table.items()}


def _further_permissions(set_up: SetUp, cwd: Path, bypasses: bool) -> Iterator[str]:
    """Describe what trust would let the agent do unasked. With the bypass it asks for nothing as it is."""
    if bypasses and not set_up.answers.effective.get("sandbox", {}).get("enabled"):
        return
    if rules := ignored_rules(set_up):
        yield counted(len(rules), "allow rule")
    in_force = set(map(os.path.realpath, set_up.answers.folders))
    for layer in _project_layers(set_up):
        for folder in _permissions(layer).get("additionalDirectories", []):
            if os.path.realpath(cwd / os.path.expanduser(folder)) not in in_force:
                yield f"the added folder {folder}"


def _further_code(set_up: SetUp, cwd: Path) -> Iterator[tuple[str, object]]:
    """Describe the project's code that runs only once its folder is trusted, each with what defines it."""
    for layer in _project_layers(set_up):
        yield from ((f"its `{key}`", layer.settings[key]) for key in _RUNS_CODE if layer.settings.get(key))
    for name, server in project_servers(set_up, cwd).items():
        if isinstance(server, dict) and server.get("headersHelper"):
            yield f"the `headersHelper` of {name}", server["headersHelper"]
    for folder in items.within(cwd) if _reads_project(set_up) else []:
        for manifest in sorted(folder.glob(".claude/skills/*/.claude-plugin")):
            yield f"the plugin {manifest.parent.name}", manifest
        for path in sorted(folder.glob(".claude/agents/**/*.md")):
            if found := _SUBAGENT_RUNS_CODE.match(items.text_of(path)):
                yield f"the `{found[1]}` of the subagent {path.stem}", items.text_of(path)


def limit(set_up: SetUp, cwd: Path, bypasses: bool) -> Iterator[Item]:
    """Yield the lack of trust as a limit that cannot hold on the workstation, if trust would allow anything more."""
    permissions = list(_further_permissions(set_up, cwd, bypasses))
    code = list(_further_code(set_up, cwd))
    if added := permissions + [description for description, _ in code]:
        stays = f"Claude Code opens only a trusted folder there, and trusting this one would turn on {some(added)}"
        text = repr((cwd, permissions, ignored_rules(set_up), code))
        yield Item("untrusted", "folder", dirs.short(cwd), True, stays, text=text)
