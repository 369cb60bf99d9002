"""Answers to the questions of a JavaScript bridge, for rules that are kept only in Python."""

from __future__ import annotations

from typing import Any

from handoff.hooks import approval, moved_paths, primer, slash_command


def answer(question: dict[str, Any]) -> Any:
    """Return the reply to one question, or None if this build does not know the question."""
    match question["ask"]:
        case "ping":
            return "pong"
        case "primer":
            return primer.session_starts(question["cwd"])
        case "paths":
            return moved_paths.refusal(question["agent"], question["session"], question["input"])
        case "approval":
            return approval.is_harmless(question["command"])
        case "start":
            message, good = slash_command.start(question["session"], question["words"])
            return {"message": message, "good": good}
    return None
