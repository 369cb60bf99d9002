"""OMP's local files in a checkout. It asks for no trust."""

from handoff.adapters.base.local_setup import LocalSetup


class OmpLocalSetup(LocalSetup):
    """The files that OMP reads in a checkout."""

    names = (".omp", ".agent", ".agents", ".claude", ".mcp.json", "AGENTS.md", "CLAUDE.md")
