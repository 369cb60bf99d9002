"""Finding what a session will miss on the workstation, as far as the laptop can tell, and warning of it."""

from __future__ import annotations

import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.records import HandoffSpec, Worktree
from handoff.core.session import Profile
from handoff.core.text import one_line, some
from handoff.git import config, signing
from handoff.git.run import git
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.laptop.outbound import folder_warnings
from handoff.laptop.overlay.plan import Plan
from handoff.shipment.packer import Snapshot
from handoff.store import settings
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
# A folder of dependencies, the file that shows which installer made it, and the command that makes it again.
_INSTALLERS = (
    ("node_modules", "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("node_modules", "yarn.lock", "yarn install"),
    ("node_modules", "bun.lock", "bun install"),
    ("node_modules", "package-lock.json", "npm ci"),
    ("node_modules", "package.json", "npm install"),
    (".venv", "uv.lock", "uv sync"),
    (".venv", "poetry.lock", "poetry install"),
    (".venv", "requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"),
    (".venv", "pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e ."),
)
_SEARCHED_HISTORY_BYTES = 20_000_000
_LOCAL_URL = re.compile(rb"(?:https?|wss?)://(?:localhost|127\.0\.0\.1|\[::1\]):(\d{2,5})")


@dataclass(frozen=True)
class Staying:
    """What a session may need, and does not take along."""

    ignored_files: list[str]
    # Its jobs, and whatever else its agent cannot move.
    work: list[str]
    of_folders: folder_warnings.LeftOut


def find_staying(agent: Agent, session: str, repos: list[Repo], plan: Plan) -> Staying:
    """Return what a fenced session leaves on the laptop."""
    carried = agent.settings.carried + plan.carried()
    work = jobs(agent, session) + agent.sessions.left_behind(session)
    return Staying(ignored_but_needed(repos, carried), work, folder_warnings.find(repos, carried))


def ignored_but_needed(repos: list[Repo], carried: tuple[str, ...]) -> list[str]:
    """List the ignored files that look like settings or secrets. Those that the set-up has `carried` are left out."""
    found = []
    # What stays of a plain folder has a warning of its own.
    for repo in (repo for repo in repos if not repo.is_plain):
        for name in repo.ignored():
            needed = any(fnmatch.fnmatch(os.path.basename(name), pattern) for pattern in _LOOKS_NEEDED)
            if needed and name not in repo.included and not name.endswith(carried):
                found.append(f"{repo.root.name}/{name}" if len(repos) > 1 else name)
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
    return found + unmatched_includes(repos) + no_setup(handoff.spec.worktrees) + named_files(agent, handoff)


def unmatched_includes(repos: list[Repo]) -> list[Notice]:
    """Warn of the lines in the repos' include files that match nothing."""
    lines = [f"{line!r} in {repo.root.name}" for repo in repos for line in repo.unmatched_includes()]
    message = f"A line of {INCLUDE_FILE} matches no file: {some(lines)}."
    hint = "Write it as in .gitignore: `/data.db` or `data.db`, never `./data.db`, and with the same capitals."
    return [Notice("include_unmatched", message, hint)] if lines else []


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
    message = f"Your prompts name a file outside the session's repos, which stays on the laptop: {some(found)}."
    return [Notice("named_files_stay", message, "To take it along, copy it into the repo.")] if found else []


def no_setup(worktrees: list[Worktree]) -> list[Notice]:
    """Warn of a folder of dependencies that stays, if no `setup` makes it on the workstation."""
    for root in (Path(tree.source) for tree in worktrees if not tree.setup):
        for folder, lock, command in _INSTALLERS:
            if (root / folder).is_dir() and (root / lock).exists() and git(root, "check-ignore", folder, allow=[1]):
                message = f"{root.name}/{folder} stays on the laptop, and nothing makes it on the workstation."
                hint = (
                    f'Under `[repos."{dirs.short(root)}"]` in {dirs.short(settings.path())}, add `setup = "{command}"`.'
                )
                return [Notice("no_setup", message, hint)]
    return []


def before_leaving(agent: Agent, spec: HandoffSpec, profile: Profile, staying: Staying) -> list[Notice]:
    """List the warnings about a fenced session: that it will stop to ask, and what it leaves behind."""
    found = folder_warnings.notices(spec, staying.of_folders)
    if mode := agent.settings.will_ask(profile):
        message = f"The session's permission mode ({mode}) will stop and ask, with nobody there to answer."
        hears = "`notify` will tell you of it." if spec.notify else "Set `notify` to hear of it."
        found.append(Notice("will_ask", message, f"{hears} `handoff answer` answers it."))
    if staying.ignored_files:
        message = f"Ignored files that look needed stay on the laptop: {some(staying.ignored_files)}."
        found.append(Notice("ignored_files_stay", message, f"To take them along, name them in {INCLUDE_FILE}."))
    if staying.work:
        message = f"This stays on the laptop: {some(staying.work)}."
        found.append(
            Notice("jobs_left_behind", message, "The agent has been told. Start it again there if it is needed.")
        )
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
