"""How a handoff stands, as users see it: its state, the verdict, its warnings and its JSON."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from handoff.core import codec
from handoff.core.errors import AGENT_GONE, CLOSED_THERE, Notice, taken_over
from handoff.core.laptop_record import Handoff
from handoff.core.phases import COMING_HOME, GRANTED_AWAY, OVER, Pending, Phase, Stage
from handoff.core.records import Progress, Report
from handoff.core.session import Activity
from handoff.core.text import time_of_day

SCHEMA = 1
STILL_CROSSING = "Older commits are still crossing. They may pause while the lid is shut."
NO_HANDOFFS = "No handoffs. `handoff start` makes one."
STALLED_AFTER = 600.0
_SOON_SECONDS = 8 * 3600
FENCE_OPENING = "This session went to"


@dataclass
class View:
    """A handoff's record, with what is known of it only at this moment."""

    handoff: Handoff
    progress: Progress = field(default_factory=Progress)
    # The workstation could not be asked, so this is its last known answer.
    stale: bool = False
    # The progress of the old commits that follow the verdict.
    older: Progress | None = None
    # Whether this is seen on the workstation itself, which cannot say if the laptop is safe to close.
    hosted: bool = False
    # Why the laptop could run the session too, although it is away.
    unfenced: Notice | None = None
    # Whether its work lies beside the checkouts, which still lack some of it.
    unmerged: bool = False
    # For a repeated `start`: that the session lacks edits which were made here since it left.
    edits: Notice | None = None


def state(handoff: Handoff) -> str:
    """Return the word for a handoff's phase that users see."""
    if handoff.phase in COMING_HOME:
        return "returning"
    if handoff.phase in (Phase.REVOKING, Phase.UNDOING):
        return "cancelling"
    if handoff.phase is Phase.ENDED:
        return "failed" if handoff.error else "cancelled"
    return handoff.phase.value


def _is_owned_there(handoff: Handoff) -> bool:
    if handoff.is_pull:
        return handoff.phase not in (Phase.APPLYING, Phase.RETURNED)
    return handoff.phase in GRANTED_AWAY


def fence_message(handoff: Handoff) -> str:
    """Return what the bridge says when it refuses a session that is away."""
    ways = f"See it with `handoff open {handoff.id}`; get it back with `handoff back {handoff.id}`."
    return f"{FENCE_OPENING} {handoff.workstation}. {ways}"


def accepted(report: Report) -> bool:
    """Return whether the session runs there and will go on. ACCEPTED implies verified files and a model's answer."""
    return report.stage is Stage.ACCEPTED and report.alive and report.outlived_login


def refusal(report: Report) -> Notice | None:
    """Return why a handoff that is starting will never be safe, if that is so."""
    if report.stage is Stage.CLOSED:
        return report.error or CLOSED_THERE
    return AGENT_GONE if report.stage is Stage.ACCEPTED and not report.alive else None


def safe_to_close(view: View) -> bool:
    """Return whether it is safe to close the laptop.

    RUNNING is only reached after the fence was set, so the phase proves that. A stale report does not count.
    """
    handoff = view.handoff
    report = handoff.report
    known = not (view.stale or view.hosted or view.unfenced)
    stays_up = report is not None and accepted(report) and report.will_sleep is None
    return known and handoff.phase is Phase.RUNNING and stays_up


def until(handoffs: list[Handoff]) -> str:
    """Return " until 21:00" for the first stop of a workstation that runs one of these, or nothing."""
    times = [each.report.until for each in handoffs if each.phase is Phase.RUNNING and each.report]
    coming = [moment for moment in times if moment > time.time()]
    return f" until {time_of_day(min(coming))}" if coming else ""


def activity(handoff: Handoff) -> Activity:
    """Return what the agent on the workstation was last known to be doing."""
    if handoff.phase in OVER:
        return Activity.EXITED
    return handoff.report.state.activity if handoff.report else Activity.UNAVAILABLE


def stalled(handoff: Handoff) -> bool:
    """Return whether the agent has waited long for the model, with nothing heard. A long tool call is no stall."""
    report = handoff.report
    return report is not None and activity(handoff) is Activity.ACTIVE and report.quiet_for > STALLED_AFTER


