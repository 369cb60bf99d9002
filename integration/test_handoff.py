"""opencode from a laptop to a workstation: what arrives, and what must never be called safe."""

import json
import re
import sqlite3
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from integration.lab.agents import DRIVERS
from integration.lab.pair import CONTINUE, LAPTOP_KEY, WORKSTATION_KEY, Lab
from integration.lab.sshd import keygen
from integration.lab.support import free_port, until, write
from tests.repos import assert_same, every_byte

OPENCODE = DRIVERS["opencode"].binary()
PIXEL = "data:image/png;base64,"
PIXEL += "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Server:
    """One opencode process on the laptop with several sessions, as its desktop app runs it."""

    def __init__(self, lab, cwd):
        self.port = free_port()
        process = lab.laptop.spawn("opencode", "serve", "--port", str(self.port), cwd=cwd)
        next(line for line in process.stdout if "listening" in line)

    def post(self, path, **body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def say(self, session, text, *parts, wait=True, **fields):
        parts = [*parts, {"type": "text", "text": text}]
        return self.post(f"/session/{session}/{'message' if wait else 'prompt_async'}", parts=parts, **fields)


def history(database, session):
    db = sqlite3.connect(database)
    parts = db.execute("SELECT id, data FROM part WHERE session_id = ?", (session,))
    return {id: json.loads(data) for id, data in parts}, db.execute("SELECT content FROM todo").fetchall()


def test_a_live_session_with_paired_repos_goes_on_after_the_laptop_is_gone(lab):
    lab.set_up("opencode")
    build, define = lab.alis_workspace()
    lab.workstation.run(*DRIVERS["opencode"].one_shot("its own session"))
    everyday = lab.workstation.home / ".local/share/opencode/opencode.db"
    server, chosen = Server(lab, build / "cli/v1"), {"model": {"providerID": "lab", "modelID": "m2"}, "variant": "high"}
    session, sibling = (server.post("/session", title=title)["id"] for title in ("Fix #(id); the $(login)", "Other"))
    server.say(session, 'TOOL todowrite {"todos": [{"content": "ship it", "status": "pending", "priority": "high"}]}')
    server.say(session, "before\u2028the summary " + "x" * 10_000_000, noReply=True)
    server.post(f"/session/{session}/summarize", providerID="lab", modelID="m1")
    server.say(session, "look", {"type": "file", "mime": "image/png", "url": PIXEL})
    server.say(session, """RUN: echo '{"name": "operations/040fff29", "done": false}'""")
    server.say(sibling, "LOOP 999: sleep 0.5; echo . >> ~/sibling", wait=False)
    server.say(session, "LOOP 999: sleep 1; echo tool-$((6*7))", wait=False, agent="plan", **chosen)
    lab.wait_for_activity(session, "running_tool")
    before, own = every_byte(lab.laptop.home / "alis.build"), list(sqlite3.connect(everyday).iterdump())
    earlier = len(lab.asked_there())

    prompt = "RUN: until [ -e ~/closed ]; do sleep 0.1; done; pwd > ~/ran-in; env > ~/environment"
    said = lab.laptop.ask("start", "the $(LOGIN)", "--prompt", prompt)
    status = said[-1]
    assert status["safe_to_close"]
    assert not any(earlier["safe_to_close"] for earlier in said[:-1])
    assert status["group"] == {"space": "alis.os", "tab": "cli.v1"}
    assert status["operations"] == ["operations/040fff29"]
    assert [(tree["role"], tree["source"]) for tree in status["worktrees"]] == [
        ("build", str(build)),
        ("define", str(define)),
    ]
    for tree in status["worktrees"]:
        assert_same(Path(tree["source"]), Path(tree["path"]))
    assert every_byte(lab.laptop.home / "alis.build") == before

    (request,) = lab.asked_there()[earlier:]
    assert request.prompts.count(prompt) == 1 and "tool-42" in request.text
    assert (request.body["model"], request.body["reasoning_effort"]) == ("m2", "high")
    assert "Never start the define, build or deploy again" in request.text
    here = history(lab.laptop.home / ".local/share/opencode/opencode.db", session)
    there = history(lab.workstation.home / f".local/state/handoff/guests/{status['id']}/opencode.db", session)
    assert here[0].items() <= there[0].items() and there[1] == [("ship it",)]
    assert {"compaction", "file"} <= {part["type"] for part in there[0].values()}
    assert list(sqlite3.connect(everyday).iterdump()) == own

    steps = len((lab.laptop.home / "sibling").read_text())
    until(lambda: len((lab.laptop.home / "sibling").read_text()) > steps + 2)
    lab.workstation.pane_of(status["id"]).wait_for("Plan · m2 lab · high")
    assert lab.workstation.tmux("list-windows", "-a", "-F", "#S #W").split() == ["alis_os", "cli.v1"]
    lab.sshd.stop()
    lab.laptop.power_off()
    until(lambda: not lab.workstation.processes("eval(open(0"))
    (lab.workstation.home / "closed").touch()
    until(lambda: len(lab.asked_there()) > earlier + 1)
    assert (lab.workstation.home / "ran-in").read_text().strip() == status["cwd"]
    environment = (lab.workstation.home / "environment").read_text()
    assert WORKSTATION_KEY in environment and LAPTOP_KEY not in environment and "SSH_" not in environment
    assert not re.search("PASSWORD=.", environment)


@pytest.fixture(scope="module")
def shared():
    with Lab() as lab:
        lab.set_up("opencode")
        lab.code = lab.repo()
        lab.session = lab.closed_session("opencode", lab.code)
        yield lab


@pytest.fixture
def ready(shared):
    yield shared
    print(shared.logs()[-6000:])
    shared.settings("")
    shared.provide("opencode")


def refusal(lab, *words, fenced=False, **options):
    """The code of a start that fails, after checking that the session is left free."""
    result = lab.laptop.handoff("start", *words, "--json", check=False, **options)
    said = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, result.stderr) == (1, "")
    assert not any(status.get("safe_to_close") for status in said)
    assert fenced or not {"fencing", "sending", "starting"} & {status.get("state") for status in said}
    assert not list(lab.laptop.home.glob(".local/state/handoff/board/fences/*/*"))
    assert said[-1]["error"]["hint"]
    until(lambda: not lab.workstation.processes("opencode", "serve"))
    return said[-1]["error"]["code"]


