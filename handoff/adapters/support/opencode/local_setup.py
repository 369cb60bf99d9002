"""opencode's local files in a checkout. It asks for no trust."""

from handoff.adapters.base.local_setup import LocalSetup


class SharedLocalSetup(LocalSetup):
    """The files that both opencodes read in a checkout."""

    names = (".opencode", ".agents", ".claude", "opencode.json", "opencode.jsonc", "AGENTS.md", "CLAUDE.md")
