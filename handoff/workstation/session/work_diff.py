"""Finding what has changed in a handoff's checkouts since they arrived. Nothing is written to them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.core.errors import Failure
from handoff.core.records import Summary
from handoff.core.text import counted, one_line, size
from handoff.git import backup, hashing, plain, run, worktrees
from handoff.git.checkout import FOLDER, GITLINK, git_mode, hash_of, outline, restore
from handoff.git.hashing import Changed
from handoff.git.lossy_disk import Note
from handoff.git.run import fields, git, is_checkout, present, private_git_dir
from handoff.git.snapshot import Repo
from handoff.git.writer import Source, Writer
from handoff.shipment.folder import Shipment
from handoff.workstation.session.hosted import HostedHandoff

MAX_DIFF_BYTES = 20_000_000


def _commits(hosted: HostedHandoff, root: Path, sent: Shipment) -> list[str]:
    """List the session's commits on any branch. A linked worktree's branches are its repo's."""
    known = [tip for other, each in sent.repos.items() for tip in outline(each).tips + sent.older_tips(other)]
    repo = Repo(root)
    ends = ["HEAD", "--branches"] if repo.git_dir == repo.common else ["HEAD", "--not", "--branches"]
    if repo.git_dir == repo.common and os.path.relpath(root, hosted.root) not in sent.repos:
        # The session cloned it, so what its remotes have is not the session's work.
        ends += ["--not", "--remotes"]
    words = ("log", "--reverse", "--format=%h %s", "--ignore-missing", "--stdin", *ends, "--")
    return git(root, *words, feed="".join(f"^{tip}\n" for tip in known), allow=[128]).split("\n")[:-1]


def _is_as_sent(path: Path, file: str | None, algorithm: str) -> bool:
    with suppress(Changed, OSError):
        return bool(file) and hashing.read(str(path), path.lstat(), algorithm) == hash_of(file or "")
    return False


def touched(hosted: HostedHandoff) -> tuple[list[str], list[str]]:
    """List the session's commits and the files that it changed, in every checkout."""
    sent = hosted.sent()
    arrived = hosted.arrival_time()
    tops = [hosted.root / tree.place for tree in hosted.spec().worktrees]
    commits = []
    files = []
    for root, as_sent in _checkouts(hosted, sent).items():
        commits += _commits(hosted, root, sent)
        top = next((top for top in tops if root.is_relative_to(top)), root)
        start = top if tops == [top] else top.parent
        files += [str((root / name).relative_to(start)) for name in _changed_files(root, as_sent, arrived)]
    return commits, files


def _changed_files(root: Path, as_sent: dict[str, Any], arrived: float) -> Iterator[str]:
    """Yield what git's cached view and the files' times show to have changed. Only files that came edited are read."""
    has_start = as_sent["head"] and present(root, [as_sent["head"]])
    listing = ("diff-index", "-z", "--name-only", as_sent["head"]) if has_start else ("ls-files", "-z")
    if private_git_dir(root):
        untracked = plain.contents(root, as_sent["files"]).files
    else:
        untracked = fields(git(root, "ls-files", "-zo", "--exclude-standard"))
    names = {*fields(git(root, *listing)), *Note.read(root / ".git").spelled(untracked, [])}
    for name in sorted(names.union(as_sent["files"])):
        if os.path.lexists(path := root / name):
            changed = not path.is_dir() and path.lstat().st_ctime > arrived
            changed = changed and not _is_as_sent(path, as_sent["files"].get(name), as_sent["object_format"])
        else:
            changed = as_sent["files"].get(name, as_sent["index"].get(name, "")) not in (None, FOLDER)
        if changed:
            yield name


def summary(hosted: HostedHandoff) -> Summary:
    """Return the session's commits, changed files and last words. If git fails, only the last."""
    session = hosted.current()
    answer = hosted.agent.history.answer(session, hosted.mark_of_arrival(session))
    said = (answer.said or answer.error)[:4000]
    try:
        commits, files = touched(hosted)
    except (Failure, OSError):
        return Summary(said=said)
    return Summary([one_line(commit, 100) for commit in commits], files, said)