def wrap_import(lab, action):
    lab.workstation.script("opencode", f'if [ "$1" = import ]; then {action}; fi\nexec {OPENCODE} "$@"')


def test_an_empty_import_is_never_safe(ready):
    wrap_import(ready, "cat >/dev/null; exit 0")
    assert refusal(ready, ready.session, fenced=True) == "history_mismatch"


def test_a_partial_import_is_never_safe(ready):
    cut = "import json,sys; e=json.load(open(sys.argv[1])); e['messages'].pop(); json.dump(e,open(sys.argv[2],'w'))"
    wrap_import(ready, f'{sys.executable} -c "{cut}" "$3" ~/cut.json; set -- import --pure ~/cut.json')
    assert refusal(ready, ready.session, fenced=True) == "history_mismatch"


def test_an_agent_that_exits_is_never_safe(ready):
    ready.workstation.script("opencode", f'[ "$1" != serve ] || {{ echo broken; exit 3; }}\nexec {OPENCODE} "$@"')
    assert refusal(ready, ready.session) == "agent_exited"


def test_an_agent_that_is_killed_before_its_answer_is_never_safe(ready):
    asked = len(ready.asked_there())
    id = ready.start(ready.session, "--prompt", "SLOW 60", "--detach")["id"]
    until(lambda: len(ready.asked_there()) > asked)
    ready.workstation.processes("opencode", "serve")[0].kill()
    assert ready.laptop.ask("status", id, "--watch", check=False)[-1]["error"]["code"] == "agent_exited"


def test_past_the_deadline_the_workstation_revokes_itself(ready):
    ready.settings("accept_seconds = 1")
    assert refusal(ready, ready.session, "--prompt", "SLOW 60", fenced=True) == "no_answer"


@pytest.mark.parametrize(
    ("old", "new", "code"), [('"m2"', '"m3"', "model_unknown"), ('"lab"', '"other"', "signed_out")]
)
def test_a_model_that_the_workstation_lacks_is_refused(ready, old, new, code):
    config = ready.workstation.home / ".config/opencode/opencode.json"
    config.write_text(config.read_text().replace(old, new))
    assert refusal(ready, ready.session) == code


def test_rules_that_are_tightened_while_preparing_hold_on_the_workstation(ready):
    session = ready.closed_session("opencode", ready.code)
    gate = '[ "$1" != serve ] || until [ -e ~/go ]; do sleep 0.1; done'
    ready.workstation.script("opencode", f'{gate}\nexec {OPENCODE} "$@"')
    id = ready.start(session, "--detach", "--prompt", "RUN: touch risky")["id"]
    until(lambda: ready.status(id)["progress"]["step"].startswith("starting"))
    DRIVERS["opencode"].careful(ready.laptop, ready.model.url, LAPTOP_KEY)
    ready.laptop.run(*DRIVERS["opencode"].one_shot("more carefully", session), cwd=ready.code)
    (ready.workstation.home / "go").touch()
    assert "touch risky" in ready.wait_for_status(id, activity="waiting_input")["detail"]
    ready.laptop.handoff("cancel", id)


