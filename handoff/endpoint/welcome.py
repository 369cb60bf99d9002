"""What both of the laptop's connections need first: the session admitted, and this machine found fit for it."""

from __future__ import annotations

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Visit
from handoff.core.states import Stage
from handoff.endpoint import control
from handoff.endpoint.stay import Stay
from handoff.mux import registry as multiplexers
from handoff.store import board
from handoff.system import dirs, files, login


def welcome(stay: Stay, visit: Visit) -> None:
    with stay.lock("welcome"):
        guest = stay.ledger.admit(visit)
        if guest.multiplexer:
            return
        agent = registry.agent(visit.agent)
        agent.require_program("the workstation")
        multiplexer = multiplexers.choose(visit.multiplexer)
        if problem := login.logout_problem():
            raise Failure.of(problem)
        for other in stay.ledger.of_session(visit.agent, visit.session):
            if other.id != visit.id and (other.stage is not Stage.CLOSED or (other.imported and not other.shelved)):
                control.close(Stay(stay.ledger, other.id))
        marker = board.read(board.FENCES, visit.agent, visit.session) or {}
        # A fork that came earlier has brought the start of this session along.
        if stay.agent.mark(visit.session) and not (marker.get("copy") or marker.get("base")):
            message = f"The workstation has a {agent.label} session of its own with this id."
            raise Failure("session_exists", message, "Resume that one there, or delete it there and try again.")
        with files.locked(dirs.state() / "install.lock"):
            agent.install()
        with stay.ledger.edit(stay.id) as guest:
            guest.multiplexer = multiplexer.name


def open_pane(stay: Stay, request: messages.OpenPane) -> None:
    welcome(stay, request.visit)
    control.ensure_launcher(stay)