def diff(hosted: HostedHandoff, stat_width: int, paths: Sequence[str] = ()) -> str:
    """Return the commits and the patch of every checkout. Given a width, return counts in place of the patch.

    Given `paths`, which are places, return only the patch of those.
    """
    sent = hosted.sent()
    contents = hosted.shipments().contents(sent.number) | hosted.shipments().given.contents()
    checkouts = _checkouts(hosted, sent)
    found = ""
    for root, as_sent in checkouts.items():
        place = os.path.relpath(root, hosted.root) if root.is_relative_to(hosted.root) else root.name
        wanted = _within(place, paths)
        if paths and not wanted:
            continue
        prefix = f"{place}/" if len(checkouts) > 1 else ""
        inner = [str(other.relative_to(root)) for other in checkouts if root in other.parents]
        form = [f"--stat={stat_width}"] if stat_width else [f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}"]
        with tempfile.TemporaryDirectory(dir=hosted.folder) as folder:
            # git has none of a plain folder's files, so it is given only those that have changed.
            only = list(_changed_files(root, as_sent, hosted.arrival_time())) if private_git_dir(root) else None
            scratch = _Scratch(Repo(root), Path(folder), only)
            tree = scratch.tree_as_sent(as_sent, contents)
            patch = scratch.diff(tree, form, wanted, inner, MAX_DIFF_BYTES - len(found))
        if paths:
            found += patch
        elif (commits := _commits(hosted, root, sent)) or patch:
            listed = "".join(f"#   {commit}\n" for commit in commits)
            found += f"# {place}: {counted(len(commits), 'commit')}\n{listed}{patch}"
    return found


def _within(place: str, paths: Sequence[str]) -> list[str]:
    """List those of the paths that touch the checkout at this place, as git there takes them."""
    above = ["." for path in paths if path == "." or f"{place}/".startswith(f"{path}/")]
    return above or [f"./{path.removeprefix(f'{place}/')}" for path in paths if path.startswith(f"{place}/")]


def _checkouts(hosted: HostedHandoff, sent: Shipment) -> dict[Path, dict[str, Any]]:
    """Find every checkout, with the short form of the state that the session's work in it started from."""
    hosted.restore_private_git_dirs()
    found = {hosted.root / place: as_sent for place, as_sent in sent.repos.items() if is_checkout(hosted.root / place)}
    unvisited = list(found)
    while unvisited:
        root = unvisited.pop()
        unedited: dict[str, Any] = found[root] | {"index": {}, "files": {}}
        repo = Repo(root)
        # A worktree that the session made starts from its repo's commit.
        made = dict.fromkeys(worktrees.linked(repo) if repo.git_dir == repo.common else [], unedited)
        nested = plain.contents(root, found[root]["files"]).repos if repo.is_plain else worktrees.nested(root)
        for folder in (root / name for name in nested):
            if folder not in found and folder not in made:
                made[folder] = unedited | {"head": _start_of_clone(folder)}
        unvisited += [folder for folder in made if folder not in found]
        found |= {folder: as_sent for folder, as_sent in made.items() if folder not in found}
    return found


def _start_of_clone(root: Path) -> str | None:
    """Return the newest commit below HEAD that a remote has, in a repo that the session cloned or made."""
    own = git(root, "rev-list", "--first-parent", "HEAD", "--not", "--remotes", "--", allow=[128]).split()
    return git(root, "rev-parse", "-q", "--verify", f"{own[-1]}^" if own else "HEAD", allow=[1]).strip() or None


