"""Which cases of a test run by default. The rest run with `--whole`, since all of them would outlast CI.

Part of the default is drawn from a seed, which is the commit's hash. So each commit tries other cases, and a run can be
repeated with `--seed`.
"""

import os
import random
import subprocess

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.support import CHECKOUT

SEED_VARIABLE = "HANDOFF_TEST_SEED"
EVERY_AGENT = tuple(DRIVERS)


def seed():
    """Return this run's seed: the one that was asked for, or else the hash of HEAD."""
    if given := os.environ.get(SEED_VARIABLE):
        return given
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=CHECKOUT, capture_output=True, text=True)
    # A copy of the source that is no checkout has no hash.
    return head.stdout[:12] if head.returncode == 0 else "0"


def dice(purpose):
    """Return a generator for one draw, which no other draw disturbs."""
    return random.Random(f"{seed()} {purpose}")


def agents(*usual, of=EVERY_AGENT):
    """Run a test with the `usual` agents by default, and with all that it is `of` under `--whole`."""
    if not usual or not set(usual) <= set(of):
        raise ValueError(f"Name the agents that run by default, from {', '.join(of)}.")
    return pytest.mark.parametrize("agent", [name if name in usual else rare(name) for name in of])


def every_agent(test):
    """Run a test with all the agents by default, as the tests of a promise do."""
    return agents(*EVERY_AGENT)(test)


def one_agent(*candidates, of=EVERY_AGENT):
    """Run a test by default with one of the `candidates`, which the seed picks."""

    def mark(test):
        return agents(dice(test.__name__).choice(candidates), of=of)(test)

    return mark


def rare(*values):
    """Mark one case of a test as running only with `--whole`."""
    return pytest.param(*values, marks=pytest.mark.whole)
