"""Asking the user about a refusal that only they can lift, so that the command can try again."""

from __future__ import annotations

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import asking
from handoff.core.laptop_record import Handoff
from handoff.core.text import some
from handoff.laptop.overlay import secret_lines
from handoff.sessions import caller
from handoff.store import waivers


def can_ask_user() -> bool:
    """Return whether a person is at this terminal."""
    return terminal.is_interactive() and asking.is_in_foreground() and not caller.is_an_agent()


def is_given(handoffs: list[Handoff]) -> bool:
    """Ask about what these handoffs were refused for. Return whether the answers are a reason to try again."""
    return can_ask_user() and (_waives_limits(handoffs) or denies_sleep(handoffs))


def _waives_limits(handoffs: list[Handoff]) -> bool:
    """Ask about each refused limit. Return whether the user has waived each, or said that it holds no secret."""
    limits = [limit for handoff in handoffs for limit in handoff.refused]
    for limit in limits:
        if limit.secrets:
            places = some(limit.secrets, len(limit.secrets))
            say(paragraph(f"If there is no secret at {places}, answer `send`.", indent=0))
        say(paragraph(f"Leave {limit.name} behind, now and until it changes?", indent=0))
        answer = terminal.ask("[y/N] ").lower()
        if answer == "send" and limit.secrets:
            secret_lines.clear(limit.secrets)
        elif answer in ("y", "yes"):
            waivers.add(limit.name, limit.digest)
        else:
            return False
    return bool(limits)


def denies_sleep(handoffs: list[Handoff]) -> bool:
    """Ask whether each workstation that was refused for it really sleeps. Return whether any does not."""
    names = dict.fromkeys(each.workstation for each in handoffs if each.error and each.error.code == "will_sleep")
    is_denied = False
    for name in names:
        say(paragraph(f"Does {name} really sleep or stop when it is left alone? A no is remembered.", indent=0))
        if terminal.ask("[Y/n] ").lower() in ("n", "no"):
            waivers.record_never_sleeps(name, True)
            is_denied = True
    return is_denied
