"""Why an agent has not answered, read from its screen or its error. None of this can make a handoff safe."""

from __future__ import annotations

import re

from handoff.core.errors import Failure
from handoff.core.model_errors import Cause, cause_of
from handoff.core.text import one_line

_UNREACHABLE = r"connect|network|transport|fetch failed|sending request|ENOTFOUND|EAI_AGAIN|getaddrinfo"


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


def is_busy_server(text: str) -> bool:
    """Return whether an error is that of a busy server, which may answer the next try."""
    has_status = re.search(r"\b5\d\d\b", text)
    return bool(has_status) or (cause_of(text) is Cause.PASSING and not re.search(_UNREACHABLE, text, re.I))


def model_failure(text: str, own: Cause | None = None) -> Failure:
    """Return the failure for a model's error, with the code and hint of its kind. The agent may name its `own`."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, text, re.I))

    cause = cause_of(text, own)
    if says("invalid_encrypted_content|another account"):
        code, hint = "model_auth", "Sign in there to the account that the session began under."
    elif cause is Cause.SIGNED_OUT or says(r"\b403\b"):
        code, hint = "model_auth", "Sign in again on the workstation."
    elif cause is Cause.LIMIT:
        code, hint = "model_rate_limited", "Wait, or use another account on the workstation."
    elif says("not found|no.route"):
        code, hint = "model_unknown", "Configure that model on the workstation."
    elif says(_UNREACHABLE):
        code, hint = "model_unreachable", "Check that the workstation can reach the model."
    else:
        code, hint = "model_error", "Check that the agent works on the workstation."
    return Failure(code, f"The model did not answer on the workstation: {one_line(text, 300)}", hint)
