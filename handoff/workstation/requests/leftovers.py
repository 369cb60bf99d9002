"""What a session has made on the workstation that no shipment holds."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from handoff.git.checkout import outline
from handoff.git.run import git, present
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Snapshot
from handoff.workstation.hosted import HostedHandoff

# Ignored folders that a package manager or compiler makes again.
_REBUILT = {
    *("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"),
    *(".gradle", ".next", ".turbo", ".dart_tool"),
}
_PATH = re.compile(r"(?<![\w./])(?:~|\$HOME)?(?:/[\w@%+=.,-]+)+")


def in_folder(hosted: HostedHandoff, snapshots: list[Snapshot], shipment: Shipment) -> list[Path]:
    """Ignored files, files beside the worktrees, and git folders with refs of a kind that does not travel."""
    # The laptop has the overlay's files.
    root, copies, arrived = hosted.root, hosted.overlay.copies(), hosted.sent()
    roots = [repo.root for _, repo, _ in snapshots]
    found = _beside(root, [folder for folder in roots if folder.is_relative_to(root)])
    for place, repo, checkout in snapshots:
        inner = [folder for folder in roots if folder != repo.root]
        sent = {*checkout.files, *(os.path.relpath(path, repo.root) for path in copies)}
        for name in (name.rstrip("/") for name in repo.ignored()):
            found += _not_sent(repo.root, name, sent, inner)
        if place not in shipment.links:
            family = [other for other in shipment.repos if shipment.links.get(other, other) == place]
            tips = "".join(f"^{tip}\n" for other in family for tip in outline(shipment.repos[other]).tips)
            tips += "".join(f"^{id}\n" for id in present(repo.root, arrived.older_tips(place)))
            if git(repo.root, "rev-list", "-n1", "--exclude=refs/remotes/*", "--all", "--stdin", feed=tips):
                found.append(repo.git_dir)
    return [path for path in dict.fromkeys(found) if path not in copies]


def _not_sent(root: Path, name: str, sent: set[str], repos: list[Path]) -> list[Path]:
    """A folder stands for its files if none of them was sent."""
    path = root / name
    if path.name in _REBUILT or path in repos:
        return []
    if path.is_symlink() or not path.is_dir():
        return [] if name in sent else [path]
    try:
        inside = sorted(path.iterdir())
    except OSError:
        # Such as a database's folder that a container owns.
        return [path]
    found = [each for child in inside for each in _not_sent(root, f"{name}/{child.name}", sent, repos)]
    return [path] if len(found) > 3 and found == inside else found


def _beside(root: Path, repos: list[Path]) -> list[Path]:
    on_the_way = {up for repo in repos for up in repo.parents if up.is_relative_to(root)} | {root}
    between = [folder for folder in on_the_way if not any(folder.is_relative_to(repo) for repo in repos)]
    return sorted(entry for folder in between for entry in folder.iterdir() if entry not in {*on_the_way, *repos})


def elsewhere(hosted: HostedHandoff, repos: list[Path]) -> list[Path]:
    """Files outside the handoff's folder that the workstation's history names, and that were written since it began."""
    session, home = hosted.spec().session, Path.home()
    arrived = hosted.arrival_time()
    texts = hosted.agent.history.texts(session, "/", hosted.record().marks["arrived"])
    names = {re.sub(r"^(~|\$HOME)", lambda _: str(home), name).rstrip(".,") for t in texts for name in _PATH.findall(t)}
    found = []
    for path in map(Path, sorted(map(os.path.normpath, names))):
        # Dot files, which may hold a sign-in, and an agent's own scratch files are the programs' business.
        own = any(part.startswith((".", f"{hosted.agent.program.word}-")) for part in path.parts)
        if not own and not any(
            path.is_relative_to(folder) for folder in (hosted.root, *repos, Path("/proc"), Path("/sys"))
        ):
            with suppress(OSError):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) and status.st_uid == os.getuid() and status.st_mtime > arrived:
                    found.append(path)
    return found
