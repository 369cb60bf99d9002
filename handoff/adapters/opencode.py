"""opencode 1.x."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from handoff.adapters import presence
from handoff.adapters.base import News, history_mismatch
from handoff.adapters.opencode_shared import OpenCodeFamily
from handoff.adapters.runner import Runner, Spawn
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.store import board
from handoff.system import processes

# Above this the export would weigh on the user's own process, so a process of its own does it.
_EXPORT_IN_PLACE_BYTES = 20_000_000
# Its runtime's optimising compiler takes a quarter of an import's CPU, which the server needs just then.
_SHORT_LIVED = {"BUN_JSC_useDFGJIT": "0"}
_TODO_COLUMNS = "session_id, content, status, priority, position, time_created, time_updated"


class OpenCode(OpenCodeFamily):
    name, label, major = "opencode", "opencode", 1
    reload_advice = "Restart opencode: a running one does not load a new plugin."
    session_table, message_table, history_table, output_folder = "session", "message", "part", "tool-output"
    after_mark = "time_created > ?2"
    create_database_words = ("db", "--pure", "select 1")
    _importer: subprocess.Popen[bytes] | None = None

    def signed_in(self) -> bool:
        listed = self.run(self.require_program(), "models", "--pure", check=False).stdout.split()
        # These are listed whoever asks.
        return any(not model.startswith("opencode/") for model in listed) or (self.data / "auth.json").exists()

    @cached_property
    def _opened(self) -> dict[str, int]:
        """Sessions named on a command line. Until its first prompt, nothing tells the bridge that one is open."""
        opened: dict[str, int] = {}
        busy = {record["pid"] for record in presence.open_records(self.name)}
        for pid in {int(name) for name in board.names(board.PROCESSES, self.name)} - busy:
            if presence.bridge_of(self.name, pid) and (process := processes.find(pid)):
                opened |= {word.rpartition("=")[2]: pid for word in process.argv if "ses_" in word}
        return opened

    def _held(self) -> dict[str, str]:
        return dict.fromkeys(self._opened, str(self.database)) | super()._held()

    def pulse(self, id: str) -> Pulse:
        pulse = super().pulse(id)
        return Pulse(Activity.IDLE, pid=self._opened[id]) if not pulse.live and id in self._opened else pulse

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> Pulse | None:
        if pulse := super().stop(id, interrupt, waited):
            return pulse
        # The session is idle a moment before its last message is written.
        query = """SELECT json_extract(data, '$.role') = 'assistant' AND json_extract(data, '$.time.completed') IS NULL
                   FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"""
        unwritten = any(open for member in self.family(id) for (open,) in self.rows(query, member))
        return Pulse(Activity.ACTIVE) if unwritten and time.time() - self.heard(id) < 3 else None

    def profile(self, session: Session) -> Profile:
        query = """SELECT data FROM message WHERE session_id = ? AND json_extract(data, '$.role') = 'user'
                   ORDER BY time_created DESC LIMIT 1"""
        last: dict[str, Any] = next((json.loads(data) for (data,) in self.rows(query, session.id)), {})
        model = last.get("model", {})
        return Profile(
            provider=model.get("providerID", ""),
            model=model.get("modelID", ""),
            variant=model.get("variant") or last.get("variant") or "",
            mode=last.get("agent", ""),
            newest=self.mark(session.id) / 1000,
            **self.base_profile(session, auto=False),
        )

    def rules_from_program(self, cwd: Path) -> Any:
        with tempfile.TemporaryFile() as output:
            self.run(self.require_program(), "debug", "config", "--pure", cwd=cwd, stdout=output)
            output.seek(0)
            config = json.load(output)
        agents = {
            name: agent["permission"] for name, agent in config.get("agent", {}).items() if agent.get("permission")
        }
        return {"permission": config.get("permission", {}), "agent": agents}

    def will_ask(self, profile: Profile) -> str:
        rules = json.loads(profile.options["rules"])
        table = rules["permission"] if isinstance(rules["permission"], dict) else {"*": rules["permission"]}
        table |= rules["agent"].get(profile.mode, {})
        effects = {tool: table.get(tool, table.get("*")) for tool in ("bash", "edit")}
        asking = [
            tool for tool, rule in effects.items() if (rule.get("*") if isinstance(rule, dict) else rule) == "ask"
        ]
        return f'"ask" for {" and ".join(asking)}' if asking and profile.permissions != "auto" else ""

    def essence(self, id: str) -> Iterator[Any]:
        for message, data in self.rows("SELECT id, data FROM message WHERE session_id = ? ORDER BY id", id):
            info = json.loads(data)
            yield [message, info["role"], info.get("parentID"), info["time"]["created"], info.get("summary") is True]
        for part, message, data in self.rows(
            "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id", id
        ):
            info = json.loads(data)
            state = info.get("state", {})
            attached = [attachment.get("url") for attachment in state.get("attachments", [])]
            yield [
                part,
                message,
                attached,
                *(info.get(key) for key in ("type", "text", "url", "tool", "callID", "prompt")),
            ]
            yield [state.get(key) for key in ("status", "input", "output", "error")]
        yield from self.rows(f"SELECT {_TODO_COLUMNS} FROM todo WHERE session_id = ? ORDER BY position", id)

    def export_command(self, id: str) -> list[str]:
        return ["export", "--pure", id]

    def export_sessions(self, family: list[str], folder: Path) -> None:
        small = self.weight(family[0]) < _EXPORT_IN_PLACE_BYTES
        if not (small and presence.open_records(self.name, family[:1]) and self._export_in_place(family, folder)):
            super().export_sessions(family, folder)

    def _export_in_place(self, family: list[str], folder: Path) -> bool:
        with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as drafts:
            board.signal(self.name, family[0], "export", sessions=family, folder=drafts)
            deadline = time.monotonic() + 5
            while not Path(drafts, f"{family[-1]}.json").exists():
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.005)
            for member in family:
                Path(drafts, f"{member}.json").replace(folder / f"{member}.json")
        return True

    def export_extras(self, family: list[str]) -> dict[str, Any]:
        query = f"SELECT {_TODO_COLUMNS} FROM todo WHERE session_id = ?"
        return {"todos": [row for member in family for row in self.rows(query, member)]}

    def warm_up(self, cwd: Path | None = None) -> None:
        super().warm_up()
        if cwd and self._importer is None:
            # The program takes a second to start. Let it, and then wait for the history on its input.
            self._importer = subprocess.Popen(
                [self.require_program(), "import", "--pure", "/dev/stdin"],
                env=self.environment | {"PWD": str(cwd)} | _SHORT_LIVED,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def import_sessions(self, exports: list[Path], cwd: Path) -> None:
        self._import_one(exports[0], cwd)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda export: self._import_one(export, cwd), exports[1:]))

    def _import_one(self, export: Path, cwd: Path) -> None:
        importer, self._importer = self._importer, None
        if importer and importer.stdin and importer.poll() is None:
            with suppress(BrokenPipeError), open(export, "rb") as source, importer.stdin:
                shutil.copyfileobj(source, importer.stdin)
            if importer.wait() == 0:
                return
        self.run(self.require_program(), "import", "--pure", str(export), cwd=cwd)

    def delete(self, id: str, cwd: Path) -> None:
        self.run(self.require_program(), "session", "delete", "--pure", id, cwd=cwd)

    def import_extras(self, index: dict[str, Any]) -> None:
        if not index["todos"]:
            return
        if not any(self.rows("SELECT 1 FROM session WHERE id = ?", next(iter(index["digests"])))):
            raise history_mismatch(self.label, "it is empty")
        self.write(f"INSERT OR REPLACE INTO todo ({_TODO_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", index["todos"])

    def make_latest(self, id: str, cwd: Path) -> None:
        """A prompt that is dated before the history is never answered, so turns from a clock ahead are dated back."""
        super().make_latest(id, cwd)
        for member in self.family(id):
            query = "SELECT id, time_created FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC"
            limit, changed = time.time_ns() // 10**6, []
            for message, created in list(self.rows(query, member)):
                if created < limit:
                    break
                changed.append((limit := limit - 1, message))
            statement = """UPDATE message SET time_created = ?1,
                           data = json_replace(data, '$.time.created', ?1, '$.time.completed', ?1) WHERE id = ?2"""
            self.write(statement, changed)

    def mark(self, id: str) -> int:
        return next(
            (newest or 0 for (newest,) in self.rows("SELECT max(time_created) FROM message WHERE session_id = ?", id)),
            0,
        )

    def news(self, id: str, mark: int) -> News:
        query = """SELECT json_extract(part.data, '$.text'),
                          iif(json_extract(part.data, '$.type') = 'tool',
                              json_extract(part.data, '$.state.status') != 'pending',
                              json_extract(message.data, '$.finish') IN ('stop', 'length')
                              AND json_extract(message.data, '$.time.completed')
                              AND json_extract(message.data, '$.summary') IS NULL)
                          AND json_extract(message.data, '$.error') IS NULL
                   FROM message JOIN part ON part.message_id = message.id
                   WHERE message.session_id = ? AND message.time_created > ?
                     AND json_extract(message.data, '$.role') = 'assistant'
                     AND coalesce(json_extract(message.data, '$.error.name'), '') IN ('', 'MessageAbortedError')
                     AND (json_extract(part.data, '$.type') = 'tool'
                          OR json_extract(part.data, '$.type') = 'text'
                             AND trim(json_extract(part.data, '$.text')) != '')
                   ORDER BY message.time_created DESC, part.id DESC LIMIT 50"""
        # Read first: an answer that ends between the two queries must not look empty.
        over = self._last_answer(id, mark).get("finish") == "stop"
        parts = list(self.rows(query, id, mark))
        news = News(bool(parts), next((text for text, _ in parts if text), ""), finished=any(end for _, end in parts))
        return self.with_errors(id, news, over)

    def _last_answer(self, id: str, mark: int) -> dict[str, Any]:
        query = "SELECT data FROM message WHERE session_id = ? AND time_created > ? ORDER BY time_created DESC LIMIT 1"
        return next((dict(json.loads(data)) for (data,) in self.rows(query, id, mark)), {})

    def is_compacting(self, id: str, screen: str) -> bool:
        last = self._last_answer(id, 0)
        return last.get("summary") is True and "completed" not in last["time"]

    def typed(self, id: str, mark: int) -> list[str]:
        query = """SELECT iif(json_extract(message.data, '$.role') = 'user', json_extract(part.data, '$.text'), NULL)
                   FROM message JOIN part ON part.message_id = message.id
                   WHERE message.session_id = ? AND message.time_created > ? ORDER BY part.id"""
        return [text for (text,) in self.rows(query, id, mark) if text]

    def runner(self, id: str, cwd: Path, spawn: Spawn) -> Runner[Any]:
        from handoff.adapters.opencode_runner import OpenCodeRunner

        return OpenCodeRunner(self, id, cwd, spawn)
