"""The laptop's git hooks and identity hold in every checkout on the workstation."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from handoff.core import messages
from handoff.core.records import Worktree
from handoff.laptop.outbound import warnings
from handoff.laptop.overlay import git_items
from handoff.workstation.requests import readiness
from handoff.workstation.session.overlay import Overlay
from tests.repos import Trip, make_repo, sh

HOOK = "printf '#!/bin/sh\\necho {1} >&2; exit 1\\n' > {0}; chmod +x {0}"
OWN_HOOK = HOOK.format(".git/hooks/pre-commit", "own")


def arrive(home, script, worktrees=()):
    """Send a repo with its git items. Return its copy, and the environment of the agent's git."""
    trip = Trip(make_repo(home / "code/repo", script), home)
    roots = trip.packer.checkouts.roots
    roots |= {place: home / "code" / place for place in worktrees}
    trip.go()
    overlay, settings = Overlay(home / "hosted", trip.copy.parent), {}
    for item in (item for place, root in roots.items() for item in git_items.of(Worktree("", str(root), place))):
        for place, own in item.settings.items():
            settings[place] = settings.get(place, {}) | own
        for name, path in item.files.items():
            (overlay.folder / name).parent.mkdir(parents=True, exist_ok=True)
            sh(home, f"cp -p {path} {overlay.folder / name}")
    text = json.dumps(settings).replace("<overlay>", str(overlay.folder))
    (overlay.folder / "git.json").write_text(text)
    (home / "empty").write_text("[user]\nname = There\nemail = there@example.invalid\n")
    return trip.copy, os.environ | {"GIT_CONFIG_GLOBAL": str(home / "empty")} | overlay.git_variables()


def run(folder, script, environment):
    result = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    return (result.stdout + result.stderr).strip()


COMMIT = "git commit -q --allow-empty -m x"


@pytest.mark.parametrize("path", ["../fix", ".worktrees/fix", "~/elsewhere"])
def test_in_a_worktree_that_the_night_adds(home, path):
    (home / "work").write_text("[user]\nemail = work@example.invalid\n")
    copy, environment = arrive(home, f"{OWN_HOOK}; git config --global includeIf.gitdir:~/code/.path ~/work")
    script = f"git worktree add -q {path}; cd {path}; git config user.email; {COMMIT}"
    assert run(copy, script, environment) == "work@example.invalid\nown"


def test_in_a_linked_worktree_that_travelled_with_hooks_of_its_own(home):
    script = f"""{OWN_HOOK}; git worktree add -q ../fix; mkdir ~/hooks; {HOOK.format("~/hooks/pre-commit", "linked")}
        git config extensions.worktreeConfig true; git -C ../fix config --worktree core.hooksPath ~/hooks"""
    copy, environment = arrive(home, script, worktrees=["fix"])
    assert [run(copy.parent / place, COMMIT, environment) for place in ("repo", "fix")] == ["own", "linked"]


@pytest.mark.parametrize("adding", ["git submodule -q add ~/lib lib", "git clone -q ~/lib lib"])
def test_in_a_submodule_or_nested_repo(home, adding):
    make_repo(home / "lib")
    hook = HOOK.format("$(git rev-parse --git-path hooks)/pre-commit", "nested")
    copy, environment = arrive(home, f"{adding}; cd lib; {hook}")
    assert [run(folder, COMMIT, environment) for folder in (copy, copy / "lib")] == ["", "nested"]


def test_the_users_global_hooks_hold_in_a_clone_that_the_night_makes(home):
    script = f"mkdir ~/hooks; {HOOK.format('~/hooks/pre-commit', 'global')}; git config --global core.hooksPath ~/hooks"
    copy, environment = arrive(home, script)
    assert run(copy, f"git clone -q . ../clone; cd ../clone; {COMMIT}", environment) == "global"


def test_a_repos_own_hooks_stay_out_of_other_repos(home):
    copy, environment = arrive(home, OWN_HOOK)
    assert run(copy, f"git init -q ../other; cd ../other; {COMMIT}; echo done", environment) == "done"


def test_huskys_hooks_of_another_checkout_travel_with_the_scripts_that_they_call(home):
    """That is how the copy in `returned` names them."""
    script = f"""mkdir -p ~/app/.husky/_; cd ~/app/.husky; {HOOK.format("pre-commit", "project")}
        echo 'sh "$(dirname "$(dirname "$0")")/$(basename "$0")"' > _/h
        printf '#!/bin/sh\\n. "$(dirname "$0")/h"\\n' > _/pre-commit; chmod +x _/pre-commit
        git -C ~/code/repo config core.hooksPath ~/app/.husky/_"""
    copy, environment = arrive(home, script)
    assert run(copy, COMMIT, environment) == "project"


@pytest.mark.parametrize(
    ("here", "there", "warned"), [("true", "false", True), ("1", "yes", False), ("no", "no", False)]
)
def test_start_warns_if_commits_are_signed_here_and_not_there(home, here, there, warned):
    trip = Trip(make_repo(home / "code/repo", f"git config commit.gpgSign {here}"), home)
    trip.go()
    sh(trip.copy, f"git config commit.gpgSign {there}")
    spec = SimpleNamespace(worktrees=[Worktree("", str(trip.source), "repo")])
    hosted = SimpleNamespace(root=trip.copy.parent, spec=lambda: spec)
    request = messages.Inspect("a", [], {}, warnings.signed_repos(trip.packer.checkouts.last))
    assert [notice.code for notice in readiness.warnings(hosted, request)] == (["commits_unsigned"] if warned else [])
