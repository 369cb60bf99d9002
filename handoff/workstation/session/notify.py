"""The user's `notify` command."""

from __future__ import annotations

import os

from handoff.core.conversation import Question
from handoff.core.text import as_lines, one_line
from handoff.system import processes
from handoff.workstation.session.hosted import HostedHandoff

# A variable's length is limited.
_LONGEST_QUESTION = 20_000


def notify(hosted: HostedHandoff, event: str, text: str, question: Question | None = None) -> None:
    """The words go in variables, so that they stay text."""
    spec = hosted.spec()
    if spec.notify:
        words = {"EVENT": event, "ID": spec.id, "AGENT": spec.agent, "TITLE": spec.title, "MESSAGE": text}
        variables = {f"HANDOFF_{name}": one_line(value, 500) for name, value in words.items()}
        variables["HANDOFF_QUESTION"] = question.id if question else ""
        if question:
            more = "\n… `handoff status` shows the rest." * (len(question.text) > _LONGEST_QUESTION)
            variables["HANDOFF_MESSAGE"] = as_lines(question.text[:_LONGEST_QUESTION]) + more
        processes.detach(["/bin/sh", "-c", spec.notify], os.environ | variables, hosted.folder / "notify.log")
