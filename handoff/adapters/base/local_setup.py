"""What an agent keeps for one checkout outside git: ignored files in it, and the user's answers about its folder."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from handoff.adapters.base.folders import checkout_of, main_checkout_of


class LocalSetup:
    """Lets a copy of a checkout on the same machine limit and instruct the agent as the original does."""

    # The names of the files and folders that the agent reads, at any depth of a checkout.
    names: ClassVar[tuple[str, ...]] = ()
    # The JSON files of a main checkout that also count in its linked worktrees.
    inherited: ClassVar[tuple[str, ...]] = ()

    def copy_trust(self, original: Path, copy: Path) -> None:
        """Give the folder `copy` the answers that the user has given for the same folder of the original checkout."""
        return

    def spare_trust(self, gone: list[Path]) -> list[str]:
        """List the folders within these deleted ones of which the agent keeps answers, and nothing of the user's."""
        return []

    def drop_trust(self, folders: list[str]) -> None:
        """Have the agent forget these folders."""
        return


def counterparts(original: Path, copy: Path) -> list[tuple[str, str]]:
    """List the folders whose answers count in `original`, each with its counterpart. The nearest comes last."""
    top = checkout_of(original)
    copy_top = checkout_of(copy)
    inside = [folder for folder in reversed((original, *original.parents)) if folder.is_relative_to(top)]
    pairs = [(main_checkout_of(original), copy_top), *((each, copy_top / each.relative_to(top)) for each in inside)]
    return [(str(folder), str(counterpart)) for folder, counterpart in dict.fromkeys(pairs)]
