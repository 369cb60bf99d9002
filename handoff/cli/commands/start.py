"""`handoff start` and `handoff new`. `start` dials first, and loads the rest of the code while ssh logs in."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from handoff.core.errors import Failure
from handoff.laptop.handoffs import wakeup
from handoff.laptop.sessions import caller
from handoff.link.dial import Dial
from handoff.store import workstations

if TYPE_CHECKING:
    from handoff.core.records import Handoff
    from handoff.core.session import Session

# The options that leave the dial as it would be without them.
_PLAIN = {"--all", "--now", "--shallow", "--detach", "--json"}
_ahead: list[dict[str, list[Dial]]] = []


def dial_ahead(words: list[str]) -> None:
    """Before the parser is loaded, unless the login may ask something. `start` meets any failure again."""
    named = [word for word in words if word not in _PLAIN]
    if len(named) <= 1 and not "".join(named).startswith("-"):
        with suppress(Exception):
            if not any(workstation.asks for workstation in workstations.enrolled().values()):
                _ahead.append(_dial_unless_prepared(None))


def start(
    query: str | None,
    everything: bool,
    to: str | None,
    prompt: str | None,
    group: str | None,
    now: bool,
    without: list[str],
    shallow: bool,
    detach: bool,
    as_json: bool,
) -> int:
    dials = _ahead.pop() if _ahead else _dial_unless_prepared(to)
    try:
        from handoff.laptop.handoffs import workers
        from handoff.laptop.outbound.begin import StartOptions, start_all, start_one, unseen
        from handoff.laptop.sessions import discovery

        journal = workers.open_journal()
        options = StartOptions(to, prompt, group, now, without, shallow=shallow, dials=dials)
        if everything:
            # In this order, so that a session which shows up meanwhile is in one of the two.
            handoffs = unseen(options)
            chosen = [session for session in discovery.recent(0) if session.state.live]
        else:
            chosen, handoffs = choose(query, as_json), []
        if not chosen and not handoffs:
            raise Failure("unknown_session", "No session is live.", "Name a closed one: `handoff sessions` lists them.")
        inside = caller.is_one_of(*(session.id for session in chosen))
        options.unwatched = inside or detach
        if everything or len(chosen) > 1:
            handoffs = start_all(journal, chosen, handoffs, options)
        else:
            handoffs.append(start_one(journal, chosen[0], options))
    finally:
        _hang_up(dials)
    if options.unwatched:
        return _leave_unwatched(handoffs, inside, as_json)
    from handoff.cli.commands import status

    code = status.to_verdict(journal, [handoff.id for handoff in handoffs], as_json)
    refused = [record for handoff in handoffs if (record := journal.get(handoff.id)).refused] if code else []
    if (
        refused
        and (everything or len(handoffs) == 1)
        and not as_json
        and sys.stdin.isatty()
        and sys.stdout.isatty()
        and not caller.is_an_agent()
    ):
        from handoff.cli.commands.preview import waive

        if all(map(waive, refused)):
            return start(
                None if everything else chosen[0].id,
                everything,
                to,
                prompt,
                group,
                now,
                without,
                shallow,
                detach,
                as_json,
            )
    return code


def new(prompt: str, agent: str | None, to: str | None, group: str | None, without: list[str], as_json: bool) -> int:
    from handoff.cli.commands import status
    from handoff.laptop.handoffs import workers
    from handoff.laptop.outbound import new_task
    from handoff.laptop.outbound.begin import StartOptions

    journal, options = workers.open_journal(), StartOptions(to, prompt, group, without=without)
    options.dials = _dial(workstations.for_folder(to, Path.cwd()).name)
    try:
        id = new_task.begin(journal, agent, options).id
    finally:
        _hang_up(options.dials)
    code = status.to_verdict(journal, [id], as_json)
    new_task.tidy(journal.get(id))
    return code


def _dial_unless_prepared(to: str | None) -> dict[str, list[Dial]]:
    """A standby has its link already."""
    return {} if wakeup.any_standby() else _dial(to)


def _dial(to: str | None) -> dict[str, list[Dial]]:
    """To where a session in this folder would go. One from another folder may have a default of its own."""
    try:
        workstation = workstations.for_folder(to, Path(os.environ.get("PWD", "/")))
    except Failure as failure:
        if failure.notice.code == "which_workstation":
            return {}
        raise
    return {workstation.name: [Dial.start(workstation, caller.outside_session()) for _ in ("main", "side")]}


def _hang_up(dials: dict[str, list[Dial]]) -> None:
    """Those that no worker has taken."""
    for dial in (dial for unused in dials.values() for dial in unused):
        dial.end()


def dry_run(query: str | None, everything: bool, to: str | None, without: list[str], as_json: bool) -> int:
    from handoff.cli.commands import preview
    from handoff.laptop.sessions import discovery

    chosen = (
        [session for session in discovery.recent(0) if session.state.live] if everything else choose(query, as_json)
    )
    return preview.show(chosen, to, without, as_json)


def choose(query: str | None, as_json: bool) -> list[Session]:
    from handoff.laptop.sessions import discovery

    try:
        return [discovery.choose(query)]
    except discovery.Ambiguous as ambiguous:
        if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise
        from handoff.cli.commands.sessions import pick

        return pick(ambiguous.candidates[:15])


def _leave_unwatched(handoffs: list[Handoff], inside: bool, as_json: bool) -> int:
    from handoff.cli.commands import progress_window
    from handoff.cli.render import handoffs as render
    from handoff.cli.render import lines, terminal
    from handoff.laptop.remote import follow

    ids = [handoff.id for handoff in handoffs]
    if inside and progress_window.open_for(ids):
        where = "A separate window will say when it is safe to close."
    else:
        command = f"handoff status {ids[0]} --watch" if len(ids) == 1 else "handoff status --watch"
        where = f"For the verdict, run `{command}` in a terminal."
    # One that was joined has not been asked about.
    views = [follow.view(handoff, stale=handoff.report is not None) for handoff in handoffs]
    if as_json:
        lines.changes([views], lines.as_json)
    else:
        terminal.say(
            [line for view in views if view.handoff.error or view.handoff.warnings for line in render.notices(view)]
        )
        workstation = " and ".join(dict.fromkeys(handoff.workstation for handoff in handoffs))
        text = f"Handing off to {workstation} as {', '.join(ids)}. Not safe to close yet. {where}"
        terminal.say(terminal.paragraph(text, indent=0))
    return 1 if any(handoff.error for handoff in handoffs) else 0
