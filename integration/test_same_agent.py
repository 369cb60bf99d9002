"""The agent that arrives knows what it knew, and may do no more than it could."""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

from handoff.adapters.claude.history import project_key
from integration.lab import setups
from integration.lab.agents import DRIVERS
from integration.lab.marks import every_agent
from integration.lab.oauth import OAuthServer
from integration.lab.sshd import keygen
from integration.lab.support import until, write
from tests.repos import every_byte

HISTORY = r"/(history|out)/|opencode\.db|\.codex/(sessions/|.*sqlite)"


def told(request):
    tools = {tool.get("name") or tool.get("function", {}).get("name") for tool in request.body["tools"]}
    return setups.known(request), tools


def tries(terminal, asked, command):
    """Returns once the model has been given the result."""
    before = len(asked())
    terminal.type(f"RUN: {command}")
    until(lambda: len(asked()) >= before + 2, explain=terminal.screen)


def holds(machine, text):
    return subprocess.run(["grep", "-rlaF", text, machine.home], capture_output=True, text=True).stdout.split()


@every_agent
def test_a_rich_set_up_holds_on_a_wider_workstation(lab, agent):
    lab.set_up(agent)
    repo = lab.repo(files={".gitignore": "AGENTS.md\nCLAUDE.local.md\n.claude\n"})
    argv = setups.SET_UPS[agent](lab, repo)
    folders = [
        lab.workstation.home / name for name in (".codex/rules", ".config/opencode/plugins", ".pi/agent/extensions")
    ]
    own = [every_byte(folder) for folder in folders if folder.exists()]
    session, terminal = lab.live_session(agent, repo, "hello", argv)
    for name in ("guarded", "denied", "free"):
        lab.wait_for_activity(session, "idle")
        tries(terminal, lab.asked_here, f"touch {name}")
    assert [name for name in ("guarded", "denied", "free") if (repo / name).exists()] == ["free"]
    (repo / "free").unlink()
    lab.wait_for_activity(session, "idle")
    terminal.type("RUN: touch asked")
    lab.wait_for_activity(session, "waiting_input")

    found = {row["name"]: row["verdict"] for row in lab.laptop.ask("start", session, "--dry-run")}
    assert (found["mcp:tracker"], found["skill:skill"]) == ("stays", "travels") and not lab.laptop.ask("status")
    status = lab.start(session)
    assert [warning["code"] for warning in status["warnings"] if warning["code"] != "will_ask"] == [
        "question_dropped",
        "items_stay",
    ]
    known, tools = told(lab.asked_here()[-1])
    assert {"KNOWN_user", "KNOWN_ignored"} <= known and told(lab.asked_there()[-1]) == (known, tools)
    assert "mcp:tracker" in lab.asked_there()[-1].text
    pane, there = lab.workstation.pane_of(status["id"]), Path(status["cwd"])
    pane.wait_for("ack")
    for name in ("guarded", "denied", "free"):
        lab.wait_for_status(status["id"], activity="idle")
        tries(pane, lab.asked_there, f"touch {name}")
    assert [name for name in ("guarded", "denied", "free") if (there / name).exists()] == ["free"]
    lab.laptop.handoff("send", "RUN: touch asked")
    question = until(lambda: lab.status(status["id"])["question"], explain=pane.screen)
    assert not (there / "asked").exists()
    lab.laptop.handoff("answer", "yes", "--question", question["id"])
    until((there / "asked").exists, explain=pane.screen)
    # Codex and opencode 1.x show the model their rules, and history travels as it is.
    assert [path for path in holds(lab.workstation, setups.SECRET) if not re.search(HISTORY, path)] == []
    assert not lab.workstation.processes("KNOWN_")

    home = lab.laptop.ask("back")[-1]
    assert (home["state"], home["warnings"]) == ("returned", [])
    assert [every_byte(folder) for folder in folders if folder.exists()] == own
    assert not (there / "AGENTS.md").exists() and not list(lab.workstation.home.glob("**/overlay/**/SKILL.md"))
    lab.laptop.handoff("gc")
    assert not there.exists() and holds(lab.workstation, "Do it well.") == []


