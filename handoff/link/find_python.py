"""Finding a Python on the workstation that can run handoff, with nothing there but `/bin/sh`.

A plain SSH command lacks the PATH of a terminal, so the folders of the usual installers are searched too. The first
Python that fits is taken, and that is nearly always the first one tried: `python3` on the PATH.
"""

from __future__ import annotations

import re

from handoff.core.errors import Failure
from handoff.core.text import some

# The user's login shell reads this in single quotes, on one line. So it may hold no single quote, no backslash (fish)
# and no exclamation mark (csh), and every command ends in a semicolon. Comment lines are left out.
_SCRIPT = """
try() {
    [ -x "$1" ] || return;
    # Without the developer tools, a Mac has a stub that offers to install them, in a window on its desktop.
    if [ -x "${1%/*}/xcode-select" ]; then "${1%/*}/xcode-select" -p >/dev/null 2>&1 || return; fi;
    # A Python that was built from source may lack these two modules.
    said=$("$1" -I -S -c "import sys;print(sys.version.split()[0]);import zlib,_sqlite3;print(1)" 2>/dev/null);
    case $? in 0) lacks=;; *) lacks=" without sqlite3 or zlib";; esac;
    set -- "$1" $said;
    case $2/$3 in
        3.1[1-9].*/1 | 3.[2-9][0-9].*/1) printf %s "$1"; exit;;
        3.*) found="$found|$2$lacks at $1";;
    esac;
};
search() {
    for folder; do
        for python in "$folder"/python3 "$folder"/python3.1[1-9] "$folder"/python3.[2-9][0-9]; do try "$python"; done;
    done;
};
find_python() {
    found=; data=${XDG_DATA_HOME:-$HOME/.local/share};
    rest=$PATH:;
    while [ "$rest" ]; do case $rest in /*) search "${rest%%:*}";; esac; rest=${rest#*:}; done;
    search "$HOME/.local/bin" "${UV_PYTHON_INSTALL_DIR:-$data/uv/python}"/*/bin;
    search "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin "${MISE_DATA_DIR:-$data/mise}"/installs/python/*/bin;
    search "${ASDF_DATA_DIR:-$HOME/.asdf}"/installs/python/*/bin;
    for brew in /opt/homebrew /usr/local /home/linuxbrew/.linuxbrew "$HOME/.linuxbrew"; do
        search "$brew/bin" "$brew"/opt/python@3.*/bin;
    done;
    search /opt/local/bin /Library/Frameworks/Python.framework/Versions/*/bin;
    set -- "$HOME"/*conda* "$HOME"/miniforge* "$HOME"/*mamba* "$HOME"/opt/*conda* /opt/*conda* /opt/miniforge*;
    for conda in "$@" "$HOME/.conda" "$data/mamba" ${MAMBA_ROOT_PREFIX:+"$MAMBA_ROOT_PREFIX"}; do
        search "$conda/bin" "$conda"/envs/*/bin;
    done;
    if [ -r "$HOME/.conda/environments.txt" ]; then
        while read -r conda; do search "$conda/bin" </dev/null; done <"$HOME/.conda/environments.txt";
    fi;
    echo "handoff: needs Python$found" >&2; exit 1;
};
HANDOFF_PYTHON=$(find_python </dev/null) && exec "$HANDOFF_PYTHON" -I -S "$@"
"""
_ONE_LINE = " ".join(line.strip() for line in _SCRIPT.strip().splitlines() if not line.lstrip().startswith("#"))
_INSTALL = "curl -LsSf https://astral.sh/uv/install.sh | sh && ~/.local/bin/uv python install 3.13"


def command(arguments: str) -> str:
    """Return a remote command that runs Python with these arguments, which every shell must read alike."""
    return f"exec /bin/sh -c '{_ONE_LINE}' sh {arguments}"


def failure(name: str, complaint: str) -> Failure | None:
    """Return the error for a workstation on which the search found nothing, if its complaint says so."""
    report = re.search(r"handoff: needs Python(.*)", complaint)
    if report is None:
        return None
    # One Python is often found by several paths, such as /bin and /usr/bin.
    by_version: dict[str, str] = {}
    for found in report[1].strip().split("|")[1:]:
        by_version.setdefault(found.partition(" at ")[0], found)
    has = f"has only {some(list(by_version.values()), 3)}" if by_version else "has none"
    hint = f"Run `{_INSTALL}` there, which needs no root. Or link one that you have as ~/.local/bin/python3."
    return Failure("python_missing", f"handoff needs Python 3.11 or later, and {name} {has}.", hint)
