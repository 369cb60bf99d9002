"""The command that `install` writes into an agent's hook settings.

People sync those settings between machines, so the command is the same everywhere and names no home folder. It runs
this machine's hook script. Where there is none it reads the fences by itself, so it refuses a session that is away, and
does nothing on a machine without handoff.

An agent may pass it to any login shell, so it is one call of /bin/sh whose words need no escapes in sh, zsh or fish.
"""

from __future__ import annotations

import json
import re
import shlex

_REASON = "This session was handed off. handoff status says where."

# $0 is the agent. The slash before a variable keeps a relative value from naming a file of the repo.
_RUN_SCRIPT = (
    'for s in "$HOME/.local/share/handoff/hook.sh" "/$XDG_DATA_HOME/handoff/hook.sh"; '
    'do test -s "$s" && test -x "$s" && exec "$s" "$0"; done'
)
# `board*` also finds the link to a board that XDG_STATE_HOME has moved.
_IF_FENCED = (
    'for id in $(grep -oE "(session|parent_agent)_id.: *.[[:alnum:]_-]+" | grep -oE "[[:alnum:]_-]+$"); '
    'do for b in "$HOME"/.local/state/handoff/board* "/$XDG_STATE_HOME/handoff/board"; '
    'do test -e "$b/fences/$0/$id.json" && REFUSE; done; done; exit 0'
)
# By event: how to refuse, and the text that this prints. Not every agent takes an exit code as a no to a prompt.
_REFUSALS = {
    "UserPromptSubmit": ('{ echo "$1"; exit 0; }', json.dumps({"decision": "block", "reason": _REASON})),
    "PreToolUse": ('{ echo "$1" >&2; exit 2; }', _REASON),
}
REFUSING_EVENTS = tuple(_REFUSALS)


def for_event(agent: str, event: str) -> str:
    """Return the command for one of the agent's events."""
    if event not in _REFUSALS:
        return shlex.join(["/bin/sh", "-c", f"{_RUN_SCRIPT}; cat >/dev/null", agent])
    refuse, text = _REFUSALS[event]
    return shlex.join(["/bin/sh", "-c", f"{_RUN_SCRIPT}; {_IF_FENCED.replace('REFUSE', refuse)}", agent, text])


def reserve(agent: str) -> str:
    """Return a command that refuses a fenced session's prompt by itself, and can run beside the usual one."""
    # The agent may show only this refusal, so it has the fence's own message, unless that holds an escape.
    read_message = 'm=$(grep -oE "$2" "$b/fences/$0/$id.json")'
    refuse = "{ " + read_message + ' && echo "$3${m#*:}}" || echo "$1"; exit 0; }'
    arguments = [_REFUSALS["UserPromptSubmit"][1], r'"message": "[^"\]+"', '{"decision": "block", "reason":']
    return shlex.join(["/bin/sh", "-c", _IF_FENCED.replace("REFUSE", refuse), agent, *arguments])


def is_ours(command: str, agent: str) -> bool:
    """Return whether this build or an earlier one wrote the command, on any machine."""
    portable = re.fullmatch(rf"""/bin/sh -c '[^']*/handoff/hook\.sh"[^']*' {agent}( '[^']*')?""", command)
    return bool(portable) or is_for_one_machine(command, agent)


def is_for_one_machine(command: str, agent: str) -> bool:
    """Return whether the command has the form of earlier builds, which named the script by its full path."""
    return bool(re.search(rf"handoff/hook\.sh'? {agent}$", command))
