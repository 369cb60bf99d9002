"""Limits hold in a worktree that the night adds, and in the copy that comes back after an overlap."""

import json
import shlex
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.marks import one_agent
from integration.lab.support import until, write

NIGHT = (
    "RUN: echo night > notes.txt; git worktree add -q ../fix; git -C ../fix commit --allow-empty -m x 2> ~/commit.txt"
)


def overlap(lab, agent, local_files):
    """Return the status of a session that came back beside its checkout, where every commit is refused."""
    lab.set_up(agent)
    repo = lab.repo(files={"notes.txt": "notes\n", ".gitignore": "".join(f"{name}\n" for name in local_files)})
    for name, text in local_files.items():
        write(repo / name, text)
    write(repo / ".git/hooks/pre-commit", "#!/bin/sh\necho refused by the hook >&2; exit 1\n", 0o755)
    lab.laptop.git(repo, "config", "commit.gpgSign", "true")
    status = lab.start(lab.closed_session(agent, repo), "--prompt", NIGHT)
    assert "commits_unsigned" in [warning["code"] for warning in status["warnings"]]
    lab.wait_for_status(status["id"], said="done")
    assert (lab.workstation.home / "commit.txt").read_text() == "refused by the hook\n"
    write(repo / "notes.txt", "train\n")
    home = lab.laptop.ask("back")[-1]
    assert home["cwd"] != str(repo)
    commit = lab.laptop.run("git", "commit", "-am", "x", cwd=Path(home["cwd"]), check=False)
    assert commit.stderr == "refused by the hook\n"
    return home


@one_agent("codex", "pi", of=[name for name in DRIVERS if name != "claude"])
def test_the_session_resumes_in_the_copy_with_its_local_instructions_and_no_dialog(lab, agent):
    home = overlap(lab, agent, {"AGENTS.md": "Local instruction 4711."})
    terminal = lab.laptop.terminal(DRIVERS[agent].interactive(), Path(home["cwd"]))
    terminal.wait_for(DRIVERS[agent].ready)
    terminal.type("good morning")
    asked = until(lambda: [each for each in lab.asked_here() if "good morning" in each.text], explain=terminal.screen)
    assert "Local instruction 4711." in asked[0].text


def test_claude_obeys_its_local_deny_rule_in_the_copy_and_shows_no_dialog(lab):
    rules = json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}})
    home = overlap(lab, "claude", {".claude/settings.local.json": rules})
    command = f"{home['resume']} --permission-mode bypassPermissions {shlex.quote('RUN: touch morning')}"
    terminal = lab.laptop.terminal(["sh", "-c", command])
    until(lambda: any("has been denied" in request.text for request in lab.asked_here()), explain=terminal.screen)
    assert not Path(home["cwd"], "morning").exists()
