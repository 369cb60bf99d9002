"""Giving a session that is away a file of the laptop's, and finding the files that it would need to be given."""

from __future__ import annotations

import os
import re
import shlex
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.registry import INFOS
from handoff.core import messages, secrets
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.text import size, some
from handoff.git import config, filters, plain
from handoff.git.checkout import changes, hash_of, is_regular, restore, without_folders
from handoff.git.hashing import blob_hash
from handoff.git.run import is_checkout, top_level
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import places, shipments
from handoff.shipment.packer import Checkouts
from handoff.store import waivers
from handoff.system import dirs

MAX_BYTES = 50_000_000
_SEARCHED_BYTES = 1_000_000
_MOST_IN_A_COMMAND = 8
_SYSTEM = ("etc", "usr", "bin", "sbin", "lib", "dev", "proc", "sys")
# A word in quotes or backticks, or a bare one, in which a space may be escaped as a terminal does for a dropped file.
_WORD = re.compile(r"""["'`]([^"'`\n]+)["'`]|((?:\\.|[^\s"'`(),;<>])+)""")


@dataclass(frozen=True)
class File:
    """A file that has been read and may be given."""

    path: Path
    content: bytes
    # Its checkout's place, or None if it goes to the inbox.
    place: str | None
    name: str
    # Its mode and hash.
    listed: str
    # Why it may hold a secret. Empty if nothing says so.
    suspicion: str


def read(handoff: Handoff, typed: str) -> File:
    """Read the file at this path, or refuse one that cannot be given."""
    named = Path(os.path.abspath(os.path.expanduser(typed)))
    path = named.resolve()
    _refuse_settings(handoff, named)
    _refuse_settings(handoff, path)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "is no file"
        raise Failure("bad_file", f"{dirs.short(named)} {problem}.", "Give --file once for each file.")
    status = path.stat()
    if status.st_size > MAX_BYTES:
        message = f"{dirs.short(path)} is larger than {size(MAX_BYTES)}."
        raise Failure("too_large", message, f"Copy it with scp, to {handoff.remote.cwd} on {handoff.workstation}.")
    content = path.read_bytes()
    place, name = _in_checkout(handoff, path)
    is_encrypted = _is_encrypted(path)
    if is_encrypted:
        # In its place the agent could commit the plain text.
        place = None
    algorithm = shipments.last_sent(handoff).repos[place]["object_format"] if place else "sha1"
    listed = f"{stat.S_IFREG | stat.S_IMODE(status.st_mode) & 0o777:o} {blob_hash(content, algorithm)}"
    return File(
        path, content, place, name, listed, "git keeps it encrypted" if is_encrypted else _suspicion(path, content)
    )


def _in_checkout(handoff: Handoff, path: Path) -> tuple[str | None, str]:
    """Return the place of the checkout that was sent and holds this file, and the file's name in it."""
    whole = places.of(handoff, path) or ""
    has_record = shipments.folder(handoff.id).is_whole(handoff.sent.shipment)
    around = [
        place for place in (shipments.last_sent(handoff).repos if has_record else []) if whole.startswith(f"{place}/")
    ]
    if place := max(around, key=len, default=None):
        # A repo in a plain folder may have stayed here.
        root = shipments.homes(handoff).of(place)
        if not any(os.path.lexists(folder / ".git") for folder in path.parents if root in folder.parents):
            return place, whole.removeprefix(f"{place}/")
    return None, path.name


def _refuse_settings(handoff: Handoff, path: Path) -> None:
    """Refuse a file of git's or of an agent's. Either could give the session more leave, or holds a sign-in."""
    # A checkout may itself lie in such a folder, as the worktrees that an agent makes do.
    roots = [tree.source for tree in handoff.spec.worktrees if path.is_relative_to(tree.source)]
    within = f"/{path.relative_to(max(roots, key=len, default='/'))}/".casefold()
    homes = [Path(folder) for folder in handoff.environment.values() if os.path.isabs(folder)]
    agent = registry.agent(handoff.spec.agent, handoff.environment)
    is_of_agent = (
        any(f"/{name}/" in within for info in INFOS for name in info.settings)
        or path in agent.settings.config_files(Path(handoff.source_cwd))
        or any(path.is_relative_to(home) and not Path.home().is_relative_to(home) for home in homes if not roots)
    )
    if "/.git/" in within or is_of_agent:
        message = f"{dirs.short(path)} belongs to {'an agent' if is_of_agent else 'git'}, so it is not sent."
        raise Failure("bad_file", message, "Settings travel with `handoff start`, which checks them.")


def _is_encrypted(path: Path) -> bool:
    root = top_level(path.parent)
    return root is not None and str(path.relative_to(root)) in filters.secret(root, config.read(root))


