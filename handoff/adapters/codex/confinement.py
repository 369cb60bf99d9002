"""Taking from a pulled thread the leave that only the workstation gave it. Codex resumes a thread as it last was."""

from __future__ import annotations

from typing import Any

# Each has the strictest first.
_SANDBOXES = ("read-only", "workspace-write", "danger-full-access")
_APPROVALS = ("untrusted", "on-request", "on-failure", "never")
_READ_ONLY = {
    "type": "managed",
    "file_system": {
        "type": "restricted",
        "entries": [{"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"}],
    },
    "network": "restricted",
}


def changes(there: dict[str, Any], here: dict[str, Any]) -> dict[str, Any]:
    """Return the fields to set in a thread's last settings, given those and the ones that a new thread would get."""
    found: dict[str, Any] = {}
    asked = [_known(each.get("approval_policy"), _APPROVALS, "on-request") for each in (there, here)]
    if _APPROVALS.index(asked[1]) < _APPROVALS.index(asked[0]):
        found["approval_policy"] = asked[1]
    if there.get("approvals_reviewer", "user") != "user" and here.get("approvals_reviewer", "user") == "user":
        found |= {"approvals_reviewer": "user", "requested_approvals_reviewer": "user"}
    boxes = [_known(each.get("sandbox_policy", {}).get("type"), _SANDBOXES, _SANDBOXES[-1]) for each in (there, here)]
    mode = min(boxes, key=_SANDBOXES.index)
    if mode != _SANDBOXES[-1] and boxes[0] != _SANDBOXES[0]:
        # The workstation's sandbox names its own folders. Codex makes one for this machine when it is given the mode.
        found |= {"sandbox_policy": {"type": mode}, "permission_profile": _READ_ONLY}
        found |= {"file_system_sandbox_policy": None, "active_permission_profile": None}
    return found


def _known(value: object, names: tuple[str, ...], otherwise: str) -> str:
    return str(value) if value in names else otherwise
