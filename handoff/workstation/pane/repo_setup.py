"""Running the user's `setup` command for each repo, before the prompt.

A standby runs it early. That run still counts at `start` if the files that the command may read have not changed: for a
known installer only its manifests, and for any other command every file.
"""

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
from handoff.core.phases import Stage
from handoff.core.records import Worktree
from handoff.core.text import one_line
from handoff.core.workstation_record import SetupRun
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.system import dirs, files, processes
from handoff.workstation.pane import direnv
from handoff.workstation.session.hosted import HostedHandoff

SETUP_SECONDS = 1800
# The commands that are known to do nothing but install.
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
    """Run each repo's command, unless an early run has succeeded on the same files."""
    for tree in (tree for tree in hosted.spec().worktrees if tree.setup):
        last = hosted.record().setup.last_runs.get(tree.place)
        if last is None or last != SetupRun(_inputs(hosted, tree), succeeded=True):
            show(f"running `{one_line(tree.setup, 60)}`")
            _delete_early_output(hosted, tree)
            run(hosted, tree)
            show("")


def run_ahead(hosted: HostedHandoff) -> None:
    """Run each repo's command before the grant: once, and again whenever an installer has something new to install."""
    for tree in (tree for tree in hosted.spec().worktrees if tree.setup):
        with hosted.lock("files"):
            record = hosted.record()
            inputs = _inputs(hosted, tree)
            last = record.setup.last_runs.get(tree.place)
            is_due = last is None or (last.inputs != inputs and _only_installs(hosted, tree))
            is_whole = record.arrival.writing == record.arrival.unpacked
            if is_due and is_whole and not record.history.imported:
                before = _ignored(hosted, tree)
                # A run that writes among the repo's own files does not count: the next shipment undoes that.
                succeeded = _ran_well(hosted, tree) and _is_as_sent(hosted, tree)
                made = _ignored(hosted, tree) - before
                hosted.journal.record_early_setup(hosted.id, tree.place, SetupRun(inputs, succeeded), made)


def _ran_well(hosted: HostedHandoff, tree: Worktree) -> bool:
    """Run the command, and return whether it succeeded. One that fails is reported when it is run again."""
    with suppress(Failure):
        run(hosted, tree)
        return True
    return False


def _only_installs(hosted: HostedHandoff, tree: Worktree) -> bool:
    """Return whether the command is a known installer, and no package has scripts of its own."""
    return all(re.fullmatch(_INSTALL, part.strip()) for part in tree.setup.split("&&")) and not git(
        hosted.root / tree.place, "grep", "-lE", "--untracked", _SCRIPTS, "--", "*package.json", allow=[1]
    )


def _inputs(hosted: HostedHandoff, tree: Worktree) -> str:
    """Return a digest of what the command may read."""
    if _only_installs(hosted, tree):
        return hosted.digest_of_sent(tree.place, _MANIFEST)
    return "".join(hosted.sent().digests.values())


def _ignored(hosted: HostedHandoff, tree: Worktree) -> set[str]:
    return set(Repo(hosted.root / tree.place).ignored())


def _delete_early_output(hosted: HostedHandoff, tree: Worktree) -> None:
    """Delete what an early run made. Only an installer is known to bring its own output up to date."""
    made = hosted.record().setup.made.get(tree.place)
    if made and not _only_installs(hosted, tree):
        root = hosted.root / tree.place
        ours = [root / name for name in hosted.sent().repos[tree.place]["files"]] + [*hosted.overlay.copies()]
        for path in (root / name for name in made):
            if any(each.is_relative_to(path) for each in ours):
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def _is_as_sent(hosted: HostedHandoff, tree: Worktree) -> bool:
    sent = hosted.sent()
    found = Repo(hosted.root / tree.place).snapshot(sent.repos[tree.place]["files"], lenient=True)
    return found.digest() == sent.digests[tree.place]


def run(hosted: HostedHandoff, tree: Worktree) -> None:
    """Run a repo's command, with its output in the pane and in a log. Raise if it fails or takes too long."""
    log = hosted.folder / "setup.log"
    print(f"$ {one_line(tree.setup)}", flush=True)
    with hosted.lock("spawn"), open(log, "ab", opener=files.private_opener) as output:
        if hosted.record().stage is Stage.CLOSED:
            return
        shown = output.tell()
        child = subprocess.Popen(
            ["/bin/sh", "-c", tree.setup],
            cwd=hosted.root / tree.place,
            env=direnv.applied(hosted, dict(os.environ)) | {RUN_VARIABLE: hosted.id},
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
    status = child.returncode
    if status is None:
        # A later run must not meet this one in the same checkout.
        processes.end(lambda: processes.with_descendants({child.pid} if child.poll() is None else set()))
    if status != 0:
        how = "did not end in time" if status is None else f"failed with status {status}"
        message = f"The setup command `{one_line(tree.setup, 80)}` {how}: {last}"
        hint = f"Its output is on the workstation, in {dirs.short(log)}."
        if (hosted.root / tree.place / ".git/shallow").exists():
            hint += " It ran without old commits and their tags. If it needs those, set `shallow = false`."
        raise Failure("setup_failed", message, f"{hint} If it runs because you answered yes, `--ask-again` asks anew.")
