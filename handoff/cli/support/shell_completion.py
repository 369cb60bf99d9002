"""The shells' side of completion, which typer provides. What is offered is in completion.py."""

from typer import completion

# The shell sets it when it asks what to offer.
VARIABLE = "_HANDOFF_COMPLETE"


def script(shell: str) -> str:
    """Return the script that makes this shell ask handoff."""
    return completion.get_completion_script(prog_name="handoff", complete_var=VARIABLE, shell=shell)  # type: ignore[attr-defined]


def prepare() -> None:
    """Make typer ready to answer a shell."""
    completion.completion_init()  # type: ignore[attr-defined]
