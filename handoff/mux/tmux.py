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

from handoff.core.groups import Group
from handoff.mux import tmux_server
from handoff.mux.base import Multiplexer
from handoff.mux.tmux_server import Server
from handoff.system import dirs, login

_LISTING = "#{session_id} #{window_id} #{pane_id} =#{@handoff_space} =#{@handoff_tab} =#{@handoff_pane} #{session_name}"
# The user's hooks may print lines of their own among those that were asked for.
_ROW = re.compile(r"(?m)^(\$\d+) (@\d+) (%\d+) =(\w*) =(\w*) =(\w*) (.*)$")
_NEW_PANE = re.compile(r"(?m)^made (%\d+) (\d+) (.+)$")


@dataclass(frozen=True)
class _Pane:
    """One row of `_LISTING`, and the server that has listed it."""

    server: Server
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


def _outliving_clients(target: list[str]) -> list[list[str]]:
    """Return the commands that keep a session and its server running while nobody is attached."""
    return [["set-option", *target, "destroy-unattached", "off"], ["set-option", "-s", "exit-unattached", "off"]]


def _session_name(space: str) -> str:
    """Return the name of a space's session, without the characters that tmux would rewrite."""
    return re.sub(r"[.:$\\]", "_", _name(space))


class Tmux(Multiplexer):
    """tmux. A space is one of its sessions, and a tab is a window."""

    name = "tmux"
    pane_variables = ("TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")

    @property
    def _usual(self) -> Server:
        """Return the server as tmux would find it from our environment, which need not be this process's."""
        folder = self.environment.get("TMUX_TMPDIR", "")
        default = f"{folder if os.path.isdir(folder) else '/tmp'}/tmux-{os.getuid()}/default"
        return Server(self.environment.get("TMUX", "").partition(",")[0] or default, self._program)

    @cached_property
    def _program(self) -> str | None:
        return self.program()

    def _run(self, server: Server, *commands: list[str]) -> str:
        """Run commands on a server, and return their output. Raise if they fail."""
        output, error = server.run(*commands)
        if error:
            raise self.failure(error)
        return output

    def _new_session(self, name: str, tab: str, waiting: list[str]) -> str:
        """Make a session, starting the server if need be, and return tmux's output.

        libtmux could give that server neither our environment nor a scope that outlives the login.
        """
        while True:
            create = ["new-session", "-d", "-s", name, "-n", _name(tab), "-x", "160", "-y", "48", *waiting]
            # In the same call, since the user's settings may end a session or a server as soon as this client leaves.
            words = tmux_server.words(create, *_outliving_clients([]))
            result = subprocess.run(
                [*login.outside_login(), self._program or "tmux", "-u", *words],
                env=self.environment,
                cwd=self.environment["HOME"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            output, error = os.fsdecode(result.stdout), os.fsdecode(result.stderr)
            # A hook of the user's may fail after the session has been made.
            if _NEW_PANE.search(output):
                return output
            # The name may be that of another space, or of a session that the user's settings make at the start.
            if "duplicate session" not in error or name.endswith("+" * 20):
                raise self.failure(error or output)
            name += "+"

    def _panes(self, server: Server) -> list[_Pane]:
        """List every pane of a server, or none if it does not run."""
        rows = _ROW.findall(server.run(["list-panes", "-a", "-F", _LISTING])[0])
        return [
            _Pane(server, session_id, window_id, id, _decoded(space), _decoded(tab), _decoded(tag), session_name)
            for session_id, window_id, id, space, tab, tag, session_name in rows
        ]

    def _pane(self, tag: str) -> _Pane | None:
        """Return the pane that has this tag, even if its server has lost its socket."""

        def on(server: Server) -> _Pane | None:
            return next((pane for pane in self._panes(server) if pane.tag == tag), None)

        return on(self._usual) or next(filter(None, map(on, tmux_server.remembered(self._program))), None)

    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        if self._pane(tag):
            return
        server = self._usual
        panes = self._panes(server)
        name = _session_name(group.space)
        in_space = [pane for pane in panes if pane.space == group.space]
        if not in_space:
            # A session of the user's own that has the space's name will do.
            in_space = [pane for pane in panes if not pane.space and pane.session_name == name]
        # A pane that only waits comes first, so that it is tagged before the real command can end.
        home = self.environment["HOME"].replace("#", "##")
        waiting = ["-c", home, "-P", "-F", "made #{pane_id} #{pid} #{socket_path}", "--", "sleep", "30"]
        if in_space:
            new_window = ["new-window", "-d", "-t", f"{in_space[0].session_id}:", "-n", _name(group.tab), *waiting]
            output = self._split(in_space, group.tab, waiting) or self._run(server, new_window)
        else:
            output = self._new_session(name, group.tab, waiting)
        made = _NEW_PANE.search(output)
        if made is None:
            raise self.failure(f"it made no pane: {output}")
        pane_id, pid, socket = made.groups()
        tmux_server.remember(socket, int(pid))
        target = ["-t", pane_id]
        self._run(
            server,
            *_outliving_clients(target),
            ["set-option", *target, "@handoff_space", group.space.encode().hex()],
            ["set-option", "-w", *target, "@handoff_tab", group.tab.encode().hex()],
            ["set-option", "-p", *target, "@handoff_pane", tag.encode().hex()],
            ["set-option", "-p", *target, "remain-on-exit", "off"],
            ["set-option", "-p", *target, "synchronize-panes", "off"],
            ["respawn-pane", "-k", *target, "--", "env", *argv],
        )

    def _split(self, in_space: list[_Pane], tab: str, waiting: list[str]) -> str:
        """Halve the tab's largest pane, and return tmux's output. Return nothing if there is no tab or no room."""
        sizes = "#{pane_width} #{pane_height} #{pane_id} #{window_name}"
        server = in_space[0].server
        listed = self._run(server, ["list-panes", "-s", "-t", in_space[0].session_id, "-F", sizes])
        ours = {pane.id for pane in in_space if pane.tab == tab}
        rows = re.findall(r"(?m)^(\d+) (\d+) (%\d+) (.*)$", listed)
        in_tab = [(int(width), int(height), id) for width, height, id, window in rows if id in ours or window == tab]
        if not in_tab:
            return ""
        width, height, largest = max(in_tab, key=lambda size: size[0] * size[1])
        is_wide = width > 2 * height + 40
        if not is_wide and height < 24:
            return ""
        return server.run(["split-window", "-d", "-h" if is_wide else "-v", "-t", largest, *waiting])[0]

    def where(self, tag: str) -> Group | None:
        pane = self._pane(tag)
        return Group(pane.space, pane.tab) if pane else None

    def screen(self, tag: str) -> str:
        pane = self._pane(tag)
        return pane.server.run(["capture-pane", "-pJ", "-t", pane.id])[0] if pane else ""

    def _require(self, pane: _Pane | None) -> _Pane:
        if pane is None:
            raise self.failure("the pane is gone")
        return pane

    def _type(self, tag: str, *commands: list[str]) -> None:
        """Run commands that give the pane input. The last of them is aimed at the pane."""
        pane = self._require(self._pane(tag))
        target = ["-t", pane.id]
        *first, (name, *arguments) = commands
        self._run(
            pane.server,
            *first,
            # Otherwise the input would go to the other panes too, nowhere, or to one of tmux's own modes.
            ["set-option", "-p", *target, "synchronize-panes", "off"],
            ["select-pane", "-e", *target],
            ["copy-mode", "-q", *target],
            [name, *target, *arguments],
        )

    def press(self, tag: str, key: str) -> None:
        # As bytes, which `extended-keys` does not encode afresh.
        self._type(tag, ["send-keys", "-H", *key.encode().hex(" ").split()])

    def paste(self, tag: str, text: str) -> None:
        buffer = ["-b", f"handoff-{tag}"]
        # Through a file, since a command's length is limited.
        with tempfile.NamedTemporaryFile(dir=dirs.state()) as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            self._type(tag, ["load-buffer", *buffer, file.name.replace("#", "##")], ["paste-buffer", "-dpr", *buffer])

    def close(self, tag: str) -> None:
        if pane := self._pane(tag):
            pane.server.run(["kill-pane", "-t", pane.id])

    def focus(self, tag: str) -> list[str]:
        return self._focus(self._require(self._pane(tag)))

    def focus_own(self) -> list[str]:
        own_id = self.environment.get("TMUX_PANE")
        return self._focus(self._require(next((pane for pane in self._panes(self._usual) if pane.id == own_id), None)))

    def _focus(self, pane: _Pane) -> list[str]:
        self._run(
            pane.server,
            ["select-window", "-t", f"{pane.session_id}:{pane.window_id}"],
            ["select-pane", "-t", pane.id],
            # The user may have loaded their settings again, and will detach later.
            *_outliving_clients(["-t", pane.id]),
        )
        # -E: attaching would otherwise copy this login's SSH variables into the session.
        attach = ["attach-session", "-E", "-t", pane.session_id]
        return self.in_known_terminal([self._program or "tmux", "-u", "-S", pane.server.socket, *attach])

    def inside(self) -> bool:
        return bool(self.environment.get("TMUX") and self.program())

    def show_inside(self, tag: str) -> bool:
        pane = self._pane(tag)
        if pane is None or pane.server.pid() != self._usual.pid():
            return False
        self._focus(pane)
        pane.server.run(["switch-client", "-E", "-t", pane.session_id])
        return True

    def open_beside(self, argv: list[str]) -> None:
        target = ["-t", self.environment["TMUX_PANE"]] if "TMUX_PANE" in self.environment else []
        if not self._usual.run(["split-window", "-d", "-f", "-l", "14", *target, "-P", "--", *argv])[0]:
            self._run(self._usual, ["new-window", "-n", "handoff", "--", *argv])


def _decoded(option: str) -> str:
    """Return the text of one of our user options, as `_LISTING` shows it."""
    return bytes.fromhex(option).decode()
