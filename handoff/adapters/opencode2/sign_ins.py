"""Lending the workstation's sign-ins to a handoff's database, since OpenCode 2 keeps them in the one that it runs on.

A refresh token that rotates never leaves the everyday database: a second copy would sign the first out. The handoff's
gets only the access token. OpenCode itself renews that in the everyday one, under the lock that all its processes take.
"""

from __future__ import annotations

import json
import sqlite3
import threading
import time
from contextlib import closing, suppress
from typing import Any

from handoff.adapters.opencode2.program import OpenCode2Program, credentials
from handoff.core.errors import Failure
from handoff.system import retry

# OpenCode renews a token that has less than five minutes left.
_RENEWS_BELOW_SECONDS = 300
# OpenCode gives a renewal 30 s.
_RENEWAL_SECONDS = 35
_POLL_SECONDS = 1
_RETRY_SECONDS = 120
_NEVER = 2**50


def _seconds_left(row: dict[str, Any]) -> float:
    """Return how long a sign-in's token stays valid, which is for ever unless it rotates.

    Some providers have one token for good, which is then stored as both.
    """
    value = json.loads(row["value"])
    rotates = value.get("type") == "oauth" and value.get("refresh") not in ("", value.get("access"))
    return float(value["expires"] / 1000 - time.time()) if rotates else float("inf")


def _in_use(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the sign-in that is in use for each provider. None is marked as active if they came from 1.x."""
    ordered = sorted(rows, key=lambda row: (bool(row["active"]), row["time_created"], row["id"]))
    return list({row["integration_id"]: row for row in ordered}.values())


def _lent(row: dict[str, Any]) -> dict[str, Any]:
    """Return a sign-in as the handoff's database gets it: without a refresh token, and never due for renewal."""
    if _seconds_left(row) == float("inf"):
        return row
    return row | {"value": json.dumps(json.loads(row["value"]) | {"refresh": "", "expires": _NEVER})}


class SignIns:
    """Keeps the sign-ins in a handoff's database up to date with the everyday one."""

    def __init__(self, program: OpenCode2Program) -> None:
        self._program = program
        self._everyday = program.data / "opencode.db"
        self._given: list[dict[str, Any]] = []
        self._failed: dict[str, float] = {}
        self._keeper: threading.Thread | None = None

    def lend(self, provider: str) -> None:
        """Copy the sign-ins, and keep them fresh for as long as this process lives.

        Fail if this provider's has expired and cannot be renewed.
        """
        if self._expired(provider):
            self._renew(provider)
            if self._expired(provider):
                raise self._program.signed_out(provider)
        self._copy(credentials(self._everyday))
        if self._given and not self._keeper:
            self._keeper = threading.Thread(target=self._keep, daemon=True)
            self._keeper.start()

    def _active(self, provider: str) -> list[dict[str, Any]]:
        return [row for row in _in_use(credentials(self._everyday)) if row["integration_id"] == provider]

    def _expired(self, provider: str) -> bool:
        return any(_seconds_left(row) < 30 for row in self._active(provider))

    def _keep(self) -> None:
        """Copy any change, and renew each token that is about to expire, without end."""
        while True:
            time.sleep(_POLL_SECONDS)
            with suppress(Failure, OSError, sqlite3.Error):
                rows = credentials(self._everyday)
                self._copy(rows)
                for row in (row for row in _in_use(rows) if _seconds_left(row) < _RENEWS_BELOW_SECONDS):
                    if time.time() > self._failed.get(row["integration_id"], 0) + _RETRY_SECONDS:
                        self._renew(row["integration_id"])

    def _renew(self, provider: str) -> None:
        """Have OpenCode renew a provider's token.

        Our plugin asks for the token in a server on the everyday database. That is safe: only the service resumes
        turns.
        """
        before = self._active(provider)
        self._failed[provider] = time.time()

        def is_renewed() -> bool:
            after = self._active(provider)
            self._copy(credentials(self._everyday))
            return after != before

        with self._program.brief_server({"OPENCODE_DB": str(self._everyday), "HANDOFF_RENEW": provider}):
            if retry.until(is_renewed, _RENEWAL_SECONDS, 0.05):
                del self._failed[provider]

    def _copy(self, rows: list[dict[str, Any]]) -> None:
        """Replace the sign-ins that were lent with these."""
        if rows == self._given:
            return
        with closing(sqlite3.connect(f"{self._program.database.as_uri()}?mode=rw", uri=True, timeout=30)) as db, db:
            db.executemany("DELETE FROM credential WHERE id = :id", self._given + rows)
            for row in map(_lent, rows):
                db.execute(
                    f"INSERT INTO credential ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
                )
        self._given = rows
