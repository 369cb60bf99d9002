"""What the service does after a reboot: reopen the sessions, and go on with those that were at work."""

from __future__ import annotations

import os
import traceback

from handoff.core.errors import explain
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.states import Stage
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import login, machine
from handoff.workstation.pane import outbox
from handoff.workstation.requests import control
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

_PROMPT = f"The machine restarted, which ended every process that you had started. {DEFAULT_PROMPT}"


def main() -> None:
    os.environ.setdefault("SHELL", login.shell())
    login.adopt(login.interactive_environment())
    for record in WorkstationJournal.hosted_here():
        if record.stage is Stage.ACCEPTED and record.boot not in ("", machine.boot()):
            hosted = HostedHandoff(WorkstationJournal.open(), record.id)
            try:
                how = _reopen(hosted)
            except Exception as error:
                traceback.print_exc()
                how = f"The session could not be reopened: {explain(error, 'the workstation').message}"
            hosted.note(text := f"The workstation restarted. {how}")
            notify(hosted, "restarted", text)


def _reopen(hosted: HostedHandoff) -> str:
    record = hosted.record()
    if record.working and not any(prompt.text == _PROMPT for prompt in outbox.pending(record.outbox)):
        outbox.add(hosted, _PROMPT, first=True)
    control.reopen(hosted)
    return "The session goes on." if record.working else "The session is open again."
