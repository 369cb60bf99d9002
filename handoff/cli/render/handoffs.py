"""Handoffs as a person reads them: the table and the details of `status`, live progress, and the verdict."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from rich.text import Text

from handoff.cli.render import conversation, lines, terminal, warnings
from handoff.cli.render.terminal import cell, paragraph
from handoff.core import status
from handoff.core.errors import Notice
from handoff.core.groups import alis_place
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, OVER, Phase
from handoff.core.records import Report, Worktree
from handoff.core.session import Activity
from handoff.core.status import View
from handoff.core.text import counted, duration, one_line, size, some
from handoff.laptop.outbound.said_once import News, everything

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TABLE_COLUMNS = 70
# `.worktreeinclude` may name a folder of thousands.
_MOST_INCLUDED = 20
_DOING = {
    Activity.ACTIVE: "thinking",
    Activity.RUNNING_TOOL: "running",
    Activity.WAITING_INPUT: "needs input",
    Activity.LIMITED: "usage limit",
    Activity.FAILED: "turn failed",
    Activity.EXITED: "agent died",
    Activity.UNAVAILABLE: "not known",
}

# The warnings that still matter once a handoff has failed or been cancelled.
_AFTER_THE_END = ("revoke_owed", "back_unfinished", "turn_stopped", "turn_resumed", "keep_owed", "lid_called_off")
# Those that the table of `status` shows.
_IN_THE_TABLE = ("revoke_owed", "keep_owed", "taken_over", "fence_broken", "will_sleep", "stops_soon", "rescued")


class _Doing(NamedTuple):
    """What a handoff is doing."""

    # In a word or two.
    word: str
    detail: str
    colour: str


def _title(view: View) -> str:
    return one_line(view.handoff.spec.title) or view.handoff.spec.session


def _night_report(view: View) -> Report | None:
    """Return the workstation's report, if the session is running there."""
    return view.handoff.report if view.handoff.phase is Phase.RUNNING else None


def _doing(view: View) -> _Doing:
    handoff = view.handoff
    state = status.state(handoff)
    if view.unmerged:
        return _Doing("unmerged", f"Beside your checkout. `handoff status {handoff.id}` says how to merge.", "yellow")
    if handoff.phase in OVER:
        return _Doing(state, "", "red" if handoff.error else "dim")
    if handoff.phase is Phase.STANDBY:
        word = f"standby, {lines.lag(view)}"
        return _Doing(word, view.progress.trouble.message, "yellow") if view.progress.trouble else _Doing(word, "", "")
    report = _night_report(view)
    if report is None:
        step = lines.step(view)
        return _Doing(state, "" if step == state else step, "")
    if report.restarted:
        return _Doing("stopped", "the workstation restarted", "red")
    activity = report.state.activity
    word = "stalled" if status.stalled(handoff) else _DOING.get(activity, activity.value)
    if report.lasted:
        word += f" {duration(report.lasted)}"
    if not report.alive or activity is Activity.FAILED:
        colour = "red"
    elif status.stalled(handoff) or activity in (Activity.WAITING_INPUT, Activity.RETRYING, Activity.LIMITED):
        colour = "yellow"
    else:
        colour = "green"
    return _Doing(word, "" if report.question else one_line(report.state.detail), colour)


def _doing_in_full(view: View) -> str:
    doing = _doing(view)
    return f"{doing.word}: {doing.detail}" if doing.detail else doing.word


def _work(view: View) -> str:
    report = _night_report(view)
    if report is None:
        return ""
    return f"{counted(report.commits, 'commit')}, {counted(report.files_changed, 'file')}"


def _lockout(view: View) -> Notice | None:
    """Return why the workstation cannot be asked, if the cause is not the network."""
    trouble = view.progress.trouble
    return trouble if trouble and trouble.code not in ("unreachable", "link_lost") else None


def _age(view: View) -> str:
    """Return how old the report is, if the workstation could not be asked."""
    if not view.stale or view.handoff.phase is not Phase.RUNNING:
        return ""
    age = duration(time.time() - view.handoff.last_report.time)
    return f"{view.handoff.workstation} cannot be {'asked' if _lockout(view) else 'reached'}; this is as of {age} ago"


def _now(view: View) -> Text:
    doing = _doing(view)
    return cell(doing.word, doing.colour)


