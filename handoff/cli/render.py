"""Handoffs in words."""

from __future__ import annotations

import time

from handoff.cli import style
from handoff.cli.style import BOLD, DIM, GREEN, RED, YELLOW, paint
from handoff.core import status
from handoff.core.records import Handoff
from handoff.core.session import Activity
from handoff.core.states import AT_REST, OVER, Phase
from handoff.core.status import View
from handoff.core.text import counted, duration, one_line, size, some

_DOING = {
    Activity.ACTIVE: "thinking",
    Activity.RUNNING_TOOL: "running",
    Activity.WAITING_INPUT: "needs input",
    Activity.EXITED: "agent died",
    Activity.UNAVAILABLE: "running, activity not known",
}


def title(view: View) -> str:
    return one_line(view.handoff.visit.title) or view.handoff.visit.session


def step(view: View, with_bytes: bool = True) -> str:
    progress = view.progress
    text = one_line(progress.step) or status.state(view.handoff)
    if progress.trouble:
        return f"{one_line(progress.trouble.message)} Trying again."
    if with_bytes and progress.total and text.startswith(("copying", "sending")):
        return f"{text}, {size(progress.sent)} of {size(progress.total)}"
    return text


def doing(view: View) -> tuple[str, str]:
    """What a handoff is doing, in a few words, and their colour."""
    handoff, report = view.handoff, view.handoff.report
    if handoff.phase in OVER:
        return status.state(handoff), RED if handoff.error else DIM
    if handoff.phase is not Phase.RUNNING or report is None:
        return step(view), ""
    activity = report.pulse.activity
    word = "stalled" if status.stalled(handoff) else _DOING.get(activity, activity.value)
    word += f" {duration(report.lasted)}" if report.lasted else ""
    text = f"{word}: {one_line(report.pulse.detail)}" if report.pulse.detail else word
    troubled = status.stalled(handoff) or activity in (Activity.WAITING_INPUT, Activity.RETRYING)
    return text, RED if not report.alive else YELLOW if troubled else GREEN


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


def overview(views: list[View]) -> list[str]:
    if not views:
        return ["No handoffs. `handoff start` makes one."]
    rows = [[v.handoff.id, v.handoff.workstation, title(v), _work(v), doing(v)[0]] for v in views]
    header, *lines = style.table(
        ["ID", "ON", "SESSION", "CHANGED", "NOW"], rows, {2: False, 4: False}, [doing(v)[1] for v in views]
    )
    found = [header]
    for view, line in zip(views, lines, strict=True):
        handoff = view.handoff
        problem = handoff.setback or handoff.error
        said = handoff.report.said if handoff.report and handoff.phase is Phase.RUNNING else ""
        remarks = [_age(view), problem.message if problem else said and f"“{said}”"]
        remarks += [warning.message for warning in status.warnings(view) if warning.code == "revoke_owed"]
        found += [
            line,
            *(paint(style.fit(" " * 8 + one_line(remark), style.columns() - 1), DIM) for remark in remarks if remark),
        ]
    return found


def unrecorded(handoffs: list[Handoff]) -> list[str]:
    if not handoffs:
        return []
    rows = [[h.id, h.workstation, h.visit.sender or "not known", title(View(h)), doing(View(h))[0]] for h in handoffs]
    hint = "`handoff back ID` or `handoff cancel ID` takes one over. Another laptop that sent it then stays fenced."
    table = style.table(["ID", "ON", "SENT BY", "SESSION", "NOW"], rows, {3: False, 4: False})
    return ["This laptop has no record of these:", *table, style.wrapped(hint, rest="")]


def notices(view: View) -> list[str]:
    handoff = view.handoff
    problem = handoff.setback or handoff.error
    shown = [w for w in status.warnings(view) if handoff.phase is not Phase.ENDED or w.code == "revoke_owed"]
    return [style.notice("warning", warning) for warning in shown] + (
        [style.notice("error", problem)] if problem else []
    )


