"""`handoff fetch`: copy a session's work so far, for reading in an editor."""

from dataclasses import dataclass

from handoff.cli.render import conversation, lines
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import target
from handoff.cli.support.options import AwayId, Json
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.inbound import moved_checkouts, work_so_far
from handoff.system import dirs

EXAMPLES = ["fetch", "fetch k3f9x2"]


@dataclass
class Options:
    id: AwayId = None
    as_json: Json = False


def run(options: Options) -> int:
    """Copy the work, and say where it is."""
    target.require_laptop(options.id, "fetch")
    journal = workers.open_journal()
    handoff = selection.the_one(journal, options.id)
    fetched = work_so_far.fetch_for_reading(moved_checkouts.followed(journal, handoff))
    moved = f"You had changed the last copy, which is now in {dirs.short(fetched.moved)}." if fetched.moved else ""
    if options.as_json:
        lines.emit({"id": handoff.id, "folder": str(fetched.folder), "ref": fetched.ref})
        say(paragraph(moved) if moved else [], stderr=True)
        return 0
    say(conversation.summary(fetched.summary, handoff.workstation))
    say(paragraph(f"The session goes on, and your checkout is as it was. {moved}", indent=0))
    say(paragraph(dirs.short(fetched.folder), "  Folder:  ", 11))
    say(paragraph(fetched.ref, "  Ref:     ", 11) if fetched.ref else [])
    return 0
