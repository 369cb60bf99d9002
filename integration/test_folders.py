"""Sessions in plain folders, folders of repos and jj repos, and with added folders, through the real commands."""

import json
import os
from pathlib import Path

from integration.lab.agents import DRIVERS
from integration.lab.marks import agents, one_agent
from integration.lab.pair import LAPTOP_KEY
from integration.lab.support import until, write
from integration.test_morning import gc, shell, warning
from tests.folders import JJ, KINDS
from tests.repos import every_byte


def made(lab, kind, script=""):
    folder = lab.laptop.home / "code/top"
    folder.mkdir(parents=True)
    shell(lab.laptop, folder, f"({KINDS[kind][0]})\n{script}")
    for agent in lab.agents:
        DRIVERS[agent].trust(lab.laptop, folder)
    return folder


def night(lab, session, script, *words):
    """Hand off, and wait until the agent has run the script."""
    status = lab.start(session, "--prompt", f"RUN: {script}", *words)
    assert status["safe_to_close"]
    lab.wait_for_status(status["id"], said="done", activity="idle")
    return status


def sources(lab, status):
    return [os.path.relpath(tree["source"], lab.laptop.home / "code") for tree in status["worktrees"]]


def test_a_plain_folder_has_all_that_a_repo_has(lab):
    lab.set_up("claude")
    notes = made(lab, "plain", "echo K=1 > .env; mkdir node_modules; touch node_modules/x")
    before = every_byte(notes)
    session = lab.closed_session("claude", notes)
    rows = {row["name"]: row["verdict"] for row in lab.laptop.ask("start", session, "--dry-run")}
    assert {"files:top": "travels", "file:.env": "stays", "cache:node_modules": "stays"}.items() <= rows.items()

    status = night(
        lab, session, "sed -i 1s/.*/night/ a; rm b; echo K=2 > d/.env; git init -q; git add a; git commit -qm n"
    )
    id = status["id"]
    assert every_byte(notes) == before and not Path(status["cwd"], ".env").exists()
    assert all(name in warning(status, "folder_files_stay")["message"] for name in ("top/.env", "top/node_modules"))
    lab.laptop.handoff("send", id, "RUN: rm -rf ../.handoff; echo later > new")
    until(Path(status["cwd"], "new").exists)
    lab.wait_for_status(id, files_changed=3, activity="idle")
    patch = lab.laptop.handoff("diff", id).stdout
    assert all(line in patch for line in ("+night", "-b", "+later")) and "K=2" not in patch and "d/c" not in patch
    assert "echo later" in lab.laptop.handoff("log", id).stdout
    shell(lab.laptop, notes, "sed -i 20s/.*/train/ a")
    assert lab.laptop.ask("back", id, "--dry-run")[-1]["combined"] == ["a"]
    home = lab.laptop.ask("back", id)[-1]
    assert home["cwd"] == str(notes) and (notes / "a").read_text().split()[::19] == ["night", "train"]
    assert sorted(os.listdir(notes)) == [".env", "a", "d", "new", "node_modules"]
    assert "top/.git" in warning(home, "files_stay")["message"] and "top/d/.env" in gc(lab)
    fetched = Path(lab.laptop.ask("back", id, "--leftovers")[-1]["leftovers"])
    assert (fetched / "top/d/.env").exists() and lab.laptop.git(fetched / "top", "log", "--format=%s") == "n"

    # The second trip ends in an overlap, which the user settles in the files.
    id = night(lab, home["session"], "echo night > new; echo more > d/more")["id"]
    write(notes / "new", "train\n")
    before = every_byte(notes)
    home = lab.laptop.ask("back", id)[-1]
    copy = Path(home["cwd"])
    assert every_byte(notes) == before and sorted(os.listdir(copy)) == ["a", "d", "new"]
    assert f"  diff -uN {notes}/new {copy}/new" in home["advice"]
    assert lab.laptop.ask("back", id)[-1]["cwd"] == str(copy)
    for folder in (notes, copy):
        write(folder / "new", "both\n")
    assert lab.laptop.ask("back", id)[-1]["cwd"] == str(notes) and (notes / "d/more").exists()
    gc(lab)
    assert not (lab.workstation.home / ".local/share/handoff/work" / id).exists()


