"""Finding out whether a push over SSH will work from the workstation, which has none of the laptop's keys."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from pathlib import Path

from handoff.adapters.base.answer_cache import remembered
from handoff.core.errors import Failure, Notice
from handoff.core.text import one_line
from handoff.git import config
from handoff.git.run import start
from handoff.system import ssh_agent

# The user is waiting. A remote that is slower than this is not judged.
_TRY_SECONDS = 3


def problem(repo: Path) -> Notice | None:
    """Return a warning if this repo's remote is reached over SSH, and refuses this machine."""
    urls = {key: value for _, key, value in config.read(repo) if re.fullmatch(r"remote\..+\.(push)?url", key)}
    url = urls.get("remote.origin.pushurl") or urls.get("remote.origin.url") or next(iter(urls.values()), "")
    if not re.match(r"ssh://|[\w.@-]+:(?!//|:)", url):
        return None
    try:
        if not (keys := _keys()):
            raise _refusal("your key stays on the laptop")
        remembered(f"push {url}", keys, lambda: _try(repo, url))
    except Failure as failure:
        return failure.notice
    return None


def _keys() -> list[Path]:
    """List the files that say which keys this machine has, and the socket of its own agent."""
    folder = Path.home() / ".ssh"
    settings = (folder / "config").read_bytes() if (folder / "config").is_file() else b""
    named = [folder / "config"] if re.search(rb"(?im)^\s*Identity(File|Agent)", settings) else []
    if agent := os.environ.get(ssh_agent.SOCKET):
        named.append(Path(agent))
    return named + sorted(path for path in folder.glob("id_*") if path.suffix != ".pub")


def _try(repo: Path, url: str) -> str:
    """Log in for a push of no ref, which sends nothing. There is no terminal, so ssh asks nothing."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("GIT_SSH")}
    variables |= {"GIT_ALLOW_PROTOCOL": "ssh", "SSH_ASKPASS_REQUIRE": "never"}
    words = ("push", "--dry-run", "--no-recurse-submodules", "--", url, "refs/handoff-none/*:refs/handoff-none/*")
    with start(repo, *words, env=variables, start_new_session=True) as push:
        try:
            said = os.fsdecode(push.communicate(timeout=_TRY_SECONDS)[1])
        except subprocess.TimeoutExpired:
            os.killpg(push.pid, signal.SIGKILL)
            return "slow"
    if push.returncode == 128:
        raise _refusal(one_line(said.partition("fatal: Could not read")[0], 200))
    return "works"


def _refusal(why: str) -> Failure:
    hint = "Give the workstation a key that the remote accepts, or push after `handoff back`."
    return Failure("push_needs_agent", f"A push over SSH from the workstation will fail: {why.rstrip('.')}.", hint)
