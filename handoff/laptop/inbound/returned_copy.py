"""Giving the copy in `returned/ID` the agents' local files and the folder trust of the user's own checkouts.

After an overlap the session goes on in that copy, and must be limited there as it is in the checkout. All of this is
read from the laptop's checkout, and none of it from what the workstation sent.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.base.folders import main_checkout_of
from handoff.core.errors import Failure, explain
from handoff.core.laptop_record import Handoff
from handoff.core.overlay import merged, with_paths
from handoff.core.text import some
from handoff.git import backup, objects, plain_secrets
from handoff.git.run import is_checkout
from handoff.git.snapshot import Repo
from handoff.git.writer import Writer
from handoff.laptop.handoffs import shipments
from handoff.shipment.folder import Shipment
from handoff.system import dirs, files


def set_up(agent: Agent, handoff: Handoff, back: Shipment) -> list[str]:
    """Copy the local files of every agent, and then this agent's trust. Return what the user should know of it."""
    homes = shipments.homes(handoff)
    top = dirs.returned(handoff.id)
    originals = {}
    for place in back.repos:
        # A worktree that the session added is set up like the checkout that it belongs to.
        candidates = (homes.of(each) for each in (place, back.links.get(place, place)))
        if original := next(filter(is_checkout, candidates), None):
            originals[place] = original
    kept = dirs.kept(handoff.id) / "session"
    replaced: list[str] = []
    try:
        for place, original in originals.items():
            replaced += [f"{place}/{name}" for name in _copy_files(original, top / place, kept / place)]
        if not handoff.spec.cwd_travels:
            _link_local_files(Path(handoff.source_cwd), top / handoff.spec.cwd_place)
        # Trust comes last, so that no session starts without a question where a local rule is missing.
        for place, original in originals.items():
            agent.local_setup.copy_trust(original, top / place)
        if originals:
            agent.local_setup.copy_trust(Path(handoff.source_cwd), top / handoff.spec.cwd_place)
    except (Failure, OSError) as error:
        why = explain(error, "this laptop").message
        return [f"The copy may lack your checkout's local rules or its trust, so merge before you go on. {why}"]
    if not replaced:
        return []
    return [f"The copy has your own local settings. The session's are kept in {dirs.short(kept)}: {some(replaced)}."]


def _copy_files(original: Path, copy: Path, kept: Path) -> list[str]:
    """Make the copy's local files those of the original. Return the names of the session's, which move to `kept`."""
    wanted = {name: original / name for name in _local_files(original)}
    contents = {name: path.read_bytes() for name, path in wanted.items() if _is_settings(name, path)}
    for name, inherited in _inherited(original).items():
        contents[name] = _joined(inherited, contents.get(name))
    contents = {name: _with_rules_for(copy, original, content) for name, content in contents.items()}

    writer = Writer(copy)
    replaced = []
    for name in sorted({*_local_files(copy), *wanted, *contents}):
        path = writer.folder(os.path.dirname(name)) / os.path.basename(name)
        source = wanted.get(name)
        if os.path.lexists(path):
            if _is_copy_of(path, source, contents.get(name)):
                continue
            if not _is_copy_of(path, source, None):
                shutil.move(path, dirs.private((kept / name).parent) / path.name)
                replaced.append(name)
        if name in contents:
            files.write(path, os.fsdecode(contents[name]))
        elif source:
            _copy_file(source, path)
    _keep_ignored(Repo(copy), [*wanted, *contents])
    return replaced


def _local_files(checkout: Path) -> Iterator[str]:
    """Yield the ignored files and links that any agent reads, less those of worktrees that an agent keeps there."""
    names = _local_names()
    repo = Repo(checkout)
    for entry in (entry.rstrip("/") for entry in repo.ignored()):
        if names.intersection(entry.split("/")):
            yield from _below(checkout, entry)
    if repo.is_plain:
        # A file of settings that has stayed for a secret in it may also hold limits.
        read = [str(checkout / name) for name in repo.unignored() if names.intersection(name.split("/"))]
        yield from (os.path.relpath(path, checkout) for path in plain_secrets.withheld_of(checkout, read))


def _local_names() -> set[str]:
    return {name for agent in registry.agents() for name in agent.local_setup.names}


def _link_local_files(original: Path, copy: Path) -> None:
    """Link to the agents' files in a session's folder that did not travel itself."""
    for name in _local_names():
        if os.path.lexists(original / name) and not os.path.lexists(copy / name):
            (copy / name).symlink_to(original / name)


def _below(checkout: Path, name: str) -> Iterator[str]:
    path = checkout / name
    if path.is_symlink() or path.is_file():
        yield name
    elif path.is_dir() and not (path / ".git").exists():
        for child in sorted(os.listdir(path)):
            yield from _below(checkout, f"{name}/{child}")


def _inherited(original: Path) -> dict[str, bytes]:
    """Read the files of a linked worktree's main checkout that count in it. The copy has no such main checkout."""
    main = main_checkout_of(original)
    names = {name for agent in registry.agents() for name in agent.local_setup.inherited}
    return {name: (main / name).read_bytes() for name in names if main != original and (main / name).is_file()}


def _is_settings(name: str, path: Path) -> bool:
    return name.endswith(".json") and "/node_modules/" not in name and path.is_file()


def _joined(inherited: bytes, own: bytes | None) -> bytes:
    if own is None:
        return inherited
    with suppress(ValueError):
        return json.dumps(merged(json.loads(inherited), json.loads(own)), indent=2).encode()
    return own


def _with_rules_for(copy: Path, original: Path, content: bytes) -> bytes:
    """Repeat each rule in a JSON list that names the original checkout, so that it holds for the copy too."""
    moves = {str(original): str(copy), dirs.short(original): dirs.short(copy)}

    def extended(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: extended(each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        rules = [
            with_paths(each, moves) for each in value if isinstance(each, str) and re.fullmatch(r"\w+\(.*\)", each)
        ]
        return [*map(extended, value), *(rule for rule in rules if rule not in value)]

    with suppress(ValueError):
        settings = json.loads(content)
        if extended(settings) != settings:
            return json.dumps(extended(settings), indent=2).encode()
    return content


def _is_copy_of(path: Path, source: Path | None, content: bytes | None) -> bool:
    if content is None and source is not None and source.is_symlink():
        return path.is_symlink() and path.resolve() == source.resolve()
    if path.is_symlink() or not path.is_file():
        return False
    if content is None:
        return source is not None and path.read_bytes() == source.read_bytes()
    return path.read_bytes() == content


def _copy_file(source: Path, target: Path) -> None:
    if source.is_symlink():
        target.symlink_to(source.resolve())
    elif "node_modules" in source.parts:
        objects.link_or_copy(str(source), str(target))
    else:
        shutil.copy(source, target)


def _keep_ignored(copy: Repo, names: list[str]) -> None:
    """Have git ignore these files even if the session has changed the rules: the printed merge commits all others."""
    exposed = sorted(set(names).difference(backup.ignored(copy, names))) if names else []
    with open(copy.common / "info/exclude", "a", errors="surrogateescape") as file:
        file.writelines("\n/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name) + "\n" for name in exposed)
