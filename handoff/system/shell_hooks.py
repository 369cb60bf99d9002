"""Starting bash, zsh or fish so that it reports its environment, however its start-up files end.

Each shell gets hooks before it reads the user's files. They write these files into a folder of ours:

- `finished` has the variables, as `env -0` prints them, once the files have run to their end.
- `so-far` has them from the last moment at which the shell was about to end, or to give way to another program.
- `exec` has the words of an `exec`, one a line. Its program is not started, and the shell ends there.
- `attached` exists if the files wanted to enter a multiplexer. That is not started either.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

NAMES = ("bash", "zsh", "fish")

_MULTIPLEXERS = "tmux zellij screen byobu herdr"
# A multiplexer's commands that only ask it something.
_QUERIES = ("-V", "--version", "ls", "list*", "has*", "show*", "display*", "setup", "completion*")
# The command that every shell is given. `>>`, since the user may have set noclobber.
_FINISH = '/usr/bin/env -0 >> "$HANDOFF_REPORTS/finished"'

# For bash and zsh. Entering a multiplexer succeeds, as if the user had left it again, except from inside one.
_HOOKS = f"""
handoff_report() {{ /usr/bin/env -0 >| "$HANDOFF_REPORTS/so-far"; }}
handoff_exec() {{
    if [ "${{BASH_SUBSHELL:-${{ZSH_SUBSHELL:-0}}}}" != 0 ] && [ $# != 0 ]; then exec "$@"; fi
    handoff_report && printf '%s\\n' "$@" >| "$HANDOFF_REPORTS/exec" && kill -KILL $$
}}
handoff_attach() {{
    case ${{1-}} in {"|".join(_QUERIES)}) return 1 ;; esac
    handoff_report; : >| "$HANDOFF_REPORTS/attached"; [ -z "${{TMUX-}}" ]
}}
for handoff_name in {_MULTIPLEXERS}; do eval "function $handoff_name {{ handoff_attach \\"\\$@\\"; }}"; done
"""
# An alias, and not a function, leaves alone the `exec` of libraries that turn aliases off, as prompt themes do.
_STOP_AT_EXEC = "alias exec=handoff_exec\n"
# For files with an `exec` that only redirects, which a function cannot do for its caller.
_REPORT_AT_EXEC = "alias exec='exec $(handoff_report)'\n"

# bash reads no file before the profile. So it is told to read none at all, and these lines do as it would.
_BASH = """
unset BASH_EXECUTION_STRING HISTSIZE HISTFILESIZE
trap handoff_report EXIT
handoff_profile=/dev/null
for handoff_name in ~/.profile ~/.bash_login ~/.bash_profile; do
    [ -r "$handoff_name" ] && handoff_profile=$handoff_name
done
[ -r /etc/profile ] && . /etc/profile
. "$handoff_profile"
# A profile that does not read .bashrc hides what a new terminal window gets.
[[ $(< "$handoff_profile") != *bashrc* && -r ~/.bashrc ]] && . ~/.bashrc
"""
_ZSH = """
unset ZSH_EXECUTION_STRING
zshexit_functions+=(handoff_report)
if [[ -n $HANDOFF_MOVED ]]; then ZDOTDIR=$HANDOFF_MOVED; else unset ZDOTDIR; fi
if [[ -r ${ZDOTDIR:-$HOME}/.zshenv ]]; then source "${ZDOTDIR:-$HOME}/.zshenv"; fi
"""
_FISH = f"""
set -e XDG_CONFIG_HOME
set -g __fish_config_dir $HOME/.config/fish
if test -n "$HANDOFF_MOVED"
    set -gx XDG_CONFIG_HOME $HANDOFF_MOVED
    set -g __fish_config_dir $HANDOFF_MOVED/fish
end
function handoff_report --on-event fish_exit --on-variable PATH
    /usr/bin/env -0 > $HANDOFF_REPORTS/so-far
end
function handoff_exec --on-signal HUP
    handoff_report
    test "$argv" = SIGHUP; or printf '%s\\n' $argv > $HANDOFF_REPORTS/exec
    /bin/sh -c "kill -KILL $fish_pid"
