#!/bin/sh
# The bridge for agents that run a command on each event. usage: hook.sh AGENT
# A JavaScript bridge asks its questions through it. usage: hook.sh query
# `handoff install` fills in the words between @ signs.
export @ENVIRONMENT@
[ "$1" = query ] && exec @COMMAND@ query
event=$(cat)
printf '%s' "$event" | @COMMAND@ "$1" 2>/dev/null && exit 0
# With this status, the hook asks for an idle session to be woken.
if [ $? = 42 ]; then
    echo 'handoff is checking the state of this conversation.' >&2
    exit 2
fi

# handoff is broken. That frees no fenced session, and disturbs no other.
field() {
    printf '%s' "$event" | grep -o "\"$1\": *\"[A-Za-z0-9_-]*\"" | head -n 1 | cut -d '"' -f 4
}
fences=@BOARD@/fences/$1
[ -e "$fences/$(field session_id).json" ] || [ -e "$fences/$(field parent_agent_id).json" ] || exit 0
reason='This session was handed off. `handoff status` says where.'
case $(field hook_event_name) in
UserPromptSubmit)
    # Not every agent takes an exit code for a no here.
    printf '{"decision": "block", "reason": "%s"}\n' "$reason"
    ;;
PreToolUse)
    echo "$reason" >&2
    exit 2
    ;;
esac
exit 0
