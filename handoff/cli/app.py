"""The table of commands, and the way from a command line to one of them. Errors become exit codes here.

Only the command that runs is loaded. Its options are the fields of its `Options`, which typer parses.
"""

import atexit
import gc
import importlib
import inspect
import os
import sys
from itertools import groupby
from typing import Annotated, Any, NamedTuple, get_type_hints

import typer
from typer.core import TyperGroup

from handoff import __version__
from handoff.cli.render import terminal
from handoff.cli.support import errors, shell_completion
from handoff.core import choices
from handoff.system import build, logs

_PIPE_CLOSED = 141
_CONTEXT = {"help_option_names": ["-h", "--help"]}


class Command(NamedTuple):
    """A row of the table. The command's code is in the module of the same name in commands/."""

    name: str
    # The heading in `--help`. A command with none is not shown.
    section: str
    summary: str


COMMANDS = [
    Command("install", "Once", "Put the bridge into each agent here."),
    Command("enroll", "Once", "Pin a workstation's key and put this build on it."),
    Command("lid", "Once", "Move the sessions at work whenever the lid closes."),
    Command("completion", "Once", "Print a shell's completion script."),
    Command("sessions", "Evening", "List recent sessions, live ones first."),
    Command("prepare", "Evening", "Keep a session ready there, so that start is quick."),
    Command("start", "Evening", "Move a session to the workstation."),
    Command("new", "Evening", "Begin a task on the workstation, from this checkout."),
    Command("status", "Night", "Show all handoffs, or one in full."),
    Command("log", "Night", "Show the conversation since the handoff."),
    Command("diff", "Night", "Show what has changed since the handoff."),
    Command("fetch", "Night", "Copy the work so far into a folder and a ref."),
    Command("send", "Night", "Give a session a prompt, and files."),
    Command("answer", "Night", "Answer a permission question, once."),
    Command("forward", "Night", "Reach a session's port from this machine."),
    Command("open", "Night", "Attach to a session's pane on the workstation."),
    Command("rescue", "Night", "On the workstation: go on from a silent laptop's copy."),
    Command("back", "Morning", "Bring a session and its work home."),
    Command("pull", "Morning", "Bring home a session that began on the workstation."),
    Command("cancel", "Morning", "Stop the agent there, keep its work, free the session."),
    Command("doctor", "Upkeep", "Check this machine and every workstation."),
    Command("gc", "Upkeep", "Free what finished handoffs left, except unique work."),
    Command("unenroll", "Upkeep", "Forget a workstation."),
    Command("uninstall", "Upkeep", "Take the bridges out again."),
    Command("window", "", "Show the progress of handoffs that were started from inside an agent."),
]


def _examples(lines: list[str]) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  handoff {line}" for line in lines)


def _new_typer(**settings: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings=_CONTEXT,
        **settings,
    )


def _load(command: Command) -> Any:
    """Import a command's module, and return the command as typer runs it."""
    module = importlib.import_module(f"handoff.cli.commands.{command.name}")

    def call(**values: Any) -> None:
        if terminal.is_interactive() and not values.get("as_json"):
            choices.ask_with(terminal.pick)
        try:
            raise typer.Exit(module.run(module.Options(**values)))
        except BrokenPipeError:
            # typer would exit with 1, which means "not safe to close".
            os._exit(_PIPE_CLOSED)

    # typer reads a function's parameters, so this one is given those of the options' constructor.
    call.__signature__ = inspect.signature(module.Options)  # type: ignore[attr-defined]
    call.__annotations__ = get_type_hints(module.Options, include_extras=True)
    single = _new_typer()
    single.command(command.name, help=command.summary, epilog=_examples(module.EXAMPLES))(call)
    return typer.main.get_command(single)


class _Commands(TyperGroup):
    """Lists the commands from the table, and loads one only when it is named."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        named = next((command for command in COMMANDS if command.name == name), None)
        return name, _load(named) if named else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for section, commands in groupby(COMMANDS, lambda command: command.section):
            if section:
                with formatter.section(section):
                    formatter.write_dl([(command.name.ljust(10), command.summary) for command in commands])


def _show_version(asked: bool) -> None:
    if asked:
        print(f"handoff {__version__} (build {build.identity()})")
        raise typer.Exit


def _top_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the release and the build.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    return


def _program() -> Any:
    """Return the whole program, with a placeholder for each command."""
    app = _new_typer(
        cls=_Commands,
        help="Move a live coding-agent session to your workstation, and know when the laptop may close.",
        epilog=_examples(["install", "enroll me@workstation", "lid on", "start", "back"]),
        no_args_is_help=True,
    )
    app.callback()(_top_options)
    for command in COMMANDS:
        app.command(command.name, help=command.summary, hidden=not command.section)(lambda: None)
    return typer.main.get_command(app)


def _words() -> list[str]:
    """Return the arguments as typer needs them.

    `help` becomes `--help`. A prompt of `send` such as "- add a test" gets `--` before it: no option has a space in it.
    """
    words = sys.argv[1:]
    if words[:1] == ["help"]:
        return [*(word for word in words[1:2] if word != "help"), "--help"]
    texts = [word for word in words if word.startswith("-") and len(word.split()) > 1 and "=" not in word.split()[0]]
    if words[:1] != ["send"] or "--" in words or not texts:
        return words
    return [*(word for word in words if word not in texts), "--", *texts]


def main() -> None:
    """Run the command that the user has typed, and exit with its code."""
    logs.to_nowhere()
    # Python would otherwise collect every module's objects as it exits, which is a tenth of a short command.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    if shell_completion.VARIABLE in os.environ:
        shell_completion.prepare()
    try:
        _program().main(_words(), prog_name="handoff", complete_var=shell_completion.VARIABLE)
    except Exception as error:
        if os.environ.get("HANDOFF_TRACEBACK"):
            raise
        errors.report(error, as_json="--json" in sys.argv)
        sys.exit(1)
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os._exit(_PIPE_CLOSED)
