"""The link and the endpoint, through an `ssh` that only runs its command under another home."""

import io
import json
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from handoff.core import messages
from handoff.core.errors import Failure, LinkLost
from handoff.core.phases import Stage
from handoff.link import client, hostkey, ssh, wire
from handoff.shipment.folder import ShipmentFolder
from handoff.store.workstations import Workstation
from handoff.system import build, deadlines, libraries
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy
from integration.lab.support import write

WORKSTATION = Workstation("ws", "ws.example.invalid")
# This `ssh` shares no logins. integration/test_shared_login.py has the real one.
Link = partial(client.Link, alone=True)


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
def test_a_request_in_flight_fails_with_its_link(home, ssh_runs, monkeypatch, then, said):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.5 if said == "stalled" else 60)
    (home / "heartbeat").write_bytes(wire.encode({"n": 0}))
    ssh_runs(f"read stub; echo handoff:ready; cat {home}/heartbeat; {then}")
    with Link(WORKSTATION) as link, pytest.raises(LinkLost, match=said):
        link.send(messages.ListHosted([], []), b"\n").result()


def test_an_endpoint_that_is_slow_to_load_has_not_stalled(home, ssh_runs, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.3)
    (home / "frame").write_bytes(wire.encode({"n": 1, "reply": "patch"}))
    ssh_runs(f"read stub; echo handoff:ready; read request; sleep 1; cat {home}/frame; exec sleep 60")
    with Link(WORKSTATION) as link:
        assert link.send(messages.Diff("a"), b"\n").result() == "patch"


def test_a_reply_that_takes_longer_than_the_limit_on_silence_arrives_while_bytes_flow(home, ssh_runs, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 2)
    patch = random.Random(0).randbytes(20_000).hex()
    (home / "frame").write_bytes(frame := wire.encode({"n": 1, "reply": patch}))
    trickle = f"for n in $(seq 0 29); do dd if={home}/frame bs={len(frame) // 29} skip=$n count=1; sleep 0.1; done"
    ssh_runs(f"read stub; echo handoff:ready; read request; {trickle}; exec sleep 60")
    with Link(WORKSTATION) as link:
        assert link.send(messages.Diff("a"), b"\n").result() == patch


def test_a_deadline_cuts_a_login_that_hangs(ssh_runs):
    ssh_runs("exec sleep 600")
    with deadlines.in_force(deadlines.Deadline(), seconds=0.2), Link(WORKSTATION, 600) as link, pytest.raises(LinkLost):
        link.connected()


def test_one_copy_goes_either_way_and_on_from_where_it_stopped(home, far):
    here, back = ShipmentFolder(home / "here"), ShipmentFolder(home / "back")
    contents = {"1.blobs": random.Random(0).randbytes(40 * wire.CHUNK + 5), "1.0.pack": b"", "1.json": b"{}"}
    for name, content in contents.items():
        here.put(name, 0, content)
    back.put("1.blobs", 0, contents["1.blobs"][:1000])
    counts = []
    with Link(WORKSTATION) as link:
        copy(LocalFolder(here), RemoteFolder(link, "a", "out"), here.sizes(), lambda *_: None)
        copy(RemoteFolder(link, "a", "out"), LocalFolder(back), here.sizes(), lambda sent, _: counts.append(sent))
        with pytest.raises(Failure, match="no folder of shipments"):
            RemoteFolder(link, "a", "../b").sizes()
    assert {name: back.path(name).read_bytes() for name in back.sizes()} == contents
    assert counts[0] == 1000 and counts[-1] == sum(here.sizes().values())


@pytest.mark.parametrize(
    ("complaint", "code"),
    [
        ("me@ws: Permission denied (publickey).", "login_failed"),
        (f"Host key for {ssh.PIN_NAME} has changed.\nHost key verification failed.", "host_key_changed"),
        ("No ED25519 host key is known for jump.\nHost key verification failed.", "login_failed"),
        ("Unable to negotiate with ws port 22: no matching host key type found.", "login_failed"),
        ("ssh: connect to host ws port 22: Connection refused", "unreachable"),
    ],
)
def test_a_login_that_fails_says_why(ssh_runs, complaint, code):
    ssh_runs(f"printf %b {json.dumps(complaint)} >&2; exit 255")
    with Link(WORKSTATION) as link, pytest.raises(Failure) as raised:
        link.connected()
    assert raised.value.notice.code == code


def test_a_command_that_fails_after_the_login_is_not_taken_for_a_machine_out_of_reach(ssh_runs):
    ssh_runs("echo 'OSError: [Errno 28] No space left on device' >&2; exit 1")
    with Link(WORKSTATION) as link, pytest.raises(Failure, match=r"took the login.*No space left") as raised:
        link.connected()
    assert not isinstance(raised.value, LinkLost)


def test_what_ssh_remarks_is_in_no_error_and_is_not_what_the_server_says(home, ssh_runs):
    # As OpenSSH 10.5 prints them.
    remarks = (
        "** WARNING: connection is not using a post-quantum key exchange algorithm.\r\n"
        '** This session may be vulnerable to "store now, decrypt later" attacks.\r\n'
        "** The server may need to be upgraded. See https://openssh.com/pq.html\r\n"
        "Warning: Permanently added 'handoff-workstation' (ED25519) to the list of known hosts.\r\n"
    )
    write(home / "said", f"{remarks}** Sign in first **\n")
    ssh_runs(f"cat {home}/said >&2; until [ -e {home}/seen ]; do sleep 0.05; done; echo Closed >&2; exit 255")
    with Link(WORKSTATION) as link, pytest.raises(LinkLost, match=r"reached: \*\* Sign in first \*\* Closed\.$"):
        link.connected(lambda said: write(home / "seen", said))
    assert (home / "seen").read_text() == "** Sign in first **"


def test_fetching_a_host_key_has_a_time_limit(ssh_runs, monkeypatch):
    monkeypatch.setattr(hostkey, "FETCH_SECONDS", 0.2)
    ssh_runs("exec sleep 600")
    with pytest.raises(Failure, match="no answer in time"):
        hostkey.fetch(WORKSTATION)
