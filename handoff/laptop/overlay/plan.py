"""From a session's items to what travels, what stays and what is refused."""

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
from handoff.core.errors import Failure, Notice
from handoff.core.overlay import (
    ARGUMENTS,
    GIT,
    HOLDS_A_SECRET,
    IN_WORKTREES,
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
from handoff.git.run import fields, git
from handoff.laptop.overlay import git_items, secret_lines
from handoff.laptop.sessions import briefing
from handoff.link.client import Link
from handoff.store import waivers
from handoff.system import dirs

MAX_ITEM_BYTES, MAX_BYTES = 20_000_000, 100_000_000
TRAVELS, STAYS, REFUSED, LEFT_OUT = "travels", "stays", "refused", "left_out"


@dataclass
class Entry:
    """An item whose files have been read."""

    item: Item
    contents: dict[str, bytes] = field(default_factory=dict)
    executable: set[str] = field(default_factory=set)
    left_out: bool = False
    # Where its files hold secrets, each as FILE:LINE.
    secrets: list[str] = field(default_factory=list)
    # Whether the checkout brings it along, so that it only has to be verified.
    in_checkout: bool = False
    # Why it does not hold, although it was sent.
    fault: str = ""

    @property
    def reason(self) -> str:
        return self.item.stays or self.fault

    @property
    def is_sent(self) -> bool:
        return not self.left_out and not self.item.stays

    @property
    def size(self) -> int:
        return sum(map(len, self.contents.values())) + (
            len(json.dumps(self.item.settings)) if self.item.settings else 0
        )

    @property
    def digest(self) -> str:
        said = repr((self.item.settings, self.item.arguments, self.item.text, self.contents))
        return hashlib.sha256(os.fsencode(said)).hexdigest()

    def watched_settings(self) -> dict[str, Any]:
        """Return the item's settings, with its guards under watch."""
        return dict(guard_hooks.under_watch(self.item.settings, self.item.check.guards))

    def watched_contents(self) -> dict[str, bytes]:
        """Return the item's files, with the guards that they define, as a plugin's do, under watch."""
        found = dict(self.contents)
        for name in (name for name in found if name.endswith(".json") and self.item.check.guards):
            with suppress(ValueError):
                if guard_hooks.keys_in(table := json.loads(found[name])):
                    found[name] = json.dumps(guard_hooks.under_watch(table, self.item.check.guards)).encode()
        return found

    @property
    def verdict(self) -> str:
        return LEFT_OUT if self.left_out else TRAVELS if not self.reason else REFUSED if self.item.limit else STAYS


class Plan:
    def __init__(self, agent: Agent, session: Session, worktrees: list[Worktree], without: list[str]) -> None:
        self._agent, self._places = agent.name, {Path(tree.source): tree.place for tree in worktrees}
        found = list(agent.settings.items(session, list(self._places)))
        if (memory := agent.settings.memory(Path(session.cwd))) and (notes := items.below(memory, MEMORY)):
            found += [
                Item("memory", name.partition("/")[2], "memory", files={name: path}) for name, path in notes.items()
            ]
        found += [item for tree in worktrees for item in git_items.of(tree)]
        for item in (item for item in found if item.check.guards and any(tree.setup for tree in worktrees)):
            # `setup` may install what a guard needs, so that is looked for after it.
            item.check.needs, item.needs = item.needs, []
        self._ignored, self._room = self._ignored_of(found), MAX_BYTES
        self.entries = [entry for item in found if (entry := self._read(item))]
        names = Counter(entry.item.name for entry in self.entries)
        for entry in self.entries:
            # `--without` must mean one.
            if names[entry.item.name] > 1 and entry.item.kind != MCP_SERVER:
                entry.item.label += f"-{items.fingerprint(repr((entry.item.source, entry.item.settings)))[:4]}"
            entry.left_out = entry.item.name in without
        self._held: set[str] = set()

    def _root_of(self, name: str) -> Path | None:
        return max((root for root in self._places if name.startswith(f"{root}/")), key=str, default=None)

    def _ignored_of(self, found: list[Item]) -> set[str]:
        """Of the files that keep their place in a checkout. The others travel with it."""
        ignored: set[str] = set()
        for root in self._places:
            names = [name for item in found for name in (*item.files, item.shared) if self._root_of(name) == root]
            # git says nothing of what lies beyond a link, so it is asked about the link.
            asked = {
                name: str(
                    next((up for up in reversed(Path(name).parents) if root in up.parents and up.is_symlink()), name)
                )
                for name in names
            }
            if asked:
                feed = "".join(f"{name}\0" for name in set(asked.values()))
                said = set(fields(git(root, "check-ignore", "-z", "--stdin", feed=feed, allow=[1, 128])))
                ignored.update(name for name in asked if asked[name] in said)
        return ignored

    def _read(self, item: Item) -> Entry | None:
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
        only_checked = Item(item.kind, item.label, item.source, item.limit, check=item.check)
        return Entry(only_checked, in_checkout=True) if item.check != Check() else None

    def _share_hook(self, item: Item) -> None:
        """Settle what travels of a hook that the repo's own settings bring along.

        The overlay has a copy of a guard, which runs under watch, and of a hook whose command names a path that moves.
        """
        names_a_checkout = any(str(root) in json.dumps(item.settings, ensure_ascii=False) for root in self._places)
        if item.stays and not item.moves:
            item.settings, item.stays, item.check = {}, "", Check()
        elif not (item.moves or names_a_checkout or item.check.guards):
            item.settings = {}
        elif item.moves or names_a_checkout:
            # The repo's own names the laptop's paths. It is tried as it stands, since it runs beside the copy.
            item.check.guards += [replace(each, key=f"{each.key}-own", has_copy=True) for each in item.check.guards]
            if item.limit and not item.check.guards:
                item.check.guards = guard_hooks.without_its_script(item)

    def _add(self, entry: Entry, name: str, file: Path | bytes) -> None:
        if root := self._root_of(name):
            name = f"{IN_WORKTREES}{self._places[root]}{name.removeprefix(str(root))}"
        entry.contents[name] = content = file if isinstance(file, bytes) else file.read_bytes()
        if isinstance(file, Path) and os.access(file, os.X_OK):
            entry.executable.add(name)
        if "/node_modules/" not in name and (
            lines := secret_lines.find(Path(file if isinstance(file, Path) else name).name, content)
        ):
            shown = dirs.short(file) if isinstance(file, Path) else f"{entry.item.source} ({Path(name).name})"
            entry.secrets += [f"{shown}:{line}" for line in lines]
            entry.item.stays = f"{HOLDS_A_SECRET} at {some(entry.secrets, 3)}"

    def of(self, verdict: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.verdict == verdict]

    def ask(self, link: Link) -> None:
        """What the workstation lacks. It changes nothing there."""
        if not self.entries:
            return
        needs = sorted({need for entry in self.entries for need in entry.item.needs})
        hashes = [_hash(content) for entry in self.of(TRAVELS) for content in entry.watched_contents().values()]
        answer = link.call(messages.CheckOverlay(self._agent, needs, hashes))
        self._held = set(answer.held)
        self.entries = [entry for entry in self.entries if entry.item.name not in answer.installed]
        for entry in self.entries:
            if missing := [need for need in entry.item.needs if need in answer.missing]:
                entry.item.stays = entry.item.stays or f"the workstation has no {some(missing)}"
        self._leave_out_waived()

    def judge(self, fault_of: Callable[[Item], str]) -> list[str]:
        """Note why each item that was sent does not hold. Return the names of those that the user has waived."""
        for entry in self.entries:
            entry.fault = fault_of(entry.item) if entry.is_sent else ""
        return self._leave_out_waived()

    def _leave_out_waived(self) -> list[str]:
        waived = [entry for entry in self.of(REFUSED) if waivers.has(entry.item.name, entry.digest)]
        for entry in waived:
            entry.left_out = True
        return [entry.item.name for entry in waived]

    def refusal(self) -> Failure | None:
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
        """Ignored files that travel, by their names in their checkouts."""
        names = [name for entry in self.of(TRAVELS) for name in entry.item.files if name in self._ignored]
        return tuple(os.path.relpath(name, self._root_of(name)) for name in names)

    def left_behind(self) -> list[str]:
        return [one_line(f"{entry.item.name} ({entry.reason})") for entry in self.of(STAYS)]

    def warnings(self) -> list[Notice]:
        message = f"This part of the agent's set-up stays on the laptop: {some(self.left_behind())}."
        hint = "The agent has been told. `handoff start --dry-run` lists it all." + self._if_no_secret(STAYS)
        return [Notice("items_stay", message, hint)] if self.of(STAYS) else []

    def pack(self) -> tuple[Manifest, dict[str, bytes]]:
        """With the bytes that the workstation lacks, by hash."""
        going, contents = [entry for entry in self.entries if entry.is_sent], dict[str, bytes]()
        for name, content in (pair for entry in going for pair in entry.watched_contents().items()):
            # Instructions add up. Two hooks may share a script.
            contents[name] = contents[name] + b"\n\n" + content if contents.get(name, content) != content else content
        for name, wanted in ((SETTINGS, False), (GIT, True)):
            parts = [entry.watched_settings() for entry in going if entry.item.kind.startswith("git-") == wanted]
            if table := reduce(merged, parts, dict[str, Any]()):
                contents[name] = json.dumps(table).encode()
        if words := [word for entry in going for word in entry.item.arguments]:
            contents[ARGUMENTS] = json.dumps(words).encode()
        executable = {name for entry in going for name in entry.executable}
        moves = {old: new for entry in going for old, new in entry.item.moves.items()}
        moves |= {str(root): IN_WORKTREES + place for root, place in self._places.items()}
        listing = {name: _hash(content) + "+" * (name in executable) for name, content in contents.items()}
        blobs = {hash: content for content in contents.values() if (hash := _hash(content)) not in self._held}
        moves = briefing.with_home_forms(moves)
        moves |= {re.sub(r"^(\$\{?HOME\}?)", r'"\1"', old): new for old, new in moves.items()}
        checks = {entry.item.name: entry.item.check for entry in going if entry.item.check != Check()}
        return Manifest(listing, moves if listing or checks else {}, checks), blobs


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
