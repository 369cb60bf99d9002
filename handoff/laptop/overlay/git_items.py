"""Git's part of a set-up: hooks, filters, and an identity that depends on the folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.support import items, scripts
from handoff.core.overlay import FILTERS, GIT_HOOK, NEEDS, OVERLAY, Item
from handoff.core.records import Worktree
from handoff.git import config, filters
from handoff.git.run import git
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.system import dirs

_HOOKS = {
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit", "post-merge"),
    *("pre-rebase", "post-rewrite", "post-checkout", "pre-push", "applypatch-msg", "pre-applypatch"),
}


def of(tree: Worktree) -> Iterator[Item]:
    """Their settings are git's, by the checkout's place."""
    root, place = Path(tree.source), tree.place
    settings = config.read(root)
    # Without those that handoff itself gives git.
    values = {key: value for scope, key, value in settings if scope != "command"}
    identity = {key: values[key] for key in ("user.name", "user.email") if key in values}
    if identity and any(key.startswith("includeif.") for key in values):
        yield Item("git-identity", place, "includeIf", settings={place: identity})
    yield from _filters(root, place, settings)
    named = os.path.expanduser(values.get("core.hookspath", ""))
    folder = root / (named or _own_hooks(root))
    hooks = [path for path in (folder / name for name in sorted(_HOOKS)) if path.is_file() and os.access(path, os.X_OK)]
    # Git LFS writes its own wherever it is installed.
    if hooks := [path for path in hooks if "git lfs" not in items.text_of(path)]:
        inside = bool(named) and folder.is_relative_to(root) and ".git" not in folder.parts
        name = str(folder) if inside else f"git-hooks/{place}"
        item = Item(GIT_HOOK, f"{place}/{hooks[0].name}" if len(hooks) == 1 else place, dirs.short(folder))
        helpers = [path for path in folder.iterdir() if path.suffix == ".sh" and path.is_file()]
        item.files = items.below(folder, name) if inside else {f"{name}/{path.name}": path for path in hooks + helpers}
        # husky's only call the project's own, one folder up.
        _add_needs(
            item, tree, hooks + [own for path in hooks if inside and (own := folder.parent / path.name).is_file()]
        )
        item.settings = {place: {"core.hooksPath": name if inside else f"{OVERLAY}/{name}"}}
        if tree.setup:
            item.settings[place][NEEDS], item.needs = item.needs, []
        yield item


def _add_needs(item: Item, tree: Worktree, hooks: list[Path]) -> None:
    """A hook that cannot run would stop every commit."""
    text = "\n".join(map(items.text_of, hooks))
    item.needs = [need for path in hooks for need in scripts.needs_of(path)]
    from_repo = re.search(r"\b(npx|npm|pnpm|yarn|node_modules|lint-staged|husky)\b|/\.venv/", text)
    if from_repo and not tree.setup:
        item.stays = "it needs the repo's dependencies, and the repo has no `setup`"
    elif not from_repo:
        item.needs += [
            tool for tool, sign in (("pre-commit", "pre-commit.com"), ("lefthook", "lefthook")) if sign in text
        ]


def _filters(root: Path, place: str, settings: config.Settings) -> Iterator[Item]:
    if names := filters.required(root, settings):
        yield Item("git-filter", place, "git's settings", True, settings={place: {FILTERS: names}})
        secret, why = filters.secret(root, settings), f"git encrypts it, and {INCLUDE_FILE} does not name it"
        if secret:
            repo = Repo(root)
            changed = secret.intersection([*repo.modified(), *repo.unignored()])
            yield from (Item("edit", name, dirs.short(root), stays=why) for name in sorted(changed))


def _own_hooks(root: Path) -> str:
    return ".git/hooks" if (root / ".git").is_dir() else f"{git(root, 'rev-parse', '--git-common-dir')[:-1]}/hooks"
