"""Which cases of a test run by default. The rest run with `--whole`, since all of them would outlast CI."""

import pytest

from integration.lab.agents import DRIVERS


def agents(*usual, of=tuple(DRIVERS)):
    return pytest.mark.parametrize("agent", [name if name in usual else rare(name) for name in of])


def rare(*values):
    return pytest.param(*values, marks=pytest.mark.whole)
