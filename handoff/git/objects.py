"""Getting git objects from one repo to another, sending as few as possible."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO, Any

from handoff.core.errors import Failure
from handoff.git import run
from handoff.git.hashing import CHUNK
from handoff.git.run import git, present, revisions


def sample_commits(root: Path) -> list[str]:
    """List commits to ask the other side about: the tips, the latest commits, and ever sparser older ones."""
    tips = git(root, "for-each-ref", "--count=200", "--sort=-committerdate", "--format=%(objectname)").split()
    ancestors = git(root, "rev-list", "--first-parent", "-n4096", "HEAD", "--", allow=[128]).split()
    older = [ancestors[2**power - 1] for power in range(6, 13) if 2**power <= len(ancestors)]
    return list(dict.fromkeys([*ancestors[:32], *older, *ancestors[-1:], *tips]))


def whole_commits(root: Path, ids: list[str]) -> list[str]:
    """List those of the commits that a ref reaches, and whose history is therefore all there."""
    commits = [id for id, kind in present(root, ids).items() if kind == "commit"]
    unreachable = git(root, "rev-list", "--stdin", "--not", "--all", feed="\n".join(commits)).split() if commits else []
    return sorted(set(commits).difference(unreachable))


def is_good_seed(common: Path) -> bool:
    """Return whether a new repo can take its objects from this git folder.

    A shallow, partial or borrowing clone will not do, since it lacks objects that it seems to have.
    """
    objects = common / "objects"
    lacking = (common / "shallow").exists() or (objects / "info/alternates").exists()
    return not lacking and not any(objects.glob("pack/*.promisor"))


def link(source: Path, target: Path) -> None:
    """Hard-link one git folder's objects into another, which then outlives the first."""
    for folder in os.listdir(source / "objects"):
        if re.fullmatch("[0-9a-f]{2}|pack", folder):
            (target / "objects" / folder).mkdir(exist_ok=True)
            for name in os.listdir(source / "objects" / folder):
                if re.fullmatch(r"[0-9a-f]+|.+-[0-9a-f]{40,}\.(pack|idx|promisor)", name) and "multi-pack" not in name:
                    link_or_copy(f"{source}/objects/{folder}/{name}", f"{target}/objects/{folder}/{name}")
    borrowed = source / "objects/info/alternates"
    if borrowed.exists() and not (target / "objects/info/alternates").exists():
        folders = [str((source / "objects" / line).resolve()) for line in borrowed.read_text().splitlines()]
        (target / "objects/info/alternates").write_text("\n".join(folders) + "\n")


def link_or_copy(source: str, target: str) -> None:
    """Hard-link a file, or copy it where that cannot be done. A target that exists is left alone."""
    with suppress(FileExistsError):
        try:
            os.link(source, target, follow_symlinks=False)
        except OSError as error:
            if isinstance(error, FileExistsError):
                raise
            shutil.copy(source, f"{target}.draft", follow_symlinks=False)
            os.replace(f"{target}.draft", target)


def pack(
    root: Path,
    wanted: Iterable[str],
    have: Iterable[str],
    partial: bool,
    output: IO[bytes],
    boundary: Iterable[str] = (),
) -> None:
    """Write to `output` a pack of the objects that `wanted` reaches and `have` does not.

    The commits of the `boundary` count as having no parents.
    """
    ends = [f"--shallow {id}" for id in boundary]
    feed = "".join(f"{line}\n" for line in [*ends, *wanted, *(f"^{id}" for id in have)])
    # A delta against a blob that a partial clone never fetched could not be undone there.
    thin = [] if partial else ["--thin"]
    # A walk that ends at the boundary never meets `have`, so git must be told to look at those commits' files.
    _pack_objects(root, feed, partial, "--stdout", *thin, *(["--shallow"] if ends else []), stdout=output)


def _pack_objects(root: Path, feed: str, partial: bool, *words: str, **options: Any) -> str:
    """Run `git pack-objects` for these revisions, without the objects that a partial clone has never fetched."""
    if partial:
        # Its own walk passes over a missing blob, but dies at a missing tree.
        feed = git(root, "rev-list", "--objects", "--missing=allow-promisor", "--stdin", feed=feed)
    walk = [] if partial else ["--revs"]
    return git(root, "pack-objects", "-q", "--delta-base-offset", *walk, *words, feed=feed, **options)


def unpack(root: Path, pack: Path, partial: bool) -> str:
    """Add a pack to the repo, and return the hash that it is named by there."""
    with open(pack, "rb") as file:
        output = git(root, "index-pack", "--stdin", "--fix-thin", *(["--promisor"] if partial else []), stdin=file)
    return output.split()[1]


def repack(root: Path, common: Path, wanted: Iterable[str], have: Iterable[str], partial: bool) -> str:
    """Write what `wanted` reaches and `have` does not into a new pack of the git folder `common`. Return its hash."""
    prefix = f"{common}/objects/pack/pack"
    hash = _pack_objects(root, revisions(wanted, have), partial, prefix).strip()
    if partial:
        Path(f"{prefix}-{hash}.promisor").touch()
    return hash


def remove_pack(common: Path, hash: str) -> None:
    """Delete a pack, with its index first: git does not look at a pack that has none."""
    folder = common / "objects/pack"
    for path in (folder / f"pack-{hash}.idx", *folder.glob(f"pack-{hash}.*")):
        path.unlink(missing_ok=True)


def require_connected(root: Path, tips: list[str], have: list[str], partial: bool) -> None:
    """Raise unless the repo has every object that `tips` reach, beyond those that `have` reaches."""
    feed = revisions(tips, have)
    missing = "allow-promisor" if partial else "error"
    git(root, "rev-list", "--quiet", "--objects", "--stdin", f"--missing={missing}", feed=feed)


def blobs(root: Path, ids: list[str]) -> Iterator[Callable[[Callable[[bytes], object]], None]]:
    """Yield for each id a function that copies the blob into a sink. Call each before taking the next."""
    if not ids:
        return
    with run.start(root, "cat-file", "--batch", "--buffer", bufsize=1 << 16) as process:
        assert process.stdin and process.stdout
        requests = process.stdin
        answers = process.stdout

        def ask() -> None:
            with suppress(BrokenPipeError), requests:
                requests.write("".join(f"{id}\n" for id in ids).encode())

        def copy(sink: Callable[[bytes], object]) -> None:
            header = answers.readline().split()
            left = int(header[2]) if len(header) == 3 else -1
            while left > 0 and (chunk := answers.read(min(left, CHUNK))):
                sink(chunk)
                left -= len(chunk)
            if left:
                raise Failure("verify_failed", f"A git object did not reach {root}.", "Check the repo with `git fsck`.")
            answers.read(1)

        Thread(target=ask, daemon=True).start()
        try:
            yield from (copy for _ in ids)
        finally:
            process.kill()
