"""Which of Claude Code's settings are limits, which travel without being one, and which belong to the machine.

A key that is none of these, as a new release may bring, stays behind and is named.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from handoff.adapters.claude.effective_settings import Layer, SetUp
from handoff.adapters.support import items, readback_signs
from handoff.core.overlay import Item
from handoff.core.readback import Check

_LIMIT = re.compile(
    r"(disable|denied|block|strict)[A-Z]\w*|allowed(McpServers|HttpHookUrls)|httpHookAllowedEnvVars|autoMode|agent"
    r"|skillOverrides|useAutoModeDuringPlan|isolatePeerMachines|crossSessionInbound|maxEffortLevel|availableModels"
    r"|enable(Artifact|Workflows)"
)
_PREFERENCE = re.compile(
    r"attribution|includeCoAuthoredBy|includeGitInstructions|language|claudeMdExcludes|auto(Memory|Compact|Dream)Enabled"
    r"|autoCompactWindow|alwaysThinkingEnabled|(fallback|advisor)Model|modelSettings|ultracode|fastMode|worktree"
    r"|skillListing\w+|\w+OutputMaxChars|respectGitignore|todoFeatureEnabled|autoContinueAtUsageLimit|plansDirectory"
)
# These travel by other means, as the profile or as items of their own.
_ELSEWHERE = re.compile(
    r"permissions|hooks|sandbox|model|effortLevel|env|outputStyle|enabledPlugins|autoMemoryDirectory|claudeMd"
    r"|(enabled|disabled)McpjsonServers|enableAllProjectMcpServers|disableAllHooks"
)
# How the program looks, signs in, updates itself and is managed on one machine.
_OF_THE_MACHINE = re.compile(
    r"\$schema|\w+(Helper|Refresh|Export|Marketplaces|[Ss]tatusLine|Url|Prompt|NotifEnabled|Version|PeriodDays|Behavior)"
    r"|(force|spinner|show|feedback|voice|terminal|remote|ssh|sync|time|teammate|allowManaged|autoUp|vim|prompt)\w*"
    r"|statusLine|theme|tui|editorMode|keybindingFlavor|verbose|viewMode|defaultView|preferredNotifChannel|spellcheck"
    r"|fileSuggestion|fileCheckpointingEnabled|companyAnnouncements|prefersReducedMotion|syntaxHighlightingDisabled"
    r"|\w*[sS]croll\w*|emoji\w+|maxProseWidth|footerLinksRegexes|prUrlTemplate|disable(SideloadFlags|DeepLink\w+)"
)
# In `permissions`: what the profile and the added folders carry.
_RULES = ("allow", "ask", "deny", "defaultMode", "additionalDirectories")
_PERMITS = ("webFetchAllowRulesSkipAsk",)


def collect(set_up: SetUp) -> Iterator[Item]:
    """Yield an item for each setting that travels, and for each that stays and must be named."""
    settings = set_up.answers.effective
    for key, value in settings.items():
        if _ELSEWHERE.fullmatch(key) or _OF_THE_MACHINE.fullmatch(key):
            continue
        is_limit = bool(_LIMIT.fullmatch(key))
        layer = _layer_of(set_up, key)
        if is_limit or _PREFERENCE.fullmatch(key):
            yield _travelling(key, {key: value}, is_limit)
        else:
            yield Item("setting", key, layer.source, stays="handoff does not know it", shared=layer.shared)
    for key, value in settings.get("permissions", {}).items():
        if key not in _RULES:
            yield _travelling(key, {"permissions": {key: value}}, key not in _PERMITS)
    for layer in set_up.layers.values():
        for name in layer.settings.get("env", {}):
            yield items.variable(name, layer.source, layer.shared)


def _layer_of(set_up: SetUp, key: str) -> Layer:
    """Return the strongest layer that has the key."""
    return next((each for each in reversed(set_up.layers.values()) if key in each.settings), set_up.layers["cliArg"])


def _travelling(label: str, table: dict[str, Any], is_limit: bool) -> Item:
    return Item(
        "setting", label, "the settings", is_limit, settings=table, check=Check(readback_signs.for_settings(table))
    )