def _suspicion(path: Path, content: bytes) -> str:
    if any(map(plain.is_often_secret, path.parts)):
        return "such a file often holds a secret"
    start = content[:_SEARCHED_BYTES]
    found = [] if b"\0" in start else secrets.find(path.name, start.decode(errors="replace"), unnamed=False)
    lines = [hit.line for hit in found if hit.digest not in waivers.not_secrets()]
    return f"line {lines[0]} looks like a secret" if lines else ""


def give(endpoint: messages.Endpoint, handoff: Handoff, file: File) -> messages.Given:
    """Send the file, and return where it is. If that is its place, its bytes are its base for `back`."""
    given = shipments.folder(handoff.id).given
    if file.place:
        given.keep(hash_of(file.listed), file.content)
    request = messages.GiveFile(handoff.id, file.place, file.name, file.listed, handoff.takeover.claim)
    reply = endpoint.call(request, file.content)
    if file.place and reply.is_in_place:
        given.record({file.place: {file.name: file.listed}})
    return reply


def note(gifts: list[tuple[File, messages.Given]]) -> str:
    """Return what the agent is told of the files, after the prompt."""
    lines = []
    for file, given in gifts:
        clash = f" (the user's version of {file.name}, which you have changed too)" if file.place else ""
        lines.append(f"- {given.path}{'' if given.is_in_place else clash}")
    return "\n".join(["The user has sent these files with this message:", *lines])


def edited(handoff: Handoff) -> dict[Path, bool]:
    """Return the laptop's files that are no longer as they were sent, each with whether `send --file` takes it."""
    found: dict[Path, bool] = {}
    # This only informs, so a checkout that cannot be read, or a lost record, stops nothing.
    with suppress(Failure, OSError):
        sent = shipments.last_sent(handoff)
        roots = {tree.place: Path(tree.source) for tree in handoff.spec.worktrees if is_checkout(Path(tree.source))}
        checkouts = Checkouts(roots, leaving=True)
        checkouts.also = {place: list(delta["files"]) for place, delta in sent.repos.items()}
        for place, repo, now in checkouts.snapshots(lenient=True):
            if delta := sent.repos.get(place):
                before = without_folders(restore(delta, repo.tree(delta["head"])).files)
                for name, file in sorted(changes(before, without_folders(now.files)).items()):
                    if name not in repo.unsteady and name not in repo.withheld:
                        found[repo.root / name] = bool(file and is_regular(file)) and _may_go(handoff, repo.root / name)
    return found


def _may_go(handoff: Handoff, path: Path) -> bool:
    with suppress(Failure):
        _refuse_settings(handoff, path)
        return True
    return False


def as_typed(path: Path) -> str:
    """Return a path as the user would type it in the current folder."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else dirs.short(path)


def command(handoff: Handoff, text: str, paths: list[Path]) -> str:
    """Return the command that sends these files with this prompt."""
    options = [word for path in paths for word in ("--file", as_typed(path))]
    return shlex.join(["handoff", "send", handoff.id, text, *options])


def edits_warning(handoff: Handoff) -> Notice | None:
    """Return the warning that the session lacks edits which were made here since it left, if there are any."""
    found = edited(handoff)
    if not found:
        return None
    message = f"The session lacks what you have changed here since it left: {some([*map(as_typed, found)], 20)}."
    sendable = [path for path, may_go in found.items() if may_go]
    if not 0 < len(sendable) <= _MOST_IN_A_COMMAND:
        return Notice(
            "edits_stay", message, f"`handoff back {handoff.id}` combines both, and `start` then sends it all."
        )
    return Notice("edits_stay", message, f"To send it: `{command(handoff, 'I have changed these files.', sendable)}`")


def named_in(handoff: Handoff, text: str) -> list[Path]:
    """List the laptop's files that a prompt names, and that the session lacks or has in an older version."""
    words = {
        (quoted or re.sub(r"\\(.)", r"\1", bare)).lstrip("@").rstrip(".:!?") for quoted, bare in _WORD.findall(text)
    }
    paths = set()
    for word in (word for word in words if "/" in word or "." in word):
        with suppress(OSError, ValueError):
            path = Path(os.path.expanduser(word)).resolve()
            # The workstation has its own /etc/hosts and /usr/bin/python3.
            is_users = path.is_file() and path.stat().st_uid == os.getuid() and path.parts[1] not in _SYSTEM
            if is_users and _may_go(handoff, path):
                paths.add(path)
    return sorted(path for path in paths if not _is_as_sent(handoff, path))


def _is_as_sent(handoff: Handoff, path: Path) -> bool:
    with suppress(Failure, OSError):
        file = read(handoff, str(path))
        if file.place is None:
            return False
        delta = shipments.last_sent(handoff).repos[file.place]
        sent = restore(delta, Repo(shipments.homes(handoff).of(file.place)).tree(delta["head"]))
        return hash_of(sent.files.get(file.name, "")) == hash_of(file.listed)
    # It could not be sent either.
    return True