end
for handoff_name in {_MULTIPLEXERS}
    function $handoff_name
        switch "$argv[1]"; case {" ".join(f"'{query}'" for query in _QUERIES)}; return 1; end
        handoff_report; true > $HANDOFF_REPORTS/attached; test -z "$TMUX"
    end
end
"""
_FISH_EXEC = re.compile(rb"(?m)((?:^|[;&|]|\b(?:and|or|else|begin)[ \t])[ \t]*)exec(?=[ \t])")


@dataclass(frozen=True)
class Reports:
    """What a shell's hooks have written."""

    environment: dict[str, str]
    is_finished: bool
    # The words of the `exec` at which it ended, of which a mere redirection has none.
    exec_words: list[str] | None
    has_attached: bool


def command(
    shell: str, environment: dict[str, str], folder: Path, stops_at_exec: bool
) -> tuple[list[str], dict[str, str]]:
    """Return the words and the further variables that start an interactive login shell which reports to the folder.

    A shell of another kind gets no hooks, and so reports only if it finishes.
    """
    hooks = _HOOKS + (_STOP_AT_EXEC if stops_at_exec else _REPORT_AT_EXEC)
    variables = {"HANDOFF_REPORTS": str(folder)}
    name = Path(shell).name
    if name == "bash":
        # Before the user's files have set its size, bash would cut the real history down to 500 lines.
        variables["HISTFILE"] = str(folder / "history")
        return [shell, "--noprofile", "--norc", "-l", "-i", "-c", hooks + _BASH + _FINISH], variables
    if name == "zsh":
        (folder / ".zshenv").write_text(hooks + _ZSH)
        variables |= {"ZDOTDIR": str(folder), "HANDOFF_MOVED": environment.get("ZDOTDIR", "")}
    elif name == "fish":
        moved = environment.get("XDG_CONFIG_HOME", "")
        _mirror_fish(Path(moved or Path.home() / ".config", "fish"), folder)
        variables |= {"XDG_CONFIG_HOME": str(folder), "HANDOFF_MOVED": moved}
    return [shell, "-l", "-i", "-c", _FINISH], variables


def _mirror_fish(real: Path, folder: Path) -> None:
    """Make a folder of fish's settings that has our hooks first, and then the user's files.

    `exec` is a keyword in fish, so a file that uses it is read from a copy in which a function has its place.
    """
    mirror = folder / "fish"
    (mirror / "conf.d").mkdir(parents=True)
    (mirror / "conf.d/0.fish").write_text(_FISH)
    for path in [real / "config.fish", *real.glob("conf.d/*.fish")]:
        if path.is_file() and os.access(path, os.R_OK):
            text, count = _FISH_EXEC.subn(rb"\1handoff_exec", path.read_bytes())
            if not count:
                text = b"source '%s'" % re.sub(rb"[\\']", rb"\\\g<0>", os.fsencode(path))
            with open(mirror / path.relative_to(real), "ab") as file:
                file.write(text)
    # A copy may look for other files beside itself.
    for path in [*real.glob("*"), *real.glob("conf.d/*"), *real.parent.glob("*")]:
        link = folder / path.relative_to(real.parent)
        if not os.path.lexists(link) and link.name not in ("finished", "so-far", "exec", "attached"):
            link.symlink_to(path)


def read(folder: Path) -> Reports:
    """Return what the hooks have written to the folder."""

    def text(name: str) -> str:
        return os.fsdecode((folder / name).read_bytes()) if (folder / name).exists() else ""

    finished = text("finished")
    pairs = (finished or text("so-far")).split("\0")
    environment = dict(pair.split("=", 1) for pair in pairs if "=" in pair)
    mirror = folder / "fish"
    if mirror.exists():
        # A copy that asked where it lies was told a folder that is about to go.
        config = Path(environment.get("HANDOFF_MOVED") or Path.home() / ".config", "fish")
        environment = {name: value.replace(str(mirror), str(config)) for name, value in environment.items()}
    exec_words = [word for word in text("exec").splitlines() if word] if (folder / "exec").exists() else None
    return Reports(environment, bool(finished), exec_words, (folder / "attached").exists())
