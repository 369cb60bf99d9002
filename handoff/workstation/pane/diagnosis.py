"""Why an agent has not answered, read from its screen or its error. None of this can make a handoff safe."""

from __future__ import annotations

import re

from handoff.core import usage_limits
from handoff.core.errors import Failure
from handoff.core.text import one_line


def after_prompt(screen: str, prompt: str) -> str:
    """Return the part of the screen below our prompt. The history above it may say anything."""
    start = re.escape(prompt.strip().partition("\n")[0][:30])
    return re.split(rf"^\W{{0,6}}{start}", screen, flags=re.M)[-1] if re.search(start, screen) else ""


def dialog(screen: str, phrases: tuple[str, ...]) -> str:
    """Return the text of a dialog on the screen: one with a known phrase, or one that asks for Enter."""
    found = next((phrase for phrase in phrases if phrase in screen), None)
    if found:
        return one_line(" ".join(screen[screen.index(found) :].split()), 200)
    # One that no adapter knows yet.
    asks = re.search(r"(?i)enter\S* (to )?(confirm|continue|select)", "".join(screen.rstrip().splitlines()[-3:]))
    return one_line(" ".join(screen.rpartition("ready…")[2].replace("─", " ").split()), 200) if asks else ""


def is_passing(text: str) -> bool:
    """Return whether an error is that of a busy server, which may answer the next try."""
    return bool(re.search(r"\b5\d\d\b|overloaded|unavailable|server error", text, re.I))


def model_failure(text: str) -> Failure:
    """Return the failure for a model's error, with the code and hint of its kind."""
    kinds = (
        (
            "invalid_encrypted_content|another account",
            "model_auth",
            "Sign in there to the account that the session began under.",
        ),
        (
            r"\b40[13]\b|invalid.{0,10}key|authentica|unauthori|API key",
            "model_auth",
            "Sign in again on the workstation.",
        ),
        (usage_limits.LIMIT, "model_rate_limited", "Wait, or use another account on the workstation."),
        (r"not found|no.route", "model_unknown", "Configure that model on the workstation."),
        (r"connect|network|transport", "model_unreachable", "Check that the workstation can reach the model."),
        ("", "model_error", "Check that the agent works on the workstation."),
    )
    code, hint = next((code, hint) for pattern, code, hint in kinds if re.search(pattern, text, re.I))
    return Failure(code, f"The model did not answer on the workstation: {one_line(text, 300)}", hint)
