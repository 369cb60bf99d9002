"""A repo's first handoff asks about its dependencies and ignored files, and the answers last."""

import io
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from handoff.cli.support import asking
from handoff.core import messages
from handoff.core.errors import Failure, LinkLost
from handoff.core.records import Worktree
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.laptop.outbound import first_questions, installers
from handoff.laptop.outbound.first_questions import Questions
from handoff.sessions import caller
from integration.lab.support import write
from tests.repos import make_repo


def with_programs(*programs):
    """Return a link to a workstation that has these programs."""
    return SimpleNamespace(
        call=lambda asked: messages.OverlayCheck([n for n in asked.needs if n not in programs], [], [])
    )


@pytest.fixture
def repo(home, monkeypatch):
    root = make_repo(home / "code/app")
    write(root / ".gitignore", ".env*\n.venv\nnode_modules\n*.local.*\n")
    for name in (".env", ".env.[x]", ".venv/a", "node_modules/a", "uv.lock", "bun.lock", "CLAUDE.local.md"):
        write(root / name, "A=1\n")
    monkeypatch.setattr(caller, "is_an_agent", lambda: False)
    monkeypatch.setattr(first_questions.workstations, "choose", lambda name: name)
    monkeypatch.setattr(first_questions.workers, "log_in", lambda _: None)
    monkeypatch.setattr(first_questions.wake, "reach", lambda _: nullcontext(with_programs("uv")))
    return root


def tree(root, setup=""):
    return Worktree("build", str(root), root.name, setup)


def asked(root, yes_to=(), workstation="ws", again=False, setup=""):
    """Put the questions, take each default but for those with these words, and return what was asked."""
    questions = []

    def ask(question, default):
        questions.append(question)
        return default or any(words in question for words in yes_to)

    Questions(ask, again).put("pi", workstation, [tree(root, setup)])
    return questions


def travelling(root):
    repo = Repo(root)
    files = repo.snapshot().files
    assert set(repo.included) <= set(files)
    return repo.included


def setup_of(root, workstation="ws"):
    return installers.with_chosen(tree(root), workstation).setup


def test_the_defaults_install_with_what_is_there_and_take_no_secret(repo):
    questions = asked(repo)
    assert len(questions) == 3 and "`uv sync`" in questions[0] and "bun" not in "".join(questions)
    assert (setup_of(repo), travelling(repo)) == ("uv sync", [])
    write(repo / ".env.new", "")
    assert not asked(repo)


def test_a_yes_holds_for_that_file_in_every_worktree_until_it_is_taken_back(repo):
    asked(repo, ["Take .env.[x] along"])
    linked = repo.with_name("linked")
    git(repo, "worktree", "add", "-q", str(linked))
    for name, text in ((".gitignore", ".env*\n"), (".env.[x]", ""), (".env.x", "")):
        write(linked / name, text)
    assert travelling(repo) == travelling(linked) == [".env.[x]"] and not asked(linked)
    (linked / ".env.[x]").unlink()
    write(linked / ".env.[x]/key", "")
    assert travelling(linked) == []
    assert len(asked(repo, again=True)) == 3 and travelling(repo) == []


def test_a_command_is_for_one_workstation_and_one_installer_and_the_settings_come_first(repo):
    asked(repo)
    assert setup_of(repo, "other") == "" and len(asked(repo, workstation="other")) == 1
    assert not asked(repo, workstation="third", setup="make")
    assert installers.with_chosen(tree(repo, "make"), "ws").setup == "make"
    (repo / "uv.lock").rename(repo / "poetry.lock")
    assert setup_of(repo) == ""


def test_many_files_are_declined_at_once_and_those_that_the_repo_names_are_not_asked_about(repo):
    write(repo / ".worktreeinclude", ".env\n")
    for number in range(5):
        write(repo / f".env.{number}", "")
    assert asked(repo)[1:] == ["6 ignored files such as .env.0 may hold secrets. Take any along?"]
    assert travelling(repo) == [".env"]


def test_an_agent_or_a_workstation_out_of_reach_leaves_the_questions_for_next_time(repo, monkeypatch):
    def cut(_):
        raise LinkLost("unreachable", "", "")

    with monkeypatch.context() as patch:
        patch.setattr(first_questions.wake, "reach", cut)
        assert not asked(repo)
    with monkeypatch.context() as patch:
        patch.setattr(caller, "is_an_agent", lambda: True)
        assert not asked(repo)
        with pytest.raises(Failure, match="Only the user"):
            asking.questions(again=True, is_scripted=False)
    assert len(asked(repo)) == 3


def test_only_a_terminal_is_asked_and_the_end_of_its_input_is_no_yes(repo, monkeypatch):
    assert asking.questions(again=False, is_scripted=False) is None
    with pytest.raises(Failure, match="needs a terminal"):
        asking.questions(again=True, is_scripted=False)
    monkeypatch.setattr(asking.terminal, "is_interactive", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("what\n"))
    assert asking.questions(again=False, is_scripted=True) is None
    asking.questions(again=False, is_scripted=False).put("pi", "ws", [tree(repo)])
    assert setup_of(repo) == "" and len(asked(repo)) == 3


def test_the_warning_suggests_only_what_the_workstation_can_run(repo):
    (notice,) = installers.no_setup(with_programs("uv"), "pi", "ws", [tree(repo)])
    assert 'setup = "uv sync"' in notice.hint and "no bun" in notice.message and "bun install" not in notice.hint
    (notice,) = installers.no_setup(with_programs(), "pi", "ws", [tree(repo, "uv sync")])
    assert ".venv" not in notice.message and notice.hint.startswith("Install bun there")
    assert not installers.no_setup(with_programs(), "pi", "ws", [tree(repo, "make")])
