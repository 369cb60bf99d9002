"""The commands and their options. Errors become exit codes here, and nowhere else.

A command's code is imported only when it runs, so that help and completion are quick.
"""

import inspect
import os
import sys
from collections.abc import Callable
from enum import StrEnum, auto
from itertools import groupby
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from handoff.adapters.registry import INFOS
from handoff.cli import completion

_ONCE, _EVENING, _NIGHT, _MORNING, _UPKEEP = "Once", "Evening", "Night", "Morning", "Upkeep"
_COMPLETE = "_HANDOFF_COMPLETE"
_PIPE_CLOSED = 141
_Command = TypeVar("_Command", bound=Callable[..., int | None])


class _ByTimeOfDay(TyperGroup):
    """typer's own panels take three times as long to show."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # typer would exit with 1, which means "not safe to close".
            os._exit(_PIPE_CLOSED)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        shown = [(name, command) for name, command in self.commands.items() if not command.hidden]
        for panel, commands in groupby(shown, lambda each: getattr(each[1], "rich_help_panel", "")):
            with formatter.section(panel):
                formatter.write_dl([(name.ljust(10), command.help or "") for name, command in commands])


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  handoff {line}" for line in lines)


def _exit_with(code: int | None, **_: object) -> None:
    raise typer.Exit(code or 0)


app = typer.Typer(
    cls=_ByTimeOfDay,
    help="Move a live coding-agent session to your workstation, and know when the laptop may close.",
    epilog=_examples("install", "enroll me@workstation", "start", "back"),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _command(name: str, panel: str, summary: str, *examples: str) -> Callable[[_Command], _Command]:
    return app.command(name, help=summary, epilog=_examples(*examples), rich_help_panel=panel)


def _id(meaning: str, offered: Callable[[str], list[str]] = completion.away) -> Any:
    return Argument(metavar="ID", help=meaning, autocompletion=offered, show_default=False)


def _after_id(what: str, meaning: str, offered: Callable[[str], list[str]] = completion.away) -> Any:
    return Argument(metavar=f"[ID] {what}", help=meaning, autocompletion=offered, show_default=False)


def _split(words: list[str], what: str) -> tuple[str | None, str]:
    if len(words) > 2:
        raise typer.BadParameter(f"give at most an ID and {what}")
    return words[0] if len(words) == 2 else None, words[-1]


def _not_both(named: str | None, everything: bool) -> None:
    if named is not None and everything:
        raise typer.BadParameter("name one, or give --all, but not both")


def _not_an_option(ctx: typer.Context, value: str | None) -> str | None:
    """As after `--prompt $EMPTY --now`."""
    options = {name for each in ctx.command.params for name in each.opts if name.startswith("-")}
    if value in options.intersection(sys.argv):
        raise typer.BadParameter(f"it needs a value, and {value} is an option")
    return value


def _show_version(asked: bool) -> None:
    if asked:
        from handoff.system import build

        print(f"handoff build {build.identity()}")
        raise typer.Exit


Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
Now = Annotated[bool, Option("--now", help="Interrupt a running tool, and do not wait for it.")]
AwayId = Annotated[str | None, _id("A handoff's id, or part of its title. Default: the only one away.")]
To = Annotated[
    str | None,
    Option(
        "--to", metavar="NAME", help="The workstation, if there are several.", autocompletion=completion.workstations
    ),
]
Grouped = Annotated[
    str | None,
    Option("--group", metavar="DOTTED", callback=_not_an_option, help="Space and tab, as in alis.os.cli.v1."),
]
Without = Annotated[
    list[str] | None,
    Option("--without", metavar="NAME", help="Leave this item of the set-up behind. May be repeated."),
]
NotSecret = Annotated[
    list[str] | None,
    Option("--not-secret", metavar="FILE:LINE", help="From now on, this line is no secret. May be repeated."),
]
SessionName = Annotated[
    str | None,
    Argument(
        metavar="SESSION",
        help="An id, its start, or part of a title. Default: the one in this folder.",
        autocompletion=completion.sessions,
    ),
]
Purge = Annotated[bool, Option("--purge", help="Also remove what is handoff's on the workstation, without asking.")]


@app.callback(result_callback=_exit_with)
def _top(
    version: Annotated[
        bool, Option("--version", help="Show the build.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    return


def _install(**skipped: bool) -> int:
    from handoff.cli.commands import install

    return install.install({word for word, wanted in skipped.items() if wanted})


# One option for each agent's program.
_install.__annotations__ = {
    info.word: Annotated[bool, Option(f"--no-{info.word}", help=f"Leave {info.label} alone.")] for info in INFOS
}
_install.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter(word, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=option)
        for word, option in _install.__annotations__.items()
    ]
)
_command("install", _ONCE, "Put the bridge into each agent here.", "install", f"install --no-{INFOS[-1].word}")(
    _install
)


@_command(
    "enroll",
    _ONCE,
    "Pin a workstation's key and put this build on it.",
    "enroll ws",
    "enroll me@10.0.0.5:2222 --name office",
)
def _enroll(
    address: Annotated[str, Argument(metavar="ADDRESS", help="[USER@]HOST[:PORT], or an alias from ~/.ssh/config.")],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", callback=_not_an_option, help="What to call it. Default: the host."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Pin a new host's key without asking.")] = False,
) -> None:
    from handoff.cli.commands import enroll

    enroll.enroll(address, name, yes)


class _Shell(StrEnum):
    BASH = auto()
    ZSH = auto()
    FISH = auto()


@_command(
    "completion",
    _ONCE,
    "Print a shell's completion script.",
    "completion bash >> ~/.bashrc",
    "completion fish > ~/.config/fish/completions/handoff.fish",
)
def _completion(shell: Annotated[_Shell, Argument(metavar="SHELL", help="bash, zsh or fish.")]) -> None:
    print(completion.script(shell, _COMPLETE))


@_command("sessions", _EVENING, "List recent sessions, live ones first.", "sessions")
def _sessions(as_json: Json = False) -> None:
    from handoff.cli.commands import sessions

    sessions.show_sessions(as_json)


@_command("prepare", _EVENING, "Keep a session ready there, so that start is quick.", "prepare", "prepare --stop")
def _prepare(
    session: SessionName = None,
    to: To = None,
    without: Without = None,
    stop: Annotated[bool, Option("--stop", help="End the standby, and delete its copy there.")] = False,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import prepare

    return prepare.stop(session, as_json) if stop else prepare.prepare(session, to, without or [], as_json)


@_command(
    "start",
    _EVENING,
    "Move a session to the workstation.",
    "start",
    'start "login bug" --to ws',
    "start --all",
    'start --prompt "Run the tests too."',
)
def _start(
    session: SessionName = None,
    everything: Annotated[bool, Option("--all", help="Every live session on this machine.")] = False,
    to: To = None,
    prompt: Annotated[
        str | None, Option(metavar="TEXT", callback=_not_an_option, help='In place of "Continue where you left off."')
    ] = None,
    group: Grouped = None,
    now: Now = False,
    without: Without = None,
    not_secret: NotSecret = None,
    shallow: Annotated[bool, Option("--shallow", help="Do not wait for old commits. They follow later.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would travel, stay and be refused.")] = False,
    detach: Annotated[bool, Option("--detach", help='Return at once. Exit 0 then means only "recorded".')] = False,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import start

    _not_both(session, everything)
    if not_secret:
        from handoff.laptop.overlay import secret_lines

        secret_lines.clear(not_secret)
    if dry_run:
        return start.dry_run(session, everything, to, without or [], as_json)
    return start.start(session, everything, to, prompt, group, now, without or [], shallow, detach, as_json)


@_command("new", _EVENING, "Begin a task on the workstation, from this checkout.", 'new --prompt "Port the CLI to v2."')
def _new(
    prompt: Annotated[str, Option(metavar="TEXT", callback=_not_an_option, help="The task.")],
    agent: Annotated[
        str | None,
        Option(metavar="NAME", help="Default: the one last used in this repo.", autocompletion=completion.agents),
    ] = None,
    to: To = None,
    group: Grouped = None,
    without: Without = None,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import start

    return start.new(prompt, agent, to, group, without or [], as_json)


@_command("status", _NIGHT, "Show all handoffs, or one in full.", "status", "status k3f9x2 --watch")
def _status(
    id: Annotated[str | None, _id("A handoff's id, or part of its title. Default: all.", completion.handoffs)] = None,
    watch: Annotated[bool, Option("--watch", help="Follow changes; with an ID, to its verdict.")] = False,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import status

    return status.show_status(id, watch, as_json)


@_command("log", _NIGHT, "Show the conversation since the handoff.", "log", "log k3f9x2 --follow")
def _log(
    id: AwayId = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on showing it as it grows.")] = False,
    as_json: Json = False,
) -> None:
    from handoff.cli.commands import reading

    reading.log(id, follow, as_json)


@_command("diff", _NIGHT, "Show what has changed since the handoff.", "diff", "diff k3f9x2 --stat")
def _diff(id: AwayId = None, stat: Annotated[bool, Option("--stat", help="Only count the changes.")] = False) -> None:
    from handoff.cli.commands import reading

    reading.diff(id, stat)


@_command("send", _NIGHT, "Give a session a prompt.", 'send k3f9x2 "Add a test too."', "send k3f9x2 - < notes.md")
def _send(
    words: Annotated[list[str], _after_id("TEXT", "The prompt, or - to read it from stdin.")],
    now: Annotated[bool, Option("--now", help="Interrupt the running turn, and do not wait for it.")] = False,
    as_json: Json = False,
) -> None:
    from handoff.cli.commands import steering

    steering.send(*_split(words, "one TEXT, in quotes"), now, as_json)


@_command("answer", _NIGHT, "Answer a permission question, once.", "answer yes", "answer k3f9x2 no --question 4be07c")
def _answer(
    words: Annotated[list[str], _after_id("yes|no", "The answer.", completion.answers)],
    question: Annotated[
        str | None, Option(metavar="QID", help="The question's id. Without it, a terminal shows the question first.")
    ] = None,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import steering

    id, word = _split(words, "yes or no")
    if word.lower() not in ("yes", "no", "y", "n"):
        raise typer.BadParameter("the answer is yes or no")
    return steering.answer(id, word.lower().startswith("y"), question, as_json)


@_command("forward", _NIGHT, "Reach a session's port from this machine.", "forward 3000", "forward k3f9x2 8080:3000")
def _forward(
    words: Annotated[list[str], _after_id("[LOCAL:]PORT", "The port there, and the one to use here.")],
) -> None:
    from handoff.cli.commands import attach

    id, named = _split(words, "one PORT")
    ports = [int(port) if port.isdecimal() else 0 for port in named.split(":", 1)]
    if not all(0 < port < 65536 for port in ports):
        raise typer.BadParameter("a port is a number from 1 to 65535")
    attach.forward_port(id, ports[0], ports[-1])


@_command("open", _NIGHT, "Attach to a session's pane on the workstation.", "open", "open k3f9x2")
def _open(id: AwayId = None) -> None:
    from handoff.cli.commands import attach

    attach.open_pane(id)


@_command("back", _MORNING, "Bring a session and its work home.", "back", "back k3f9x2", "back --all")
def _back(
    id: AwayId = None,
    everything: Annotated[bool, Option("--all", help="Every session that is away.")] = False,
    now: Now = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be combined or overlap. Stop nothing.")] = False,
    leftovers: Annotated[bool, Option("--leftovers", help="Afterwards: fetch the files that stayed there.")] = False,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import back

    _not_both(id, everything)
    if dry_run:
        return back.dry_run(id, everything, as_json)
    return back.fetch_leftovers(id, as_json) if leftovers else back.back(id, everything, now, as_json)


@_command("cancel", _MORNING, "Stop the agent there, keep its work, free the session.", "cancel k3f9x2")
def _cancel(
    id: Annotated[str, _id("A handoff's id, or part of its title.")],
    force: Annotated[bool, Option("--force", help="Free it even if the workstation cannot be reached.")] = False,
    as_json: Json = False,
) -> int:
    from handoff.cli.commands import back

    return back.cancel(id, force, as_json)


@_command("doctor", _UPKEEP, "Check this machine and every workstation.", "doctor")
def _doctor(as_json: Json = False) -> int:
    from handoff.cli.commands import doctor

    return doctor.doctor(as_json)


@_command("gc", _UPKEEP, "Free what finished handoffs left, except unique work.", "gc --dry-run", "gc k3f9x2 --force")
def _gc(
    id: Annotated[str | None, _id("Only this handoff.", completion.finished)] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and delete nothing.")] = False,
    force: Annotated[bool, Option("--force", help="With an ID: also delete what exists only there.")] = False,
) -> int:
    from handoff.cli.commands import gc

    if force and id is None:
        raise typer.BadParameter("--force deletes one handoff's work, so it needs an ID")
    return gc.gc(id, dry_run, force)


@_command("unenroll", _UPKEEP, "Forget a workstation.", "unenroll ws", "unenroll ws --purge")
def _unenroll(
    name: Annotated[str, Argument(metavar="NAME", autocompletion=completion.workstations)], purge: Purge = False
) -> None:
    from handoff.cli.commands import enroll

    enroll.unenroll(name, purge)


@_command("uninstall", _UPKEEP, "Take the bridges out again.", "uninstall", "uninstall --purge")
def _uninstall(
    purge: Purge = False,
    shared: Annotated[bool, Option("--shared", help="Also from files that another machine may use.")] = False,
) -> None:
    from handoff.cli.commands import install

    install.uninstall(purge, shared)


@app.command("window", hidden=True)
def _window(ids: list[str]) -> None:
    """The progress window of a handoff that was started from inside an agent."""
    from handoff.cli.commands import status

    status.window(ids)


def _words() -> list[str]:
    """No option has a space in it, so a prompt such as "- add a test" needs no `--` before it."""
    words = sys.argv[1:]
    texts = [word for word in words if word.startswith("-") and len(word.split()) > 1 and "=" not in word.split()[0]]
    if words[:1] != ["send"] or "--" in words or not texts:
        return words
    return [*(word for word in words if word not in texts), "--", *texts]


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    command = typer.main.get_command(app)
    if _COMPLETE in os.environ:
        completion.prepare()
    try:
        command.main(_words(), prog_name="handoff", complete_var=_COMPLETE)
    except SystemExit as ending:
        code = ending.code
    except Exception as error:
        _report(error)
        code = 1
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        code = _PIPE_CLOSED
    sys.stderr.flush()
    # Python's own way out takes a while, and the user may be waiting to close the lid.
    os._exit(code if isinstance(code, int) else 1)


def _report(error: Exception) -> None:
    from handoff.cli.commands import errors

    if os.environ.get("HANDOFF_TRACEBACK"):
        raise error
    errors.report(error, as_json="--json" in sys.argv)