def overview(views: list[View]) -> list[Text]:
    """Return the table of `status`. Handoffs that are over share one line, unless something is left to do."""
    last = {view.handoff.spec.session: view for view in views}
    shown = [view for view in views if view.unmerged or _matters(view.handoff, last[view.handoff.spec.session] is view)]
    ended = [view.handoff for view in reversed(views) if view not in shown and not view.handoff.spec.is_standby]
    over = [f"{handoff.id} ({status.state(handoff)})" for handoff in ended]
    finished = paragraph(some(over), "Finished: ") if over else []
    if not shown:
        return [Text("No session is away." if over else status.NO_HANDOFFS), *finished]
    if terminal.console().width < _TABLE_COLUMNS:
        return [line for view in shown for line in (*_stacked(view), *_remarks(view, 2))] + finished
    rows = [[*map(cell, (v.handoff.id, _machine(v.handoff), _title(v), _work(v))), _now(v)] for v in shown]
    header, *table = terminal.table(["ID", "ON", "SESSION", "CHANGED", "NOW"], rows, ["ON", "SESSION", "CHANGED"])
    body = [line for view, row in zip(shown, table, strict=True) for line in (row, *_remarks(view, 8))]
    return [header, *body, *finished]


def _machine(handoff: Handoff) -> str:
    """Return the machine that has the session, or to which it is on its way."""
    is_home = handoff.phase is Phase.RETURNED or (handoff.phase is Phase.ENDED and not handoff.is_pull)
    return "laptop" if is_home else handoff.workstation


def _matters(handoff: Handoff, is_last: bool) -> bool:
    """Return whether a handoff gets a row. `is_last` says that it is its session's newest."""
    just_failed = is_last and handoff.error is not None and time.time() - handoff.at_rest_since < 3600
    return (
        handoff.phase not in OVER
        or just_failed
        or ((handoff.granted or handoff.is_pull) and handoff.pending is not None)
    )


def _stacked(view: View) -> list[Text]:
    """Return a row as two lines, for a narrow terminal."""
    heading = Text.assemble((view.handoff.id, "bold"), "  ", cell(_title(view), width=terminal.console().width - 9))
    return [heading, Text.assemble("  ", _now(view), f"; {_work(view)}" if _work(view) else "")]


def _remarks(view: View, indent: int) -> list[Text]:
    """Return the lines below a handoff's row: its detail, its last words or its error, and its open question."""
    handoff = view.handoff
    report = _night_report(view)
    problem = handoff.obstacle or handoff.error
    detail = _doing(view).detail
    # The detail of a usage limit is never cut, since its end says when the session goes on.
    whole = report is not None and report.state.activity is Activity.LIMITED
    remarks = ["" if whole else detail, _age(view)]
    if problem:
        remarks.append(problem.message)
    elif report and report.said and report.state.activity not in (Activity.LIMITED, Activity.FAILED):
        remarks.append(f"“{report.said}”")
    remarks += [f"{name}: {text}" for name, text in _extras(view) if text]
    remarks += [each.message for each in status.warnings(view) if each.code in _IN_THE_TABLE]
    room = terminal.console().width - 1 - indent
    found = conversation.block(detail, indent, "dim") if whole else []
    found += [Text.assemble(" " * indent, cell(remark, "dim", room)) for remark in remarks if remark]
    if report and (lockout := _lockout(view)):
        found += conversation.block(f"{lockout.message} {lockout.hint}", indent, "yellow")
    return found + (conversation.question(handoff.id, report.question, indent) if report and report.question else [])


def _older(view: View) -> str:
    if view.older is None:
        return ""
    left = f"{size(view.older.total - view.older.sent)} of old" if view.older.total else "old"
    return f"{left} commits yet to follow" + (f": {view.older.trouble.message}" if view.older.trouble else "")


def _extras(view: View) -> list[tuple[str, str]]:
    report = _night_report(view)
    if report is None:
        return []
    queued = counted(report.queued, "prompt")
    if report.queued_behind:
        queued += f", behind {report.queued_behind}"
    return [
        ("ports", ", ".join(map(str, report.ports))),
        ("queued", queued if report.queued else ""),
        ("history", _older(view)),
        (
            "went on",
            f"{counted(report.continued, 'time')} after a limit, an error or a crash" if report.continued else "",
        ),
    ]


