"""Reading an agent's own YAML files. It is apart from documents.py, so that only those agents load the library."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from handoff.core.errors import Failure
from handoff.core.text import one_line


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's fields, or none if there is no such file.

    A key whose lines are all commented out counts as absent.
    """
    if not path.is_file():
        return {}

    try:
        return dict(_without_nulls(YAML(typ="safe", pure=True).load(path) or {}))
    except (YAMLError, ValueError, TypeError) as error:
        message = f"{path} cannot be read: {one_line(str(error), 200)}."
        raise Failure("bad_agent_settings", message, "Correct it, then try again.") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value if each is not None] if isinstance(value, list) else value
