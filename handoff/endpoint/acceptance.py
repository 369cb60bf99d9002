"""Waiting for the model's first answer. Only the history can make a handoff safe; all else here can only fail it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable

from handoff.core.errors import CLOSED_THERE, Failure
from handoff.core.states import Stage
from handoff.core.text import duration
from handoff.endpoint import symptoms
from handoff.endpoint.stay import Stay
from handoff.mux import registry as multiplexers
from handoff.system import processes, sockets

# However lively a model is, the user cannot wait for ever.
CAP_SECONDS = 1800


class Acceptance:
    def __init__(self, stay: Stay, mark: int) -> None:
        self._stay, self._agent, self._mark = stay, stay.agent, mark
        self._session, self._multiplexer = stay.visit().session, multiplexers.named(stay.guest().multiplexer)
        self._started = self._heard = time.monotonic()
        self._signs: set[object] = {mark}

    def wait(self, require_running: Callable[[], None]) -> None:
        looked = self._started
        while True:
            news = self._agent.news(self._session, self._mark)
            require_running()
            if news.error:
                raise symptoms.model_failure(news.error)
            if news.finished:
                self._show("", "")
                return
            if time.monotonic() > looked + 0.5:
                self._look(news.retrying)
                looked = time.monotonic()
            time.sleep(0.015 if time.monotonic() < self._started + 10 else 0.1)

    def _look(self, retrying: str) -> None:
        agent, guest, screen = self._agent, self._stay.guest(), self._multiplexer.screen(self._stay.id)
        if guest.stage is Stage.CLOSED:
            raise Failure.of(CLOSED_THERE)
        trouble = re.search(agent.trouble, symptoms.after_prompt(screen, guest.prompt))
        if retrying := retrying or (trouble[0] if trouble else ""):
            # A busy server may well answer the next try. A wrong key, a limit or a dead address will not.
            if not symptoms.is_passing(retrying):
                raise symptoms.model_failure(retrying)
            self._heard = time.monotonic()
        compacting = agent.is_compacting(self._session, "\n".join(screen.rstrip().splitlines()[-15:]))
        if self._has_new_signs() or compacting:
            self._heard = time.monotonic()
        dialog = symptoms.dialog(screen, agent.dialogs) if not agent.pulse(self._session).pid or guest.dialog else ""
        waited, silent = (time.monotonic() - since for since in (self._started, self._heard))
        doing = "the model is answering" if silent < 3 else f"the model has been silent for {duration(silent)}"
        doing = "the agent is trying again" if retrying else "the agent is compacting" if compacting else doing
        self._show(dialog, f"{doing} ({duration(waited)} since the prompt)" if waited > 3 else "")
        seconds = self._stay.visit().deadline
        if silent > seconds or waited > max(CAP_SECONDS, seconds):
            how = f"was silent for {seconds:g} s" if silent > seconds else f"finished no answer in {duration(waited)}"
            message = f"The model {how} on the workstation.{dialog and f' The agent was asking: {dialog}'}"
            raise Failure("no_answer", message, f"Check that `{agent.word}` works there, or raise `accept_seconds`.")

    def _has_new_signs(self) -> bool:
        """Bytes from the network, a longer history, or an event at the bridge."""
        pids = [process.pid for process in processes.descendants([os.getpid()])]
        signs = {*sockets.received(pids).items(), self._agent.mark(self._session), self._agent.heard(self._session)}
        new, self._signs = signs - self._signs, signs
        return bool(new)

    def _show(self, dialog: str, step: str) -> None:
        with self._stay.ledger.edit(self._stay.id) as guest:
            guest.dialog, guest.step = dialog, step
