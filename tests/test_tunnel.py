"""The challenge of `enroll --tunnel`, through an `ssh` that only runs its command under another home."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from handoff.core.errors import Failure
from handoff.link import ssh, tunnel
from handoff.link.client import Link
from handoff.store import tunnel_secrets, workstations
from handoff.store.workstations import Workstation
from integration.lab.support import write

REAL_SSH = shutil.which("ssh")


@pytest.fixture
def behind_tunnel(home, monkeypatch):
    """Give a workstation whose logins run the script `far/serve`, which by default runs the command."""
    (home / "bin").mkdir()
    (home / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", f"{home}/bin:/usr/bin:/bin")
    script = f"""#!/bin/sh
        case " $* " in *" -G "*) echo hostname 127.0.0.1; exit; esac
        for last; do :; done; echo "$*" >> {home}/commands
        exec env -i HOME={home}/far PATH="$PATH" SHELL=/bin/sh sh {home}/far/serve "$last"
    """
    write(home / "bin/ssh", script, 0o755)
    write(home / "far/serve", 'printf noise; exec sh -c "$1"')
    return Workstation("ws", "ws", tunnel=tunnel_secrets.create())


def refusal(workstation):
    with Link(workstation) as link, pytest.raises(Failure) as raised:
        link.connected()
    return raised.value.notice.code


def test_only_the_machine_that_was_given_the_secret_is_sent_anything(home, behind_tunnel):
    assert refusal(behind_tunnel) == "challenge_failed"
    assert os.listdir(home / "far") == ["serve"]

    with Link(behind_tunnel, gives_secret=True) as link:
        link.connected()
    with Link(behind_tunnel) as link:
        link.connected()
    kept = home / "far" / tunnel.place(behind_tunnel)
    (own,) = (home / ".local/share/handoff/tunnel-secrets").iterdir()
    assert {path.stat().st_mode & 0o777 for path in (kept, own)} == {0o600}
    assert tunnel_secrets.read(behind_tunnel.tunnel) not in (home / "commands").read_text()

    for other in (json.dumps({"version": 1, "secret": "0" * 64}), "[]", ""):
        kept.write_text(other)
        assert refusal(behind_tunnel) == "challenge_failed"
    own.unlink()
    assert refusal(behind_tunnel) == "challenge_failed"


@pytest.mark.parametrize("says", ["handoff:ready", "handoff:missing builds/x", "handoff:answer ", "an earlier answer"])
def test_no_other_answer_gets_more_than_the_challenge(home, behind_tunnel, says):
    if says == "an earlier answer":
        line = tunnel.Challenge(behind_tunnel, gives_secret=True).line()
        run = [sys.executable, "-c", "exec(eval(input()))"]
        says = subprocess.run(run, input=line, env={"HOME": str(home / "far")}, capture_output=True).stdout.decode()
    write(home / "far/serve", f"head -1 > ~/first; echo '{says}'; exec cat > ~/rest")
    write(home / "far/rest", "")
    assert refusal(behind_tunnel) == "challenge_failed"
    assert tunnel_secrets.read(behind_tunnel.tunnel) not in (home / "far/first").read_text()
    assert (home / "far/rest").read_text() == ""


@pytest.mark.skipif(not REAL_SSH, reason="ssh is not installed")
@pytest.mark.parametrize(
    ("lines", "is_allowed"),
    [
        ("HostName localhost", True),
        ("HostName 127.0.0.2", True),
        ("HostName ::1", True),
        ("HostName ws.example.invalid\nProxyCommand false", True),
        ("HostName ws.example.invalid\nProxyCommand none", False),
        ("HostName ws.example.invalid\nProxyJump localhost", False),
        ("HostName 127.0.0.1.example.invalid", False),
    ],
)
def test_a_key_goes_unchecked_only_with_a_proxy_command_or_on_loopback(home, lines, is_allowed):
    write(home / ".ssh/config", f"Host ws\n{lines}\n", 0o600)
    workstation = Workstation("ws", "ws", tunnel=tunnel_secrets.create())
    if is_allowed:
        assert {"-oStrictHostKeyChecking=no", "-oConnectTimeout=90"} <= set(ssh.login(workstation))
    else:
        assert refusal(workstation) == "not_a_tunnel"


def test_a_workstation_of_version_1_still_opens_and_only_a_tunnel_needs_version_2(home):
    path = home / ".config/handoff/workstations/ws.json"
    write(path, '{"version": 1, "name": "ws", "host": "::1", "user": "me", "port": 22, "host_key": "k", "asks": false}')
    pinned = workstations.choose("ws")
    assert not pinned.tunnel and pinned.enroll_command == "handoff enroll 'me@[::1]:22' --name ws"
    for workstation, version in ((pinned, 1), (replace(pinned, tunnel="a"), 2)):
        workstations.save(workstation)
        assert (json.loads(path.read_text())["version"], workstations.choose("ws")) == (version, workstation)
