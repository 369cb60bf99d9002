"""What differs on a Mac, with inputs in the form that its programs give."""

import fcntl
import json
import os
import plistlib
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from handoff.adapters import installed, registry
from handoff.adapters.support import releases, sqlite
from handoff.adapters.support.opencode.settings import AUTO_FLAGS
from handoff.core.messages import Facts
from handoff.laptop.upkeep import health
from handoff.system import desktop, files, process_table, processes, service, sockets
from integration.lab.support import write


def procargs(argv, environment=(), count=None):
    """As `sysctl kern.procargs2` lays them out."""
    words = "\0".join([*argv, *environment, "", "executable_file=0x1"])
    return (count or len(argv)).to_bytes(4, sys.byteorder) + b"/opt/a b/node\0\0\0\0" + words.encode()


@pytest.fixture
def program(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}/bin")
    return lambda name, script: write(home / "bin" / name, f"#!/bin/sh\n{script}\n", 0o755)


@pytest.fixture
def mac(home, program, monkeypatch):
    """Its processes' arguments, by pid. Its `ps` lists them, a zombie, and itself."""
    running = {}
    program("ps", f"echo 'Ss      71     1'; echo 'Z+      72    71'; echo \"R+ $$ {os.getpid()}\"")
    monkeypatch.setattr(os, "defpath", f"{home}/bin")
    monkeypatch.setattr(process_table, "_procargs", lambda pid: running.get(pid, b""))
    monkeypatch.setattr(process_table, "_vnode_paths", lambda pid: b"")
    monkeypatch.setattr(processes, "table", process_table.Darwin)
    monkeypatch.setattr(process_table, "native", process_table.Darwin)
    return running


def test_spaces_stay_in_their_word_so_a_prompt_is_no_flag(mac):
    argv = ["/Users/A B/bin/opencode", "--prompt", "explain --auto to me", "", "--", "--auto"]
    mac[71] = procargs(argv, ["HOME=/Users/A B", "NOTE=a=b c"])
    (process,) = processes.own()
    assert process.argv == argv and not AUTO_FLAGS.intersection(process.options())
    assert process.environment().items() >= {"HOME": "/Users/A B", "NOTE": "a=b c"}.items()


@pytest.mark.parametrize(
    ("words", "origin"),
    [(["--resume", "old"], "old"), (["--resume=old"], "old"), (["why did --resume old fail"], None)],
)
def test_a_prompt_names_no_origin_for_a_fork(mac, monkeypatch, words, origin):
    mac[71] = procargs(["claude", "--fork-session", *words])
    monkeypatch.setenv("CLAUDE_PID", "71")
    event = registry.dialect("claude")({"session_id": "new", "hook_event_name": "SessionStart"})
    assert event.origin({"copied": True, "started": 1}) == (origin and (origin, 1))


def test_ports_and_received_bytes_are_read_from_lsof_and_nettop(program, monkeypatch):
    program("lsof", r"printf 'p71\nf23\nn*:3000\nf24\nn[::1]:5173\np72\nf5\nn127.0.0.1:3000\n'")
    program("nettop", r"printf ',bytes_in,\n2.1.358.71,18234,\nnode (v22.1).72,0,\n'")
    monkeypatch.setattr(sockets, "sys", SimpleNamespace(platform="darwin"))
    assert (sockets.listening([71, 72]), sockets.received([71, 72])) == ([3000, 5173], {"71": 18234, "72": 0})


def test_the_service_keeps_its_words_and_what_it_starts(home, monkeypatch):
    monkeypatch.setattr(service, "sys", SimpleNamespace(platform="darwin"))
    service.BOOT.install(argv := ["/Users/A & B/python", "<x>"])
    assert service.start_at_boot().code == "service_late"
    (path,) = home.glob("Library/LaunchAgents/*.plist")
    job = plistlib.loads(path.read_bytes())
    assert (job["Label"], job["ProgramArguments"], job["AbandonProcessGroup"]) == (path.stem, argv, True)


def test_ps_is_no_child_to_wait_for(mac):
    assert processes.descendants([os.getpid()]) == []


