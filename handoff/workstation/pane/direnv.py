"""Giving the agent the variables of its repo's .envrc, as direnv gives them to a terminal in the user's own checkout.

direnv allows a file by its path and content, and a handoff's worktree has a new path. So the worktree's file counts as
allowed if direnv allows it there, or allows the same bytes in another checkout of the project. The repo's files that it
sources must then be the same as in that checkout too.

The file is run before the prompt, while the worktree holds only what the user has sent. What it changed is stored, and
a pane that is opened again uses that. So nothing that the session writes is ever run.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomlkit

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core.errors import Failure, Notice
from handoff.core.phases import Stage
from handoff.core.text import duration, one_line
from handoff.git.run import git
from handoff.system import dirs, files, processes, ssh_agent
from handoff.workstation.session.hosted import HostedHandoff

# As for `setup`: `use flake` may build a whole toolchain.
ENVRC_SECONDS = 1800
_ENVRC = ".envrc"
_BEFORE_THE_PROMPT = (Stage.RECEIVING, Stage.VERIFIED, Stage.GRANTED)
# By these handoff and its hooks find their folders and the pane, and git the overlay.
_KEPT = re.compile(
    r"HOME|PWD|TERM|XDG_(CONFIG|STATE|DATA|CACHE)_HOME|GIT_CONFIG_PARAMETERS|(HANDOFF|DIRENV|TMUX|HERDR)(_.*)?"
)
# direnv loads this before the .envrc. It loads the user's own extensions, and then watches what is sourced.
_DIRENVRC = r"""
direnv_config_dir=$HANDOFF_DIRENV_CONFIG
export DIRENV_CONFIG=$HANDOFF_DIRENV_CONFIG
for lib in "$direnv_config_dir/lib/"*.sh; do source "$lib"; done
if [[ -f $direnv_config_dir/direnvrc ]]; then
    source "$direnv_config_dir/direnvrc"
elif [[ -f $HOME/.direnvrc ]]; then
    source "$HOME/.direnvrc"
