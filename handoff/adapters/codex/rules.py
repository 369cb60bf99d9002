"""Reading Codex's command rules. They are written in Starlark, which Python can parse."""

from __future__ import annotations

import ast


def statements(text: str) -> list[tuple[str, str]]:
    """List the decision and the text of each statement in a file of rules.

    A decision is `allow`, `prompt` or `forbidden`. What is no plain rule has none.
    """
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return [("", text)]
    lines = text.split("\n")
    return [(_decision(node), "\n".join(lines[node.lineno - 1 : node.end_lineno])) for node in body]


def _decision(node: ast.stmt) -> str:
    match node:
        case ast.Expr(ast.Call(ast.Name("prefix_rule" | "network_rule"), args, keywords)) if len(args) < 2:
            given = next((each.value for each in keywords if each.arg == "decision"), ast.Constant("allow"))
            return str(given.value) if isinstance(given, ast.Constant) else ""
    return ""
