"""Passing files to a session that is away, reading its work, and finding the way home to a checkout that has moved."""

import os
from pathlib import Path

from integration.lab.marks import one_agent
from integration.lab.support import until, write
from tests.repos import every_byte

LINES = "".join(f"line {number}\n" for number in range(20))


def away(lab, agent, prompt):
    lab.set_up(agent)
    repo = lab.repo(files={"a.txt": LINES, "b.txt": LINES, "src/c.txt": LINES, ".gitignore": ".env\n"})
    status = lab.start(lab.closed_session(agent, repo), "--prompt", f"RUN: {prompt}")
    lab.wait_for_status(status["id"], activity="idle", said="done")
    return repo, status, Path(status["cwd"])


def has_done(lab, id, prompt):
    until(lambda: prompt in lab.asked_there()[-1].text)
    lab.wait_for_status(id, activity="idle")


def refusal(lab, repo, *words):
    return lab.laptop.ask(*words, cwd=repo, check=False)[-1]["error"]["code"]


def test_a_file_is_sent_to_its_place_or_the_inbox_and_becomes_the_base(lab):
    repo, status, there = away(lab, "pi", "echo night >> b.txt")
    laptop, id = lab.laptop, status["id"]
    write(repo / "a.txt", LINES.replace("line 3", "sent"))
    write(repo / "b.txt", "first\n" + LINES)
    write(repo / "new dir/it's.sh", "#!/bin/sh\n", 0o755)
    (laptop.home / "mock.png").write_bytes(os.urandom(300_000))
    write(repo / ".env", "KEY=1\n")
    write(repo / ".claude/settings.json", "{}")
    (repo / "alias").symlink_to(".git/config")

    (warning,) = lab.start(status["session"], cwd=repo)["warnings"]
    assert warning["code"] == "edits_stay" and "--file a.txt --file b.txt" in warning["hint"]
    assert ".claude" in warning["message"] and ".claude" not in warning["hint"]
    refused = [refusal(lab, repo, "send", "x", "--file", "a.txt", "--file", name) for name in (".env", "alias", "src")]
    assert refused == ["secret_unconfirmed", "bad_file", "bad_file"]
    assert refusal(lab, repo, "send", "x", "--file", ".claude/settings.json") == "bad_file"
    assert (there / "a.txt").read_text() == LINES
    assert "--file a.txt`" in laptop.handoff("send", "See a.txt and src/c.txt.", cwd=repo).stderr

    names = ["a.txt", "b.txt", "new dir/it's.sh", "~/mock.png"]
    (sent,) = laptop.ask("send", "look", *(f"--file={name}" for name in names), cwd=repo)
    has_done(lab, id, "has sent these files")
    assert [file["inbox"] for file in sent["files"]] == [False, True, False, True]
    for file in sent["files"]:
        assert (there / file["path"]).read_bytes() == Path(file["source"]).read_bytes()
        assert file["path"] in lab.asked_there()[-1].prompts[-1]
    assert (there / "b.txt").read_text() == LINES + "night\n" and os.access(there / "new dir/it's.sh", os.X_OK)
    assert "inbox" not in lab.workstation.git(there, "status", "--porcelain")
    assert "a.txt" not in laptop.handoff("diff").stdout

    terminal = laptop.terminal(["bash", "-c", "handoff send 'Use the key in .env, please'; sleep 600"], repo, (80, 24))
    terminal.wait_for("often holds a secret")
    terminal.keys("y", "Enter")
    terminal.wait_for(".env is in its place")
    has_done(lab, id, "- .env")

    # Against the first version, these two edits would overlap.
    write(there / "a.txt", LINES.replace("line 3", "sent, and then improved"))
    write(repo / "a.txt", LINES.replace("line 3", "sent") + "last\n")
    home = laptop.ask("back")[-1]
    assert home["cwd"] == str(repo) and "inbox" not in str(home["warnings"])
    assert (repo / "a.txt").read_text() == LINES.replace("line 3", "sent, and then improved") + "last\n"
    assert (repo / "b.txt").read_text() == f"first\n{LINES}night\n" and not list(repo.glob(".handoff*"))


