"""Claude Code's answers as signs, so that the laptop's and the workstation's can be compared."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.claude import fallback_fence
from handoff.adapters.claude.set_up_query import Answers
from handoff.adapters.support import guard_hooks, readback_signs, user_hooks
from handoff.core.readback import Loaded
from handoff.core.text import one_line, some
from handoff.system import dirs

# The sign for all the deny and ask rules of the profile.
RULES = "permission rules"
# The sign for the profile's sandbox.
SANDBOX = "sandbox"


def skills_and_subagents(answers: Answers) -> Iterator[tuple[str, str, Path]]:
    """Yield the kind, name and file of each that is not built in. A command counts as a skill."""
    for skill in answers.context.get("skills", {}).get("skillFrontmatter", []):
        if "path" in skill:
            yield "skill", skill["name"], Path(skill["path"])
    for agent in answers.context.get("agents", []):
        if "path" in agent:
            yield "subagent", agent["agentType"], Path(agent["path"])


def plugin_hooks(answers: Answers) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the plugin's name, the sign and the listing of each hook that a plugin has."""
    for hook in answers.hooks:
        name = str(hook.get("pluginName", "")).partition("@")[0]
        if name and name != fallback_fence.NAME:
            yield name, f"hook {hook['event']} of plugin {name}", hook


def loaded(answers: Answers, rules: dict[str, list[str]], sandbox: dict[str, Any], overlay: Path) -> Loaded:
    """Return what the workstation's Claude Code shows of a session with these rules and this sandbox."""
    found = Loaded(set(readback_signs.for_settings(answers.effective)), variables=answers.variables)
    found.signs |= {f"{kind} {name}" for kind, name, _ in skills_and_subagents(answers)}
    # It gives real paths, and the overlay may lie behind a link.
    paths = [
        file["path"].replace(str(overlay.resolve()), str(overlay)) for file in answers.context.get("memoryFiles", [])
    ]
    found.signs |= {f"instructions {path}" for path in paths}
    style = answers.session["output_style"]
    if style in answers.session["available_output_styles"]:
        found.signs.add(f"output style {style}")
    if not answers.hooks_off:
        tables = answers.sources.values()
        found.signs |= {
            guard_hooks.sign(event, each) for table in tables for event, _, _, each in user_hooks.handlers(table)
        }
        found.signs |= {sign for _, sign, _ in plugin_hooks(answers)}
    in_effect = {(rule["behavior"], _unescaped(rule["rule"])) for rule in answers.rules}
    lost = [rule for effect in ("deny", "ask") for rule in rules[effect] if (effect, _unescaped(rule)) not in in_effect]
    if lost:
        found.reasons[RULES] = f"it lacks {some(lost)}"
    else:
        found.signs.add(RULES)
    # The runner always turns `failIfUnavailable` on.
    if found.signs.issuperset(readback_signs.for_setting("sandbox", sandbox | {"failIfUnavailable": True})):
        found.signs.add(SANDBOX)
    for error in answers.errors[:1]:
        found.reasons[""] = one_line(f"{dirs.short(error['file'])}: {error.get('path', '')} {error['message']}", 200)
    return found


def _unescaped(rule: str) -> str:
    """Return the rule without backslashes, which Claude Code adds before a parenthesis or backslash in it."""
    return rule.replace("\\", "")
