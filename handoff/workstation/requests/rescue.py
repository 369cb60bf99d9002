"""Going on from a standby's copy when its laptop is out of reach, and telling that laptop afterwards."""

from __future__ import annotations

import shutil

from handoff.core import messages, states
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.core.records import Report, StandbyCopy
from handoff.git.writer import Writer, require_safe
from handoff.sessions import briefing
from handoff.shipment.unpacker import Unpacker
from handoff.store import board
from handoff.system import dirs, files
from handoff.transfer.destination import Destination
from handoff.workstation.requests import arrival, control, panes, reports
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff


def rescue(hosted: HostedHandoff, request: messages.Rescue) -> Report:
    """Start the copy as a new session, unless that has been done, and report as soon as there is news."""
    if hosted.record().rescue is None:
        # A laptop that is back can neither write a file nor open a pane meanwhile.
        with hosted.lock("files"), hosted.lock("pane"):
            _take_copy(hosted, request.prompt)
        hosted.note("Going on from the standby's copy, as a new session.")
    if hosted.record().stage is Stage.GRANTED:
        panes.ensure_launcher(hosted)
    return control.await_news(hosted, Report(Stage.GRANTED))


def _take_copy(hosted: HostedHandoff, prompt: str) -> None:
    """Verify the files, import the history under a new id, and record that it may run."""
    record = hosted.record()
    if not (record.can_be_rescued and record.arrival.copy):
        raise Failure("not_away", f"Handoff {hosted.id} is no standby any more.", "`handoff status` says where it is.")
    spec = hosted.spec()
    agent = hosted.agent
    # Its launcher would start the agent with the old id.
    panes.close(hosted)
    termination.end_agent(hosted)
    destination = _unpack(hosted, record.arrival.copy)
    agent.transfer.warm_up()
    session = destination.import_session(agent, spec.session, hosted.cwd, fork=True)
    if record.history.imported:
        # The laptop got as far as its fence, and its grant never came.
        agent.transfer.erase(spec.session)
        board.lift(spec.agent, spec.session, hosted.id)
    moves = {tree.source: str(hosted.root / tree.place) for tree in spec.worktrees}
    note = {"text": briefing.on_rescue(spec.sender, moves), "moves": moves}
    board.write(board.NOTES, spec.agent, session, note, durable=True)
    destination.flush()
    hosted.journal.rescue(hosted.id, session, prompt, record.arrival.copy.mark, agent.history.mark(session))


def _unpack(hosted: HostedHandoff, copy: StandbyCopy) -> Destination:
    """Write and verify the newest shipment that has arrived whole, with the newest history."""
    folder = hosted.shipments()
    number = max(filter(folder.is_whole, folder.numbers()))
    for later in {int(name.partition(".")[0]) for name in folder.sizes()}:
        if later > number:
            folder.drop(later)
    shipment = folder.shipment(number)
    destination = Destination(Unpacker(folder, hosted.root), hosted.folder)
    hosted.journal.begin_writing(hosted.id, number)
    destination.verify(number, with_history=bool(shipment.history))
    hosted.journal.finish_writing(hosted.id, number, final=False)
    Writer(hosted.root).folder(hosted.spec().cwd_place)
    arrival.set_up_jj(hosted, shipment)
    if not shipment.history:
        shutil.rmtree(destination.history, ignore_errors=True)
        for name, piece in copy.files.items():
            require_safe(name)
            path = destination.history / name
            with files.replacing(dirs.private(path.parent) / path.name) as file:
                file.writelines(folder.chunks(piece.name, 0, piece.size) if piece.size else [])
    return destination


def describe(hosted: HostedHandoff, _: messages.DescribeRescue) -> messages.Rescued:
    """Return what the laptop needs to bring the new session home."""
    record = hosted.record()
    if record.rescue is None:
        raise states.out_of_turn(record)
    spec = hosted.spec()
    moves = (board.read(board.NOTES, spec.agent, spec.session) or {}).get("moves", {})
    return messages.Rescued(
        spec.session, str(hosted.root), record.arrival.unpacked, record.rescue.mark, moves, reports.report(hosted)
    )
