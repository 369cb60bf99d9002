"""The seed's choice of the integration cases that run by default."""

import random

import pytest

from integration.lab import fault_matrix, marks
from integration.lab.faults import RIGS


def drawn(seed):
    return [(part, case) for part, cases in fault_matrix.draw(random.Random(seed)).items() for case in cases]


def test_every_sample_has_every_kind_of_fault_both_rigs_and_every_part():
    for seed in range(50):
        sample = drawn(seed)
        assert {case.fault for _, case in sample} == set(fault_matrix.FAULTS)
        assert {case.agent for _, case in sample} == set(RIGS)
        assert {part for part, _ in sample} == set(fault_matrix.REQUESTS)


def test_a_seed_repeats_its_sample_and_another_seed_draws_another(monkeypatch):
    def sample(seed):
        monkeypatch.setenv(marks.SEED_VARIABLE, seed)
        return fault_matrix.draw(marks.dice("faults"))

    assert sample("aaffcba") == sample("aaffcba")
    assert sample("aaffcba") != sample("392efb8")


@pytest.mark.parametrize("names", [(), ("no such agent",)])
def test_a_test_cannot_be_marked_to_run_for_no_agent(names):
    with pytest.raises(ValueError, match="Name the agents"):
        marks.agents(*names)