def test_the_work_so_far_is_fetched_and_comes_home_to_a_checkout_that_has_moved(lab):
    repo, status, there = away(lab, "pi", "echo one >> a.txt && git commit -qam One && echo two >> src/c.txt")
    laptop, id = lab.laptop, status["id"]
    assert "+two" in (patch := laptop.handoff("diff", "--", "c.txt", cwd=repo / "src").stdout) and "+one" not in patch
    assert "+one" in (patch := laptop.handoff("diff", id, "--", "a.*").stdout) and "+two" not in patch

    def own_files():
        return {name: content for name, content in every_byte(repo).items() if ".git/" not in str(name)}

    before = own_files(), laptop.git(repo, "status", "--porcelain", "--branch"), laptop.git(repo, "log", "--branches")
    (fetched,) = laptop.ask("fetch")
    folder = Path(fetched["folder"])
    assert (folder / "src/c.txt").read_text() == LINES + "two\n"
    assert laptop.git(repo, "diff", "--name-only", "HEAD", fetched["ref"]).split() == ["a.txt", "src/c.txt"]
    assert laptop.git(repo, "log", "-1", "--format=%s", f"{fetched['ref']}^") == "One"

    (there / "b.txt").unlink()
    inode = folder.stat().st_ino
    assert laptop.ask("fetch") == [fetched] and not (folder / "b.txt").exists() and folder.stat().st_ino == inode
    write(folder / "note", "mine\n")
    lab.sshd.stop()
    assert laptop.handoff("fetch", check=False).returncode and (folder / "note").exists()
    lab.sshd.start()
    assert "You had changed" in laptop.handoff("fetch").stdout
    assert [path.read_text() for path in folder.parent.parent.glob("*/app/note")] == ["mine\n"]
    assert before == (
        own_files(),
        laptop.git(repo, "status", "--porcelain", "--branch"),
        laptop.git(repo, "log", "--branches"),
    )
    assert lab.status(id)["safe_to_close"]

    laptop.run("git", "clone", "-q", repo, laptop.home / "code/another")
    (laptop.home / "work").mkdir()
    moved = repo.rename(laptop.home / "work/renamed")
    assert "+two" in laptop.handoff("diff", "--", "c.txt", cwd=moved / "src").stdout
    assert laptop.ask("back")[-1]["cwd"] == str(moved)
    assert (moved / "src/c.txt").read_text() == LINES + "two\n" and not repo.exists()
    # The worker clears up after the verdict.
    until(lambda: not folder.exists())
    assert lab.sessions()[status["session"]]["cwd"] == str(moved)


def test_work_whose_checkout_is_gone_stays_unmerged_until_the_user_says_where_that_is(lab):
    repo, status, _ = away(lab, "pi", "echo night >> a.txt")
    laptop, id = lab.laptop, status["id"]
    elsewhere = laptop.home / "other-disk"
    laptop.run("sh", "-c", 'cp -a "$0" "$1" && rm -rf "$0"', repo, elsewhere)
    said = laptop.handoff("back").stdout
    assert f"handoff back {id} --into" in said and "cp -R" not in said
    assert said.index("On ws: 0 commits, 1 file") < said.index("untouched")
    assert "unmerged" in laptop.handoff("status").stdout

    terminal = laptop.terminal(["bash", "-c", f"handoff back {id}; sleep 600"], size=(80, 24))
    terminal.wait_for("1 ~/other-disk")
    terminal.keys("1", "Enter")
    terminal.wait_for("in your checkout again")
    assert (elsewhere / "a.txt").read_text() == LINES + "night\n"
    assert "unmerged" not in laptop.handoff("status").stdout


@one_agent("claude", "codex", "copilot", "pi", "opencode2")
def test_the_log_marks_a_command_that_failed(lab, agent):
    _, status, _ = away(lab, agent, "seq 30; echo oo$((6*7))ps; exit 3")
    lab.laptop.handoff("send", "RUN: echo Exit code: 1")
    until(lambda: [row["kind"] for row in lab.laptop.ask("log")].count("answer") == 2)
    failed, passed = (row for row in lab.laptop.ask("log") if row["kind"] == "tool")
    assert (failed["failed"], passed["failed"], passed["output"]) == (True, False, "")
    assert "oo42ps" in failed["output"] and "\n12\n" not in failed["output"] and "exit 3" in failed["text"]
    assert "✗ failed" in lab.laptop.handoff("log", status["id"]).stdout
