"""Pi."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from handoff.adapters import bridges, presence
from handoff.adapters.answers import remembered
from handoff.adapters.base import News, read_json
from handoff.adapters.runner import Runner, Spawn, option
from handoff.adapters.transcripts import (
    Entry,
    Kind,
    Row,
    TranscriptAgent,
    entries_of,
    readable,
    rows,
    rows_backwards,
    text_of,
    twin_id,
)
from handoff.core.session import Profile, Session
from handoff.system.processes import Process

# Pi writes an error row for these, and then tries again: at once, or for a full context after it has compacted.
_PASSING = re.compile(
    r"429|50[0234]|overload|rate.?limit|too many|unavailable|(server|internal|provider.?returned).?error|connect"
    r"|network|time.? ?out|closed|websocket|fetch failed|reset before|hang up|ended without|http2|terminated"
    r"|retry delay|too (long|large)|context.?(length|window|size)|exceed|maximum prompt|reduce the length",
    re.I,
)
_KEY_VARIABLE = re.compile("KEY|TOKEN|^AWS_|^GOOGLE_")


class Pi(TranscriptAgent):
    name, label, word = "pi", "Pi", "pi"
    reload_advice = "Type /reload in each running Pi."
    trouble = r".*No API key.*"
    compacting = "Auto-compacting|Compacting context"

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(environment)
        self.home = Path(environment.get("PI_CODING_AGENT_DIR") or self.user_home / ".pi/agent").expanduser()
        self._one_folder = environment.get("PI_CODING_AGENT_SESSION_DIR")

    def signed_in(self) -> bool:
        return bool(_models(self._listing(Path("/"))))

    def _listing(self, cwd: Path) -> str:
        listed = self.run(self.require_program(), "--list-models", cwd=cwd, check=False)
        return listed.stdout + listed.stderr

    def _remembered_listing(self) -> str:
        """Pi lists a provider if a file or a variable holds a key for it. Only the variables' names are kept."""
        named = sorted(name for name, value in self.environment.items() if value and _KEY_VARIABLE.search(name))
        settings = [self.home / name for name in ("auth.json", "models.json", "settings.json")]
        sources = [Path(self.require_program()), *settings, *sorted(self.home.glob("extensions/*"))]
        return remembered(f"models {named}", sources, lambda: self._listing(Path("/")))

    def warm_up(self, cwd: Path | None = None) -> None:
        if cwd is None:
            self._remembered_listing()

    def check_model(self, profile: Profile, cwd: Path) -> None:
        """Only a fresh listing refuses. A project's own extensions may add models too."""
        if (profile.provider, profile.model) not in _models(self._remembered_listing()):
            self.require_model(profile, _models(self._listing(cwd)))

    def install(self) -> bool:
        return bridges.place(self.home / "extensions/handoff.js", bridges.script("pi/extension.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.home / "extensions/handoff.js", self.home / "extensions")

    def installed(self) -> bool:
        return (self.home / "extensions/handoff.js").exists()

    def bridge_fault(self) -> str:
        return bridges.script_fault(self.home / "extensions/handoff.js")

    def runs_sessions(self, process: Process) -> bool:
        return process.argv[0] == "pi"

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.home / "models.json"]

    def _files(self, pattern: str) -> list[Path]:
        found = Path(self._one_folder).glob(pattern) if self._one_folder else self.home.glob(f"sessions/*/{pattern}")
        return sorted(found, key=lambda path: path.stat().st_mtime, reverse=True)

    def transcript(self, id: str) -> Path | None:
        if not re.fullmatch(r"[\w-]+", id):
            return None
        named = presence.latest(self.name, id, "file")
        return next(iter(self._files(f"*_{id}.jsonl")), Path(named) if named and Path(named).exists() else None)

    def history_files(self, id: str) -> dict[str, Path]:
        path = self.transcript(id)
        return {path.name: path} if path else {}

    def _session(self, path: Path) -> Session | None:
        opening = list(rows(path, limit=20))
        if not opening or opening[0].get("type") != "session":
            return None
        recent = rows_backwards(path, max(0, path.stat().st_size - (1 << 20)), '"session_info"')
        names = [row.get("name") for row in [*recent, *opening] if row.get("type") == "session_info"]
        asked = [
            text_of(row["message"].get("content")) for row in opening if row.get("message", {}).get("role") == "user"
        ]
        id, title = opening[0]["id"], next(filter(None, names + asked), "")
        return Session(self.name, id, title, opening[0]["cwd"], path.stat().st_mtime, self.pulse(id), self._variables())

    def _variables(self) -> dict[str, str]:
        return {name: value for name, value in self.environment.items() if name.startswith("PI_CODING_AGENT_")}

    def recent(self, limit: int) -> list[Session]:
        live = [self.transcript(record["session"]) for record in presence.open_records(self.name)]
        return readable(self._session, filter(None, [*self._files("*.jsonl")[:limit], *live]))

    def find(self, id: str) -> Session | None:
        path = self.transcript(id)
        return self._session(path) if path else None

    def profile(self, session: Session) -> Profile:
        path, provider, model = self.require_transcript(session.id), "", ""
        for row in rows_backwards(path, containing='"provider"'):
            source = row if row.get("type") == "model_change" else row.get("message", {})
            if source.get("provider"):
                provider, model = source["provider"], source.get("modelId") or source.get("model", "")
                break
        levels = (row.get("thinkingLevel") for row in rows_backwards(path, containing='"thinking_level_change"'))
        return Profile(self.version(), provider, model, variant=next(filter(None, levels), ""))

    def read_row(self, row: Row) -> list[Entry]:
        message = row.get("message", {})
        if message.get("role") != "assistant" or message.get("stopReason") == "aborted":
            return []
        if message.get("stopReason") == "error":
            return [Entry(Kind.ERROR, message.get("errorMessage", "error"))]
        entries = entries_of(message.get("content"))
        return [*entries, Entry(Kind.STEP_END if Entry(Kind.CALL) in entries else Kind.TURN_END)]

    def typed_in(self, row: Row) -> str:
        message = row.get("message", {})
        if message.get("role") == "bashExecution":
            return f"!{message.get('command')}"
        return text_of(message.get("content")) if message.get("role") == "user" else ""

    def news(self, id: str, mark: int) -> News:
        """No event says that Pi has given up, so count its tries."""
        news = super().news(id, mark)
        retry = read_json(self.home / "settings.json").get("retry", {}) if _PASSING.search(news.error) else None
        if retry is None or not retry.get("enabled", True):
            return news
        entries = (entry for row in rows_backwards(self.require_transcript(id), mark) for entry in self.read_row(row))
        failures = len(list(takewhile(lambda entry: entry.kind is Kind.ERROR, entries)))
        return news if failures > retry.get("maxRetries", 3) else replace(news, error="")

    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        source, new_id = next(folder.glob("*.jsonl")), twin_id(id, folder) if fork else id
        key = re.sub(r"[/\\:]", "-", str(cwd).lstrip("/"))
        home = Path(self._one_folder) if self._one_folder else self.home / "sessions" / f"--{key[-200:]}--"
        target, replaced = home / f"{source.name.partition('_')[0]}_{new_id}.jsonl", self.transcript(new_id)

        def rebind(number: int, line: bytes) -> bytes:
            """Tools run in the folder that line 1 names."""
            return line if number else json.dumps(json.loads(line) | {"id": new_id, "cwd": str(cwd)}).encode() + b"\n"

        self.put(source, target, rebind)
        if replaced and replaced != target:
            replaced.unlink()
        self.require_transcript(new_id)
        return new_id

    def resume_command(self, id: str) -> list[str]:
        return ["pi", "--session", id]

    def runner(self, id: str, cwd: Path, spawn: Spawn) -> PiRunner:
        return PiRunner(self, id, cwd, spawn)


class PiRunner(Runner[Pi]):
    def prepare(self, profile: Profile) -> None:
        self.agent.check_model(profile, self.cwd)

    def begin(self, profile: Profile, prompt: str | None) -> None:
        command = [self.agent.require_program(), "--session", str(self.agent.require_transcript(self.id))]
        # Without these, Pi falls back to its default model.
        command += option("--provider", profile.provider) + option("--model", profile.model)
        command += option("--thinking", profile.variant)
        if prompt is not None:
            # Pi has no `--`: a word that starts with a dash is a flag, and one with @ is a file.
            command.append(f" {prompt}" if prompt.startswith(("-", "@")) else prompt)
        self.spawn(command, {})


def _models(listing: str) -> set[tuple[str, ...]]:
    table = [] if "No models available" in listing else map(str.split, listing.splitlines())
    return {tuple(words[:2]) for words in table if len(words) > 1}
