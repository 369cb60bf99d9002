"""The rules of a move that the lid begins: which sessions go, and how long each part may take.

All times are in seconds after the lid has closed. The laptop may be in a bag, so it sleeps within 20 s.
"""

from __future__ import annotations

from handoff.core.errors import Notice
from handoff.core.session import Activity, SessionState

# Then a running tool is interrupted.
TOOL_SECONDS = 4
# From then on no grant is recorded, and the handoff rolls back.
GRANT_SECONDS = 14
# Then the service lets the laptop sleep.
RELEASE_SECONDS = 17
# Then the latch ends, whatever the service does.
LATCH_SECONDS = 18

TOO_LATE = Notice(
    "lid_too_late",
    f"The session could not be moved in the {GRANT_SECONDS} s after the lid closed.",
    "It stayed on this laptop. `handoff start` moves it.",
)
REOPENED = Notice("lid_called_off", "The lid was opened again in time.", "The session stayed on this laptop.")
TURN_OVER = Notice("lid_called_off", "Its turn ended as the lid closed.", "The session stayed on this laptop.")


def is_in_turn(state: SessionState) -> bool:
    """Return whether a session is at work. Any other would invent work if it were told to continue."""
    return state.activity in (Activity.ACTIVE, Activity.RUNNING_TOOL, Activity.RETRYING)
