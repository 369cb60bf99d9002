"""The end that takes a session: it writes a shipment into repos of its own, verifies it, and imports the history."""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.shipment.folder import COMPANIONS, NEW_MEMORY
from handoff.shipment.unpacker import Unpacker
from handoff.system import dirs, files


class Destination:
    """Where a handoff's shipments are written on this machine."""

    def __init__(self, unpacker: Unpacker, folder: Path) -> None:
        """Prepare to write the checkouts below the unpacker's root, and the histories into `folder`."""
        self.unpacker = unpacker
        self._folder = folder
        # The export of the handoff's own session, and the notes that the agent has added to its memory.
        self.history = folder / "history"
        self.new_memory = folder / NEW_MEMORY

    def verify(self, number: int, with_history: bool) -> None:
        """Write a shipment's checkouts and, if asked, its history, and prove from the disk that they match it."""
        self.unpacker.unpack(number)
        if not with_history:
            return
        self.unpacker.history(number, self.history)
        # Companions and new memory travel inside the export. Move them out, so that they are not imported with it.
        for name in (COMPANIONS, NEW_MEMORY):
            shutil.rmtree(self._folder / name, ignore_errors=True)
            if (self.history / name).exists():
                (self.history / name).rename(self._folder / name)

    def import_session(self, agent: Agent, session: str, cwd: Path, fork: bool = False) -> str:
        """Give the verified history to the agent, to go on in `cwd`. Return its id, which is new for a `fork`."""
        return agent.transfer.receive(self.history, session, cwd, fork)

    def import_companion(self, agent: Agent, session: str, cwd: Path) -> str:
        """Give the agent the history of a further session that came along. Return its id here."""
        return agent.transfer.receive(self._folder / COMPANIONS / session, session, cwd)

    def flush(self) -> None:
        """Put all that was written on the disk, with the agent's own files in the home folder."""
        # The session may have deleted every checkout, so that nothing has made the root.
        folders = (dirs.private(self.unpacker.root), self._folder, Path.home())
        one_for_each_disk = {folder.stat().st_dev: folder for folder in folders}
        for folder in one_for_each_disk.values():
            files.flush(folder)
