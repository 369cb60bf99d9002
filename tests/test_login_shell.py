"""The environment that real shells report, whatever their start-up files do."""

import os
import subprocess
import sys

import pytest

from handoff.system import dirs, login, login_shell
from integration.lab.support import program, write

SHELLS = ["bash", "zsh", "fish"]
FILES = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}
# What comes between two exports: for bash and zsh, for fish, and whether a user gets the second.
ENDINGS = {
    "guarded exec": ('[ -z "$TMUX" ] && exec tmux', "if not set -q TMUX; exec tmux; end", True),
    "exec by path": ("exec {tmux} new -A -s main", "exec {tmux} new -A -s main", False),
    "by TERM": (
        "case $TERM in screen*|tmux*) ;; *) exec tmux ;; esac",
        "string match -q 'screen*' $TERM; or exec tmux",
        True,
    ),
    "attach and exit": (
        'if [ -z "$TMUX" ]; then tmux attach || tmux new; exit; fi',
        "if not set -q TMUX; tmux attach; or tmux new; exit; end",
        True,
    ),
    "in a script": ("sh -c 'tmux new -d sleep 9; tmux attach'", "sh -c 'tmux new -d sleep 9; tmux attach'", True),
    "zellij": (
        '[ -t 0 ] && [ -z "$ZELLIJ" ] && exec zellij',
        "if not set -q ZELLIJ; zellij attach -c; kill $fish_pid; end",
        True,
    ),
    "exit": ("exit 3", "exit 3", False),
    "a line": ("read answer", "sh -c 'read answer'", True),
    "a key": ('if [ "$BASH" ]; then read -n 1 key; else read -k 1 key; fi', "read -n 1 key", True),
    "redirection": (
        "exec 7< ~/two; read -r TWO <&7; [ $TWO = 2 ] || return; [ $TMUX ] || exec tmux",
        "true",
        True,
    ),
    "subshell": ('[ "$(exec echo a)" = a ] || return', "test (sh -c 'exec echo a') = a; or exit", True),
    "only in a terminal": ("[ -t 0 ] && [ -t 1 ] || return", "isatty stdin; or exit", True),
}


def has_hung():
    return (dirs.cache() / "login-stalls.json").exists()


@pytest.fixture
def logs_in(home, monkeypatch):
    """Give a function that writes a shell's start-up file, and returns a login's environment."""
    write(home / ".profile", ". ~/.bashrc\n")
    write(home / "two", "2\n")
    write(home / "bin/zellij", "#!/bin/sh\ntouch ~/stray\n", 0o755)
    # Without it, fish would start a job that reads every manual page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    # Debian's zsh would spend a second on its completions.
    write(home / ".zshenv", "skip_global_compinit=1\n")
    monkeypatch.setenv("TMUX_TMPDIR", str(home))
    monkeypatch.delenv("TERM", raising=False)

    def log_in(shell, text):
        monkeypatch.setenv("SHELL", program(shell))
        write(home / FILES[shell], f'export PATH="$HOME/bin:$PATH"\nexport FIRST=1\n{text}\nexport SECOND=2\n')
        return login.interactive_environment()

    return log_in


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_variables_arrive_at_once_and_nothing_is_left(home, logs_in, shell, ending):
    posix, fish, goes_on = ENDINGS[ending]
    found = logs_in(shell, (fish if shell == "fish" else posix).replace("{tmux}", program("tmux")))
    assert not has_hung()
    assert (found.get("FIRST"), found.get("SECOND")) == ("1", "2" if goes_on else None)
    assert found["PATH"].startswith(f"{home}/bin:") and found["TMUX_TMPDIR"] == str(home)
    assert not found.keys() & {"TERM", "TMUX", "ZELLIJ", "ZDOTDIR", "XDG_CONFIG_HOME", "HISTFILE", "HANDOFF_REPORTS"}
    assert not list(home.glob("tmux-*")) and not (home / "stray").exists()


def test_a_read_that_began_while_the_terminal_waited_for_lines_ends_too(home, logs_in):
    """fish sets that mode before each command, and a quick command reads before it has been undone."""
    set_and_read = "m = termios.tcgetattr(0); m[3] |= termios.ICANON; termios.tcsetattr(0, 0, m); os.read(0, 1)"
    write(home / "ask.py", f"import os, termios; {set_and_read}")
    assert logs_in("bash", f"{sys.executable} ~/ask.py").get("SECOND") == "2"
    assert not has_hung()


