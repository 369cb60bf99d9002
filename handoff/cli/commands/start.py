"""`handoff start`: move sessions to the workstation, and say when it is safe to close."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from handoff.cli.render import handoffs, lines, preview, terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import asking, progress_window, second_chance, watching
from handoff.cli.support.choosing import choose
from handoff.cli.support.options import (
    AskAgain,
    Grouped,
    Json,
    Now,
    SessionName,
    To,
    With,
    Without,
    refuse_both,
    refuse_option_as_value,
)
from handoff.core import codec
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.session import Session
from handoff.laptop.handoffs import wake, workers
from handoff.laptop.inbound import moved_checkouts
from handoff.laptop.outbound import begin, dry_run
from handoff.laptop.overlay import secret_lines
from handoff.laptop.remote import follow, giving
from handoff.sessions import caller, discovery, further_folders
from handoff.store import workstations

EXAMPLES = ["start", 'start "login bug" --to ws', "start --all", 'start --prompt "Run the tests too."']


@dataclass
class Options:
    session: SessionName = None
    everything: Annotated[bool, Option("--all", help="Every live session on this machine.")] = False
    to: To = None
    prompt: Annotated[
        str | None,
        Option(metavar="TEXT", callback=refuse_option_as_value, help='In place of "Continue where you left off."'),
    ] = None
    group: Grouped = None
    now: Now = False
    folders: With = None
    without: Without = None
    ask_again: AskAgain = False
    not_secret: Annotated[
        list[str] | None,
        Option("--not-secret", metavar="FILE:LINE", help="From now on, this line is no secret. May be repeated."),
    ] = None
    shallow: Annotated[bool, Option("--shallow", help="Wait for no old commits, whatever the settings.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would travel, stay and be refused.")] = False
    verbose: Annotated[bool, Option("--verbose", help="With --dry-run, name every item that travels.")] = False
    detach: Annotated[bool, Option("--detach", help='Return at once. Exit 0 then means only "recorded".')] = False
    as_json: Json = False

    def __post_init__(self) -> None:
        refuse_both(self.session, self.everything)
        if self.verbose and not self.dry_run:
            raise BadParameter("--verbose goes with --dry-run")
        if self.folders and self.everything:
            raise BadParameter("--with is for one session: start that one first, and then --all")


def run(options: Options) -> int:
    """Hand the sessions off, or with --dry-run show what would travel."""
    if options.not_secret:
        secret_lines.clear(options.not_secret)
    return _dry_run(options) if options.dry_run else _start(options)


def _chosen_sessions(options: Options) -> list[Session]:
    if options.everything:
        return [session for session in discovery.recent(0) if session.state.live]
    return choose(options.session, options.as_json)


def _start(options: Options) -> int:
    """Record the handoffs and follow them. If the user then lifts a refusal, start again."""
    journal = workers.open_journal()
    wanted = begin.StartOptions(
        options.to, options.prompt, options.group, options.now, options.without or [], shallow=options.shallow
    )
    wanted.folders = further_folders.checked(options.folders)
    wanted.questions = asking.questions(options.ask_again, options.as_json or options.detach)
    _require_workstation(options.to)
    # Check for unseen processes before listing sessions, so that one which appears meanwhile is not missed by both.
    unseen = begin.refuse_unseen(wanted) if options.everything else []
    sessions = _chosen_sessions(options)
    if not sessions and not unseen:
        raise Failure("unknown_session", "No session is live.", "Name a closed one: `handoff sessions` lists them.")
    is_inside = caller.is_one_of(*(session.id for session in sessions))
    wanted.unwatched = is_inside or options.detach
    if options.everything or len(sessions) > 1:
        begun = begin.start_all(journal, sessions, unseen, wanted)
    else:
        begun = [begin.start_one(journal, sessions[0], wanted)]
    begun = [moved_checkouts.followed(journal, each) if each.phase is Phase.RUNNING else each for each in begun]
    asking.say_if_unasked(wanted.questions)
    if wanted.unwatched:
        return _leave_unwatched(begun, is_inside, options.as_json)
    # A session that is away already has no worker to wake its workstation for the verdict.
    for name in {handoff.workstation for handoff in begun if handoff.phase is Phase.RUNNING}:
        wake.ahead(workstations.choose(name))
    ids = [handoff.id for handoff in begun]
    edits = {each.id: giving.edits_warning(each) for each in begun if each.phase is Phase.RUNNING}
    code = watching.to_verdict(journal, ids, options.as_json, edits, only_news=True)
    can_repeat = options.everything or len(ids) == 1
    if code and can_repeat and not options.as_json and second_chance.is_given([journal.get(id) for id in ids]):
        return _start(replace(options, session=None if options.everything else sessions[0].id, ask_again=False))
    return code


def _require_workstation(to: str | None) -> None:
    """Refuse a name that is not enrolled, or a laptop with no workstation, before a session is looked for."""
    if to is not None or not workstations.enrolled():
        workstations.choose(to)


def _leave_unwatched(begun: list[Handoff], is_inside: bool, as_json: bool) -> int:
    """Say where the verdict will be, and return at once. From inside a session, a window is opened for it."""
    ids = [handoff.id for handoff in begun]
    if is_inside and progress_window.open_for(ids):
        where = "A separate window will say when it is safe to close."
    else:
        command = f"handoff status {ids[0]} --watch" if len(ids) == 1 else "handoff status --watch"
        where = f"For the verdict, run `{command}` in a terminal."
    # Only a handoff that was under way already has a report. It is stale, since the workstation was not asked again.
    views = [follow.view(handoff, stale=handoff.report is not None) for handoff in begun]
    for view in (view for view in views if view.handoff.phase is Phase.RUNNING):
        view.edits = giving.edits_warning(view.handoff)
    if as_json:
        lines.changes([views], lines.as_json)
    else:
        for view in views:
            if view.handoff.error or view.handoff.warnings or view.edits:
                say(handoffs.notices(view, watching.news(view)))
        names = " and ".join(dict.fromkeys(handoff.workstation for handoff in begun))
        say(paragraph(f"Handing off to {names} as {', '.join(ids)}. Not safe to close yet. {where}", indent=0))
    return 1 if any(handoff.error for handoff in begun) else 0


def _dry_run(options: Options) -> int:
    """Show what would become of each part of the sessions. The exit code is 1 if `start` would refuse one."""
    code = 0
    folders = further_folders.checked(options.folders)
    questions = asking.questions(True, options.as_json) if options.ask_again else None
    for session in _chosen_sessions(options):
        workstation = workstations.for_folder(options.to, Path(session.cwd))
        findings, refusal = dry_run.findings(
            session, workstation.name, options.without or [], folders, options.prompt, questions
        )
        if refusal:
            code = 1
        if options.as_json:
            for finding in findings:
                lines.emit({"session": session.id, **codec.dump(finding)})
            continue
        say(preview.summary(session.title or session.id, workstation.name, findings, options.verbose))
        _offer_to_clear([place for finding in findings for place in finding.secrets])
    return code


def _offer_to_clear(places: list[str]) -> None:
    """In a terminal, ask about each FILE:LINE that looks like a secret, and remember those that are not."""
    if not places or not second_chance.can_ask_user():
        return
    for place in dict.fromkeys(places):
        say(paragraph(f"{place} looks like a secret. Is it none, so that it may travel from now on?", indent=0))
        if terminal.confirm(""):
            secret_lines.clear([place])
