"""The questions that a JavaScript bridge asks."""

from __future__ import annotations

from typing import Any

from handoff.hooks import approval, command, context, paths


def answer(question: dict[str, Any]) -> Any:
    match question["ask"]:
        case "ping":
            return "pong"
        case "primer":
            return context.session_starts(question["cwd"])
        case "paths":
            return paths.refusal(question["agent"], question["session"], question["input"])
        case "approval":
            return approval.is_harmless(question["command"])
        case "start":
            message, good = command.start(question["session"], question["words"])
            return {"message": message, "good": good}
    return None
