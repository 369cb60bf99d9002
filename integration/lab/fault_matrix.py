"""Every fault at every request of a handoff, and the sample of them that runs by default."""

from typing import NamedTuple

from integration.lab.faults import BACK, LEAVING_STANDBY, OLDER, OUT, PULL, RIGS, STANDBY

FAULTS = [
    "worker killed",
    "endpoint killed",
    "link reset",
    "link stalled",
    "cancel",
    "disk full",
    "reboot",
    "laptop sleeps",
    "reply lost",
]
# The requests in each part of a handoff, and how many of that part's cases run by default.
REQUESTS = {
    "out": OUT,
    "standby": STANDBY,
    "leaving standby": LEAVING_STANDBY,
    "lid": LEAVING_STANDBY,
    "older": OLDER,
    "back": BACK,
    "pull": PULL,
}
SAMPLE_SIZES = {"out": 5, "standby": 1, "leaving standby": 1, "lid": 1, "older": 1, "back": 3, "pull": 2}
# The rest of a sample runs with Claude Code, which starts quickest.
CASES_WITH_OPENCODE = 2


class Case(NamedTuple):
    """One fault, which strikes "before" or "after" one request."""

    agent: str
    step: str
    when: str
    fault: str


def cases(part):
    """List every case of one part of a handoff."""
    return [
        Case(agent, step, when, fault)
        for agent in RIGS
        for step in REQUESTS[part]
        for when in ("before", "after")
        for fault in FAULTS
        if (when, fault) != ("before", "reply lost")
    ]


def draw(dice):
    """Draw the cases that run by default, for each part. Every kind of fault and both agents are among them."""
    parts = [part for part, size in SAMPLE_SIZES.items() for _ in range(size)]
    faults = FAULTS + dice.sample(FAULTS, len(parts) - len(FAULTS))
    agents = ["opencode"] * CASES_WITH_OPENCODE + ["claude"] * (len(parts) - CASES_WITH_OPENCODE)
    dice.shuffle(faults)
    dice.shuffle(agents)
    drawn = {part: [] for part in REQUESTS}
    for part, agent, fault in zip(parts, agents, faults, strict=True):
        fitting = [case for case in cases(part) if (case.agent, case.fault) == (agent, fault)]
        drawn[part].append(dice.choice([case for case in fitting if case not in drawn[part]]))
    return drawn