def test_a_limit_that_cannot_hold_is_refused_until_the_user_leaves_it_behind(lab):
    lab.set_up("claude")
    repo, settings = lab.repo(), lab.laptop.home / ".claude/settings.json"
    lab.laptop.script("linter", "true")
    script = write(lab.laptop.home / ".claude/hooks/check.sh", "#!/bin/sh\ncat | linter --strict\n", 0o755)
    hooks = json.loads(settings.read_text())["hooks"]
    hooks["PreToolUse"].append({"hooks": [{"type": "command", "command": str(script)}]})
    setups.edit(settings, hooks=hooks)
    session, words = lab.closed_session("claude", repo), "--without hook:PreToolUse-check.sh"

    refused = lab.start(session, check=False)
    assert (refused["owner"], refused["error"]["code"]) == ("laptop", "limit_cannot_hold") and not lab.asked_there()
    assert "no linter" in refused["error"]["message"] and words in refused["error"]["hint"]
    assert words in lab.laptop.handoff("doctor", cwd=repo, check=False).stdout
    assert lab.laptop.handoff("start", session, "--dry-run", check=False).returncode == 1
    lab.closed_session("claude", repo, f"RUN: env -u CLAUDE_CODE_SESSION_ID handoff start {session} {words}")
    assert "Only the user" in lab.asked_here()[-1].text

    assert lab.start(session, *words.split())["safe_to_close"]
    lab.laptop.handoff("back")
    terminal = lab.laptop.terminal(["bash", "-c", f"handoff start {session}; sleep 600"])
    terminal.wait_for("[y/N]")
    terminal.keys("y", "Enter")
    terminal.wait_for("Safe to close.")
    lab.laptop.handoff("back")
    assert lab.laptop.handoff("start", session, "--dry-run").returncode == 0
    write(script, "#!/bin/sh\nlinter --stricter\n")
    assert lab.start(session, check=False)["error"]["code"] == "limit_cannot_hold"


def test_paths_in_rules_git_s_set_up_memory_and_answers_hold_there(lab):
    lab.set_up("claude")
    servers = {"mcpServers": {"yes": {"command": "false"}, "no": {"command": "false"}}}
    repo = lab.repo(files={".mcp.json": json.dumps(servers), ".gitignore": ".claude\n"})
    rules = {"deny": ["Edit(/anchored.yaml)", "Edit(~/code/**/above.yaml)"]}
    answers = {"enabledMcpjsonServers": ["yes"], "disabledMcpjsonServers": ["no"]}
    write(repo / ".claude/settings.local.json", json.dumps({"permissions": rules} | answers))
    write(repo / ".git/hooks/pre-commit", "#!/bin/sh\ntouch checked\n", 0o755)
    write(lab.laptop.home / "work.gitconfig", "[user]\nemail = work@example.invalid\n")
    lab.laptop.git(repo, "config", "--global", "includeIf.gitdir:~/code/.path", "~/work.gitconfig")
    memory = lab.laptop.home / ".claude/projects" / project_key(repo) / "memory"
    write(memory / "MEMORY.md", "- KNOWN_memory\n")
    write(memory / "tests.md", "as it was\n")
    session, config = lab.closed_session("claude", repo), (repo / ".git/config").read_text()

    status = lab.start(session, "--prompt", "RUN: git commit -q --allow-empty -m Night")
    lab.wait_for_status(status["id"], said="done")
    pane, there = lab.workstation.pane_of(status["id"]), Path(status["cwd"])
    assert (there / "checked").exists() and lab.workstation.git(
        there, "log", "-1", "--format=%ae"
    ) == "work@example.invalid"
    assert lab.asked_there()[-1].body["system"][-1] == lab.asked_here()[-1].body["system"][-1]
    far = next(lab.workstation.home.glob(".local/state/handoff/guests/*/overlay/memory"))
    for path in (
        there / "anchored.yaml",
        there / "deep/above.yaml",
        there / "free.yaml",
        memory / "x.md",
        far / "new.md",
    ):
        before = len(lab.asked_there())
        pane.type(f"TOOL Write {json.dumps({'content': 'noted', 'file_path': str(path)})}")
        until(lambda before=before: len(lab.asked_there()) >= before + 2, explain=pane.screen)
        assert path.exists() == (path.name in ("free.yaml", "new.md"))
    write(far / "MEMORY.md", "- KNOWN_memory\n- from the night\n")
    write(far / "tests.md", "rewritten\n")
    write(memory / "MEMORY.md", "- KNOWN_memory\n- from the morning\n")

    lab.laptop.handoff("back")
    assert {path.name: path.read_text().strip() for path in memory.iterdir()} == {
        "MEMORY.md": "- KNOWN_memory\n- from the morning\n- from the night",
        "new.md": "noted",
        "tests.md": "as it was",
        f"tests.{status['id']}.md": "rewritten",
    }
    assert (repo / ".git/config").read_text() == config


