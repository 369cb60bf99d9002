"""Installing and checking the bridge of Pi or OMP, which is an extension in the agent's home."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.adapters.support.script_bridge import ScriptBridge


class ExtensionBridge(ScriptBridge):
    """What the bridges of Pi and OMP have in common."""

    program: PiFamilyProgram
    file_name: ClassVar[str]
    # The arguments with which it loads its extensions, and opens no session.
    loading_words: ClassVar[tuple[str, ...]]

    @property
    def file(self) -> Path:
        return self.program.home / "extensions" / self.file_name

    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        self.program.run(self.program.require(), *self.loading_words, check=False, timeout=60, cwd=cwd, env=variables)

    def _own_sources(self, *names: str) -> list[Path]:
        """Return the bridge, the files that may hide it, and these files of the agent's home."""
        ignore_files = [self.file.with_name(name) for name in (".gitignore", ".ignore", ".fdignore", "package.json")]
        return [self.file, *ignore_files, *(self.program.home / name for name in names)]