def details(view: View) -> list[str]:
    handoff, visit, report = view.handoff, view.handoff.visit, view.handoff.report
    safe, running = status.safe_to_close(view), handoff.phase is Phase.RUNNING
    verdict = (
        paint("safe to close", GREEN) if safe else "" if handoff.phase in OVER else paint("not safe to close", RED)
    )
    rows = [("session", f"{visit.agent} {handoff.homecoming.session if handoff.homecoming else visit.session}")]
    if handoff.phase not in OVER:
        rows.append(("where", f"{handoff.workstation}, space {visit.group.space}, tab {visit.group.tab}"))
        rows += [(tree.role, tree.path or "") for tree in visit.worktrees]
        rows.append(("now", doing(view)[0]))
    rows += [
        ("changed", _work(view)),
        ("said", report.said if report and running else ""),
        ("included", some(handoff.included)),
        ("operations", ", ".join(handoff.operations)),
        ("stale", _age(view)),
    ]
    lines = [style.wrapped(text, f"  {one_line(name):<11}", " " * 13) for name, text in rows if text]
    state = ", ".join(filter(None, (status.state(handoff), verdict)))
    heading = f"{paint(handoff.id, BOLD)}  {state}  {style.fit(title(view), 40)}"
    return [heading, *lines, *notices(view), *homecoming(view)]


def homecoming(view: View) -> list[str]:
    home = view.handoff.homecoming
    if home is None or view.handoff.phase is not Phase.RETURNED:
        return []
    advice = [f"  {one_line(line)}" if line.startswith(" ") else style.wrapped(line) for line in home.advice]
    if home.forked:
        advice.append(style.wrapped("The session has a new id, since the old one is still in use here."))
    return [*advice, "Resume it with:", f"  {one_line(home.resume)}"]


def rows(views: list[View], spinner: str) -> list[str]:
    """One line each, while they move."""
    lines = []
    for view in views:
        handoff = view.handoff
        good = status.safe_to_close(view) or handoff.phase is Phase.RETURNED
        mark, colour = (spinner, "") if handoff.phase not in AT_REST else ("✓", GREEN) if good else ("✗", RED)
        text = f"running on {handoff.workstation}" if status.safe_to_close(view) else doing(view)[0]
        name = style.fit(title(view), 24)
        name += " " * (max(style.width(style.fit(title(other), 24)) for other in views) - style.width(name))
        lines.append(paint(mark, colour) + style.fit(f" {handoff.id}  {name}  {text}", style.columns() - 2))
    return lines


def headed(view: View, lines: list[str], among: list[View]) -> list[str]:
    """Where several handoffs are shown, say which one the lines are about."""
    heading = paint(f"{view.handoff.id}  {style.fit(title(view), 60)}", BOLD)
    return [heading, *lines] if lines and len(among) > 1 else lines


def verdict(views: list[View]) -> list[str]:
    """The last word of `start`."""
    lines = []
    for view in views:
        found = notices(view)
        if view.handoff.included:
            found.append(style.wrapped(f"Ignored files that travelled: {some(view.handoff.included)}."))
        lines += headed(view, found, views)
    first, unsafe = views[0].handoff, [view for view in views if not status.safe_to_close(view)]
    if not unsafe and len(views) == 1:
        group, took = first.visit.group, f" ({first.took:.1f} s)"
        where = style.wrapped(f"Running on {first.workstation} in {group.space} / {group.tab}{took}.", "  ")
        commands = f"  See it: handoff open {first.id}    Get it back: handoff back {first.id}"
        return [*lines, paint("Safe to close.", f"{BOLD};{GREEN}"), where, commands]
    if not unsafe:
        return [*lines, paint("Safe to close.", f"{BOLD};{GREEN}") + f" All {len(views)} sessions are running."]
    if len(views) > 1:
        how = "could not be asked about" if all(view.stale for view in unsafe) else "did not make it"
        why = f"{len(unsafe)} of {len(views)} sessions {how}."
    elif views[0].stale and first.phase is Phase.RUNNING:
        why = f"{first.workstation} cannot be asked whether the session still runs there."
    elif first.phase in OVER:
        why = "The session is on this laptop."
        if _may_have_worked(views[0]):
            why += f" `handoff back {first.id}` fetches whatever it did there."
    else:
        why = (
            f"The session stays fenced here until {first.workstation} answers, or `handoff cancel {first.id} --force`."
        )
    text = style.wrapped(f"Not safe to close. {why}")
    return [*lines, paint(text[:18], f"{BOLD};{RED}") + text[18:]]


def _may_have_worked(view: View) -> bool:
    handoff = view.handoff
    return (
        handoff.granted
        and handoff.phase is Phase.ENDED
        and (handoff.error is None or handoff.error.code == "agent_exited")
    )
