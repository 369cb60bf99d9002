"""Deciding which items of a session's set-up travel, which stay on the laptop, and which make `start` refuse.

An item stays if it holds a secret, is too large, or needs what the workstation lacks. If such an item is a limit on the
agent, the handoff is refused, unless the user has chosen to leave it behind.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.base.agent import Agent
from handoff.adapters.support import guard_hooks, items
from handoff.core import messages, secrets
from handoff.core.errors import Failure, Notice, Part
from handoff.core.overlay import (
    ADDED_FOLDER,
    ARGUMENTS,
    ENCRYPTED_EDIT,
    FOLDER_STAYS,
    GIT,
    HOLDS_A_SECRET,
    IN_WORKTREES,
    MAX_ITEM_BYTES,
    MCP_SERVER,
    MEMORY,
    SETTINGS,
    Item,
    Manifest,
    merged,
)
from handoff.core.readback import Check
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.core.text import one_line, size, some
from handoff.git import plain_secrets
from handoff.git.run import fields, git
from handoff.laptop.overlay import git_items, secret_lines
from handoff.link.client import Link
from handoff.sessions import briefing, further_folders
from handoff.store import waivers
from handoff.system import dirs

MAX_BYTES = 500_000_000
# For an item of this size, the workstation looks for a copy of its own.
_LARGE_BYTES = 500_000
# An item's verdict, as `start --dry-run` shows it.
TRAVELS = "travels"
STAYS = "stays"
REFUSED = "refused"
LEFT_OUT = "left_out"


@dataclass
class Entry:
    """An item whose files have been read."""

    item: Item
    # Its files, by their names in the overlay.
    contents: dict[str, bytes] = field(default_factory=dict)
    # The names of those that are executable.
    executable: set[str] = field(default_factory=set)
    # Whether the user has chosen to leave it behind.
    left_out: bool = False
    # Where its files hold secrets, each as FILE:LINE.
    secrets: list[str] = field(default_factory=list)
    # Whether the checkout brings it along, so that it only has to be verified.
    in_checkout: bool = False
    # Why it does not hold, although it was sent.
    fault: str = ""

    @property
    def reason(self) -> str:
        """Return why the item will not hold on the workstation, or nothing if it will."""
        return self.item.stays or self.fault

    @property
    def name_and_reason(self) -> str:
        """Return the name of an item that stays, with why it does."""
        return one_line(f"{self.item.name} ({self.reason})")

    @property
    def is_sent(self) -> bool:
        """Return whether the item goes into the overlay."""
        return not self.left_out and not self.item.stays

    @property
    def size(self) -> int:
        """Return the size of its files and settings, in bytes."""
        settings_size = len(json.dumps(self.item.settings)) if self.item.settings else 0
        return settings_size + sum(map(len, self.contents.values()))

    @property
    def digest(self) -> str:
        """Return a hash of all that the item says. The user's choice to leave it behind lasts until this changes."""
        everything = repr((self.item.settings, self.item.arguments, self.item.text, self.contents))
        return hashlib.sha256(os.fsencode(everything)).hexdigest()

    def is_waived(self) -> bool:
        """Return whether the user has chosen, under either of its names, to leave the item behind as it is now."""
        digest = self.digest
        return any(waivers.has(name, digest) for name in (self.item.name, self.item.former_name))

    def watched_settings(self) -> dict[str, Any]:
        """Return the item's settings, with its guards under watch."""
        return dict(guard_hooks.under_watch(self.item.settings, self.item.check.guards))

    def watched_contents(self) -> dict[str, bytes]:
        """Return the item's files, with the guards that they define, as a plugin's do, under watch."""
        contents = dict(self.contents)
        if not self.item.check.guards:
            return contents
        for name, content in self.contents.items():
            if name.endswith(".json"):
                with suppress(ValueError):
                    table = json.loads(content)
                    if guard_hooks.keys_in(table):
                        contents[name] = json.dumps(guard_hooks.under_watch(table, self.item.check.guards)).encode()
        return contents

    @property
    def verdict(self) -> str:
        """Return TRAVELS, STAYS, REFUSED or LEFT_OUT."""
        if self.left_out:
            return LEFT_OUT
        if not self.reason:
            return TRAVELS
        return REFUSED if self.item.limit else STAYS


