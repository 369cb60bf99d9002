"""Telling the user, once the lid is open again, what went, what stayed and why."""

from __future__ import annotations

from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, OWNS, Phase
from handoff.core.text import counted
from handoff.laptop.lid.choice import named
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.lid_service import Closing
from handoff.system import retry

# For the network to come up, and a worker to ask how its handoff has ended.
_PATIENCE_SECONDS = 30


def wait_for_outcomes(journal: LaptopJournal, closing: Closing) -> None:
    """Wait a while for each handoff's verdict, which the laptop may have slept through."""
    retry.until(lambda: all(each.phase in AT_REST for each in _handoffs(journal, closing)), _PATIENCE_SECONDS, 0.2)


def _handoffs(journal: LaptopJournal, closing: Closing) -> list[Handoff]:
    return [journal.latest(id) for id in closing.handoffs if journal.has(id)]


def title(journal: LaptopJournal, closing: Closing) -> str:
    """Return how many sessions went, and how many stayed."""
    handoffs = _handoffs(journal, closing)
    went = sum(map(_has_gone, handoffs))
    unsure = sum(map(_is_in_doubt, handoffs))
    counts = {"went": went, "may have gone": unsure, "stayed": len(handoffs) - went - unsure + len(closing.stayed)}
    return "At the lid, " + " and ".join(
        f"{counted(count, 'session')} {verb}" for verb, count in counts.items() if count
    )


def sentences(journal: LaptopJournal, closing: Closing) -> list[str]:
    """Return what became of each session, and how to get it back."""
    return [_outcome(handoff) for handoff in _handoffs(journal, closing)] + closing.stayed


def _has_gone(handoff: Handoff) -> bool:
    if handoff.phase is Phase.STARTING:
        return handoff.report is not None and handoff.report.stage in OWNS
    return handoff.granted and handoff.error is None


def _is_in_doubt(handoff: Handoff) -> bool:
    return handoff.phase is Phase.STARTING and not _has_gone(handoff)


def _outcome(handoff: Handoff) -> str:
    id = handoff.id
    name = named(handoff.spec.title or handoff.spec.session)
    there = handoff.workstation
    if handoff.phase is Phase.RETURNED:
        return f"{name} went to {there}, and has come home."
    if _is_in_doubt(handoff):
        return (
            f"{name} may have gone to {there}: the link was cut as it was handed over. It stays fenced here until "
            f"{there} answers, or `handoff cancel {id} --force`."
        )
    if _has_gone(handoff) and handoff.phase is Phase.STARTING:
        return f"{name} went to {there}, which has yet to say how it is doing. `handoff back {id}` brings it home."
    if _has_gone(handoff):
        return f"{name} went to {there}. `handoff back {id}` brings it home."
    if handoff.phase is Phase.REVOKING and handoff.error:
        return f"{name} did not go on there. {handoff.error.message} It stays fenced here until {there} answers."
    notices = [handoff.error, *(each for each in handoff.warnings if each.code in ("lid_called_off", "turn_stopped"))]
    reasons = [
        each.message if each.code.startswith("lid_") else f"{each.message} {each.hint}" for each in notices if each
    ]
    return " ".join([f"{name} stayed.", *reasons]) if reasons else f"{name} is still on its way: `handoff status {id}`."
