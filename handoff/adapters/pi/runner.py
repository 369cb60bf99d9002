"""Running Pi in its pane on the workstation."""

from __future__ import annotations

from handoff.adapters.base.runner import option
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.pi.items import overlay_words
from handoff.adapters.support.pi.runner import PiFamilyRunner
from handoff.core.session import Profile


class PiRunner(PiFamilyRunner[PiProgram]):
    """Starts Pi's own UI, with the session's model, trust and overlay on its command line."""

    compacting = "Auto-compacting|Compacting context"

    def begin(self, profile: Profile, prompt: str | None) -> None:
        command = [self.program.require(), "--session", str(self.history.require_transcript(self.id))]
        # Without these, Pi falls back to its default model.
        command += option("--provider", profile.provider) + option("--model", profile.model)
        command += option("--thinking", profile.variant)
        command += overlay_words(self.spawn.overlay, self.program.home)
        if self.program.asks_for_trust():
            command.append("--approve" if profile.trusted else "--no-approve")
        if prompt is not None:
            # Pi has no `--`: a word that starts with a dash is a flag, one with @ a file, and one with / a command.
            command.append(f" {prompt}" if prompt.startswith(("-", "@", "/")) else prompt)
        self.spawn(command, {})
