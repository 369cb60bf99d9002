"""The JavaScript bridges as they are installed, in Node, with their hosts' calls made by hand."""

import json
import subprocess

import pytest

from handoff.adapters.support import bridges
from handoff.store import board
from integration.lab.support import program


@pytest.fixture
def node(home):
    bridges.install_hook_script()

    def run(script, entry="opencode/plugin.js", **variables):
        (home / "plugin.mjs").write_text(bridges.script(entry))
        whole = f"import plugin from './plugin.mjs'\n{script}\nconsole.log(JSON.stringify(result)); process.exit(0)"
        environment = {"HOME": str(home)} | {name: json.dumps(value) for name, value in variables.items() if value}
        argv = [program("node"), "--input-type=module", "-e", whole]
        return json.loads(subprocess.run(argv, cwd=home, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    return run


@pytest.mark.parametrize(
    ("laptop", "workstation", "expected"),
    [
        ({"bash": "ask"}, {"bash": "allow"}, {"bash": "ask"}),
        ("ask", "allow", {"*": "ask"}),
        ({"bash": "allow", "*": "allow"}, {"bash": "deny"}, {"*": "allow", "bash": "deny"}),
        (
            {"bash": {"rm *": "allow", "*": "ask"}},
            {"bash": {"rm *": "deny", "ls": "allow"}},
            {"bash": {"*": "ask", "rm *": "deny"}},
        ),
        ({"edit": "deny"}, None, {"edit": "deny"}),
    ],
)
def test_in_1_x_the_laptop_rules_and_the_workstation_can_only_deny(node, laptop, workstation, expected):
    config = {"permission": workstation, "agent": {"build": {"permission": workstation}}}
    script = f"""
        const config = {json.dumps(config)}
        await (await plugin.server({{ client: {{}}, directory: "/" }})).config(config)
        const result = [config.permission, config.agent.build.permission]"""
    found = node(script, HANDOFF_RULES={"permission": laptop, "agent": {"build": laptop}})
    # The last rule that matches decides, so their order counts.
    assert json.dumps(found) == json.dumps([expected] * 2)


@pytest.mark.parametrize("auto", [False, True])
def test_in_2_the_stricter_side_decides_and_auto_lifts_no_denial(node, auto):
    rules = [
        ["shell", "*", "ask"],
        ["shell", "git *", "allow"],
        ["shell", "git push *", "deny"],
        ["read", "a.b", "allow"],
    ]
    cases = [
        ("shell", ["git status"], "allow", "allow"),
        ("shell", ["git"], "allow", "allow"),
        ("shell", ["gitk"], "allow", "ask"),
        ("shell", ["git status"], "ask", "ask"),
        ("shell", ["git status"], "deny", "deny"),
        ("shell", ["git status", "git push"], "allow", "deny"),
        ("shell", ["git push a\nb"], "allow", "deny"),
        ("read", ["aXb"], "allow", "ask"),
        ("edit", ["a.b"], "allow", "ask"),
    ]
    script = f"""
        let evaluate
        const quiet = {{ hook() {{}}, transform() {{}}, subscribe: () => [] }}
        const permission = {{ hook: (_, hook) => (evaluate = hook) }}
        const others = {{ session: quiet, tool: quiet, shell: quiet, command: quiet, event: quiet }}
        await plugin.setup({{ location: {{ directory: "/" }}, permission, ...others }})
        const result = []
        for (const [action, resources, effect] of {json.dumps(cases)}) {{
            const request = {{ agent: "new", action, resources, effect }}
            await evaluate(request)
            result.push(request.effect)
        }}"""
    expected = ["allow" if auto and case[-1] == "ask" else case[-1] for case in cases]
    assert node(script, HANDOFF_RULES={"build": rules}, HANDOFF_AUTO=auto) == expected


@pytest.mark.parametrize(
    ("choices", "happens", "expected"),
    [
        (["Always", "Yes", "No"], "yes", "Yes"),
        (["Always allow", "Allow once", "Deny"], "yes", "Allow once"),
        (["Always", "Yes", "No"], "no", "No"),
        (["Yes", "No"], "a yes to another question", "the user's choice"),
        (["Yes, always", "No"], "yes", "the user's choice"),
        (["Yes", "No"], "a fence", "No"),
    ],
)
def test_a_dialog_of_pis_gets_only_the_answer_to_its_own_id_and_only_for_once(node, choices, happens, expected):
    script = f"""
        import fs from "node:fs"
        const [board, handlers, happens] = [{json.dumps(board.root())}, {{}}, {json.dumps(happens)}]
        plugin({{ on: (event, handle) => (handlers[event] = handle), registerCommand() {{}} }})
        const select = (title, body, {{ signal }}) => new Promise((choose) => {{
            signal.onabort = () => choose(undefined)
            setTimeout(choose, {10_000 if expected in choices else 700}, "the user's choice")
        }})
        const sessionManager = {{ getSessionId: () => "s", getSessionFile() {{}}, getHeader() {{}} }}
        const ctx = {{ cwd: "/", ui: {{ select, confirm: select }}, sessionManager, abort() {{}} }}
        handlers.session_start({{}}, ctx)
        handlers.agent_start({{}}, ctx)
        const chosen = ctx.ui.select("Run it?", {json.dumps(choices)})
        await new Promise(setImmediate)
        const {{ questions }} = JSON.parse(fs.readFileSync(`${{board}}/sessions/pi/s@${{process.pid}}.json`))
        const question = happens.includes("another") ? "other" : Object.keys(questions)[0]
        const answer = {{ session: "s", kind: "answer", at: Date.now() / 1000, question, yes: happens !== "no" }}
        const name = happens === "a fence" ? "fences/pi/s" : "signals/pi/s.answer"
        fs.writeFileSync(`${{board}}/${{name}}.json`, JSON.stringify(answer))
        const result = await chosen"""
    assert node(script, "pi/extension.js") == expected
