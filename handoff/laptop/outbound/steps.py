"""The steps of the way out: prepare, send and start. The fence, which follows the first, is in fencing.py."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from handoff.core import alis_operations, messages, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, Sent
from handoff.core.phases import Stage
from handoff.core.records import Report
from handoff.core.session import Activity, Profile
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.outbound import fencing, folder_warnings, installers, warnings
from handoff.laptop.outbound.inspection import Inspection
from handoff.laptop.outbound.sync import Sync
from handoff.laptop.overlay.plan import Plan
from handoff.sessions import bridge_check, briefing, kept_flags
from handoff.shipment.folder import Shipment
from handoff.system import dirs
from handoff.transfer.source import Source

# Sessions that leave together share one proof of the fence.
_FRESH_PROOF_SECONDS = 60


class Outbound:
    """One worker's steps out. Each can be run again from its start, by this worker or a later one."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self.sync = Sync(context)
        self.inspection = Inspection(context, self.sync)

    def prepare(self, handoff: Handoff) -> None:
        """Sync, and check all that can be checked before the fence. A cold and a prepared handoff do the same."""
        context = self._context
        agent = context.agent
        session = handoff.spec.session
        # With no link, the session will most likely stay, and its turn is left alone.
        if handoff.request.by_lid and context.is_online():
            fencing.fence_ahead(context, handoff)
        # Limits are asked for afresh, whatever a standby was told earlier.
        agent.settings.forget()
        if not handoff.spec.is_standby:
            agent.sessions.expect_fence(session)
        with ThreadPoolExecutor(1) as pool:
            proof = pool.submit(bridge_check.require_obedience, agent, handoff, _FRESH_PROOF_SECONDS)
            plan = self.sync.run(handoff)
            proof.result()
        link = context.link()
        context.reporter.step(f"starting {agent.label} on {handoff.workstation}")
        reading_back = link.send(messages.Ready(handoff.id))
        no_setup = installers.no_setup(link, agent.name, handoff.workstation, handoff.spec.worktrees)
        context.journal.warn(handoff.id, *warnings.before_fence(agent, handoff, self.sync.repos), *no_setup)
        self.inspection.begin(handoff)
        readback = reading_back.result()
        # A check may have failed there only because a file has changed since it was sent.
        if (readback.missing or readback.outcomes) and self.sync.send_new_changes(link):
            readback = link.call(messages.Ready(handoff.id))
        self.sync.overlay.verify(link, handoff, plan, readback)

    def send(self, handoff: Handoff) -> None:
        """Send the history and the last changes of the fenced session, and record them once they are verified."""
        context = self._context
        agent = context.agent
        session = handoff.spec.session
        link = context.link()
        context.reporter.step("sending history and last changes")
        mark = agent.history.mark(session)
        profile = self.sync.profile(handoff)
        Source(agent, [session]).export(context.folder / "history")
        shipment = self.sync.pack(context.folder / "history")
        # The user may have changed the set-up since it was sent.
        plan = self.sync.overlay.plan(handoff)
        self.sync.overlay.send(link, handoff, plan)
        unpacking = self.sync.send(link, shipment, profile)
        context.reporter.step("verifying")
        staying = warnings.find_staying(agent, session, self.sync.repos, plan)
        outputs = unpacking.result()
        self.sync.overlay.verify(link, handoff, plan)
        for export in ("history", "ahead"):
            shutil.rmtree(context.folder / export, ignore_errors=True)
        self._record_sent(handoff, shipment, mark, profile, plan, staying, outputs)

    def _record_sent(
        self,
        handoff: Handoff,
        shipment: Shipment,
        mark: int,
        profile: Profile,
        plan: Plan,
        staying: warnings.Staying,
        outputs: str,
    ) -> None:
        """Record what has left, what the user is warned of, and what the agent will be told."""
        context = self._context
        agent = context.agent
        session = handoff.spec.session
        apart = warnings.shared_checkout(context.journal, handoff)
        notices = warnings.before_leaving(agent, handoff.spec, profile, staying) + ([apart] if apart else [])
        context.journal.warn(handoff.id, *notices, *plan.warnings())
        moves = briefing.moves(agent.name, session, self._changed_paths(handoff, outputs))
        sent = Sent(
            shipment.number,
            mark,
            moves=briefing.with_home_forms(moves),
            operations=alis_operations.unfinished(agent.history.texts(session, alis_operations.MARK)),
            included=[dirs.short(repo.root / name) for repo in self.sync.repos for name in repo.included],
            owes_commits=bool(shipment.cuts),
            flags=kept_flags.without_secrets(agent.settings.resume_flags(context.session(handoff), profile)),
        )
        sent.inodes = {tree.place: Path(tree.source).stat().st_ino for tree in handoff.spec.worktrees}
        left = staying.work + plan.left_behind()
        facts = folder_warnings.for_the_agent(handoff.spec, staying.of_folders) + ([apart.message] if apart else [])
        if shipment.jj:
            facts.append("jj's operation log stayed on the laptop. If this machine has no jj, use git.")
        ignored = [part.name for part in staying.ignored_files]
        sent.note = briefing.on_arrival(replace(handoff, sent=sent), moves, ignored, left, facts)
        context.journal.record_sent(handoff.id, sent, profile)

    def _changed_paths(self, handoff: Handoff, outputs: str) -> dict[str, str]:
        """Return the workstation's path for each of the session's folders. `outputs` is that of stored tool output."""
        agent = self._context.agent
        paths = {tree.source: tree.path or "" for tree in handoff.spec.worktrees}
        session = agent.sessions.find(handoff.spec.session)
        # A session that came back beside its checkouts knows them by the paths of that copy.
        if session and (earlier := self._context.journal.returned_to(Path(session.cwd))):
            copies = {str(dirs.returned(earlier.id) / tree.place): tree.source for tree in earlier.spec.worktrees}
            paths |= {copy: paths[source] for copy, source in copies.items() if source in paths}
        paths[os.fspath(agent.settings.memory(Path(handoff.source_cwd)) or "")] = handoff.remote.memory
        paths[os.fspath(agent.history.outputs(handoff.spec.session) or "")] = outputs
        return paths

    def start(self, handoff: Handoff) -> None:
        """Hand over the grant, and wait until the model has answered on the workstation."""
        context = self._context
        context.reporter.step(f"waiting for the model on {handoff.workstation}")
        sent = handoff.sent
        launch = messages.Launch(handoff.id, sent.shipment, handoff.request.prompt, sent.note, sent.moves)
        if handoff.request.lid_closed:
            # The laptop stays awake only for this reply.
            context.journal.record_report(handoff, context.link().call(replace(launch, is_alone=True)))
        elif not self.inspection.is_done():
            # The agent starts while the inspection ends. This reply may be old by then, and is not read.
            context.link().send(launch)
        self.inspection.finish(handoff)
        while True:
            is_alone = bool(context.handoff().request.lid_closed)
            report = context.link().call(replace(launch, is_alone=is_alone))
            context.journal.record_report(handoff, report)
            # The laptop may have slept since. An agent that has ended by now may have done a night's work first.
            if status.accepted(report) or (is_alone and report.stage is Stage.ACCEPTED and not report.alive):
                fencing.release_host(handoff)
                return
            if problem := status.refusal(report):
                raise Failure.of(problem)
            if report.stage is Stage.ACCEPTED and launch.known and launch.known.stage is Stage.ACCEPTED:
                # This login had to open the pane itself. End it, and see whether the agent lives on.
                context.hang_up()
            context.reporter.step(_describe_start(handoff, report))
            launch = replace(launch, known=report)


def _describe_start(handoff: Handoff, report: Report) -> str:
    if report.state.activity is Activity.WAITING_INPUT:
        return f"the agent asks (`handoff open {handoff.id}` to answer): {report.state.detail}"
    return report.step or f"waiting for the model on {handoff.workstation}"
