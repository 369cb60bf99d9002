"""Putting the questions of a repo's first handoff to a person at a terminal."""

from __future__ import annotations

import os
import sys

from typer import BadParameter

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Failure
from handoff.laptop.outbound.first_questions import Questions, Unanswered
from handoff.sessions import caller


def questions(again: bool, is_scripted: bool) -> Questions | None:
    """Return what asks the user, or None if nobody may be asked. With `again`, that is an error.

    `is_scripted` says that an option such as --json rules questions out.
    """
    if again and is_scripted:
        raise BadParameter("--ask-again asks questions, so it goes with neither --json nor --detach")
    can_ask = not is_scripted and terminal.is_interactive() and is_in_foreground()
    if again:
        caller.require_user("answer a first handoff's questions")
        if not can_ask:
            raise Failure("no_terminal", "--ask-again needs a terminal to ask in.", "Run it in one, in the foreground.")
    return Questions(_Asker(), again) if can_ask else None


def is_in_foreground() -> bool:
    """Return whether this command may read its terminal. A shell's background job would be stopped for that."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        # It is not this process's controlling terminal, so no shell shares it out.
        return True


def say_if_unasked(asking: Questions | None) -> None:
    """Tell a user who wanted to be asked again that there was no question."""
    if asking and asking.again and not asking.count:
        how = "If the session has left already, add `--dry-run` to change your answers for the next time."
        say(paragraph(f"Nothing was asked. {how}", indent=0))


class _Asker:
    """Asks for a yes or a no. Before the first question, it says that the answers are kept."""

    def __init__(self) -> None:
        self._has_begun = False

    def __call__(self, question: str, default: bool) -> bool:
        if not self._has_begun:
            self._has_begun = True
            say(paragraph("Your answers are kept for this repo. `--ask-again` changes them.", indent=0))
        while True:
            *above, last = paragraph(f"{question} {'[Y/n]' if default else '[y/N]'}")
            say(above)
            print(last.plain, end=" ", flush=True)
            typed = sys.stdin.readline()
            if not typed:
                print()
                raise Unanswered
            meanings = {"": default, "y": True, "yes": True, "n": False, "no": False}
            if (answer := meanings.get(typed.strip().lower())) is not None:
                return answer
