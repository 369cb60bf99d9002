"""Driving herdr through its socket.

Its command line stops working between an upgrade and a restart of its server, and the socket does not.
"""

from __future__ import annotations

import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.session import Activity
from handoff.mux.base import Multiplexer
from handoff.system import login, retry

LOWEST_PROTOCOL = 16
_START_SECONDS = 15
# herdr's word for each activity. Any other is "working".
_STATES = {
    Activity.IDLE: "idle",
    Activity.WAITING_INPUT: "blocked",
    Activity.LIMITED: "blocked",
    Activity.FAILED: "blocked",
    Activity.UNAVAILABLE: "unknown",
}


class Herdr(Multiplexer):
    """herdr. A pane's tag is the end of its label, in square brackets."""

    name = "herdr"
    # Not HERDR_PANE_ID. With it, herdr's own integration would tell it the session, and after a restart herdr would
    # resume that session by itself: with no launcher, and from the everyday database.
    pane_variables = ("HERDR_ENV", "HERDR_SOCKET_PATH", "HERDR_BIN_PATH", "HERDR_WORKSPACE_ID")

    def _socket_path(self) -> str:
        config = Path(self.environment.get("XDG_CONFIG_HOME") or Path(self.environment["HOME"], ".config"), "herdr")
        session = self.environment.get("HERDR_SESSION", "default")
        folder = config if session == "default" else config / "sessions" / session
        return self.environment.get("HERDR_SOCKET_PATH") or str(folder / "herdr.sock")

    def _call(self, method: str, **parameters: Any) -> dict[str, Any]:
        """Send one request to the server, and return its result."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.settimeout(20)
            try:
                connection.connect(self._socket_path())
                connection.sendall(
                    json.dumps({"id": "handoff", "method": method, "params": parameters}).encode() + b"\n"
                )
                reply = json.loads(replies.readline())
            except (OSError, ValueError) as error:
                raise self.failure(f"{method}: {error}") from error
        if "error" in reply:
            raise self.failure(f"{method}: {reply['error']['message']}")
        return dict(reply["result"])

    def _snapshot(self) -> dict[str, Any] | None:
        """Return the server's list of workspaces, tabs and panes, or None if no server runs."""
        try:
            return dict(self._call("session.snapshot")["snapshot"])
        except Failure as failure:
            if isinstance(failure.__cause__, FileNotFoundError | ConnectionError):
                return None
            raise

    def _start(self) -> dict[str, Any]:
        """Start a server that outlives this login, and return its first snapshot."""
        # It must lead its own session, with no shell in between, or `herdr --remote` offers to restart it.
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [*login.outside_login(), self.program() or "herdr", "server"]
        # From 0.9, herdr's own client starts a Mac's server with this.
        context = {"HERDR_MACOS_SERVER_CONTEXT": "user"} if sys.platform == "darwin" else {}
        server = subprocess.Popen(
            command, env=context | self.environment, cwd=self.environment["HOME"], start_new_session=True, **quiet
        )
        retry.until(lambda: self._snapshot() or server.poll() is not None, _START_SECONDS, 0.03)
        # It also exits if another has just started, so give that one a moment.
        snapshot = retry.until(self._snapshot, 1, 0.03)
        if snapshot is None:
            raise self.failure("its server did not start")
        return snapshot

    def _pane(self, tag: str, snapshot: dict[str, Any] | None = None) -> dict[str, Any] | None:
        """Return the pane that has this tag, if there is one."""
        panes = (snapshot or self._snapshot() or {}).get("panes", [])
        return next((pane for pane in panes if (pane.get("label") or "").endswith(f"[{tag}]")), None)

    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        snapshot = self._snapshot()
        if snapshot is None:
            # A server that starts brings the pane back, as a plain shell.
            self._start()
            self.close(tag)
            snapshot = self._snapshot() or self._start()
        if snapshot["protocol"] < LOWEST_PROTOCOL:
            raise self.failure(f"version {snapshot['version']} is too old; 0.7.2 is the oldest that works")
        if self._pane(tag, snapshot):
            return
        root = {"type": "pane", "command": argv, "cwd": self.environment["HOME"], "label": f"{title} [{tag}]"}
        spaces = [space["workspace_id"] for space in snapshot["workspaces"] if space["label"] == group.space]
        if not spaces:
            # A new space comes with a tab and a shell, which this replaces.
            created = self._call("workspace.create", label=group.space, cwd=self.environment["HOME"], focus=False)
            self._call("layout.apply", tab_id=created["tab"]["tab_id"], tab_label=group.tab, root=root, focus=False)
            return
        space = spaces[0]
        tabs = [tab["tab_id"] for tab in snapshot["tabs"] if tab["workspace_id"] == space and tab["label"] == group.tab]
        # Only a new tab can run a command. If the move is refused, as by a zoomed tab, it keeps the same name.
        made = self._call("layout.apply", workspace_id=space, tab_label=group.tab, root=root, focus=False)["layout"]
        if tabs:
            with suppress(Failure):
                self._call(
                    "pane.move", pane_id=made["root"]["pane_id"], destination=_beside(snapshot, tabs[0]), focus=False
                )

    def where(self, tag: str) -> Group | None:
        snapshot = self._snapshot()
        pane = self._pane(tag, snapshot)
        if not snapshot or not pane:
            return None
        space = next(
            workspace["label"]
            for workspace in snapshot["workspaces"]
            if workspace["workspace_id"] == pane["workspace_id"]
        )
        return Group(space, next(tab["label"] for tab in snapshot["tabs"] if tab["tab_id"] == pane["tab_id"]))

    def screen(self, tag: str) -> str:
        with suppress(Failure):
            if pane := self._pane(tag):
                return str(self._call("pane.read", pane_id=pane["pane_id"], source="visible")["read"]["text"])
        return ""

    def press(self, tag: str, key: str) -> None:
        pane = self._pane(tag)
        if pane is None:
            raise self.failure("the pane is gone")
        self._call("pane.send_text", pane_id=pane["pane_id"], text=key)

    def paste(self, tag: str, text: str) -> None:
        self.press(tag, f"\x1b[200~{text}\x1b[201~")

    def close(self, tag: str) -> None:
        """Close the pane, unless the user has taken it over.

        After a restart the pane is a plain shell. If the user runs something in it, it only loses our label.
        """
        with suppress(Failure):
            if pane := self._pane(tag):
                info = self._call("pane.process_info", pane_id=pane["pane_id"])["process_info"]
                running = [process["pid"] for process in info.get("foreground_processes", [])]
                if running and info.get("shell_pid") not in running:
                    self._call("pane.rename", pane_id=pane["pane_id"])
                else:
                    self._call("pane.close", pane_id=pane["pane_id"])

    def focus(self, tag: str) -> list[str]:
        pane = self._pane(tag)
        if pane is None:
            raise self.failure("the pane is gone")
        return self._focus(pane["pane_id"])

    def focus_own(self) -> list[str]:
        return self._focus(self.environment.get("HERDR_PANE_ID", ""))

    def _focus(self, pane: str) -> list[str]:
        self._call("pane.focus", pane_id=pane)
        chosen = [
            f"{name}={self.environment[name]}"
            for name in ("XDG_CONFIG_HOME", "HERDR_SESSION", "HERDR_SOCKET_PATH")
            if name in self.environment
        ]
        return self.in_known_terminal(["env", *chosen, self.program() or "herdr"])

    def inside(self) -> bool:
        return self.environment.get("HERDR_ENV") == "1"

    def show_inside(self, tag: str) -> bool:
        pane = self._pane(tag)
        if pane:
            self._focus(pane["pane_id"])
        return bool(pane)

    def open_beside(self, argv: list[str]) -> None:
        here = self._call("pane.get", pane_id=self.environment.get("HERDR_PANE_ID", ""))["pane"]
        root = {"type": "pane", "command": argv, "label": "handoff"}
        made = self._call(
            "layout.apply", workspace_id=here["workspace_id"], tab_label="handoff", root=root, focus=False
        )
        destination = {
            "type": "tab",
            "tab_id": here["tab_id"],
            "split": "down",
            "target_pane_id": here["pane_id"],
            "ratio": 0.65,
        }
        self._call("pane.move", pane_id=made["layout"]["root"]["pane_id"], destination=destination, focus=False)

    def report(self, tag: str, agent: str, activity: Activity) -> None:
        """Show the agent's state under a source of our own, which never makes herdr resume the agent."""
        with suppress(Failure):
            if pane := self._pane(tag):
                state = _STATES.get(activity, "working")
                self._call("pane.report_agent", pane_id=pane["pane_id"], source="handoff", agent=agent, state=state)


def _beside(snapshot: dict[str, Any], tab: str) -> dict[str, Any]:
    """Return the destination that halves the tab's largest pane. By itself herdr always halves the focused one."""
    panes = next(layout["panes"] for layout in snapshot["layouts"] if layout["tab_id"] == tab)
    largest = max(panes, key=lambda pane: pane["rect"]["width"] * pane["rect"]["height"])
    split = "right" if largest["rect"]["width"] > 2 * largest["rect"]["height"] + 40 else "down"
    return {"type": "tab", "tab_id": tab, "split": split, "target_pane_id": largest["pane_id"]}
