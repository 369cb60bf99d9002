"""Driving tmux through libtmux.

tmux rewrites names, and splits a target at its dots. So handoff keeps its own names in user options, in hexadecimal,
and addresses everything by id.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property

import libtmux

from handoff.core.groups import Group
from handoff.mux.base import Multiplexer
from handoff.system import dirs, login

_LISTING = "#{session_id} #{window_id} #{pane_id} =#{@handoff_space} =#{@handoff_tab} =#{@handoff_pane} #{session_name}"


@dataclass(frozen=True)
class _Pane:
    """One row of `_LISTING`."""

    session_id: str
    window_id: str
    id: str
    # What handoff has stored in user options. Each is empty where it has stored nothing.
    space: str
    tab: str
    tag: str
    session_name: str


def _name(text: str) -> str:
    """Return text that is safe as a name, in which tmux expands `#` and would run `#(…)`.

    No escape covers every case, so `#` is replaced by a look-alike.
    """
    return text.replace("#", "\N{FULLWIDTH NUMBER SIGN}")


def _words(commands: tuple[list[str], ...]) -> list[str]:
    """Join several tmux commands into one list of arguments."""
    words: list[str] = []
    for command in commands:
        if words:
            words.append(";")
        # An argument that ends in a semicolon would end the command.
        words += [re.sub(";$", r"\\;", argument) for argument in command]
    return words


def _session_name(space: str) -> str:
    """Return the name of a space's session, without the characters that tmux would rewrite."""
    return re.sub(r"[.:$\\]", "_", _name(space))


