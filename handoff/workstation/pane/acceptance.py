"""Waiting for the model's first answer. Only the history can make a handoff safe; all else here can only fail it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from handoff.adapters.base.agent import Runner
from handoff.core.errors import CLOSED_THERE, Failure
from handoff.core.phases import Stage
from handoff.core.text import duration
from handoff.system import processes, sockets
from handoff.workstation.pane import diagnosis
from handoff.workstation.session.hosted import HostedHandoff

# The longest wait, even for a model that keeps giving signs of life, unless `accept_seconds` is longer.
CAP_SECONDS = 1800
_DIAGNOSE_SECONDS = 0.5


class Acceptance:
    """The wait for an answer to the prompt that was given where the history had this `mark`."""

    def __init__(self, hosted: HostedHandoff, runner: Runner, mark: int) -> None:
        self._hosted = hosted
        self._runner = runner
        self._mark = mark
        self._clock = hosted.clock
        self._agent = hosted.agent
        self._session = hosted.spec().session
        self._started = hosted.clock.monotonic()
        # When there last was a sign of life, and all such signs as they then stood.
        self._heard = self._started
        self._counters: set[object] = {mark}

    def wait(self, require_running: Callable[[], None]) -> None:
        """Return once the model has finished an answer, or raise why it will not."""
        clock = self._clock
        next_diagnosis = self._started + self._runner.start_seconds
        while True:
            answer = self._agent.history.answer(self._session, self._mark)
            require_running()
            if answer.error:
                raise diagnosis.model_failure(answer.error, answer.cause)
            if answer.finished:
                self._hosted.journal.show_step(self._hosted.id, "")
                return
            if clock.monotonic() > next_diagnosis:
                self._diagnose(answer.retrying)
                next_diagnosis = clock.monotonic() + _DIAGNOSE_SECONDS
            clock.sleep(0.015 if clock.monotonic() < self._started + 10 else 0.1)

    def _diagnose(self, retrying: str) -> None:
        """Show what the agent is doing, and raise if it will not answer. `retrying` is the error of its last try."""
        hosted = self._hosted
        record = hosted.record()
        if record.stage is Stage.CLOSED:
            raise Failure.of(CLOSED_THERE)
        screen = hosted.pane.screen()
        state = self._agent.sessions.state(self._session)
        if not state.live:
            self._runner.dismiss()
        if not retrying:
            trouble = re.search(self._runner.trouble, diagnosis.after_prompt(screen, record.arrival.prompt))
            retrying = trouble[0] if trouble else ""
        # A busy server may well answer the next try. A wrong key, a limit or a dead address will not.
        if retrying and not diagnosis.is_busy_server(retrying):
            raise diagnosis.model_failure(retrying)
        is_compacting = self._runner.is_compacting("\n".join(screen.rstrip().splitlines()[-15:]))
        if self._has_advanced() or retrying or is_compacting:
            self._heard = self._clock.monotonic()
        may_ask = not state.pid or record.pane.dialog
        dialog = diagnosis.dialog(screen, self._runner.dialogs) if may_ask else ""
        waited = self._clock.monotonic() - self._started
        silent = self._clock.monotonic() - self._heard
        step = f"{_doing(bool(retrying), is_compacting, silent)} ({duration(waited)} since the prompt)"
        hosted.journal.show_step(hosted.id, step if waited > 3 else "", dialog)
        self._require_hope(waited, silent, dialog)

    def _require_hope(self, waited: float, silent: float, dialog: str) -> None:
        seconds = self._hosted.spec().accept_seconds
        if silent > seconds:
            message = f"The model was silent for {seconds:g} s on the workstation."
        elif waited > max(CAP_SECONDS, seconds):
            message = f"The model finished no answer in {duration(waited)} on the workstation."
        else:
            return
        if dialog:
            message = f"The agent waited {duration(waited)} on the workstation for your answer to this: {dialog}"
            hint = "Run `handoff start` again, and answer it with `handoff open` while that waits."
            raise Failure("no_answer", message, hint)
        hint = f"Check that `{self._agent.program.word}` works there, or raise `accept_seconds`."
        raise Failure("no_answer", message, hint)

    def _has_advanced(self) -> bool:
        """Return whether bytes have come from the network, the history has grown, or the bridge has seen an event."""
        pids = [process.pid for process in processes.descendants([os.getpid()])]
        counters = {
            *sockets.received(pids).items(),
            self._agent.history.mark(self._session),
            self._agent.sessions.heard(self._session),
        }
        has_advanced = not counters <= self._counters
        self._counters = counters
        return has_advanced


def _doing(is_retrying: bool, is_compacting: bool, silent: float) -> str:
    if is_retrying:
        return "the agent is trying again"
    if is_compacting:
        return "the agent is compacting"
    return "the model is answering" if silent < 3 else f"the model has been silent for {duration(silent)}"
