"""Finding git's part of a session's set-up: its hooks, its filters, and an identity that depends on the folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from handoff.adapters.support import items, user_hooks
from handoff.core.overlay import ENCRYPTED_EDIT, EVERY_REPO, FILTERS, GIT_HOOK, NEEDS, OVERLAY, Item
from handoff.core.records import Worktree
from handoff.git import config, filters, worktrees
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.system import dirs

_HOOKS = {
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit", "post-merge"),
    *("pre-rebase", "post-rewrite", "post-checkout", "pre-push", "applypatch-msg", "pre-applypatch"),
    *("post-applypatch", "reference-transaction", "sendemail-validate"),
}


def of(tree: Worktree) -> Iterator[Item]:
    """Yield the git items of a checkout and of the repos nested in it. Their settings are git's, by place."""
    root = Path(tree.source)
    settings = config.read(root)
    yield from _filters(root, tree.place, settings)
    yield from _identity_and_hooks(tree, settings)
    # Those of a plain folder's repos that travel are checkouts of their own.
    for nested in [] if tree.plain else _nested(tree):
        yield from _identity_and_hooks(nested, config.read(Path(nested.source)))


def _nested(tree: Worktree) -> Iterator[Worktree]:
    """Yield the submodules and other repos inside a checkout, at any depth."""
    for name in worktrees.nested(Path(tree.source)):
        inner = replace(tree, source=f"{tree.source}/{name}", place=f"{tree.place}/{name}")
        yield inner
        yield from _nested(inner)


def _identity_and_hooks(tree: Worktree, settings: config.Settings) -> Iterator[Item]:
    """Yield the items for one repo's hooks, and for its user's name and address if `includeIf` may set them."""
    # The "command" scope has only the settings that handoff itself gives git.
    values = {key: value for scope, key, value in settings if scope != "command"}
    identity = {key: values[key] for key in ("user.name", "user.email") if key in values}
    if identity and any(key.startswith("includeif.") for key in values):
        yield Item("git-identity", tree.place, "includeIf", settings={tree.place: identity})
    folder = config.hooks_folder(Path(tree.source), settings)
    scopes = [scope for scope, key, _ in settings if key == "core.hookspath" and scope != "command"]
    is_global = bool(scopes) and scopes[-1] in ("system", "global") and values["core.hookspath"].startswith(("/", "~"))
    if item := _hooks(tree, folder, [tree.place, EVERY_REPO] if is_global else [tree.place]):
        yield item
    elif not is_global and {"system", "global"}.intersection(scopes) and not _runnable(folder):
        # This repo has turned the user's global hooks off, and another repo's item may bring them.
        yield Item(GIT_HOOK, tree.place, "core.hooksPath", settings={tree.place: {"core.hooksPath": os.devnull}})


def _runnable(folder: Path) -> list[Path]:
    """List the hooks in this folder that git would run."""
    return [path for path in (folder / name for name in sorted(_HOOKS)) if path.is_file() and os.access(path, os.X_OK)]


def _hooks(tree: Worktree, folder: Path, places: list[str]) -> Item | None:
    """Return the item for the hooks in this folder, which are to run in these places."""
    root = Path(tree.source)
    place = tree.place
    # Git LFS writes its own hooks wherever it is installed.
    hooks = [path for path in _runnable(folder) if "git lfs" not in items.text_of(path)]
    if not hooks:
        return None
    item = Item(GIT_HOOK, f"{place}/{hooks[0].name}" if len(hooks) == 1 else place, dirs.short(folder))
    # husky's hooks lie in a folder named `_`, and only call the project's own, one folder up.
    is_husky = folder.name == "_"
    called = [folder.parent / path.name for path in hooks if is_husky and (folder.parent / path.name).is_file()]
    if folder.is_relative_to(root) and ".git" not in folder.parts:
        hooks_path = str(folder)
        item.files = items.below(folder, hooks_path)
    else:
        top = f"git-hooks/{worktrees.label(place)}"
        name = f"{top}/_" if is_husky else top
        helpers = [path for path in folder.iterdir() if (is_husky or path.suffix == ".sh") and path.is_file()]
        item.files = {f"{name}/{path.name}": path for path in hooks + helpers}
        item.files |= {f"{top}/{path.name}": path for path in called}
        hooks_path = f"{OVERLAY}/{name}"
    _add_needs(item, tree, hooks + called)
    item.settings = {where: {"core.hooksPath": hooks_path} for where in places}
    if tree.setup:
        # `setup` may install what the hooks need, so that is looked for after it.
        for where in places:
            item.settings[where][NEEDS] = item.needs
        item.needs = []
    return item


def _add_needs(item: Item, tree: Worktree, hooks: list[Path]) -> None:
    """Note the programs that these hooks need, since a hook that cannot run would stop every commit."""
    text = "\n".join(map(items.text_of, hooks))
    item.needs = [need for path in hooks for need in user_hooks.needs_of(path)]
    from_repo = re.search(r"\b(npx|npm|pnpm|yarn|node_modules|lint-staged|husky)\b|/\.venv/", text)
    if from_repo and not tree.setup:
        item.stays = "it needs the repo's dependencies, and the repo has no `setup`"
    elif not from_repo:
        item.needs += [
            tool for tool, mention in (("pre-commit", "pre-commit.com"), ("lefthook", "lefthook")) if mention in text
        ]


def _filters(root: Path, place: str, settings: config.Settings) -> Iterator[Item]:
    """Yield an item for the repo's required filters, and one that stays for each edit to an encrypted file."""
    if names := filters.required(root, settings):
        yield Item("git-filter", place, "git's settings", limit=True, settings={place: {FILTERS: names}})
        secret = filters.secret(root, settings)
        why = f"git encrypts it, and {INCLUDE_FILE} does not name it"
        if secret:
            repo = Repo(root)
            changed = secret.intersection([*repo.modified(), *repo.unignored()])
            yield from (Item(ENCRYPTED_EDIT, name, dirs.short(root), stays=why) for name in sorted(changed))
