"""Getting a session's set-up to the workstation, and having it verified there."""

from __future__ import annotations

from collections.abc import Iterable

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, RefusedLimit
from handoff.core.overlay import Manifest
from handoff.core.readback import Readback
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.overlay.plan import REFUSED, Plan
from handoff.laptop.overlay.verification import Verification
from handoff.link.client import Link

# A cut link loses no more than this of a large set-up.
_BATCH_BYTES = 8_000_000


class Delivery:
    """What one worker knows of its handoff's overlay."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        # What the workstation has, if this worker knows.
        self._manifest: Manifest | None = None
        # The last readback, and what the workstation had then.
        self._verification: Verification | None = None
        self._verified_manifest: Manifest | None = None
        # Limits that turned out not to hold, and that the user had waived.
        self._waived: list[str] = []

    def begin(self, handoff: Handoff) -> None:
        """Forget what was sent. A standby may have left an overlay there, and any other handoff starts with none."""
        self._manifest = None if handoff.standby.prepared else Manifest()

    def plan(self, handoff: Handoff) -> Plan:
        """Return what of the session's set-up would travel now."""
        without = handoff.request.without + self._waived
        return Plan(self._context.agent, self._context.session(handoff), handoff.spec.worktrees, without)

    def send(self, link: Link, handoff: Handoff, plan: Plan) -> None:
        """Send what has changed, or refuse a limit that cannot travel."""
        # Try twice: until the handoff is admitted, the workstation may free a file that it has just said it holds.
        if not (self._try_to_send(link, handoff, plan) or self._try_to_send(link, handoff, plan)):
            message = f"Files of the session's set-up keep disappearing on {handoff.workstation}."
            raise Failure("io_error", message, "Check what deletes ~/.local/state/handoff/overlay-files there.")

    def _try_to_send(self, link: Link, handoff: Handoff, plan: Plan) -> bool:
        plan.ask(link)
        self._require_limits(plan)
        manifest, blobs = plan.pack()
        if manifest != self._manifest:
            *earlier, last = _batches(blobs.values())
            for batch in earlier:
                _put(link, handoff, None, batch)
            if not _put(link, handoff, manifest, last):
                return False
            self._manifest = manifest
        return True

    def verify(self, link: Link, handoff: Handoff, plan: Plan, readback: Readback | None = None) -> None:
        """Check a plan that has been sent against a readback, and refuse a limit that does not hold.

        With no readback given, the last one is used if the overlay has not changed since.
        """
        if readback is not None or self._verification is None or self._verified_manifest != self._manifest:
            readback = readback or link.call(messages.Ready(handoff.id))
            self._verification = Verification(self._context.agent, self._context.session(handoff), readback)
            self._verified_manifest = self._manifest
        waived = plan.judge(self._verification.fault)
        self._require_limits(plan)
        if waived:
            self._waived += waived
            self.send(link, handoff, plan)

    def _require_limits(self, plan: Plan) -> None:
        """Refuse the handoff if a limit cannot hold, and record which."""
        if refusal := plan.refusal():
            limits = [RefusedLimit(entry.item.name, entry.digest, entry.secrets) for entry in plan.of(REFUSED)]
            self._context.journal.record_refused(self._context.id, limits)
            raise refusal


def _batches(contents: Iterable[bytes]) -> list[list[bytes]]:
    """Divide files among requests. There is always at least one."""
    batches: list[list[bytes]] = [[]]
    weight = 0
    for content in contents:
        if weight and weight + len(content) > _BATCH_BYTES:
            batches.append([])
            weight = 0
        batches[-1].append(content)
        weight += len(content)
    return batches


def _put(link: Link, handoff: Handoff, manifest: Manifest | None, batch: list[bytes]) -> bool:
    return link.send(messages.PutOverlay(handoff.spec, manifest, list(map(len, batch))), b"".join(batch)).result()
