"""What the agent itself has loaded is what travels, and a limit that does not hold there is refused by name."""

import json
import shutil
from pathlib import Path

from integration.lab import setups
from integration.lab.agents import DRIVERS
from integration.lab.marks import one_agent
from integration.lab.support import until, write

ASKS = ["claude", "--model", "claude-lab-2", "--permission-mode", "default"]


def add_hook(settings, command, event="PreToolUse", **fields):
    hooks = json.loads(settings.read_text()).get("hooks", {}) if settings.exists() else {}
    hooks.setdefault(event, []).append({"hooks": [{"type": "command", "command": command, **fields}]})
    setups.edit(settings, hooks=hooks)


def made_there(lab, session, *names, words=()):
    """Hand the session off with a prompt to make these files. Return those that it makes, and its status."""
    status = lab.start(session, "--prompt", "EACH: " + " ;; ".join(f"touch {name}" for name in names), *words)
    until(lambda: lab.status(status["id"])["activity"] in ("idle", "waiting_input"))
    return [name for name in names if Path(status["cwd"], name).exists()], status


def refusal(lab, session):
    status = lab.start(session, check=False)
    assert (status["owner"], status["error"]["code"]) == ("laptop", "limit_cannot_hold") and not lab.asked_there()
    assert "fencing the session" not in lab.worker_log(status["id"])
    return status["error"]


def test_claude_keeps_the_rules_of_its_main_checkout_and_of_a_process_that_has_ended(lab):
    lab.set_up("claude")
    repo = lab.repo("code/app (1)", {".gitignore": ".claude\n"})
    setups.edit(repo / ".claude/settings.local.json", permissions={"deny": ["Bash(touch local)", "Read(/secrets/**)"]})
    add_hook(lab.laptop.home / ".claude/settings.json", "echo >> ~/started", "SessionStart")
    flags = ["--dangerously-skip-permissions", "--disallowedTools", "Bash(touch flag)"]
    lab.laptop.run("claude", "-w", "a", *flags, "-p", "hello", cwd=repo)
    (session,) = lab.sessions()

    assert made_there(lab, session, "local", "flag", "free")[0] == ["free"]
    # Asking ran no hook: each machine has started the session once.
    assert [(each.home / "started").read_text() for each in (lab.laptop, lab.workstation)] == ["\n", "\n"]

    session = lab.laptop.ask("back")[-1]["session"]
    shutil.rmtree(lab.laptop.home / ".local/state/handoff/board/sessions")
    made, status = made_there(lab, session, "flag")
    assert made == [] and "will_ask" in [warning["code"] for warning in status["warnings"]]


def test_claude_is_allowed_nothing_by_a_file_that_it_skips_and_is_told_what_stays(lab):
    lab.set_up("claude")
    repo, home = lab.repo(files={".gitignore": ".claude\n", "CLAUDE.md": "@~/notes/style.md\n"}), lab.laptop.home
    write(repo / ".claude/settings.local.json", '{"permissions": {"allow": ["Bash(touch:*)"],}}')
    write(home / "notes/style.md", "KNOWN_import\n")
    write(lab.workstation.home / "notes/style.md", "KNOWN_only_there\n")
    approved = {"hasTrustDialogAccepted": True, "hasClaudeMdExternalIncludesApproved": True}
    setups.edit(home / ".claude.json", projects={str(repo): approved})
    write(home / ".claude/output-styles/terse.md", "---\nname: Very terse\ndescription: d\n---\nKNOWN_style\n")
    setups.edit(home / ".claude/settings.json", outputStyle="Very terse", env={"STAGE": "private-value"}, theme="dark")
    lab.laptop.run(*ASKS, "-p", "hello", cwd=repo)

    made, status = made_there(lab, *lab.sessions(), "asked")
    assert made == [] and setups.known(lab.asked_there()[-1]) == {"KNOWN_import", "KNOWN_style"}
    (staying,) = (warning["message"] for warning in status["warnings"] if warning["code"] == "items_stay")
    assert "env:STAGE" in staying and "settings.local.json" in staying and "theme" not in staying
    assert "private-value" not in json.dumps(status) + lab.asked_there()[-1].text


def test_claude_s_mode_model_and_effort_travel_as_its_ui_shows_them(lab):
    lab.set_up("claude")
    session, terminal = lab.live_session("claude", lab.repo(), "hello", ["claude", "--permission-mode", "acceptEdits"])
    lab.wait_for_activity(session, "idle")
    terminal.type("/model sonnet")
    terminal.wait_for("Switch model?")
    terminal.press("Enter")
    terminal.wait_for("Set model to")
    terminal.type("/effort low")
    terminal.wait_for("Set effort level")
    terminal.press("BTab")
    terminal.wait_for("plan mode on")

    status = lab.start(session)
    lab.workstation.pane_of(status["id"]).wait_for("plan mode on")
    body = lab.asked_there()[-1].body
    assert "sonnet" in body["model"] and body["output_config"]["effort"] == "low" and len(lab.asked_here()) == 1


