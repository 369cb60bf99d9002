"""Answers in the shape of Claude Code's, for quick tests of what handoff makes of a set-up.

What the real program loads is tested in integration/test_verified_set_up.py.
"""

from functools import reduce

from handoff.adapters.claude.set_up_query import Answers
from handoff.adapters.support.documents import read_json
from handoff.core.overlay import merged


def answers_from_files(program, cwd, *_):
    files = {"userSettings": program.settings_file, "projectSettings": cwd / ".claude/settings.json"}
    files["localSettings"] = cwd / ".claude/settings.local.json"
    sources = {name: read_json(path) for name, path in files.items()}
    rules = [
        {"behavior": effect, "rule": rule, "source": name}
        for name, settings in sources.items()
        for effect in ("allow", "ask", "deny")
        for rule in settings.get("permissions", {}).get(effect, [])
    ]
    session = {"output_style": "default", "available_output_styles": [], "current_permission_mode": "default"}
    return Answers(sources, reduce(merged, sources.values()), [], rules, [], False, {}, session)
