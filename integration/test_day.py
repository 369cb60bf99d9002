"""An evening, a night, a morning and day 30."""

import json
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents
from integration.lab.support import free_port, program, until, write
from tests.repos import assert_same, every_byte


def by_session(rows):
    return {row["session"]: row for row in rows}


def codes(status):
    return {warning["code"] for warning in status["warnings"]}


def test_the_whole_day_with_a_mix_of_agents(lab):
    lab.set_up("opencode", "claude", "codex", "pi")
    app, site, tool = (lab.repo(f"code/{name}") for name in ("app", "site", "tool"))
    write(app / ".gitignore", ".env\ndeps\n")
    write(app / ".worktreeinclude", ".env\n")
    write(app / ".env", "KEY=1\n")
    lab.settings(
        f"""notify = 'echo "$HANDOFF_EVENT $HANDOFF_ID" >> ~/notified'\n[repos."{site}"]\nsetup = "echo ready > ~/set-up"\n"""
    )
    places = {"opencode": app, "claude": app, "codex": site, "pi": tool}
    sessions = {agent: lab.live_session(agent, cwd, "hello")[0] for agent, cwd in places.items()}
    stray, strays_terminal = lab.live_session("pi", lab.laptop.home, "hello")

    # Evening: four green and one red is not safe.
    work = "RUN: name=night-$$; echo $name > $name; git add $name; git commit -qm night; sed -i 1s/.*/night/ notes.txt"
    evening = lab.laptop.handoff("start", "--all", "--prompt", work, check=False)
    assert evening.returncode == 1 and "1 of 5 sessions did not make it" in evening.stdout
    rows = by_session(lab.laptop.ask("status"))
    assert rows[stray]["error"]["code"] == "too_large"
    assert all(rows[session]["safe_to_close"] for session in sessions.values())
    warned = {agent: codes(rows[session]) for agent, session in sessions.items()}
    assert warned == {"opencode": {"working_apart"}, "claude": {"working_apart"}, "codex": set(), "pi": set()}
    assert rows[sessions["claude"]]["included"] == ["~/code/app/.env"]
    assert Path(rows[sessions["claude"]]["cwd"], ".env").exists()
    assert (lab.workstation.home / "set-up").exists()
    strays_terminal.close()
    until(lambda: lab.sessions()[stray]["activity"] == "exited")
    assert "All 4 sessions are running" in lab.laptop.handoff("start", "--all").stdout
    ids = {agent: rows[session]["id"] for agent, session in sessions.items()}

    # Night.
    for id in ids.values():
        lab.wait_for_status(id, activity="idle", commits=1, files_changed=2, said="done")
    notified = lab.workstation.home / "notified"
    until(
        lambda: (
            notified.exists()
            and sorted(notified.read_text().splitlines()) == sorted(f"finished {id}" for id in ids.values())
        )
    )
    watcher = lab.laptop.spawn(lab.laptop.handoff_program, "status", "--watch", "--json")
    watcher.stdout.readline()
    lab.workstation.pane_of(ids["pi"]).close()
    next(row for row in map(json.loads, watcher.stdout) if row["id"] == ids["pi"] and row["activity"] == "exited")
    watcher.kill()
    until(lambda: f"died {ids['pi']}" in notified.read_text())
    assert "agent died" in lab.laptop.handoff("status").stdout
    for command in (["uninstall"], ["unenroll", "ws"]):
        assert "still away" in lab.laptop.handoff(*command, check=False).stderr
    assert "Freed" in lab.laptop.handoff("gc").stdout
    write(Path(rows[sessions["claude"]]["cwd"], "deps"), "ignored, and only there")

    # The train: one edit that fits beside the night's, and one that does not.
    write(app / "notes.txt", (app / "notes.txt").read_text().replace("19", "train"))
    write(site / "notes.txt", "train\n")
    untouched, asked = every_byte(site), len(lab.asked_here())

    # Morning.
    home = {row["id"]: row for row in lab.laptop.ask("back", "--all")}
    assert {row["state"] for row in home.values()} == {"returned"} and len(lab.asked_here()) == asked
    assert len(list(app.glob("night-*"))) == 2
    assert (app / "notes.txt").read_text().split()[::19] == ["night", "train"]
    assert_same(Path(rows[sessions["pi"]]["cwd"]), tool)
    beside = Path(home[ids["codex"]]["cwd"])
    assert every_byte(site) == untouched and list(beside.glob("night-*"))
    assert f"git -C {site} pull" in " ".join(home[ids["codex"]]["advice"])
    assert lab.sessions()[home[ids["codex"]]["session"]]["cwd"] == str(beside)

    # Day 30.
    until(lambda: not lab.laptop.processes("--as-worker"))
    plan, done = lab.laptop.handoff("gc", "--dry-run").stdout, lab.laptop.handoff("gc").stdout
    assert plan.replace("Would free", "Freed") == done and "app/deps" in done
    assert [path.name for path in (lab.workstation.home / ".local/share/handoff/work").iterdir()] == [ids["claude"]]
    assert beside.exists()
    lab.laptop.handoff("unenroll", "ws")
    lab.laptop.handoff("uninstall")


@pytest.mark.whole
def test_ten_round_trips_lose_no_turn_and_no_byte(lab):
    lab.set_up("claude")
    repo = lab.repo()
    session = lab.closed_session("claude", repo)
    for trip in range(10):
        with open(repo / "log", "a") as log:
            log.write(f"day {trip}\n")
        status = lab.start(session, "--prompt", f"RUN: echo night {trip} >> log; git add log; git commit -qm {trip}")
        until(lambda trip=trip: lab.laptop.git(Path(status["cwd"]), "log", "-1", "--format=%s") == str(trip))  # noqa: B023
        session = lab.laptop.ask("back")[-1]["session"]
        assert_same(Path(status["cwd"]), repo)
    assert (repo / "log").read_text() == "".join(f"day {trip}\nnight {trip}\n" for trip in range(10))
    lab.laptop.run(*DRIVERS["claude"].one_shot("morning", session), cwd=repo)
    assert len(lab.asked_here()[-1].prompts) == 12


