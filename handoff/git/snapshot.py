"""Taking a snapshot of a checkout on this disk, without writing a byte to it.

A snapshot hashes each file as it is on the disk, and not as git sees it through its filters.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from handoff.core.errors import Failure
from handoff.git import config, lfs, limits, lossy_disk, plain, table_refs
from handoff.git.checkout import FOLDER, GITLINK, Checkout, Listing, entry_id, hash_of
from handoff.git.hashing import Changed, Hasher, blob_hash
from handoff.git.run import fields, git, present, private_git_dir
from handoff.git.writer import folds_names, one_spelling
from handoff.store import answers

# Files of the git folder that travel: those of a merge, rebase or bisect under way, and the sparse patterns.
STATE = re.compile(
    r"(MERGE_(HEAD|MSG|MODE|AUTOSTASH)|(CHERRY_PICK|REVERT|REBASE)_HEAD|SQUASH_MSG|BISECT_[A-Z_]+"
    r"|info/(sparse-checkout|attributes)|(rebase-merge|rebase-apply|sequencer)/.+)"
)
_WEIGH_AFTER_BYTES = 200_000_000
INCLUDE_FILE = ".worktreeinclude"
# The folder of a jj workspace, which never travels.
JJ = ".jj"
# The folder, in the session's own, for files of `send` that have no place in a checkout. The agent may read it unasked.
INBOX = ".handoff-inbox"
_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/bisect", "refs/rewritten", "refs/stash")


class Repo:
    """A checkout on this disk. It remembers hashes, so that a second snapshot reads only what changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # One path per call: a path may hold a newline.
        answer = git(root, "rev-parse", "--show-object-format", "--absolute-git-dir")
        self.object_format, _, git_dir = answer.partition("\n")
        self.git_dir = Path(git_dir[:-1])
        pointer = self.git_dir / "commondir"
        # The git folder that linked worktrees share. For a main checkout it is `git_dir`.
        self.common = (self.git_dir / pointer.read_text().rstrip("\n")).resolve() if pointer.exists() else self.git_dir
        # Whether it is no repo, and is read through a private git directory.
        self.is_plain = private_git_dir(root) is not None
        # Of a plain folder that leaves: the files that stay for a secret in their text, each with its line.
        self.withheld: dict[str, int] = {}
        # The names that the last snapshot was told to look at.
        self._also: list[str] = []
        # The last snapshot's folders that are repos of their own.
        self.nested: list[str] = []
        # Its ignored files that travel, since `.worktreeinclude` names them or the user has said so.
        self.included: list[str] = []
        # The files that it left out because they changed as they were read, if it was lenient.
        self.unsteady: list[str] = []
        # The size of its files.
        self.bytes = 0
        # git's settings as the last snapshot read them.
        self.settings: config.Settings = []
        # Of the last snapshot: the bytes of state that git keeps in no file.
        self.table_state: dict[str, bytes] = {}
        self._files = Hasher(root, self.object_format)
        self._state = Hasher(self.git_dir, self.object_format)
        self._tree: tuple[str | None, Listing] = (None, {})

    def tree(self, commit: str | None) -> Listing:
        """Return the commit's files, as the index would list them."""
        if commit != self._tree[0]:
            rows = fields(git(self.root, "ls-tree", "-rz", "--full-tree", commit)) if commit else []
            parsed = (row.partition("\t") for row in rows)
            self._tree = (commit, {path: f"H {row[:6]} {row.rpartition(' ')[2]} 0" for row, _, path in parsed})
        return self._tree[1]

    def snapshot(self, also: Iterable[str] = (), lenient: bool = False) -> Checkout:
        """Read the whole checkout: refs, index, files and any operation under way.

        `also` names files to look at even if they are ignored now, so that none seems deleted by a new rule. `lenient`
        leaves out a file that changes as it is read, where otherwise `Changed` is raised.
        """
        checkout = Checkout(self.object_format)
        note = lossy_disk.Note.read(self.git_dir)
        self._also = also = list(also)
        with ThreadPoolExecutor(2) as pool:
            others = pool.submit(self._untracked)
            refs = pool.submit(self._read_refs, checkout, note)
            checkout.index = self._index()
            names = list(dict.fromkeys(note.spelled([*checkout.index, *also, *others.result()], checkout.index)))
            refs.result()
        self._mark_intent_to_add(checkout)
        self._read_files(checkout, one_spelling(names, self.root) if folds_names(self.root) else names, lenient)
        checkout.files = note.with_modes(checkout.files, checkout.index)
        self._read_state(checkout)
        checkout.lfs = lfs.needed(self.root, self.common, checkout, self._state)
        return checkout

    def _read_refs(self, checkout: Checkout, note: lossy_disk.Note) -> None:
        """Fill in the checkout's HEAD, refs, stashes and settings."""
        listed = git(self.root, "for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)", *_REFS)
        for row in listed.split("\n")[:-1]:
            id, name, target = row[1:].split(" ")
            checkout.refs[name] = f"ref: {target}" if target else id
            if row[0] == "*":
                checkout.branch = name
        # A branch with no commit is not listed.
        checkout.branch = checkout.branch or git(self.root, "symbolic-ref", "-q", "HEAD", allow=[1])[:-1] or None
        names = note.spelled(list(checkout.refs), [checkout.branch] if checkout.branch else [])
        checkout.refs = dict(zip(names, checkout.refs.values(), strict=True))
        checkout.head = checkout.refs.get(checkout.branch or "")
        if checkout.head is None or checkout.head.startswith("ref: "):
            checkout.head = git(self.root, "rev-parse", "-q", "--verify", "HEAD", allow=[1]).strip() or None
        if checkout.refs.pop("refs/stash", None):
            rows = fields(git(self.root, "log", "-g", "-z", "--format=%H %gs", "refs/stash", "--"))
            checkout.stashes = [row.split(" ", 1) for row in reversed(rows)]
        settings = self.settings = config.read(self.root)
        checkout.config = config.travelling(settings)
        checkout.excludes = config.excludes(settings, self.common)
        # Of the remotes' branches, only those that something here follows are worth their objects.
        followed = {value.removeprefix("refs/heads/") for key, value in checkout.config if key.endswith(".merge")}
        followed |= {"HEAD", "main", "master"}
        followed |= {id.split("/", 3)[-1] for id in checkout.refs.values() if id.startswith("ref: refs/remotes/")}
        checkout.refs = {
            name: id
            for name, id in checkout.refs.items()
            if not name.startswith("refs/remotes/") or any(name.endswith(f"/{branch}") for branch in followed)
        }

    def _index(self) -> Listing:
        index: Listing = {}
        for row in limits.listing(self.root, "--stage", "-v"):
            entry, _, path = row.partition("\t")
            index[path] = f"{index[path]};{entry}" if path in index else entry
        return index

    def _mark_intent_to_add(self, checkout: Checkout) -> None:
        """Tag the entries of `git add --intent-to-add`, which `ls-files` shows as empty files."""
        empty = {path for path, entry in checkout.index.items() if entry_id(entry) in _EMPTY_BLOBS}
        if not empty:
            return
        # Against the empty tree every real entry shows as added, and an intent does not show.
        nothing = git(self.root, "hash-object", "-t", "tree", "--stdin").strip()
        real = git(self.root, "diff-index", "--cached", "-z", "--name-only", "--ita-invisible-in-index", nothing)
        for path in empty.difference(fields(real)):
            checkout.index[path] = f"{checkout.index[path][0]}N{checkout.index[path][1:]}"

    def unignored(self) -> list[str]:
        """List the untracked files that git does not ignore."""
        if self.is_plain:
            return plain.contents(self.root, self._also).files
        return limits.listing(self.root, "--others", "--exclude-standard")

    def modified(self) -> set[str]:
        """Return the tracked files that differ from the index as git sees them, through its filters."""
        words = ("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules")
        return {row[3:] for row in fields(git(self.root, *words)) if row[1] != " "}

    @property
    def identity(self) -> str:
        """Return the path that stands for the repo in all its worktrees."""
        return str(self.root if self.is_plain else self.common).removesuffix("/.git")

    def ignored(self) -> list[str]:
        """List the ignored files. A folder that holds nothing else stands for them, with a slash at its end."""
        if self.is_plain:
            return plain.contents(self.root, self._also).ignored
        return fields(git(self.root, "ls-files", "-zoi", "--exclude-standard", "--directory"))

    def unmatched_includes(self) -> list[str]:
        """List the lines of `.worktreeinclude` that match no file."""
        path = self.root / INCLUDE_FILE
        text = os.fsdecode(path.read_bytes()).removeprefix("\ufeff") if path.is_file() else ""
        lines = [line for line in map(str.rstrip, text.split("\n")) if line and not line.startswith(("#", "!"))]
        # Most lines name one file that has travelled, which spares git a walk through every ignored folder.
        known = {part for name in self.included for part in (name, f"/{name}", os.path.basename(name))}
        return [
            line for line in lines if line not in known and not limits.listing(self.root, "-coi", f"--exclude={line}")
        ]

    def _untracked(self) -> list[str]:
        """List the untracked files and folders that travel, with the ignored ones that the user has named."""
        if self.is_plain:
            found = plain.contents(self.root, self._also)
            names = [*found.files, *found.empty, *found.repos]
        else:
            # The second listing adds empty folders. Alone, it would miss one that has taken a tracked file's place.
            names = self.unignored() + limits.listing(self.root, "--others", "--exclude-standard", "--directory")
        self.included = sorted({*self.named_to_include(), *self._chosen()}.difference(names))
        # git takes the inbox, all of which it ignores, for an empty folder.
        travels = (name.rstrip("/") for name in names + self.included if name != f"{JJ}/")
        return [name for name in travels if os.path.basename(name) != INBOX]

    def named_to_include(self) -> list[str]:
        """List the untracked files that `.worktreeinclude` names."""
        path = self.root / INCLUDE_FILE
        return limits.listing(self.root, "--others", "--ignored", f"--exclude-from={path}") if path.is_file() else []

    def _chosen(self) -> list[str]:
        """List the untracked files that the user, when asked, has chosen to take along."""
        chosen = [name for name, travels in answers.load(self.identity).files.items() if travels]
        paths = [f":(literal){name}" for name in chosen]
        # A folder that has taken such a file's name was not chosen.
        return [name for name in limits.listing(self.root, "--others", "--", *paths) if name in chosen] if paths else []

    def _read_files(self, checkout: Checkout, names: list[str], lenient: bool) -> None:
        """Hash these files into the checkout. One that is gone, or lies beyond a link, is passed over."""
        prefix = f"{self.root}/"
        real_folders = {"": True}

        def is_real(folder: str) -> bool:
            if folder not in real_folders:
                real_folders[folder] = is_real(folder.rpartition("/")[0]) and not os.path.islink(prefix + folder)
            return real_folders[folder]

        self.nested = []
        self.unsteady = []
        total = 0
        for name in names:
            folder = name.rpartition("/")[0]
            if not (real_folders.get(folder) or is_real(folder)):
                continue
            try:
                status = os.lstat(prefix + name)
                total += status.st_size
                # Weigh the rest before much is read, so that a refusal does not wait for the hashing.
                if total - status.st_size <= _WEIGH_AFTER_BYTES < total:
                    limits.require_light(self.root, names)
                if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                    raise _cannot_travel(prefix + name, "is neither a file nor a link")
                checkout.files[name] = self._files.describe(name, status)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except Changed:
                if lenient:
                    self.unsteady.append(name)
                    continue
                raise
            except PermissionError:
                raise _cannot_travel(prefix + name, "cannot be read") from None
            if checkout.files[name] is FOLDER:
                self._note_folder(name, checkout)
        self.bytes = total

    def _note_folder(self, name: str, checkout: Checkout) -> None:
        """Record the folder if it is a repo of its own. Raise if it is a submodule that has lost its repo."""
        folder = self.root / name
        if os.path.lexists(folder / ".git") and git(folder, "rev-parse", "--show-prefix", allow=[128]) == "\n":
            self.nested.append(name)
        elif GITLINK in checkout.index.get(name, "")[:9] and any(folder.iterdir()):
            raise _cannot_travel(str(folder), "is a submodule with files but no repo")

    def _read_state(self, checkout: Checkout) -> None:
        """Fill in the state files of a merge, rebase or bisect under way, and the commits that they name."""
        names = [*os.listdir(self.git_dir), "info/sparse-checkout", "info/attributes"]
        if lossy_disk.lowers_names(self.git_dir):
            names += [name.upper() for name in names]
        for folder in {"rebase-merge", "rebase-apply", "sequencer"}.intersection(names):
            names += [str(path.relative_to(self.git_dir)) for path in (self.git_dir / folder).rglob("*")]
        mentioned: set[str] = set()
        for name in filter(STATE.fullmatch, names):
            path = self.state_path(name)
            if path.is_file():
                file = self._state.describe(os.path.relpath(path, self.git_dir), path.lstat())
                checkout.state[name] = f"100644 {hash_of(file)}"
                if not name.startswith("info/") and not name.endswith(("MSG", "message", "patch")):
                    mentioned.update(re.findall(r"\b[0-9a-f]{7,64}\b", path.read_text(errors="replace")))
        self.table_state = table_refs.read(self.root) if table_refs.are_used(self.common) else {}
        for name, content in self.table_state.items():
            checkout.state[name] = f"100644 {blob_hash(content, self.object_format)}"
            mentioned.add(content.decode().strip())
        checkout.pinned = sorted(id for id, kind in present(self.root, mentioned).items() if kind == "commit")
        shallow = self.common / "shallow"
        checkout.shallow = shallow.read_text() if shallow.exists() else ""

    def state_path(self, name: str) -> Path:
        """Return where a state file or an LFS object of this checkout lies."""
        is_shared = name == "info/attributes" or name.startswith("lfs/")
        return (self.common if is_shared else self.git_dir) / name


def _cannot_travel(path: str, why: str) -> Failure:
    return Failure("cannot_travel", f"{path} {why}, so it cannot travel.", "Fix or remove it, or have git ignore it.")
