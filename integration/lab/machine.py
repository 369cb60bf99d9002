"""One pretend machine: a home folder, a clean environment and a tmux socket of its own."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from integration.lab.support import TOOLS, program, until, write


class Machine:
    """A home folder in which programs run with a clean environment, as if it were a machine of its own."""

    def __init__(self, home: Path) -> None:
        self.home, self.bin = home, home / "bin"
        self.bin.mkdir(parents=True)
        (home / "tmp").mkdir()
        # What even a plain SSH command has, and what only an interactive shell adds.
        self.base = {"HOME": str(home), "TMUX_TMPDIR": str(home / "tmp"), "TMPDIR": str(home / "tmp")}
        self.base |= {"SHELL": "/bin/bash", "LANG": "C.UTF-8", "PATH": f"{TOOLS}/bin:/usr/bin:/bin"}
        # So that no test takes a lock on this machine's own desktop, or is refused because that sleeps.
        self.base |= {f"DBUS_{bus}_BUS_ADDRESS": f"unix:path={home}/no-bus" for bus in ("SYSTEM", "SESSION")}
        self.interactive: dict[str, str] = {}
        self.handoff_program = str(Path(sys.executable).with_name("handoff"))
        write(
            home / ".gitconfig",
            "[user]\nname = Lab\nemail = lab@example.invalid\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n",
        )
        write(home / ".profile", ". ~/.bashrc\n")
        self.export(PATH=f"{self.bin}:{self.base['PATH']}")
        for name in ("git", "tmux"):
            self.provide(name, program(name))

    @property
    def environment(self) -> dict[str, str]:
        """Return the variables that a terminal on this machine has."""
        return self.base | self.interactive | {"TERM": "xterm-256color"}

    def export(self, **variables: str) -> None:
        """Set variables for interactive shells, through .bashrc."""
        self.interactive |= variables
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.interactive.items())
        write(self.home / ".bashrc", f"case $- in *i*) ;; *) return ;; esac\n{exports}")

    def provide(self, name: str, target: str | Path) -> None:
        """Put a program on this machine's PATH."""
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).symlink_to(target)

    def script(self, name: str, text: str) -> None:
        """Put a shell script on this machine's PATH."""
        (self.bin / name).unlink(missing_ok=True)
        write(self.bin / name, f"#!/bin/sh\n{text}\n", 0o755)

    def run(
        self, *argv: str | Path, cwd: Path | None = None, check: bool = True, feed: str = "", **variables: str
    ) -> Any:
        """Run a command to its end, and return the result. With `check`, raise if it fails."""
        result = subprocess.run(
            argv,
            env=self.environment | {"PWD": str(cwd or self.home)} | variables,
            cwd=cwd or self.home,
            **({"input": feed} if feed else {"stdin": subprocess.DEVNULL}),
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=900,
        )
        if check and result.returncode:
            raise RuntimeError(f"{argv} gave {result.returncode}\n{result.stdout[-1500:]}\n{result.stderr}")
        return result

    def spawn(self, *argv: str | Path, cwd: Path | None = None, **options: Any) -> subprocess.Popen[str]:
        """Start a command, with its output in a pipe."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        environment = self.environment | {"PWD": str(cwd or self.home)}
        return subprocess.Popen(argv, env=environment, cwd=cwd or self.home, text=True, **options)

    def git(self, repo: Path, *words: str) -> str:
        """Run git in the repo, and return its output."""
        return str(self.run("git", "--no-optional-locks", *words, cwd=repo).stdout.strip())

    def handoff(self, *words: str, **options: Any) -> Any:
        """Run `handoff`, and return the result."""
        return self.run(self.handoff_program, *words, **options)

    def ask(self, *words: str, **options: Any) -> list[dict[str, Any]]:
        """Run `handoff` with `--json`, and return the objects that it prints."""
        return [json.loads(line) for line in self.handoff(*words, "--json", **options).stdout.splitlines()]

    def tmux(self, *words: str, check: bool = True) -> str:
        """Run tmux on this machine's own server, and return its output."""
        return str(self.run("tmux", "-u", *words, check=check).stdout)

    def terminal(self, argv: list[str], cwd: Path | None = None, size: tuple[int, int] = (140, 45)) -> Terminal:
        """Start a command in a new terminal."""
        shape = ("-x", str(size[0]), "-y", str(size[1]), "-c", str(cwd or self.home))
        variables = [f"{name}={value}" for name, value in self.interactive.items()]
        pane = self.tmux("new-session", "-d", *shape, "-P", "-F", "#{pane_id}", "--", "env", *variables, *argv)
        return Terminal(self, pane.strip())

    def pane_of(self, handoff: str) -> Terminal | None:
        """Return the pane of the handoff with this id, if there is one."""
        rows = self.tmux("list-panes", "-a", "-F", "#{pane_id} #{@handoff_pane}", check=False).splitlines()
        return next((Terminal(self, row.split()[0]) for row in rows if row.endswith(handoff.encode().hex())), None)

    def processes(self, *containing: str, exactly: str = "") -> list[psutil.Process]:
        """List the processes with this machine's home, all started by the lab, whose command line has these words."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                command = " ".join(process.cmdline())
                fits = all(word in command for word in containing) and exactly in ("", command)
                if fits and process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def programs(self, *containing: str) -> list[psutil.Process]:
        """List such processes without their children, which have their parent's command line between fork and exec."""
        found, parents = self.processes(*containing), {}
        for process in found:
            with suppress(psutil.Error):
                parents[process] = process.ppid()
        return [process for process, parent in parents.items() if parent not in {each.pid for each in found}]

    def power_off(self) -> None:
        """Kill every process of this machine."""

        def all_gone() -> bool:
            left = self.processes()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            return not left

        until(all_gone)


class Terminal:
    """A tmux pane that a test reads and types into, as a user would."""

    def __init__(self, machine: Machine, pane: str) -> None:
        self.machine, self.pane = machine, pane

    def screen(self, *options: str) -> str:
        """Return the text on the screen. `options` go to `capture-pane`."""
        shown = self.machine.tmux("capture-pane", "-pJ", *options, "-t", self.pane, check=False)
        return "\n".join(line.rstrip() for line in shown.splitlines()).strip("\n")

    def words(self) -> str:
        """Return the screen as running text, without the frames that a UI draws around it."""
        return " ".join(word for word in self.screen().split() if word not in "┃│")

    def wait_for(self, text: str, seconds: float = 60) -> None:
        """Wait until the screen shows this text."""
        until(lambda: text in self.words(), seconds, self.screen)

    def keys(self, *names: str) -> None:
        """Send keys at once, by tmux's names for them."""
        self.machine.tmux("send-keys", "-t", self.pane, *names)

    def press(self, *names: str) -> None:
        """Press keys one at a time, as a person would."""
        for name in names:
            time.sleep(0.5)
            self.keys(name)

    def type(self, text: str) -> None:
        """Type a line. Enter is pressed only once the text shows, or a UI would take both for one paste."""
        tail = " ".join(text.split())[-12:]
        before = self.words().count(tail)
        self.keys("-l", "--", text)
        until(lambda: self.words().count(tail) > before, 30, self.screen)
        time.sleep(0.3)
        self.keys("Enter")

    def close(self) -> None:
        """Close the terminal, and so end what runs in it."""
        self.machine.tmux("kill-pane", "-t", self.pane, check=False)
