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

_REPLY_SECONDS = 2
_ANSWER_SECONDS = 10


def send(hosted: HostedHandoff, request: messages.Send) -> Prompt:
    """Queue a prompt unless it is queued already, wait a moment for it to arrive, and return how it stands."""
    hosted.journal.require_claim(hosted.id, request.claim)
    if all(prompt.id != request.prompt.id for prompt in hosted.record().night.outbox):
        _require_pane(hosted)
        hosted.journal.queue_prompt(hosted.id, request.prompt)
    end = time.monotonic() + _REPLY_SECONDS
    while not _is_settled(prompt := _standing(hosted, request.prompt.id)) and time.monotonic() < end:
        hosted.journal.wait(0.25)
    if not _is_settled(prompt):
        hosted.require_running_here()
        if not hosted.launcher_runs():
            message = "The agent ended before it took the prompt, which stays in its queue."
            raise Failure("agent_exited", message, f"`handoff open {hosted.id}` shows why.")
    return replace(prompt, text="")


def _require_pane(hosted: HostedHandoff) -> None:
    """See that a launcher runs to deliver a prompt, and reopen the session if need be."""
    hosted.require_running_here()
    # The launcher outlives its agent by a moment.
    retry.until(lambda: not hosted.launcher_runs() or hosted.agent_runs() or hosted.state().live, 3, 0.1)
    if control.reopen(hosted):
        message = "The session was resumed by hand on the workstation, in a terminal that handoff does not type in."
        raise Failure("session_open", message, f"Go on there: `handoff open {hosted.id}`.")


def _standing(hosted: HostedHandoff, id: str) -> Prompt:
    """Return a prompt of the outbox, with what it is queued behind."""
    night = hosted.record().night
    prompt = next(each for each in night.outbox if each.id == id)
    # The launcher says only of the next one what it waits for.
    if prompt.delivery is Delivery.QUEUED and not prompt.interrupts and night.waiting_prompts[0].id != id:
        prompt.behind = outbox.EARLIER
    return replace(prompt, behind="") if prompt.behind == STARTING else prompt


def _is_settled(prompt: Prompt) -> bool:
    """Return whether the user can be told what has become of a prompt."""
    return prompt.delivery in (Delivery.ARRIVED, Delivery.LOST) or bool(prompt.behind)


def answer(hosted: HostedHandoff, request: messages.AnswerQuestion) -> None:
    """Answer the agent's question if it is still the open one, and wait until the agent has taken that."""

    def still_open() -> Question | None:
        question = activity.condition(hosted, hosted.state()).question
        return question if question and question.id == request.question else None

    hosted.journal.require_claim(hosted.id, request.claim)
    with hosted.lock("answer"):
        repeated = request.token in hosted.record().night.answers
        if not (question := still_open()):
            if repeated:
                return
            message = f"Question {one_line(request.question, 20)} is not open, so nothing was answered."
            raise Failure("question_gone", message, f"`handoff status {hosted.id}` shows what the session asks now.")
        hosted.require_running_here()
        if not repeated:
            hosted.journal.record_answer(hosted.id, request.token)
            hosted.note(f"You said {'yes' if request.yes else 'no'} to {one_line(question.text, 200)}")
        for session in hosted.sessions():
            hosted.agent.sessions.answer(session, question, request.yes, hosted.pane)
        if not retry.until(lambda: not still_open(), _ANSWER_SECONDS, 0.1):
            message = f"{hosted.agent.label} has not taken the answer."
            raise Failure("agent_failed", message, f"Answer in its pane: `handoff open {hosted.id}`.")