def test_of_a_folder_of_repos_those_travel_that_were_used_or_named(lab):
    lab.set_up("pi")
    top = made(lab, "repos", "for n in docs tools idle; do git clone -q api $n; done")
    session = lab.closed_session("pi", top, "RUN: ls . */")
    long_call = f"true {'x' * 500}; echo evening >> a''pi/b; cat ./api/b"
    lab.laptop.run(*DRIVERS["pi"].one_shot(f"RUN: {long_call}", session), cwd=top)
    work = "git -C api commit -qam night; echo night > docs/b; git clone -q api fresh; echo night >> b"
    status = night(lab, session, work, "--with", str(top / "tools"))
    assert sorted(sources(lab, status)) == ["top", "top/api", "top/docs", "top/tools"]
    assert "~/code/top/idle, ~/code/top/web." in warning(status, "repos_stay")["message"]
    assert "top/idle" in json.dumps(lab.asked_there()[-1].body)
    lab.wait_for_status(status["id"], commits=1)
    assert "b/top/docs/b" in lab.laptop.handoff("diff").stdout
    shell(lab.laptop, top, "echo train > api/t; echo train > web/t; echo train > t")
    assert lab.laptop.ask("back")[-1]["cwd"] == str(top)
    assert lab.laptop.git(top / "api", "log", "-1", "--format=%s") == "night" and (top / "fresh/.git").is_dir()

    # An overlap in a repo is merged with git, and the loose files follow.
    status = night(lab, session, "echo again > api/b; echo again > loose")
    assert sorted(sources(lab, status)) == ["top", "top/api", "top/docs", "top/fresh", "top/tools"]
    shell(
        lab.laptop, top, "echo train > api/b; for n in api docs; do git -C $n add -A; git -C $n commit -qm mine; done"
    )
    home = lab.laptop.ask("back")[-1]
    shell(
        lab.laptop, top, "set +e\n" + "\n".join(line for line in home["advice"] if line.startswith("  ")), check=False
    )
    shell(lab.laptop, top, "echo both > api/b; git -C api commit -qam merged")
    assert lab.laptop.ask("back", status["id"])[-1]["cwd"] == str(top)
    assert (top / "loose").exists() and not (top / ".git").exists()
    assert "only there" not in gc(lab)


@one_agent("opencode", "codex", "copilot")
def test_any_agent_goes_on_in_a_folder_of_repos(lab, agent):
    lab.set_up(agent)
    top = made(lab, "repos")
    before = lab.sessions()
    words = DRIVERS[agent].one_shot("RUN: ls; echo evening > api/b")
    lab.laptop.run(*words[:-1], *["--skip-git-repo-check"] * (agent == "codex"), words[-1], cwd=top)
    (session,) = lab.sessions().keys() - before.keys()
    for number in "12":
        status = night(lab, session, f"echo {number} >> b")
        assert sources(lab, status) == ["top", "top/api"]
        session = lab.laptop.ask("back")[-1]["session"]
    assert (top / "b").read_text() == "b\n1\n2\n" and not (top / ".git").exists()


@agents("claude", of=["claude", "opencode"])
def test_a_repo_that_only_a_subagent_has_used_travels(lab, agent):
    lab.set_up(agent)
    top = made(lab, "repos")
    # In JSON's escapes, so that the prompt itself does not name the repo.
    prompt = DRIVERS[agent].subagent_prompt.replace("echo sub$((6*7))", r"touch \u0061pi/n")
    session = lab.closed_session(agent, top, prompt)
    rows = {row["name"]: row["verdict"] for row in lab.laptop.ask("start", session, "--dry-run")}
    assert (top / "api/n").exists() and (rows["repo:top/api"], rows["repo:web"]) == ("travels", "stays")


def test_the_top_of_a_bare_repo_makes_two_round_trips(lab):
    lab.set_up("pi")
    top = made(lab, "bare")
    session = lab.closed_session("pi", top, "RUN: git worktree list; echo evening > fix/b")
    for number in "12":
        status = night(lab, session, f"echo {number} > fix/n; git -C fix add n; git -C fix commit -qm night{number}")
        assert sources(lab, status) == ["top", "top/fix"]
        assert [each["code"] for each in status["warnings"]] == ["repos_stay"]
        write(top / f"fix/train{number}", "")
        assert lab.laptop.ask("back")[-1]["cwd"] == str(top)
    assert lab.laptop.git(top, "log", "--format=%s", "fix").split() == ["night2", "night1", "one"]
    assert lab.laptop.git(top / "fix", "status", "-s").split() == ["M", "b", "??", "train1", "??", "train2"]
    assert "only there" not in gc(lab)


