"""Work that came back beside the user's checkouts: how to merge it, and whether that has been done."""

from __future__ import annotations

import shlex
from pathlib import Path

from handoff.core.laptop_record import Handoff
from handoff.core.records import Worktree
from handoff.core.text import some
from handoff.git import backup
from handoff.git.checkout import changes, outline
from handoff.git.combine import both_changed
from handoff.git.run import git, is_checkout, present
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import shipments
from handoff.shipment.backup_refs import Keeper
from handoff.shipment.folder import Shipment
from handoff.system import dirs

_MERGE = "To merge, commit all of your own work, then:"


def advice(handoff: Handoff, overlaps: list[str], sent: Shipment, back: Shipment) -> list[str]:
    """Return the lines that say where the work is, and the commands that merge it. Commands are indented."""
    id = handoff.id
    lines = [
        f"Your checkout is untouched, because {some(overlaps, 3)}. The session and its work are in "
        f"{dirs.short(dirs.returned(id))}.",
    ]
    if gone := [dirs.short(tree.source) for tree in handoff.spec.worktrees if _has_vanished(tree, back)]:
        lines.append(f"If you have moved {some(gone)}, `handoff back {id} --into FOLDER` brings the work there.")
        return [*lines, "If it is gone for good, go on in that copy."]
    plain = [place for place in back.repos if place in sent.plain]
    if plain:
        lines += _for_plain_folders(handoff, plain, overlaps, back)
        if not any(place in sent.repos for place in back.repos.keys() - plain):
            return lines
    lines.append("To merge the repos with git instead, commit all of your own work, then:" if plain else _MERGE)
    apart = []
    for place in (place for place in reversed(back.repos) if place not in plain):
        copy = dirs.returned(id) / place
        home = shipments.homes(handoff).of(place)
        if place in sent.repos and is_checkout(home):
            lines += [f"  {line}" for line in _recipe(id, place, home, sent, back)]
            edited = changes(sent.repos[place]["files"], back.repos[place]["files"])
            apart += [str(copy / name) for name in backup.ignored(Repo(copy), edited)]
        elif place in back.links or home.exists():
            apart.append(str(copy))
        else:
            lines.append(f"  cp -R {shlex.quote(str(copy))} {shlex.quote(str(home))}")
    if apart:
        lines.append(f"That does not merge {some([dirs.short(path) for path in apart], 20)}. Take what you need of it.")
    return [*lines, f"Once that is committed, `handoff back {id}` moves the session to your checkout."]


def _has_vanished(tree: Worktree, back: Shipment) -> bool:
    """Return whether a checkout's folder is gone. A linked worktree that the user has removed is not missed."""
    return tree.place not in back.links and not Path(tree.source).exists()


def _for_plain_folders(handoff: Handoff, places: list[str], overlaps: list[str], back: Shipment) -> list[str]:
    """List the lines that say how to settle the overlaps of plain folders, which git cannot merge."""
    commands = []
    for place in places:
        copy = dirs.returned(handoff.id) / place
        home = shipments.homes(handoff).of(place)
        names = {*shipments.last_sent(handoff).repos[place]["files"], *back.repos[place]["files"]}
        for name in sorted(name for name in names if f"{home.name}: {both_changed(name)}" in overlaps):
            commands.append(f"  diff -uN {shlex.quote(str(home / name))} {shlex.quote(str(copy / name))}")
    settle = "Make each file that overlaps the same in your folder and in that copy, or move it out of the copy."
    return [f"{settle} Then `handoff back {handoff.id}` brings in the rest, and the session with it.", *commands]


