"""Asking this machine's agents how they stand, for `doctor`.

That takes seconds, and so does the test of a logout, during which no login may be open. So a process of its own asks.
"""

from __future__ import annotations

import json
import subprocess
from contextlib import suppress
from pathlib import Path

from handoff.adapters import installed
from handoff.adapters.base.answer_cache import forget_answers, remembered
from handoff.core import codec, messages
from handoff.core.messages import AgentFacts
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, login, processes

_FRESH_SECONDS = 60


def begin(_: WorkstationJournal, __: messages.BeginSurvey) -> None:
    """Forget what the agents have said before, and start the process that asks them."""
    forget_answers()
    with suppress(subprocess.CalledProcessError):
        processes.detach(build.role_command("survey"), through=login.outside_login())


def main() -> None:
    """Be that process."""
    facts()


def facts() -> list[AgentFacts]:
    """Return what that process finds, once it has ended. If the logout has ended it early, ask now."""

    def ask() -> str:
        return json.dumps(codec.dump(installed.facts(installed.present(), ask_sign_in=True, cwd=Path.home())))

    return codec.load(list[AgentFacts], json.loads(remembered("agents", [], ask, _FRESH_SECONDS)))
