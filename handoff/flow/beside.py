"""Work that came back beside the user's checkouts: how to merge it, and whether that has been done."""

from __future__ import annotations

import shlex
from pathlib import Path

from handoff.cargo.crate import Shipment
from handoff.cargo.homes import Homes
from handoff.cargo.keeper import Keeper
from handoff.core.records import Handoff
from handoff.core.text import some
from handoff.git import keep
from handoff.git.checkout import changes, outline
from handoff.git.run import git, is_checkout, present
from handoff.git.snapshot import Repo
from handoff.store.journal import Journal
from handoff.system import dirs


def homes(handoff: Handoff) -> Homes:
    return Homes({tree.place: Path(tree.source) for tree in handoff.visit.worktrees})


def handoff_of(journal: Journal, cwd: Path) -> Handoff | None:
    """The handoff whose returned copy holds this folder."""
    top = dirs.returned("")
    id = cwd.relative_to(top).parts[0] if top in cwd.parents else ""
    return journal.get(id) if journal.has(id) else None


def advice(handoff: Handoff, overlaps: list[str], sent: Shipment, back: Shipment) -> list[str]:
    id, keeper = handoff.id, Keeper(handoff.id, dirs.kept(handoff.id), back.links)
    lines = [
        f"Your checkout is untouched, because {some(overlaps, 3)}. The session and its work are in "
        f"{dirs.short(dirs.returned(id))}.",
        "To merge, commit all of your own work, then:",
    ]
    for place in reversed(back.repos):
        copy, home = dirs.returned(id) / place, homes(handoff).of(place)
        there, here = shlex.quote(str(copy)), shlex.quote(str(home))
        old, new = outline(sent.repos.get(place, back.repos[place])), outline(back.repos[place])
        bases = keep.below(Repo(copy), keeper.ref(place, "base"))
        if place not in sent.repos or not is_checkout(home):
            linked = place in back.links or home.exists()
            lines.append(f"  # {there} is the session's own" if linked else f"  cp -R {there} {here}")
            continue
        if git(copy, "status", "--porcelain"):
            lines.append(f"  git -C {there} add -A && git -C {there} commit -m 'The work of handoff {id}'")
        elif new.head == old.head and not bases:
            continue
        # With what travelled as an ancestor of both sides, only what each did to it can conflict.
        for base in bases:
            lines.append(f"  git -C {there} merge --no-edit -s ours {base}")
            lines.append(f"  git -C {here} pull --no-rebase --no-edit --ff -s ours {there} {base}")
        moved = [name for name in changes(old.refs, new.refs) if name.startswith(("refs/heads/", "refs/tags/"))]
        if set(moved) - {new.branch} and place not in back.links:
            specs = " ".join(f"'refs/{kind}/*:refs/{kind}/handoff-{id}/*'" for kind in ("heads", "tags"))
            lines.append(f"  git -C {here} fetch --no-tags {there} {specs}")
        if any(stash not in old.stashes for stash in new.stashes) and place not in back.links:
            lines.append(f"  git -C {there} stash list  # the session's stashes are only there")
        lines.append(f"  git -C {here} pull --no-rebase --no-edit --no-ff {there} HEAD")
    return [*lines, f"Once that is committed, `handoff back {id}` moves the session to your checkout."]


def unmerged(handoff: Handoff) -> list[Path]:
    """The copies with work that their checkout lacks."""
    found = []
    for tree in handoff.visit.worktrees:
        copy, home = dirs.returned(handoff.id) / tree.place, Path(tree.source)
        if is_checkout(copy):
            head = git(copy, "rev-parse", "-q", "--verify", "HEAD", allow=[1]).strip()
            known = is_checkout(home) and present(home, [head])
            lacking = not known or git(home, "rev-list", "-n1", head, "^HEAD", "--", allow=[128])
            if lacking or git(copy, "status", "--porcelain"):
                found.append(copy)
    return found


def was_pulled(handoff: Handoff) -> bool:
    """git names the source in the message of a merge."""
    words = ("log", "-n1", "--merges", "--fixed-strings", f"--grep=returned/{handoff.id}/", "--format=%H")
    homes = [Path(tree.source) for tree in handoff.visit.worktrees]
    return any(git(home, *words, allow=[128]) for home in homes if is_checkout(home))
