"""Hooks go by their commands, MCP servers come with the command that adds them, and neither shows a secret."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.claude import set_up_query
from handoff.adapters.support import items, mcp_servers
from handoff.core import messages
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.laptop.overlay.plan import Plan
from handoff.store import waivers
from integration.lab.support import write
from tests.claude_answers import answers_from_files
from tests.repos import make_repo

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def plan(home, monkeypatch):
    """Return a function that gives the user these Stop hooks, and makes the plan."""
    monkeypatch.setattr(set_up_query, "ask", answers_from_files)
    repo = make_repo(home / "code/app")

    def make(*commands, without=()):
        hooks = {"Stop": [{"hooks": [{"command": command} for command in commands]}]}
        write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
        agent = registry.agent("claude")
        agent.settings.forget()
        return Plan(agent, Session("claude", "s", "", str(repo), 0), [Worktree("build", str(repo), "app")], [*without])

    return make


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npm run lint -- --fix", "npm run lint"),
        ('cd "$CLAUDE_PROJECT_DIR" && CI=1 make test', "make test"),
        ("jq -r '.tool_input.file_path' | xargs prettier --write", "xargs prettier"),
        ("bash -c 'cargo check'", "cargo check"),
        ("curl -d done https://ntfy.example.invalid/private-topic", "curl"),
        (f"API_TOKEN={TOKEN} report sesame", "report"),
        (f"{TOKEN} run", "command"),
        ("echo sesame", "echo"),
    ],
)
def test_a_hook_is_named_by_its_command(plan, command, name):
    assert [entry.item.name for entry in plan(command).entries] == [f"hook:Stop-{name}"]


def test_the_name_that_a_hook_had_still_leaves_it_behind_and_so_does_its_waiver(plan):
    commands = (f"report {TOKEN}", f"report {TOKEN} twice")
    former = f"hook:Stop-{items.fingerprint(json.dumps({'command': commands[0]}))[:4]}"
    first, second = plan(*commands).entries
    assert first.item.name != second.item.name
    for name in (former, first.item.name):
        assert [entry.verdict for entry in plan(*commands, without=[name]).entries] == ["left_out", "refused"]
    waivers.add(former, first.digest)
    found = plan(*commands)
    found.ask(SimpleNamespace(call=lambda _: messages.OverlayCheck([], [], [])))
    assert [entry.verdict for entry in found.entries] == ["left_out", "refused"]


@pytest.mark.parametrize(
    ("text", "is_warned_of"),
    [
        ("afplay /System/Library/Sounds/Glass.aiff &", False),
        ("""osascript -e 'display notification "Done; come back"' >/dev/null 2>&1 || true""", False),
        ('if command -v pw-play; then pw-play ~/ding.oga; else say "$(basename "$PWD") is done"; fi', False),
        ("./format.sh; afplay done.aiff", True),
        ("echo done >> ~/log; afplay done.aiff", True),
        ('notify-send "$(git push)"', True),
    ],
)
def test_a_hook_that_only_notifies_gets_no_warning(plan, home, text, is_warned_of):
    for command in (text, str(write(home / "bin/done.sh", f"#!/bin/sh\n{text}\nexit 0\n"))):
        found = plan(command)
        assert [entry.verdict for entry in found.entries] == ["stays"] and bool(found.warnings()) == is_warned_of


def test_a_hook_that_may_block_is_a_limit_whatever_it_plays(plan):
    (entry,) = plan("make test || pw-play no.oga").entries
    assert entry.item.limit


def command_for(definition):
    (item,) = mcp_servers.as_items({"a": definition}, Path("/mcp.json"), mcp_servers.with_transport)
    return item.add_command


@pytest.mark.parametrize(
    ("definition", "command"),
    [
        ({"command": "npx", "args": ["-y", "@upstash/context7-mcp@1.2.3"]}, "a -- npx -y @upstash/context7-mcp@1.2.3"),
        (
            {"command": ["uvx", "db", "--port", "5432"], "environment": {"LOG": "debug"}},
            "a --env LOG=debug -- uvx db --port 5432",
        ),
        (
            {"command": "x", "env": {"KEY": "sesame", "B": "hunter22x", "TOKEN": "${T}"}},
            "a --env KEY= --env B= --env 'TOKEN=${T}' -- x",
        ),
        (
            {"command": "x", "args": ["--api-key", "sesame", "--token=sesame", "-psesame"]},
            "a -- x --api-key '' --token= -p",
        ),
        (
            {"command": "x", "args": ["-e", "PASSWORD=sesame", TOKEN, "-u", "bob:sesame"]},
            "a -- x -e PASSWORD= '' -u ''",
        ),
        ({"command": "x", "args": ["postgres://bob:ses@me@db:5432/app"]}, "a -- x postgres://bob:@db:5432/app"),
        ({"command": "x", "args": ["--header", "X-Auth: sesame", '{"k": "sesame"}']}, "a -- x --header 'X-Auth: ' ''"),
        ({"command": "x", "args": ["$(touch y)", "a\nb"]}, "a -- x '' ''"),
        (
            {
                "type": "sse",
                "url": "https://h.invalid/s/9f8e7d6c5b/sse?k=sesame",
                "headers": {"Authorization": "Bearer sesame"},
            },
            "--transport sse a 'https://h.invalid/s//sse?k=' --header 'Authorization: Bearer '",
        ),
        ({"enabled": False}, ""),
        ("nonsense", ""),
    ],
)
def test_the_command_that_adds_a_server_has_its_secrets_blank(definition, command):
    assert command_for(definition) == command


def test_a_path_in_the_home_folder_is_the_workstations(home):
    command = command_for({"command": "node", "args": [f"{home}/servers/main.js"]})
    assert shlex.split(command)[-1] == "~/servers/main.js" and "'" not in command
