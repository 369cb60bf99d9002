"""`handoff lid`: have sessions move by themselves when the lid closes, and show what would."""

import time
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Annotated

from rich.text import Text
from typer import Argument, BadParameter

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import cell, paragraph, say
from handoff.cli.support.options import Json, To
from handoff.core import choices, codec
from handoff.core.errors import Notice
from handoff.core.text import one_line, time_of_day
from handoff.laptop.handoffs import progress, workers
from handoff.laptop.lid import choice, control, waking
from handoff.laptop.lid.choice import Choice
from handoff.laptop.lid.service import Service
from handoff.sessions import caller
from handoff.store import lid_service, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop, files, service

EXAMPLES = ["lid on", "lid", "lid off"]

_WHAT_IS_SENT = (
    "From now on, and without asking you, each session that is at work is copied to {to}: its history, its repos "
    "with their uncommitted work, and its rules and skills. Credentials stay, and so do ignored files that you have "
    "not named. When the lid closes, those in mid-turn go on there, and the laptop sleeps within 20 seconds."
)
_LEAVING_OUT = "To leave a repo out, set `lid = false` in its section of the settings. `handoff lid off` ends this."
_NO_NOTIFICATIONS = Notice(
    "no_notifications", "There is no notify-send, so handoff cannot tell you what went.", "`handoff lid` shows it."
)


class Action(StrEnum):
    """What may follow `lid`."""

    ON = auto()
    OFF = auto()
    WATCH = auto()


@dataclass
class Options:
    action: Annotated[
        Action | None,
        Argument(metavar="[on|off|watch]", help="`watch` runs in the foreground. Default: show how it stands."),
    ] = None
    to: To = None
    as_json: Json = False

    def __post_init__(self) -> None:
        if self.to and self.action not in (Action.ON, Action.WATCH):
            raise BadParameter("--to goes with `on` or `watch`")


def run(options: Options) -> int:
    """Turn the service on or off, run it here, or show what the lid would do."""
    journal = workers.open_journal()
    if options.action in (Action.ON, Action.WATCH):
        caller.require_user("have sessions sent unasked")
        options.to = control.require_possible(options.to)
    if options.action is Action.WATCH:
        _watch(options)
    if options.action is Action.OFF:
        return _turn_off(journal, options.as_json)
    if options.action is Action.ON:
        control.turn_on(options.to)
        _say_what_is_sent(options)
    _show(journal, options.as_json)
    return 0


def _say_what_is_sent(options: Options) -> None:
    if not options.as_json:
        names = [options.to] if options.to else workstations.enrolled()
        say(paragraph(_WHAT_IS_SENT.format(to=" or ".join(names)), indent=0))
        say(paragraph(_LEAVING_OUT, indent=0) if options.action is Action.ON else [])
    if not desktop.can_notify():
        say(terminal.notice("warning", _NO_NOTIFICATIONS), stderr=True)


def _watch(options: Options) -> None:
    def show(event: str, text: str) -> None:
        if options.as_json:
            lines.emit({"event": event, "message": text, "time": time.time()})
        else:
            say(paragraph(text, time.strftime("%H:%M:%S "), 9))

    # Nobody may be there to pick.
    choices.ask_with(lambda *_: None)
    if files.claim(lid_service.lock()) is None:
        raise control.in_use()
    _say_what_is_sent(options)
    Service(options.to, show).run(is_patient=False)


def _turn_off(journal: LaptopJournal, as_json: bool) -> int:
    was_on = control.turn_off(journal)
    if lid_service.runs():
        raise control.in_use()
    if as_json:
        _show(journal, as_json)
    else:
        say(["The lid is no longer watched." if was_on else "The lid was not watched."])
    return 0


def _reason(each: Choice, problem: Notice | None) -> str:
    """Return why a session would stay, with what is known only at this moment."""
    trouble = progress.read(each.standby.id).trouble if each.standby else None
    return each.reason_to_stay or (trouble.message if trouble else "") or (problem.message if problem else "")


def _show(journal: LaptopJournal, as_json: bool) -> None:
    problem = control.problem()
    found = choice.of_open_sessions(journal)
    if as_json:
        rows = [
            {name: getattr(each.session, name) for name in ("agent", "title", "cwd")}
            | {"session": each.session.id, "goes": not _reason(each, problem), "reason": _reason(each, problem)}
            | {"standby": each.standby and each.standby.id}
            for each in found
        ]
        state = {"armed": problem is None, "installed": service.LID.is_installed(), "problem": codec.dump(problem)}
        lines.emit(state | {"sessions": rows})
        return
    if problem:
        say(paragraph(f"{problem.message} {problem.hint}", Text.assemble(("Not armed.", "bold red"), " ")))
    else:
        say([Text.assemble(("Armed.", "bold green"), " If the lid closed now:" if found else " No session runs here.")])
    for each in [] if problem else found:
        reason = _reason(each, None)
        verdict = ("  stays  ", "") if reason else ("  goes   ", "green")
        title = cell(one_line(each.session.title) or each.session.id, width=terminal.console().width - 10)
        say([Text.assemble(verdict, title), *(paragraph(reason, " " * 9, 9) if reason else [])])
    if (closing := lid_service.last_closing()) and closing.time > time.time() - 86400:
        say([f"When the lid last closed on a session at work, at {time_of_day(closing.time)}:"])
        say(line for sentence in waking.sentences(journal, closing) for line in paragraph(sentence, "  ", 4))
