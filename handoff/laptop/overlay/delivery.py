"""Getting a session's set-up to the workstation, and having it verified there."""

from __future__ import annotations

from collections.abc import Callable

from handoff.core import messages
from handoff.core.overlay import Manifest
from handoff.core.readback import Readback
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.overlay.plan import REFUSED, Plan
from handoff.laptop.overlay.verification import Verification
from handoff.link.client import Link


class Delivery:
    """What one worker knows of its handoff's overlay."""

    def __init__(self, context: StepContext, session_of: Callable[[Handoff], Session]) -> None:
        self._context, self._session_of = context, session_of
        # As the workstation has it, if this worker knows, and as it was when it was last read back.
        self._manifest: Manifest | None = None
        self._verified: tuple[Manifest | None, Verification] | None = None
        # Limits that turned out not to hold, and that the user had waived.
        self._waived: list[str] = []

    def begin(self, handoff: Handoff) -> None:
        """A standby may have left an overlay there. Any other handoff starts with none."""
        self._manifest = None if handoff.prepared else Manifest()

    def plan(self, handoff: Handoff) -> Plan:
        agent, session = self._context.agent, self._session_of(handoff)
        return Plan(agent, session, handoff.spec.worktrees, handoff.without + self._waived)

    def send(self, link: Link, handoff: Handoff, plan: Plan) -> None:
        """Send what has changed, or refuse a limit that cannot travel."""
        plan.ask(link)
        self._require_limits(plan)
        manifest, blobs = plan.pack()
        if manifest != self._manifest:
            request = messages.PutOverlay(handoff.spec, manifest, list(map(len, blobs.values())))
            link.send(request, b"".join(blobs.values())).result()
            self._manifest = manifest

    def verify(self, link: Link, handoff: Handoff, plan: Plan, readback: Readback | None = None) -> None:
        """Judge a plan that was sent by a readback, and refuse a limit that does not hold.

        Without one, the last serves if the overlay has not changed since.
        """
        if readback is None and (self._verified is None or self._verified[0] != self._manifest):
            readback = link.call(messages.Ready(handoff.id, busy=False))
        if readback is not None:
            self._verified = (self._manifest, Verification(self._context.agent, self._session_of(handoff), readback))
        assert self._verified
        waived = plan.judge(self._verified[1].fault)
        self._require_limits(plan)
        if waived:
            self._waived += waived
            self.send(link, handoff, plan)

    def _require_limits(self, plan: Plan) -> None:
        if refusal := plan.refusal():
            with self._context.journal.edit(self._context.id) as record:
                record.refused = [[entry.item.name, entry.digest, *entry.secrets] for entry in plan.of(REFUSED)]
            raise refusal
