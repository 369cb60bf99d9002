"""Setting the workstation up for the laptop's build, and describing it for `enroll` and `doctor`."""

from __future__ import annotations

import shlex
import time
from contextlib import suppress
from pathlib import Path

from handoff.adapters import installed, installer, registry
from handoff.adapters.base.answer_cache import forget_answers
from handoff.adapters.support import sharing
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.mux import registry as multiplexers
from handoff.mux.base import Multiplexer
from handoff.mux.tmux import Tmux
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, dirs, files, login, machine, service, versions
from handoff.workstation.host import agent_survey


def install_build() -> None:
    """The first time that a build runs here, point the command and the installed bridges at it."""
    command = dirs.data() / "bin/handoff"
    script = f'#!/bin/sh\nexec {shlex.join(build.command())} "$@"\n'
    if command.exists() and command.read_text() == script:
        return
    with files.locked(dirs.state() / "install.lock"):
        for agent in registry.agents():
            with suppress(Failure, OSError):
                if agent.bridge.installed():
                    agent.bridge.install()
        files.write(command, script, 0o700)
        # So that `handoff open` works here too. A handoff that the user installed keeps its place.
        link = Path.home() / ".local/bin/handoff"
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(command)


def usable_multiplexer(setting: str) -> Multiplexer:
    """Return the multiplexer that the setting chooses. Raise if there is none, or if it is too old."""
    multiplexer = multiplexers.choose(setting)
    if isinstance(multiplexer, Tmux):
        versions.require_tmux(multiplexer.program() or multiplexer.name, "the workstation")
    return multiplexer


def describe(_: WorkstationJournal, request: messages.Survey) -> messages.Facts:
    """Return how this machine stands. For `enroll`, first install the bridges and the boot service."""
    agents = []
    if request.install_bridges:
        forget_answers()
        agents = installed.present()
    service_problem = None
    install_problems = {}
    if request.install_bridges and request.asked_by != machine.identity():
        if request.reopen_at_boot:
            service.BOOT.install([str(dirs.data() / "bin/handoff"), "--as-boot"])
            service_problem = service.start_at_boot()
        else:
            service.BOOT.remove()
        with files.locked(dirs.state() / "install.lock"):
            for agent in agents:
                if install_problem := installer.install(agent)[1]:
                    install_problems[agent.label] = install_problem
                sharing.claim(agent.bridge.file)
                agent.transfer.warm_up()
    try:
        multiplexer = usable_multiplexer(request.multiplexer).name
        problem = None
    except Failure as failure:
        multiplexer = ""
        problem = failure.notice
    return messages.Facts(
        machine.identity(),
        build.identity(),
        machine.description(),
        machine.git_version(),
        installed.facts(agents, False) if request.install_bridges else agent_survey.facts(),
        multiplexer,
        problem,
        login.logout_problem(),
        machine.free_bytes(),
        time.time(),
        service.BOOT.is_installed(),
        service_problem,
        install_problems,
    )
