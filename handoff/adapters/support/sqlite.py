"""Reading an agent's database, which is far quicker than asking its program."""

from __future__ import annotations

import sqlite3
from pathlib import Path


def read_only(path: Path) -> sqlite3.Connection:
    """Open a database so that nothing can be written to it.

    Apple's SQLite will not make a WAL database's side files for a read-only connection, and fails without them.
    """
    has_side_files = all(path.with_name(f"{path.name}-{side}").exists() for side in ("wal", "shm"))
    address = f"{path.as_uri()}?mode={'ro' if has_side_files else 'rw'}"
    connection = sqlite3.connect(address, uri=True, timeout=10, check_same_thread=False)
    connection.execute("PRAGMA query_only = ON")
    return connection
