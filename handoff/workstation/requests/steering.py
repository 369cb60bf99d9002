"""Requests that give the session a prompt, or answer its question."""

from __future__ import annotations

import time
from dataclasses import replace

from handoff.adapters.base.agent import STARTING
from handoff.core import messages
from handoff.core.conversation import Delivery, Prompt, Question
from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.system import retry
from handoff.workstation.pane import outbox
from handoff.workstation.requests import control
from handoff.workstation.session import activity
from handoff.workstation.session.hosted import HostedHandoff

_REPLY_SECONDS, _ANSWER_SECONDS = 2, 10


def send(hosted: HostedHandoff, request: messages.Send) -> Prompt:
    hosted.journal.require_claim(hosted.id, request.claim)
    if not any(prompt.id == request.prompt.id for prompt in hosted.record().outbox):
        _require_pane(hosted)
        with hosted.journal.edit(hosted.id) as record:
            if not any(prompt.id == request.prompt.id for prompt in record.outbox):
                record.outbox.append(request.prompt)
    deadline = time.monotonic() + _REPLY_SECONDS
    while not _is_settled(prompt := _standing(hosted, request.prompt.id)) and time.monotonic() < deadline:
        hosted.journal.wait(0.25)
    if not _is_settled(prompt):
        hosted.require_running_here()
        if not hosted.launcher_runs():
            message = "The agent ended before it took the prompt, which stays in its queue."
            raise Failure("agent_exited", message, f"`handoff open {hosted.id}` shows why.")
    return replace(prompt, text="")


def _require_pane(hosted: HostedHandoff) -> None:
    hosted.require_running_here()
    # The launcher outlives its agent by a moment.
    retry.until(lambda: not hosted.launcher_runs() or hosted.agent_runs() or hosted.state().live, 3, 0.1)
    if control.reopen(hosted):
        message = "The session was resumed by hand on the workstation, in a terminal that handoff does not type in."
        raise Failure("session_open", message, f"Go on there: `handoff open {hosted.id}`.")


def _standing(hosted: HostedHandoff, id: str) -> Prompt:
    """The launcher says only of the next one what it waits for."""
    prompts = hosted.record().outbox
    prompt = next(each for each in prompts if each.id == id)
    if prompt.delivery is Delivery.QUEUED and not prompt.interrupts:
        earlier = outbox.pending(prompts[: prompts.index(prompt)])
        prompt.behind = outbox.EARLIER if earlier else prompt.behind
    return replace(prompt, behind="") if prompt.behind == STARTING else prompt


def _is_settled(prompt: Prompt) -> bool:
    return prompt.delivery in (Delivery.ARRIVED, Delivery.LOST) or bool(prompt.behind)


def answer(hosted: HostedHandoff, request: messages.AnswerQuestion) -> None:
    def still_open() -> Question | None:
        question = activity.of(hosted, hosted.state()).question
        return question if question and question.id == request.question else None

    hosted.journal.require_claim(hosted.id, request.claim)
    with hosted.lock("answer"):
        repeated = request.token in hosted.record().answers
        if not (question := still_open()):
            if repeated:
                return
            message = f"Question {one_line(request.question, 20)} is not open, so nothing was answered."
            raise Failure("question_gone", message, f"`handoff status {hosted.id}` shows what the session asks now.")
        hosted.require_running_here()
        if not repeated:
            with hosted.journal.edit(hosted.id) as record:
                record.answers.append(request.token)
            hosted.note(f"You said {'yes' if request.yes else 'no'} to {one_line(question.text, 200)}")
        for session in hosted.sessions():
            hosted.agent.sessions.answer(session, question, request.yes, hosted.pane)
        if not retry.until(lambda: not still_open(), _ANSWER_SECONDS, 0.1):
            message = f"{hosted.agent.label} has not taken the answer."
            raise Failure("agent_failed", message, f"Answer in its pane: `handoff open {hosted.id}`.")
