"""`handoff answer`: answer a session's permission question, for this once."""

import os
from dataclasses import dataclass
from typing import Annotated

import typer
from typer import Option

from handoff.cli.render import conversation, lines, terminal
from handoff.cli.render.terminal import say
from handoff.cli.support import completion, target
from handoff.cli.support.options import (
    Json,
    after_id,
    split_id,
)
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.sessions import caller

EXAMPLES = ["answer yes", "answer k3f9x2 no --question 4be07c"]


@dataclass
class Options:
    words: Annotated[list[str], after_id("yes|no", "The answer.", completion.answers)]
    question: Annotated[
        str | None, Option(metavar="QID", help="The question's id. Without it, a terminal shows the question first.")
    ] = None
    as_json: Json = False


def run(options: Options) -> int:
    """Answer the question that the user has named by its id, or has just been shown."""
    id, word = split_id(options.words, "yes or no")
    if word.lower() not in ("yes", "no", "y", "n"):
        raise typer.BadParameter("the answer is yes or no")
    is_yes = word.lower().startswith("y")
    answer = "yes" if is_yes else "no"
    caller.require_user("answer a session's question")
    if options.question is None and (options.as_json or not terminal.is_interactive()):
        message = "With no terminal to confirm in, the answer must name its question."
        raise Failure("no_terminal", message, "Add --question with the id that `handoff status` shows.")
    with target.reach(id) as (handoff, endpoint):
        question = _confirm(endpoint, handoff.id, answer) if options.question is None else options.question
        if question is None:
            say(["Nothing was answered."])
            return 1
        token = os.urandom(8).hex()
        endpoint.call(messages.AnswerQuestion(handoff.id, question, is_yes, token, handoff.takeover.claim))
    if options.as_json:
        lines.emit({"id": handoff.id, "question": question, "answer": answer})
    else:
        say(["Answered yes, for this once." if is_yes else "Answered no."])
    return 0


def _confirm(endpoint: messages.Endpoint, id: str, answer: str) -> str | None:
    """Show the open question, and return its id if the user stands by the answer."""
    question = endpoint.call(messages.Observe([id]))[id].question
    if question is None:
        hint = f"If it asks for something else, answer in its pane: `handoff open {id}`."
        raise Failure("question_gone", "The session is asking for no permission.", hint)
    say(conversation.block(question.text, 2))
    return question.id if terminal.confirm(f"Answer {answer}?") else None
