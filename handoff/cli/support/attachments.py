"""Asking which files go with a prompt, and saying where they went."""

from __future__ import annotations

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.text import one_line, some
from handoff.laptop.remote import giving


def chosen(handoff: Handoff, text: str, typed: list[str], as_json: bool) -> list[giving.File]:
    """Read the files of `--file`, and offer those that the prompt names. All are checked before any is sent."""
    can_ask = terminal.is_interactive() and not as_json
    files = {file.path: file for file in (giving.read(handoff, each) for each in typed)}
    for file in files.values():
        if file.suspicion and not (can_ask and _confirm(handoff, file)):
            message = f"{giving.as_typed(file.path)} is not sent, since {file.suspicion}. Nor is the prompt."
            raise Failure("secret_unconfirmed", message, "To send it all the same, confirm that in a terminal.")
    lacking = [path for path in giving.named_in(handoff, text) if path not in files]
    for file in (giving.read(handoff, str(path)) for path in lacking if can_ask):
        if _confirm(handoff, file):
            files[file.path] = file
    if lacking and not can_ask and not as_json:
        message = f"The prompt names {some([*map(giving.as_typed, lacking)])}, which the session lacks as it is here."
        hint = f"To send it: `{giving.command(handoff, 'Here is the file.', lacking)}`"
        say(terminal.notice("warning", Notice("edits_stay", message, hint)), stderr=True)
    return list(files.values())


def _confirm(handoff: Handoff, file: giving.File) -> bool:
    name = giving.as_typed(file.path)
    say(paragraph(f"{name}: {file.suspicion or 'the session lacks this file as it is here'}.", indent=0))
    return terminal.confirm(f"Send it to {one_line(handoff.workstation)}?")


def show(gifts: list[tuple[giving.File, messages.Given]]) -> None:
    """Say where each file is."""
    for file, given in gifts:
        name = giving.as_typed(file.path)
        if given.is_in_place:
            say(paragraph(f"{name} is in its place there."))
        else:
            clash = "The session has changed its own, which is kept. " if file.place else ""
            say(paragraph(f"{name} is in the session's inbox, as {given.path}. {clash}"))
