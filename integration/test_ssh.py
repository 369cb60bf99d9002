"""If `ssh ws` works, handoff works, and nothing crosses that should not."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from integration.lab.sshd import keygen
from integration.lab.support import CHECKOUT, program, until, write

SET_UPS = {
    "Include": ("Include {home}/.ssh/*.conf", "{block}"),
    "Match exec": ('Match originalhost ws exec "test %n = ws"\n{lines}', ""),
    "ProxyJump": ("{jump}\n{block}  ProxyJump jump", ""),
    "ProxyCommand": ("{block}  ProxyCommand $(echo ssh) -F $HOME/.ssh/more.conf -W %h:%p jump 2>/dev/null", "{jump}"),
    "a missing identity file": ("Host ws\n  IdentityFile /no/such/key\n{block}", ""),
    "options of macOS and of a terminal": (
        "IgnoreUnknown UseKeychain\nUseKeychain yes\nRequestTTY force\nRemoteCommand top\n{block}",
        "",
    ),
}


def reaches(lab, *address):
    lab.laptop.handoff("enroll", *(address or ["ws"]), "--yes")
    assert [check for check in lab.laptop.ask("doctor") if not check["ok"]] == []


@pytest.mark.parametrize("name", SET_UPS)
def test_a_config_that_ssh_accepts(lab, name):
    block = lab.sshd.host_block()
    jump = lab.sshd.host_block("jump") + "  StrictHostKeyChecking accept-new\n"
    words = {"home": lab.laptop.home, "block": block, "lines": block.partition("\n")[2], "jump": jump}
    lab.ssh_config(SET_UPS[name][0].format(**words))
    write(lab.laptop.home / ".ssh/more.conf", SET_UPS[name][1].format(**words), 0o600)
    reaches(lab)


@pytest.mark.parametrize("how", ["SSH_AUTH_SOCK", "IdentityAgent"])
def test_an_encrypted_key_that_an_agent_holds(lab, how):
    keygen(lab.sshd.client_key, "open sesame")
    assert "ssh-add" in lab.laptop.handoff("enroll", "ws", "--yes", check=False).stderr
    sock = lab.root / "agent"
    lab.laptop.spawn(program("ssh-agent"), "-D", "-a", sock)
    until(sock.exists)
    lab.laptop.script("askpass", "echo open sesame")
    asking = {"SSH_ASKPASS": str(lab.laptop.bin / "askpass"), "SSH_ASKPASS_REQUIRE": "force"}
    lab.laptop.run(program("ssh-add"), lab.sshd.client_key, SSH_AUTH_SOCK=str(sock), **asking)
    if how == "IdentityAgent":
        lab.ssh_config(f"{lab.sshd.host_block()}  IdentityAgent {sock}\n")
    else:
        lab.laptop.export(SSH_AUTH_SOCK=str(sock))
    reaches(lab)


def test_hashed_known_hosts_vouch_for_a_key_or_against_it(lab):
    assert "not confirmed" in lab.laptop.handoff("enroll", "ws", check=False).stderr
    options = ("-oStrictHostKeyChecking=accept-new", "-oHashKnownHosts=yes")
    lab.laptop.run("ssh", "-F", lab.laptop.home / ".ssh/config", *options, "ws", "true")
    fingerprint = lab.laptop.run(program("ssh-keygen"), "-lf", lab.sshd.host_key).stdout.split()[1]
    assert fingerprint in lab.laptop.handoff("enroll", "ws").stdout
    keygen(lab.sshd.host_key)
    lab.sshd.start()
    assert "not the one in your known_hosts" in lab.laptop.handoff("enroll", "ws", "--yes", check=False).stderr


def test_a_revoked_key_is_never_pinned_and_an_authority_vouches_only_for_its_own(lab):
    known_hosts, authority = lab.sshd.folder / "known_hosts", keygen(lab.root / "authority")
    host, signer = (path.with_suffix(".pub").read_text() for path in (lab.sshd.host_key, authority))

    def refusal(lines, *words):
        write(known_hosts, lines)
        return lab.laptop.handoff("enroll", "ws", *words, check=False).stderr

    def certify(name):
        lab.laptop.run(program("ssh-keygen"), "-s", authority, "-I", "ws", "-h", "-n", name, lab.sshd.host_key)
        lab.sshd.extra = f"HostCertificate {lab.sshd.host_key}-cert.pub"
        lab.sshd.start()

    assert "@revoked" in refusal(f"@revoked * {host.strip()} é\n", "--yes")
    assert "not confirmed" in refusal(f"@cert-authority * {signer}")
    certify("another.example.invalid")
    assert "not confirmed" in refusal(f"@cert-authority * {signer}")
    certify("127.0.0.1")
    assert "@revoked" in refusal(f"@cert-authority * {signer}@revoked * {signer}", "--yes")
    assert refusal(f"not a key\n@cert-authority * {signer}") == ""


def test_a_second_factor_is_asked_for_in_a_terminal_and_serves_the_whole_handoff(lab):
    second = keygen(lab.root / "second", "open sesame")
    with open(lab.sshd.client_key.with_suffix(".pub"), "a") as authorized:
        authorized.write(second.with_suffix(".pub").read_text())
    lab.sshd.extra = "AuthenticationMethods publickey,publickey"
    lab.sshd.start()
    lab.ssh_config(f"{lab.sshd.host_block()}  IdentityFile {second}\n  ForwardAgent yes\n")
    lab.provide("claude")
    lab.laptop.handoff("install")
    assert "in a terminal" in lab.laptop.handoff("enroll", "ws", "--yes", check=False).stderr

    terminal = lab.laptop.terminal(["bash", "-c", "handoff enroll ws --yes; sleep 600"])
    # The proof of survival needs a real logout between two logins.
    for asked in (1, 2):
        until(lambda asked=asked: terminal.words().count("Enter passphrase") == asked, explain=terminal.screen)
        terminal.keys("open sesame", "Enter")
    terminal.wait_for("It asks before a login")
    status = lab.start(lab.closed_session("claude", lab.repo()))
    assert status["safe_to_close"]

    (shared,) = filter(Path.is_socket, (lab.laptop.home / ".local/state/handoff/ssh").iterdir())
    lab.laptop.run("ssh", "-S", shared, "-O", "exit", "ws")
    assert "in a terminal" in lab.laptop.handoff("back", check=False).stdout
    terminal = lab.laptop.terminal(["bash", "-c", "handoff back; sleep 600"])
    terminal.wait_for("Enter passphrase")
    terminal.keys("open sesame", "Enter")
    terminal.wait_for("Resume it with")
    lab.laptop.handoff("unenroll", "ws")
    until(lambda: not shared.exists())


def test_a_banner_shows_while_the_server_holds_the_login(lab):
    banner = write(lab.root / "banner", "To sign in, visit https://login.example.invalid/a1\n")
    signed_in = lab.root / "in"
    hold = f'ForceCommand until [ -e {signed_in} ]; do sleep 0.1; done; exec $SHELL -c "$SSH_ORIGINAL_COMMAND"'
    lab.sshd.extra = f"Banner {banner}\n{hold}"
    lab.sshd.start()
    terminal = lab.laptop.terminal(["bash", "-c", "handoff enroll ws --yes; sleep 600"])
    terminal.wait_for("https://login.example.invalid/a1")
    signed_in.touch()
    terminal.wait_for("Enrolled ws")


def test_an_ipv6_address_with_user_and_port(lab):
    with socket.socket(socket.AF_INET6) as probe:
        probe.bind(("::1", 0))
    lab.sshd.extra = f"ListenAddress [::1]:{lab.sshd.port}"
    lab.sshd.start()
    lab.ssh_config(f"IdentityFile {lab.sshd.client_key}\nIdentitiesOnly yes\nUserKnownHostsFile /dev/null\n")
    reaches(lab, f"{lab.sshd.user}@[::1]:{lab.sshd.port}", "--name", "six")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_noisy_login_shell_whose_agent_and_key_are_only_interactive(lab, shell):
    lab.provide("claude")
    far, exports = lab.workstation, (lab.workstation.home / ".bashrc").read_text().partition("\n")[2]
    if shell == "bash":
        # A profile that does not read .bashrc, and a job that outlives it.
        write(far.home / ".profile", "echo Welcome\n")
        write(far.home / ".bashrc", f"printf noise\ncase $- in *i*) ;; *) return ;; esac\nsleep 600 &\n{exports}")
    else:
        write(far.home / ".bashrc", "")
        write(far.home / ".zshenv", "printf noise\n")
        write(far.home / ".zshrc", exports)
        write(far.home / ".config/fish/config.fish", f"printf noise\nif status is-interactive\n{exports}end\n")
        # As interactive fish would, at its first start.
        (far.home / ".local/share/fish/generated_completions").mkdir(parents=True)
        far.base["SHELL"] = program(shell)
        lab.sshd.extra = f'ForceCommand exec {program(shell)} -c "$SSH_ORIGINAL_COMMAND"'
        lab.sshd.start()
    lab.laptop.handoff("install")
    assert "Claude Code" in lab.laptop.handoff("enroll", "ws", "--yes").stdout
    status = lab.start(lab.closed_session("claude", lab.repo('code/it\'s a \\ "$repo"')))
    lab.laptop.terminal(["handoff", "open", status["id"]]).wait_for("ack")


def test_nothing_leaks_and_names_stay_text(lab):
    sock, secret = lab.root / "agent", "s3cret-of-the-laptop"
    lab.laptop.spawn(program("ssh-agent"), "-D", "-a", sock)
    lab.laptop.export(SSH_AUTH_SOCK=str(sock), LAPTOP_TOKEN=secret)
    lab.ssh_config(f"Host *\n  ForwardAgent yes\n  SendEnv *\n  SetEnv GIVEN={secret}\n{lab.sshd.host_block()}")
    # Every login writes down what it was given.
    lab.sshd.extra = 'ForceCommand env >> ~/logins; exec $SHELL -c "$SSH_ORIGINAL_COMMAND"'
    lab.sshd.start()
    lab.set_up("claude")
    hostile = "#(touch ~/owned)$(touch ~/owned);"
    repo = lab.repo(f"code/{hostile.replace('/', '')}")
    lab.laptop.git(repo, "checkout", "-qb", "#(id)$(id);")
    lab.laptop.git(repo, "remote", "add", "origin", f"https://me:{secret}@git.example.invalid/r.git")
    write(repo / ".gitignore", ".env\n")
    write(repo / ".env", secret)
    session = lab.closed_session("claude", repo, f"{hostile}\x1b]0;title\x07")

    said = lab.laptop.handoff(
        "start", session, "--group", f"{hostile}.b.{hostile}", f"--prompt=--help {hostile}"
    ).stdout
    assert ".env" in said
    assert "\x1b" not in said + lab.laptop.handoff("sessions").stdout + lab.laptop.handoff("status").stdout
    assert lab.asked_there()[-1].prompts[-1] == f"--help {hostile}"
    lab.laptop.terminal(["handoff", "open"]).wait_for("ack")
    assert "SSH_AUTH_SOCK" not in (lab.workstation.home / "logins").read_text()
    assert subprocess.run(["grep", "-rlaE", f"{secret}|laptop-key", lab.workstation.home]).returncode == 1
    (agent,) = lab.workstation.processes("--resume")
    assert not [name for name, value in agent.environ().items() if name.startswith("SSH_") or secret in value]
    assert not list(lab.root.glob("*/owned"))
    for machine in (lab.laptop, lab.workstation):
        for folder in (".local/state/handoff", ".local/share/handoff"):
            assert (machine.home / folder).stat().st_mode & 0o777 == 0o700
        assert {path.stat().st_mode & 0o077 for path in (machine.home / ".local/state/handoff").rglob("*")} == {0}


def install_outside(lab, source):
    """As a user would, into an environment of its own."""
    environment = lab.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "-q",
        "--disable-pip-version-check",
    ]
    subprocess.run([*pip, source], check=True, env=os.environ | {"PIP_NO_CACHE_DIR": "1"})
    lab.laptop.handoff_program = str(environment / "bin/handoff")
    return next(environment.glob("lib/*/site-packages/handoff"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_hands_off_and_updates_the_workstation_after_an_upgrade(lab, source):
    copy = lab.root / "source"
    for name in ("handoff", "agents"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=copy, check=True, capture_output=True
        )
    else:
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Copy")):
            lab.laptop.git(copy, *words)
    package = install_outside(lab, next(copy.glob("dist/*.whl")) if source == "wheel" else f"git+file://{copy}")
    lab.set_up("claude")
    status = lab.start(lab.closed_session("claude", lab.repo()))
    assert status["safe_to_close"]

    with open(package / "core/text.py", "a") as changed:
        changed.write("# upgraded\n")
    upgraded = lab.status(status["id"])
    assert upgraded["safe_to_close"] and not upgraded["stale"]
    builds = lab.workstation.home / ".local/share/handoff/builds"
    assert len(list(builds.iterdir())) == 2
    version = lab.laptop.handoff("--version").stdout
    assert lab.workstation.run(lab.workstation.home / ".local/bin/handoff", "--version").stdout == version
    assert "a running session uses it" in lab.laptop.handoff("gc").stdout
    lab.laptop.handoff("back")
    until(lambda: not lab.workstation.processes("--as-launcher"))
    lab.laptop.handoff("gc")
    (remaining,) = builds.iterdir()
    assert remaining.name in version
    assert not Path(status["cwd"]).exists()
