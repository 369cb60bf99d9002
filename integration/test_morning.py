"""`back` and `gc` as the user runs them, after whatever happened on either machine."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.machine import Machine
from integration.lab.marks import agents, rare
from integration.lab.pair import CONTINUE, LAPTOP_KEY
from integration.lab.support import until, write
from tests import everyday
from tests.repos import assert_same, every_byte, make_repo, sh


def shell(machine, folder, script, check=True):
    return machine.run("bash", "-ec", script, cwd=folder, check=check)


def gc(lab):
    until(lambda: not lab.laptop.processes("--as-worker"))
    return lab.laptop.handoff("gc").stdout


def warning(status, code):
    return next(each for each in status["warnings"] if each["code"] == code)


@pytest.mark.parametrize("seeds", [range(2), rare(range(2, 5))])
def test_after_random_days_back_and_gc_lose_nothing(lab, home, seeds):
    lab.set_up("claude")
    for seed in seeds:
        generator, repo = random.Random(seed), make_repo(lab.laptop.home / f"code/app{seed}", everyday.SET_UP)
        DRIVERS["claude"].trust(lab.laptop, repo)
        far = Path(lab.start(lab.closed_session("claude", repo))["cwd"])
        sh(far, everyday.script(generator, 7))
        sh(repo, everyday.script(generator, 3) if seed else "git checkout -q .; git clean -fdxq")
        had = everyday.possessions(far) | everyday.possessions(repo)
        said = " ".join(lab.laptop.ask("back")[-1]["advice"]) + gc(lab)
        named = [m.home / path for m in (lab.laptop, lab.workstation) for path in re.findall(r"~/([\w./]+\w)", said)]
        everyday.assert_nothing_lost(had, repo, named)


def test_worktrees_travel_and_all_else_is_named_with_the_command_that_fetches_it(lab, home):
    lab.set_up("claude")
    disk = lab.root / "large disk"
    disk.mkdir()
    (lab.workstation.home / ".local/share/handoff/work").rmdir()
    (lab.workstation.home / ".local/share/handoff/work").symlink_to(disk)
    repo = lab.repo(files={".gitignore": "out\n.worktrees\nnode_modules\n", ".worktreeinclude": "cache/\n./data.db\n"})
    write(repo / "cache/.gitignore", "*\n")
    write(repo / "cache/deep/file", "cached")
    lab.laptop.git(repo, "worktree", "add", "-q", "../unused")
    session = lab.closed_session("claude", repo, "RUN: git worktree add -q .worktrees/f; echo evening > .worktrees/f/e")
    night = (
        "echo night >> .worktrees/f/e; git worktree add -q ../app-fix; echo fix > ../app-fix/fix; mkdir out;"
        "echo 1 > out/results.csv; echo 2 > ../report.md; echo 3 > ~/summary.md;"
        "(mkdir ~/runs; cd ~/runs; echo 4 > a.csv); mkdir -p node_modules/x; echo 5 > node_modules/x/patched.js;"
        "touch -d '1 minute ago' node_modules/x/installed.js;"
        "(while :; do echo line; done > dev.log) >/dev/null 2>&1 &"
    )
    status = lab.start(session, "--prompt", f"RUN: {night}")
    assert [tree["source"] for tree in status["worktrees"]] == [str(repo), f"{repo}/.worktrees/f"]
    assert (
        Path(status["cwd"], "cache/deep/file").is_relative_to(disk) and Path(status["cwd"], "cache/deep/file").exists()
    )
    assert "'./data.db'" in warning(status, "include_unmatched")["message"]
    lab.wait_for_status(status["id"], said="done")

    returned = lab.laptop.ask("back")[-1]
    assert (repo / ".worktrees/f/e").read_text() == "evening\nnight\n" and (repo / "dev.log").exists()
    assert lab.laptop.git(repo.with_name("app-fix"), "status", "-sb") == "## app-fix\n?? fix"
    stays = warning(returned, "files_stay")
    assert all(name in stays["message"] for name in ("app/out/results.csv", "report.md", "summary.md"))
    shell(lab.laptop, repo, stays["hint"].split("`")[1])
    fetched = lab.laptop.home.glob(".local/share/handoff/kept/*/workstation/**/*.*")
    assert {path.name for path in fetched} == {"results.csv", "report.md", "summary.md", "a.csv", "patched.js"}
    assert all(name in gc(lab) for name in ("report.md", "patched.js")) and Path(status["cwd"]).exists()


@agents("claude", of=["claude", "opencode"])
def test_after_an_overlap_only_that_conflicts_and_the_session_ends_up_in_the_checkout(lab, agent):
    driver = DRIVERS[agent]
    lab.set_up(agent)
    repo = lab.repo()
    shell(lab.laptop, repo, "seq 9 | tee feature.py both.py; echo evening > discarded.py")
    night = "RUN: sed -i 1s/.*/night/ feature.py both.py notes.txt"
    id = lab.start(lab.closed_session(agent, repo), "--prompt", night)["id"]
    lab.wait_for_status(id, said="done")
    shell(lab.laptop, repo, "sed -i 9s/.*/train/ both.py; sed -i 1s/.*/train/ notes.txt; rm discarded.py")
    home = lab.laptop.ask("back")[-1]
    assert lab.laptop.ask("back", id)[-1]["cwd"] == home["cwd"] != str(repo)

    recipe = [line for line in home["advice"] if line.startswith("  ")]
    shell(lab.laptop, repo, "\n".join(["git add -A; git commit -qm mine", *recipe]), check=False)
    assert lab.laptop.git(repo, "diff", "--name-only", "--diff-filter=U") == "notes.txt"
    assert (repo / "both.py").read_text().split()[::8] == ["night", "train"] and (repo / "discarded.py").exists()
    shell(lab.laptop, repo, "echo resolved > notes.txt; git commit -qam merged")
    if agent == "opencode":
        # It works in the folder that it has stored, wherever it is started.
        write(Path(home["cwd"], "more"), "")
        assert lab.start(home["session"], check=False)["error"]["code"] == "not_merged"
        Path(home["cwd"], "more").unlink()
        assert lab.laptop.ask("back", id)[-1]["cwd"] == str(repo)
    lab.laptop.run(*driver.one_shot("RUN: echo morning > today", home["session"]), cwd=repo)
    status = lab.start(home["session"])
    assert (repo / "today").exists() and status["worktrees"][0]["source"] == str(repo)
    assert_same(repo, Path(status["cwd"]))


def test_one_sessions_deletion_outlasts_anothers_return(lab):
    lab.set_up("claude")
    repo = lab.repo()
    write(repo / "scratch.py", "debug\n")
    nights = ["rm scratch.py", "touch other; git add other"]
    ids = [lab.start(lab.closed_session("claude", repo), "--prompt", f"RUN: {night}")["id"] for night in nights]
    for id in ids:
        lab.wait_for_status(id, said="done")
        lab.laptop.handoff("back", id)
    assert lab.laptop.git(repo, "status", "-s") == "A  other"


def test_a_merge_counts_whatever_its_message(lab):
    lab.set_up("claude")
    repo = lab.repo()
    status = lab.start(lab.closed_session("claude", repo), "--prompt", "RUN: echo night > notes.txt")
    lab.wait_for_status(status["id"], said="done")
    shell(lab.laptop, repo, "echo train > notes.txt; git commit -qam train")
    home = lab.laptop.ask("back")[-1]
    shell(lab.laptop, repo, "\n".join(line for line in home["advice"] if line.startswith("  ")), check=False)
    shell(lab.laptop, repo, "echo resolved > notes.txt; git commit -qam 'In my own words'")
    write(Path(home["cwd"], "more"), "")
    assert lab.start(home["session"], check=False)["error"]["code"] == "not_merged"


def test_a_repeated_back_finishes_after_a_lock_and_after_an_overlap_that_was_cleared(lab):
    lab.set_up("claude")
    repo = lab.repo()
    status = lab.start(lab.closed_session("claude", repo), "--prompt", "RUN: echo n > n; git add n; git commit -qm n")
    lab.wait_for_status(status["id"], said="done")
    shell(lab.laptop, repo, "git checkout -qb elsewhere; touch .git/index.lock")
    before = every_byte(repo)
    assert lab.laptop.ask("back", check=False)[-1]["error"]["code"] == "checkout_busy"
    assert every_byte(repo) == before
    (repo / ".git/index.lock").unlink()
    assert "you moved to elsewhere" in lab.laptop.handoff("back").stdout
    lab.laptop.git(repo, "checkout", "-q", "main")
    gc(lab)
    assert lab.laptop.ask("back", status["id"])[-1]["cwd"] == str(repo)
    assert lab.laptop.git(repo, "log", "-1", "--format=%s") == "n" and lab.laptop.git(repo, "status", "-s") == ""
    assert lab.sessions()[status["session"]]["cwd"] == str(repo)


@agents("claude", of=["claude", "opencode2"])
def test_after_a_failed_back_the_interrupted_turn_goes_on(lab, agent):
    lab.set_up(agent)
    status = lab.start(lab.closed_session(agent, lab.repo()), "--prompt", "KEEP LOOP 500: echo . >> ~/steps; sleep 0.5")
    notes, steps = Path(status["cwd"], "notes.txt"), lab.workstation.home / "steps"
    notes.unlink()
    os.mkfifo(notes)
    failed = lab.laptop.ask("back", check=False)[-1]
    assert (failed["state"], failed["error"]["code"]) == ("running", "cannot_travel")
    taken = len(steps.read_text())
    until(lambda: len(steps.read_text()) > taken + 4)
    assert lab.asked_there()[-1].prompts.count(CONTINUE) == 1 and lab.status(status["id"])["safe_to_close"]
    notes.unlink()
    assert lab.laptop.ask("back", "--now")[-1]["state"] == "returned"


def test_a_laptop_that_has_lost_its_records_takes_its_handoffs_over(lab):
    lab.set_up("claude")
    repo, state = lab.repo(), lab.laptop.home / ".local/state/handoff"
    write(repo / "evening", "uncommitted")
    sessions = [lab.closed_session("claude", repo) for _ in range(3)]
    ids = [lab.start(session, "--prompt", f"RUN: touch {session}")["id"] for session in sessions[:2]]
    for id in ids:
        lab.wait_for_status(id, said="done")

    os.truncate(state / "laptop.db", 5000)
    assert lab.laptop.ask("cancel", ids[0])[-1]["state"] == "cancelled"
    shutil.rmtree(state)
    assert lab.start(sessions[1], check=False)["error"]["code"] == "session_away"
    assert (state / f"board/fences/claude/{sessions[1]}.json").exists()
    (row,) = (row for row in lab.laptop.ask("status") if row["state"] != "failed")
    assert (row["id"], row["state"], row["sent_by"]) == (ids[1], "unrecorded", os.uname().nodename)
    assert "no record of these" in lab.laptop.handoff("status").stdout
    assert "No session is away" in lab.laptop.handoff("back", "--all").stdout
    lab.laptop.run(*DRIVERS["claude"].one_shot("RUN: touch forbidden", sessions[1]), cwd=repo, check=False)
    for id, session in zip(ids, sessions, strict=False):
        assert lab.laptop.ask("back", id)[-1]["cwd"] == str(repo)
        lab.laptop.run(*DRIVERS["claude"].one_shot("morning", session), cwd=repo)
        assert (repo / session).exists() and f"RUN: touch {session}" in lab.asked_here()[-1].prompts
    assert not (repo / "forbidden").exists()

    # Its flags were lost with the records, and without them its bypass would not travel.
    lab.laptop.run(*DRIVERS["claude"].one_shot("again", sessions[2]), cwd=repo)
    id = lab.start(sessions[2], "--prompt", "RUN: touch night")["id"]
    lab.wait_for_status(id, said="done")
    other = Machine(lab.root / "other")
    try:
        DRIVERS["claude"].install(other, lab.model.url, LAPTOP_KEY)
        for folder in (".ssh", ".config/handoff"):
            shutil.copytree(lab.laptop.home / folder, other.home / folder)
        assert Path(other.ask("back", id)[-1]["cwd"], "night").exists() and not (repo / "night").exists()
    finally:
        other.power_off()
    assert warning(lab.status(id), "taken_over")
    for command in ("back", "cancel"):
        assert lab.laptop.ask(command, id, check=False)[-1]["error"]["code"] == "taken_over"
    assert (state / f"board/fences/claude/{sessions[2]}.json").exists()
    assert lab.laptop.ask("cancel", id, "--force")[-1]["warnings"] == []


def test_the_desktop_hears_one_verdict_for_sessions_that_leave_together(lab):
    lab.set_up("claude")
    lab.laptop.script("notify-send", 'echo "$@" >> ~/notifications')
    repo = lab.repo()
    slow, quick = (lab.closed_session("claude", repo) for _ in range(2))
    lab.start(slow, "--detach", "--prompt", "THINK 6 FAIL")
    assert lab.laptop.ask("status", lab.start(quick, "--detach")["id"], "--watch")[-1]["safe_to_close"]
    until(lambda: not lab.laptop.processes("--as-worker"))
    (said,) = (lab.laptop.home / "notifications").read_text().splitlines()
    assert "Not safe to close" in said and "fatal mistake" in said


def test_settings_that_do_nothing_and_a_bridge_that_cannot_run_are_named(lab):
    lab.set_up("claude", "pi")
    repo, script = lab.repo(), lab.laptop.home / ".local/share/handoff/hook.sh"
    session = lab.closed_session("claude", repo)
    lab.settings(f'[workstations.WS]\nnotify = "true"\n[repos."{repo.with_name("App")}"]\nsetup = "true"')
    script.chmod(0o600)
    (lab.workstation.home / ".local/share/handoff/hook.sh").unlink()
    failed = {(row["machine"], row["check"]): row for row in lab.laptop.ask("doctor", check=False) if not row["ok"]}
    assert set(failed) == {("laptop", "settings"), *((m, a) for m in ("laptop", "ws") for a in ("Claude Code", "Pi"))}
    for said in (failed["laptop", "settings"], warning(lab.start(session), "settings_unused")):
        assert "should be [workstations.ws]" in json.dumps(said) and "code/App" in json.dumps(said)
    assert os.access(script, os.X_OK)