def test_from_the_home_folder_only_named_folders_travel_and_a_new_task_may_begin_in_one(lab):
    lab.set_up("claude")
    notes = write(lab.laptop.home / "code/top/b", "b\n").parent
    # A folder in no repo has the trust of those above it.
    DRIVERS["claude"].trust(lab.laptop, lab.laptop.home)
    write(lab.laptop.home / "CLAUDE.md", "Be brief at home.\n")
    session = lab.closed_session("claude", lab.laptop.home)
    refusal = lab.start(session, check=False)["error"]
    assert refusal["code"] == "too_large" and "--with FOLDER" in refusal["hint"]
    assert lab.start(session, "--with", "nowhere", check=False)["error"]["code"] == "bad_place"
    status = night(lab, session, "echo night > code/top/b; echo stray > stray", "--with", "code/top")
    there = set(every_byte(Path(status["cwd"]))) - {f"code/top/{name}" for name in every_byte(notes)}
    assert there == {"CLAUDE.md", "stray"}
    home = lab.laptop.ask("back")[-1]
    assert home["cwd"] == str(lab.laptop.home) and (notes / "b").read_text() == "night\n"
    assert warning(home, "files_stay")["message"].endswith("laptop/stray.")

    id = lab.laptop.ask("new", "--agent", "claude", "--prompt", "RUN: echo task > b", cwd=notes)[-1]["id"]
    lab.wait_for_status(id, said="done")
    lab.laptop.handoff("back", id)
    assert (notes / "b").read_text() == "task\n"


def test_a_plain_folder_goes_on_standby_by_itself_only_once_the_user_has_sent_it(lab):
    lab.set_up("pi")
    notes = made(lab, "plain")
    lab.settings(f'[repos."{notes}"]\nstandby = 1\n')
    first, terminal = lab.live_session("pi", notes, "hello")
    log = lab.laptop.home / ".local/state/handoff/auto-standby.log"
    until(lambda: log.exists() and "only after you have sent it once" in log.read_text())
    assert lab.laptop.ask("status") == []
    (status,) = {row["id"]: row for row in lab.laptop.ask("start", "--all")}.values()
    assert status["safe_to_close"]
    terminal.close()
    until(lambda: not lab.sessions()[first]["live"])
    lab.laptop.handoff("cancel", status["id"])

    lab.live_session("pi", notes, "hello again")
    standby = until(lambda: [row for row in lab.sessions().values() if (row["standby"] or {}).get("behind") == 0])[0]
    write(notes / "late", "")
    status = lab.start(standby["session"])
    assert status["id"] == standby["standby"]["id"] and every_byte(Path(status["cwd"])) == every_byte(notes)


