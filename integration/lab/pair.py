"""A laptop and its workstation."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from integration.lab.agents import DRIVERS
from integration.lab.machine import Machine, Terminal
from integration.lab.model import Model, Request
from integration.lab.sshd import Sshd
from integration.lab.support import CHECKOUT, until, write

LAPTOP_KEY, WORKSTATION_KEY = "laptop-key", "workstation-key"
CONTINUE = "Continue where you left off."


def new_root() -> Path:
    """Create a lab's folder. Its path is short, since the paths of sockets are limited."""
    return Path(tempfile.mkdtemp(prefix="lab", dir="/tmp")).resolve()


class Lab:
    """Two pretend machines, an sshd between them and a scripted model. As a context, it removes them all at its end."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or new_root()
        self.laptop, self.workstation = Machine(self.root / "laptop"), Machine(self.root / "ws")
        self.laptop.provide("handoff", self.laptop.handoff_program)
        # The one that `enroll` leaves there.
        self.workstation.handoff_program = str(self.workstation.home / ".local/bin/handoff")
        self.agents: tuple[str, ...] = ()
        self.model, self.sshd = Model(self.root), Sshd(self.root / "ssh", self.workstation)
        self.sshd.start()
        self.ssh_config(self.sshd.host_block())

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        self.sshd.stop()
        self.laptop.power_off()
        self.workstation.power_off()
        self.model.stop()
        shutil.rmtree(self.root, ignore_errors=True)

    def ssh_config(self, text: str) -> None:
        """Replace the laptop's ~/.ssh/config."""
        write(self.laptop.home / ".ssh/config", text, 0o600)

    @contextmanager
    def holding_logins(self) -> Iterator[None]:
        """Make every new link hang for as long as the context lasts. None finds the shared login."""
        with self.sshd.holding_logins():
            for socket in filter(Path.is_socket, self.laptop.home.glob(".local/state/handoff/ssh/*")):
                socket.unlink()
            yield

    def log_out(self) -> None:
        """End the login that commands share, so that the next one makes its own."""
        for login in self.laptop.processes("ControlMaster=yes"):
            with suppress(psutil.Error):
                login.terminate()
        until(lambda: not self.laptop.processes("ControlMaster=yes"))

    def settings(self, text: str) -> None:
        """Replace handoff's settings on the laptop."""
        write(self.laptop.home / ".config/handoff/config.toml", text)

    def provide(self, *agents: str) -> None:
        """Install these agents on both machines, each with that machine's key."""
        self.agents = agents
        for agent in agents:
            DRIVERS[agent].install(self.laptop, self.model.url, LAPTOP_KEY)
            DRIVERS[agent].install(self.workstation, self.model.url, WORKSTATION_KEY)

    def install_commit(self, commit: str) -> None:
        """Make a commit of this project the laptop's `handoff`."""
        installed = self.root / "installed"
        installed.mkdir()
        archive = ["git", "archive", commit, "handoff", "agents"]
        released = subprocess.run(archive, cwd=CHECKOUT, capture_output=True, check=True)
        subprocess.run(["tar", "-x"], input=released.stdout, cwd=installed, check=True)
        program = f"import sys; sys.path.insert(0, '{installed}'); from handoff.__main__ import main; main()"
        self.laptop.script("handoff", f'exec {sys.executable} -I -c "{program}" "$@"')
        self.laptop.handoff_program = str(self.laptop.bin / "handoff")

    def set_up(self, *agents: str) -> None:
        """Install these agents, run `handoff install`, and enroll the workstation as "ws"."""
        self.provide(*agents)
        self.laptop.handoff("install")
        self.laptop.handoff("enroll", "ws", "--yes")

    def repo(self, path: str = "code/app", files: dict[str, str] | None = None) -> Path:
        """Make a repo on the laptop with one commit, which the agents trust, and return its folder."""
        root = self.laptop.home / path
        for name, text in (files or {"README.md": "app\n", "notes.txt": "".join(f"{n}\n" for n in range(20))}).items():
            write(root / name, text)
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
            self.laptop.git(root, *words)
        for agent in self.agents:
            DRIVERS[agent].trust(self.laptop, root)
        return root

    def long_history(self, repo: Path, megabytes: int) -> None:
        """Add old commits of this size that the tip has nothing of, with a tag on the last."""
        add = "head -c 1000000 /dev/urandom > old.bin; git add old.bin; git commit -qm Old old.bin"
        remove = "git tag -f old; git rm -q old.bin; git commit -qm Small old.bin"
        self.laptop.run("sh", "-ec", f"for n in $(seq {megabytes}); do {add}; done; {remove}", cwd=repo)

    def origin(self, repo: Path, before: str = "") -> None:
        """Push the repo to a new origin on loopback. The workstation runs the script `before` as it logs in there."""
        bare = self.root / "origins" / repo.name / "origin.git"
        self.laptop.run("git", "clone", "-q", "--bare", repo, bare)
        self.laptop.git(repo, "remote", "add", "origin", str(bare))
        self.laptop.git(repo, "fetch", "-q", "origin")
        self.laptop.git(repo, "branch", "-qu", "origin/main")
        self.laptop.git(repo, "remote", "set-url", "origin", f"ssh://127.0.0.1:{self.sshd.port}{bare}")
        # ssh looks for its settings in the real home folder.
        config = write(self.root / "origins/ssh_config", self.sshd.host_block("127.0.0.1"))
        login = f'ssh -F {config} -o StrictHostKeyChecking=no "$@"'
        self.workstation.script("origin-ssh", f"{before}\nexec {login}")
        self.workstation.export(GIT_SSH=str(self.workstation.bin / "origin-ssh"), GIT_SSH_VARIANT="ssh")

    def alis_workspace(self) -> tuple[Path, Path]:
        """Make the build and define repos of alis.os.cli.v1, with a day's work in them."""
        build = self.repo("alis.build/alis/build/os", {"cli/v1/main.go": "package main\n", "cli/v1/old.go": "old\n"})
        define = self.repo("alis.build/alis/define", {"alis/os/cli/v1/cli.proto": "service Cli {}\n"})
        self.laptop.git(build, "remote", "add", "origin", "https://git.example.invalid/os.git")
        self.laptop.git(build, "commit", "-q", "--allow-empty", "-m", "Not pushed")
        write(build / "cli/v1/main.go", "package main // staged\n")
        self.laptop.git(build, "add", "-A")
        write(build / "cli/v1/main.go", "package main // edited again\n")
        write(build / "cli/v1/new.go", "untracked\n")
        (build / "cli/v1/old.go").unlink()
        write(define / "alis/os/cli/v1/cli.proto", "service Cli { rpc Run }\n")
        return build, define

    def sessions(self) -> dict[str, dict[str, Any]]:
        """Return the rows of `handoff sessions`, by session."""
        return {row["session"]: row for row in self.laptop.ask("sessions")}

    def closed_session(self, agent: str, cwd: Path, prompt: str = "RUN: echo first-turn") -> str:
        """Run one turn of a new session and let the agent exit. Return the session's id."""
        before = self.sessions()
        self.laptop.run(*DRIVERS[agent].one_shot(prompt), cwd=cwd)
        (session,) = self.sessions().keys() - before.keys()
        return session

    def live_session(self, agent: str, cwd: Path, prompt: str, argv: list[str] | None = None) -> tuple[str, Terminal]:
        """Open the agent's UI and type a prompt. Return the session's id and its terminal."""
        before = self.sessions()
        terminal = self.laptop.terminal(argv or DRIVERS[agent].interactive(), cwd)
        terminal.wait_for(DRIVERS[agent].ready)
        asked = len(self.asked_here())
        terminal.type(prompt)

        until(lambda: len(self.asked_here()) > asked, explain=terminal.screen)
        (session,) = until(lambda: self.sessions().keys() - before.keys(), explain=terminal.screen)
        return session, terminal

    def wait_for_activity(self, session: str, activity: str) -> None:
        """Wait until a session on the laptop has this activity."""
        until(lambda: self.sessions()[session]["activity"] == activity, explain=self.sessions)

    def start(self, *words: str, **options: Any) -> dict[str, Any]:
        """Run `handoff start`, and return the last status that it prints."""
        return self.laptop.ask("start", *words, **options)[-1]

    def status(self, id: str) -> dict[str, Any]:
        """Return a handoff's status."""
        return self.laptop.ask("status", id)[0]

    def wait_for_status(self, id: str, **fields: Any) -> dict[str, Any]:
        """Wait until a handoff's status has these fields, and return it."""

        def matching() -> dict[str, Any]:
            status = self.status(id)
            return status if fields.items() <= status.items() else {}

        return until(matching, 60, lambda: self.status(id))

    def asked_here(self) -> list[Request]:
        """List the requests that the laptop's agents have made to the model."""
        return self.model.requests(LAPTOP_KEY)

    def asked_there(self) -> list[Request]:
        """List the requests that the workstation's agents have made to the model."""
        return self.model.requests(WORKSTATION_KEY)

    def worker_log(self, id: str) -> str:
        """Return the log of a handoff's worker."""
        return (self.laptop.home / f".local/state/handoff/handoffs/{id}/worker.log").read_text()

    def logs(self) -> str:
        """Return the end of every log and the screen of every pane, to show with a failed test."""
        found = [
            path for pattern in ("*/.local/state/handoff/**/*.log", "ssh/*.log") for path in self.root.glob(pattern)
        ]
        text = [f"--- {path}\n{path.read_text(errors='replace')[-2500:]}" for path in found if "sshd" not in path.name]
        for machine in (self.laptop, self.workstation):
            for pane in machine.tmux("list-panes", "-a", "-F", "#{pane_id}", check=False).split():
                shown = Terminal(machine, pane).screen().splitlines()
                text.append(
                    f"--- {machine.home.name} {pane}\n" + "\n".join(line.rstrip() for line in shown if line.strip())
                )
        return "\n".join(text)
