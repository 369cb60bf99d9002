"""`handoff start`. It dials first, and loads the rest of the code while ssh logs in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from handoff.core.errors import Failure
from handoff.flow import caller
from handoff.link.dial import Dial
from handoff.store import workstations

if TYPE_CHECKING:
    from handoff.core.records import Handoff


def start(
    query: str | None,
    everything: bool,
    to: str | None,
    prompt: str | None,
    group: str | None,
    now: bool,
    detach: bool,
    as_json: bool,
) -> int:
    workstation = workstations.choose(to)
    dials = [Dial.start(workstation, caller.outside_session()) for _ in ("main", "side")]
    try:
        from handoff.cli import journeys, listing
        from handoff.flow import sessions, workers
        from handoff.flow.start import Wish, start_all, start_one, unseen

        journal = workers.open_journal()
        wish = Wish(workstation.name, prompt, group, now, dials=dials)
        if everything:
            chosen = [session for session in sessions.recent(0) if session.pulse.live]
            handoffs = unseen(wish)
        else:
            chosen, handoffs = listing.choose(query, as_json), []
        if not chosen and not handoffs:
            raise Failure("unknown_session", "No session is live.", "Name a closed one: `handoff sessions` lists them.")
        inside = caller.is_one_of(*(session.id for session in chosen))
        wish.unwatched = inside or detach
        if everything or len(chosen) > 1:
            handoffs = start_all(journal, chosen, handoffs, wish)
        else:
            handoffs.append(start_one(journal, chosen[0], wish))
    finally:
        for unused in dials:
            unused.end()
    if wish.unwatched:
        return _leave_unwatched(handoffs, workstation.name, inside, as_json)
    return journeys.to_verdict(journal, [handoff.id for handoff in handoffs], as_json)


def _leave_unwatched(handoffs: list[Handoff], workstation: str, inside: bool, as_json: bool) -> int:
    from handoff.cli import live, render, style
    from handoff.flow import watch, window

    ids = [handoff.id for handoff in handoffs]
    if inside and window.open_for(ids):
        where = "A separate window will say when it is safe to close."
    else:
        command = f"handoff status {ids[0]} --watch" if len(ids) == 1 else "handoff status --watch"
        where = f"For the verdict, run `{command}` in a terminal."
    # One that was joined has not been asked about.
    views = [watch.view(handoff, stale=handoff.report is not None) for handoff in handoffs]
    if as_json:
        live.show([views], as_json)
    else:
        live.say([line for view in views if view.handoff.error for line in render.notices(view)])
        text = f"Handing off to {workstation} as {', '.join(ids)}. Not safe to close yet. {where}"
        print(style.wrapped(text, rest=""))
    return 1 if any(handoff.error for handoff in handoffs) else 0