@agents("codex", of=["opencode", "opencode2", "codex"])
def test_the_work_of_a_cancelled_handoff_is_kept_and_rescued_beside_newer_turns(lab, agent):
    lab.set_up(agent)
    repo, driver = lab.repo(), DRIVERS[agent]
    session = lab.closed_session(agent, repo)
    status = lab.start(session, "--prompt", "RUN: echo rescued-$((6*7)) | tee work; setsid sleep 987 >/dev/null 2>&1 &")
    lab.wait_for_status(status["id"], said="done")
    lab.laptop.handoff("cancel", status["id"])
    assert not lab.workstation.processes("sleep 987")
    lab.laptop.run(*driver.one_shot("went on here", session), cwd=repo)
    assert f"handoff back {status['id']}" in lab.laptop.handoff("gc").stdout

    home = lab.laptop.ask("back", status["id"])[-1]
    assert (repo / "work").exists() and home["session"] != session
    for id, own, other in ((home["session"], "rescued-42", "went on here"), (session, "went on here", "rescued-42")):
        lab.laptop.run(*driver.one_shot("and now", id), cwd=repo)
        assert own in lab.asked_here()[-1].text and other not in lab.asked_here()[-1].text
    lab.laptop.handoff("gc")
    assert not Path(status["cwd"]).exists()


def test_what_will_stop_working_is_named_and_a_failed_set_up_rolls_back(lab):
    lab.set_up("claude")
    repo = lab.repo()
    (lab.workstation.home / ".gitconfig").unlink()
    lab.laptop.git(repo, "remote", "add", "origin", "git@git.example.invalid:app.git")
    write(repo / ".gitignore", ".env\n")
    write(repo / ".env", "")
    write(repo / ".claude/settings.json", json.dumps({"env": {"DOCS": f"http://localhost:{free_port()}"}}))
    session, _ = lab.live_session("claude", repo, "RUN: setsid sleep 987 >/dev/null 2>&1 &")
    until(lambda: lab.laptop.processes("sleep 987"))

    lab.settings(f'[repos."{repo}"]\nsetup = "echo no such package; exit 4"')
    failed = lab.start(session, check=False)
    assert (failed["state"], failed["error"]["code"]) == ("failed", "setup_failed")
    assert "no such package" in failed["error"]["message"] and not lab.asked_there()
    lab.settings("")
    expected = {"no_git_identity", "push_needs_agent", "ignored_files_stay", "local_service", "jobs_left_behind"}
    assert codes(lab.start(session)) == expected
    assert "sleep 987" in lab.asked_there()[-1].text.partition("Left behind")[2]


def test_a_picker_and_a_dialog_that_only_the_user_answers(lab):
    lab.set_up("claude")
    repo = lab.repo()
    # The laptop never trusted this folder, so the workstation does not either.
    state = lab.laptop.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"projects": {}}))
    for title in ("older task", "newer task"):
        lab.closed_session("claude", repo, title)
    terminal = lab.laptop.terminal(["sh", "-c", "handoff start; sleep 600"], repo, size=(80, 24))
    terminal.wait_for("Hand off which?")
    terminal.keys("2", "Enter")
    (status,) = until(lambda: lab.laptop.ask("status"))
    status = lab.wait_for_status(status["id"], activity="waiting_input")
    assert (status["title"], status["state"], status["safe_to_close"]) == ("older task", "starting", False)
    assert "Trust this folder?" in status["detail"]
    lab.workstation.pane_of(status["id"]).keys("Down", "Enter")
    terminal.wait_for("Safe to close.")


def test_doctor_passes_a_healthy_pair_and_gives_each_fix(lab):
    lab.set_up("claude", "pi")
    assert "✗" not in lab.laptop.handoff("doctor").stdout
    (lab.workstation.bin / "pi").unlink()
    lab.workstation.export(ANTHROPIC_API_KEY="")
    lab.settings('multiplexer = "herdr"')
    failed = {check["check"]: check["fix"] for check in lab.laptop.ask("doctor", check=False) if not check["ok"]}
    assert set(failed) == {"Pi", "Claude Code", "multiplexer"} and all(failed.values())
    assert lab.laptop.handoff("doctor", check=False).returncode == 1


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(handoff completion bash)"; COMP_WORDS=(handoff {words} ""); COMP_CWORD={count}; _handoff_completion handoff; echo "${{COMPREPLY[@]}}"',
        ),
        (
            "zsh",
            'compdef() {{ }}; _arguments() {{ echo $@ | tr -cs a-z0-9 " " }}; eval "$(handoff completion zsh)"; words=(handoff {words} ""); CURRENT=$(({count}+1)); _handoff_completion',
        ),
        ("fish", 'handoff completion fish | source; complete -C "handoff {words} "'),
    ],
)
def test_the_shell_completes_workstations_and_ids(lab, shell, script):
    lab.set_up("claude")
    id = lab.start(lab.closed_session("claude", lab.repo()), "--detach")["id"]
    for words, expected in (("start --to", "ws"), ("cancel", id)):
        offered = lab.laptop.run(program(shell), "-c", script.format(words=words, count=len(words.split()) + 1)).stdout
        assert expected in offered.split()
