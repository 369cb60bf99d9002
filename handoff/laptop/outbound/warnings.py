"""Finding what a session will miss on the workstation, as far as the laptop can tell, and warning of it."""

from __future__ import annotations

import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.errors import Notice, Part
from handoff.core.laptop_record import Handoff
from handoff.core.records import HandoffSpec
from handoff.core.session import Profile
from handoff.core.text import one_line, some
from handoff.git import config, signing
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.laptop.outbound import folder_warnings
from handoff.laptop.overlay.plan import Plan
from handoff.shipment.packer import Snapshot
from handoff.store import answers
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, processes

_LOOKS_NEEDED = (
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".npmrc",
    ".dev.vars",
    "*.tfvars",
    "*.local.*",
    "secrets.*",
    "*.pem",
)
_SEARCHED_HISTORY_BYTES = 20_000_000
_LOCAL_URL = re.compile(rb"(?:https?|wss?)://(?:localhost|127\.0\.0\.1|\[::1\]):(\d{2,5})")


@dataclass(frozen=True)
class Staying:
    """What a session may need, and does not take along."""

    ignored_files: list[Part]
    # Its jobs, and whatever else its agent cannot move.
    work: list[str]
    of_folders: folder_warnings.LeftOut


def find_staying(agent: Agent, session: str, repos: list[Repo], plan: Plan) -> Staying:
    """Return what a fenced session leaves on the laptop."""
    carried = agent.settings.carried + plan.carried()
    work = jobs(agent, session) + agent.sessions.left_behind(session)
    return Staying(ignored_but_needed(repos, carried), work, folder_warnings.find(repos, carried))


def looks_needed(name: str) -> bool:
    """Return whether an ignored file's name is that of settings or secrets."""
    return any(fnmatch.fnmatch(os.path.basename(name), pattern) for pattern in _LOOKS_NEEDED)


def ignored_but_needed(repos: list[Repo], carried: tuple[str, ...]) -> list[Part]:
    """List the ignored files that look like settings or secrets. Those that the set-up has `carried` are left out."""
    found = []
    # What stays of a plain folder has a warning of its own.
    for repo in (repo for repo in repos if not repo.is_plain):
        answered = answers.load(repo.identity).files
        for name in filter(looks_needed, repo.ignored()):
            if name not in repo.included and not name.endswith(carried):
                shown = f"{repo.root.name}/{name}" if len(repos) > 1 else name
                found.append(Part("Ignored files that look needed stay on the laptop", shown, chosen=name in answered))
    return found


def filters_in_use(snapshots: list[Snapshot]) -> list[str]:
    """List the configured git filters that a repo's attributes name."""
    found: set[str] = set()
    for _, repo, checkout in snapshots:
        if configured := config.filters(repo.settings):
            for name in checkout.index:
                if f"/{name}".endswith("/.gitattributes") and (path := repo.root / name).is_file():
                    found |= configured.intersection(re.findall(r"filter=(\S+)", path.read_text(errors="replace")))
    return sorted(found)


def signed_repos(snapshots: list[Snapshot]) -> list[str]:
    """List the places of the repos whose commits the user signs."""
    return [place for place, repo, _ in snapshots if signing.is_on(repo.settings)]


def local_services(agent: Agent, cwd: Path) -> dict[str, int]:
    """Return the port of each service on the laptop that the agent's settings name, by a description of it."""
    texts = {dirs.short(path): path.read_bytes() for path in agent.settings.config_files(cwd) if path.is_file()}
    texts |= {
        name: os.fsencode(value) for name, value in agent.program.environment.items() if name.endswith("_BASE_URL")
    }
    ports = {
        int(port): where for where, text in texts.items() for port in _LOCAL_URL.findall(text) if int(port) < 65536
    }
    return {f"localhost:{port} (in {where})": port for port, where in ports.items()}


