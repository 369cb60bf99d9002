"""The public view of a handoff."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from handoff.core import codec
from handoff.core.errors import AGENT_GONE, CLOSED_THERE, Notice, taken_over
from handoff.core.records import Handoff, Progress, Report
from handoff.core.session import Activity
from handoff.core.states import COMING_HOME, GRANTED_AWAY, OVER, Pending, Phase, Stage

SCHEMA = 1
NO_HANDOFFS = "No handoffs. `handoff start` makes one."
STALLED_AFTER = 600.0
FENCE_OPENING = "This session went to"


@dataclass
class View:
    handoff: Handoff
    progress: Progress = field(default_factory=Progress)
    # The workstation could not be asked, so this is its last known answer.
    stale: bool = False
    # Of the old commits that follow the verdict.
    older: Progress | None = None
    # Seen on the workstation itself, which knows nothing of the lid.
    hosted: bool = False
    # Why the laptop could run the session too, although it is away.
    unfenced: Notice | None = None


def state(handoff: Handoff) -> str:
    if handoff.phase in COMING_HOME:
        return "returning"
    if handoff.phase in (Phase.REVOKING, Phase.UNDOING):
        return "cancelling"
    if handoff.phase is Phase.ENDED:
        return "failed" if handoff.error else "cancelled"
    return handoff.phase.value


def fence_message(handoff: Handoff) -> str:
    ways = f"See it with `handoff open {handoff.id}`; get it back with `handoff back {handoff.id}`."
    return f"{FENCE_OPENING} {handoff.workstation}. {ways}"


def accepted(report: Report) -> bool:
    """ACCEPTED can only be reached through verified files and a real answer."""
    return report.stage is Stage.ACCEPTED and report.alive and report.outlived_login


def refusal(report: Report) -> Notice | None:
    """Why a handoff that is starting will never be safe."""
    if report.stage is Stage.CLOSED:
        return report.error or CLOSED_THERE
    return AGENT_GONE if report.stage is Stage.ACCEPTED and not report.alive else None


def safe_to_close(view: View) -> bool:
    """RUNNING can only be reached through the fence. An answer from some time ago says nothing of now."""
    handoff = view.handoff
    known = not (view.stale or view.hosted or view.unfenced)
    return known and handoff.phase is Phase.RUNNING and handoff.report is not None and accepted(handoff.report)


def activity(handoff: Handoff) -> Activity:
    if handoff.phase in OVER:
        return Activity.EXITED
    return handoff.report.state.activity if handoff.report else Activity.UNAVAILABLE


def stalled(handoff: Handoff) -> bool:
    """Waiting for the model, with nothing heard for a long time. A long tool call is shown as that."""
    report = handoff.report
    return report is not None and activity(handoff) is Activity.ACTIVE and report.quiet_for > STALLED_AFTER


def warnings(view: View) -> list[Notice]:
    handoff = view.handoff
    found = handoff.warnings + (handoff.report.warnings if handoff.report else [])
    name, id = handoff.workstation, handoff.id
    if handoff.phase is Phase.RUNNING and handoff.report and handoff.report.claim != handoff.claim:
        found.append(taken_over(id, handoff.report.claimed_by))
    elif handoff.phase is Phase.RUNNING and handoff.report and not handoff.report.alive:
        hint = f"`handoff send {id} TEXT` or `handoff open {id}` reopens it; `handoff back {id}` brings its work home."
        message = f"The agent on {name} is no longer running."
        message = f"The workstation {name} restarted, which ended the agent." if handoff.report.restarted else message
        found.append(Notice("agent_exited", message, hint))
    if handoff.pending is Pending.REVOKE and handoff.granted:
        message = f"{name} has not been told to stop, so the session may still run there."
        found.append(Notice("revoke_owed", message, f"Run `handoff status` once {name} can be reached."))
    return found + list(filter(None, (view.unfenced, view.progress.advice, view.progress.trouble)))


def behind(view: View, now: float) -> float | None:
    """For how many seconds a standby has not been known to be level. None until it first is."""
    progress = view.progress
    if view.handoff.phase is not Phase.STANDBY or not progress.level:
        return None
    return max(1, round(now - progress.level)) if progress.behind or progress.trouble else 0


def public(view: View) -> dict[str, Any]:
    handoff, progress = view.handoff, view.progress
    spec, home, report = handoff.spec, handoff.result, handoff.report
    news = report if report and handoff.phase is Phase.RUNNING else Report(Stage.ABSENT)
    summary = handoff.summary if home else None
    return {
        "schema": SCHEMA,
        "id": spec.id,
        "state": state(handoff),
        "safe_to_close": safe_to_close(view),
        "owner": "workstation" if handoff.phase in GRANTED_AWAY else "laptop",
        "stale": view.stale,
        "agent": spec.agent,
        "session": home.session if home else spec.session,
        "title": spec.title,
        "workstation": handoff.workstation,
        "sent_by": spec.sender,
        "group": codec.dump(spec.group),
        "worktrees": [{"role": tree.role, "source": tree.source, "path": tree.path} for tree in spec.worktrees],
        "cwd": home.cwd if home else handoff.cwd,
        "activity": activity(handoff).value,
        "detail": report.state.detail if report else "",
        "since": report.state.since if report and report.state.since else None,
        "stalled": stalled(handoff),
        "question": codec.dump(news.question),
        "resets": news.resets or None,
        "continued": news.continued,
        "queued": news.queued,
        "ports": news.ports,
        "restarted": news.restarted,
        "said": summary.said if summary else report.said if report else "",
        "commits": len(summary.commits) if summary else report.commits if report else 0,
        "files_changed": len(summary.files) if summary else report.files_changed if report else 0,
        "progress": {"step": progress.step, "sent": progress.sent, "total": progress.total},
        "behind": behind(view, time.time()),
        "older_commits": view.older and {"sent": view.older.sent, "total": view.older.total},
        "included": handoff.included,
        "operations": handoff.operations,
        "resume": home.resume if home else None,
        "advice": home.advice if home else [],
        "warnings": codec.dump(warnings(view)),
        "error": codec.dump(handoff.obstacle or handoff.error),
    }


def public_unrecorded(handoff: Handoff) -> dict[str, Any]:
    """Of a handoff that only the workstation has a record of. Nothing here vouches for its fence."""
    return public(View(handoff)) | {"state": "unrecorded", "safe_to_close": False, "warnings": []}
