"""Writing files whose names came from the other machine, never outside their folder and never into `.git`."""

from __future__ import annotations

import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.text import some
from handoff.git.checkout import FOLDER, mode_of

# Takes a file's bytes, piece by piece.
Sink = Callable[[bytes], object]
# Copies a file's bytes into a sink.
Source = Callable[[Sink], None]
# macOS leaves these characters out when it compares names, so `.g\u200cit` is `.git` there.
_IGNORABLE = "[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]*"
_DOT_GIT = _IGNORABLE.join(["", r"\.", "g", "i", "t", ""])
_UNSAFE = re.compile(rf"\0|(^|/)(|\.|\.\.|{_DOT_GIT})(/|\Z)", re.I)


def source_of(content: bytes) -> Source:
    """Return the source of a file with these bytes."""

    def copy(sink: Sink) -> None:
        sink(content)

    return copy


def require_safe(name: str) -> None:
    """Raise if a relative name would lead out of its folder, or into a git folder."""
    if _UNSAFE.search(name):
        raise _unsafe(name)


def _unsafe(name: str) -> Failure:
    message = f"Refused to write {name!r}: it would land outside its worktree, or in a git folder."
    return Failure("unsafe_path", message, "Rename or remove that path, then try again.")


def folds_names(folder: Path) -> bool:
    """Return whether this disk takes `a` and `A` for one name."""
    if os.path.lexists(folder / ".git"):
        return os.path.lexists(folder / ".GIT")
    # A plain folder has no name that is sure to be there, but for its own and those above it.
    named = next((each for each in (folder, *folder.parents) if each.name != each.name.swapcase()), None)
    with suppress(OSError):
        return named is not None and os.path.samestat(named.lstat(), named.with_name(named.name.swapcase()).lstat())
    return False


def _folded(name: str) -> str:
    """Return the form in which a disk that ignores case compares a name."""
    return unicodedata.normalize("NFC", name).casefold()


def require_distinct(names: Iterable[str], where: Path) -> None:
    """Raise if a disk that ignores case cannot hold all of these files.

    Two spellings of a folder do no harm, since their files share it.
    """
    files: dict[str, str] = {}
    names = list(names)
    clashes = []
    for name in names:
        first = files.setdefault(_folded(name), name)
        if first != name:
            clashes.append((first, name))
    folders = {str(folder) for name in names for folder in Path(name).parents}
    clashes += [(files[_folded(folder)], folder) for folder in folders if _folded(folder) in files]
    if clashes:
        message = f"{some(list(clashes[0]))} differ only by case, and the disk of {where} cannot hold both."
        raise Failure("case_clash", message, "Rename one of them where both exist, then try again.")


def one_spelling(names: list[str], root: Path) -> list[str]:
    """Drop the names that are only another spelling of a file, on a disk that ignores case.

    There two spellings find one file. The one that the disk really has is kept.
    """
    counts = Counter(map(_folded, names))

    def real(name: Path) -> bool:
        folder = root / name.parent
        listed = os.listdir(folder) if folder.is_dir() else []
        exact = unicodedata.normalize("NFC", name.name) in (unicodedata.normalize("NFC", entry) for entry in listed)
        return exact and (len(name.parts) == 1 or real(name.parent))

    on_disk = {_folded(name): name for name in names if counts[_folded(name)] > 1 and real(Path(name))}
    return [name for name in names if on_disk.get(_folded(name), name) == name]


class Writer:
    """Writes and removes files below one folder. It checks each name, and never follows a link."""

    def __init__(self, root: Path, drafts: Path | None = None) -> None:
        """Write below `root`. With a folder for `drafts`, each file is replaced in one step."""
        self._prefix = f"{root}/"
        self._drafts = drafts
        # Folders that are known to be real ones, and not links.
        self._real = {""}

    def folder(self, name: str) -> Path:
        """Make the folder, refusing to pass through a link."""
        if name not in self._real:
            require_safe(name)
            self.folder(name.rpartition("/")[0])
            with suppress(FileExistsError):
                os.mkdir(self._prefix + name)
            if not stat.S_ISDIR(os.lstat(self._prefix + name).st_mode):
                raise _unsafe(name)
            self._real.add(name)
        return Path(self._prefix + name)

    def remove(self, name: str, for_a_file: bool = False) -> None:
        """Remove a file and the folders that it leaves empty. A folder that holds anything stays."""
        require_safe(name)
        path = self._prefix + name
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path) or not os.path.lexists(path):
            return
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            self.unlink(name)
            name = name.rpartition("/")[0]
        elif for_a_file:
            for folder, _, _ in os.walk(path, topdown=False):
                if folder != path:
                    os.rmdir(folder)
        with suppress(OSError):
            while name:
                os.rmdir(self._prefix + name)
                self._real.discard(name)
                name = name.rpartition("/")[0]

    def write(self, name: str, file: str, copy: Source) -> None:
        """Write a listed file or folder, making its parents. `copy` gives its bytes."""
        if file == FOLDER:
            self.folder(name)
            return
        require_safe(name)
        parent = name.rpartition("/")[0]
        if parent not in self._real:
            self.folder(parent)
        self.put(name, file, copy)

    def unlink(self, name: str) -> None:
        """Delete a file whose name has been checked. A subclass may keep it instead."""
        os.unlink(self._prefix + name)

    def put(self, name: str, file: str, copy: Source) -> None:
        """Create or replace a file whose name has been checked, and whose folder exists."""
        path = self._prefix + name
        draft = f"{self._drafts}/handoff.draft" if self._drafts else path
        try:
            _create(draft, mode_of(file), copy)
        except FileExistsError:
            os.unlink(draft)
            _create(draft, mode_of(file), copy)
        if self._drafts:
            os.replace(draft, path)


def _create(path: str, mode: int, copy: Source) -> None:
    """Create a file or a link. If the path is taken, raise FileExistsError before reading any of the bytes."""
    if stat.S_ISLNK(mode):
        if os.path.lexists(path):
            raise FileExistsError
        target: list[bytes] = []
        copy(target.append)
        os.symlink(b"".join(target), os.fsencode(path))
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)

    def write(chunk: bytes) -> None:
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]

    try:
        copy(write)
        os.fchmod(descriptor, mode & 0o777)
    finally:
        os.close(descriptor)