def jobs(agent: Agent, session: str) -> list[str]:
    """List the commands that the session's tools have left running, without handoff's own."""
    found = agent.sessions.jobs(session)
    ours = {
        process.pid
        for process in found
        if any(word.endswith(("/handoff", "/handoff/__main__.py")) or "/hook.sh" in word for word in process.argv)
    }
    ours = processes.with_descendants(ours)
    parents = {process.parent for process in found}
    # Of a job's processes, the innermost says best what it is.
    return [one_line(" ".join(process.argv), 80) for process in found if process.pid not in {*ours, *parents}]


def before_fence(agent: Agent, handoff: Handoff, repos: list[Repo]) -> list[Notice]:
    """List the warnings that the repos and the prompts give, which need no fence."""
    found = folder_warnings.notices(handoff.spec, folder_warnings.find(repos, agent.settings.carried))
    return found + unmatched_includes(repos) + named_files(agent, handoff)


def unmatched_includes(repos: list[Repo]) -> list[Notice]:
    """Warn of the lines in the repos' include files that match nothing."""
    heading = f"A line of {INCLUDE_FILE} matches no file"
    parts = [Part(heading, f"{line!r} in {repo.root.name}") for repo in repos for line in repo.unmatched_includes()]
    hint = "Write it as in .gitignore: `/data.db` or `data.db`, never `./data.db`, and with the same capitals."
    return [Notice.listing("include_unmatched", parts, hint)] if parts else []


def named_files(agent: Agent, handoff: Handoff) -> list[Notice]:
    """Warn of files outside the repos that the user's prompts name."""
    session = handoff.spec.session
    roots = [tree.source for tree in handoff.spec.worktrees]
    typed = agent.history.typed(session, 0) if agent.history.size(session) < _SEARCHED_HISTORY_BYTES else []
    pattern = rf"(?:~|{re.escape(str(Path.home()))})/[^.\s](?:\\ |[^\s'\"`,;)])*"
    named = {
        name.rstrip(".:?!").replace("\\ ", " ")
        for text in (*typed, handoff.request.prompt)
        for name in re.findall(pattern, text)
    }
    paths = [path for path in map(os.path.expanduser, sorted(named)) if os.path.isfile(path)]
    found = [dirs.short(path) for path in paths if not any(Path(path).resolve().is_relative_to(root) for root in roots)]
    heading = "Your prompts name a file outside the session's repos, which stays on the laptop"
    parts = [Part(heading, name, every_time=os.path.basename(name) in handoff.request.prompt) for name in found]
    return [Notice.listing("named_files_stay", parts, "To take it along, copy it into the repo.")] if parts else []


def before_leaving(agent: Agent, spec: HandoffSpec, profile: Profile, staying: Staying) -> list[Notice]:
    """List the warnings about a fenced session: that it will stop to ask, and what it leaves behind."""
    found = folder_warnings.notices(spec, staying.of_folders)
    if mode := agent.settings.will_ask(profile):
        message = f"The session's permission mode ({mode}) will stop and ask, with nobody there to answer."
        hears = "`notify` will tell you of it." if spec.notify else "Set `notify` to hear of it."
        found.append(Notice("will_ask", message, f"{hears} `handoff answer` answers it."))
    if staying.ignored_files:
        hint = f"To take them along, add `--ask-again` next time, or name them in {INCLUDE_FILE}."
        found.append(Notice.listing("ignored_files_stay", staying.ignored_files, hint))
    if staying.work:
        parts = [Part("This stays on the laptop", name) for name in staying.work]
        hint = "The agent has been told. Start it again there if it is needed."
        found.append(Notice.listing("jobs_left_behind", parts, hint))
    return found


def shared_checkout(journal: LaptopJournal, handoff: Handoff) -> Notice | None:
    """Warn if other sessions worked in the same checkout, and from now on will not see this one's edits."""
    sources = {tree.source for tree in handoff.spec.worktrees}
    others = [
        other.spec.title or other.spec.session
        for other in journal.unfinished()
        if other.id != handoff.id and sources.intersection(t.source for t in other.spec.worktrees)
    ]
    if not others:
        return None
    message = f"This session shared a checkout with {some(others)}. Each now works apart, in a copy of its own."
    return Notice(
        "working_apart", message, "`handoff back` combines their work, or keeps it side by side where it overlaps."
    )
