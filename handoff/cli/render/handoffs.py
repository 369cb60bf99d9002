"""Handoffs in words."""

from __future__ import annotations

import time

from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import cell, paragraph
from handoff.core import status
from handoff.core.records import Handoff
from handoff.core.session import Activity
from handoff.core.states import AT_REST, OVER, Phase
from handoff.core.status import View
from handoff.core.text import counted, duration, one_line, some

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_DOING = {
    Activity.ACTIVE: "thinking",
    Activity.RUNNING_TOOL: "running",
    Activity.WAITING_INPUT: "needs input",
    Activity.EXITED: "agent died",
    Activity.UNAVAILABLE: "not known",
}


def _title(view: View) -> str:
    return one_line(view.handoff.spec.title) or view.handoff.spec.session


def _doing(view: View) -> tuple[str, str, str]:
    """What a handoff is doing in a word or two, the detail, and their colour."""
    handoff, report = view.handoff, view.handoff.report
    if handoff.phase in OVER:
        return status.state(handoff), "", "red" if handoff.error else "dim"
    if handoff.phase is not Phase.RUNNING or report is None:
        step = lines.step(view)
        return status.state(handoff), "" if step == status.state(handoff) else step, ""
    activity = report.state.activity
    word = "stalled" if status.stalled(handoff) else _DOING.get(activity, activity.value)
    word += f" {duration(report.lasted)}" if report.lasted else ""
    troubled = status.stalled(handoff) or activity in (Activity.WAITING_INPUT, Activity.RETRYING)
    return word, one_line(report.state.detail), "red" if not report.alive else "yellow" if troubled else "green"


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
    if not views:
        return [Text(status.NO_HANDOFFS)]
    rows = [[*map(cell, (v.handoff.id, v.handoff.workstation, _title(v), _work(v))), _now(v)] for v in views]
    header, *shown = terminal.table(["ID", "ON", "SESSION", "CHANGED", "NOW"], rows, ["ON", "SESSION", "CHANGED"])
    found = [header]
    for view, line in zip(views, shown, strict=True):
        handoff = view.handoff
        problem = handoff.obstacle or handoff.error
        said = handoff.report.said if handoff.report and handoff.phase is Phase.RUNNING else ""
        remarks = [_doing(view)[1], _age(view), problem.message if problem else said and f"“{said}”"]
        remarks += [each.message for each in status.warnings(view) if each.code in ("revoke_owed", "taken_over")]
        room = terminal.console().width - 9
        found += [line, *(Text.assemble(" " * 8, cell(remark, "dim", room)) for remark in remarks if remark)]
    return found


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
    shown = [w for w in status.warnings(view) if handoff.phase is not Phase.ENDED or w.code == "revoke_owed"]
    found = [line for warning in shown for line in terminal.notice("warning", warning)]
    return found + (terminal.notice("error", problem) if problem else [])


def details(view: View) -> list[Text]:
    handoff, spec, report = view.handoff, view.handoff.spec, view.handoff.report
    rows = [("session", f"{spec.agent} {handoff.result.session if handoff.result else spec.session}")]
    heading = Text.assemble((handoff.id, "bold"), f"  {status.state(handoff)}")
    if handoff.phase not in OVER:
        safe = status.safe_to_close(view)
        heading.append(", ").append(*(("safe to close", "green") if safe else ("not safe to close", "red")))
        rows.append(("where", f"{handoff.workstation}, space {spec.group.space}, tab {spec.group.tab}"))
        rows += [(tree.role, tree.path or "") for tree in spec.worktrees]
        rows.append(("now", _doing_in_full(view)))
    rows += [
        ("changed", _work(view)),
        ("said", report.said if report and handoff.phase is Phase.RUNNING else ""),
        ("included", some(handoff.included)),
        ("operations", ", ".join(handoff.operations)),
        ("stale", _age(view)),
    ]
    body = [line for name, text in rows if text for line in paragraph(text, f"  {one_line(name):<11}", 13)]
    return [Text.assemble(heading, "  ", cell(_title(view), width=40)), *body, *notices(view), *result(view)]


def result(view: View) -> list[Text]:
    """What `back` did, and how to go on. Commands are never wrapped."""
    home = view.handoff.result
    if home is None or view.handoff.phase is not Phase.RETURNED:
        return []
    advice = home.advice + ["The session has a new id, since the old one is still in use here."] * home.forked
    shown = [[Text(f"  {one_line(each)}")] if each.startswith(" ") else paragraph(each) for each in advice]
    return [*(line for each in shown for line in each), Text("Resume it with:"), Text(f"  {one_line(home.resume)}")]


def moving(views: list[View]) -> list[Text]:
    """One line each."""
    spinner, found = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)], []
    names = [cell(_title(view), width=24) for view in views]
    for view, name in zip(views, names, strict=True):
        handoff, safe = view.handoff, status.safe_to_close(view)
        good = safe or handoff.phase is Phase.RETURNED
        mark = (spinner, "") if handoff.phase not in AT_REST else ("✓", "green") if good else ("✗", "red")
        doing = _doing_in_full(view) if handoff.phase in AT_REST else lines.step(view)
        name.align("left", max(each.cell_len for each in names))
        text = f"running on {handoff.workstation}" if safe else doing
        found.append(Text.assemble(mark, f" {handoff.id}  ", name, f"  {text}", no_wrap=True, overflow="ellipsis"))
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
    group = first.spec.group
    where = paragraph(f"Running on {first.workstation} in {group.space} / {group.tab} ({first.took:.1f} s).", "  ")
    return [*shown, safe, *where, Text(f"  See it: handoff open {first.id}    Get it back: handoff back {first.id}")]


def _why_not(views: list[View], unsafe: list[View]) -> str:
    first = views[0].handoff
    if len(views) > 1:
        how = "could not be asked about" if all(view.stale for view in unsafe) else "did not make it"
        return f"{len(unsafe)} of {len(views)} sessions {how}."
    if views[0].stale and first.phase is Phase.RUNNING:
        return f"{first.workstation} cannot be asked whether the session still runs there."
    if first.phase not in OVER:
        return (
            f"The session stays fenced here until {first.workstation} answers, or `handoff cancel {first.id} --force`."
        )
    cut_short = first.error is None or first.error.code == "agent_exited"
    worked = first.granted and first.phase is Phase.ENDED and cut_short
    return "The session is on this laptop." + f" `handoff back {first.id}` fetches whatever it did there." * worked
