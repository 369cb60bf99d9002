"""The arguments and options that several commands have."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from handoff.cli.support import completion


def id_argument(meaning: str, offered: Callable[[str], list[str]] = completion.away) -> Any:
    """Declare an argument that names a handoff."""
    return Argument(metavar="ID", help=meaning, autocompletion=offered, show_default=False)


def after_id(what: str, meaning: str, offered: Callable[[str], list[str]] = completion.away) -> Any:
    """Declare an argument that an ID may come before. `split_id` tells the two apart."""
    return Argument(metavar=f"[ID] {what}", help=meaning, autocompletion=offered, show_default=False)


def split_id(words: list[str], what: str) -> tuple[str | None, str]:
    """Return the ID if there is one, and the argument after it."""
    if len(words) > 2:
        raise typer.BadParameter(f"give at most an ID and {what}")
    return words[0] if len(words) == 2 else None, words[-1]


def refuse_both(named: str | None, everything: bool) -> None:
    """Refuse a name together with --all."""
    if named is not None and everything:
        raise typer.BadParameter("name one, or give --all, but not both")


def refuse_option_as_value(ctx: typer.Context, value: str | None) -> str | None:
    """Refuse a value that is one of the command's options, as after `--prompt $EMPTY --now`."""
    options = {name for parameter in ctx.command.params for name in parameter.opts if name.startswith("-")}
    if value in options.intersection(sys.argv):
        raise typer.BadParameter(f"it needs a value, and {value} is an option")
    return value


Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
Now = Annotated[bool, Option("--now", help="Interrupt a running tool, and do not wait for it.")]
AwayId = Annotated[str | None, id_argument("A handoff's id, or part of its title. Default: the only one away.")]
To = Annotated[
    str | None,
    Option(
        "--to", metavar="NAME", help="The workstation, if there are several.", autocompletion=completion.workstations
    ),
]
Grouped = Annotated[
    str | None,
    Option("--group", metavar="DOTTED", callback=refuse_option_as_value, help="Space and tab, as in alis.os.cli.v1."),
]
Without = Annotated[
    list[str] | None,
    Option("--without", metavar="NAME", help="Leave this item of the set-up behind. May be repeated."),
]
AskAgain = Annotated[bool, Option("--ask-again", help="Ask a first handoff's questions again, such as about .env.")]
With = Annotated[
    list[str] | None,
    Option("--with", metavar="FOLDER", help="Take this folder or repo along too. May be repeated."),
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
