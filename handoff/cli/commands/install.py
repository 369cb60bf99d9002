"""`handoff install`: put the bridge into each agent on this machine."""

from dataclasses import make_dataclass
from typing import Annotated, Any

from typer import Option

from handoff.adapters.registry import INFOS
from handoff.cli.render import upkeep
from handoff.cli.render.terminal import paragraph, say
from handoff.laptop.upkeep import bridges
from handoff.store import workstations
from handoff.system import dirs

EXAMPLES = ["install", f"install --no-{INFOS[-1].word}"]

# One option for each agent's program. Two major versions may share one.
_LABELS = {info.word: info.label for info in INFOS}
Options = make_dataclass(
    "Options",
    [
        (word, Annotated[bool, Option(f"--no-{word}", help=f"Leave {label} alone.")], False)
        for word, label in _LABELS.items()
    ],
)


def run(options: Any) -> int:
    """Install the bridges, and say what was done for each agent."""
    results = bridges.install(skipped={word for word in _LABELS if getattr(options, word)})
    for result in results:
        if not result.problem:
            say(paragraph(_describe(result)))
    problems = {result.agent.label: result.problem for result in results if result.problem}
    upkeep.show_install_problems("error", problems)
    if not results:
        say(paragraph("Nothing was installed: no agent that you want was found on the PATH or in an editor.", indent=0))
    elif len(problems) < len(results) and not workstations.enrolled():
        say(["Next: handoff enroll USER@HOST"])
    return 1 if problems else 0


def _describe(result: bridges.Installed) -> str:
    agent = result.agent
    state = "installed" if result.changed else "already in place"
    where = f" in {dirs.short(agent.bridge.file)}" if agent.program.changed_home() else ""
    advice = agent.bridge.reload_advice if result.needs_reload else ""
    return f"{agent.label} {agent.program.version()}: bridge {state}{where}. {advice}"