class _Scratch:
    """A temporary index and object store for git to write to, so that the repo's own are only read."""

    def __init__(self, repo: Repo, folder: Path, only: list[str] | None = None) -> None:
        """Prepare to work in `folder`. If `only` is given, no other file is looked at."""
        self._only = only
        self._repo = repo
        self._folder = folder
        (folder / "objects/info").mkdir(parents=True)
        (folder / "objects/info/alternates").write_bytes(os.fsencode(f"{repo.common}/objects\n"))
        self._variables = {"GIT_OBJECT_DIRECTORY": f"{folder}/objects", "GIT_INDEX_FILE": f"{folder}/index"}
        self._options = ("-c", "core.compression=0", "-c", f"lfs.storage={folder}/lfs", "-c", "core.safecrlf=false")

    def _git(self, *words: str, folder: Path | None = None, feed: str = "") -> str:
        """Run git on the scratch index. A file that cannot be added, as for want of its filter, is passed over."""
        where = {"GIT_DIR": str(self._repo.git_dir), "GIT_WORK_TREE": str(folder or self._repo.root)}
        allow = [1, 128] if words[0] == "add" else []
        return git(
            folder or self._repo.root, *self._options, *words, feed=feed, allow=allow, env=self._variables | where
        )

    def tree_as_sent(self, as_sent: dict[str, Any], contents: dict[str, Source]) -> str:
        """Write the tree of the commit with the laptop's uncommitted work on it, less ignored files. Return its id."""
        repo = self._repo
        edited = {*as_sent["index"], *as_sent["files"]} if self._only is None else set(self._only)
        sent = restore(as_sent, repo.tree(as_sent["head"]))
        feed = "".join(f"{name}\0" for name in as_sent["files"])
        ignored = (
            set(fields(git(repo.root, "check-ignore", "-z", "--stdin", feed=feed, allow=[1, 128]))) if feed else ()
        )
        work = self._folder / "work"
        work.mkdir()
        writer = Writer(work)
        entries: list[str] = []
        for name in sorted(edited.difference(ignored)):
            file = sent.files.get(name)
            entry = sent.index.get(name, "")
            if file is None and not (entry.startswith("S ") or f" {GITLINK} " in entry):
                if as_sent["head"]:
                    # Mode zero deletes the entry. It goes first, since a folder may have taken the file's place.
                    entries.insert(0, f"0 {'0' * len(as_sent['head'])}\t{name}\0")
            elif file and file != FOLDER and hash_of(file) in contents:
                # As a file, so that git converts it as it will today's.
                writer.write(name, file, contents[hash_of(file)])
            elif file and file != FOLDER:
                entries.append(f"{git_mode(file)} {hash_of(file)}\t{name}\0")
        self._git("read-tree", as_sent["head"] or "--empty")
        self._git("update-index", "-z", "--replace", "--index-info", feed="".join(entries))
        self._git("add", "--force", "--ignore-removal", "--ignore-errors", ".", folder=work)
        return self._git("write-tree", "--missing-ok").strip()

    def _respell_untracked(self) -> None:
        """Give files the names that they came with, if the disk has listed them in lower case."""
        note = Note.read(self._repo.git_dir)
        if note.names is None:
            return
        rows = [row.split("\t", 1) for row in fields(self._git("ls-files", "-z", "--stage"))]
        tracked = fields(git(self._repo.root, "ls-files", "-z"))
        names = note.spelled([name for _, name in rows], tracked)
        self._git("read-tree", "--empty")
        feed = "".join(f"{entry}\t{name}\0" for (entry, _), name in zip(rows, names, strict=True))
        self._git("update-index", "-z", "--index-info", feed=feed)

    def diff(self, tree: str, form: list[str], wanted: list[str], inner: list[str], room: int) -> str:
        """Return the changes from that tree to the files as they are, but for those of the `inner` checkouts.

        If any paths are `wanted`, only those count.
        """
        (self._folder / "index").unlink(missing_ok=True)
        if (self._repo.git_dir / "index").exists():
            shutil.copy2(self._repo.git_dir / "index", self._folder / "index")
        if self._only is None:
            self._git("add", "--all", "--ignore-errors", ".")
        else:
            root = self._repo.root
            names = [name for name in self._only if (root / name).is_symlink() or (root / name).is_file()]
            feed = "".join(f"{name}\0" for name in sorted(set(names).difference(backup.ignored(self._repo, names))))
            self._git("update-index", "--add", "-z", "--stdin", feed=feed)
        self._respell_untracked()
        words = ("diff-index", "--cached", "-M", "--patch" if len(form) > 1 else "--summary", *form, tree)
        paths = wanted + [f":(exclude,literal){name}" for name in inner]
        with run.start(
            self._repo.root, "-c", "core.quotePath=false", *words, "--", *paths, env=self._variables
        ) as process:
            assert process.stdout and process.stderr
            patch = process.stdout.read(max(room, 0) + 1)
            if len(patch) > room:
                process.kill()
                message = f"The changes are larger than {size(MAX_DIFF_BYTES)}."
                raise Failure("too_large", message, "Add --stat to see which files they are in.")
            complaint = process.stderr.read() if process.wait() else b""
            if complaint:
                raise run.failure(self._repo.root, "diff-index", complaint)
        return os.fsdecode(patch)
