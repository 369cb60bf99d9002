"""`handoff new`: begin a task on the workstation, from this checkout."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from handoff.cli.support import asking, completion, second_chance, watching
from handoff.cli.support.options import (
    AskAgain,
    Grouped,
    Json,
    To,
    With,
    Without,
    refuse_option_as_value,
)
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound import new_task
from handoff.laptop.outbound.begin import StartOptions
from handoff.sessions import further_folders
from handoff.store import workstations

EXAMPLES = ['new --prompt "Port the CLI to v2."']


@dataclass
class Options:
    prompt: Annotated[str, Option(metavar="TEXT", callback=refuse_option_as_value, help="The task.")]
    agent: Annotated[
        str | None,
        Option(metavar="NAME", help="Default: the one last used in this repo.", autocompletion=completion.agents),
    ] = None
    to: To = None
    group: Grouped = None
    folders: With = None
    without: Without = None
    ask_again: AskAgain = False
    as_json: Json = False


def run(options: Options) -> int:
    """Make a session, hand it off with the task as its prompt, and follow it to the verdict."""
    journal = workers.open_journal()
    wanted = StartOptions(options.to, options.prompt, options.group, without=options.without or [])
    wanted.folders = further_folders.checked(options.folders)
    wanted.questions = asking.questions(options.ask_again, options.as_json)
    # Fail now if there is no workstation to go to, before a session is made.
    workstations.for_folder(options.to, Path.cwd())
    id = new_task.begin(journal, options.agent, wanted).id
    asking.say_if_unasked(wanted.questions)
    code = watching.to_verdict(journal, [id], options.as_json, only_news=True)
    new_task.erase_if_unused(journal.get(id))
    if not options.as_json and second_chance.can_ask_user() and second_chance.denies_sleep([journal.get(id)]):
        return run(replace(options, ask_again=False))
    return code
