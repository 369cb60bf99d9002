"""Handoffs in words."""

from __future__ import annotations

import time

from rich.text import Text

from handoff.cli.render import conversation, lines, terminal
from handoff.cli.render.terminal import cell, paragraph
from handoff.core import status
from handoff.core.groups import alis_place
from handoff.core.records import Handoff, Worktree
from handoff.core.session import Activity
from handoff.core.states import AT_REST, OVER, Phase
from handoff.core.status import View
from handoff.core.text import counted, duration, one_line, size, some

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TABLE_COLUMNS = 70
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
_AFTER_THE_END = ("revoke_owed", "back_unfinished", "turn_stopped", "turn_resumed")
# Those that the table of `status` shows.
_IN_THE_TABLE = ("revoke_owed", "taken_over", "fence_broken")


def _title(view: View) -> str:
    return one_line(view.handoff.spec.title) or view.handoff.spec.session


def _doing(view: View) -> tuple[str, str, str]:
    """What a handoff is doing in a word or two, the detail, and their colour."""
    handoff, report = view.handoff, view.handoff.report
    if handoff.phase in OVER:
        return status.state(handoff), "", "red" if handoff.error else "dim"
    if handoff.phase is Phase.STANDBY:
        trouble = view.progress.trouble
        return f"standby, {lines.lag(view)}", trouble.message if trouble else "", "yellow" if trouble else ""
    if handoff.phase is not Phase.RUNNING or report is None:
        step = lines.step(view)
        return status.state(handoff), "" if step == status.state(handoff) else step, ""
    activity = report.state.activity
    word = "stalled" if status.stalled(handoff) else _DOING.get(activity, activity.value)
    word += f" {duration(report.lasted)}" if report.lasted else ""
    if report.restarted:
        return "stopped", "the workstation restarted", "red"
    troubled = status.stalled(handoff) or activity in (Activity.WAITING_INPUT, Activity.RETRYING, Activity.LIMITED)
    colour = "red" if not report.alive or activity is Activity.FAILED else "yellow" if troubled else "green"
    return word, "" if report.question else one_line(report.state.detail), colour


def _doing_in_full(view: View) -> str:
    return ": ".join(filter(None, _doing(view)[:2]))


def _work(view: View) -> str:
    report = view.handoff.report
    if report is None or view.handoff.phase is not Phase.RUNNING:
        return ""
    return f"{counted(report.commits, 'commit')}, {counted(report.files_changed, 'file')}"


def _age(view: View) -> str:
    if not view.stale or view.handoff.phase is not Phase.RUNNING:
        return ""
    age = duration(time.time() - view.handoff.reported)
    return f"{view.handoff.workstation} cannot be reached; this is as of {age} ago"


def _now(view: View) -> Text:
    word, _, colour = _doing(view)
    return cell(word, colour)


def overview(views: list[View]) -> list[Text]:
    """Handoffs that are over take one line together, unless something is left to do about them."""
    last = {view.handoff.spec.session: view for view in views}
    shown = [view for view in views if _matters(view.handoff, last[view.handoff.spec.session] is view)]
    ended = [view.handoff for view in reversed(views) if view not in shown and not view.handoff.spec.standby]
    over = [f"{handoff.id} ({status.state(handoff)})" for handoff in ended]
    finished = paragraph(some(over), "Finished: ") if over else []
    if not shown:
        return [Text("No session is away." if over else status.NO_HANDOFFS), *finished]
    if terminal.console().width < _TABLE_COLUMNS:
        return [line for view in shown for line in (*_stacked(view), *_remarks(view, 2))] + finished
    rows = [[*map(cell, (v.handoff.id, v.handoff.workstation, _title(v), _work(v))), _now(v)] for v in shown]
    header, *table = terminal.table(["ID", "ON", "SESSION", "CHANGED", "NOW"], rows, ["ON", "SESSION", "CHANGED"])
    body = [line for view, row in zip(shown, table, strict=True) for line in (row, *_remarks(view, 8))]
    return [header, *body, *finished]


def _matters(handoff: Handoff, is_last: bool) -> bool:
    just_failed = is_last and handoff.error is not None and time.time() - handoff.rested < 3600
    return handoff.phase not in OVER or just_failed or (handoff.granted and handoff.pending is not None)


