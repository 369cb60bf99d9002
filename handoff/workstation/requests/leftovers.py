"""Finding what a session has made on the workstation that no shipment holds. `back` names it, and `gc` keeps it."""

from __future__ import annotations

import functools
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from handoff.git import private_dirs
from handoff.git.checkout import outline
from handoff.git.lossy_disk import Note
from handoff.git.run import git, present
from handoff.git.snapshot import INBOX, JJ
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Snapshot
from handoff.system import files
from handoff.workstation.requests import giving
from handoff.workstation.session.hosted import HostedHandoff

# Ignored folders that a package manager or compiler makes again.
_REBUILT = {
    *("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"),
    *(".gradle", ".next", ".turbo", ".dart_tool"),
}
_PATH = re.compile(r"(?<![\w./])(?:~|\$HOME)?(?:/[\w@%+=.,-]+)+")
_IN_A_PACKAGE = re.compile(r"(?<![\w@+./-])(?:[\w@+./-]*/)?(?:node_modules|site-packages)/[\w@][\w@+.-]*/[\w@+./-]+")
# A package's files are written within this time of each other.
_INSTALL_SECONDS = 2


def in_folder(hosted: HostedHandoff, snapshots: list[Snapshot], shipment: Shipment) -> list[Path]:
    """List ignored files, files beside the worktrees, and git folders with refs of a kind that does not travel."""
    root = hosted.root
    arrived = hosted.sent()
    # The laptop has the overlay's files.
    copies = hosted.overlay.copies()
    roots = [repo.root for _, repo, _ in snapshots]
    found = _beside(root, [folder for folder in roots if folder.is_relative_to(root)])
    for place, repo, checkout in snapshots:
        inner = [folder for folder in roots if folder != repo.root]
        sent = {*checkout.files, *(os.path.relpath(path, repo.root) for path in copies)}
        # If jj has said what it shows, that has been sent, and the rest is its operation log.
        is_jj_sent = bool(shipment.changes(place).tips)
        for name in Note.read(repo.git_dir).spelled([name.rstrip("/") for name in repo.ignored()], []):
            if not (is_jj_sent and name.partition("/")[0] == JJ):
                found += _not_sent(repo.root, name, sent, inner)
        if place not in shipment.links:
            family = [other for other in shipment.repos if shipment.links.get(other, other) == place]
            tips = "".join(f"^{tip}\n" for other in family for tip in outline(shipment.repos[other]).tips)
            tips += "".join(f"^{id}\n" for id in present(repo.root, arrived.older_tips(place)))
            excluded = ["--exclude=refs/remotes/*", *["--exclude=refs/jj/*"] * is_jj_sent]
            if git(repo.root, "rev-list", "-n1", *excluded, "--all", "--stdin", feed=tips):
                found.append(repo.git_dir)
    found = [path for path in found if not (path.is_relative_to(hosted.cwd / INBOX) and giving.is_as_given(path))]
    return [path for path in dict.fromkeys(found) if path not in copies and path != root / private_dirs.OWN]


def _not_sent(root: Path, name: str, sent: set[str], repos: list[Path]) -> list[Path]:
    """List what was not sent of an ignored file or folder. A folder stands for its files if none of them was."""
    path = root / name
    if path.name in _REBUILT or path in repos:
        return []
    # A repo that the session has made of a plain folder is only of use as a whole.
    if path.is_symlink() or not path.is_dir() or path.name == ".git":
        return [] if name in sent else [path]
    try:
        inside = sorted(path.iterdir())
    except OSError:
        # Such as a database's folder that a container owns.
        return [path]
    found = [each for child in inside for each in _not_sent(root, f"{name}/{child.name}", sent, repos)]
    return [path] if len(found) > 3 and found == inside else found


def _beside(root: Path, repos: list[Path]) -> list[Path]:
    """List what lies in the handoff's folder and in no repo."""
    on_the_way = {up for repo in repos for up in repo.parents if up.is_relative_to(root)} | {root}
    between = [folder for folder in on_the_way if not any(folder.is_relative_to(repo) for repo in repos)]
    # Not by name: a disk that ignores case may list a repo under another spelling.
    ours = [folder.lstat() for folder in (*on_the_way, *repos)]
    entries = (entry for folder in between for entry in folder.iterdir())
    return sorted(entry for entry in entries if not any(os.path.samestat(entry.lstat(), each) for each in ours))