def test_a_missing_agent_or_multiplexer_or_another_major_is_refused(ready):
    ready.settings('multiplexer = "herdr"')
    assert refusal(ready, ready.session) == "multiplexer_missing"
    ready.settings("")
    ready.workstation.provide("opencode", DRIVERS["opencode2"].binary())
    assert refusal(ready, ready.session) == "version_mismatch"
    (ready.workstation.bin / "opencode").unlink()
    assert refusal(ready, ready.session) == "agent_missing"


def test_an_unknown_session_or_workstation_is_refused(ready):
    assert refusal(ready, "no such title") == "unknown_session"
    assert refusal(ready, ready.session, "--to", "other") == "no_workstation"
    assert ready.laptop.handoff("start", "x", "--all", check=False).returncode == 2


def test_a_live_agent_without_the_bridge_is_refused(ready):
    process = ready.laptop.spawn("opencode", "serve", "--pure", "--port", str(free_port()), cwd=ready.code)
    try:
        assert refusal(ready, ready.session) == "bridge_missing"
        assert refusal(ready, "--all") == "bridge_missing"
    finally:
        process.kill()


def test_no_folder_two_candidates_and_a_changed_host_key_are_refused(lab):
    lab.provide("pi")
    lab.laptop.handoff("install")
    folder = write(lab.laptop.home / "plain/file", "").parent
    first, _ = (lab.closed_session("pi", folder) for _ in range(2))
    assert refusal(lab, first) == "no_workstation"
    lab.laptop.handoff("enroll", "ws", "--yes")
    assert refusal(lab, cwd=folder) == "ambiguous_session"
    folder.rename(folder.with_name("moved"))
    assert refusal(lab, first) == "not_a_repo"
    folder.with_name("moved").rename(folder)
    lab.laptop.git(lab.laptop.home, "init", "-q")
    assert refusal(lab, first) == "too_large"
    lab.laptop.git(folder, "init", "-q")
    keygen(lab.sshd.host_key)
    lab.sshd.start()
    assert refusal(lab, first) == "host_key_changed"
    assert "not the key that was pinned" in lab.laptop.handoff("enroll", "ws", "--yes", check=False).stderr


def test_a_clock_behind_the_history_is_waited_for_or_refused_by_name(ready):
    def date_history(seconds, database=ready.laptop.home / ".local/share/opencode/opencode.db"):
        with sqlite3.connect(database) as db:
            (newest,) = db.execute("SELECT max(time_created) FROM message").fetchone()
            shift = int((time.time() + seconds) * 1000) - newest
            db.execute("UPDATE message SET data = json_set(data, '$.time.created', time_created + ?)", (shift,))
            db.execute("UPDATE message SET time_created = time_created + ?", (shift,))

    date_history(600)
    assert refusal(ready, ready.session) == "clock_behind"
    date_history(10)
    status = ready.start(ready.session)
    assert ready.asked_there()[-1].prompts[-1] == CONTINUE
    ready.wait_for_status(status["id"], activity="idle")
    date_history(600, ready.workstation.home / f".local/state/handoff/guests/{status['id']}/opencode.db")
    ready.laptop.handoff("back", status["id"])
    asked = len(ready.asked_here())
    ready.laptop.run(*DRIVERS["opencode"].one_shot("morning", ready.session), cwd=ready.code)
    assert [request.prompts[-2:] for request in ready.asked_here()[asked:]] == [[CONTINUE, "morning"]]


def test_a_broken_handoff_disturbs_no_session_and_frees_none(ready):
    script = ready.laptop.home / ".local/share/handoff/hook.sh"
    working = script.read_text()
    marker = write(ready.laptop.home / f".local/state/handoff/board/fences/opencode/{ready.session}.json", "")
    script.write_text(working.replace(sys.executable, "/gone/python"))
    try:
        ready.laptop.run(*DRIVERS["opencode"].one_shot("RUN: touch fenced", ready.session), cwd=ready.code, check=False)
        other = ready.laptop.run(*DRIVERS["opencode"].one_shot("RUN: touch free"), cwd=ready.code)
    finally:
        marker.unlink()
        script.write_text(working)
    assert "handoff" not in other.stdout + other.stderr
    assert [path.name for path in ready.code.glob("f*")] == ["free"]
