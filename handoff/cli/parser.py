"""The commands and their options. Each names the function that runs it, which is imported only when it is needed."""

from __future__ import annotations

import argparse

_JSON = "print one JSON object a line, and nothing else"
_NOW = "interrupt a running tool, and do not wait for it"


def _examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  handoff {line}" for line in lines)


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(
        prog="handoff",
        description="Move a live coding-agent session to your workstation, and know when the\nlaptop may close.",
        epilog=_examples("install", "enroll me@workstation", "start", "back"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="store_true", help="show the build")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", prog="handoff")

    def command(name: str, runs: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        made = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(*examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        made.set_defaults(runs=runs)
        return made

    start = command(
        "start",
        "start.start",
        "move a session to the workstation",
        "start",
        'start "login bug" --to ws',
        "start --all",
        'start --prompt "Run the tests too."',
    )
    which = start.add_mutually_exclusive_group()
    which.add_argument(
        "query",
        nargs="?",
        metavar="SESSION",
        help="an id, its start, or part of a title (default: the one in this folder)",
    )
    which.add_argument("--all", dest="everything", action="store_true", help="every live session on this machine")
    start.add_argument("--to", metavar="NAME", help="the workstation, if there are several")
    start.add_argument("--prompt", metavar="TEXT", help='in place of "Continue where you left off."')
    start.add_argument("--group", metavar="DOTTED", help="space and tab, as in alis.os.cli.v1")
    start.add_argument("--now", action="store_true", help=_NOW)
    start.add_argument("--detach", action="store_true", help='return at once; exit 0 then means only "recorded"')

    status = command(
        "status", "journeys.show_status", "show all handoffs, or one in full", "status", "status k3f9x2 --watch"
    )
    status.add_argument("id", nargs="?", metavar="ID", help="a handoff's id (default: all)")
    status.add_argument(
        "--watch", dest="watching", action="store_true", help="follow changes; with an ID, to its verdict"
    )

    opening = command(
        "open", "attach.open_pane", "attach to a session's pane on the workstation", "open", "open k3f9x2"
    )
    opening.add_argument("id", nargs="?", metavar="ID", help="a handoff's id (default: the only one away)")

    back = command("back", "journeys.back", "bring a session and its work home", "back", "back k3f9x2", "back --all")
    which = back.add_mutually_exclusive_group()
    which.add_argument("id", nargs="?", metavar="ID", help="a handoff's id (default: the only one away)")
    which.add_argument("--all", dest="everything", action="store_true", help="every session that is away")
    back.add_argument("--now", action="store_true", help=_NOW)
    back.add_argument("--leftovers", action="store_true", help="afterwards: fetch the files that stayed there")

    cancel = command(
        "cancel", "journeys.cancel", "stop the agent there, keep its work, free the session", "cancel k3f9x2"
    )
    cancel.add_argument("id", metavar="ID", help="a handoff's id")
    cancel.add_argument("--force", action="store_true", help="free it even if the workstation cannot be reached")

    sessions = command("sessions", "listing.show_sessions", "list recent sessions, live ones first", "sessions")

    install = command(
        "install", "manage.install", "put the bridge into each agent here", "install", "install --no-codex"
    )
    for word, label in (("opencode", "opencode"), ("claude", "Claude Code"), ("codex", "Codex"), ("pi", "Pi")):
        install.add_argument(
            f"--no-{word}", dest="skipped", action="append_const", const=word, help=f"leave {label} alone"
        )

    enroll = command(
        "enroll",
        "manage.enroll",
        "pin a workstation's key and put this build on it",
        "enroll ws",
        "enroll me@10.0.0.5:2222 --name office",
    )
    enroll.add_argument("address", metavar="ADDRESS", help="[USER@]HOST[:PORT], or an alias from ~/.ssh/config")
    enroll.add_argument("--name", help="what to call it (default: the host)")
    enroll.add_argument("--yes", action="store_true", help="pin a new host's key without asking")

    doctor = command("doctor", "manage.doctor", "check this machine and every workstation", "doctor")
    gc = command("gc", "manage.gc", "free what finished handoffs left, except unique work", "gc --dry-run", "gc")
    gc.add_argument("--dry-run", action="store_true", help="show the plan, and delete nothing")
    command("unenroll", "manage.unenroll", "forget a workstation", "unenroll ws").add_argument("name", metavar="NAME")
    command("uninstall", "manage.uninstall", "take the bridges out again", "uninstall")
    completion = command(
        "completion",
        "completion.script",
        "print a shell's completion script",
        "completion bash >> ~/.bashrc",
        "completion fish > ~/.config/fish/completions/handoff.fish",
    )
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))

    for each in (start, status, back, cancel, sessions, doctor):
        each.add_argument("--json", dest="as_json", action="store_true", help=_JSON)
    return top, dict(commands.choices)
