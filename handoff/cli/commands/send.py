"""`handoff send`: give a session on the workstation a prompt."""

import os
import sys
import time
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from handoff.cli.render import lines
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import attachments, target
from handoff.cli.support.options import (
    Json,
    after_id,
    split_id,
)
from handoff.core import messages
from handoff.core.conversation import Delivery, Prompt
from handoff.core.errors import Failure, LinkLost
from handoff.core.laptop_record import Handoff
from handoff.core.records import MAX_PROMPT_BYTES, require_prompt
from handoff.core.text import as_lines
from handoff.laptop.remote import giving
from handoff.sessions import caller
from handoff.workstation.local.endpoint import LocalEndpoint

EXAMPLES = ['send k3f9x2 "Add a test too."', "send k3f9x2 - < notes.md", 'send "Match this." --file mock.png']

# An agent that is reopened may take this long to start.
_PATIENCE_SECONDS = 180


@dataclass
class Options:
    words: Annotated[list[str], after_id("TEXT", "The prompt, or - to read it from stdin.")]
    now: Annotated[bool, Option("--now", help="Interrupt the running turn, and do not wait for it.")] = False
    files: Annotated[
        list[str] | None, Option("--file", metavar="PATH", help="Send this file first. May be repeated.")
    ] = None
    as_json: Json = False


def run(options: Options) -> int:
    """Queue the prompt, and say whether it has arrived or what it waits for."""
    id, word = split_id(options.words, "one TEXT, in quotes")
    caller.require_user("give a session a prompt")
    _refuse_slip(id, word)
    text = _read_text(word)
    if options.files:
        target.require_laptop(id, "send")
    gifts: list[tuple[giving.File, messages.Given]] = []
    with target.reach(id, with_checkouts=bool(options.files)) as (handoff, endpoint):
        if not isinstance(endpoint, LocalEndpoint):
            files = attachments.chosen(handoff, text, options.files or [], options.as_json)
            gifts = [(file, giving.give(endpoint, handoff, file)) for file in files]
        text = as_lines(f"{text}\n\n{giving.note(gifts)}") if gifts else text
        if not options.as_json:
            attachments.show(gifts)
        behind = _deliver(endpoint, handoff, Prompt(os.urandom(8).hex(), text, interrupts=options.now))
    if options.as_json:
        sent = [{"source": str(file.path), "path": at.path, "inbox": not at.is_in_place} for file, at in gifts]
        lines.emit({"id": handoff.id, "prompt": "queued" if behind else "sent", "behind": behind, "files": sent})
    elif behind:
        say(paragraph(f"Queued behind {behind}.", indent=0))
    else:
        say(paragraph(f"Sent. `handoff log {handoff.id} --follow` shows the answer.", indent=0))
    return 0


def _refuse_slip(id: str | None, text: str) -> None:
    """Refuse an id with no prompt, and a prompt of two words with no quotes."""
    if id is None and len(text) > 2 and target.starts_an_id(text):
        message = f"{text} is a handoff's id, and no prompt follows it."
        raise Failure("bad_prompt", message, "Add the text, or - for stdin.")
    if id is not None and not target.starts_an_id(id) and text != "-" and len(text.split()) == 1:
        message = f"{id!r} is no id of a session that is away, and may be the prompt's first word."
        raise Failure("bad_prompt", message, "Put the prompt in quotes, or give the id.")


def _read_text(word: str) -> str:
    text = word
    if word == "-":
        text = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1).decode("utf-8-sig", errors="replace")
    require_prompt(text)
    # Some agents are given the prompt through the keyboard, where a control character would act as a key.
    return as_lines("\n".join(text.strip().splitlines()))


def _deliver(endpoint: messages.Endpoint, handoff: Handoff, prompt: Prompt) -> str:
    """Send the prompt, and ask until it is settled. Return what it is queued behind, or nothing once it has arrived."""
    request = messages.Send(handoff.id, prompt, handoff.takeover.claim)
    end = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            standing = endpoint.call(request)
        except LinkLost as lost:
            hint = f"{lost.notice.hint} Before you send it again, see `handoff log {handoff.id}`."
            raise Failure(lost.notice.code, lost.notice.message, hint) from None
        if standing.delivery is Delivery.ARRIVED:
            return ""
        if standing.delivery is Delivery.LOST and standing.error:
            raise Failure.of(standing.error)
        if standing.delivery is Delivery.LOST:
            message = "The agent was given the prompt, but it is not in the history. A hook may have blocked it."
            raise Failure("prompt_dropped", message, f"`handoff open {handoff.id}` shows why.")
        if standing.behind:
            return standing.behind
        if time.monotonic() > end:
            return "an agent that has not taken it yet"
