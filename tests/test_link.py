"""The link and the endpoint, through an `ssh` that only runs its command under another home."""

import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from handoff.core import messages
from handoff.core.errors import Failure, LinkLost
from handoff.core.phases import Stage
from handoff.link import client, hostkey, ssh, wire
from handoff.link.client import Link
from handoff.store.workstations import Workstation
from handoff.system import build, libraries
from integration.lab.support import write

WORKSTATION = Workstation("ws", "ws.example.invalid")


@pytest.fixture
def ssh_runs(home, monkeypatch):
    (home / "bin").mkdir()
    (home / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", f"{home}/bin:/usr/bin:/bin")
    return lambda script: write(home / "bin/ssh", f"#!/bin/sh\n{script}\n", 0o755)


@pytest.fixture
def far(home, ssh_runs):
    (home / "far").mkdir()
    ssh_runs(f'for last; do :; done; echo noise; exec env -i HOME={home}/far PATH="$PATH" SHELL=/bin/sh sh -c "$last"')
    return home / "far"


@pytest.mark.parametrize("size", [0, 255, 256, 200_000])
@pytest.mark.parametrize("make", [bytes, random.Random(0).randbytes])
def test_a_frame_arrives_whole_or_not_at_all(make, size):
    header, body = {"name": "é\udcff" * (size // 100)}, make(size)
    frame = wire.encode(header, body)
    assert wire.receive(io.BytesIO(frame)) == (header, body)
    with pytest.raises(EOFError):
        wire.receive(io.BytesIO(frame[:-1]))


def test_libraries_travel_once_and_are_all_that_the_workstation_needs(far):
    with Link(WORKSTATION) as link:
        assert link.call(messages.ListHosted([], [])) == []
    data = far / ".local/share/handoff"
    shipped = {path.name: path.stat().st_ino for path in (data / "libraries").iterdir()}
    assert shipped.keys() == libraries.travelling().keys()

    (data / "builds" / build.identity()).rename(data / "builds/older")
    with Link(WORKSTATION) as link:
        link.call(messages.ListHosted([], []))
    assert {path.name: path.stat().st_ino for path in (data / "libraries").iterdir()} == shipped

    laptop_only = "link.hostkey"
    names = [name[:-3].replace("/", ".") for name in build.files() if name.endswith(".py")]
    folders = [str(folder) for folder in (data / "builds" / build.identity(), *(data / "libraries").iterdir())]
    load = f"import sys; sys.path += {folders}; import {', '.join(n for n in names if not n.endswith(laptop_only))}"
    subprocess.run([sys.executable, "-I", "-S", "-c", load], check=True)
    shown = subprocess.run([far / ".local/bin/handoff", "status"], env={"HOME": str(far)}, capture_output=True)
    assert b"No handoffs" in shown.stdout


def test_a_compiled_library_does_not_travel():

    assert all(libraries.files(folder) for folder in libraries.travelling().values())
    with pytest.raises(Failure, match="is compiled"):
        libraries.files(Path(psutil.__file__).parent)


def test_a_refusal_crosses_the_link_and_a_tombstone_outlives_it(far):
    with Link(WORKSTATION) as link:
        refused, revoked = link.send(messages.Revoke("../x", "")), link.send(messages.Revoke("late", ""))
        with pytest.raises(Failure, match="is not a handoff's id"):
            refused.result()
        assert revoked.result() is None
    with Link(WORKSTATION) as link:
        assert link.call(messages.Observe(["late"]))["late"].stage is Stage.CLOSED
        with pytest.raises(Failure, match="as closed"):
            link.call(messages.Launch("late", 1, "go", "", {}, None))


@pytest.mark.parametrize(("then", "said"), [("read request", "was cut"), ("exec sleep 60", "stalled")])
def test_a_request_in_flight_fails_with_its_link(ssh_runs, monkeypatch, then, said):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.5 if said == "stalled" else 60)
    ssh_runs(f"read stub; echo handoff:ready; {then}")
    with Link(WORKSTATION) as link, pytest.raises(LinkLost, match=said):
        link.send(messages.ListHosted([], []), b"\n").result()


@pytest.mark.parametrize(
    ("complaint", "code"),
    [
        ("me@ws: Permission denied (publickey).", "login_failed"),
        (f"Host key for {ssh.PIN_NAME} has changed.\nHost key verification failed.", "host_key_changed"),
        ("No ED25519 host key is known for jump.\nHost key verification failed.", "login_failed"),
        ("fish: Unknown command: python3", "python_missing"),
        ("ssh: connect to host ws port 22: Connection refused", "unreachable"),
    ],
)
def test_a_login_that_fails_says_why(ssh_runs, complaint, code):
    ssh_runs(f"printf %b {json.dumps(complaint)} >&2; exit 255")
    with Link(WORKSTATION) as link, pytest.raises(Failure) as raised:
        link.connected()
    assert raised.value.notice.code == code


def test_fetching_a_host_key_has_a_time_limit(ssh_runs, monkeypatch):
    monkeypatch.setattr(hostkey, "FETCH_SECONDS", 0.2)
    ssh_runs("exec sleep 600")
    with pytest.raises(Failure, match="no answer in time"):
        hostkey.fetch(WORKSTATION)