def _stacked(view: View) -> list[Text]:
    heading = Text.assemble((view.handoff.id, "bold"), "  ", cell(_title(view), width=terminal.console().width - 9))
    return [heading, Text.assemble("  ", _now(view), f"; {_work(view)}" * bool(_work(view)))]


def _remarks(view: View, indent: int) -> list[Text]:
    handoff, report = view.handoff, view.handoff.report if view.handoff.phase is Phase.RUNNING else None
    problem, detail = handoff.obstacle or handoff.error, _doing(view)[1]
    said = report.said if report and report.state.activity not in (Activity.LIMITED, Activity.FAILED) else ""
    # Its end says when the session goes on.
    whole = report is not None and report.state.activity is Activity.LIMITED
    remarks = ["" if whole else detail, _age(view), problem.message if problem else said and f"“{said}”"]
    remarks += [f"{name}: {text}" for name, text in _extras(view) if text]
    remarks += [each.message for each in status.warnings(view) if each.code in _IN_THE_TABLE]
    room = terminal.console().width - 1 - indent
    found = conversation.block(detail, indent, "dim") if whole else []
    found += [Text.assemble(" " * indent, cell(remark, "dim", room)) for remark in remarks if remark]
    return found + (conversation.question(handoff.id, report.question, indent) if report and report.question else [])


def _older(view: View) -> str:
    if view.older is None:
        return ""
    left = f"{size(view.older.total - view.older.sent)} of old" if view.older.total else "old"
    return f"{left} commits yet to follow" + (f": {view.older.trouble.message}" if view.older.trouble else "")


def _extras(view: View) -> list[tuple[str, str]]:
    report = view.handoff.report
    if report is None or view.handoff.phase is not Phase.RUNNING:
        return []
    return [
        ("ports", ", ".join(map(str, report.ports))),
        (
            "queued",
            ", behind ".join(filter(None, [counted(report.queued, "prompt"), report.queued_behind]))
            * bool(report.queued),
        ),
        ("history", _older(view)),
        ("went on", f"{counted(report.continued, 'time')} after a usage limit" if report.continued else ""),
    ]


def unrecorded(handoffs: list[Handoff]) -> list[Text]:
    if not handoffs:
        return []
    rows = [
        [*map(cell, (each.id, each.workstation, each.spec.sender or "not known", _title(View(each)))), _now(View(each))]
        for each in handoffs
    ]
    hint = "`handoff back ID` or `handoff cancel ID` takes one over. Another laptop that sent it then stays fenced."
    table = terminal.table(["ID", "ON", "SENT BY", "SESSION", "NOW"], rows, ["ON", "SENT BY", "SESSION"])
    return [Text("This laptop has no record of these:"), *table, *paragraph(hint, indent=0)]


def notices(view: View) -> list[Text]:
    handoff = view.handoff
    problem = handoff.obstacle or handoff.error
    shown = [w for w in status.warnings(view) if handoff.phase is not Phase.ENDED or w.code in _AFTER_THE_END]
    found = [line for warning in shown for line in terminal.notice("warning", warning)]
    return found + (terminal.notice("error", problem) if problem else [])


def details(view: View) -> list[Text]:
    handoff, spec, report = view.handoff, view.handoff.spec, view.handoff.report
    rows = [("session", f"{spec.agent} {handoff.result.session if handoff.result else spec.session}")]
    running = report if handoff.phase is Phase.RUNNING else None
    gone = running is not None and not running.alive
    heading = Text.assemble((handoff.id, "bold"), "  ", ("stopped", "red") if gone else status.state(handoff))
    if handoff.phase not in OVER:
        if not (gone or view.hosted):
            safe = status.safe_to_close(view)
            heading.append(", ").append(*(("safe to close", "green") if safe else ("not safe to close", "red")))
        rows.append(("where", f"{handoff.workstation}, space {spec.group.space}, tab {spec.group.tab}"))
        rows += [(_label(tree), tree.path or "") for tree in spec.worktrees]
        rows.append(("now", _doing_in_full(view)))
    rows += [
        ("changed", _work(view)),
        ("said", running.said if running else ""),
        *_extras(view),
        ("included", some(handoff.included)),
        ("operations", ", ".join(handoff.operations)),
        ("stale", _age(view)),
    ]
    body = [line for name, text in rows if text for line in paragraph(text, f"  {one_line(name):<11}", 13)]
    body += conversation.question(handoff.id, running.question, 2) if running and running.question else []
    title = Text.assemble("  ", cell(_title(view), width=terminal.console().width - 3))
    return [heading, title, *body, *notices(view), *result(view)]


