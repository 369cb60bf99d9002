"""Signed commits: which repos ask for them, and making one with the user's key."""

from __future__ import annotations

import os
import subprocess

from handoff.core.text import one_line
from handoff.git import config, run
from handoff.git.run import git, revisions
from handoff.git.snapshot import Repo

# Long enough to type a passphrase or touch a hardware key.
SIGNING_SECONDS = 60


class NotSigned(Exception):
    """git could not sign a commit. The text says why."""


def is_on(settings: config.Settings) -> bool:
    """Return whether `commit.gpgSign` is set."""
    values = [value.lower() for _, key, value in settings if key == "commit.gpgsign"]
    return bool(values) and values[-1] not in ("", "false", "no", "off", "0")


def count_unsigned(repo: Repo, tips: list[str], known: list[str]) -> int:
    """Count the commits without a signature that `tips` reach, and that neither `known` nor a remote's branch does."""
    feed = revisions(tips, known)
    listed = git(repo.root, "rev-list", "--header", "--ignore-missing", "--stdin", "--not", "--remotes", feed=feed)
    headers = [commit.partition("\n\n")[0] for commit in run.fields(listed)]
    return sum("\ngpgsig" not in header for header in headers)


class Signer:
    """Makes commits as the user, with their key. After one failure it does not ask for the key again."""

    def __init__(self) -> None:
        self._failure = ""

    def commit(self, own: Repo, store: Repo, tree: str, parents: list[str], message: str) -> str:
        """Make a commit in `store` with the identity and key of the checkout `own`. Raises NotSigned."""
        if self._failure:
            raise NotSigned(self._failure)
        options = [word for parent in parents for word in ("-p", parent)]
        objects = {"GIT_OBJECT_DIRECTORY": str(store.common / "objects")}
        with run.start(own.root, "commit-tree", "-S", tree, *options, "-m", message, env=objects) as process:
            try:
                output, complaint = process.communicate(timeout=SIGNING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                output = b""
                complaint = f"the key was not unlocked in {SIGNING_SECONDS} s".encode()
        if not output:
            self._failure = one_line(os.fsdecode(complaint), 200) or "git gave no reason"
            raise NotSigned(self._failure)
        return output.decode().strip()
