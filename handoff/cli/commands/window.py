"""`handoff window`: the progress window of handoffs that were started from inside an agent. Users do not type it."""

from dataclasses import dataclass

from handoff.cli.render import banner, terminal
from handoff.cli.render.terminal import say
from handoff.cli.support import watching
from handoff.laptop.handoffs import workers

EXAMPLES = ["window k3f9x2"]


@dataclass
class Options:
    ids: list[str]


def run(options: Options) -> int:
    """Follow the handoffs, show the verdict in large letters, and keep the window open."""
    code = watching.to_verdict(workers.open_journal(), options.ids, as_json=False, only_news=True)
    say(banner.banner(safe=code == 0))
    terminal.ask("Press Enter to close this window.")
    return 0
