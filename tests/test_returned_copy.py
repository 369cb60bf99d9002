"""After an overlap, the copy in `returned/ID` limits every agent as the user's checkout does."""

import json
import tomllib

import pytest

from handoff.adapters import registry
from handoff.laptop.inbound import apply
from handoff.system import dirs
from tests.records import context_of
from tests.repos import sh
from tests.test_damaged_work import ID, RoundTrip

LOCAL_FILES = [
    ".claude/settings.local.json",
    "CLAUDE.local.md",
    ".codex/rules/own.rules",
    "d/AGENTS.override.md",
    ".github/copilot/settings.local.json",
    ".opencode/plugins/guard.js",
    "opencode.json",
    ".omp/hooks/pre/guard.js",
    ".pi/extensions/guard.js",
]
SETTINGS = LOCAL_FILES[0]


def ignored_files(*names, text="{}"):
    write = "mkdir -p $(dirname $name); echo '" + text + "' > $name; echo /$name >> .gitignore"
    return f"for name in {' '.join(names)}; do {write}; done"


def come_back(home, before, there="", here="", agent="pi"):
    """Return the copy, and what `back` says."""
    trip = RoundTrip(home, before, f"echo night > b\n{there}")
    sh(trip.laptop, f"echo train > b\n{here}")
    assert trip.back()
    context = context_of(trip.journal, ID)
    context.agent = registry.agent(agent)
    context.agent.sessions.must_fork = lambda *_: False
    context.agent.history.answer = lambda *_: type("Answer", (), {"answered": False})
    # The second time is a worker that was revived.
    results = [apply._land(context, context.handoff()) for _ in range(2)]
    return dirs.returned(ID) / "repo", "\n".join(results[0].advice)


def test_it_gets_every_agents_ignored_files_and_no_others(home):
    others = (".env", "node_modules/x/AGENTS.md")
    before = f"{ignored_files(*LOCAL_FILES, *others)}; echo node_modules >> .gitignore"
    before += "; echo .claude/worktrees >> .gitignore; git worktree add -q .claude/worktrees/w"
    copy, _ = come_back(home, before, there="git worktree add -q ../fix; : > .gitignore")
    for checkout in (copy, copy.with_name("fix")):
        assert [name for name in LOCAL_FILES if not (checkout / name).is_file()] == []
        assert [name for name in (*others, ".claude/worktrees") if (checkout / name).exists()] == []
    assert sh(copy, "git status -s") == " M b\n?? .gitignore\n"


def test_the_laptops_rules_replace_the_sessions_which_are_kept(home):
    before = (
        f"{ignored_files(SETTINGS, text='laptop')}; printf '.claude\\n.pi\\n' | tee -a .gitignore > .worktreeinclude"
    )
    copy, said = come_back(home, before, f"echo night > {SETTINGS}; mkdir .pi; echo night > .pi/settings.json")
    assert (copy / SETTINGS).read_text() == "laptop\n" and not (copy / ".pi/settings.json").exists()
    for name in (SETTINGS, ".pi/settings.json"):
        assert (dirs.kept(ID) / "session/repo" / name).read_text() == "night\n" and name in said


def test_a_rule_that_names_the_checkout_holds_for_both(home):
    rule = f"Read(/{home}/code/repo/secrets/**)"
    copy, _ = come_back(home, ignored_files(SETTINGS, text=json.dumps({"permissions": {"deny": [rule]}})))
    assert json.loads((copy / SETTINGS).read_text())["permissions"]["deny"] == [rule, f"Read(/{copy}/secrets/**)"]


def test_nothing_is_written_through_a_link_that_the_session_made_and_no_trust_is_given(home):
    (home / "outside").mkdir()
    (home / ".claude.json").write_text(TRUST["claude"][1].replace("FOLDER", f"{home}/code/repo"))
    _, said = come_back(home, ignored_files(SETTINGS), "rm -rf .claude; ln -s ~/outside .claude", agent="claude")
    assert list((home / "outside").iterdir()) == [] and "may lack your checkout's local rules" in said
    assert "returned" not in (home / ".claude.json").read_text()


TRUST = {
    "claude": (".claude.json", '{"projects": {"FOLDER": {"hasTrustDialogAccepted": true}}}'),
    "codex": (".codex/config.toml", '[projects."FOLDER"]\ntrust_level = "trusted"\n'),
    "copilot": (".copilot/config.json", '// Managed by Copilot CLI.\n{"trustedFolders": ["FOLDER"]}'),
    "pi": (".pi/agent/trust.json", '{"FOLDER": true}'),
}


@pytest.mark.parametrize("agent", TRUST)
@pytest.mark.parametrize(("folder", "times"), [("code/repo", 1), ("code/other", 0)])
def test_it_is_trusted_only_if_the_checkout_is(home, agent, folder, times):
    name, text = TRUST[agent]
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text.replace("FOLDER", f"{home}/{folder}"))
    copy, _ = come_back(home, "", agent=agent)
    written = (home / name).read_text()
    assert written.count(f'"{copy}"') == times and f"{home}/{folder}" in written
    assert written.startswith("//") == text.startswith("//")


def test_codex_keeps_its_distrust_and_its_review_of_the_projects_hooks(home):
    path, hook = home / ".codex/config.toml", ".codex/hooks.json:pre_tool_use:0:0"
    path.parent.mkdir()
    repo = home / "code/repo"
    path.write_text(
        f'[projects."{repo}"]\ntrust_level = "untrusted"\n[hooks.state."{repo}/{hook}"]\ntrusted_hash = "h"\n'
    )
    copy, _ = come_back(home, "", agent="codex")
    settings = tomllib.loads(path.read_text())
    assert settings["projects"][str(copy)] == {"trust_level": "untrusted"}
    assert settings["hooks"]["state"][f"{copy}/{hook}"] == {"trusted_hash": "h"}
