"""Admitting a handoff, once this machine has been found fit for it. Each of the laptop's logins asks for that first."""

from __future__ import annotations

from handoff.adapters import installer, registry
from handoff.adapters.support import releases
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.core.records import HandoffSpec
from handoff.store import fences
from handoff.system import dirs, files, login, machine, versions
from handoff.workstation.host import logout_probe
from handoff.workstation.requests import closing, panes
from handoff.workstation.requests.machine import usable_multiplexer
from handoff.workstation.session.hosted import HostedHandoff


def admit(hosted: HostedHandoff, spec: HandoffSpec) -> None:
    """Record the handoff, check the agent, git and the multiplexer, and close the session's earlier handoffs."""
    with hosted.lock("welcome"):
        record = hosted.journal.admit(spec)
        if record.multiplexer:
            return
        agent = registry.agent(spec.agent)
        agent.program.require("the workstation")
        releases.require_sound(agent.program, "the workstation", spec.profile.version)
        versions.require_git(machine.git_version(), "the workstation")
        multiplexer = usable_multiplexer(spec.multiplexer)
        if problem := login.logout_problem():
            raise Failure.of(problem)
        if spec.shared_login and not logout_probe.is_proved():
            message = "Nothing has shown that the workstation's processes outlive a logout, and this login stays open."
            raise Failure("ended_at_logout", message, "Run `handoff doctor` in a terminal.")
        for other in hosted.journal.of_session(spec.agent, spec.session):
            if other.id != spec.id and (other.stage is not Stage.CLOSED or other.history.is_with_agent):
                closing.close(HostedHandoff(hosted.journal, other.id))
        fence = fences.read(spec.agent, spec.session)
        # A fork that came earlier has brought the start of this session along.
        if hosted.agent.history.mark(spec.session) and not (fence and fence.is_handoffs_copy):
            message = f"The workstation has a {agent.label} session of its own with this id."
            raise Failure("session_exists", message, "Resume that one there, or delete it there and try again.")
        with files.locked(dirs.state() / "install.lock"):
            installer.refresh(agent)
        hosted.journal.record_multiplexer(hosted.id, multiplexer.name)


def open_pane(hosted: HostedHandoff, request: messages.OpenPane) -> None:
    """Admit the handoff, and see that it has a pane with a launcher of this build."""
    admit(hosted, request.spec)
    panes.close_if_outdated(hosted, request.spec.group)
    panes.ensure_launcher(hosted)
