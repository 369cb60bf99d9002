"""Where handoff keeps things, following the XDG base directories."""

import os
from pathlib import Path

_DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_STATE_HOME": ".local/state",
    "XDG_DATA_HOME": ".local/share",
    "XDG_CACHE_HOME": ".cache",
}


def base(variable: str) -> Path:
    """Return the folder that an XDG variable names, or its default if it is unset or not absolute."""
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / _DEFAULTS[variable]


def variables() -> dict[str, str]:
    """Return the variables that a process started elsewhere needs, to find the same folders."""
    return {"HOME": str(Path.home())} | {variable: str(base(variable)) for variable in _DEFAULTS}


def private(folder: Path) -> Path:
    """Create the folder and its missing parents for this user alone, and return it."""
    if not folder.is_dir():
        private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def config() -> Path:
    """Return the folder of the settings and the enrolled workstations. It is not created."""
    return base("XDG_CONFIG_HOME") / "handoff"


def state() -> Path:
    """Return the folder of the journals, the board and the logs."""
    return private(base("XDG_STATE_HOME") / "handoff")


def data() -> Path:
    """Return the folder of the worktrees, the builds and the work that `back` keeps."""
    return private(base("XDG_DATA_HOME") / "handoff")


def cache() -> Path:
    """Return the folder for what can be deleted at any time."""
    return private(base("XDG_CACHE_HOME") / "handoff")


def runtime() -> Path:
    """Return a private folder whose path is short enough for sockets."""
    folder = private(Path(os.environ.get("XDG_RUNTIME_DIR") or "/tmp", f"handoff-{os.getuid()}"))
    if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o077:
        raise PermissionError(f"{folder} is open to another user")
    return folder


def handoff(id: str) -> Path:
    """Return the folder of the laptop's locks, log and shipments for one handoff."""
    return private(state() / "handoffs" / id)


def hosted(id: str) -> Path:
    """Return the folder of the workstation's locks, logs, shipments and dedicated database for one handoff."""
    return private(state() / "guests" / id)


def pulled(id: str) -> Path:
    """Return the folder of the workstation's shipment for one pull. It is not created."""
    return state() / "pulls" / id


def worktrees(id: str) -> Path:
    """Return the folder of one handoff's checkouts on the workstation.

    Links in the path are resolved, since agents file their history under the real path.
    """
    return (data() / "work").resolve() / id


def returned(id: str) -> Path:
    """Return the folder where returning work is verified on the laptop. If it cannot be applied, it stays there."""
    return (data() / "returned").resolve() / id


def fetched(id: str) -> Path:
    """Return the folder where `fetch` keeps a copy of the work so far."""
    return (data() / "fetched").resolve() / id


def kept(id: str) -> Path:
    """Return the folder where `back` keeps the files that no ref may hold."""
    return (data() / "kept").resolve() / id


def below_home(path: str) -> str:
    """Return the path relative to the home folder, or nothing if it lies elsewhere."""
    home = Path.home().resolve()
    return str(Path(path).relative_to(home)) if Path(path).is_relative_to(home) else ""


def short(path: str | Path) -> str:
    """Return the path as it is shown to the user, with `~` for the home folder."""
    below = below_home(str(path))
    return f"~/{below}" if below else str(path)
