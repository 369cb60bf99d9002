"""Reading a Copilot CLI session's model, permission mode and set-up."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.settings import MODE, Flag, Settings, up_to
from handoff.adapters.copilot import added_folders, discovery, items, resume_flags
from handoff.adapters.copilot.history import CopilotHistory
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.items import added_folder
from handoff.adapters.support.json_lines import append_rows, rows_backwards
from handoff.adapters.support.transcripts import timestamp
from handoff.core.overlay import Item
from handoff.core.session import Profile, Session

ALLOW_ALL = "allow-all"


class CopilotSettings(Settings):
    """What a Copilot CLI session must keep when it moves."""

    carried = (".github/copilot/settings.local.json",)

    def __init__(self, program: CopilotProgram, history: CopilotHistory) -> None:
        self.program = program
        self.history = history
        self._found: tuple[object, discovery.Found | None] | None = None

    def forget(self) -> None:
        self._found = None

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.home / "mcp-config.json", cwd / ".mcp.json"]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        cwd = Path(session.cwd)
        # It takes a second to answer, so it is asked again only at `start`, or when a file of hooks has changed.
        folders = (self.program.home, checkout_of(cwd) / ".github")
        paths = [*self.program.settings_files(cwd), *(path for each in folders for path in each.glob("hooks/*.json"))]
        stamps = [(path, path.stat().st_ctime_ns) for path in paths if path.exists()]
        if self._found is None or self._found[0] != stamps:
            ask = partial(discovery.discover, self.program, cwd)
            self._found = (stamps, ask() if self._found else self.program.recent.shared(cwd, ask))
        yield from items.collect(self.program, session, roots, self._found[1])
        yield from (added_folder(folder, roots) for folder in self.added_folders(session))

    def added_folders(self, session: Session) -> list[Path]:
        return added_folders.given(session, self.history.transcript(session.id))

    def allowed_folders(self, session: Session) -> list[Path]:
        return added_folders.approved(self.program, session)

    def installed(self) -> list[str]:
        return [item.name for item in items.servers(self.program)]

    def plugin_folders(self, name: str) -> list[Path]:
        plugins = [each for each in self.program.state().get("installedPlugins", []) if each.get("cache_path")]
        return [Path(each["cache_path"]).expanduser() for each in plugins if name == f"plugin:{each.get('name')}"]

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        chosen = self.history.last(session.id, "session.model_change", "session.resume", "session.start")
        model = chosen.get("newModel") or chosen.get("selectedModel")
        changed = self.history.last(session.id, "session.permissions_changed")
        everything = changed.get("allowAllPermissions") or changed.get("mode") == ALLOW_ALL
        if chosen.get("producer") == "handoff":
            # It has never run, so it gets what a session that began here would.
            own = items.in_force(self.program, Path(session.cwd))
            model = self.program.environment.get("COPILOT_MODEL") or own.get("model")
            everything = items.in_force(self.program, None).get("defaultPermissionMode") == ALLOW_ALL
        if everything:
            mode = ALLOW_ALL
        elif "--allow-all-tools" in dict(items.flags(session)):
            mode = "tools"
        else:
            mode = "manual"
        return Profile(self.program.version(), model=model or "", permissions=mode)

    def restrictions(self, profile: Profile) -> dict[str, list[str]]:
        levels = {"tools": "it asks before other folders and addresses", "manual": "it asks before tools"}
        return {MODE: up_to(profile.permissions, levels)}

    def confine(self, session: Session) -> list[str]:
        """Turn off allow-all, which a resume restores, unless every session on this machine has it."""
        is_usual = items.in_force(self.program, None).get("defaultPermissionMode") == ALLOW_ALL
        if self.profile(session, []).permissions == ALLOW_ALL and not is_usual:
            path = self.history.require_transcript(session.id)
            off = {"previousAllowAllPermissions": True, "allowAllPermissions": False}
            modes = {"previousAllowAllPermissionMode": "on", "allowAllPermissionMode": "off"}
            event = {"type": "session.permissions_changed", "data": off | modes, "id": str(uuid.uuid4())}
            append_rows(path, event | {"timestamp": timestamp(), "parentId": next(rows_backwards(path)).get("id")})
        return []

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        return resume_flags.of(items.launch_of(session)["options"], profile.permissions == ALLOW_ALL)

    def will_ask(self, profile: Profile) -> str:
        return "manual" if profile.permissions == "manual" else ""