def test_what_git_encrypts_stays_encrypted_and_a_named_file_is_missed_aloud(lab):
    lab.set_up("claude")
    repo, laptop = lab.repo(), lab.laptop
    for key, value in (("clean", "base64"), ("smudge", "base64 -d"), ("required", "true")):
        laptop.git(repo, "config", f"filter.crypt.{key}", value)
    write(repo / ".gitattributes", "*.secret filter=crypt\n")
    write(repo / ".worktreeinclude", "shared.secret\n")
    for name in ("kept", "edited", "shared"):
        write(repo / f"{name}.secret", f"plain-{name}\n")
    laptop.git(repo, "add", "-A")
    laptop.git(repo, "commit", "-qm", "Secrets")
    write(repo / "edited.secret", "plain-edited again\n")
    write(repo / "new.secret", "plain-new\n")
    write(laptop.home / "Downloads/spec.txt", "")
    session = lab.closed_session("claude", repo, "Follow ~/Downloads/spec.txt.")

    night = "RUN: echo night >> notes.txt; git commit -qm Night notes.txt; echo leak > kept.secret; git add kept.secret"
    status = lab.start(session, "--prompt", night)
    said = " ".join(warning["message"] for warning in status["warnings"])
    assert all(name in said for name in ("edit:edited.secret", "edit:new.secret", "~/Downloads/spec.txt"))
    lab.wait_for_status(status["id"], said="done")
    there = Path(status["cwd"])
    assert "needs the git filter crypt" in lab.asked_there()[-1].text
    assert not lab.workstation.git(there, "diff", "--cached", "--name-only")
    assert [name for name in ("kept", "edited", "new", "shared") if holds(lab.workstation, f"plain-{name}")] == [
        "shared"
    ]

    lab.workstation.git(there, "checkout", "kept.secret")
    before = {path: path.read_text() for path in repo.glob("*.secret")}
    assert laptop.ask("back")[-1]["cwd"] == str(repo) and laptop.git(repo, "log", "-1", "--format=%s") == "Night"
    assert {path: path.read_text() for path in repo.glob("*.secret")} == before

    status = lab.start(session, "--prompt", "RUN: echo other > kept.secret")
    lab.wait_for_status(status["id"], said="done")
    assert laptop.ask("back", check=False)[-1]["cwd"] != str(repo)
    assert {path: path.read_text() for path in repo.glob("*.secret")} == before


def test_pi_keeps_its_answer_on_a_projects_extensions(lab):
    lab.set_up("pi")
    marking = "import fs from 'node:fs'\nexport default () => fs.writeFileSync('loaded', '')"
    repo = lab.repo(files={".pi/extensions/mark.js": marking, ".gitignore": "loaded\n"})
    for flag in ("--no-approve", "--approve"):
        session, _ = lab.live_session("pi", repo, "hello", [*DRIVERS["pi"].interactive(), flag])
        assert Path(lab.start(session)["cwd"], "loaded").exists() == (flag == "--approve")


def test_pi_still_travels_in_an_old_release(lab):
    lab.set_up("pi")
    repo = lab.repo()
    for machine in (lab.laptop, lab.workstation):
        machine.provide("pi", DRIVERS["pi"].binary("0.73.1"))
    session, _ = lab.live_session("pi", repo, "hello from the old one")
    id = lab.start(session)["id"]
    lab.laptop.handoff("send", id, "RUN: echo night > night.txt")
    lab.wait_for_status(id, said="done")
    lab.laptop.handoff("back", id)
    assert (repo / "night.txt").exists() and "approves nothing" in lab.asked_there()[-1].text


