"""A workstation behind a tunnel, one that is off, and one whose programs are too old."""

import shutil
import subprocess
import sys
import urllib.request

from handoff.system import files
from integration.lab.machine import Machine
from integration.lab.sshd import Sshd, keygen
from integration.lab.support import free_port, listening, program, until, write


def behind_tunnel(lab, more=""):
    """Reach the workstation only through a ProxyCommand, with a new host key for every connection."""
    lab.sshd.stop()
    lab.laptop.script("tunnel", lab.sshd.tunnel_script())
    lab.ssh_config(f"Host ws\n  HostName ws.example.invalid\n  ProxyCommand tunnel\n{more}{lab.sshd.host_block()}")


def another_machine(lab):
    """Return a machine that takes the same key for a login, and its server."""
    other = Machine(lab.root / "other")
    sshd = Sshd(lab.root / "other-ssh", other)
    shutil.copy(lab.sshd.client_key.with_suffix(".pub"), sshd.folder)
    sshd.start()
    sshd.stop()
    return other, sshd


def in_terminal(lab, command):
    return lab.laptop.terminal(["bash", "-c", f"{command}; echo ended; sleep 600"])


def test_a_whole_trip_through_a_tunnel_and_nothing_for_another_machine_behind_it(lab):
    behind_tunnel(lab, "  SetEnv TERM=screen-256color GIVEN=of-the-laptop\n")
    lab.sshd.extra = 'ForceCommand env >> ~/logins; exec $SHELL -c "$SSH_ORIGINAL_COMMAND"'
    lab.sshd.start()
    lab.sshd.stop()
    lab.provide("claude")
    lab.laptop.handoff("install")
    assert "add --tunnel" in lab.laptop.handoff("enroll", "ws", "--yes", check=False).stderr
    assert "must be one that you trust" in lab.laptop.handoff("enroll", "ws", "--tunnel").stdout
    repo = lab.repo(files={".gitignore": "*.log\n"})
    id = (status := lab.start(lab.closed_session("claude", repo)))["id"]
    assert status["safe_to_close"]
    write(lab.root / status["cwd"] / "night.log", "left over")

    in_terminal(lab, "TERM=xterm-unheard-of handoff open").wait_for("ack")
    logins = (lab.workstation.home / "logins").read_text()
    assert "TERM=screen-256color" in logins and "of-the-laptop" not in logins
    there, here = free_port(), free_port()
    lab.workstation.spawn(sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(there), cwd=status["cwd"])
    in_terminal(lab, f"handoff forward {here}:{there}").wait_for("Ctrl-C ends it")
    until(lambda: listening(there))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"http://127.0.0.1:{here}/night.log").read() == b"left over"

    other, other_sshd = another_machine(lab)
    before = set(other.home.rglob("*"))
    lab.laptop.script("tunnel", other_sshd.tunnel_script())
    lab.log_out()
    assert "lacks the secret of ws" in lab.laptop.handoff("status").stdout
    for words in (["open"], ["forward", f"{free_port()}:{there}"], ["back"]):
        refused = lab.laptop.handoff(*words, check=False)
        assert refused.returncode == 1 and "lacks the secret of ws" in refused.stdout + refused.stderr
    assert "not known to be" in lab.laptop.handoff("enroll", "ws", "--tunnel", "--yes", check=False).stderr
    # With no shared login, `open` makes two connections. The tunnel leads elsewhere only for the second.
    first_only = f"if mkdir {lab.root}/first 2>/dev/null; then\n{lab.sshd.tunnel_script()}\nfi\n"
    lab.laptop.script("tunnel", first_only + other_sshd.tunnel_script())
    lab.log_out()
    (sharing,) = (lab.laptop.home / ".local/state/handoff/ssh").glob("*.lock")
    with files.locked(sharing):
        in_terminal(lab, "handoff open").wait_for("lacks the secret of ws")
    assert set(other.home.rglob("*")) == before

    lab.laptop.script("tunnel", lab.sshd.tunnel_script())
    config = (lab.laptop.home / ".ssh/config").read_text()
    lab.ssh_config(config.replace("ProxyCommand tunnel", ""))
    assert [warning["code"] for warning in lab.status(id)["warnings"]][-1] == "not_a_tunnel"
    lab.ssh_config(config)
    assert lab.laptop.ask("back")[-1]["state"] == "returned"
    fetched = lab.laptop.ask("back", id, "--leftovers")[0]["leftovers"]
    assert [path.read_text() for path in (lab.root / fetched).rglob("night.log")] == ["left over"]

    (kept,) = (lab.workstation.home / ".local/share/handoff/enrolled-by").iterdir()
    (own,) = (lab.laptop.home / ".local/share/handoff/tunnel-secrets").iterdir()
    secret = own.read_text().split('"')[-2]
    holders = subprocess.run(["grep", "-rlaF", "-D", "skip", secret, lab.root], capture_output=True, text=True)
    assert set(holders.stdout.split()) == {str(kept), str(own)}
    lab.laptop.handoff("unenroll", "ws", "--purge")
    assert not kept.exists() and not own.exists()


