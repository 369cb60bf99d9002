"""`handoff diff`: show what the session has changed since the handoff."""

import shutil
import sys
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from handoff.cli.render import patch
from handoff.cli.support import target
from handoff.cli.support.options import (
    AwayId,
)
from handoff.core import messages

EXAMPLES = ["diff", "diff k3f9x2 --stat"]


@dataclass
class Options:
    id: AwayId = None
    stat: Annotated[bool, Option("--stat", help="Only count the changes.")] = False


def run(options: Options) -> int:
    """Fetch the patch, and show it as git would."""
    stat_width = shutil.get_terminal_size().columns if options.stat else 0
    with target.reach(options.id, also_over=True) as (handoff, endpoint):
        text = endpoint.call(messages.Diff(handoff.id, stat_width))
    if text:
        patch.show(text)
    else:
        print("Nothing has changed since the handoff.", file=sys.stderr)
    return 0