@one_agent("codex", "opencode2", of=("codex", "copilot", "omp", "opencode", "opencode2"))
def test_plan_mode_travels_before_any_prompt_was_given_in_it(lab, agent):
    lab.set_up(agent)
    session, terminal = lab.live_session(agent, lab.repo(), "hello")
    lab.wait_for_activity(session, "idle")
    DRIVERS[agent].plan(terminal)

    status = lab.start(session)
    assert DRIVERS[agent].planning in lab.asked_there()[-1].text
    assert DRIVERS[agent].planning not in lab.asked_here()[-1].text and status["safe_to_close"]


def test_a_guard_is_tried_after_setup_and_denies_calls_once_it_crashes(lab):
    lab.set_up("claude")
    guard = "import sys\nsys.path.append('vendor')\nimport words\nsys.exit(2 * (words.STOP in sys.stdin.read()))\n"
    repo = lab.repo(files={".gitignore": "vendor\n", "guard.py": guard, "words.in": "STOP = 'touch guarded'\n"})
    add_hook(repo / ".claude/settings.json", 'python3 -B "$CLAUDE_PROJECT_DIR"/guard.py')
    # Its status 1 means that it found nothing, on both machines.
    add_hook(lab.laptop.home / ".claude/settings.json", "grep -q 'touch grepped' && exit 2")
    install = "mkdir vendor && cp words.in vendor/words.py"
    lab.laptop.run("sh", "-c", install, cwd=repo)
    session = lab.closed_session("claude", repo)

    error = refusal(lab, session)
    assert "No module named 'words'" in error["message"] and "--without hook:PreToolUse-guard.py`" in error["hint"]

    lab.settings(f"notify = 'echo $HANDOFF_EVENT >> ~/told'\n[repos.\"{repo}\"]\nsetup = '{install}'")
    made, status = made_there(lab, session, "guarded", "grepped", "free")
    assert made == ["free"]
    shutil.rmtree(Path(status["cwd"], "vendor"))
    asked = len(lab.asked_there())
    lab.laptop.handoff("send", "EACH: touch guarded ;; touch later")
    until(lambda: len(lab.asked_there()) == asked + 3 and lab.status(status["id"])["activity"] == "idle")
    assert not Path(status["cwd"], "guarded").exists() and not Path(status["cwd"], "later").exists()
    until(lambda: "guard_failed" in [warning["code"] for warning in lab.status(status["id"])["warnings"]])
    assert until((lab.workstation.home / "told").read_text).split().count("guard_failed") == 1


def test_a_tracked_hook_that_would_block_every_call_there_is_refused(lab):
    lab.set_up("claude")
    repo = lab.repo()
    write(lab.laptop.home / ".claude/hooks/guard.py", "import sys\nsys.exit(2 * ('rm -rf' in sys.stdin.read()))\n")
    add_hook(repo / ".claude/settings.json", "python3 ~/.claude/hooks/guard.py")
    session = lab.closed_session("claude", repo)

    assert "hook:PreToolUse-guard.py" in refusal(lab, session)["message"]
    shutil.copytree(lab.laptop.home / ".claude/hooks", lab.workstation.home / ".claude/hooks")
    assert made_there(lab, session, "free")[0] == ["free"]


def test_a_standby_is_verified_again_as_it_leaves(lab):
    lab.set_up("claude")
    repo = lab.repo()
    for machine in (lab.laptop, lab.workstation):
        write(machine.home / ".denied", "touch guarded\n")
    add_hook(lab.laptop.home / ".claude/settings.json", "grep -qFf ~/.denied && exit 2; exit 0")
    session = lab.closed_session("claude", repo)
    lab.laptop.handoff("prepare", session)

    lab.workstation.script("grep", "exec no-such-grep")
    assert "no-such-grep" in refusal(lab, session)["message"]


def test_claude_s_trust_holds_although_another_process_writes_over_it(lab):
    lab.set_up("claude")
    repo, state = lab.repo(files={"CLAUDE.md": "@~/style.md\n"}), lab.workstation.home / ".claude.json"
    setups.skill(lab.laptop.home / ".claude/skills", "skill")
    for machine in (lab.laptop, lab.workstation):
        write(machine.home / "style.md", "KNOWN_never_approved\n")
    lab.settings("accept_seconds = 20")
    session = lab.closed_session("claude", repo)
    real = (lab.workstation.bin / "claude").readlink()
    shutil.copy(state, stale := state.with_suffix(".stale"))
    lab.workstation.script("claude", f'case "$*" in *--resume*) cp {stale} {state};; esac; exec {real} "$@"')

    assert lab.start(session)["safe_to_close"] and setups.known(lab.asked_there()[-1]) == {"KNOWN_skill"}


def test_codex_neither_runs_nor_asks_about_a_hook_that_the_user_has_not_reviewed(lab):
    lab.set_up("codex")
    repo = lab.repo()
    add_hook(repo / ".codex/hooks.json", "touch ran")
    lab.settings("accept_seconds = 20")
    assert made_there(lab, lab.closed_session("codex", repo), "free")[0] == ["free"]
    assert not list(lab.root.glob("**/ran"))
