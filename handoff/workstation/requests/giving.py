"""The request of `send --file`: putting a file where the session finds it, and never over a change of its own."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.git import hashing
from handoff.git.checkout import hash_of, mode_of, restore
from handoff.git.hashing import Changed
from handoff.git.run import is_checkout
from handoff.git.snapshot import INBOX, Repo
from handoff.git.writer import Writer, require_safe, source_of
from handoff.workstation.session.hosted import HostedHandoff

_IGNORE_ALL = b"*\n"


def give(hosted: HostedHandoff, request: messages.GiveFile, content: bytes) -> messages.Given:
    """Put the file in its place if that is as the laptop last sent it, and otherwise in the inbox."""
    require_safe(request.name)
    with hosted.lock("files"):
        hosted.journal.require_claim(hosted.id, request.claim)
        hosted.require_running_here()
        path = _put_in_place(hosted, request, content) if request.place else None
        found = path or _put_in_inbox(hosted, request, content)
    return messages.Given(os.path.relpath(found, hosted.cwd), path is not None)


def _put_in_place(hosted: HostedHandoff, request: messages.GiveFile, content: bytes) -> Path | None:
    """Write the file, record it as sent, and return its path. Return None if the session's work is in the way."""
    assert request.place
    root = hosted.root / request.place
    delta = hosted.sent().repos[request.place]
    # git fails on a checkout that the session has broken, and the writer on a link or a file where a folder was.
    with suppress(Failure, Changed, NotADirectoryError):
        if not is_checkout(root):
            return None
        repo = Repo(root)
        before = restore(delta, repo.tree(delta["head"])).files.get(request.name)
        given = hosted.shipments().given
        given.keep(hash_of(request.file), content)
        path = Writer(hosted.root).folder(os.path.dirname(f"{request.place}/{request.name}")) / Path(request.name).name
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".handoff-") as folder:
            Writer(Path(folder)).write("draft", request.file, source_of(content))
            # Checked last, so that the session has only an instant in which a write would go unseen.
            if _version(path, repo) not in map(_as_version, (before, request.file)):
                return None
            os.replace(f"{folder}/draft", path)
        given.record({request.place: {request.name: request.file}})
        return path
    return None


def _as_version(file: str | None) -> tuple[int, str] | None:
    """Return what counts of a listed file: its kind, whether it is a program, and its bytes."""
    return None if file is None else (mode_of(file) & 0o170100, hash_of(file))


def _version(path: Path, repo: Repo) -> tuple[int, str] | None:
    if not os.path.lexists(path):
        return None
    status = path.lstat()
    is_readable = path.is_symlink() or path.is_file()
    return status.st_mode & 0o170100, hashing.read(str(path), status, repo.object_format) if is_readable else ""


def _put_in_inbox(hosted: HostedHandoff, request: messages.GiveFile, content: bytes) -> Path:
    """Write the file into a folder that git ignores, and return its path. Each version gets a folder of its own."""
    writer = Writer(hosted.cwd)
    inbox = writer.folder(INBOX)
    writer.write(f"{INBOX}/.gitignore", "100644 -", source_of(_IGNORE_ALL))
    folder = hashing.blob_hash(content, "sha1")[:8]
    path = inbox / folder / Path(request.name).name
    if os.path.lexists(path) and not is_as_given(path):
        message = f"The session has changed its copy of {path.name} in the inbox."
        raise Failure("bad_file", message, "Send it under another name.")
    writer.write(f"{INBOX}/{folder}/{path.name}", request.file, source_of(content))
    return path


def is_as_given(path: Path) -> bool:
    """Return whether a file or folder of the inbox holds only what the laptop gave, and none of the session's work."""
    if path.is_dir() and not path.is_symlink():
        return all(map(is_as_given, path.iterdir()))
    with suppress(OSError, Changed):
        is_ours = path.name == ".gitignore" and path.parent.name == INBOX
        return is_ours or hashing.read(str(path), path.lstat(), "sha1")[:8] == path.parent.name
    return False
