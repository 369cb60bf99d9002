"""The login that commands share, through a real sshd."""

import signal

from handoff.link import login_timer
from integration.lab.support import until, write


def be_patient(lab):
    """Have a slow answer never be taken for a dead login, however busy this machine is."""
    write(lab.laptop.home / ".cache/handoff/shared-ws", "60")


def logins_for(lab, *words):
    be_patient(lab)
    before = lab.sshd.count_logins()
    lab.laptop.handoff(*words)
    return lab.sshd.count_logins() - before


def test_commands_share_a_login_and_one_that_has_died_is_passed_over(lab):
    lab.set_up("pi")
    session = lab.closed_session("pi", lab.repo())
    assert logins_for(lab, "start", session) == 1
    assert [logins_for(lab, command) for command in ("status", "log", "diff")] == [0, 0, 0]

    # As after a sleep, the connection is there and nothing answers.
    frozen = lab.sshd.logins()
    for login in frozen:
        login.send_signal(signal.SIGSTOP)
    before = lab.sshd.count_logins()
    assert "ack" in lab.laptop.handoff("log").stdout
    assert lab.sshd.count_logins() == before + 1

    lab.sshd.start()
    until(lambda: not lab.laptop.processes("ControlMaster=yes"))
    assert [logins_for(lab, command) for command in ("log", "diff", "back")] == [1, 0, 0]
    lab.laptop.handoff("unenroll", "ws")
    until(lambda: not lab.laptop.processes("ControlMaster=yes") and not lab.laptop.processes("--as-timer"))


def test_a_shared_login_ends_when_it_is_idle_or_the_laptop_has_slept(lab):
    lab.laptop.handoff("enroll", "ws", "--yes")
    (socket,) = (path for path in (lab.laptop.home / ".local/state/handoff/ssh").iterdir() if path.is_socket())

    class Clock:
        def __init__(self, tick):
            self.now, self.tick = socket.stat().st_mtime, tick

        def time(self):
            return self.now

        def sleep(self, _):
            self.now += self.tick

    idle = Clock(1)
    assert login_timer.watch(socket, idle) == "stop"
    assert round(idle.now - socket.stat().st_mtime) in (login_timer.OPEN_SECONDS, login_timer.OPEN_SECONDS + 1)
    assert login_timer.watch(socket, Clock(60)) == "exit"
    lab.laptop.run("touch", "-d", "1 hour ago", socket)
    until(lambda: not lab.laptop.processes("ControlMaster=yes") and not lab.laptop.processes("--as-timer"))


def test_a_server_that_allows_one_session_for_a_login_still_serves(lab):
    lab.sshd.extra = "MaxSessions 1"
    lab.sshd.start()
    lab.set_up("pi")
    assert lab.start(lab.closed_session("pi", lab.repo()))["safe_to_close"]
    lab.laptop.terminal(["handoff", "open"]).wait_for("ack")
    assert "ack" in lab.laptop.handoff("log").stdout
