"""`handoff send` and `handoff answer`."""

from __future__ import annotations

import os
import sys
import time

from handoff.cli.commands import target
from handoff.cli.render import conversation, lines, terminal
from handoff.core import messages
from handoff.core.conversation import Delivery, Prompt, Question
from handoff.core.errors import Failure, LinkLost
from handoff.core.records import MAX_PROMPT_BYTES, require_prompt
from handoff.core.text import as_lines
from handoff.laptop.sessions import caller

# An agent that is reopened may take this long to start.
_PATIENCE_SECONDS = 180


def send(id: str | None, text: str, now: bool, as_json: bool) -> None:
    caller.require_user("give a session a prompt")
    if id is None and len(text) > 2 and target.starts_an_id(text):
        raise Failure(
            "bad_prompt", f"{text} is a handoff's id, and no prompt follows it.", "Add the text, or - for stdin."
        )
    if id is not None and not target.starts_an_id(id) and text != "-" and len(text.split()) == 1:
        message = f"{id!r} is no id of a session that is away, and may be the prompt's first word."
        raise Failure("bad_prompt", message, "Put the prompt in quotes, or give the id.")
    if text == "-":
        text = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1).decode("utf-8-sig", errors="replace")
    require_prompt(text)
    # A control character would be a key to an agent that is typed into.
    prompt = Prompt(os.urandom(8).hex(), as_lines("\n".join(text.strip().splitlines())), interrupts=now)
    with target.reach(id) as (handoff, endpoint):
        request, deadline = messages.Send(handoff.id, prompt, handoff.claim), time.monotonic() + _PATIENCE_SECONDS
        while prompt.delivery in (Delivery.QUEUED, Delivery.GIVEN) and not prompt.behind:
            try:
                prompt = endpoint.call(request)
            except LinkLost as lost:
                hint = f"{lost.notice.hint} Before you send it again, see `handoff log {handoff.id}`."
                raise Failure(lost.notice.code, lost.notice.message, hint) from None
            prompt.behind = prompt.behind or "an agent that has not taken it yet" * (time.monotonic() > deadline)
    if prompt.delivery is Delivery.LOST:
        message = "The agent was given the prompt, but it is not in the history. A hook may have blocked it."
        raise Failure("prompt_dropped", message, f"`handoff open {handoff.id}` shows why.")
    behind = "" if prompt.delivery is Delivery.ARRIVED else prompt.behind
    if as_json:
        lines.emit({"id": handoff.id, "prompt": "queued" if behind else "sent", "behind": behind})
    else:
        said = f"Queued behind {behind}." if behind else f"Sent. `handoff log {handoff.id} --follow` shows the answer."
        terminal.say(terminal.paragraph(said, indent=0))


def answer(id: str | None, yes: bool, question: str | None, as_json: bool) -> int:
    caller.require_user("answer a session's question")
    word = "yes" if yes else "no"
    if question is None and (as_json or not (sys.stdin.isatty() and sys.stdout.isatty())):
        message = "With no terminal to confirm in, the answer must name its question."
        raise Failure("no_terminal", message, "Add --question with the id that `handoff status` shows.")
    with target.reach(id) as (handoff, endpoint):
        if question is None:
            asked = endpoint.call(messages.Observe([handoff.id]))[handoff.id].question
            if not (question := _confirmed(handoff.id, asked, word)):
                terminal.say(["Nothing was answered."])
                return 1
        endpoint.call(messages.AnswerQuestion(handoff.id, question, yes, os.urandom(8).hex(), handoff.claim))
    if as_json:
        lines.emit({"id": handoff.id, "question": question, "answer": word})
    else:
        terminal.say(["Answered yes, for this once." if yes else "Answered no."])
    return 0


def _confirmed(id: str, asked: Question | None, word: str) -> str | None:
    if asked is None:
        hint = f"If it asks for something else, answer in its pane: `handoff open {id}`."
        raise Failure("question_gone", "The session is asking for no permission.", hint)
    terminal.say(conversation.block(asked.text, 2))
    return asked.id if terminal.confirm(f"Answer {word}?") else None
