"""Real workers and a real link, where a file must be erased, records are gone, or `back` is cut into."""

import shutil

import pytest

from integration.lab.support import until, write

pytestmark = pytest.mark.whole


@pytest.fixture
def repo(lab):
    lab.set_up("pi")
    return lab.repo()


def test_a_file_that_is_ignored_during_a_standby_is_erased_on_the_workstation(lab, repo):
    def files_with_secret():
        return lab.workstation.run("grep", "-rl", "made-up-secret-4711", ".local", check=False).stdout.split()

    session = lab.closed_session("pi", repo)
    write(repo / ".env", "made-up-secret-4711\n")
    standby = lab.laptop.ask("prepare", session)[-1]
    assert files_with_secret()
    write(repo / ".gitignore", ".env\n")
    assert lab.start(session)["id"] == standby["id"]
    assert files_with_secret() == []


def test_back_fetches_the_work_with_no_git_folder_there_and_no_shipments_here(lab, repo):
    write(repo / "evening.txt", "evening\n")
    id = lab.start(lab.closed_session("pi", repo), "--prompt", "RUN: echo night > night.txt; rm -rf .git")["id"]
    lab.wait_for_status(id, said="done")
    shutil.rmtree(lab.laptop.home / ".local/state/handoff/handoffs" / id)
    home = lab.laptop.ask("back", id)[-1]
    assert (home["cwd"], home["files_changed"]) == (str(repo), 1)
    assert lab.laptop.git(repo, "status", "-s") == "?? evening.txt\n?? night.txt"


def test_a_forced_cancel_lets_back_finish_and_sign_its_merge(lab, repo):
    """The user's signing program holds `back` up while it has git's lock."""
    laptop, night = lab.laptop, "RUN: echo night > night.txt; git add -A; git commit -qm night"
    id = lab.start(lab.closed_session("pi", repo), "--prompt", night)["id"]
    lab.wait_for_status(id, said="done")
    laptop.git(repo, "commit", "-q", "--allow-empty", "-m", "train")
    laptop.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "key")
    laptop.script("slow-signer", 'touch ~/signing; sleep 3; exec ssh-keygen "$@"')
    settings = {"gpg.format": "ssh", "gpg.ssh.program": "slow-signer", "commit.gpgSign": "true"}
    for key, value in (settings | {"user.signingKey": str(laptop.home / "key")}).items():
        laptop.git(repo, "config", key, value)
    with laptop.spawn(laptop.handoff_program, "back", id):
        until((laptop.home / "signing").exists)
        assert laptop.ask("cancel", id, "--force")[-1]["state"] == "returned"
    assert not (repo / ".git/index.lock").exists() and laptop.git(repo, "status", "-s") == ""
    assert (repo / "night.txt").exists() and "\ngpgsig " in laptop.git(repo, "cat-file", "commit", "HEAD")
