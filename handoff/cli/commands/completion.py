"""`handoff completion`: print a shell's completion script."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Annotated

from typer import Argument

from handoff.cli.support import shell_completion

EXAMPLES = ["completion bash >> ~/.bashrc", "completion fish > ~/.config/fish/completions/handoff.fish"]


class Shell(StrEnum):
    """The shells that have a script."""

    BASH = auto()
    ZSH = auto()
    FISH = auto()


@dataclass
class Options:
    shell: Annotated[Shell, Argument(metavar="SHELL", help="bash, zsh or fish.")]


def run(options: Options) -> int:
    """Print the script."""
    print(shell_completion.script(options.shell))
    return 0