def _recipe(id: str, place: str, home: Path, sent: Shipment, back: Shipment) -> list[str]:
    """List the commands that merge one copy into its checkout."""
    copy = dirs.returned(id) / place
    old = outline(sent.repos[place])
    new = outline(back.repos[place])
    there = shlex.quote(str(copy))
    here = shlex.quote(str(home))
    lines = []
    if place not in back.links:
        moved = [name for name in changes(old.refs, new.refs) if name.startswith(("refs/heads/", "refs/tags/"))]
        if set(moved) - {new.branch}:
            specs = " ".join(f"'refs/{kind}/*:refs/{kind}/handoff-{id}/*'" for kind in ("heads", "tags"))
            lines.append(f"git -C {here} fetch --no-tags {there} {specs}")
        if any(stash not in old.stashes for stash in new.stashes):
            lines.append(f"git -C {there} stash list  # the session's stashes are only there")
    bases = backup.below(Repo(copy), Keeper(id, dirs.kept(id), back.links).ref(place, "base"))
    # A commit would conclude an unfinished merge or rebase, conflict markers and all.
    unfinished = any(not name.startswith("info/") for name in new.state)
    if unfinished:
        lines.append(f"# First finish or abort the merge or rebase in {there}.")
    if _is_dirty(copy):
        guard = f'test -z "$(git -C {there} ls-files -u)" && ' if unfinished else ""
        lines.append(f"{guard}git -C {there} add -A && git -C {there} commit -m 'The work of handoff {id}'")
    elif new.head == old.head and not bases:
        return lines
    stores = [Repo(folder).common / "lfs" for folder in (copy, home)]
    if any(store.is_dir() for store in stores):
        # Copy the LFS objects first, or the pull would ask the remote for them.
        source, target = (shlex.quote(str(store)) for store in stores)
        lines.append(f"mkdir -p {source}/objects {target} && cp -Rf {source}/objects {target}")
    unrelated = " --allow-unrelated-histories" if old.head is None else ""
    pull = f"git -C {here} pull --no-rebase --no-edit{unrelated}"
    # With what travelled as an ancestor of both sides, only what each did to it can conflict.
    for base in bases:
        lines += [f"git -C {there} merge --no-edit{unrelated} -s ours {base}", f"{pull} --ff -s ours {there} {base}"]
    # A merge commit in a submodule is one that the repo around it has not recorded.
    nested = any(place.startswith(f"{other}/") for other in back.repos.keys() - back.plain) and place not in back.links
    return [*lines, f"{pull} {'--ff' if nested else '--no-ff'} {there} HEAD"]


def _is_dirty(copy: Path) -> bool:
    return bool(git(copy, "status", "--porcelain", allow=[128]))


def unmerged(handoff: Handoff) -> list[Path]:
    """List the copies with work that their checkout lacks. A worktree that the user has removed needs none."""
    folders = [dirs.returned(handoff.id) / tree.place for tree in handoff.spec.worktrees if tree.plain]
    # Only a repeated `back` can tell that a plain folder has all the work.
    has_rejoined = handoff.back.result is not None and handoff.back.result.rejoined
    return [folder for folder in folders if folder.is_dir() and not has_rejoined] + unmerged_repos(handoff)


def unmerged_repos(handoff: Handoff) -> list[Path]:
    """List those copies of `unmerged` that are repos."""
    found = []
    for tree in (tree for tree in handoff.spec.worktrees if not tree.plain):
        copy = dirs.returned(handoff.id) / tree.place
        home = Path(tree.source)
        if is_checkout(copy) and (is_checkout(home) or (copy / ".git").is_dir()):
            head = git(copy, "rev-parse", "-q", "--verify", "HEAD", allow=[1]).strip()
            known = is_checkout(home) and present(home, [head])
            if not known or git(home, "rev-list", "-n1", head, "^HEAD", "--", allow=[128]) or _is_dirty(copy):
                found.append(copy)
    return found


def was_pulled(handoff: Handoff) -> bool:
    """Return whether the user has merged any of the session's work into a checkout."""
    repos = [tree for tree in handoff.spec.worktrees if not tree.plain and is_checkout(Path(tree.source))]
    return any(_was_pulled(handoff, tree) for tree in repos)


def _was_pulled(handoff: Handoff, tree: Worktree) -> bool:
    """Return whether the checkout has a commit of the session's, or a merge that git has named after the copy."""
    copy = dirs.returned(handoff.id) / tree.place
    home = Path(tree.source)
    named = f"--grep=returned/{handoff.id}/"
    if git(home, "log", "-n1", "--merges", "--fixed-strings", named, "--format=%H", allow=[128]):
        return True
    # Once the session has rejoined, `gc` frees the record of what was sent. It may also have been lost.
    has_record = shipments.folder(handoff.id).is_whole(handoff.sent.shipment)
    if not is_checkout(copy) or not has_record or (handoff.back.result and handoff.back.result.rejoined):
        return False
    # Both sides may have taken the same commits from a remote.
    old = present(copy, outline(shipments.last_sent(handoff).repos[tree.place]).tips)
    own = git(copy, "rev-list", "--first-parent", "HEAD", "--not", "--remotes", *old, "--", allow=[128]).split()
    return any(git(home, "merge-base", id, "HEAD", allow=[1, 128]).strip() == id for id in present(home, own[-1:]))