def given_lib(lab, agent, repo):
    """Run a first turn that edits ../lib, with that folder given in the agent's own way. Return the session."""
    before = lab.sessions()
    *words, prompt = DRIVERS[agent].one_shot("RUN: echo evening >> ../lib/b")
    if agent.startswith("opencode"):
        rules = {"external_directory": {"~/code/lib/**": "allow", "~/code/unused/**": "allow"}}
        DRIVERS[agent].configure(lab.laptop, lab.model.url, LAPTOP_KEY, permission=rules)
    else:
        at = 2 if agent == "codex" else 1
        # The lab lies in /tmp, which Codex's sandbox would leave open.
        sandbox = ["-s", "workspace-write", "-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
        words[at:at] = ["--add-dir", "../lib", *(sandbox if agent == "codex" else [])]
    lab.laptop.run(*words, prompt, cwd=repo)
    (session,) = lab.sessions().keys() - before.keys()
    return session


@agents("claude", "codex", of=["claude", "codex", "copilot", "omp", "opencode", "opencode2"])
def test_an_added_folder_makes_two_round_trips(lab, agent):
    lab.set_up(agent)
    repo = made(lab, "added", "mkdir ../unused")
    lib = repo.with_name("lib")
    session = given_lib(lab, agent, repo)
    for number in "12":
        # opencode would ask before it touched a file in a folder that its rules do not allow.
        stray = "touch ../outside" if agent == "codex" else "true"
        status = night(lab, session, f"touch ../lib/b; echo night{number} >> ../lib/b; {stray}")
        assert sources(lab, status) == ["top", "lib"]
        there = status["worktrees"][1]["path"]
        # Without the note of the move, which names it too.
        told = json.dumps(lab.asked_there()[-1].body).replace(f"is now {there}", "")
        assert agent.startswith("opencode") or there in told
        assert not Path(there, "../outside").exists()
        shell(lab.laptop, lib, f"sed -i {number}s/.*/train/ a")
        session = lab.laptop.ask("back")[-1]["session"]
    assert (lib / "b").read_text().split() == ["b", "evening", "night1", "night2"]
    assert sorted(os.listdir(lib)) == ["a", "b", "d"] and (lib / "a").read_text().count("train") == 2


def test_claude_keeps_the_folders_of_its_command_and_its_settings_and_loads_no_more_of_them(lab):
    lab.set_up("claude")
    repo, typed, from_settings = lab.repo(), lab.repo("code/typed"), lab.laptop.home / "code/set"
    write(typed / "CLAUDE.md", "Instructions of another project.\n")
    write(from_settings / ".claude/skills/foreign/SKILL.md", "---\ndescription: A skill of another project\n---\nx\n")
    write(lab.laptop.home / ".claude/CLAUDE.md", "The user's own.\n")
    write(lab.laptop.home / ".cache/tool/file", "")
    folders = ["~/code/set", "~/.cache/tool"]
    settings = lab.laptop.home / ".claude/settings.json"
    write(settings, json.dumps(json.loads(settings.read_text()) | {"permissions": {"additionalDirectories": folders}}))
    session, terminal = lab.live_session(
        "claude", repo, "hello", [*DRIVERS["claude"].interactive()[:-1], "acceptEdits"]
    )
    lab.wait_for_activity(session, "idle")
    terminal.type("/add-dir ../typed")
    terminal.wait_for("Yes, for this session")
    # A dialog that has just opened may drop a key.
    until(lambda: "as a working directory" in terminal.screen() or terminal.press("Enter"), explain=terminal.screen)
    until(lambda: "repo:typed" in lab.laptop.handoff("start", session, "--dry-run").stdout)

    # In this mode it would ask before it wrote to a folder that it was not given.
    status = night(lab, session, "touch ../typed/n ../set/n")
    assert sorted(sources(lab, status)) == ["app", "set", "typed"]
    assert "folder:~/.cache/tool" in warning(status, "items_stay")["message"]
    told = json.dumps(lab.asked_there()[-1].body)
    assert "The user's own." in told and "of another project" not in told
    lab.laptop.handoff("back")
    assert (typed / "n").exists() and (from_settings / "n").exists()


def test_jj_is_named_if_it_is_missing_and_else_works_there(lab):
    lab.set_up("pi")
    lab.laptop.provide("jj", JJ)
    for machine in (lab.laptop, lab.workstation):
        write(machine.home / ".config/jj/config.toml", '[user]\nname = "Lab"\nemail = "lab@example.invalid"\n')
    repo = made(lab, "jj")
    session = lab.closed_session("pi", repo)
    status = night(lab, session, "echo 1 > n")
    assert "top" in warning(status, "jj_missing")["message"] and not Path(status["cwd"], ".jj").exists()
    write(repo / "train", "")
    lab.laptop.handoff("back")

    lab.workstation.provide("jj", JJ)
    status = night(lab, session, "jj commit -m night; jj new -m side main; echo s > s; jj new 'subject(night)'")
    assert status["warnings"] == []
    write(repo / "later", "")
    assert lab.laptop.ask("back")[-1]["cwd"] == str(repo)
    shown = lab.laptop.run("jj", "log", "--no-graph", "-r", "~root()", "-T", "description", cwd=repo).stdout
    assert sorted(shown.split()) == ["night", "one", "side"]
    assert lab.laptop.run("jj", "diff", "--name-only", cwd=repo).stdout == "later\n"
    assert "only there" not in gc(lab) and not Path(status["cwd"]).exists()
