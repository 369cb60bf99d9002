"""Reading a hook's shell text: the name that a user knows it by, and whether it does anything but notify."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from itertools import dropwhile, takewhile

from handoff.core import secrets

_NOTIFIERS = {
    *("afplay", "aplay", "paplay", "pw-play", "play", "ffplay", "mpg123", "mpv", "canberra-gtk-play", "beep"),
    *("say", "spd-say", "espeak", "espeak-ng", "osascript", "terminal-notifier", "notify-send", "dunstify"),
}
# Programs that change nothing and decide nothing, with which a notice is put together.
_HARMLESS = {
    *("echo", "printf", "cat", "jq", "tr", "cut", "head", "basename", "dirname", "pwd", "date", "uname", "sleep"),
    *("true", ":", "test", "[", "[[", "which", "type", "read", "set", "disown", "tput", "fi", "exit"),
}
# Words that stand before the program in a command.
_LEAD = re.compile(r"\w+=.*|if|then|elif|else|!|exec|env|nohup|command|-v|(/\S*/)?(ba|z)?sh")
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"`$\\]|\\.|\$(?!\())*)\"""")
_SUBCOMMAND = re.compile(r"[a-z]{1,16}([:-][a-z]{1,16}){0,2}")
_MOST_WORDS = 4


def _commands(text: str) -> list[list[str]]:
    """Split shell text into its simple commands, each from its program on. Quoted text that is no path becomes `…`."""

    def unquoted(quoted: re.Match[str]) -> str:
        inside = quoted[1] or quoted[2] or ""
        return inside if re.fullmatch(r"[\w$/{}.~-]+", inside) else "…"

    code = re.sub(r"(?m)^\s*#.*|\\\n", " ", text)
    # A command whose output is used may stand inside quotes, so it is first moved to a line of its own.
    while inner := re.search(r"\$\(([^()]*)\)", code):
        code = f"{code[: inner.start()]}$OUTPUT{code[inner.end() :]}\n{inner[1]}"
    code = _QUOTED.sub(unquoted, code)
    code = re.sub(r"\$\{[^}]*\}", "$VARIABLE", code)
    code = re.sub(r"[\d&]?>&\d|[\d&]?> */dev/\w+", " ", code)
    pieces = (piece.strip('" \t').split() for piece in re.split(r"[\n;|&`(){}]", code))
    return [words for piece in pieces if (words := list(dropwhile(_LEAD.fullmatch, piece)))]


def name_of(command: str) -> str:
    """Return a command's program and subcommands, as in "npm run lint", or nothing if it has no plain name.

    Options and values are left out, since one may be a secret that nothing marks as such.
    """
    inner = re.fullmatch(r"""(?s)\s*(?:\S*/)?(?:ba|z)?sh +-l?c +(['"])(.*)\1\s*""", command)
    commands = [words for words in _commands(inner[2] if inner else command) if words[0] != "cd"]
    # In `jq -r .file | xargs prettier`, the second is the one that matters.
    telling = [words for words in commands if words[0] not in _HARMLESS] or commands
    if not telling:
        return ""
    program, *rest = telling[0]
    program = os.path.basename(program)
    if not re.fullmatch(r"[A-Za-z_][\w.+-]{0,31}", program) or secrets.in_command(program):
        return ""
    subcommands = [] if secrets.in_command(command) or program in _HARMLESS else takewhile(_SUBCOMMAND.fullmatch, rest)
    return " ".join([program, *subcommands][:_MOST_WORDS])


def only_notifies(text: str, scripts: Collection[str]) -> bool:
    """Return whether a hook plays a sound or shows a notice, and does nothing else.

    `text` is its command and its scripts, and `scripts` are the names of their files.
    """
    commands = _commands(text)
    programs = {os.path.basename(words[0]) for words in commands}.difference(scripts)
    writes = any(">" in word for words in commands for word in words)
    fails = any(words[0] == "exit" and words[1:] != ["0"] for words in commands)
    return bool(programs & _NOTIFIERS) and programs <= _NOTIFIERS | _HARMLESS and not (writes or fails)
