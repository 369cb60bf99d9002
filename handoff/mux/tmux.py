"""tmux. It rewrites names and splits targets at dots, so names are kept in user options and targets are ids."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from functools import cached_property

from handoff.core.groups import Group
from handoff.mux.base import Multiplexer
from handoff.system import dirs, login

_LISTING = "#{session_id} #{window_id} #{pane_id} =#{@handoff_space} =#{@handoff_tab} =#{@handoff_pane} #{session_name}"


def _name(text: str) -> str:
    """In a name tmux expands `#`, and would run `#(…)`. No escape covers every case, so use a look-alike."""
    return text.replace("#", "\N{FULLWIDTH NUMBER SIGN}")


def _words(commands: tuple[list[str], ...]) -> list[str]:
    # An argument that ends in a semicolon would end the command.
    return [word for command in commands for word in (*(re.sub(";$", r"\\;", each) for each in command), ";")][:-1]


def _session_name(space: str) -> str:
    return re.sub(r"[.:$\\]", "_", _name(space))


class Tmux(Multiplexer):
    name = "tmux"
    pane_variables = ("TMUX", "TMUX_PANE", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")

    @cached_property
    def _socket(self) -> str:
        """As tmux would find it from our environment, which need not be this process's."""
        folder = self.environment.get("TMUX_TMPDIR", "")
        default = f"{folder if os.path.isdir(folder) else '/tmp'}/tmux-{os.getuid()}/default"
        return self.environment.get("TMUX", "").partition(",")[0] or default

    def _run(self, *commands: list[str], check: bool = True) -> str:
        if not os.path.exists(self._socket):
            if check:
                raise self.failure("no server runs")
            return ""
        # Most processes that know of tmux never drive it.
        import libtmux

        result = libtmux.Server(socket_path=self._socket, tmux_bin=self.program()).cmd("-u", *_words(commands))
        if result.returncode and check:
            raise self.failure(" ".join(result.stderr))
        return "" if result.returncode else "\n".join(result.stdout)

    def _arrange(self, *commands: list[str], check: bool = True, starts: bool = False) -> str:
        """For what makes a pane, which a handoff waits for. libtmux takes longer to load than all of that takes, and
        could give a server that it `starts` neither an environment nor a scope of its own.
        """
        before, where = (login.outside_login(), []) if starts else ([], ["-S", self._socket])
        argv, home = [*before, self.program() or "tmux", *where, "-u", *_words(commands)], self.environment["HOME"]
        result = subprocess.run(argv, env=self.environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode and check:
            raise self.failure(os.fsdecode(result.stderr))
        return "" if result.returncode else os.fsdecode(result.stdout)

    def _panes(self) -> list[list[str]]:
        """Session, window and pane ids; our space, tab and tag; the session's name."""
        listed = (
            self._arrange(["list-panes", "-a", "-F", _LISTING], check=False) if os.path.exists(self._socket) else ""
        )
        rows = [line.split(" ", 6) for line in listed.split("\n")]
        return [[*row[:3], *(_decoded(word[1:]) for word in row[3:6]), row[6]] for row in rows if len(row) == 7]

    def _pane(self, tag: str) -> list[str] | None:
        return next((pane for pane in self._panes() if pane[5] == tag), None)

    def _place(self, group: Group, tag: str, title: str, argv: list[str]) -> None:
        panes = self._panes()
        if any(pane[5] == tag for pane in panes):
            return
        name = _session_name(group.space)
        in_space = [pane for pane in panes if pane[3] == group.space] or [p for p in panes if not p[3] and p[6] == name]
        # A pane that only waits comes first, so that it is tagged before the real command can end.
        waiting = ["-c", self.environment["HOME"].replace("#", "##"), "-P", "-F", "#{pane_id}", "--", "sleep", "30"]
        if not in_space:
            while any(pane[6] == name for pane in panes):
                name += "+"
            create = ["new-session", "-d", "-s", name, "-n", _name(group.tab), "-x", "160", "-y", "48", *waiting]
            pane = self._arrange(create, ["set-option", "destroy-unattached", "off"], starts=True)
        else:
            pane = self._split(in_space, group.tab, waiting) or self._arrange(
                ["new-window", "-d", "-t", f"{in_space[0][0]}:", "-n", _name(group.tab), *waiting]
            )
        target = ["-t", pane.strip()]
        self._arrange(
            ["set-option", *target, "@handoff_space", group.space.encode().hex()],
            ["set-option", "-w", *target, "@handoff_tab", group.tab.encode().hex()],
            ["set-option", "-p", *target, "@handoff_pane", tag.encode().hex()],
            ["set-option", "-p", *target, "remain-on-exit", "off"],
            ["respawn-pane", "-k", *target, "--", "env", *argv],
        )

    def _split(self, in_space: list[list[str]], tab: str, waiting: list[str]) -> str:
        """Halve the largest pane of the tab. Nothing, if there is no such tab or no room in it."""
        sizes = "#{pane_width} #{pane_height} #{pane_id} #{window_name}"
        listed = self._arrange(["list-panes", "-s", "-t", in_space[0][0], "-F", sizes]).split("\n")
        ours = {pane[2] for pane in in_space if pane[4] == tab}
        rows = [
            row
            for row in (line.split(" ", 3) for line in listed)
            if len(row) == 4 and (row[2] in ours or row[3] == tab)
        ]
        for width, height, pane, _ in sorted(rows, key=lambda row: int(row[0]) * int(row[1]), reverse=True)[:1]:
            direction = "-h" if int(width) > 2 * int(height) + 40 else "-v"
            if direction == "-h" or int(height) >= 24:
                return self._arrange(["split-window", "-d", direction, "-t", pane, *waiting], check=False)
        return ""

    def where(self, tag: str) -> Group | None:
        pane = self._pane(tag)
        return Group(pane[3], pane[4]) if pane else None

    def screen(self, tag: str) -> str:
        pane = self._pane(tag)
        return self._run(["capture-pane", "-pJ", "-t", pane[2]], check=False) if pane else ""

    def _target(self, tag: str) -> list[str]:
        if (pane := self._pane(tag)) is None:
            raise self.failure("the pane is gone")
        return ["-t", pane[2]]

    def press(self, tag: str, key: str) -> None:
        # In copy mode the key would be tmux's own.
        target = self._target(tag)
        self._run(["copy-mode", "-q", *target], ["send-keys", *target, "-l", "--", key])

    def paste(self, tag: str, text: str) -> None:
        target, buffer = self._target(tag), ["-b", f"handoff-{tag}"]
        # Through a file, since a command's length is limited.
        with tempfile.NamedTemporaryFile(dir=dirs.state()) as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            load = ["load-buffer", *buffer, file.name.replace("#", "##")]
            self._run(["copy-mode", "-q", *target], load, ["paste-buffer", "-dpr", *buffer, *target])

    def close(self, tag: str) -> None:
        if pane := self._pane(tag):
            self._run(["kill-pane", "-t", pane[2]], check=False)

    def focus(self, tag: str) -> list[str]:
        return self._focus(self._pane(tag))

    def focus_own(self) -> list[str]:
        return self._focus(next((pane for pane in self._panes() if pane[2] == self.environment.get("TMUX_PANE")), None))

    def _focus(self, pane: list[str] | None) -> list[str]:
        if pane is None:
            raise self.failure("the pane is gone")
        socket = self._run(
            ["select-window", "-t", f"{pane[0]}:{pane[1]}"],
            ["select-pane", "-t", pane[2]],
            ["display-message", "-p", "#{socket_path}"],
        )
        # -E: attaching would otherwise copy this login's SSH variables into the session.
        return [self.program() or "tmux", "-u", "-S", socket.rstrip("\n"), "attach-session", "-E", "-t", pane[0]]

    def inside(self) -> bool:
        return bool(self.environment.get("TMUX") and self.program())

    def show_inside(self, tag: str) -> None:
        self._run(["switch-client", "-E", "-t", self.focus(tag)[-1]], check=False)

    def open_beside(self, argv: list[str]) -> None:
        target = ["-t", self.environment["TMUX_PANE"]] if "TMUX_PANE" in self.environment else []
        if not self._run(["split-window", "-d", "-f", "-l", "14", *target, "-P", "--", *argv], check=False):
            self._run(["new-window", "-n", "handoff", "--", *argv])


def _decoded(option: str) -> str:
    return bytes.fromhex(option).decode()
