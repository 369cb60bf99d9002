"""The workstation's account of a handoff. It only reads."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Report
from handoff.core.session import Activity, Pulse
from handoff.core.states import OWNS
from handoff.core.text import one_line
from handoff.endpoint.stay import Stay
from handoff.git.run import fields, git
from handoff.mux import registry as multiplexers
from handoff.store.ledger import Ledger
from handoff.system import processes


def reports(ledger: Ledger, request: messages.Observe) -> dict[str, Report]:
    return {id: report(Stay(ledger, id), detailed=True) for id in request.ids}


def report(stay: Stay, detailed: bool = False) -> Report:
    guest = stay.guest()
    if guest.visit is None or guest.stage not in OWNS:
        return Report(
            guest.stage, pulse=Pulse(Activity.EXITED), error=guest.error, claim=guest.claim, claimed_by=guest.claimed_by
        )
    started, pulse = stay.agent_runs(), stay.pulse()
    alive = started or pulse.live
    survives = guest.outlived_login and (started or not pulse.live or _needs_no_terminal(stay, pulse))
    pulse = replace(pulse, pid=None)
    if guest.dialog and alive:
        pulse = Pulse(Activity.WAITING_INPUT, guest.dialog)
    elif stay.launcher_runs() and not pulse.live:
        pulse = Pulse(Activity.UNAVAILABLE)
    found = Report(guest.stage, alive, survives, pulse, guest.step, guest.error)
    found.claim, found.claimed_by = guest.claim, guest.claimed_by
    if detailed:
        session = stay.current()
        found.lasted = time.time() - pulse.since if pulse.since else 0
        found.quiet_for = min(found.lasted, time.time() - stay.agent.heard(session))
        news = stay.agent.news(session, stay.mark_of_arrival(session))
        found.said = one_line(news.error or news.said, 300)
        with suppress(Failure, OSError):
            found.commits, found.files_changed = _work_done(stay, guest.unpacked)
    return found


def _needs_no_terminal(stay: Stay, pulse: Pulse) -> bool:
    """Of an agent that the launcher did not start. In a plain SSH login it would end with that."""
    holder = processes.find(pulse.pid) if pulse.pid else None
    if holder is None or stay.agent.is_shared(holder) or stay.agent.attach_command(stay.current()):
        return True
    return multiplexers.holding(holder.environment()) is not None


def _work_done(stay: Stay, number: int) -> tuple[int, int]:
    """Commits, and files touched since they arrived. Told by git's cached view and by times: no file is read."""
    from handoff.cargo.crate import Crate

    crate = Crate(stay.folder / "out")
    arrived, commits, touched = (stay.folder / "history").stat().st_mtime_ns, 0, 0
    for tree in (tree for tree in stay.visit().worktrees if (stay.root / tree.place).is_dir()):
        root, sent = stay.root / tree.place, crate.shipment(number).repos[tree.place]
        since = [f"^{sent['head']}"] if sent["head"] else []
        commits += int(git(root, "rev-list", "--count", "HEAD", *since, "--", allow=[128]) or 0)
        tracked = (
            git(root, "diff-index", "-z", "--name-only", sent["head"]) if sent["head"] else git(root, "ls-files", "-z")
        )
        for name in {*fields(tracked), *fields(git(root, "ls-files", "-zo", "--exclude-standard")), *sent["files"]}:
            path = root / name
            if os.path.lexists(path):
                touched += not path.is_dir() and path.lstat().st_ctime_ns > arrived
            else:
                touched += sent["files"].get(name, sent["index"].get(name, "")) is not None
    return commits, touched
