"""A stand-in for `herdr server`: the part of its socket API that handoff uses, with real processes on real terminals.

Every exchange is appended to exchanges.jsonl beside the socket, to be checked against herdr's schema. The same tests
run against the real program when it is on the PATH, which is what keeps this one true.
"""

import fcntl
import json
import os
import pty
import re
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import uuid
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "herdr")
AREA = {"x": 0, "y": 0, "width": 94, "height": 39}


class Refused(Exception):
    pass


class Server:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.spaces: dict[str, str] = {}
        self.tabs: dict[str, tuple[str, str]] = {}
        self.panes: dict[str, dict] = {}
        self.focused: str | None = None
        self.count = 0
        with suppress(FileNotFoundError):
            self.count, self.spaces, self.tabs, panes = json.loads((FOLDER / "session.json").read_text())
            # After a restart a pane is a plain shell with the same id and label.
            for id, (tab, label) in panes.items():
                self.spawn(tab, {"label": label}, id)

    def save(self) -> None:
        panes = {id: (pane["tab"], pane["label"]) for id, pane in self.panes.items()}
        (FOLDER / "session.json").write_text(json.dumps([self.count, self.spaces, self.tabs, panes]))

    def new_id(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def new_tab(self, space: str, label: str) -> str:
        self.tabs[tab := self.new_id(f"{space}:t")] = (space, label)
        return tab

    def spawn(self, tab: str, root: dict, id: str = "") -> str:
        id = id or self.new_id(f"{self.tabs[tab][0]}:p")
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", AREA["height"], AREA["width"], 0, 0))
        own = {
            "HERDR_ENV": "1",
            "HERDR_SOCKET_PATH": str(FOLDER / "herdr.sock"),
            "HERDR_PANE_ID": id,
            "TERM": "xterm-256color",
        }
        process = subprocess.Popen(
            root.get("command") or ["/bin/sh"],
            env=os.environ | own,
            preexec_fn=lambda: os.login_tty(theirs),
            pass_fds=[theirs],
        )
        os.close(theirs)
        self.panes[id] = {
            "tab": tab,
            "label": root.get("label"),
            "pid": process.pid,
            "screen": b"",
            "status": "unknown",
            "input": ours,
        }
        self.panes[id]["terminal"] = f"term_{uuid.uuid4().hex[:14]}"
        self.focused = self.focused or id
        threading.Thread(target=self.follow, args=(id, ours, process), daemon=True).start()
        return id

    def follow(self, id: str, terminal: int, process: subprocess.Popen) -> None:
        pane = self.panes[id]
        with suppress(OSError):
            while data := os.read(terminal, 65536):
                pane["screen"] = (pane["screen"] + data)[-20000:]
        process.wait()
        with self.lock:
            self.forget(id)

    def forget(self, id: str) -> None:
        """The last pane takes its tab along, and the last tab its workspace."""
        self.panes.pop(id, None)
        self.tabs = {tab: value for tab, value in self.tabs.items() if self.panes_of(tab)}
        self.spaces = {space: label for space, label in self.spaces.items() if self.tabs_of(space)}
        self.focused = self.focused if self.focused in self.panes else next(iter(self.panes), None)
        self.save()

    def panes_of(self, tab: str) -> list[str]:
        return [id for id, pane in self.panes.items() if pane["tab"] == tab]

    def tabs_of(self, space: str) -> list[str]:
        return [tab for tab, (owner, _) in self.tabs.items() if owner == space]

    def pane(self, id: str) -> dict:
        if id not in self.panes:
            raise Refused("pane_not_found")
        pane = self.panes[id]
        place = {"pane_id": id, "tab_id": pane["tab"], "workspace_id": self.tabs[pane["tab"]][0]}
        state = {
            "focused": id == self.focused,
            "agent_status": pane["status"],
            "revision": 0,
            "terminal_id": pane["terminal"],
        }
        return place | state | ({"label": pane["label"]} if pane["label"] else {})

    def tab(self, id: str) -> dict:
        (space, label), panes = self.tabs[id], self.panes_of(id)
        state = {"number": 1, "focused": self.focused in panes, "pane_count": len(panes), "agent_status": "unknown"}
        return {"tab_id": id, "workspace_id": space, "label": label, **state}

    def space(self, id: str) -> dict:
        tabs = [self.tab(tab) for tab in self.tabs_of(id)]
        counts = {"pane_count": sum(tab["pane_count"] for tab in tabs), "tab_count": len(tabs), "number": 1}
        state = {
            "focused": any(tab["focused"] for tab in tabs),
            "active_tab_id": tabs[0]["tab_id"],
            "agent_status": "unknown",
        }
        return {"workspace_id": id, "label": self.spaces[id], **counts, **state}

    def layout(self, tab: str) -> dict:
        panes = [{"pane_id": id, "focused": id == self.focused, "rect": AREA} for id in self.panes_of(tab)]
        place = {"workspace_id": self.tabs[tab][0], "tab_id": tab, "focused_pane_id": panes[0]["pane_id"]}
        return place | {"zoomed": False, "area": AREA, "panes": panes, "splits": []}

    def close(self, id: str) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.panes[id]["pid"], signal.SIGHUP)
        self.forget(id)

    def apply_layout(self, given: dict) -> dict:
        replaced = given.get("tab_id")
        space = self.tabs[replaced][0] if replaced else given["workspace_id"]
        tab = self.new_tab(space, given.get("tab_label") or "1")
        id = self.spawn(tab, given["root"])
        for old in self.panes_of(replaced):
            self.close(old)
        place = {"workspace_id": space, "tab_id": tab, "focused_pane_id": id}
        return {"type": "layout_apply", "layout": place | {"zoomed": False, "root": {"type": "pane", "pane_id": id}}}

    def move(self, id: str, tab: str) -> dict:
        before = self.pane(id)
        self.panes[id]["tab"] = tab
        self.forget("")
        previous = {f"previous_{key}": before[key] for key in ("pane_id", "workspace_id", "tab_id")}
        result = {
            "changed": True,
            "pane": self.pane(id),
            "target_layout": self.layout(tab),
            "focused_pane_id": self.focused,
        }
        return {"type": "pane_move", "move_result": previous | result}

    def answer(self, method: str, given: dict) -> dict:
        id = given.get("pane_id", "")
        info = self.pane(id) if method.startswith("pane.") else {}
        match method:
            case "session.snapshot":
                lists = {"workspaces": map(self.space, self.spaces), "tabs": map(self.tab, self.tabs), "agents": []}
                lists |= {"panes": map(self.pane, self.panes), "layouts": map(self.layout, self.tabs)}
                snapshot = {"version": "0.8.2", "protocol": 20, "focused_pane_id": self.focused}
                return {
                    "type": "session_snapshot",
                    "snapshot": snapshot | {key: list(each) for key, each in lists.items()},
                }
            case "workspace.create":
                self.spaces[space := self.new_id("w")] = given["label"]
                pane = self.spawn(tab := self.new_tab(space, "1"), {})
                return {
                    "type": "workspace_created",
                    "workspace": self.space(space),
                    "tab": self.tab(tab),
                    "root_pane": self.pane(pane),
                }
            case "layout.apply":
                return self.apply_layout(given)
            case "pane.move":
                return self.move(id, given["destination"]["tab_id"])
            case "pane.read":
                text = re.sub(
                    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a]*\a|.)", " ", self.panes[id]["screen"].decode(errors="replace")
                )
                place = {key: info[key] for key in ("pane_id", "workspace_id", "tab_id", "revision")}
                return {
                    "type": "pane_read",
                    "read": place | {"source": given["source"], "format": "text", "text": text, "truncated": False},
                }
            case "pane.process_info":
                pid = self.panes[id]["pid"]
                found = {"pane_id": id, "shell_pid": pid, "foreground_processes": [{"pid": pid, "name": "sh"}]}
                return {"type": "pane_process_info", "process_info": found}
            case "pane.send_text":
                os.write(self.panes[id]["input"], given["text"].encode())
                return {"type": "ok"}
            case "pane.close":
                self.close(id)
                return {"type": "ok"}
            case "pane.report_agent":
                self.panes[id]["status"] = given["state"]
                return {"type": "ok"}
            case "pane.focus":
                self.focused = id
            case "pane.rename":
                self.panes[id]["label"] = given.get("label")
            case other if other != "pane.get":
                raise Refused("invalid_request")
        return {"type": "pane_info", "pane": self.pane(id)}

    def serve(self) -> None:
        (FOLDER / "herdr.sock").unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(FOLDER / "herdr.sock"))
        listener.listen()
        while True:
            with listener.accept()[0] as connection, self.lock, open(FOLDER / "exchanges.jsonl", "a") as log:
                request = json.loads(connection.makefile().readline())
                try:
                    reply = {"id": request["id"], "result": self.answer(request["method"], request["params"])}
                except Refused as refusal:
                    reply = {"id": request["id"], "error": {"code": str(refusal), "message": str(refusal)}}
                self.save()
                log.write(json.dumps([request, reply]) + "\n")
                log.flush()
                with suppress(OSError):
                    connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    if sys.argv[1:] == ["server"]:
        FOLDER.mkdir(parents=True, exist_ok=True)
        Server().serve()
    # As a UI, it only says which pane it would show.
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(FOLDER / "herdr.sock"))
        client.sendall(b'{"id": "ui", "method": "session.snapshot", "params": {}}\n')
        panes = json.loads(client.makefile().readline())["result"]["snapshot"]["panes"]
    input(next(pane.get("label") for pane in panes if pane["focused"]))
