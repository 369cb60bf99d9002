"""Trying again. The first try nearly always works, and is made before tenacity is loaded."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(attempt: Callable[[], T], seconds: float, pause: float) -> T:
    """The first result that is true, or else the last."""
    if result := attempt():
        return result
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(pause),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(attempt)


def despite(error: type[Exception], attempt: Callable[[int], T], tries: int, pause: float = 0.0) -> T:
    """`attempt` is told how many went before it. The pause grows with each, and the last error is raised."""
    try:
        return attempt(0)
    except error:
        import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(error),
        stop=tenacity.stop_after_attempt(tries - 1),
        wait=tenacity.wait_incrementing(pause, pause),
        reraise=True,
    )
    return retrying(lambda: attempt(retrying.statistics["attempt_number"]))
