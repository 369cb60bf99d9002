"""What the shell is offered. Only ids and names, and nothing if they cannot be read."""

from collections.abc import Callable
from contextlib import suppress

from typer import completion as typer_completion

from handoff.adapters.registry import INFOS


def script(shell: str, variable: str) -> str:
    return typer_completion.get_completion_script(prog_name="handoff", complete_var=variable, shell=shell)  # type: ignore[attr-defined]


def prepare() -> None:
    typer_completion.completion_init()  # type: ignore[attr-defined]


def _starting(incomplete: str, words: Callable[[], list[str]]) -> list[str]:
    with suppress(Exception):
        return [word for word in words() if word.startswith(incomplete)]
    return []


def workstations(incomplete: str) -> list[str]:
    from handoff.store.workstations import enrolled

    return _starting(incomplete, lambda: list(enrolled()))


def sessions(incomplete: str) -> list[str]:
    from handoff.laptop.sessions.discovery import recent

    return _starting(incomplete, lambda: [session.id for session in recent(20)])


def _handoffs(incomplete: str, away: bool, over: bool) -> list[str]:
    from handoff.laptop.remote.listing import known_ids

    return _starting(incomplete, lambda: known_ids(away, over))


def handoffs(incomplete: str) -> list[str]:
    return _handoffs(incomplete, away=True, over=True)


def away(incomplete: str) -> list[str]:
    return _handoffs(incomplete, away=True, over=False)


def finished(incomplete: str) -> list[str]:
    return _handoffs(incomplete, away=False, over=True)


def answers(incomplete: str) -> list[str]:
    return away(incomplete) + _starting(incomplete, lambda: ["yes", "no"])


def agents(incomplete: str) -> list[str]:
    return _starting(incomplete, lambda: [info.name for info in INFOS])