def unrecorded(handoffs: list[Handoff]) -> list[Text]:
    """Return the table of the handoffs that only a workstation has a record of."""
    if not handoffs:
        return []
    rows = [
        [*map(cell, (each.id, each.workstation, each.spec.sender or "not known", _title(View(each)))), _now(View(each))]
        for each in handoffs
    ]
    hint = "`handoff back ID` or `handoff cancel ID` takes one over. Another laptop that sent it then stays fenced."
    table = terminal.table(["ID", "ON", "SENT BY", "SESSION", "NOW"], rows, ["ON", "SENT BY", "SESSION"])
    return [Text("This laptop has no record of these:"), *table, *paragraph(hint, indent=0)]


def copies(views: list[View]) -> list[Text]:
    """Return the table of the standbys that laptops keep on this machine."""
    if not views:
        return []
    rows = [
        [*map(cell, (view.handoff.id, view.handoff.spec.sender, _title(view))), cell(f"standby, {age} old")]
        for view in views
        for age in [duration(time.time() - view.progress.synced_at)]
    ]
    hint = "These sessions are their laptop's. If that is out of reach, `handoff rescue ID` goes on from the copy."
    return [*terminal.table(["ID", "FROM", "SESSION", "COPY"], rows, ["FROM", "SESSION"]), *paragraph(hint, indent=0)]


def notices(view: View, news: News | None = None) -> list[Text]:
    """Return a handoff's warnings that still matter, and its error. With `news`, only the warnings in that."""
    handoff = view.handoff
    news = news or everything(view)
    problem = handoff.obstacle or handoff.error
    shown = [w for w in news.warnings if handoff.phase is not Phase.ENDED or w.code in _AFTER_THE_END]
    found = [line for each in shown for line in warnings.warning(each)] + warnings.unchanged(news.unchanged, handoff.id)
    return found + (terminal.notice("error", problem) if problem else [])


def details(view: View) -> list[Text]:
    """Return all that `status ID` shows."""
    handoff = view.handoff
    spec = handoff.spec
    rows = [
        ("session", f"{spec.agent} {handoff.back.result.session if handoff.back.result else handoff.session_there}")
    ]
    running = _night_report(view)
    gone = running is not None and not running.alive
    heading = Text.assemble((handoff.id, "bold"), "  ", ("stopped", "red") if gone else status.state(handoff))
    if handoff.phase not in OVER:
        if not (gone or view.hosted):
            safe = status.safe_to_close(view)
            heading.append(", ").append(
                *((f"safe to close{status.until([handoff])}", "green") if safe else ("not safe to close", "red"))
            )
        pane = "" if handoff.is_pull else f", space {spec.group.space}, tab {spec.group.tab}"
        rows.append(("where", handoff.workstation + pane))
        rows += [(_label(tree), tree.path or "") for tree in spec.worktrees]
        rows.append(("now", _doing_in_full(view)))
    rows += [
        ("changed", _work(view)),
        ("said", running.said if running else ""),
        *_extras(view),
        ("included", some(handoff.sent.included, len(handoff.sent.included))),
        ("operations", ", ".join(handoff.sent.operations)),
        ("stale", _age(view)),
    ]
    body = [line for name, text in rows if text for line in paragraph(text, f"  {one_line(name):<11}", 13)]
    body += conversation.question(handoff.id, running.question, 2) if running and running.question else []
    title = Text.assemble("  ", cell(_title(view), width=terminal.console().width - 3))
    return [heading, title, *body, *outcome(view)]


def _label(tree: Worktree) -> str:
    return "repo" if tree.role == "build" and not alis_place(tree.source) else tree.role


def outcome(view: View) -> list[Text]:
    """Return what the night did if the session is home, then the warnings, and then how to go on."""
    handoff = view.handoff
    summary = handoff.back.fetched.summary if handoff.phase is Phase.RETURNED else None
    return (conversation.summary(summary, handoff.workstation) if summary else []) + notices(view) + _result(view)


def _result(view: View) -> list[Text]:
    """Return what `back` did, and how to go on. Commands are never wrapped."""
    home = view.handoff.back.result
    if home is None or view.handoff.phase is not Phase.RETURNED:
        return []
    advice = list(home.advice)
    if view.handoff.is_pull:
        advice.append(f"The session has a new id here. The original stays on {view.handoff.workstation}, fenced.")
    elif view.handoff.rescued_as:
        advice.append("This is the session that `rescue` began. The original's history stays here, fenced.")
    elif home.forked:
        advice.append("The session has a new id, since the old one is still in use here.")
    shown = [[Text(f"  {one_line(each)}")] if each.startswith(" ") else paragraph(each) for each in advice]
    return [*(line for each in shown for line in each), Text("Resume it with:"), Text(f"  {one_line(home.resume)}")]


