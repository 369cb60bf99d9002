"""`handoff diff`: show what the session has changed since the handoff."""

import shutil
import sys
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from handoff.cli.render import patch
from handoff.cli.support import target
from handoff.cli.support.options import (
    AwayId,
)
from handoff.core import messages
from handoff.laptop.handoffs import places

EXAMPLES = ["diff", "diff k3f9x2 --stat", "diff -- src/auth.py"]


@dataclass
class Options:
    id: AwayId = None
    stat: Annotated[bool, Option("--stat", help="Only count the changes.")] = False
    paths: Annotated[
        list[str] | None, Argument(metavar="[-- PATH...]", help="Only these files and folders.", show_default=False)
    ] = None

    def __post_init__(self) -> None:
        # typer drops the `--`, and would take the first path for the id.
        after = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
        if len(after) > len(self.paths or []):
            self.id, self.paths = None, after


def run(options: Options) -> int:
    """Fetch the patch, and show it as git would."""
    stat_width = shutil.get_terminal_size().columns if options.stat else 0
    with target.reach(options.id, also_over=True, with_checkouts=bool(options.paths)) as (handoff, endpoint):
        paths = [place for path in options.paths or [] for place in places.meant_by(handoff, path)]
        text = endpoint.call(messages.Diff(handoff.id, stat_width, paths))
    if text:
        patch.show(text)
    else:
        print(f"Nothing has changed{' there' if paths else ''} since the handoff.", file=sys.stderr)
    return 0
