"""Waiting for the model's first answer. Only the history can make a handoff safe; all else here can only fail it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable

from handoff.adapters.base.agent import Runner
from handoff.core.errors import CLOSED_THERE, Failure
from handoff.core.states import Stage
from handoff.core.text import duration
from handoff.mux import registry as multiplexers
from handoff.system import processes, sockets
from handoff.workstation.pane import diagnosis
from handoff.workstation.session.hosted import HostedHandoff

# However lively a model is, the user cannot wait for ever.
CAP_SECONDS = 1800


class Acceptance:
    def __init__(self, hosted: HostedHandoff, runner: Runner, mark: int) -> None:
        self._runner = runner
        self._hosted, self._agent, self._mark = hosted, hosted.agent, mark
        self._session, self._multiplexer = hosted.spec().session, multiplexers.named(hosted.record().multiplexer)
        self._started = self._heard = time.monotonic()
        self._signs: set[object] = {mark}

    def wait(self, require_running: Callable[[], None]) -> None:
        due = self._started + self._runner.start_seconds
        while True:
            answer = self._agent.history.answer(self._session, self._mark)
            require_running()
            if answer.error:
                raise diagnosis.model_failure(answer.error)
            if answer.finished:
                self._show("", "")
                return
            if time.monotonic() > due:
                self._look(answer.retrying)
                due = time.monotonic() + 0.5
            time.sleep(0.015 if time.monotonic() < self._started + 10 else 0.1)

    def _look(self, retrying: str) -> None:
        agent, record, screen = self._agent, self._hosted.record(), self._multiplexer.screen(self._hosted.id)
        if record.stage is Stage.CLOSED:
            raise Failure.of(CLOSED_THERE)
        if not agent.sessions.state(self._session).live:
            self._runner.dismiss()
        trouble = re.search(self._runner.trouble, diagnosis.after_prompt(screen, record.prompt))
        if retrying := retrying or (trouble[0] if trouble else ""):
            # A busy server may well answer the next try. A wrong key, a limit or a dead address will not.
            if not diagnosis.is_passing(retrying):
                raise diagnosis.model_failure(retrying)
            self._heard = time.monotonic()
        compacting = self._runner.is_compacting("\n".join(screen.rstrip().splitlines()[-15:]))
        if self._has_new_signs() or compacting:
            self._heard = time.monotonic()
        dialog = (
            diagnosis.dialog(screen, self._runner.dialogs)
            if not agent.sessions.state(self._session).pid or record.dialog
            else ""
        )
        waited, silent = (time.monotonic() - since for since in (self._started, self._heard))
        doing = "the model is answering" if silent < 3 else f"the model has been silent for {duration(silent)}"
        doing = "the agent is trying again" if retrying else "the agent is compacting" if compacting else doing
        self._show(dialog, f"{doing} ({duration(waited)} since the prompt)" if waited > 3 else "")
        seconds = self._hosted.spec().deadline
        if silent > seconds or waited > max(CAP_SECONDS, seconds):
            how = f"was silent for {seconds:g} s" if silent > seconds else f"finished no answer in {duration(waited)}"
            message = f"The model {how} on the workstation.{dialog and f' The agent was asking: {dialog}'}"
            raise Failure(
                "no_answer", message, f"Check that `{agent.program.word}` works there, or raise `accept_seconds`."
            )

    def _has_new_signs(self) -> bool:
        """Bytes from the network, a longer history, or an event at the bridge."""
        pids = [process.pid for process in processes.descendants([os.getpid()])]
        signs = {
            *sockets.received(pids).items(),
            self._agent.history.mark(self._session),
            self._agent.sessions.heard(self._session),
        }
        new, self._signs = signs - self._signs, signs
        return bool(new)

    def _show(self, dialog: str, step: str) -> None:
        with self._hosted.journal.edit(self._hosted.id) as record:
            record.dialog, record.step = dialog, step
