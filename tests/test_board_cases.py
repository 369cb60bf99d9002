"""The rules of the board are written in Python and in JavaScript. Each case in board-cases.json runs against both.

A case has files on the `board`, perhaps the record of an `other` process, and `steps` that happen to one session.
`expect` names what must be so afterwards. Its `refusal` is that of the last step.
"""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from handoff.adapters.support import bridges, hook_events
from handoff.hooks import pipeline
from handoff.store import board
from handoff.system.birth import birth
from integration.lab.support import program, until, write

CASES = json.loads(Path(__file__).with_name("board-cases.json").read_text())
AGENT = "any"
KINDS = {
    "open": hook_events.START,
    "copy": hook_events.START,
    "prompt": hook_events.PROMPT,
    "tool": hook_events.TOOL,
    "ask": hook_events.ASKING,
    "done": hook_events.TOOLS_DONE,
    "over": hook_events.TURN_OVER,
}
DRIVER = """
const [id, steps] = JSON.parse(process.argv[2])
const result = { refusal: null, notes: [], syncs: 0, pid: process.pid }
fs.fsyncSync = () => result.syncs++
const bridge = new Bridge("any", {})
const actions = {
  write: (name, fields) => bridge.write(...name.split("/"), fields),
  open: (cwd) => bridge.update(id, { cwd }),
  copy: (origin, made) => bridge.inherit(id, origin, made),
  prompt() {
    const refusal = bridge.runsElsewhere(id) ?? bridge.enter(id)
    const note = refusal ? undefined : bridge.takeNote(id)
    if (note) result.notes.push(note)
    return refusal
  },
  tool: (call, tool, input) => bridge.beforeTool(id, call, tool, input),
  ask(call, tool, input) {
    const text = `${tool}: ${input.command}`
    bridge.update(id, {}, ({ asks }) => asks.set(call, { call, text, reply() {} }))
  },
  done: (call) => bridge.afterTool(id, call),
  over: () => bridge.update(id, { busy: false }),
}
for (const [name, ...given] of steps) result.refusal = (await actions[name](...given)) ?? null
console.log(JSON.stringify(result))
"""


class PlainDialect(hook_events.Dialect):
    events = KINDS
    command = "/handoff"

    def pid(self):
        return os.getpid()

    def origin(self, record):
        return self.payload.get("origin")

    def context(self, text):
        return {"context": text}

    def stop(self, reason):
        return {"reason": reason}


def in_python(session, steps, home, monkeypatch):
    result = {"refusal": None, "notes": [], "pid": os.getpid()}
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    # The alarm would end the test's own process.
    monkeypatch.setattr(pipeline, "_signal", SimpleNamespace(alarm=lambda seconds: None))
    context = None
    for name, *given in steps:
        if name == "write":
            kind, file = given[0].split("/")
            board.write(kind, AGENT, file, given[1])
            continue
        payload = {"hook_event_name": name, "session_id": session}
        if name == "copy":
            payload["origin"] = given
        elif name == "open":
            payload["cwd"] = given[0]
        else:
            payload |= dict(zip(("tool_use_id", "tool_name", "tool_input"), given, strict=False))
        reply = pipeline.decide(AGENT, PlainDialect(payload)) or {}
        result["refusal"] = reply.get("reason")
        # What a start is given reaches the model with the next prompt.
        if name == "open":
            context = reply.get("context")
        elif name == "prompt" and context:
            result["notes"].append(context)
            context = None
    return result | {"syncs": len(synced)}


def in_javascript(session, steps, home, monkeypatch):
    os.makedirs(board.root(), exist_ok=True)
    script = write(home / "driver.mjs", bridges.script("shared/board.js") + DRIVER)
    environment = {name: os.environ[name] for name in ("HOME", "HANDOFF_RUN") if name in os.environ}
    argv = [program("node"), script, json.dumps([session, steps])]
    return json.loads(subprocess.run(argv, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture
def other_process():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("run", [in_python, in_javascript])
@pytest.mark.parametrize("name", CASES)
def test_both_languages_follow_the_rules_of_the_board(home, monkeypatch, other_process, name, run):
    case = CASES[name]
    session = case.get("session", "s")
    for place, content in case.get("board", {}).items():
        kind, file = place.split("/")
        write(Path(board.path(kind, AGENT, file)), content if isinstance(content, str) else json.dumps(content))
    if "run" in case:
        monkeypatch.setenv("HANDOFF_RUN", case["run"])
    if other := case.get("other"):
        pid = other_process.pid
        board.write(board.SESSIONS, AGENT, f"{session}@{pid}", {"pid": pid, "birth": birth(pid)} | other)
        if other["process"] == "zombie":
            other_process.kill()
            until(lambda: birth(pid) is None)

    found = run(session, case["steps"], home, monkeypatch)

    record = board.read(board.SESSIONS, AGENT, f"{session}@{found['pid']}") or {}
    found |= {
        "activity": record.get("activity"),
        "detail": record.get("detail"),
        "questions": [question["text"] for question in record.get("questions", {}).values()],
        "fence": board.read(board.FENCES, AGENT, session),
        "moves": (board.read(board.NOTES, AGENT, session) or {}).get("moves"),
    }
    assert {key: found[key] for key in case["expect"]} == case["expect"]
