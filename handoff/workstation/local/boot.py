"""What the service does after a reboot: reopen the sessions, and go on with those that were at work."""

from __future__ import annotations

import logging
import os

from handoff.core.errors import explain
from handoff.core.phases import Stage
from handoff.core.records import DEFAULT_PROMPT
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import login, logs, machine
from handoff.workstation.pane import outbox
from handoff.workstation.requests import control
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

_log = logging.getLogger(__name__)
_PROMPT = f"The machine restarted, which ended every process that you had started. {DEFAULT_PROMPT}"


def main() -> None:
    """Reopen every session that last ran in an earlier boot, and tell the user."""
    logs.to_output()
    os.environ.setdefault("SHELL", login.shell())
    login.adopt(login.interactive_environment())
    for record in WorkstationJournal.hosted_here():
        if record.stage is Stage.ACCEPTED and record.night.boot not in ("", machine.boot()):
            hosted = HostedHandoff(WorkstationJournal.open(), record.id)
            try:
                how = _reopen(hosted)
            except Exception as error:
                _log.exception("%s could not be reopened", record.id)
                how = f"The session could not be reopened: {explain(error, 'the workstation').message}"
            text = f"The workstation restarted. {how}"
            hosted.note(text)
            notify(hosted, "restarted", text)


def _reopen(hosted: HostedHandoff) -> str:
    """Reopen one session, with a prompt if it was at work. Return what the user is told."""
    night = hosted.record().night
    if night.working:
        outbox.continue_turn(hosted, _PROMPT)
    control.reopen(hosted)
    return "The session goes on." if night.working else "The session is open again."
