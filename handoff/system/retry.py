"""Trying something again until it works, under the deadline in force.

tenacity is loaded only for a second try, because hooks use this module and may load no library.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from handoff.system import deadlines

T = TypeVar("T")


def until(attempt: Callable[[], T], seconds: float, pause: float) -> T:
    """Return the first result of `attempt` that is true, or the last one once the time is up."""
    if result := attempt():
        return result
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(pause),
        sleep=deadlines.sleep,
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(attempt)


def despite(error: type[Exception], attempt: Callable[[int], T], tries: int, pause: float = 0.0) -> T:
    """Return the result of `attempt`, trying again after this kind of error. The last error is raised.

    `attempt` is told how many tries went before it. The pause grows with each.
    """
    try:
        return attempt(0)
    except error:
        import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(error),
        stop=tenacity.stop_after_attempt(tries - 1),
        wait=tenacity.wait_incrementing(pause, pause),
        sleep=deadlines.sleep,
        reraise=True,
    )
    return retrying(lambda: attempt(retrying.statistics["attempt_number"]))
