"""OMP, which descends from Pi."""

from handoff.adapters.info import AgentInfo

INFO = AgentInfo("omp", "OMP", "omp")