fi
handoff_check() {
    local file=${1-} name
    [[ $file == /* ]] || file=$PWD/$file
    printf '%s\0' "$file" >> "$HANDOFF_DIRENV_REPORTS/sourced"
    # What git ignores was made here, as a virtual environment is, or was named by the user to travel.
    name=$(git -C "$HANDOFF_CHECKOUT" --literal-pathspecs ls-files -zco --exclude-standard -- "$file" 2> /dev/null |
        tr -d '\0') || true
    if [[ -n $name && $(< "$file") != "$(cat "$HANDOFF_ALLOWED/$name" 2> /dev/null)" ]]; then
        printf %s "$name" > "$HANDOFF_DIRENV_REPORTS/refused"
        exit 1
    fi
}
# `source` with no arguments of its own would hand on this function's, so the file's name is shifted out.
source() { handoff_check "$@"; local handoff_file=$1; shift; builtin source "$handoff_file" "$@"; }
.() { source "$@"; }
"""

# The new value of each variable that the file has changed. None for one that it has unset.
Changes = dict[str, str | None]


def applied(hosted: HostedHandoff, environment: dict[str, str]) -> dict[str, str]:
    """Return the environment with the stored changes of the handoff's .envrc."""
    changed = environment | _stored(hosted)
    return {name: value for name, value in changed.items() if value is not None}


def _stored(hosted: HostedHandoff) -> Changes:
    with suppress(FileNotFoundError):
        return dict(json.loads((hosted.folder / "direnv.json").read_bytes())["changes"])
    return {}


def is_installed() -> bool:
    """Return whether this machine has direnv. If not, a terminal here gets nothing from an .envrc either."""
    return bool(shutil.which("direnv"))


class Direnv:
    """Takes one handoff's environment, and keeps that of its agent's program up to date with it."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self._program = hosted.agent.program
        self._plain = dict(self._program.environment)
        self._sourced: list[Path] = []
        # A digest of the files as they were when the environment was taken.
        self._taken_from: str | None = None
        # Why the environment was not taken.
        self.problem: Notice | None = None
        self._apply()

    def is_outdated(self) -> bool:
        """Return whether the environment may still be taken, and would now come from other files."""
        return self._hosted.record().stage in _BEFORE_THE_PROMPT and self._taken_from != self._digest()

    def lacks_a_file(self) -> bool:
        """Return whether the .envrc has sourced a file that is not there, such as one that `setup` makes."""
        return not all(path.exists() for path in self._sourced)

    def update(self) -> bool:
        """Take the environment if it is outdated. Return whether that has changed the agent's."""
        if not self.is_outdated():
            return False
        hosted = self._hosted
        changes: Changes = {}
        self.problem = None
        with hosted.lock("files"):
            try:
                changes = self._take()
            except Failure as failure:
                self.problem = failure.notice
            self._taken_from = self._digest()
        if changes == _stored(hosted):
            return False
        files.write(hosted.folder / "direnv.json", json.dumps({"version": 1, "changes": changes}))
        self._apply()
        return True

    def _apply(self) -> None:
        self._program.environment = applied(self._hosted, self._plain)
        self._program.recent.forget()

    def _envrc(self) -> Path | None:
        """Return the .envrc that is nearest to the session's folder, among the worktrees."""
        hosted = self._hosted
        folders = [folder for folder in (hosted.cwd, *hosted.cwd.parents) if folder.is_relative_to(hosted.root)]
        return next((folder / _ENVRC for folder in folders if (folder / _ENVRC).is_file()), None)

    def _digest(self) -> str:
        """Return a digest of the .envrc, of what it has sourced, and of direnv's list of allowed files."""
        envrc = self._envrc()
        if envrc is None or not is_installed():
            return ""
        # `use flake` and `dotenv` read these without sourcing them.
        read = [envrc.with_name(name) for name in ("flake.nix", "flake.lock", "shell.nix", ".env")]
        contents = [(path, _bytes(path)) for path in (envrc, *read, *self._sourced)]
        consents = (sorted(_allow_files()), _bytes(_config() / "direnv.toml")) if self.problem else None
        # A shipment deletes what a layout has made, unless git ignores it.
        has_layout = envrc.with_name(".direnv").exists()
        return hashlib.sha256(ascii([contents, consents, has_layout]).encode()).hexdigest()

    def _take(self) -> Changes:
        """Run the .envrc, and return its changes. Raise if it is not allowed or fails."""
        envrc = self._envrc()
        self._sourced = []
        if envrc is None or not is_installed():
            return {}
        allowed = next(filter(_is_allowed, self._same_files(envrc)), None)
        if allowed is None:
            raise self._not_allowed(envrc, "direnv on the workstation has not allowed it as it is now")
        self._hosted.journal.show_step(self._hosted.id, f"loading {_ENVRC}")
        try:
            exported = self._run(envrc, allowed)
        finally:
            self._hosted.journal.show_step(self._hosted.id, "")
        kept = self._program.home_variables
        changes = {name: value for name, value in exported.items() if not _KEPT.fullmatch(name) and name not in kept}
        if "PATH" in changes:
            # The agent and `handoff` must still be found.
            folders = f"{changes['PATH'] or ''}:{self._plain.get('PATH', '')}".split(":")
            changes["PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
        if socket := changes.get(ssh_agent.SOCKET):
            changes[ssh_agent.SOCKET] = ssh_agent.only_own({ssh_agent.SOCKET: socket}).get(ssh_agent.SOCKET)
        return changes

    def _same_files(self, envrc: Path) -> Iterator[Path]:
        """Yield the file itself, and then each with the same bytes at the same place in a checkout of its project."""
        yield envrc
        checkout = checkout_of(envrc.parent)
        name = envrc.relative_to(checkout)
        home = Path.home()
        # A whitelist names no files. So look too where the laptop has the checkout, and at namesakes near the home.
        sources = [Path(tree.source) for tree in self._hosted.spec().worktrees]
        near = [home.joinpath(*source.parts[start:]) for source in sources for start in range(1, len(source.parts))]
        near += home.glob(f"[!.]*/{glob.escape(checkout.name)}")
        named = [Path(os.fsdecode(_bytes(path) or b"").removesuffix("\n")) for path in _allow_files()]
        for other in dict.fromkeys([*named, *(folder / name for folder in near)]):
            # Another handoff's worktree may be allowed by a whitelist, with what a session wrote there.
            is_users = not other.is_relative_to(self._hosted.root.parent)
            is_same = other.parts[-len(name.parts) :] == name.parts and _bytes(other) == _bytes(envrc)
            if is_users and is_same and _is_same_project(other.parents[len(name.parts) - 1], checkout):
                yield other

    def _run(self, envrc: Path, allowed: Path) -> Changes:
        """Run the .envrc through direnv, with settings that allow it for this once. The user's own are not changed."""
        checkout = checkout_of(envrc.parent)
        with tempfile.TemporaryDirectory(dir=self._hosted.folder) as name:
            folder = Path(name)
            settings = tomllib.loads((_bytes(_config() / "direnv.toml") or b"").decode(errors="replace"))
            files.write(folder / "direnv.toml", tomlkit.dumps(settings | {"whitelist": {"exact": [str(envrc)]}}))
            files.write(folder / "direnvrc", _DIRENVRC)
            variables = {
                "DIRENV_CONFIG": name,
                "HANDOFF_DIRENV_CONFIG": str(_config()),
                "HANDOFF_DIRENV_REPORTS": name,
                "HANDOFF_CHECKOUT": str(checkout),
                "HANDOFF_ALLOWED": str(allowed.parents[len(envrc.relative_to(checkout).parts) - 1]),
                RUN_VARIABLE: self._hosted.id,
            }
            status = _export(envrc.parent, _unloaded() | variables, folder)
            self._sourced = [Path(os.fsdecode(path)) for path in (_bytes(folder / "sourced") or b"").split(b"\0")[:-1]]
            if refused := _bytes(folder / "refused"):
                where = dirs.short(allowed.parent)
                raise self._not_allowed(envrc, f"it sources {os.fsdecode(refused)}, which differs from that in {where}")
            if status == 0:
                return dict(json.loads(_bytes(folder / "output") or "{}"))
            said = re.sub(r"\x1b\[[\d;]*m", "", (folder / "errors").read_text(errors="replace"))[-300:]
        how = f"did not end in {duration(ENVRC_SECONDS)}" if status is None else f"failed: {said}"
        message = f"The agent lacks the variables of {envrc.relative_to(self._hosted.root)}, which {how}"
        raise Failure("envrc_failed", one_line(message), f"Try `direnv reload` in {dirs.short(allowed.parent)} there.")

    def _not_allowed(self, envrc: Path, why: str) -> Failure:
        message = f"The agent lacks the variables of {envrc.relative_to(self._hosted.root)}: {why}."
        hint = "Bring a checkout on the workstation up to date, and run `direnv allow` in it before the next handoff."
        return Failure("envrc_not_allowed", one_line(message), hint)


def _export(cwd: Path, environment: dict[str, str], folder: Path) -> int | None:
    """Run `direnv export` with its `output` and `errors` in the folder. Return its status, or None if it hangs."""
    # Through files, since a server that the .envrc starts would hold a pipe open. With no terminal, nothing can ask.
    with open(folder / "output", "wb") as output, open(folder / "errors", "wb") as errors:
        child = subprocess.Popen(
            ["direnv", "export", "json"],
            cwd=cwd,
            env=environment | {"PWD": str(cwd)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    try:
        return child.wait(ENVRC_SECONDS)
    except subprocess.TimeoutExpired:
        processes.end(lambda: processes.with_descendants({child.pid} if child.poll() is None else set()))
        return None


def _is_allowed(envrc: Path) -> bool:
    """Ask direnv whether it would load this file. From 2.33 it says 0 for true."""
    with suppress(OSError, subprocess.TimeoutExpired):
        environment = _unloaded() | {"PWD": str(envrc.parent)}
        said = processes.run(["direnv", "status"], 20, cwd=envrc.parent, env=environment).stdout
        return bool(re.search(rb"(?m)^Found RC allowed (true|0)$", said))
    return False


def _is_same_project(one: Path, other: Path) -> bool:
    """Return whether two checkouts have the same name, or one has the commit that the other is at."""
    if one.name == other.name:
        return True
    for first, second in ((one, other), (other, one)):
        with suppress(Failure):
            git(second, "cat-file", "-e", git(first, "rev-parse", "HEAD").strip())
            return True
    return False


def _unloaded() -> dict[str, str]:
    """Return our environment without direnv's record of a folder that it has loaded in the user's terminal."""
    record = ("DIRENV_DIR", "DIRENV_FILE", "DIRENV_DIFF", "DIRENV_WATCHES")
    return {name: value for name, value in os.environ.items() if name not in record}


def _config() -> Path:
    return Path(os.environ.get("DIRENV_CONFIG") or dirs.base("XDG_CONFIG_HOME") / "direnv")


def _allow_files() -> list[Path]:
    """List the files that `direnv allow` has made. Each holds the path of an .envrc."""
    return list(dirs.base("XDG_DATA_HOME").glob("direnv/allow/*"))


def _bytes(path: Path) -> bytes | None:
    """Return a file's content, or None if it is no regular file or cannot be read."""
    with suppress(OSError, ValueError):
        return path.read_bytes() if path.is_file() else None
    return None
