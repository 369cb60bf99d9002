"""The conformance suite for multiplexers. herdr's row runs against the real program if it is on the PATH."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest

from handoff.core.groups import Group
from handoff.mux.herdr import Herdr
from handoff.mux.tmux import Tmux
from integration.lab.pair import CONTINUE
from integration.lab.support import CHECKOUT, until, write

SCHEMA = os.environ.get("HERDR_SCHEMA")
SERVICE = Group("alis.os", "cli.v1")
OFFLINE = """onboarding = false
[update]
version_check = false
manifest_check = false
[terminal]
default_shell = "/bin/sh"
[ui.sound]
enabled = false
"""


def check_against_schema(exchanges):
    if not SCHEMA:
        assert not os.environ.get("CI"), "CI must set HERDR_SCHEMA"
        return
    schema = json.loads(Path(SCHEMA).read_text())
    checks = {
        name: jsonschema.Draft202012Validator(schema | {"$ref": f"#/schemas/{name}"}) for name in schema["schemas"]
    }
    # The same exchange comes many times, as a test waits.
    for request, reply in map(json.loads, set(exchanges.read_text().splitlines())):
        checks["request"].validate(request)
        checks["error_response" if "error" in reply else "success_response"].validate(reply)


@pytest.fixture(params=["tmux", "herdr"])
def mux(request, lab, home):
    far = lab.workstation
    if request.param == "tmux":
        yield Tmux(far.environment)
        return
    write(far.home / ".config/herdr/config.toml", OFFLINE)
    if real := shutil.which("herdr"):
        far.provide("herdr", real)
    else:
        far.script("herdr", f'exec {sys.executable} {CHECKOUT}/integration/lab/herdr_stand_in.py "$@"')
    yield Herdr(far.environment)
    if not real:
        check_against_schema(far.home / ".config/herdr/exchanges.jsonl")


def counting(lab, name):
    return ["sh", "-c", 'echo . >> "$0"; echo "hello $1"; exec sleep 600', str(lab.root / name), name]


def shape(mux, lab):
    """The spaces and tabs, and the pane that has the focus."""
    if mux.name == "herdr":
        snapshot = mux._snapshot()
        return len(snapshot["workspaces"]), len(snapshot["tabs"]), snapshot["focused_pane_id"]
    rows = [
        row.split()
        for row in lab.workstation.tmux(
            "list-panes", "-a", "-F", "#{session_id} #{window_id} #D #{window_active}#{pane_active}"
        ).splitlines()
    ]
    return len({row[0] for row in rows}), len({row[1] for row in rows}), next(row[2] for row in rows if row[3] == "11")


def test_spaces_and_tabs_are_reused_and_the_focus_stays(lab, mux):
    mux.place(SERVICE, "one", "first", counting(lab, "one"))
    focus = shape(mux, lab)[2]
    mux.place(SERVICE, "two", "second", counting(lab, "two"))
    mux.place(Group("alis.os", "iam.v2"), "three", "third", counting(lab, "three"))
    assert shape(mux, lab) == (1, 2, focus)
    assert [mux.where(tag) for tag in ("one", "two", "none")] == [SERVICE, SERVICE, None]
    until(lambda: "hello two" in mux.screen("two"))
    mux.focus("three")
    assert shape(mux, lab)[2] != focus
    mux.close("two")
    assert (mux.where("two"), mux.where("one")) == (None, SERVICE)


def test_callers_at_once_and_retries_make_nothing_twice(lab, mux):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda tag: mux.place(SERVICE, tag, "", counting(lab, tag)), ["one", "two"] * 3))
    until(lambda: all(f"hello {tag}" in mux.screen(tag) for tag in ("one", "two")))
    assert shape(mux, lab)[:2] == (1, 1)
    assert [(lab.root / tag).read_text() for tag in ("one", "two")] == [".\n", ".\n"]


def test_names_stay_text_and_look_alikes_stay_apart(lab, mux):
    owned = lab.root / "owned"
    groups = [Group(f"#(touch {owned});", f"$(touch {owned}) #{{pid}};"), Group("a.b", "c"), Group("a_b", "c")]
    for number, group in enumerate(groups):
        mux.place(group, f"t{number}", f"\x1b[31m#(touch {owned})", counting(lab, f"x{number};"))
    until(lambda: "hello x2;" in mux.screen("t2"))
    assert [mux.where(f"t{number}") for number in range(3)] == groups
    assert shape(mux, lab)[:2] == (3, 3)
    assert not owned.exists()


def test_a_crowded_tab_still_takes_a_pane(lab, mux):
    for number in range(7):
        mux.place(SERVICE, f"t{number}", "", counting(lab, f"t{number}"))
    assert {mux.where(f"t{number}") for number in range(7)} == {SERVICE}


def test_a_pane_opens_beside_ours(lab, mux):
    beside = f"from handoff.mux import registry; registry.around_us().open_beside({counting(lab, 'window')!r})"
    mux.place(SERVICE, "agent", "", ["sh", "-c", '"$0" -c "$1"; sleep 1', sys.executable, beside])
    until(lambda: (lab.root / "window").exists() and mux.where("agent") is None)
    assert lab.workstation.processes("sleep 600")


def test_a_paste_and_a_key_reach_the_pane_as_they_are(lab, mux):
    taken, text = lab.root / "taken", "a; #{b} 'é'\n" + "c" * 20_000
    reading = r'stty raw -echo; printf "\033[?2004hready"; exec cat > "$0"'
    mux.place(SERVICE, "reader", "", ["sh", "-c", reading, str(taken)])
    until(lambda: "ready" in mux.screen("reader"))
    mux.paste("reader", text)
    mux.press("reader", "\x1b")
    expected = f"\x1b[200~{text}\x1b[201~\x1b".encode()
    until(lambda: taken.exists() and taken.read_bytes() == expected, 10, lambda: taken.read_bytes()[:99])


TMUX_SETTINGS = {
    "unattached": "set -g destroy-unattached on\nset -g exit-unattached on",
    "panes": "set -g remain-on-exit on\nset -g default-command false\nset -g default-shell /bin/false\n"
    "set -g base-index 7\nset -g pane-base-index 3\nset -g synchronize-panes on\nset -s extended-keys always",
    "hooks": "set-hook -g after-new-session 'display -p hello; new-window \"sleep 600\"'\n"
    "set-hook -g after-split-window 'display -p hello; copy-mode'\n"
    "set-hook -g after-list-panes 'display -p \"a b c d e f g\"'\nset-hook -g session-created 'rename-session other'",
    "failing hooks": "set-hook -g after-new-session 'select-window -t :99'\n"
    "set-hook -g after-split-window 'select-window -t :99'\nset-hook -g after-set-option 'run false'",
    "own session": "new-session -d -s alis_os 'sleep 600'",
    "broken": "no-such-command\nset -g no-such-option on\nsource-file /nowhere\n'",
}


def reading(lab, name):
    return ["sh", "-c", 'stty raw -echo; echo ready; exec cat > "$0"', str(lab.root / name)]


@pytest.mark.parametrize("settings", TMUX_SETTINGS)
def test_the_users_tmux_settings_break_no_pane(lab, home, settings):
    far = lab.workstation
    write(far.home / ".tmux.conf", TMUX_SETTINGS[settings] + "\n")
    mux = Tmux(far.environment)
    for tag in ("one", "two"):
        mux.place(SERVICE, tag, "", reading(lab, tag))
    until(lambda: all("ready" in mux.screen(tag) and (lab.root / tag).exists() for tag in ("one", "two")), 10)
    far.tmux("copy-mode", "-t", far.pane_of("one").pane, ";", "select-pane", "-d", "-t", far.pane_of("one").pane)
    for tag in ("one", "two"):
        mux.press(tag, "\x13")
        mux.paste(tag, tag)
    until(lambda: all(tag in (lab.root / tag).read_text() for tag in ("one", "two")), 10)
    assert [(lab.root / tag).read_text() for tag in ("one", "two")] == ["\x13one", "\x13two"]
    for reader in far.processes(exactly="cat"):
        reader.kill()
    until(lambda: not mux.where("one") and not mux.where("two"), 10)


@pytest.mark.parametrize("loss", ["socket", "folder", "name taken"])
def test_a_pane_is_reached_after_its_socket_was_deleted(lab, home, loss):
    far = lab.workstation
    mux = Tmux(far.environment)
    mux.place(SERVICE, "one", "", counting(lab, "one"))
    until(lambda: "hello one" in mux.screen("one"))
    (socket,) = far.home.glob("tmp/tmux-*/default")
    socket.unlink()
    if loss == "folder":
        socket.parent.rmdir()
    if loss == "name taken":
        far.tmux("new-session", "-d", "-s", "users", "sleep 600")
    mux.place(SERVICE, "one", "", counting(lab, "one"))
    lab.laptop.terminal(mux.focus("one")).wait_for("hello one")
    assert (lab.root / "one").read_text() == ".\n"
    assert far.tmux("list-sessions", "-F", "#S") == ("users\n" if loss == "name taken" else "alis_os\n")
    mux.close("one")
    assert mux.where("one") is None


def test_a_prompt_reopens_the_agent_in_its_place(lab, mux):
    lab.set_up("pi")
    id = lab.start(lab.closed_session("pi", lab.repo()), "--group", "alis.os.cli.v1")["id"]
    lab.workstation.power_off()
    assert lab.workstation.ask("send", "RUN: true")[0]["prompt"] == "sent" and mux.where(id) == SERVICE
    lab.wait_for_status(id, said="done")


def test_a_handoff_lands_opens_reopens_and_is_not_revived_by_a_restart(lab, mux):
    lab.set_up("claude")
    status = lab.start(lab.closed_session("claude", lab.repo()), "--group", "alis.os.cli.v1")
    id, far = status["id"], lab.workstation
    assert mux.where(id) == SERVICE
    assert "HERDR_PANE_ID" not in far.processes("--resume")[0].environ()
    mux.place(SERVICE, "users", "", counting(lab, "users"))
    shown = "ack" if shutil.which("herdr") or mux.name == "tmux" else id

    mux.focus("users")
    elsewhere = shape(mux, lab)[2]
    attached = lab.laptop.terminal(["TERM=xterm-unheard-of", "handoff", "open", id])
    attached.wait_for(shown)
    assert shape(mux, lab)[2] != elsewhere
    attached.close()

    far.power_off()
    mux.place(Group("after", "restart"), "other", "", counting(lab, "other"))
    dead = lab.status(id)
    assert (dead["state"], dead["safe_to_close"], dead["activity"]) == ("running", False, "exited")
    assert not far.processes("--resume")

    # On the workstation itself, from inside the multiplexer.
    mux.place(Group("after", "restart"), "shell", "", [str(far.home / ".local/bin/handoff"), "open", id])
    lab.wait_for_status(id, safe_to_close=True, activity="idle")
    assert mux.where(id) == SERVICE
    assert [request.prompts.count(CONTINUE) for request in lab.asked_there()] == [1]
    lab.laptop.handoff("cancel", id)
    assert mux.where(id) is None and not far.processes("--resume")
