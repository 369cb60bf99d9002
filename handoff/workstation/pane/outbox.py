"""Giving the session the prompts in its outbox: in turn, between turns, and each at most once."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import replace

from handoff.adapters.base.agent import STARTING, Runner
from handoff.core.conversation import Delivery, LogKind, Prompt
from handoff.core.errors import Failure, Notice
from handoff.core.session import Activity, Profile, SessionState
from handoff.core.text import one_line
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

# What a prompt may be queued behind.
TURN = "the running turn"
QUESTION = "an open question"
EARLIER = "an earlier prompt"
# From when the agent has been given a prompt, and runs no turn, until the prompt counts as lost.
_ARRIVAL_SECONDS = 30
# Some agents take a second Escape for another command.
_INTERRUPT_SECONDS = 3
_MOST_INTERRUPTS = 20
# An agent holds its session before it has drawn its input box, which then looks like a dialog in the way.
_DRAWING_SECONDS = 5


def continue_turn(hosted: HostedHandoff, text: str) -> None:
    """Queue a prompt of handoff's own that has a turn go on, ahead of those that wait for that turn's end."""
    if all(prompt.text != text for prompt in hosted.record().night.waiting_prompts):
        session = hosted.current()
        mark = hosted.agent.history.mark(session)
        prompt = Prompt(os.urandom(8).hex(), text, session=session, mark=mark, is_own=True)
        hosted.journal.queue_prompt(hosted.id, prompt, first=True)


def has_arrived(hosted: HostedHandoff, prompt: Prompt) -> bool:
    """Return whether a prompt is in the history, even if the agent has changed it."""
    return any(_has_words_of(said, prompt.text) for said in _prompts_since(hosted, prompt))


def _prompts_since(hosted: HostedHandoff, prompt: Prompt) -> list[str]:
    """List the prompts that the history has gained since this one was given."""
    entries = (entry for record in hosted.agent.history.log(prompt.session, prompt.mark) for entry in record.entries)
    said = [entry.text for entry in entries if entry.kind is LogKind.PROMPT]
    if prompt.text.startswith("<"):
        # The log passes over what looks like the agent's own additions.
        said += hosted.agent.history.texts(prompt.session, "<", prompt.mark)
    return said


def _has_words_of(said: str, text: str) -> bool:
    """Return whether a prompt in the history stems from this text. Only letters and digits count."""
    return re.sub(r"\W", "", text) in re.sub(r"\W", "", said)


def _has_lines_of(said: str, text: str) -> bool:
    """Return whether a prompt in the history has this text's lines, each as a line of its own.

    Agents expand tabs and take invisible characters out, and a backslash may keep the text from being a command.
    """

    def visible(lines: str) -> str:
        return re.sub(r"[^\w!-~\n]", "", lines).strip()

    return any(f"\n{start}{visible(text)}\n" in f"\n{visible(said)}\n" for start in ("", "\\"))


class Outbox:
    """Delivers one session's prompts. That a prompt is given is recorded first, so it is never given twice."""

    def __init__(self, hosted: HostedHandoff, runner: Runner, profile: Profile) -> None:
        self._hosted = hosted
        self._clock = hosted.clock
        self._runner = runner
        self._profile = profile
        # When a turn was last interrupted.
        self._interrupted = 0.0
        # How often that was tried for each prompt.
        self._interrupts: Counter[str] = Counter()
        # When a turn last ran.
        self._busy = 0.0
        # When a prompt last arrived in the history.
        self._arrived = 0.0
        # When the agent came up, or zero while it does not run.
        self._came_up = 0.0

    def deliver(self, state: SessionState) -> bool:
        """Take the next step with the waiting prompts. Return whether there are any."""
        prompts = self._still_wanted()
        busy = state.busy
        if busy:
            self._busy = self._clock.time()
        if not state.live:
            self._came_up = 0.0
        elif not self._came_up:
            self._came_up = self._clock.time()
        if not prompts:
            return False
        if given := [prompt for prompt in prompts if prompt.delivery is Delivery.GIVEN]:
            self._follow(given[0])
        prompt = next((each for each in prompts if each.interrupts), prompts[0])
        if busy and prompt.interrupts and prompt.delivery is Delivery.QUEUED:
            self._interrupt(prompt)
        elif busy and prompt.delivery is Delivery.QUEUED:
            self._save(replace(prompt, behind=QUESTION if state.activity is Activity.WAITING_INPUT else TURN))
        # A turn may show as running only a moment after its prompt is in the history.
        elif not busy and not given and self._clock.time() > self._arrived + 1:
            self._give(prompt, state)
        return True

    def _still_wanted(self) -> list[Prompt]:
        """List the waiting prompts. One of handoff's own is dropped once the user has taken the session elsewhere."""
        hosted = self._hosted
        prompts = hosted.record().night.waiting_prompts
        for own in [each for each in prompts if each.is_own and each.delivery is Delivery.QUEUED]:
            if any(each.interrupts for each in prompts) or hosted.agent.history.typed(own.session, own.mark):
                hosted.journal.drop_prompt(hosted.id, own.id)
                prompts.remove(own)
        return prompts

    def is_free(self, state: SessionState) -> bool:
        """Return whether the agent could take a prompt now."""
        try:
            return not self._runner.obstacle(self._hosted.current(), state)
        except Failure:
            return False

    def _interrupt(self, prompt: Prompt) -> None:
        """Try to end the turn for a prompt, and give that up if the agent keeps working."""
        if self._clock.time() <= self._interrupted + _INTERRUPT_SECONDS:
            return
        self._interrupted = self._clock.time()
        self._interrupts[prompt.id] += 1
        if self._interrupts[prompt.id] > _MOST_INTERRUPTS:
            message = "The agent did not stop its turn, so it was not given the prompt."
            self._give_up(
                prompt, Notice("prompt_dropped", message, f"Stop it there: `handoff open {self._hosted.id}`.")
            )
            return
        try:
            self._runner.interrupt(self._hosted.current())
        except Failure as failure:
            self._give_up(prompt, failure.notice)

    def _give(self, prompt: Prompt, state: SessionState) -> None:
        """Give a prompt, or record what keeps the agent from taking it."""
        session = self._hosted.current()
        is_drawing = self._clock.time() < self._came_up + _DRAWING_SECONDS
        try:
            behind = self._runner.obstacle(session, state)
        except Failure as failure:
            if not is_drawing:
                self._give_up(prompt, failure.notice)
            return
        if behind:
            self._save(replace(prompt, behind=STARTING if is_drawing else behind))
            return
        mark = self._hosted.agent.history.mark(session)
        prompt = replace(
            prompt, delivery=Delivery.GIVEN, behind="", session=session, given=self._clock.time(), mark=mark
        )
        self._save(prompt)
        try:
            self._runner.send(session, self._profile, prompt.text)
        except Failure as failure:
            # After any other failure, such as a reply that did not come, the agent may have it all the same.
            if failure.notice.code == "prompt_dropped":
                self._give_up(prompt, failure.notice)
            else:
                self._save(replace(prompt, error=failure.notice))

    def _follow(self, prompt: Prompt) -> None:
        """Look for a given prompt in the history, and give it up if it does not come as it was written."""
        alike = [said for said in _prompts_since(self._hosted, prompt) if _has_words_of(said, prompt.text)]
        if alike:
            self._arrived = self._clock.time()
        if any(_has_lines_of(said, prompt.text) for said in alike):
            self._save(replace(prompt, delivery=Delivery.ARRIVED, text="", error=None))
        elif alike:
            message = f"The agent took the prompt, but not as it was written. It has: {one_line(alike[0], 200)}"
            hint = f"`handoff log {self._hosted.id}` shows it whole, and `handoff send --now` can correct it."
            self._give_up(prompt, Notice("prompt_changed", message, hint))
        elif self._clock.time() > max(prompt.given + len(prompt.text) / 1000, self._busy) + _ARRIVAL_SECONDS:
            self._give_up(prompt, prompt.error)

    def _give_up(self, prompt: Prompt, error: Notice | None) -> None:
        """Record a prompt as lost, and tell the user, whose `send` may have ended long ago."""
        self._save(replace(prompt, delivery=Delivery.LOST, behind="", error=error))
        what = f"{error.message} The prompt was" if error else "This prompt did not reach the history"
        text = f"{what}: {prompt.text}"
        self._hosted.note(text)
        notify(self._hosted, "failed", text)

    def _save(self, prompt: Prompt) -> None:
        self._hosted.journal.update_prompt(self._hosted.id, prompt)