def in_history(hosted: HostedHandoff, repos: list[Path]) -> list[Path]:
    """List the session's files that only its history leads to: patched packages, and files elsewhere."""
    packaged: set[str] = set()
    paths: set[str] = set()
    for id in hosted.sessions():
        for text in hosted.agent.history.texts(id, "/", hosted.mark_of_arrival(id)):
            packaged.update(name.rstrip(".,") for name in _IN_A_PACKAGE.findall(text))
            paths.update(name.rstrip(".,") for name in _PATH.findall(text))
    return _patched(hosted, repos, sorted(packaged)) + _elsewhere(hosted, repos, sorted(paths))


def _elsewhere(hosted: HostedHandoff, repos: list[Path], named: list[str]) -> list[Path]:
    """List what was written outside the handoff's folder since it began, if the history names it or its folder."""
    arrived = hosted.arrival_time()
    skipped = (hosted.root, *repos, Path("/proc"), Path("/sys"), Path("/dev"))

    def written(path: Path) -> list[Path]:
        # Dot files, which may hold a sign-in, and an agent's own scratch files are the programs' business.
        own = any(part.startswith((".", f"{hosted.agent.program.word}-")) or part in _REBUILT for part in path.parts)
        with suppress(OSError):
            status = path.lstat()
            if (
                own
                or status.st_uid != os.getuid()
                or status.st_mtime <= arrived
                or any(map(path.is_relative_to, skipped))
            ):
                return []
            # Skip a folder that every program writes to, such as /tmp.
            if stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_ISVTX and path not in hosted.root.parents:
                inside = sorted(path.iterdir())
                found = [each for child in inside for each in written(child)]
                return [path] if len(found) > 3 and found == inside else found
            return [path] if stat.S_ISREG(status.st_mode) else []
        return []

    names = (re.sub(r"^(~|\$HOME)", lambda _: str(Path.home()), name) for name in named)
    found = dict.fromkeys(path for name in names for path in written(Path(os.path.normpath(name))))
    return [path for path in found if found.keys().isdisjoint(path.parents)]


def _patched(hosted: HostedHandoff, repos: list[Path], names: list[str]) -> list[Path]:
    """List the named files of installed packages that are newer than their install."""

    @functools.cache
    def installed(folder: Path) -> float:
        return min(each.lstat().st_mtime for each in folder.iterdir()) + _INSTALL_SECONDS

    found = []
    for path in dict.fromkeys(Path(os.path.normpath(start / name)) for start in (hosted.cwd, *repos) for name in names):
        with suppress(OSError):
            if path.is_relative_to(hosted.root) and path.is_file() and path.lstat().st_mtime > installed(path.parent):
                found.append(path)
    return found


def write_listing(hosted: HostedHandoff, paths: list[Path]) -> tuple[list[str], list[str]]:
    """Keep the list of what stays. Return its names, and the command that writes it all out as an archive."""
    root = hosted.root
    # tar starts in the handoff's folder, and takes the first slash off a full path.
    names = [f"./{path.relative_to(root)}" if path.is_relative_to(root) else str(path) for path in paths]
    listing = hosted.folder / "leftovers"
    files.write(listing, "".join(f"{name}\0" for name in names))
    command = ["tar", "-cf", "-", "-C", str(root), "--null", "-T", str(listing)]
    return [name.removeprefix("./") for name in names], command


def named_patches(hosted: HostedHandoff) -> list[Path]:
    """List the patched files that `back` has named. By now the history has been moved out."""
    listing = hosted.folder / "leftovers"
    names = os.fsdecode(listing.read_bytes()).split("\0") if listing.exists() else []
    return [
        hosted.root / name
        for name in names
        if name.startswith("./") and _IN_A_PACKAGE.search(name) and (hosted.root / name).exists()
    ]
