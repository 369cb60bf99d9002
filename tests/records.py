"""Journals and workers' contexts in a given state, without the way that leads there."""

import uuid

from handoff.core.conversation import Prompt
from handoff.core.groups import Group
from handoff.core.records import HandoffSpec
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.handoffs.step_context import StepContext


def bare_spec(id="k3f9x2", **fields):
    return HandoffSpec(id, 1, "pi", "s", "", Group("", ""), [], "", **fields)


def editing(journal, id):
    """Give a record to change at will, which no code outside a journal may."""
    return journal._edit(id)


def context_of(journal, id):
    return StepContext(journal, id, Reporter(id))


class FakeClock:
    """Time passes only when a test says so, and five seconds in every sleep."""

    def __init__(self, now=0):
        self.now = now

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, _):
        self.now += 5


def queue(hosted, text, interrupts=False):
    """Queue a prompt, as `send` does."""
    hosted.journal.queue_prompt(hosted.id, Prompt(uuid.uuid4().hex, text, interrupts))
