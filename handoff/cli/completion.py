"""Shell completion: commands, options, handoffs, sessions and workstations."""

from __future__ import annotations

from contextlib import suppress

from handoff.cli import parser

# Each passes the words before the cursor. Only ids and names come back, and none of them is ever evaluated.
_SCRIPTS = {
    "bash": """_handoff() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        [[ $word == "$2"* ]] && COMPREPLY+=("$word")
    done < <(handoff --complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
}
complete -F _handoff handoff""",
    "zsh": """_handoff() { compadd -- ${(f)"$(handoff --complete ${words[2,CURRENT-1]} 2>/dev/null)"} }
compdef _handoff handoff""",
    "fish": "complete -c handoff -f -a '(handoff --complete (commandline -opc)[2..] 2>/dev/null)'",
}


def script(shell: str) -> None:
    print(_SCRIPTS[shell])


def offer(words: list[str]) -> None:
    commands = parser.build()[1]
    with suppress(Exception):
        if not words:
            print(*commands, sep="\n")
        elif words[-1] == "--to" or words == ["unenroll"]:
            from handoff.store import workstations

            print(*workstations.enrolled(), sep="\n")
        else:
            flags = [
                flag
                for flag in commands[words[0]].format_usage().replace("]", " ").replace("[", " ").split()
                if flag[:2] == "--"
            ]
            print(*_ids(words[0]), *flags, sep="\n")


def _ids(command: str) -> list[str]:
    if command == "start":
        from handoff.flow import sessions

        return [session.id for session in sessions.recent(20)]
    if command not in ("status", "open", "back", "cancel"):
        return []
    from handoff.flow import watch
    from handoff.store.journal import Journal
    from handoff.store.ledger import Ledger

    return watch.overview(Journal.open()) + [guest.id for guest in Ledger.guests_here()]
