"""Fixtures for both test folders. No test sees the real home folder."""

import os

import pytest

from integration.lab import marks
from integration.lab.pair import Lab

pytest.register_assert_rewrite("tests.repos", "integration.lab.faults")
OUTSIDE = ("XDG_", "GIT_", "SSH_", "TMUX", "HERDR", "HANDOFF", "OPENCODE", "CLAUDE", "CODEX", "COPILOT", "PI_", "OMP_")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Give a throwaway home and a clean environment to a test that calls handoff's code in this process."""
    folder = tmp_path.resolve() / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name.startswith(OUTSIDE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for bus in ("SYSTEM", "SESSION"):
        monkeypatch.setenv(f"DBUS_{bus}_BUS_ADDRESS", f"unix:path={folder}/no-bus")
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        '[protocol "file"]\nallow = always\n'
    )
    return folder


@pytest.fixture
def lab():
    """Give a pretend laptop and workstation, joined by a real sshd on loopback."""
    with Lab() as made:
        yield made
        # pytest shows this only for a test that failed.
        print(made.logs())


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="Run every fault and agent, and the largest sizes.")
    parser.addoption("--agent", help="Run only the tests that are given this agent, or are named for it.")
    parser.addoption("--seed", help="Draw the default faults and agents from this seed, and not from HEAD's hash.")


def pytest_configure(config):
    # xdist's workers inherit the variable, so they all collect the same cases even if HEAD moves meanwhile.
    os.environ[marks.SEED_VARIABLE] = config.getoption("--seed") or marks.seed()


def pytest_report_header():
    return f"seed: {marks.seed()} (--seed {marks.seed()} draws the same faults and agents again)"


def is_of(item, agent):
    """Return whether a test case is given this agent, or is named for it."""
    given = getattr(item, "callspec", None) and item.callspec.params.get("agent")
    return given == agent if given else item.originalname.startswith(f"test_{agent}_")


def pytest_collection_modifyitems(config, items):
    whole, agent = config.getoption("--whole"), config.getoption("--agent")
    kept = [
        item for item in items if (whole or not item.get_closest_marker("whole")) and (not agent or is_of(item, agent))
    ]
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept
