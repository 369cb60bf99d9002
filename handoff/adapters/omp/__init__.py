"""OMP, which descends from Pi."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("omp", "OMP", "omp")