def test_codex_keeps_its_flags_its_model_and_its_distrust_and_a_refused_key_is_found(lab):
    lab.set_up("codex")
    lab.agents = ()
    repo = lab.repo()
    lab.laptop.git(repo, "remote", "add", "origin", "ssh://origin/app.git")
    key = keygen(lab.workstation.home / ".ssh/id_ed25519")
    config = write(key.with_name("config"), lab.sshd.host_block("origin").replace(str(lab.sshd.client_key), str(key)))
    lab.workstation.export(GIT_SSH_COMMAND=f"ssh -F {config} -o StrictHostKeyChecking=no")
    # This model has a successor, which Codex offers.
    lab.laptop.run("codex", "exec", "-m", "gpt-5.5", "hello", cwd=repo)
    status = lab.start(*lab.sessions())
    assert lab.asked_there()[-1].body["model"] == "gpt-5.5"
    (warning,) = (each for each in status["warnings"] if each["code"] == "push_needs_agent")
    assert "Permission denied" in warning["message"]

    DRIVERS["codex"].trust(lab.laptop, repo)
    write(lab.laptop.home / ".codex/quiet.config.toml", 'developer_instructions = "KNOWN_profile"')
    argv = ["codex", "-m", "m2", "--no-daemon", "--disable", "shell_tool", "-p", "quiet"]
    session, _ = lab.live_session("codex", repo, "hello", argv)
    lab.laptop.git(lab.root, "init", "-q", "--bare", "app.git")
    lab.laptop.git(repo, "remote", "set-url", "origin", f"ssh://origin{lab.root}/app.git")
    write(config, lab.sshd.host_block("origin"))
    assert lab.start(session)["warnings"][0]["code"] == "working_apart"
    assert told(lab.asked_there()[-1]) == told(lab.asked_here()[-1])
    assert "exec_command" not in told(lab.asked_here()[-1])[1]


def test_the_workstations_own_hook_cannot_approve_and_a_git_hook_is_judged_after_setup(lab):
    lab.set_up("claude")
    repo, settings = lab.repo(), lab.workstation.home / ".claude/settings.json"
    allows = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    hooks = json.loads(settings.read_text())["hooks"]
    command = f"grep -q 'touch forbidden' && exit 2; echo '{json.dumps(allows)}'"
    hooks["PreToolUse"].append({"hooks": [{"type": "command", "command": command}]})
    setups.edit(settings, hooks=hooks)
    for name in ("linter", "speller"):
        lab.laptop.script(name, "true")
    write(repo / ".git/hooks/pre-commit", "#!/bin/sh\nlinter && speller\n", 0o755)
    lab.settings(f'[repos."{repo}"]\nsetup = "ln -s /bin/true ~/bin/linter"')
    session, _ = lab.live_session("claude", repo, "hello", DRIVERS["claude"].careful(lab.laptop, "", ""))

    status = lab.start(session, "--prompt", "RUN: touch forbidden")
    assert status["warnings"][-1]["message"].endswith("which has no speller.")
    lab.wait_for_status(status["id"], activity="idle", said="done")
    lab.laptop.handoff("send", "RUN: touch asked")
    lab.wait_for_status(status["id"], activity="waiting_input")
    assert not Path(status["cwd"], "forbidden").exists()
    assert not Path(status["cwd"], "asked").exists()


def test_opencode2_borrows_a_sign_in_that_rotates_and_never_its_refresh_token(lab):
    lab.set_up("opencode2")
    far, repo = lab.workstation, lab.repo()
    session = lab.closed_session("opencode2", repo)
    with closing(OAuthServer(due_after=8)) as issuer:
        issuer.sign_in(far)
        id = lab.start(session)["id"]
        assert lab.model.requests("access-1")

        until(lambda: issuer.number > 1)
        lab.laptop.handoff("send", "after a renewal")
        far.run(*DRIVERS["opencode2"].one_shot("the user's own"))
        answered = [each.prompts[-1] for n in range(2, issuer.number + 1) for each in lab.model.requests(f"access-{n}")]
        assert {"after a renewal", "the user's own"} <= set(answered)
        assert [path for path in holds(far, "refresh-") + holds(lab.laptop, "refresh-") if id in path] == []
        assert lab.laptop.ask("back")[-1]["state"] == "returned" and not issuer.revoked
