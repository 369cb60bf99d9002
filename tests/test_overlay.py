"""Which of a set-up travels, and what the workstation makes of it."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from handoff.adapters import registry
from handoff.adapters.claude import effective_settings, set_up_query
from handoff.adapters.codex import rules
from handoff.core import secrets
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.laptop.overlay.plan import Plan
from handoff.system import files
from handoff.workstation.session import overlay
from integration.lab.support import write
from tests.claude_answers import answers_from_files
from tests.repos import make_repo

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def repo(home, monkeypatch):
    monkeypatch.setattr(set_up_query, "ask", answers_from_files)
    return make_repo(home / "code/app")


def plan(repo, agent="claude"):
    session = Session(agent, "s", "", str(repo), 0)
    return Plan(registry.agent(agent), session, [Worktree("build", str(repo), "app")], [])


def verdicts(found):
    return {entry.item.name: entry.verdict for entry in found.entries}


def with_hook(home, command, event="PreToolUse"):
    write(home / ".claude/settings.json", json.dumps({"hooks": {event: [{"hooks": [{"command": command}]}]}}))


def arrived(home, found):
    manifest, blobs = found.pack()
    for hash, content in blobs.items():
        assert hashlib.sha256(content).hexdigest() == hash
        with files.replacing(overlay.blobs() / hash) as file:
            file.write(content)
    far = overlay.Overlay(home / "hosted", home / "work")
    far.receive(manifest)
    far.write(in_worktrees=False)
    far.write(in_worktrees=True)
    return far


@pytest.mark.parametrize(
    ("rule", "secret"),
    [
        ("Bash(PGPASSWORD=x psql:*)", True),
        ('Bash(curl -H "Authorization: Bearer abc" https://api.example.invalid)', True),
        ("Bash(psql postgres://me:word@db.example.invalid/app)", True),
        ("Bash(curl -s -u me:word https://example.invalid)", True),
        ("Bash(mysql -u root -pword)", True),
        (f"Bash(echo {TOKEN})", True),
        ("Bash(PGPASSWORD=$PASSWORD psql:*)", False),
        ("Bash(gh auth token:*)", False),
        ("Bash(aws secretsmanager get-secret-value:*)", False),
        ("Bash(export API_KEY=*)", False),
        ("Read(./secrets/**)", False),
        ("WebFetch(domain:localhost:3000)", False),
    ],
)
def test_a_secret_in_a_rule(rule, secret):
    assert secrets.in_command(rule) == secret


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("export PGPASSWORD=hunter", True),
        ('api_key = "f3a9c1d27b"', True),
        (f"Use {TOKEN}.", True),
        ("STRIPE_KEY=9f8e7d6c5b4a", True),
        ("grep -e '-----BEGIN RSA PRIVATE KEY-----' -e 'password=|secret='\nBYPASS=false", False),
        ("Use basic OAuth2, AKIAIOSFODNN7EXAMPLE or Bearer abc123.", False),
        ("Keep a basic understanding. The token: a word. Password: required.", False),
        ('API_KEY=your-key-here\ntoken = os.environ["TOKEN"]\nconst token = getToken2()', False),
        ('curl -H "Authorization: Bearer $TOKEN"', False),
    ],
)
def test_a_secret_in_a_file(text, secret):
    assert secrets.in_file("SKILL.md", text) == secret


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Edit(/a.yaml)", {"Edit(/REPO/a.yaml)"}),
        ("Edit(src/**)", {"Edit(src/**)"}),
        ("Read(~/.ssh/**)", {"Read(~/.ssh/**)"}),
        ("Read(~/code/**/b)", {"Read(~/code/**/b)", "Read(/REPO/**/b)"}),
        ("Read(~/*/a?p/c)", {"Read(~/*/a?p/c)", "Read(/REPO/c)"}),
        ("Edit(~/code)", {"Edit(~/code)", "Edit(/REPO/**)"}),
        ("Bash(/bin/rm:*)", {"Bash(/bin/rm:*)"}),
    ],
)
def test_a_rule_s_path_is_tied_to_the_checkout(repo, rule, expected):
    found = effective_settings.anchored(rule, effective_settings.Layer("", {}, repo), [repo])
    assert {each.replace(str(repo), "REPO") for each in found} == expected


def test_a_hook_takes_its_scripts_and_no_file_that_it_only_names(home, repo):
    write(home / ".claude/.credentials.json", "sign-in")
    write(home / ".ssh/id", "key")
    write(home / ".claude/words.py", "")
    write(home / ".claude/guard.py", f"import words\nDENIED = ['.credentials.json', '~/.ssh/id', '{repo}/db']\n")
    with_hook(home, 'python3 "$HOME/.claude/guard.py" ~/.ssh/id 2>/dev/null')
    found = plan(repo)
    assert "~/.ssh/id" in found.entries[0].item.needs
    far = arrived(home, found)
    assert sorted(path.name for path in far.copies()) == ["guard.py", "settings.json", "words.py"]
    guard = Path(f"{far.folder}/scripts{home}/.claude/guard.py")
    assert str(guard) in (far.folder / "settings.json").read_text() and f"{home}/work/app/db" in guard.read_text()


@pytest.mark.parametrize(
    ("event", "script", "verdict"),
    [
        ("PreToolUse", "exit 2", "travels"),
        ("PreToolUse", f"check {TOKEN}", "refused"),
        ("SomeNewEvent", f"check {TOKEN}", "refused"),
        ("PostToolUse", f"report {TOKEN}", "stays"),
        ("Stop", "afplay done.aiff", "stays"),
        ("Stop", "make test || { afplay no.aiff; exit 2; }", "travels"),
    ],
)
def test_a_hook_that_can_block_is_a_limit(home, repo, event, script, verdict):
    with_hook(home, str(write(home / "bin/h.sh", script)), event)
    found = plan(repo)
    assert verdicts(found) == {f"hook:{event}-h.sh": verdict}
    assert TOKEN not in repr((found.pack(), found.refusal(), found.warnings()))


@pytest.mark.parametrize(
    "command",
    [
        "/bin/sh ~/.claude/hooks/g.sh",
        '"$HOME"/.claude/hooks/g.sh | tee -a ~/.claude/cmd.log',
        'sh "$HOME/.claude/hooks/g.sh"',
        "sh -c '~/.claude/hooks/g.sh --strict'",
        "cd ~/.claude/hooks && ./g.sh",
        f"echo {'长' * 99}; ~/.claude/hooks/g.sh",
    ],
)
@pytest.mark.parametrize("settings", ["user", "project", "ignored project"])
def test_a_guard_still_blocks_once_the_laptop_s_files_are_gone(home, repo, command, settings):
    write(home / ".claude/hooks/g.sh", '#!/bin/sh\n# taxes\n. "$HOME/.claude/lib/c.sh"; exit $code', 0o755)
    write(home / ".claude/lib/c.sh", 'code=$(cat "$HOME/.claude/hooks/code.txt")\n. "$HOME/.claude/hooks/read.sh"')
    write(home / ".claude/hooks/read.sh", "code=$(cat ~/.claude/hooks/code.txt); echo ran > ~/ran")
    for name in ("hooks/code.txt", "hooks/taxes/2024.csv", "hooks/token", "cmd.log"):
        write(home / ".claude" / name, "2")
    write(repo / ".gitignore", ".claude\n" * (settings == "ignored project"))
    with_hook(home if settings == "user" else repo, command)
    found = plan(repo)
    far = arrived(home, found)
    assert not [need for need in found.entries[0].item.needs if need.endswith((".sh", ".log"))]
    assert {path.name for path in far.copies()} == {"settings.json", "g.sh", "c.sh", "read.sh", "code.txt"}
    shutil.rmtree(home / ".claude")
    (group,) = json.loads((far.folder / "settings.json").read_text())["hooks"]["PreToolUse"]
    code = subprocess.run(group["hooks"][0]["command"], shell=True, capture_output=True).returncode
    assert (home / "ran").exists() and ("tee" in command or code == 2)


def test_a_plugin_travels_without_its_servers_and_needs_nothing_of_its_own(home, repo):
    folder, hooks = home / ".claude/plugins/cache/p", {"Stop": [{"hooks": [{"command": "${CLAUDE_PLUGIN_ROOT}/s.sh"}]}]}
    write(folder / "s.sh", "exit 2", 0o755)
    write(folder / ".claude-plugin/plugin.json", json.dumps({"hooks": hooks, "mcpServers": {"a": {"env": "private"}}}))
    write(
        home / ".claude/plugins/installed_plugins.json",
        json.dumps({"plugins": {"p@m": [{"installPath": str(folder)}]}}),
    )
    write(home / ".claude/settings.json", '{"enabledPlugins": {"p@m": true}}')
    found = plan(repo)
    assert verdicts(found) == {"mcp:p": "stays", "plugin:p": "travels"} and "private" not in repr(found.pack())
    assert (found.entries[1].item.limit, found.entries[1].item.needs) == (True, [])


@pytest.mark.parametrize(("script", "needs"), [("npx lint-staged", None), ("# https://pre-commit.com", ["pre-commit"])])
def test_a_git_hook_that_could_not_run_does_not_travel(repo, script, needs):
    write(repo / ".git/hooks/pre-commit", script, 0o755)
    (entry,) = plan(repo).entries
    assert (None if entry.item.stays else entry.item.needs) == needs


def test_what_the_session_wrote_in_a_skill_outlives_the_overlay(home, repo):
    for name in ("SKILL.md", "other.md"):
        write(home / ".claude/skills/a" / name, name)
    far = arrived(home, plan(repo))
    for name in ("SKILL.md", "report.csv"):
        write(far.folder / "known/.claude/skills/a" / name, "from the night")
    far.clear()
    assert [path.name for path in far.work()] == [path.name for path in files.below(far.folder).values()]
    assert len(far.work()) == 2


def test_a_link_out_of_a_skill_is_not_followed_and_a_skill_with_a_secret_stays(home, repo):
    write(home / "dotfiles/linked/SKILL.md", "kept elsewhere")
    write(home / ".claude/skills/keyed/.env", "A=b")
    (home / ".claude/skills/linked").symlink_to(home / "dotfiles/linked")
    (home / "dotfiles/linked/out").symlink_to(write(home / "private", "mine"))
    (home / "dotfiles/linked/up").symlink_to(home)
    found = plan(repo)
    assert verdicts(found) == {"skill:keyed": "stays", "skill:linked": "travels"}
    assert list(found.pack()[1].values()) == [b"kept elsewhere"]


def test_only_an_ignored_file_of_the_checkout_is_in_the_overlay_and_an_edit_outlives_it(home, repo):
    write(repo / ".gitignore", "CLAUDE.local.md\n.claude\n")
    for name in ("CLAUDE.md", "CLAUDE.local.md", ".claude/skills/a/SKILL.md"):
        write(repo / name, name)
    far = arrived(home, plan(repo))
    assert list(files.below(home / "work/app")) == [".claude/skills/a/SKILL.md", "CLAUDE.local.md"]
    write(home / "work/app/CLAUDE.local.md", "edited at night")
    far.clear()
    assert [path.name for path in (home / "work/app").iterdir()] == ["CLAUDE.local.md"]


def test_codex_rules_are_read_one_by_one():
    text = (
        'TOOLS = ["a"]\nprefix_rule(\n  pattern=["git"],\n  decision="prompt",\n)\n# x\nprefix_rule(pattern=["ls"])\n'
    )
    assert [decision for decision, _ in rules.statements(text)] == ["", "prompt", "allow"]


def test_a_guard_extension_that_needs_a_package_is_refused(home, repo, monkeypatch):
    write(home / ".pi/agent/extensions/guard.ts", 'import { m } from "minimatch"\npi.on("tool_call", m)')
    write(home / ".pi/agent/extensions/clock.ts", 'import type { A } from "a"\nimport fs from "node:fs"')
    write(home / ".pi/agent/npm/node_modules/@a/theme/index.js", "")
    write(home / ".pi/agent/settings.json", '{"packages": ["npm:@a/theme@1.2", "git:git.example.invalid/a/b@v1"]}')
    assert verdicts(plan(repo, "pi")) == {
        "extension:clock": "travels",
        "extension:guard": "refused",
        "package:@a/theme": "stays",
        "package:git.example.invalid/a/b": "refused",
    }


def test_a_skill_whose_files_are_each_a_link_travels_whole(home, repo):
    (folder := home / ".claude/skills/a").mkdir(parents=True)
    for name in ("SKILL.md", "run.sh"):
        (folder / name).symlink_to(write(home / "dotfiles/a" / name, name))
    (folder / "out").symlink_to(write(home / "dotfiles/private", "mine"))
    assert sorted(plan(repo).pack()[1].values()) == [b"SKILL.md", b"run.sh"]
