"""The settings that an OMP session runs with: the user's, the project's, and those of its command line."""

from __future__ import annotations

import os
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support import launch_options
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.pi import items
from handoff.adapters.support.yaml_files import read_yaml
from handoff.core.overlay import laid_over
from handoff.core.session import Session

SWITCHES = ("--no-tools", "--no-lsp", "--no-pty", "--no-skills", "--no-rules")
LISTS = ("--tools", "--skills")
EXTENSIONS = ("--extension", "-e", "--hook")
YOLO = ("--yolo", "--auto-approve")
_FLAGS: dict[str, int | None] = {
    **dict.fromkeys((*SWITCHES, *YOLO), 0),
    **dict.fromkeys(
        (*LISTS, *EXTENSIONS, *items.PROMPTS, "--config", "--approval-mode", "--add-dir", "--plugin-dir"), 1
    ),
}


def flags(program: OmpProgram, session: Session) -> items.Flags:
    """List those flags of the session that bear on its set-up."""
    return [
        (flag, values) for flag, values in items.flags(program.name, session.id, _FLAGS) if values or not _FLAGS[flag]
    ]


def in_force(program: OmpProgram, session: Session) -> dict[str, Any]:
    """Return the session's settings. OMP's own word on its rules counts until a file of settings changes."""
    cwd = Path(session.cwd)
    given = flags(program, session)
    record = launch_options.last_record(program.name, session.id, "config_files")
    named = [*filter(None, record.get("config_files", program.environment.get("PI_CONFIG_FILES", "")).split(":"))]
    named += [values[0] for flag, values in given if flag == "--config"]
    paths = [program.settings_file(), cwd / ".omp/settings.json", cwd / ".omp/config.yml"]
    paths += [cwd / os.path.expanduser(name) for name in named]
    layers = [read_json(path) if path == paths[1] else read_yaml(path) for path in paths]
    if all(path.stat().st_mtime < record.get("loaded", 0) for path in paths if path.exists()):
        for name, value in record.get("rules", {}).items():
            table, _, key = name.partition(".")
            layers.append({table: {key: value} if key else value})
    modes = [values[0] for flag, values in given if flag == "--approval-mode"]
    modes = modes or ["yolo" for flag, _ in given if flag in YOLO]
    return dict(reduce(laid_over, [*layers, *({"tools": {"approvalMode": mode}} for mode in modes)]))