def warnings(view: View) -> list[Notice]:
    """List the warnings of both machines, and those that follow from how the handoff stands."""
    handoff = view.handoff
    found = handoff.warnings + (handoff.report.warnings if handoff.report else [])
    name = handoff.workstation
    report = handoff.report if handoff.phase is Phase.RUNNING else None
    if report and report.claim != handoff.takeover.claim:
        found.append(taken_over(handoff.id, report.claimed_by))
    elif report and not report.alive:
        found.append(_agent_exited(handoff, report))
    if report and 0 < report.until < time.time() + _SOON_SECONDS:
        stops = "stops" if report.until > time.time() else "was due to stop"
        message = f"{name} {stops} at {time_of_day(report.until)}, and the session with it."
        hint = f"Once it is up again, `handoff send {handoff.id} continue` has the session go on."
        found.append(Notice("stops_soon", message, hint))
    if handoff.pending is Pending.REVOKE and handoff.granted:
        message = f"{name} has not been told to stop, so the session may still run there."
        found.append(Notice("revoke_owed", message, f"Run `handoff status` once {name} can be reached."))
    if handoff.pending is Pending.KEEP:
        message = f"{name} has not been told that the pull is off, so the session may stay fenced there."
        hint = f"Run `handoff status` once {name} can be reached, or `handoff cancel {handoff.id}` there."
        found.append(Notice("keep_owed", message, hint))
    if view.unmerged:
        message = "Its work is not in your checkout yet."
        found.append(Notice("not_merged", message, f"`handoff status {handoff.id}` says how to merge it."))
    return found + list(filter(None, (view.unfenced, view.edits, view.progress.advice, view.progress.trouble)))


def _agent_exited(handoff: Handoff, report: Report) -> Notice:
    id = handoff.id
    hint = f"`handoff send {id} TEXT` or `handoff open {id}` reopens it; `handoff back {id}` brings its work home."
    if report.restarted:
        return Notice("agent_exited", f"The workstation {handoff.workstation} restarted, which ended the agent.", hint)
    return Notice("agent_exited", f"The agent on {handoff.workstation} is no longer running.", hint)


def behind(view: View, now: float) -> float | None:
    """Return for how many seconds a standby has not been known to be up to date, or None until it first is."""
    progress = view.progress
    if view.handoff.phase is not Phase.STANDBY or not progress.synced_at:
        return None
    return max(1, round(now - progress.synced_at)) if progress.behind or progress.trouble else 0


def public(view: View) -> dict[str, Any]:
    """Return the status that `--json` prints. docs/commands.md describes its fields, which are released."""
    handoff = view.handoff
    progress = view.progress
    spec = handoff.spec
    result = handoff.back.result
    report = handoff.report or Report(Stage.ABSENT)
    # The question, queue, ports and the like are out of date once the session has stopped.
    news = report if handoff.phase is Phase.RUNNING else Report(Stage.ABSENT)
    summary = handoff.back.fetched.summary if result else None
    return {
        "schema": SCHEMA,
        "id": spec.id,
        "state": state(handoff),
        "safe_to_close": safe_to_close(view),
        "owner": "workstation" if _is_owned_there(handoff) else "laptop",
        "stale": view.stale,
        "agent": spec.agent,
        "session": result.session if result else handoff.session_there,
        "title": spec.title,
        "workstation": handoff.workstation,
        "sent_by": spec.sender,
        "group": codec.dump(spec.group),
        "worktrees": [{"role": tree.role, "source": tree.source, "path": tree.path} for tree in spec.worktrees],
        "cwd": result.cwd if result else handoff.remote.cwd,
        "activity": activity(handoff).value,
        "detail": report.state.detail,
        "since": report.state.since or None,
        "stalled": stalled(handoff),
        "question": codec.dump(news.question),
        "resets": news.resets or None,
        "continued": news.continued,
        "queued": news.queued,
        "ports": news.ports,
        "restarted": news.restarted,
        "until": news.until or None,
        "said": summary.said if summary else report.said,
        "commits": len(summary.commits) if summary else report.commits,
        "files_changed": len(summary.files) if summary else report.files_changed,
        "progress": {"step": progress.step, "sent": progress.sent, "total": progress.total},
        "behind": behind(view, time.time()),
        "older_commits": view.older and {"sent": view.older.sent, "total": view.older.total},
        "included": handoff.sent.included,
        "operations": handoff.sent.operations,
        "resume": result.resume if result else None,
        "link": result.link if result else None,
        "advice": result.advice if result else [],
        "warnings": codec.dump(warnings(view)),
        "error": codec.dump(handoff.obstacle or handoff.error),
    }


def public_unrecorded(handoff: Handoff) -> dict[str, Any]:
    """Return the status of a handoff that only the workstation has a record of. Nothing vouches for its fence."""
    return public(View(handoff)) | {"state": "unrecorded", "safe_to_close": False, "warnings": []}
