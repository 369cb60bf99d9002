"""The user's set-up command for a repo, run in the pane before the prompt."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core.errors import Failure
from handoff.core.records import Worktree
from handoff.core.states import Stage
from handoff.core.text import one_line
from handoff.git.run import git
from handoff.system import dirs, files
from handoff.workstation.session.hosted import HostedHandoff

SETUP_SECONDS = 1800
_INSTALL = (
    r"((npm|pnpm|bun|yarn|poetry|bundle) (ci|i|install)|yarn|uv sync|go mod download|cargo fetch|python3? -m venv \S+"
    r"|\S*pip3? install( -[re] (\S*requirements\S*|\.))+)( --[\w=-]+)*"
)
# All that those commands read.
_MANIFEST = (
    r"(.*/)?(package(-lock)?\.json|npm-shrinkwrap\.json|.*\.(lockb?|toml|patch|gemspec)|pnpm-.*\.yaml|go\.(mod|sum|work)"
    r"|.*requirements.*|setup\.(py|cfg)|Gemfile|\.(npmrc|yarnrc.*|gitignore|nvmrc|.*-versions?))"
)
# A package's own scripts may read anything. husky's only sets a path.
_SCRIPTS = r'"((pre|post)?install|prepare)" *: *"([^h]|h[^u])'


def run_all(hosted: HostedHandoff, show: Callable[[str], None]) -> None:
    """Each repo's, unless a standby has run it and nothing that it goes by has changed since."""
    for tree in (tree for tree in hosted.spec().worktrees if tree.setup):
        done = hosted.record().set_up.get(tree.place)
        if not done or done != _inputs(hosted, tree):
            show(f"running `{one_line(tree.setup, 60)}`")
            _take_back(hosted, tree)
            run(hosted, tree)
            show("")


def run_ahead(hosted: HostedHandoff) -> None:
    """For a standby: once, and again whenever an installer has something new to install."""
    for tree in (tree for tree in hosted.spec().worktrees if tree.setup):
        with hosted.lock("files"):
            record, inputs = hosted.record(), _inputs(hosted, tree)
            done = record.set_up.get(tree.place)
            again = _only_installs(hosted, tree) and inputs not in (done, (done or "").removeprefix("!"))
            if (done is None or again) and record.writing == record.unpacked and not record.imported:
                before = _ignored(hosted, tree)
                # The next shipment takes out what it writes among the repo's own files.
                counts = _ran_well(hosted, tree) and _is_as_sent(hosted, tree)
                made = _ignored(hosted, tree) - before
                with hosted.journal.edit(hosted.id) as record:
                    record.made_ahead[tree.place] = sorted(made.union(record.made_ahead.get(tree.place, ())))
                    record.set_up[tree.place] = inputs if counts else f"!{inputs}"


def _ran_well(hosted: HostedHandoff, tree: Worktree) -> bool:
    """One that fails is run again before the prompt, and reported then."""
    with suppress(Failure):
        run(hosted, tree)
        return True
    return False


def _only_installs(hosted: HostedHandoff, tree: Worktree) -> bool:
    return all(re.fullmatch(_INSTALL, part.strip()) for part in tree.setup.split("&&")) and not git(
        hosted.root / tree.place, "grep", "-lE", "--untracked", _SCRIPTS, "--", "*package.json", allow=[1]
    )


def _inputs(hosted: HostedHandoff, tree: Worktree) -> str:
    """A digest of what the command may read: for any but a known installer, every repo."""
    if _only_installs(hosted, tree):
        return hosted.digest_of_sent(tree.place, _MANIFEST)
    return "".join(hosted.sent().digests.values())


def _ignored(hosted: HostedHandoff, tree: Worktree) -> set[str]:
    from handoff.git.snapshot import Repo

    return set(Repo(hosted.root / tree.place).ignored())


def _take_back(hosted: HostedHandoff, tree: Worktree) -> None:
    """What an early run made. Only an installer is known to bring its own output up to date."""
    made = hosted.record().made_ahead.get(tree.place)
    if made and not _only_installs(hosted, tree):
        root = hosted.root / tree.place
        ours = [root / name for name in hosted.sent().repos[tree.place]["files"]] + [*hosted.overlay.copies()]
        for path in (root / name for name in made):
            if not any(each.is_relative_to(path) for each in ours):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def _is_as_sent(hosted: HostedHandoff, tree: Worktree) -> bool:
    from handoff.git.snapshot import Repo

    sent = hosted.sent()
    found = Repo(hosted.root / tree.place).snapshot(sent.repos[tree.place]["files"], lenient=True)
    return found.digest() == sent.digests[tree.place]


def run(hosted: HostedHandoff, tree: Worktree) -> None:
    log = hosted.folder / "setup.log"
    print(f"$ {one_line(tree.setup)}", flush=True)
    with hosted.lock("spawn"), open(log, "ab", opener=files.private_opener) as output:
        if hosted.record().stage is Stage.CLOSED:
            return
        shown = output.tell()
        child = subprocess.Popen(
            ["/bin/sh", "-c", tree.setup],
            cwd=hosted.root / tree.place,
            env=os.environ | {RUN_VARIABLE: hosted.id},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    deadline = time.monotonic() + SETUP_SECONDS
    with open(log, "rb") as output:
        output.seek(shown)
        while child.poll() is None and time.monotonic() < deadline:
            os.write(1, output.read())
            time.sleep(0.02)
        output.seek(max(shown, log.stat().st_size - 300))
        last = one_line(output.read().decode(errors="replace"))
    if child.returncode != 0:
        how = "did not end in time" if child.returncode is None else f"failed with status {child.returncode}"
        message = f"The set-up command `{one_line(tree.setup, 80)}` {how}: {last}"
        raise Failure("setup_failed", message, f"Its output is on the workstation, in {dirs.short(log)}.")
