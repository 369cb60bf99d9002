"""A secret in the set-up stays and is named by its line, until the user says that it is none."""

import json

from integration.lab.support import write
from tests.secret_corpus import build


def skill(machine, name, text):
    header = f"---\nname: {name}\ndescription: About {name}.\n---\n"
    write(machine.home / f".claude/skills/{name}/SKILL.md", header + text)


def has_crossed(lab, text):
    return lab.workstation.run("grep", "-rqF", text, ".local", check=False).returncode == 0


def test_claude_leaves_a_token_behind_until_the_user_clears_its_line(lab):
    lab.set_up("claude")
    (_, token), (_, listed) = build([("", "«hex32»")] * 2, seed=1)
    skill(lab.laptop, "deploy", f'curl -H "X-Auth: ${{API_TOKEN:-{token}}}"\n')
    skill(lab.laptop, "review", 'const apiKey = "sk-abc123" // BAD\n')
    repo = lab.repo()
    status = lab.start(lab.closed_session("claude", repo))
    place = "~/.claude/skills/deploy/SKILL.md:5"
    assert place in json.dumps(status["warnings"]) and token not in json.dumps(status)
    assert has_crossed(lab, "sk-abc123") and not has_crossed(lab, token)

    session = lab.closed_session("claude", repo)
    refused = lab.start(session, "--not-secret", place, check=False, CLAUDE_CODE_SESSION_ID=session)
    assert refused["error"]["code"] == "user_only"
    lab.laptop.handoff("start", session, "--dry-run", "--not-secret", place)

    # In a terminal, a guard that is refused for a line can be sent all the same.
    guard = write(lab.laptop.home / ".claude/hooks/guard.sh", f"#!/bin/sh\nKNOWN_TOKEN={listed}\n", 0o755)
    settings = json.loads((path := lab.laptop.home / ".claude/settings.json").read_text())
    settings["hooks"]["PreToolUse"].append({"hooks": [{"type": "command", "command": str(guard)}]})
    write(path, json.dumps(settings))
    terminal = lab.laptop.terminal(["sh", "-c", f"handoff start {session}; sleep 60"], repo)
    terminal.wait_for("no secret at ~/.claude/hooks/guard.sh:2")
    terminal.type("send")
    terminal.wait_for("Safe to close.")
    assert has_crossed(lab, token) and has_crossed(lab, listed)