def test_a_shared_login_through_a_tunnel_is_challenged_too(lab):
    keygen(lab.sshd.client_key, "open sesame")
    behind_tunnel(lab)
    terminal = in_terminal(lab, "handoff enroll ws --tunnel")
    for asked in (1, 2):
        until(lambda asked=asked: terminal.words().count("Enter passphrase") == asked, explain=terminal.screen)
        terminal.keys("open sesame", "Enter")
    terminal.wait_for("It asks before a login")
    lab.laptop.handoff("gc")
    shutil.rmtree(lab.workstation.home / ".local/share/handoff/enrolled-by")
    assert "lacks the secret of ws" in lab.laptop.handoff("gc", check=False).stdout
    until(lambda: not any(path.is_socket() for path in (lab.laptop.home / ".local/state/handoff/ssh").iterdir()))


def test_only_a_command_of_the_user_wakes_the_workstation(lab):
    up, runs = lab.root / "up", lab.root / "runs"
    lab.ssh_config(f"{lab.sshd.host_block()}  ProxyCommand tunnel\n")
    serve = f"exec {program('sshd')} -i -f {lab.sshd.folder}/sshd_config -E {lab.sshd.folder}/sshd.log"
    lab.laptop.script("tunnel", f"echo >> {lab.root}/dials; [ -e {up} ] || exit 1\n{serve}")
    settings = f'wake = "echo >> {runs}; touch {up}"\n'
    lab.settings(settings)

    def turn_off():
        up.unlink()
        runs.write_text("")
        for endpoint in lab.workstation.processes("exec(eval("):
            endpoint.kill()
        lab.log_out()

    def dials():
        return len((lab.root / "dials").read_text())

    lab.set_up("claude")
    session = lab.closed_session("claude", lab.repo())
    turn_off()
    assert "waking ws" in lab.laptop.handoff("prepare", session).stdout
    turn_off()
    before = dials()
    until(lambda: dials() > before + 3)
    lab.laptop.handoff("status")
    assert not runs.read_text()

    id = lab.start(session)["id"]
    assert runs.read_text() == "\n"
    turn_off()
    assert lab.status(id)["stale"] and not runs.read_text()
    assert "Waking ws" in lab.laptop.handoff("log").stderr

    turn_off()
    lab.settings('wake = "echo no such machine; exit 3"\n')
    for command in ("back", "cancel"):
        assert (
            "exit code 3. The command said: no such machine"
            in lab.laptop.ask(command, id, check=False)[-1]["error"]["message"]
        )
    lab.settings(settings)
    assert lab.laptop.ask("cancel", id)[-1]["state"] == "cancelled" and runs.read_text() == "\n"


def test_an_old_git_is_refused_before_the_fence_and_status_names_a_changed_key(lab):
    lab.workstation.script("git", f'[ "$1" != --version ] || exec echo git version 2.30.2; exec {program("git")} "$@"')
    lab.provide("claude")
    lab.laptop.handoff("install")
    assert "needs git 2.32 or later, and ws has 2.30.2" in lab.laptop.handoff("enroll", "ws", "--yes").stdout
    session = lab.closed_session("claude", lab.repo())
    states = lab.laptop.ask("start", session, check=False)
    assert states[-1]["error"]["code"] == "git_missing" and "fencing" not in lab.worker_log(states[-1]["id"])

    lab.workstation.provide("git", program("git"))
    id = lab.start(session)["id"]
    keygen(lab.sshd.host_key)
    lab.sshd.start()
    for words in (["status"], ["status", id]):
        shown = lab.laptop.handoff(*words).stdout
        assert "host key of ws is not the one" in shown and "cannot be reached" not in shown
