"""The refs of a cherry-pick, revert, rebase or bisect under way, which a reftable repo keeps in its tables.

Any other repo has a file for each, so a snapshot lists each as that file.
"""

from __future__ import annotations

from pathlib import Path

from handoff.git.run import AS_HANDOFF, git

NAMES = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "BISECT_HEAD", "BISECT_EXPECTED_REV")


def are_used(common: Path) -> bool:
    """Return whether the repo with this git folder keeps its refs in reftable format."""
    return (common / "reftable").is_dir()


def read(root: Path) -> dict[str, bytes]:
    """Return those of the refs that are set, each with the bytes that its file would have."""
    rows = git(root, "for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname)", *NAMES).splitlines()
    return {name: f"{commit}\n".encode() for name, commit in map(str.split, rows)}


def write(root: Path, name: str, content: bytes | None) -> None:
    """Set the ref from the bytes of its file, or delete it."""
    if content is None:
        git(root, "update-ref", "--no-deref", "-d", name)
    else:
        git(root, "update-ref", "--no-deref", "--", name, content.decode(errors="replace").strip(), env=AS_HANDOFF)