class Plan:
    """The verdict on every item of one session's set-up.

    It is made on the laptop. `ask` then adds what the workstation lacks, `pack` gives what to send, and `judge` adds
    what did not hold once it was there.
    """

    def __init__(self, agent: Agent, session: Session, worktrees: list[Worktree], without: list[str]) -> None:
        """Collect and read the items of the agent, its memory and git. Those named in `without` are left out."""
        self._agent = agent.name
        self._places = {Path(tree.source): tree.place for tree in worktrees}
        self._plain = {Path(tree.source) for tree in worktrees if tree.plain}
        # If the session's own folder stays, the files that the agent reads there travel as if git ignored them.
        self._staying = {} if self._has_checkout(Path(session.cwd)) else _as_place(Path(session.cwd), worktrees[0])
        set_up = list(agent.settings.items(session, list(self._places)))
        if memory := agent.settings.memory(Path(session.cwd)):
            for name, path in items.below(memory, MEMORY).items():
                set_up.append(Item("memory", name.partition("/")[2], "memory", files={name: path}))
        set_up += [item for tree in worktrees for item in git_items.of(tree)]
        has_setup = any(tree.setup for tree in worktrees)
        for item in set_up:
            if item.kind == ADDED_FOLDER and not further_folders.is_brought(_expanded(item.label), worktrees):
                item.stays = FOLDER_STAYS
            if has_setup and item.check.guards:
                # `setup` may install what a guard needs, so that is looked for after it.
                item.check.needs = item.needs
                item.needs = []
        self._ignored = self._ignored_of(set_up)
        self._room = MAX_BYTES
        self.entries = [entry for item in set_up if (entry := self._read(item))]
        _make_names_unique([entry.item for entry in self.entries])
        for entry in self.entries:
            entry.left_out = entry.item.name in without or entry.item.former_name in without
        # The hashes of the files that the workstation already has.
        self._held: set[str] = set()

    def _has_checkout(self, folder: Path) -> bool:
        return not self._places or any(map(folder.is_relative_to, self._places))

    def _root_of(self, name: str) -> Path | None:
        """Return the innermost checkout that holds this path, if any does."""
        return max(
            (root for root in self._places | self._staying if name.startswith(f"{root}/")), key=str, default=None
        )

    def _ignored_of(self, set_up: list[Item]) -> set[str]:
        """Return the items' files that lie in a checkout and that git ignores. The others travel with the checkout."""
        ignored: set[str] = set()
        for root in self._places | self._staying:
            names = [name for item in set_up for name in (*item.files, item.shared) if self._root_of(name) == root]
            if root in self._staying:
                ignored.update(names)
                continue
            if root in self._plain:
                ignored |= plain_secrets.withheld_of(root, names)
            # git says nothing of what lies beyond a link, so it is asked about the link.
            asked = {name: _first_link(root, name) for name in names}
            if asked:
                feed = "".join(f"{name}\0" for name in set(asked.values()))
                matched = set(fields(git(root, "check-ignore", "-z", "--stdin", feed=feed, allow=[1, 128])))
                ignored.update(name for name in asked if asked[name] in matched)
        return ignored

    def _read(self, item: Item) -> Entry | None:
        """Read an item's files, and note if it must stay. Return None if there is nothing to send or to verify."""
        entry = Entry(item)
        if item.shared and item.shared not in self._ignored:
            if item.kind != "hook":
                return self._in_checkout(item)
            self._share_hook(item)
        wanted = {name: file for name, file in item.files.items() if name[0] != "/" or name in self._ignored}
        if item.files and not (wanted or item.settings or item.needs):
            return self._in_checkout(item)
        try:
            weight = sum(len(file) if isinstance(file, bytes) else file.stat().st_size for file in wanted.values())
            if weight > min(MAX_ITEM_BYTES, self._room):
                item.stays = item.stays or f"it is too large, at {size(weight)}"
                return entry
            self._room -= weight
            for name, file in wanted.items():
                self._add(entry, name, file)
        except OSError as error:
            item.stays = item.stays or f"it cannot be read: {error.strerror}"
        if secrets.in_file("", json.dumps([item.settings, item.arguments])):
            item.stays = HOLDS_A_SECRET
        return entry

    def _in_checkout(self, item: Item) -> Entry | None:
        """Return the entry for an item that the checkout brings along, or None if it needs no verifying."""
        only_checked = Item(item.kind, item.label, item.source, item.limit, check=item.check)
        return Entry(only_checked, in_checkout=True) if item.check != Check() else None

    def _share_hook(self, item: Item) -> None:
        """Settle what travels of a hook that the repo's own settings bring along.

        The overlay has a copy of a guard, which runs under watch, and of a hook whose command names a path that moves.
        """
        names_a_checkout = any(str(root) in json.dumps(item.settings, ensure_ascii=False) for root in self._places)
        if item.stays and not item.moves:
            item.settings = {}
            item.stays = ""
            item.check = Check()
        elif not (item.moves or names_a_checkout or item.check.guards):
            item.settings = {}
        elif item.moves or names_a_checkout:
            # The repo's own hook names the laptop's paths. It runs beside the overlay's copy, so it is tried too.
            item.check.guards += [replace(guard, key=f"{guard.key}-own", has_copy=True) for guard in item.check.guards]
            if item.limit and not item.check.guards:
                item.check.guards = guard_hooks.without_its_script(item)

    def _add(self, entry: Entry, name: str, file: Path | bytes) -> None:
        """Read one file into the entry, and look for secrets in it."""
        if root := self._root_of(name):
            name = f"{IN_WORKTREES}{(self._places | self._staying)[root]}{name.removeprefix(str(root))}"
        entry.contents[name] = content = file if isinstance(file, bytes) else file.read_bytes()
        if isinstance(file, Path) and os.access(file, os.X_OK):
            entry.executable.add(name)
        if "/node_modules/" in name:
            return
        file_name = file.name if isinstance(file, Path) else Path(name).name
        if lines := secret_lines.find(file_name, content):
            shown = dirs.short(file) if isinstance(file, Path) else f"{entry.item.source} ({Path(name).name})"
            entry.secrets += [f"{shown}:{line}" for line in lines]
            entry.item.stays = f"{HOLDS_A_SECRET} at {some(entry.secrets, 3)}"

    def of(self, verdict: str) -> list[Entry]:
        """List the entries that have this verdict."""
        return [entry for entry in self.entries if entry.verdict == verdict]

    def ask(self, link: Link) -> None:
        """Ask the workstation which programs and files it lacks, and update the verdicts. It changes nothing there."""
        if not self.entries:
            return
        needs = sorted({need for entry in self.entries for need in entry.item.needs})
        hashes = [_hash(content) for entry in self.of(TRAVELS) for content in entry.watched_contents().values()]
        answer = link.call(messages.CheckOverlay(self._agent, needs, hashes, self._large()))
        self._held = set(answer.held)
        self.entries = [entry for entry in self.entries if entry.item.name not in answer.installed]
        for entry in self.entries:
            if missing := [need for need in entry.item.needs if need in answer.missing]:
                entry.item.stays = entry.item.stays or f"the workstation has no {some(missing)}"
        self._leave_out_waived()

    def _large(self) -> dict[str, str]:
        """Return where each large item lies, by its name."""
        large = [entry.item for entry in self.entries if entry.is_sent and entry.size > _LARGE_BYTES]
        return {item.name: item.source for item in large if item.source.startswith(("~/", "/"))}

    def judge(self, fault_of: Callable[[Item], str]) -> list[str]:
        """Note why each item that was sent does not hold. Return the names of those that the user has waived."""
        for entry in self.entries:
            entry.fault = fault_of(entry.item) if entry.is_sent else ""
        return self._leave_out_waived()

    def _leave_out_waived(self) -> list[str]:
        """Leave out the refused items that the user has chosen to leave behind, and return their names."""
        waived = [entry for entry in self.of(REFUSED) if entry.is_waived()]
        for entry in waived:
            entry.left_out = True
        return [entry.item.name for entry in waived]

    def refusal(self) -> Failure | None:
        """Return the error to raise if a limit would not hold on the workstation, or else None."""
        refused = [replace(entry.item, stays=entry.reason) for entry in self.of(REFUSED)]
        if not refused:
            return None
        reasons = "; ".join(one_line(f"{item.name} from {item.source}: {item.stays}") for item in refused)
        words = " ".join(dict.fromkeys(f"--without {shlex.quote(item.name)}" for item in refused))
        message = f"A limit on the agent would not hold on the workstation. {reasons}."
        hint = f"Fix that, or leave it behind: add `{words}` to `handoff start`."
        return Failure("limit_cannot_hold", message, hint + self._if_no_secret(REFUSED))

    def _if_no_secret(self, verdict: str) -> str:
        """Return the end of a hint, if an item with this verdict is held back for a line of its files."""
        has_places = any(entry.secrets for entry in self.of(verdict))
        return " If a line holds no secret, say so once with `--not-secret FILE:LINE`." if has_places else ""

    def carried(self) -> tuple[str, ...]:
        """Return the ignored files that travel as items, by their names in their checkouts."""
        names = [name for entry in self.of(TRAVELS) for name in entry.item.files if name in self._ignored]
        return tuple(os.path.relpath(name, self._root_of(name)) for name in names)

    def _missed(self) -> list[Entry]:
        """List the entries that stay, and that the session may miss."""
        return [entry for entry in self.of(STAYS) if not entry.item.only_notifies]

    def left_behind(self) -> list[str]:
        """List the items that the session may miss, each with its reason."""
        return [entry.name_and_reason for entry in self._missed()]

    def warnings(self) -> list[Notice]:
        """Return the warning about the items that the session may miss, if there are any."""
        heading = "This part of the agent's set-up stays on the laptop"
        parts = [
            Part(heading, entry.name_and_reason, entry.item.add_command, every_time=entry.item.kind == ENCRYPTED_EDIT)
            for entry in self._missed()
        ]
        hint = "The agent has been told." + self._if_no_secret(STAYS)
        return [Notice.listing("items_stay", parts, hint)] if parts else []

    def pack(self) -> tuple[Manifest, dict[str, bytes]]:
        """Return the overlay's manifest, and the bytes that the workstation lacks, by hash."""
        going = [entry for entry in self.entries if entry.is_sent]
        contents = dict[str, bytes]()
        for entry in going:
            for name, content in entry.watched_contents().items():
                # Instructions add up. Two hooks may share a script.
                if name in contents and contents[name] != content:
                    contents[name] += b"\n\n" + content
                else:
                    contents[name] = content
        for name, is_for_git in ((SETTINGS, False), (GIT, True)):
            parts = [entry.watched_settings() for entry in going if entry.item.kind.startswith("git-") == is_for_git]
            if table := reduce(merged, parts, dict[str, Any]()):
                contents[name] = json.dumps(table).encode()
        if words := [word for entry in going for word in entry.item.arguments]:
            contents[ARGUMENTS] = json.dumps(words).encode()
        executable = {name for entry in going for name in entry.executable}
        moves = {old: new for entry in going for old, new in entry.item.moves.items()}
        moves |= {str(root): IN_WORKTREES + place for root, place in self._places.items()}
        hashes = {name: _hash(content) for name, content in contents.items()}
        listing = {name: f"{hash}+" if name in executable else hash for name, hash in hashes.items()}
        blobs = {hash: contents[name] for name, hash in hashes.items() if hash not in self._held}
        moves = briefing.with_home_forms(moves)
        moves |= {re.sub(r"^(\$\{?HOME\}?)", r'"\1"', old): new for old, new in moves.items()}
        checks = {entry.item.name: entry.item.check for entry in going if entry.item.check != Check()}
        return Manifest(listing, moves if listing or checks else {}, checks, self._large()), blobs


def _make_names_unique(set_up: list[Item]) -> None:
    """Add a suffix to each name that several items share, so that `--without` names a single item."""
    names = Counter(item.name for item in set_up)
    former_names = Counter(item.former_name for item in set_up)
    for item in (item for item in set_up if item.kind != MCP_SERVER):
        suffix = f"-{items.fingerprint(repr((item.source, item.settings)))[:4]}"
        item.former_label = (item.former_label or item.label) + (suffix if former_names[item.former_name] > 1 else "")
        item.label += suffix if names[item.name] > 1 else ""


def _expanded(short: str) -> Path:
    return Path(short).expanduser().resolve()


def _as_place(folder: Path, other: Worktree) -> dict[Path, str]:
    """Return the folder with its place, given any checkout of the same handoff."""
    return {folder: os.path.relpath(folder, other.source.removesuffix(other.place))}


def _first_link(root: Path, path: str) -> str:
    """Return the outermost link on the way from `root` to the path, or the path itself if there is none."""
    for parent in reversed(Path(path).parents):
        if root in parent.parents and parent.is_symlink():
            return str(parent)
    return path


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