def _mark(view: View, spinner: str) -> tuple[str, str]:
    if status.behind(view, time.time()) == 0:
        return "✓", ""
    if view.handoff.phase not in AT_REST:
        return spinner, ""
    return ("✓", "green") if status.safe_to_close(view) or view.handoff.phase is Phase.RETURNED else ("✗", "red")


def moving(views: list[View]) -> list[Text]:
    """Return a line for each handoff on its way, with a spinner or its outcome."""
    spinner = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
    found = []
    names = [cell(_title(view), width=24) for view in views]
    for view, name in zip(views, names, strict=True):
        handoff = view.handoff
        safe = status.safe_to_close(view)
        mark = _mark(view, spinner)
        doing = _doing_in_full(view) if handoff.phase in AT_REST else lines.step(view)
        name.align("left", max(each.cell_len for each in names))
        text = f"running on {handoff.workstation}" if safe else doing
        found.append(Text.assemble(mark, f" {handoff.id}  ", name, f"  {text}", no_wrap=True, overflow="ellipsis"))
        if advice := view.progress.advice:
            found += paragraph(f"{advice.message} {advice.hint}", "  ")
    return found


def headed(view: View, shown: list[Text], among: list[View]) -> list[Text]:
    """Return the lines about one handoff, with its name above them if several are shown."""
    return [cell(f"{view.handoff.id}  {_title(view)}", "bold", 68), *shown] if shown and len(among) > 1 else shown


def verdict(views: list[View], news_of: Callable[[View], News] = everything) -> list[Text]:
    """Return the last lines that `start` prints: its warnings, and whether it is safe to close."""
    shown = []
    for view in views:
        news = news_of(view)
        included = some(news.included, _MOST_INCLUDED)
        travelled = paragraph(f"Ignored files that travelled: {included}.") if included else []
        shown += headed(view, travelled + notices(view, news), views)
    first = views[0].handoff
    unsafe = [view for view in views if not status.safe_to_close(view)]
    if unsafe:
        return shown + paragraph(_why_not(views, unsafe), Text.assemble(("Not safe to close.", "bold red"), " "))
    safe = Text.assemble((f"Safe to close{status.until([view.handoff for view in views])}.", "bold green"))
    older = paragraph(status.STILL_CROSSING, "  ") if any(view.older for view in views) else []
    if len(views) > 1:
        return [*shown, safe.append(f" All {len(views)} sessions are running."), *older]
    group = first.spec.group
    ways = (("Follow it:", "log"), ("See it:", "open"), ("Get it back:", "back"))
    where = paragraph(
        f"Running on {first.workstation} in {group.space} / {group.tab} ({first.last_report.took:.1f} s).", "  "
    )
    where += older
    if news.is_routine:
        return [*shown, safe, *where]
    return [*shown, safe, *where, *(Text(f"  {how:<13}handoff {command} {first.id}") for how, command in ways)]


def _why_not(views: list[View], unsafe: list[View]) -> str:
    """Return why it is not safe to close, and where the session is."""
    first = views[0].handoff
    if len(views) > 1:
        how = "could not be asked about" if all(view.stale for view in unsafe) else "did not make it"
        return f"{len(unsafe)} of {len(views)} sessions {how}."
    if views[0].unfenced:
        return f"The session runs on {first.workstation}, but is no longer fenced on this laptop."
    if views[0].stale and first.phase is Phase.RUNNING:
        return f"{first.workstation} cannot be asked whether the session still runs there."
    if first.phase is Phase.RUNNING and first.report and not first.report.alive:
        return f"The session is on {first.workstation}, but its agent is not running."
    if first.phase is Phase.RUNNING and first.report and first.report.will_sleep:
        return f"The session runs on {first.workstation}, which will fall asleep."
    if first.phase is Phase.STANDBY:
        return "The session is only on standby. `handoff start` moves it."
    if first.request.new and first.phase is Phase.ENDED and not first.granted:
        return "The task has not begun."
    if first.phase not in OVER:
        return (
            f"The session stays fenced here until {first.workstation} answers, or `handoff cancel {first.id} --force`."
        )
    cut_short = first.error is None or first.error.code == "agent_exited"
    if first.granted and first.phase is Phase.ENDED and cut_short:
        return f"The session is on this laptop. `handoff back {first.id}` fetches whatever it did there."
    return "The session is on this laptop."
