"""Telling an agent's editor or app, finding its copy of the agent, and the bridge under Node."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from handoff.adapters import hosting, registry
from handoff.adapters.base import bundles, presence
from handoff.adapters.claude import folder_trust
from handoff.adapters.claude import hosts as claude_hosts
from handoff.adapters.claude.effective_settings import Layer, SetUp
from handoff.adapters.codex import hosts as codex_hosts
from handoff.adapters.support import host_tools, releases
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system.birth import birth
from integration.lab.support import program, write

STREAM = ["--output-format", "stream-json", "--input-format", "stream-json"]
EXTENSION = ".vscode/extensions/anthropic.claude-code-{}/resources/native-binary/claude"


def release(path, version):
    return str(write(path, f"#!/bin/sh\necho {version}\n", 0o755))


def table_of(*lineage, **variables):
    """The first command line has pid 10, its parent 11, and so on."""
    commands = dict(enumerate(lineage, 10))
    return SimpleNamespace(
        argv=lambda pid: commands.get(pid, []),
        parents=lambda pids: {pid: pid + 1 for pid in pids if pid + 1 in commands},
        environment=lambda pid: variables,
        cwd=lambda pid: "/",
    )


@pytest.mark.parametrize(
    ("hosts", "place", "words", "parents", "entry_point", "host"),
    [
        (claude_hosts, "bin/claude", ["-p", "hello"], [], "sdk-cli", ""),
        (claude_hosts, EXTENSION, ["--resume", "x"], [["bash"], ["/usr/share/code/code"]], "cli", ""),
        (claude_hosts, EXTENSION, STREAM, [], "claude-vscode", "vscode"),
        (claude_hosts, ".cursor-server/extensions/a/claude", STREAM, [], "claude-vscode", "cursor"),
        (claude_hosts, "claude-code/2.1.358/claude", STREAM, [], "claude-desktop", "claude-desktop"),
        (claude_hosts, "sdk/claude", STREAM, [["node", "/a/claude-agent-acp"], ["/a/zed-editor"]], "sdk-ts", "zed"),
        # A script that the user runs in an editor's terminal is not that editor's.
        (claude_hosts, "sdk/claude", STREAM, [["node", "my.js"], ["bash"], ["/a/zed-editor"]], "sdk-ts", "sdk"),
        (codex_hosts, "bin/codex", ["app-server", "--listen", "unix://"], [], "", ""),
        (codex_hosts, "Codex.app/Contents/Resources/codex", ["-c", "a=b", "app-server"], [], "", "codex-desktop"),
        (codex_hosts, "bin/codex", ["app-server"], [["node", "/JetBrains/codex-acp/index.js"]], "", "jetbrains"),
        (codex_hosts, "bin/codex", ["app-server"], [["python3", "client.py"]], "", "server"),
    ],
)
def test_a_process_shows_its_host(home, hosts, place, words, parents, entry_point, host):
    table = table_of([release(home / place, "1.0"), *words], *parents, CLAUDE_CODE_ENTRYPOINT=entry_point)
    assert hosts.host_of(table, 10) == host


@pytest.mark.parametrize(
    ("agent", "host", "link", "words"),
    [
        ("claude", "cursor", "cursor://anthropic.claude-code/open?session=ID", "window of the session's folder"),
        ("claude", "claude-desktop", "claude://resume?session=ID", "the Claude app"),
        ("codex", "vscode", "vscode://openai.chatgpt/local/ID", "VS Code"),
        ("codex", "codex-desktop", "codex://threads/ID", "the Codex app"),
        ("codex", "zed", None, "Import Threads, and pick ID"),
        ("opencode", "opencode-desktop", None, "pick ID"),
    ],
)
def test_each_host_has_a_link_or_steps(home, agent, host, link, words):
    found = hosting.reopening(registry.agent(agent), host, "ID")
    assert found.link == link and words in found.steps
    assert hosting.reopening(registry.agent(agent), "terminal", "ID") == (None, "")


def test_the_copy_that_runs_the_session_is_judged_and_an_update_may_remove_it(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setitem(releases.known()["claude"], "refused", {"2.0.1": "ignores the fence"})
    old = release(home / EXTENSION.format("2.0.1"), "2.0.1")
    on_path = release(home / "bin/claude", "2.1.358")
    releases.require_sound(registry.agent("claude").program, "this laptop")
    with pytest.raises(Failure, match=r"2\.0\.1 on this laptop ignores the fence"):
        releases.require_sound(registry.agent("claude", {bundles.VARIABLE: old}).program, "this laptop")

    new = release(home / EXTENSION.format("2.1.400"), "2.1.400")
    for path in (old, on_path):
        (home / path).unlink()
    agent = registry.agent("claude", {bundles.VARIABLE: old})
    assert (agent.program.version(), agent.resume_command("ID")[0]) == ("2.1.400", new)


def test_only_the_servers_that_no_setting_names_are_the_hosts():
    rows = [{"addedNames": ["mcp__ide__getDiagnostics", "mcp__my_db__query"]}, {"text": 'say "mcp__quoted__tool"'}]
    assert host_tools.servers_in(rows, ["my.db"]) == {"ide"}


@pytest.mark.parametrize(
    ("settings", "name", "text", "bypasses", "added"),
    [
        ({"hooks": {}, "env": {"A": "b"}}, ".claude/agents/a.md", "---\nname: a\n---\nhooks: none", False, ""),
        ({"permissions": {"allow": ["Bash"], "additionalDirectories": [".."]}}, "README", "", True, ""),
        ({"permissions": {"additionalDirectories": [".."]}}, "README", "", False, "the added folder .."),
        ({"statusLine": {"command": "x"}}, "README", "", True, "`statusLine`"),
        ({}, ".claude/agents/a.md", "---\nhooks:\n  Stop: []\n---\n", True, "`hooks` of the subagent a"),
        ({}, ".claude/skills/p/.claude-plugin/plugin.json", "{}", True, "the plugin p"),
        ({}, ".mcp.json", '{"mcpServers": {"s": {"headersHelper": "x"}}}', True, "`headersHelper` of s"),
    ],
)
def test_what_trust_would_turn_on_is_named(home, settings, name, text, bypasses, added):
    folder = home / "app"
    write(folder / name, text)
    answers = SimpleNamespace(rules=[], folders=[], effective=settings)
    set_up = SetUp(answers, [], {"projectSettings": Layer("project", settings, folder)}, "")
    found = list(folder_trust.limit(set_up, folder, bypasses))
    assert [(item.limit, added in item.stays) for item in found] == ([(True, True)] if added else [])


UNDER_NODE = """
const { default: plugin } = await import(process.argv[1])
const client = { session: { get: async ({ path }) => ({ data: { id: path.id, directory: process.cwd() } }) } }
const hooks = await plugin.server({ client, directory: process.cwd() })
const said = []
for (const sessionID of ["ses_free", "ses_away"]) {
  const calls = [
    hooks["chat.message"]({ sessionID }, { message: {}, parts: [{ text: "hello" }] }),
    hooks["tool.execute.before"]({ sessionID, tool: "bash", callID: "c" }, { args: { command: "ls" } }),
  ]
  said.push((await Promise.allSettled(calls)).map(({ reason }) => reason?.message ?? null))
}
console.log(JSON.stringify(said))
"""


def test_opencodes_bridge_fences_under_node_as_in_the_desktop_app(home):
    agent = registry.agent("opencode")
    agent.bridge.install()
    fences.put("opencode", "ses_away", Fence(FenceKind.AWAY, "abcdef", "This session went to ws."))
    command = [program("node"), "--input-type=module", "-e", UNDER_NODE, agent.bridge.file]
    result = subprocess.run(command, cwd=home, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == [[None, None], ["This session went to ws."] * 2]
    assert presence.records("opencode", ["ses_free"])[-1]["activity"] == "running_tool"
    assert hosting.with_host(agent, Session("opencode", "ses_free", "", str(home), 0)).host == "opencode-desktop"


def test_opencodes_desktop_app_counts_in_the_verdict_until_it_has_the_bridge(home):
    """A shell under the app's command line stands in for its Node process."""
    words = ["/opt/OpenCode/app", "-c", "echo; read line", "--utility-sub-type=node.mojom.NodeService"]
    bridge = registry.agent("opencode").bridge
    with subprocess.Popen(words, executable="/bin/sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as app:
        app.stdout.readline()
        assert [process.pid for process in bridge.unseen()] == [app.pid]
        board.write(board.PROCESSES, "opencode", str(app.pid), {"pid": app.pid, "birth": birth(app.pid), "bridge": "1"})
        assert bridge.unseen() == []
