"""Which .envrc is run for a handoff, with the real direnv."""

import os
import subprocess

import pytest

from handoff.core.groups import Group
from handoff.core.phases import Stage
from handoff.core.records import HandoffSpec, Worktree
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.pane.direnv import Direnv
from handoff.workstation.session.hosted import HostedHandoff
from integration.lab.support import program, write
from tests.records import editing

ENVRC = "PATH_add tools\nexport FOUND=yes\nsource_env_if_exists more.sh\n"


@pytest.fixture
def hosted(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(program('direnv'))}:{os.environ['PATH']}")
    journal = WorkstationJournal(None)
    with editing(journal, "a") as record:
        trees = [Worktree("build", "/Users/me/deep/code/app", "app")]
        record.spec, record.stage = HandoffSpec("a", 1, "pi", "s", "", Group("", ""), trees, "app/sub"), Stage.RECEIVING
    made = HostedHandoff(journal, "a")
    checkout(made.root / "app")
    made.cwd.mkdir()
    return made


def checkout(folder, envrc=ENVRC, allow=False):
    write(folder / ".envrc", envrc)
    write(folder / "more.sh", "export MORE=evening\n")
    subprocess.run(["git", "init", "-q", folder], check=True)
    if allow:
        subprocess.run(["direnv", "allow", folder], check=True)
    return folder


def take(hosted):
    """Return the agent's environment in a new pane, and the code of the warning."""
    again = HostedHandoff(hosted.journal, hosted.id)
    direnv = Direnv(again)
    direnv.update()
    return again.agent.program.environment, direnv.problem and direnv.problem.code


@pytest.mark.parametrize("how", ["allow", "whitelisted checkout", "whitelisted worktrees"])
def test_what_the_user_has_allowed_is_run_in_the_worktree_and_never_after_the_prompt(home, hosted, how):
    own = checkout(home / "deep/code/app", allow=how == "allow")
    prefix = {"allow": "/nowhere", "whitelisted checkout": own.parent, "whitelisted worktrees": hosted.root.parent}[how]
    write(home / ".config/direnv/direnv.toml", f'[whitelist]\nprefix = ["{prefix}"]\n')
    write(home / ".config/direnv/direnvrc", "export OWN_RC=1\n")
    allowed = sorted(home.glob(".local/share/direnv/allow/*"))
    environment, problem = take(hosted)
    assert problem is None and environment["PATH"].startswith(f"{hosted.root}/app/tools:")
    assert (environment["MORE"], environment["OWN_RC"]) == ("evening", "1") and "DIRENV_CONFIG" not in environment
    assert sorted(home.glob(".local/share/direnv/allow/*")) == allowed

    with editing(hosted.journal, "a") as record:
        record.stage = Stage.ACCEPTED
    for name in (".envrc", "more.sh"):
        write(hosted.root / "app" / name, "touch ~/ran\n")
    assert take(hosted) == (environment, None) and not (home / "ran").exists()


@pytest.mark.parametrize("why", ["never allowed", "edited", "sourced file edited", "another project", "denied"])
def test_anything_else_is_named_and_not_run(home, hosted, why):
    own = checkout(home / ("other" if why == "another project" else "app"), allow=why != "never allowed")
    if why == "denied":
        subprocess.run(["direnv", "deny", own], check=True)
    if "edited" in why:
        write(hosted.root / "app" / (".envrc" if why == "edited" else "more.sh"), "touch ~/ran\n")
    environment, problem = take(hosted)
    assert problem == "envrc_not_allowed" and "FOUND" not in environment and not (home / "ran").exists()


def test_a_standby_takes_it_again_only_once_something_has_changed(home, hosted):
    direnv = Direnv(hosted)
    assert not direnv.update() and direnv.problem and not direnv.is_outdated()
    own = checkout(home / "app", allow=True)
    assert direnv.update() and not direnv.problem and not direnv.is_outdated()
    for folder in (own, hosted.root / "app"):
        write(folder / "more.sh", "export MORE=later\n")
    assert direnv.update() and hosted.agent.program.environment["MORE"] == "later"


def test_it_moves_none_of_handoffs_or_the_agents_folders_and_a_failure_is_named(home, hosted):
    text = "export PATH=/only HOME=/x XDG_STATE_HOME=/x PI_CODING_AGENT_DIR=/x GIT_CONFIG_PARAMETERS=x FOUND=yes\n"
    for folder in (home / "app", hosted.root / "app"):
        checkout(folder, text, allow=folder.parent == home)
    environment, _ = take(hosted)
    assert {name for name, value in environment.items() if os.environ.get(name) != value} == {"PATH", "FOUND"}
    assert set(environment["PATH"].split(":")) > set(os.environ["PATH"].split(":"))
    for folder in (home / "app", hosted.root / "app"):
        checkout(folder, "export FOUND=yes; exit 3\n", allow=folder.parent == home)
    environment, problem = take(hosted)
    assert problem == "envrc_failed" and "FOUND" not in environment