@pytest.mark.parametrize("shown", [procargs(["pi", "", "", ""], count=2), procargs(["node", "/Users/A B/bin/pi"])])
def test_a_pi_without_the_bridge_is_found(mac, shown):
    mac[71] = shown
    assert [process.pid for process in registry.agent("pi").bridge.unseen()] == [71]


@pytest.mark.parametrize("table", [process_table.Psutil, process_table.Proc])
def test_each_table_reads_a_real_process_alike(table):
    argv = [sys.executable, "-c", "print(flush=True); input()", "two words", "last"]
    with subprocess.Popen(argv, env={"NOTE": "a=b c"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        found = table().parents()[child.pid], table().argv(child.pid), table().environment(child.pid)["NOTE"]
        child.communicate(b"\n")
    assert found == (os.getpid(), argv, "a=b c") and table().parents([child.pid]) == {}


def test_a_notification_is_no_part_of_its_script(home, program):
    program("osascript", f"printf '%s\\n' \"$@\" > {home}/given")
    desktop.notify("-e title", '" & (do shell script "id")')
    script, _, texts = (home / "given").read_text().partition("\n--\n")
    assert texts.splitlines() == ["-e title", '" & (do shell script "id")']
    # AppleScript reserves `words`.
    assert not any(text in script for text in ("-e title", "shell script", "words"))


def test_a_wal_database_without_its_side_files_is_read_and_never_written(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a b?.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)")
    before = path.read_bytes()
    with closing(sqlite.read_only(path)) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(7,)]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            database.execute("DELETE FROM t")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("said", "locked"), [("User interaction is not allowed.", True), ("no-timeout", False)])
def test_a_locked_keychain_is_named_with_its_fix(program, said, locked):
    program("security", f"echo 'security: SecKeychainCopySettings login.keychain-db: {said}' >&2")
    notice = registry.agent("claude").program.signed_out().notice
    assert ("Keychain" in notice.message, "claude setup-token" in notice.hint) == (locked, locked)


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot"])
@pytest.mark.parametrize(("said", "locked"), [("User interaction is not allowed.", True), ("no-timeout", False)])
def test_doctor_names_a_locked_keychain_and_does_not_say_to_sign_in(home, program, monkeypatch, agent, said, locked):
    for name in ("ANTHROPIC_API_KEY", "GH_TOKEN", "GITHUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    program("security", f"echo 'security: SecKeychainCopySettings login.keychain-db: {said}' >&2")
    program(agent, f'[ "$1" = --version ] && echo {releases.tested(agent)[0]}')
    write(home / ".codex/config.toml", 'cli_auth_credentials_store = "keyring"')
    write(home / ".copilot/config.json", json.dumps({"loggedInUsers": [{"login": "me"}] * locked}))
    (remote,) = installed.facts([registry.agent(agent)], ask_sign_in=True)
    facts = Facts("", "", "", "2.50", [remote], "tmux", None, None, 1 << 40, 0)
    check = health._workstation("mac", facts, [replace(remote, bridge=True)], 0)[-1]
    assert (check.ok, "Keychain" in check.detail, "and sign in" in check.fix) == (False, locked, not locked)


def test_a_flush_empties_the_drives_cache_too(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, what: asked.append((os.fstat(descriptor).st_ino, what)))
    files.flush(tmp_path)
    assert asked == [(tmp_path.stat().st_ino, 51)]


@pytest.mark.parametrize(
    ("provider", "saved", "signed_in"),
    [
        *((name, "", True) for name in ("amazon-bedrock", "amazon-bedrock-runtime", "gcp", "ollama", "lmstudio")),
        ("openai", "", False),
        ("unknown", "", False),
        ("own", "OTHER_KEY=1\n", False),
        ("own", "export OWN_KEY=1\n", True),
    ],
)
def test_codex_needs_a_login_only_for_its_own_provider(home, program, provider, saved, signed_in):
    program("codex", "echo 'Not logged in' >&2; exit 1")
    write(home / ".codex/config.toml", f'model_provider = "{provider}"\n[model_providers.own]\nenv_key = "OWN_KEY"\n')
    write(home / ".codex/.env", saved)
    assert registry.agent("codex").program.signed_in() == signed_in
