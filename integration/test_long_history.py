"""A long history: the tip goes first, the origin has the rest, and `gc` keeps that for the next evening."""

import shutil
from pathlib import Path

import pytest

from integration.lab.relay import Relay
from integration.lab.support import until
from tests.repos import assert_same


def test_old_commits_come_from_the_origin_with_the_lid_shut_and_are_kept_for_the_next_handoff(lab):
    lab.set_up("claude")
    repo, laptop, far = lab.repo(), lab.laptop, lab.workstation
    lab.long_history(repo, 4)
    # The origin answers only once the laptop is off.
    lab.origin(repo, before='case "$*" in *upload-pack*) until [ -e ~/open ]; do echo >&2; sleep 0.2; done;; esac')
    relay = Relay(lab.sshd.port, 0, 1e9)
    lab.ssh_config(lab.sshd.host_block(port=relay.port))
    session = lab.closed_session("claude", repo)

    said = laptop.handoff("start", session, "--prompt", "RUN: git commit -q --allow-empty -m Night").stdout
    assert "Safe to close." in said and "Older commits are still crossing." in said
    laptop.power_off()
    (there,) = far.home.glob(".local/share/handoff/work/*/app")
    assert (there / ".git/shallow").exists()
    (far.home / "open").touch()
    until(lambda: far.git(there, "tag") == "old" and not (there / ".git/shallow").exists())

    id = there.parent.name
    lab.wait_for_status(id, older_commits=None, said="done")
    assert "from the origin" in laptop.handoff("log", id).stdout
    session = laptop.ask("back")[-1]["session"]
    until(lambda: not laptop.processes("--as-worker"))
    assert str(there) in (far.home / ".claude.json").read_text() and laptop.git(repo, "for-each-ref", "refs/handoff")
    assert "pushed commits of origin" in laptop.handoff("gc").stdout and not there.exists()
    assert str(there) not in (far.home / ".claude.json").read_text()
    assert not laptop.git(repo, "for-each-ref", "refs/handoff")

    status = lab.start(session)
    assert status["older_commits"] is None and relay.bytes < 1e6
    shutil.rmtree(far.home / ".cache/handoff/stores-1")
    assert_same(repo, Path(status["cwd"]))
    far.git(Path(status["cwd"]), "fsck")
    laptop.handoff("back")
    until(lambda: not laptop.processes("--as-worker"))
    laptop.handoff("gc")
    assert list(far.home.rglob("*.pack"))
    laptop.handoff("unenroll", "ws", "--purge")
    assert not list(far.home.rglob("*.pack"))


@pytest.mark.whole
def test_start_does_not_wait_for_the_old_commits_that_a_standby_is_sending(lab):
    lab.set_up("claude")
    repo = lab.repo()
    lab.long_history(repo, 20)
    # This origin refuses the workstation.
    lab.origin(repo, before="exit 255")
    relay = Relay(lab.sshd.port, 0.01, 4e6)
    lab.ssh_config(lab.sshd.host_block(port=relay.port))
    session = lab.closed_session("claude", repo)
    preparing = lab.laptop.spawn(lab.laptop.handoff_program, "prepare", session)
    until(lambda: relay.bytes > 500_000)
    status = lab.start(session)
    assert status["safe_to_close"] and status["older_commits"] and relay.bytes < 12e6
    preparing.communicate()
    lab.wait_for_status(status["id"], older_commits=None)
    assert_same(repo, Path(status["cwd"]))
