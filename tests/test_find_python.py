"""Finding the workstation's Python, and refusing a git or tmux that is too old."""

import os
import shutil
import subprocess
import sys

import pytest

from handoff.core.errors import Failure
from handoff.link import find_python
from handoff.system import versions
from handoff.workstation.requests.machine import usable_multiplexer
from integration.lab.support import write

REAL = os.path.realpath(sys.executable)


def stand_in(path, script):
    write(path, f"#!/bin/sh\n{script}\n", 0o755)


def search(home, shell="/bin/sh"):
    """Run the remote command with only this home to search, whatever this machine has in /usr/local or /opt."""
    command = find_python.command('-c "import sys;print(sys.executable, input())"')
    for system in ("/opt/", "/usr/local", "/home/linuxbrew", "/Library"):
        command = command.replace(f" {system}", f' "$HOME"/system{system}')
    environment = {"HOME": str(home), "PATH": f"{home}/bin:{home}/more bin"}
    return subprocess.run([shell, "-c", command], env=environment, input="kept\n", capture_output=True, text=True)


def install(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(REAL)
    return path


@pytest.mark.parametrize(
    "place",
    [
        "more bin/python3.12",
        ".local/bin/python3.13",
        ".local/share/uv/python/cpython-3.13.1-linux-x86_64-gnu/bin/python3.13",
        ".pyenv/versions/3.12.4/bin/python3",
        ".local/share/mise/installs/python/3.12.4/bin/python3",
        "miniconda3/bin/python3",
        "miniforge3/envs/work/bin/python3",
        "micromamba/envs/work/bin/python3",
        "system/opt/homebrew/bin/python3",
        "system/opt/conda/bin/python3",
        "listed env/bin/python3",
    ],
)
def test_a_python_is_found_behind_one_that_is_too_old(home, place):
    stand_in(home / "bin/python3", "echo 3.10.12; echo 1")
    write(home / ".conda/environments.txt", f"{home}/gone\n{home}/listed env\n")
    python = install(home / place)
    assert search(home).stdout == f"{python} kept\n"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "dash"])
def test_every_login_shell_reads_the_command_alike(home, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    python = install(home / ".pyenv/versions/3.12.4/bin/python3")
    assert search(home, shutil.which(shell)).stdout == f"{python} kept\n"


def test_the_usual_python_is_taken_without_trying_another(home):
    python = install(home / "bin/python3")
    stand_in(home / "bin/python3.12", f": > {home}/tried")
    assert search(home).stdout == f"{python} kept\n" and not (home / "tried").exists()


def test_the_stub_of_a_mac_is_not_run_and_a_shim_that_fails_is_passed_over(home):
    stand_in(home / "bin/python3", f": > {home}/dialog; exit 1")
    stand_in(home / "bin/xcode-select", "exit 2")
    stand_in(home / "more bin/python3", "read line; echo 'pyenv: python3: command not found' >&2; exit 127")
    python = install(home / "system/opt/homebrew/bin/python3")
    assert search(home).stdout == f"{python} kept\n" and not (home / "dialog").exists()


def test_the_error_names_what_was_found_and_a_command_that_needs_no_root(home):
    assert find_python.failure("ws", search(home).stderr).notice.message.endswith("ws has none.")
    stand_in(home / "bin/python3", "echo 3.9.18; echo 1")
    stand_in(home / ".pyenv/versions/3.12.4/bin/python3", "echo 3.12.4; exit 1")
    notice = find_python.failure("ws", search(home).stderr).notice
    assert notice.code == "python_missing" and "uv python install" in notice.hint
    assert f"3.9.18 at {home}/bin/python3, 3.12.4 without sqlite3 or zlib at" in notice.message


@pytest.mark.parametrize(
    ("version", "fits"),
    [
        ("", False),
        ("2.9.5", False),
        ("2.31.1", False),
        ("2.32.0", True),
        ("2.39.5 (Apple Git-154)", True),
        ("3.0", True),
    ],
)
def test_the_oldest_git(version, fits):
    assert (versions.git_problem(version, "ws") is None) == fits


def test_the_oldest_tmux(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    for version in ("3.2a", "next-3.10", "master"):
        stand_in(home / "tmux", f"echo tmux {version}")
        assert usable_multiplexer("auto").name == "tmux"
    stand_in(home / "tmux", "echo tmux 3.1c")
    with pytest.raises(Failure, match=r"needs tmux 3\.2 or later, and the workstation has 3\.1c"):
        usable_multiplexer("auto")