@pytest.mark.parametrize(
    ("shell", "line", "other"),
    [
        ("bash", '[ -z "$BASH_EXECUTION_STRING" ] && exec fish', "fish"),
        ("bash", "zsh; exit", "zsh"),
        ("zsh", "exec env -u NONE fish -l", "fish"),
        ("fish", "status is-interactive; and exec zsh", "zsh"),
    ],
)
def test_a_shell_that_takes_over_is_asked_too(home, logs_in, shell, line, other):
    write(home / FILES[other], 'export OTHER="$FIRST"\n')
    assert logs_in(shell, line).get("OTHER") == "1"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_command_that_hangs_is_ended_and_soon_not_waited_for(logs_in, monkeypatch, shell):
    monkeypatch.setattr(login_shell, "COMMAND_SECONDS", 0.3)
    assert [logs_in(shell, "sleep 600").get("SECOND") for _ in range(2)] == ["2", "2"]
    # The shell's own time would now be up first.
    monkeypatch.setattr(login_shell, "COMMAND_SECONDS", 600)
    assert logs_in(shell, "sleep 600").get("SECOND") == "2"
    assert logs_in(shell, "sleep 1 && export SLOW=1").get("SLOW") == "1"


@pytest.mark.parametrize("shell", SHELLS)
def test_files_that_never_end_give_what_they_have_set(logs_in, monkeypatch, shell):
    monkeypatch.setattr(login_shell, "SHELL_SECONDS", 2)
    loop = "while true; sleep 0.1; end" if shell == "fish" else "while true; do sleep 0.1; done"
    assert logs_in(shell, loop).get("FIRST") == "1"


def test_the_users_own_folders_and_history_are_as_they_were(home, logs_in, monkeypatch):
    history = write(home / ".bash_history", "ls\n" * 3000)
    assert "GPG_TTY" not in logs_in("bash", "HISTSIZE=9000; HISTFILESIZE=9000; export GPG_TTY=$(tty)")
    assert history.read_text() == "ls\n" * 3000
    write(home / ".zshenv", "skip_global_compinit=1\nexport ZDOTDIR=~/zsh\n")
    write(home / "zsh/.zshrc", "export MOVED=1\n")
    assert logs_in("zsh", "").items() >= {"MOVED": "1", "ZDOTDIR": f"{home}/zsh"}.items()
    write(home / ".config/fish/conf.d/it's.fish", "set -gx PLAIN (status dirname)\n")
    write(home / ".config/fish/fish_variables", "# VERSION: 3.0\nSETUVAR --export UNIVERSAL:1\n")
    found = logs_in("fish", "set -gx COPY (status dirname); exec tmux")
    folder = home / ".config/fish"
    assert (found["PLAIN"], found["COPY"], found["UNIVERSAL"]) == (f"{folder}/conf.d", str(folder), "1")


@pytest.mark.parametrize("shell", SHELLS)
def test_the_profiles_own_ssh_agent_is_kept_by_its_real_path(home, logs_in, shell, tmp_path_factory):
    socket = tmp_path_factory.mktemp("a") / "s"
    (home / "link").symlink_to(socket)
    exported = 'export SSH_AUTH_SOCK="$HOME/link"'
    assert "SSH_AUTH_SOCK" not in logs_in(shell, exported)
    with subprocess.Popen([program("ssh-agent"), "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            assert logs_in(shell, exported)["SSH_AUTH_SOCK"] == os.path.realpath(socket)
        finally:
            agent.kill()


def test_a_pane_in_a_scope_of_its_own_is_doomed_with_its_server(monkeypatch):
    groups = {os.getpid(): "0::/user.slice/user@1.service/tmux-spawn-1.scope", os.getppid(): "0::/session-4.scope"}
    monkeypatch.setattr(login, "_cgroup", groups.get)
    monkeypatch.setattr(login, "kills_at_logout", lambda: True)
    assert login.doomed_with_login()
    groups[os.getppid()] = "0::/user.slice/user@1.service/run-1.scope"
    assert not login.doomed_with_login()
