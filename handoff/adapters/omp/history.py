"""OMP's session files, with the folder beside each and the images that they name."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.history import EMPTY_REPLY, Answer
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support.json_lines import Row
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.core import model_errors
from handoff.core.session import Activity
from handoff.system import files

# In an export: the folder for the files that lie beside the session's own.
BESIDE = "session"
# The folder of images, in an export and in OMP's data.
BLOBS = "blobs"
# OMP writes a subagent's output under such a name, and then renames it.
_DRAFT = re.compile(r"\.tmp-[0-9a-f-]{36}$")
_BLOB = re.compile(rb"blob:sha256:([0-9a-f]{64})")


class OmpHistory(PiFamilyHistory):
    """An OMP session's file, with its subagents, stored output and images."""

    program: OmpProgram

    def family(self, id: str) -> list[str]:
        """List the session, and those of its subagents that a running process knows."""
        return [id, *(each["session"] for each in presence.open_records(self.program.name) if each.get("root") == id)]

    def outputs(self, id: str) -> Path | None:
        path = self.transcript(id)
        return path.with_suffix("") if path else None

    def history_files(self, id: str) -> dict[str, Path]:
        folder = self.outputs(id)
        beside = files.below(folder) if folder else {}
        whole = {f"{BESIDE}/{name}": path for name, path in beside.items() if not _DRAFT.search(name)}
        return super().history_files(id) | whole

    def blobs(self, id: str) -> dict[str, Path]:
        """Return the session's images, by hash. Other sessions may name the same files."""
        hashes = set()
        for path in (path for path in self.history_files(id).values() if path.suffix == ".jsonl"):
            with open(path, "rb") as lines:
                hashes |= {hash.decode() for line in lines for hash in _BLOB.findall(line)}
        return {hash: path for hash in hashes if (path := self.program.data / BLOBS / hash).is_file()}

    def typed_in(self, row: Row) -> str:
        message = row.get("message", {})
        if message.get("role") == "pythonExecution":
            return f"${message.get('code')}"
        return "" if message.get("attribution") == "agent" or message.get("synthetic") else super().typed_in(row)

    def answer(self, id: str, mark: int) -> Answer:
        """Return the answer, without an error that OMP may yet try again after.

        An error is written before OMP has decided whether to try again. An empty reply is taken out of the history at
        once, so only the bridge knows that OMP has given up on those.
        """
        answer = super().answer(id, mark)
        state = presence.state(self.program.name, [id])
        if state.activity is Activity.RETRYING:
            resets = presence.latest(self.program.name, id, "retry_at") if model_errors.is_limit(state.detail) else 0
            return replace(answer, error="", retrying=state.detail, at=state.since, resets=resets or 0)
        has_given_up = any(record.get("gave_up") for record in presence.open_records(self.program.name, [id]))
        if has_given_up and not (state.busy or answer.finished or answer.error):
            return replace(answer, error=EMPTY_REPLY)
        undecided = state.activity is Activity.ACTIVE and time.time() < answer.at + 60
        return replace(answer, error="") if undecided else answer
