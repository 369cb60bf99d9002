"""What a lived-in user reads in a terminal of 80 columns: questions and warnings once, and then only the verdict."""

import json
import shlex
from pathlib import Path

from integration.lab import kits, lived_in, setups
from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import write

ENDED = "The command has ended."
SECRET = "hunter2-secret"


def typed(lab, repo, command):
    return lab.laptop.terminal(["sh", "-c", f"{command}; echo {ENDED}; sleep 600"], repo, size=(80, 60))


def printed(terminal):
    """Return the lines that the command has left on the screen, as the terminal has wrapped them."""
    terminal.wait_for(ENDED)
    shown = terminal.machine.tmux("capture-pane", "-p", "-t", terminal.pane).partition(ENDED)[0]
    print(shown)
    return shown.splitlines()


def answer(terminal, question, *keys):
    terminal.wait_for(question)
    terminal.keys(*keys, "Enter")


def moved_in(lab):
    """Return a user of Claude Code with guards, a plugin, a sound and an MCP server, whose repo has dependencies."""
    user = lived_in.User(lab, "claude")
    user.move_in([lived_in.careful, lived_in.own_rules, lived_in.instructions, lived_in.guard, lived_in.plugin])
    sound = {"type": "command", "command": "afplay /System/Library/Sounds/Glass.aiff"}
    kits.append(user.kit.own / "settings.json", ["hooks", "Stop"], {"hooks": [sound]})
    tracker = {"command": "false", "args": ["--stdio"], "env": {"API_KEY": SECRET}}
    setups.edit(lab.laptop.home / ".claude.json", mcpServers={"tracker": tracker})
    for name, text in ((".gitignore", ".env*\n.venv\nnode_modules\n"), ("uv.lock", ""), ("bun.lock", "")):
        write(user.repo / name, text)
    user.commit()
    for name in (".env", ".env.production", ".venv/a", "node_modules/a"):
        write(user.repo / name, f"PASSWORD={SECRET}\n")
    lab.workstation.script("uv", "mkdir -p .venv && touch .venv/synced")
    return user


def test_the_first_evening_asks_and_warns_and_the_second_only_gives_the_verdict(lab):
    repo = moved_in(lab).repo
    session = lab.closed_session("claude", repo)
    settings = lab.laptop.home / ".config/handoff/config.toml"
    before = settings.exists() and settings.read_bytes()

    terminal = typed(lab, repo, "handoff start")
    answer(terminal, "Run `uv sync` on ws? [Y/n]")
    answer(terminal, "Take .env along?", "y")
    answer(terminal, "Take .env.production along?")
    first = "\n".join(printed(terminal))
    assert "Safe to close." in first and "no bun" in first and "mcp:tracker" in first
    assert "claude mcp add --scope user tracker --env API_KEY= -- false --stdio" in first
    assert not any(word in first for word in ("bun install", "hook:", SECRET)) and first.count(".env.production") == 1
    (status,) = lab.laptop.ask("status")
    there = Path(status["cwd"])
    assert [(there / name).exists() for name in (".venv/synced", ".env", ".env.production")] == [True, True, False]
    write(there / ".env", "CHANGED=there\n")
    session = lab.laptop.ask("back")[-1]["session"]
    assert (repo / ".env").read_text() == "CHANGED=there\n" and not lab.laptop.git(repo, "status", "--porcelain")
    assert before == (settings.exists() and settings.read_bytes())

    second = printed(typed(lab, repo, f"handoff start {session}"))
    assert len(second) <= 6 and "Safe to close." in second and "warning" not in "".join(second)
    (status,) = (each for each in lab.laptop.ask("status") if each["state"] == "running")
    assert f"handoff status {status['id']}" in "".join(second) and Path(status["cwd"], ".env").exists()
    assert {"items_stay", "no_setup", "ignored_files_stay"} <= {each["code"] for each in status["warnings"]}
    in_full = "\n".join(printed(typed(lab, repo, f"handoff status {status['id']}")))
    assert "mcp:tracker" in in_full and ".env.production" in in_full


@agents("claude", of=[name for name in DRIVERS if name != "omp"])
def test_the_agents_own_command_adds_the_servers_that_are_named(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    session = lab.closed_session(agent, repo)
    local = ["--env", f"API_KEY={SECRET}", "--", "false", "--stdio"]
    remote = f"http://127.0.0.1:9/mcp?token={SECRET}"
    add = [
        DRIVERS[agent].interactive()[0],
        "mcp",
        "add",
        *{"claude": ["-s", "user"], "opencode2": ["--global"]}.get(agent, []),
    ]
    by_transport = agent in ("claude", "copilot")
    lab.laptop.run(*add, "tracker", *local)
    header = [] if agent == "codex" else ["--header", f"Authorization{': ' if by_transport else '='}Bearer {SECRET}"]
    lab.laptop.run(
        *add, *(["--transport", "http", "docs", remote] if by_transport else ["docs", "--url", remote]), *header
    )

    def commands():
        rows = lab.laptop.ask("start", session, "--dry-run")
        return {row["name"]: row["command"] for row in rows if row["kind"] == "mcp"}

    found = commands()
    assert set(found) == {"mcp:tracker", "mcp:docs"} and SECRET not in json.dumps(found)
    for command in found.values():
        lab.workstation.run(*(f"{word}its-own" if word[-1] in "= " else word for word in shlex.split(command)))
    assert not commands()
