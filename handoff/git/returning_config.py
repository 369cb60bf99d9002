"""Deciding which git settings come back to the laptop with a session's work.

A setting from the workstation could redirect or force the user's next push. So the user's repo takes only the upstream
of a branch that the session made, and a copy that stays on the laptop gets the settings of the user's own checkout.
"""

from __future__ import annotations

import re
from dataclasses import replace

from handoff.git import apply, config
from handoff.git.checkout import Checkout, Listing
from handoff.git.snapshot import Repo

Pairs = list[list[str]]
# Without these, a copy's files or objects would be read wrongly.
_OF_THE_COPY = re.compile(r"core\..+|extensions\.partialclone|remote\..+\.(promisor|partialclonefilter)")
# What `git clone` and `git submodule update` write.
_OF_A_CLONE = re.compile(r"remote\..+\.(url|fetch|tagopt)|branch\..+\.(remote|merge)|submodule\..+")
# These describe one git folder, and would be false of another.
_NOT_LENT = re.compile(
    r"core\.(bare|worktree|repositoryformatversion|hookspath|fsmonitor|splitindex|ignorecase|precomposeunicode"
    r"|autocrlf|eol|filemode|sparsecheckout.*)|(extensions|include|includeif|index|maintenance|handoff)\..+"
    r"|lfs\.storage|remote\..+\.(promisor|partialclonefilter)"
)
# In a copy's settings: the checkout that has lent its own.
_LENDER = "handoff.checkout"


def _by_key(pairs: Pairs) -> dict[str, list[str]]:
    """Group the values of settings by their key."""
    values: dict[str, list[str]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return values


def new_upstreams(sent: Checkout, ours: Checkout, theirs: Checkout, refs: Listing) -> Pairs:
    """Return the upstream settings of the session's new branches, where they name a remote that the user has.

    `refs` are the user's refs once the work has arrived.
    """
    own = _by_key(ours.config)
    brought = _by_key(theirs.config)
    upstreams = []
    for ref, commit in theirs.refs.items():
        if not ref.startswith("refs/heads/") or ref in sent.refs or refs.get(ref) != commit:
            continue
        section = f"branch.{ref.removeprefix('refs/heads/')}"
        remote = brought.get(f"{section}.remote", [""])[-1]
        merge = brought.get(f"{section}.merge", [""])[-1]
        pairs = [[f"{section}.remote", remote], [f"{section}.merge", merge]]
        is_known = remote == "." or f"remote.{remote}.url" in own
        # A run that was cut may have written one of the two.
        is_free = all(own.get(key, [value]) == [value] for key, value in pairs)
        if is_known and is_free and merge.startswith("refs/heads/"):
            upstreams += pairs
    return upstreams


def changed_keys(old: Pairs, new: Pairs, own: Pairs) -> list[str]:
    """List the settings that the session added or changed, and that have another value in `own`."""
    before = _by_key(old)
    here = _by_key(own)
    return [
        key
        for key, values in _by_key(new).items()
        if values not in (before.get(key), here.get(key)) and not _OF_THE_COPY.fullmatch(key)
    ]


def as_cloned(pairs: Pairs) -> Pairs:
    """Return the settings that a repo of the session's own keeps: where it came from, and how its files are read."""
    return [[key, value] for key, value in pairs if _OF_THE_COPY.fullmatch(key) or _OF_A_CLONE.fullmatch(key)]


def lend(original: Repo, copy: Repo, theirs: Checkout, upstreams: Pairs) -> None:
    """Give a copy on the laptop the settings and hooks of the user's checkout, in place of the workstation's."""
    present = config.read(copy.root)
    if any(key == _LENDER for _, key, _ in present):
        # The user may have changed them in the copy since.
        return
    settings = config.read(original.root)
    wanted = _by_key([[key, value] for scope, key, value in settings if scope != "command"])
    inherited = _by_key([[key, value] for scope, key, value in present if scope in ("system", "global")])
    lent = []
    for key, values in wanted.items():
        shared = inherited.get(key, [])
        if not _NOT_LENT.fullmatch(key):
            own_values = values[len(shared) :] if values[: len(shared)] == shared else values
            lent += [[key, value] for value in own_values]
    lent += [pair for pair in upstreams if pair[0] not in wanted]
    # By its full path: a relative one would run the hooks that came from the workstation.
    lent += [["core.hooksPath", str(config.hooks_folder(original.root, settings))], [_LENDER, str(original.root)]]
    apply.configure(copy, replace(theirs, config=[pair for pair in theirs.config if _OF_THE_COPY.fullmatch(pair[0])]))
    with open(copy.git_dir / "config", "a", errors="surrogateescape") as file:
        file.write(config.as_text(lent))
    # git-crypt looks for its keys in the git folder.
    keys = original.common / "git-crypt"
    link = copy.common / "git-crypt"
    if keys.is_dir() and not link.is_symlink() and not link.exists():
        link.symlink_to(keys)
