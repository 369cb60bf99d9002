"""`handoff rescue`: on the workstation, go on from the copy of a session whose laptop is out of reach."""

import time
from dataclasses import dataclass, replace
from typing import Annotated

from typer import Option

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import completion
from handoff.cli.support.options import Json, id_argument, refuse_option_as_value
from handoff.core import lookup, messages, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, LastReport
from handoff.core.phases import Stage
from handoff.core.records import DEFAULT_PROMPT, require_prompt
from handoff.core.status import View
from handoff.core.text import duration, one_line
from handoff.sessions import caller
from handoff.workstation.local import endpoint
from handoff.workstation.local.endpoint import LocalEndpoint

EXAMPLES = ["rescue", 'rescue k3f9x2 --prompt "Finish the tests."']


@dataclass
class Options:
    id: Annotated[
        str | None, id_argument("A standby's id, or part of its title. Default: the only one.", completion.handoffs)
    ] = None
    prompt: Annotated[
        str, Option("--prompt", metavar="TEXT", callback=refuse_option_as_value, help="What it is told to do.")
    ] = DEFAULT_PROMPT
    as_json: Json = False


def run(options: Options) -> int:
    """Start the copy as a new session, and wait until its model has answered."""
    caller.require_user("go on from a laptop's copy")
    require_prompt(options.prompt)
    handoff = _choose(options)
    if handoff is None:
        return 1
    here = LocalEndpoint()
    while (report := here.call(messages.Rescue(handoff.id, options.prompt))).stage in (Stage.GRANTED, Stage.LAUNCHED):
        pass
    if problem := status.refusal(report):
        raise Failure.of(problem)
    running = lookup.one(endpoint.hosted_handoffs(), handoff.id)
    if options.as_json:
        print(lines.as_json(View(replace(running, last_report=LastReport(report)), hosted=True)))
    else:
        ways = (
            f"`handoff log {handoff.id} --follow` shows it, and `handoff back {handoff.id}` on the laptop fetches it."
        )
        say(paragraph(f"It is running here, as the new session {running.spec.session}. {ways}", indent=0))
    return 0


def _choose(options: Options) -> Handoff | None:
    """Return the standby that is meant, once the user knows the risk. Return None if they then decline."""
    views = {view.handoff.id: view for view in endpoint.standbys()}
    standbys = [view.handoff for view in views.values()]
    found = standbys if options.id is None else lookup.matching(standbys, options.id)
    if not found:
        if running := lookup.matching(endpoint.hosted_handoffs(), options.id or ""):
            message = f"Handoff {running[0].id} is running here already."
            raise Failure("session_away", message, f"`handoff status {running[0].id}` shows how it stands.")
        hint = "Run this on the workstation. `handoff status` there lists its standbys."
        raise Failure("nothing_to_rescue", f"This machine has no {'such ' * bool(options.id)}copy of a session.", hint)
    handoff = found[0] if len(found) == 1 else lookup.among("This machine has copies of several sessions", found)
    age = duration(time.time() - views[handoff.id].progress.synced_at)
    risk = (
        f"The copy of “{one_line(handoff.spec.title, 60)}” is {age} old. {handoff.spec.sender} may only be offline and "
        "still at work. Then both go on until it is back in touch, and a push or a deploy may be made twice."
    )
    say(paragraph(risk, indent=0), stderr=options.as_json)
    must_ask = terminal.is_interactive() and not options.as_json
    return None if must_ask and not terminal.confirm("Go on from the copy, as a new session?") else handoff
