"""Running the user's `notify` command, to tell them that a session has finished or needs them."""

from __future__ import annotations

import os

from handoff.core.conversation import Question
from handoff.core.text import as_lines, one_line
from handoff.system import processes
from handoff.workstation.session.hosted import HostedHandoff

# A variable's length is limited.
_LONGEST_QUESTION = 20_000


def notify(hosted: HostedHandoff, event: str, text: str, question: Question | None = None) -> None:
    """Start the command, if there is one, and do not wait for it. The words go in variables, so they stay text."""
    spec = hosted.spec()
    if spec.notify:
        words = {"EVENT": event, "ID": spec.id, "AGENT": spec.agent, "TITLE": spec.title, "MESSAGE": text}
        variables = {f"HANDOFF_{name}": one_line(value, 500) for name, value in words.items()}
        variables["HANDOFF_QUESTION"] = question.id if question else ""
        if question:
            variables["HANDOFF_MESSAGE"] = as_lines(question.text[:_LONGEST_QUESTION])
            if len(question.text) > _LONGEST_QUESTION:
                variables["HANDOFF_MESSAGE"] += "\n… `handoff status` shows the rest."
        processes.detach(["/bin/sh", "-c", spec.notify], os.environ | variables, hosted.folder / "notify.log")
