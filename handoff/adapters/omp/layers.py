"""The settings that an OMP session runs with: the user's, the project's, and those of its command line."""

from __future__ import annotations

import os
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support.documents import read_json, read_yaml
from handoff.adapters.support.pi import items
from handoff.core.overlay import laid_over
from handoff.core.session import Session

SWITCHES = ("--no-tools", "--no-lsp", "--no-pty", "--no-skills", "--no-rules")
LISTS = ("--tools", "--skills")
EXTENSIONS = ("--extension", "-e", "--hook")
_YOLO = ("--yolo", "--auto-approve")
_FLAGS: dict[str, int | None] = {
    **dict.fromkeys((*SWITCHES, *_YOLO), 0),
    **dict.fromkeys(
        (*LISTS, *EXTENSIONS, *items.PROMPTS, "--config", "--approval-mode", "--add-dir", "--plugin-dir"), 1
    ),
}


def flags(program: OmpProgram, session: Session) -> items.Flags:
    return [
        (flag, values) for flag, values in items.flags(program.name, session.id, _FLAGS) if values or not _FLAGS[flag]
    ]


def in_force(program: OmpProgram, session: Session) -> dict[str, Any]:
    cwd, given = Path(session.cwd), flags(program, session)
    layers = [program.settings(), read_json(cwd / ".omp/settings.json"), read_yaml(cwd / ".omp/config.yml")]
    named = [*filter(None, program.environment.get("PI_CONFIG_FILES", "").split(":"))]
    named += [values[0] for flag, values in given if flag == "--config"]
    layers += [read_yaml(cwd / os.path.expanduser(name)) for name in named]
    modes = [values[0] for flag, values in given if flag == "--approval-mode"]
    modes = modes or ["yolo" for flag, _ in given if flag in _YOLO]
    return dict(reduce(laid_over, [*layers, *({"tools": {"approvalMode": mode}} for mode in modes)]))