def _label(tree: Worktree) -> str:
    return "repo" if tree.role == "build" and not alis_place(tree.source) else tree.role


def result(view: View) -> list[Text]:
    """What `back` did, and how to go on. Commands are never wrapped."""
    home = view.handoff.result
    if home is None or view.handoff.phase is not Phase.RETURNED:
        return []
    advice = home.advice + ["The session has a new id, since the old one is still in use here."] * home.forked
    shown = [[Text(f"  {one_line(each)}")] if each.startswith(" ") else paragraph(each) for each in advice]
    if summary := view.handoff.summary:
        shown.append(conversation.summary(summary, view.handoff.workstation))
    return [*(line for each in shown for line in each), Text("Resume it with:"), Text(f"  {one_line(home.resume)}")]


def _mark(view: View, spinner: str) -> tuple[str, str]:
    if status.behind(view, time.time()) == 0:
        return "✓", ""
    if view.handoff.phase not in AT_REST:
        return spinner, ""
    return ("✓", "green") if status.safe_to_close(view) or view.handoff.phase is Phase.RETURNED else ("✗", "red")


def moving(views: list[View]) -> list[Text]:
    spinner, found = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)], []
    names = [cell(_title(view), width=24) for view in views]
    for view, name in zip(views, names, strict=True):
        handoff, safe = view.handoff, status.safe_to_close(view)
        mark = _mark(view, spinner)
        doing = _doing_in_full(view) if handoff.phase in AT_REST else lines.step(view)
        name.align("left", max(each.cell_len for each in names))
        text = f"running on {handoff.workstation}" if safe else doing
        found.append(Text.assemble(mark, f" {handoff.id}  ", name, f"  {text}", no_wrap=True, overflow="ellipsis"))
        if advice := view.progress.advice:
            found += paragraph(f"{advice.message} {advice.hint}", "  ")
    return found


def headed(view: View, shown: list[Text], among: list[View]) -> list[Text]:
    """Where several handoffs are shown, say which one the lines are about."""
    return [cell(f"{view.handoff.id}  {_title(view)}", "bold", 68), *shown] if shown and len(among) > 1 else shown


def verdict(views: list[View]) -> list[Text]:
    """The last word of `start`."""
    shown = []
    for view in views:
        included = view.handoff.included
        travelled = paragraph(f"Ignored files that travelled: {some(included)}.") if included else []
        shown += headed(view, notices(view) + travelled, views)
    first, unsafe = views[0].handoff, [view for view in views if not status.safe_to_close(view)]
    if unsafe:
        return shown + paragraph(_why_not(views, unsafe), Text.assemble(("Not safe to close.", "bold red"), " "))
    safe = Text.assemble(("Safe to close.", "bold green"))
    if len(views) > 1:
        return [*shown, safe.append(f" All {len(views)} sessions are running.")]
    group, ways = first.spec.group, (("Follow it:", "log"), ("See it:", "open"), ("Get it back:", "back"))
    where = paragraph(f"Running on {first.workstation} in {group.space} / {group.tab} ({first.took:.1f} s).", "  ")
    where += paragraph("Old commits follow whenever the laptop is online.", "  ") if views[0].older else []
    return [*shown, safe, *where, *(Text(f"  {how:<13}handoff {command} {first.id}") for how, command in ways)]


def _why_not(views: list[View], unsafe: list[View]) -> str:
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
    if first.phase is Phase.STANDBY:
        return "The session is only on standby. `handoff start` moves it."
    if first.new and first.phase is Phase.ENDED and not first.granted:
        return "The task has not begun."
    if first.phase not in OVER:
        return (
            f"The session stays fenced here until {first.workstation} answers, or `handoff cancel {first.id} --force`."
        )
    cut_short = first.error is None or first.error.code == "agent_exited"
    worked = first.granted and first.phase is Phase.ENDED and cut_short
    return "The session is on this laptop." + f" `handoff back {first.id}` fetches whatever it did there." * worked
