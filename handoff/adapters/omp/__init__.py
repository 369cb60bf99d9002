"""The adapter for OMP, which descends from Pi. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("omp", "OMP", "omp", settings=(".omp",))