class Tmux(Multiplexer):
    """tmux. A space is one of its sessions, and a tab is a window."""

    name = "tmux"
    pane_variables = ("TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")

    @cached_property
    def _socket(self) -> str:
        """Return the server's socket as tmux would find it from our environment, which need not be this process's."""
        folder = self.environment.get("TMUX_TMPDIR", "")
        default = f"{folder if os.path.isdir(folder) else '/tmp'}/tmux-{os.getuid()}/default"
        return self.environment.get("TMUX", "").partition(",")[0] or default

    def _run(self, *commands: list[str], check: bool = True) -> str:
        """Run commands on the server, and return their output. Without `check`, a failure gives no output."""
        if not os.path.exists(self._socket):
            if check:
                raise self.failure("no server runs")
            return ""
        result = libtmux.Server(socket_path=self._socket, tmux_bin=self.program()).cmd("-u", *_words(commands))
        if result.returncode and check:
            raise self.failure(" ".join(result.stderr))
        return "" if result.returncode else "\n".join(result.stdout)

    def _new_session(self, *commands: list[str]) -> str:
        """Run commands that may start the server, and return their output.

        libtmux could give that server neither our environment nor a scope that outlives the login.
        """
        argv = [*login.outside_login(), self.program() or "tmux", "-u", *_words(commands)]
        home = self.environment["HOME"]
        result = subprocess.run(argv, env=self.environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode:
            raise self.failure(os.fsdecode(result.stderr))
        return os.fsdecode(result.stdout)

    def _panes(self) -> list[_Pane]:
        """List every pane of the server, or none if no server runs."""
        panes = []
        for line in self._run(["list-panes", "-a", "-F", _LISTING], check=False).split("\n"):
            row = line.split(" ", 6)
            if len(row) == 7:
                session_id, window_id, id, space, tab, tag, session_name = row
                panes.append(
                    _Pane(session_id, window_id, id, _decoded(space), _decoded(tab), _decoded(tag), session_name)
                )
        return panes

    def _pane(self, tag: str) -> _Pane | None:
        return next((pane for pane in self._panes() if pane.tag == tag), None)

    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        panes = self._panes()
        if any(pane.tag == tag for pane in panes):
            return
        name = _session_name(group.space)
        in_space = [pane for pane in panes if pane.space == group.space]
        if not in_space:
            # A session of the user's own that has the space's name will do.
            in_space = [pane for pane in panes if not pane.space and pane.session_name == name]
        # A pane that only waits comes first, so that it is tagged before the real command can end.
        waiting = ["-c", self.environment["HOME"].replace("#", "##"), "-P", "-F", "#{pane_id}", "--", "sleep", "30"]
        if in_space:
            new_window = ["new-window", "-d", "-t", f"{in_space[0].session_id}:", "-n", _name(group.tab), *waiting]
            pane_id = self._split(in_space, group.tab, waiting) or self._run(new_window)
        else:
            while any(pane.session_name == name for pane in panes):
                name += "+"
            create = ["new-session", "-d", "-s", name, "-n", _name(group.tab), "-x", "160", "-y", "48", *waiting]
            pane_id = self._new_session(create, ["set-option", "destroy-unattached", "off"])
        target = ["-t", pane_id.strip()]
        self._run(
            ["set-option", *target, "@handoff_space", group.space.encode().hex()],
            ["set-option", "-w", *target, "@handoff_tab", group.tab.encode().hex()],
            ["set-option", "-p", *target, "@handoff_pane", tag.encode().hex()],
            ["set-option", "-p", *target, "remain-on-exit", "off"],
            ["respawn-pane", "-k", *target, "--", "env", *argv],
        )

    def _split(self, in_space: list[_Pane], tab: str, waiting: list[str]) -> str:
        """Halve the tab's largest pane, and return the new pane's id. Return nothing if there is no tab or no room."""
        sizes = "#{pane_width} #{pane_height} #{pane_id} #{window_name}"
        listed = self._run(["list-panes", "-s", "-t", in_space[0].session_id, "-F", sizes])
        ours = {pane.id for pane in in_space if pane.tab == tab}
        rows = [line.split(" ", 3) for line in listed.split("\n") if line.count(" ") >= 3]
        in_tab = [(int(width), int(height), id) for width, height, id, window in rows if id in ours or window == tab]
        if not in_tab:
            return ""
        width, height, largest = max(in_tab, key=lambda size: size[0] * size[1])
        is_wide = width > 2 * height + 40
        if not is_wide and height < 24:
            return ""
        return self._run(["split-window", "-d", "-h" if is_wide else "-v", "-t", largest, *waiting], check=False)

    def where(self, tag: str) -> Group | None:
        pane = self._pane(tag)
        return Group(pane.space, pane.tab) if pane else None

    def screen(self, tag: str) -> str:
        pane = self._pane(tag)
        return self._run(["capture-pane", "-pJ", "-t", pane.id], check=False) if pane else ""

    def _target(self, tag: str) -> list[str]:
        """Return the arguments that address the pane. Raise if it is gone."""
        pane = self._pane(tag)
        if pane is None:
            raise self.failure("the pane is gone")
        return ["-t", pane.id]

    def press(self, tag: str, key: str) -> None:
        # In copy mode the key would be tmux's own.
        target = self._target(tag)
        self._run(["copy-mode", "-q", *target], ["send-keys", *target, "-l", "--", key])

    def paste(self, tag: str, text: str) -> None:
        target = self._target(tag)
        buffer = ["-b", f"handoff-{tag}"]
        # Through a file, since a command's length is limited.
        with tempfile.NamedTemporaryFile(dir=dirs.state()) as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            load = ["load-buffer", *buffer, file.name.replace("#", "##")]
            self._run(["copy-mode", "-q", *target], load, ["paste-buffer", "-dpr", *buffer, *target])

    def close(self, tag: str) -> None:
        if pane := self._pane(tag):
            self._run(["kill-pane", "-t", pane.id], check=False)

    def focus(self, tag: str) -> list[str]:
        return self._focus(self._pane(tag))

    def focus_own(self) -> list[str]:
        own_id = self.environment.get("TMUX_PANE")
        return self._focus(next((pane for pane in self._panes() if pane.id == own_id), None))

    def _focus(self, pane: _Pane | None) -> list[str]:
        if pane is None:
            raise self.failure("the pane is gone")
        socket = self._run(
            ["select-window", "-t", f"{pane.session_id}:{pane.window_id}"],
            ["select-pane", "-t", pane.id],
            ["display-message", "-p", "#{socket_path}"],
        )
        # -E: attaching would otherwise copy this login's SSH variables into the session.
        attach = ["attach-session", "-E", "-t", pane.session_id]
        return [self.program() or "tmux", "-u", "-S", socket.rstrip("\n"), *attach]

    def inside(self) -> bool:
        return bool(self.environment.get("TMUX") and self.program())

    def show_inside(self, tag: str) -> None:
        session_id = self.focus(tag)[-1]
        self._run(["switch-client", "-E", "-t", session_id], check=False)

    def open_beside(self, argv: list[str]) -> None:
        target = ["-t", self.environment["TMUX_PANE"]] if "TMUX_PANE" in self.environment else []
        if not self._run(["split-window", "-d", "-f", "-l", "14", *target, "-P", "--", *argv], check=False):
            self._run(["new-window", "-n", "handoff", "--", *argv])


def _decoded(option: str) -> str:
    """Return the text of one of our user options, as `_LISTING` shows it."""
    return bytes.fromhex(option.removeprefix("=")).decode()
