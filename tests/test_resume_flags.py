"""The flags with which a session is resumed on the laptop."""

import shlex

import pytest

from handoff.adapters.claude import resume_flags as claude
from handoff.adapters.codex import confinement
from handoff.adapters.codex import resume_flags as codex
from handoff.adapters.copilot import resume_flags as copilot
from handoff.adapters.omp import resume_flags as omp
from handoff.adapters.pi import resume_flags as pi
from handoff.core.session import Profile
from handoff.sessions.kept_flags import without_secrets

BYPASS = "--dangerously-skip-permissions"
YOLO = "--dangerously-bypass-approvals-and-sandbox"


def line(flags):
    return shlex.join(without_secrets(flags).words)


@pytest.mark.parametrize(
    ("typed", "mode", "usual", "kept"),
    [
        (f"-p hi --resume x {BYPASS} --model=opus", "bypassPermissions", "", f"--model=opus {BYPASS}"),
        ("--add-dir ../a ../b --output-format json -w fix", "auto", "", "--add-dir ../a ../b"),
        # The user has switched modes since, or was in one that a resume would not restore.
        (BYPASS, "plan", "", "--permission-mode plan"),
        ("--permission-mode plan", "auto", "", "--permission-mode auto"),
        ("", "default", "", "--permission-mode default"),
        ("", "default", "default", ""),
    ],
)
def test_claude_code_keeps_its_flags_and_the_mode_that_it_is_in(typed, mode, usual, kept):
    assert line(claude.of(shlex.split(typed), mode, usual)) == kept


@pytest.mark.parametrize(
    ("typed", "sandbox", "approvals", "is_certain", "kept"),
    [
        (f"resume x -m m2 {YOLO} --search -C .", "danger-full-access", "never", True, f"-m m2 {YOLO} --search"),
        (f"{YOLO} -m other -c sandbox_mode=danger-full-access", "read-only", "never", True, ""),
        ("-p work -a never", "read-only", "untrusted", True, "-p work -s read-only -a untrusted"),
        (
            f"app-server -m m2 --add-dir /etc {YOLO} -m m2 -s read-only",
            "read-only",
            "never",
            False,
            "-m m2 -s read-only",
        ),
    ],
)
def test_codex_keeps_no_flag_that_its_thread_contradicts(typed, sandbox, approvals, is_certain, kept):
    profile = Profile(model="m2", mode=sandbox, permissions=approvals)
    assert line(codex.of(shlex.split(typed), profile, is_certain)) == kept


def test_the_other_agents_keep_theirs_as_they_were_typed():
    typed = ["--deny-tool=shell(rm)", "--yolo", "-i", "hi"]
    assert line(copilot.of(typed, allows_all=True)) == "'--deny-tool=shell(rm)' --yolo"
    assert line(copilot.of(typed, allows_all=False)) == "'--deny-tool=shell(rm)'"
    assert line(pi.of(["node", "pi", "-t", "read", "--session", "x", "--model"])) == "-t read"
    assert line(omp.of(["--approval-mode", "always-ask", "--resume", "x"])) == "--approval-mode always-ask"


@pytest.mark.parametrize(
    "secret",
    [
        ["--mcp-config", '{"mcpServers": {"x": {"env": {"X": "hunter2"}}}}'],
        ['--settings={"env":{"X":"hunter2"},"permissions":{"deny":["Bash"]}}'],
        ["--disallowedTools", "Bash(curl -H 'Authorization: Bearer 9f8e7d6c5b4a39281706f5e4':*)"],
        ["--plugin-url", "https://me:9f8e7d6c5b4a3928@example.com/plugin.zip"],
    ],
)
def test_a_flag_with_a_secret_is_left_out_and_so_are_those_that_it_may_have_limited(secret):
    kept = without_secrets(claude.of([*secret, BYPASS, "--model", "opus"], "bypassPermissions", ""))
    assert (kept.words, kept.left_out) == (["--model", "opus"], [secret[0].partition("=")[0], BYPASS])


@pytest.mark.parametrize("setting", ["mcp_servers.x.env.X=a", 'mcp_servers.x={url="u",http_headers={X="a"}}'])
def test_so_is_a_setting_of_codex_that_gives_variables_or_headers(setting):
    assert line(codex.of(["-c", setting, "-c", "a=1"], Profile(), is_certain=True)) == "-c a=1"


def test_a_pulled_codex_thread_gets_the_stricter_of_both_machines_settings():
    free = {"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": "never"}
    careful = {"sandbox_policy": {"type": "read-only"}, "approval_policy": "untrusted"}
    assert confinement.changes(careful, free) == confinement.changes(free, free) == {}
    assert careful.items() <= confinement.changes(free, careful).items()
    assert confinement.changes(free | {"approvals_reviewer": "auto_review"}, free)["approvals_reviewer"] == "user"
