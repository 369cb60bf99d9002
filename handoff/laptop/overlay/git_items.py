"""Git's part of a set-up: hooks, filters, and an identity that depends on the folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.support import items, scripts
from handoff.core.overlay import FILTERS, GIT_HOOK, OVERLAY, Item
from handoff.git import filters
from handoff.git.run import fields, git
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.system import dirs

_HOOKS = {
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit", "post-merge"),
    *("pre-rebase", "post-rewrite", "post-checkout", "pre-push", "applypatch-msg", "pre-applypatch"),
}


def of(root: Path, place: str) -> Iterator[Item]:
    """Their settings are git's, by the checkout's place."""
    rows = fields(
        git(root, "config", "-z", "--show-scope", "--get-regexp", r"^(user\.|includeif\.|core\.hookspath)", allow=[1])
    )
    found = [(scope, *row.partition("\n")[::2]) for scope, row in zip(rows[::2], rows[1::2], strict=True)]
    found = [each for each in found if each[0] != "command"]
    values = {key: value for _, key, value in found}
    identity = {key: values[key] for key in ("user.name", "user.email") if key in values}
    if identity and any(key.startswith("includeif.") for key in values):
        yield Item("git-identity", place, "includeIf", settings={place: identity})
    yield from _filters(root, place)
    named = os.path.expanduser(values.get("core.hookspath", ""))
    folder = root / (named or _own_hooks(root))
    hooks = [path for path in (folder / name for name in sorted(_HOOKS)) if path.is_file() and os.access(path, os.X_OK)]
    # Git LFS writes its own wherever it is installed.
    if hooks := [path for path in hooks if "git lfs" not in items.text_of(path)]:
        inside = bool(named) and folder.is_relative_to(root) and ".git" not in folder.parts
        name = str(folder) if inside else f"git-hooks/{place}"
        item = Item(GIT_HOOK, f"{place}/{hooks[0].name}" if len(hooks) == 1 else place, dirs.short(folder))
        item.files = items.below(folder, name) if inside else {f"{name}/{path.name}": path for path in hooks}
        item.needs = [need for path in hooks for need in scripts.needs_of(path)]
        item.settings = {place: {"core.hooksPath": name if inside else f"{OVERLAY}/{name}"}}
        yield item


def _filters(root: Path, place: str) -> Iterator[Item]:
    if names := list(filters.required(root)):
        yield Item("git-filter", place, "git's settings", True, settings={place: {FILTERS: names}})
        secret, why = filters.secret(root), f"git encrypts it, and {INCLUDE_FILE} does not name it"
        changed = secret.intersection([*Repo(root).modified(), *Repo(root).unignored()]) if secret else ()
        yield from (Item("edit", name, dirs.short(root), stays=why) for name in sorted(changed))


def _own_hooks(root: Path) -> str:
    return ".git/hooks" if (root / ".git").is_dir() else f"{git(root, 'rev-parse', '--git-common-dir')[:-1]}/hooks"
