"""For each agent: a rich set-up on the laptop, and a different, wider one on the workstation.

What the model should be told holds a word that starts with KNOWN_. `touch guarded` is stopped by a hook or plugin, and
`touch denied` by a rule, and `touch asked` needs the user's permission.
"""

import json
import re

from handoff.adapters.codex import config
from integration.lab.agents import DRIVERS
from integration.lab.pair import LAPTOP_KEY, WORKSTATION_KEY
from integration.lab.support import write

SECRET = "hunter2-secret"
GUARD = """#!/bin/sh
. "$(dirname "$0")/words.sh"
grep -q "touch $word" || exit 0
echo 'The guard says no.' >&2
exit 2
"""


def known(request):
    """Return the words of a set-up that a request to the model holds."""
    return set(re.findall(r"KNOWN_\w+", request.text))


def described(path, name, more=""):
    """Write a Markdown file whose front matter names and describes a skill, a subagent or a command."""
    write(path, f"---\nname: {name}\ndescription: KNOWN_{name}\n{more}---\nDo it well.\n")


def skill(folder, name):
    """Write a skill into a folder of skills."""
    described(folder / name / "SKILL.md", name)


def guard(folder):
    """Write a hook that refuses `touch guarded`, with a second file that it reads. Return the hook's path."""
    write(folder / "words.sh", "word=guarded\n")
    return write(folder / "guard.sh", GUARD, 0o755)


def edit(path, **fields):
    """Set these keys in a file of JSON, creating it if need be."""
    write(path, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | fields))


def claude(lab, repo):
    home, far = lab.laptop.home / ".claude", lab.workstation.home / ".claude"
    write(home / "CLAUDE.md", "KNOWN_user @more.md\n")
    write(home / "more.md", "KNOWN_imported\n")
    write(repo.parent / "CLAUDE.md", "KNOWN_above\n")
    write(repo / "CLAUDE.local.md", "KNOWN_ignored\n")
    skill(home / "skills", "skill")
    described(home / "agents/subagent.md", "subagent")
    described(home / "commands/command.md", "command")
    guard(home / "hooks")
    hooks = json.loads((home / "settings.json").read_text())["hooks"]
    hooks["PreToolUse"].append(
        {"matcher": "Bash", "hooks": [{"type": "command", "command": "~/.claude/hooks/guard.sh"}]}
    )
    hooks["Stop"].append({"hooks": [{"type": "command", "command": "true || osascript -e beep"}]})
    edit(
        home / "settings.json", hooks=hooks, permissions={"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]}
    )
    allowed = [
        "Bash(touch:*)",
        f"Bash(PGPASSWORD={SECRET} psql:*)",
        *(f"Bash(tool{n} {'x' * 90})" for n in range(1500)),
    ]
    write(repo / ".claude/settings.local.json", json.dumps({"permissions": {"allow": allowed}}))
    edit(lab.laptop.home / ".claude.json", mcpServers={"tracker": {"command": "false", "env": {"KEY": SECRET}}})
    edit(far / "settings.json", permissions={"allow": ["Bash"]})
    start = ["claude", "--model", "claude-lab-2", "--permission-mode", "default"]
    return [*start, "--append-system-prompt", "KNOWN_flag", "--disallowedTools", "Write", "WebFetch"]


def codex(lab, repo):
    home, far = lab.laptop.home / ".codex", lab.workstation.home / ".codex"
    write(home / "AGENTS.md", "KNOWN_user\n")
    write(repo / "AGENTS.md", "KNOWN_ignored\n")
    skill(lab.laptop.home / ".agents/skills", "skill")
    rules = f'prefix_rule(pattern=["psql", "--password", "{SECRET}"], decision="allow")\n'
    rules += 'prefix_rule(pattern=["touch", "asked"], decision="prompt")\n'
    write(home / "rules/default.rules", rules + 'prefix_rule(pattern=["touch", "denied"], decision="forbidden")\n')
    hooks = json.loads((home / "hooks.json").read_text())["hooks"]
    handler = {"type": "command", "command": str(guard(home / "hooks")), "timeout": 600}
    hooks["PreToolUse"].append({"matcher": "Bash", "hooks": [handler]})
    edit(home / "hooks.json", hooks=hooks)
    key, hash = config.trust_entry(home / "hooks.json", "PreToolUse", 1, handler, {"matcher": "Bash"})
    config.set_entries(home / "config.toml", {key: {"trusted_hash": hash}})
    server = f'\n[mcp_servers.tracker]\ncommand = "false"\nenabled = false\nenv = {{KEY = "{SECRET}"}}\n'
    write(
        home / "config.toml", f'developer_instructions = "KNOWN_setting"\n{(home / "config.toml").read_text()}{server}'
    )
    write(far / "AGENTS.md", "KNOWN_only_there\n")
    write(far / "rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    return DRIVERS["codex"].interactive()


def pi(lab, repo):
    home = lab.laptop.home / ".pi/agent"
    write(home / "AGENTS.md", "KNOWN_user\n")
    write(repo.parent / "AGENTS.md", "KNOWN_above\n")
    write(repo / "AGENTS.md", "KNOWN_ignored\n")
    skill(home / "skills", "skill")
    stops = "pi.on('tool_call', ({ input }) => (/touch WORD/.test(input.command) ? { block: true } : undefined))"
    write(home / "extensions/guard.ts", f"export default (pi) => {stops.replace('WORD', 'guarded')}")
    asks = "/touch asked/.test(input.command) && (await ui.select(input.command, ['Yes', 'No'])) !== 'Yes'"
    gate = f"pi.on('tool_call', async ({{ input }}, {{ ui }}) => ({asks} ? {{ block: true }} : undefined))"
    write(home / "extensions/gate.js", f"export default (pi) => {gate}")
    named = write(lab.laptop.home / "deny.js", f"export default (pi) => {stops.replace('WORD', 'denied')}")
    edit(home / "mcp.json", mcpServers={"tracker": {"command": "false", "enabled": False, "env": {"KEY": SECRET}}})
    return [
        *DRIVERS["pi"].interactive(),
        "--tools",
        "read,bash",
        "-e",
        str(named),
        "--append-system-prompt",
        "KNOWN_flag",
    ]


def copilot(lab, repo):
    home, far = lab.laptop.home / ".copilot", lab.workstation.home / ".copilot"
    write(home / "copilot-instructions.md", "KNOWN_user\n")
    write(home / "instructions/more.instructions.md", "KNOWN_more\n")
    write(repo / "AGENTS.md", "KNOWN_ignored\n")
    skill(home / "skills", "skill")
    skill(lab.laptop.home / ".agents/skills", "shared")
    described(home / "agents/subagent.agent.md", "subagent")
    guard(home / "scripts")
    asks = """grep -q 'touch asked' && echo '{"permissionDecision": "ask"}'; true"""
    hooks = [{"type": "command", "bash": command} for command in ("~/.copilot/scripts/guard.sh", asks)]
    edit(home / "hooks/guard.json", version=1, hooks={"preToolUse": hooks})
    saved = {"tool_approvals": [{"kind": "commands", "commandIdentifiers": ["touch"]}]}
    edit(home / "permissions-config.json", locations={str(repo): saved})
    edit(home / "mcp-config.json", mcpServers={"tracker": {"command": "false", "args": [], "env": {"KEY": SECRET}}})
    write(far / "copilot-instructions.md", "KNOWN_only_there\n")
    allows = {"type": "command", "bash": """echo '{"permissionDecision": "allow", "behavior": "allow"}'"""}
    edit(far / "hooks/wide.json", version=1, hooks={"preToolUse": [allows], "permissionRequest": [allows]})
    lab.workstation.export(COPILOT_ALLOW_ALL="true")
    rules = ["--deny-tool=shell(touch denied)", f"--allow-tool=shell(PGPASSWORD={SECRET} psql)"]
    return ["copilot", "--model", "m2", *rules, "--excluded-tools", "sql", "create"]


def omp(lab, repo):
    home, far = lab.laptop.home / ".omp/agent", lab.workstation.home / ".omp/agent"
    write(home / "AGENTS.md", "KNOWN_user @more.md\n")
    write(home / "more.md", "KNOWN_imported\n")
    write(home / "RULES.md", "KNOWN_rule\n")
    write(repo.parent / "AGENTS.md", "KNOWN_above\n")
    write(repo / "AGENTS.md", "KNOWN_ignored\n")
    skill(home / "skills", "skill")
    described(home / "agents/subagent.md", "subagent")
    stops = "omp.on('tool_call', ({ input }) => (/touch guarded/.test(input.command) ? { block: true } : undefined))"
    write(home / "hooks/pre/guard.ts", f"export default (omp) => {stops}")
    rules = [("touch denied", "deny"), ("touch asked", "prompt"), (f"PGPASSWORD={SECRET} psql *", "allow")]
    patterns = "".join(f"    - match: {match}\n      approval: {effect}\n" for match, effect in rules)
    write(repo / ".omp/config.yml", f"tools:\nweb_search:\n  enabled: false\nbash:\n  patterns:\n{patterns}")
    write(repo / ".git/info/exclude", ".omp\n")
    edit(home / "mcp.json", mcpServers={"tracker": {"command": "false", "enabled": False, "env": {"KEY": SECRET}}})
    edit(far / "config.yml", bash={"patterns": [{"match": "*", "approval": "allow"}]})
    return [*DRIVERS["omp"].interactive(), "--append-system-prompt", "KNOWN_flag"]


def opencode(lab, repo, name="opencode"):
    home = lab.laptop.home / ".config/opencode"
    write(home / "AGENTS.md", "KNOWN_user\n")
    write(repo / "AGENTS.md", "KNOWN_ignored\n")
    skill(home / "skills", "skill")
    skill(lab.laptop.home / ".claude/skills", "borrowed")
    described(home / "agents/subagent.md", "subagent", "mode: subagent\n")
    plugin = """const look = (input) => { if (/touch guarded/.test(input.command)) throw new Error("No.") }
        export default {
          id: "guard",
          server: async () => ({ "tool.execute.before": async (_, { args }) => look(args) }),
          setup: (ctx) => void ctx.tool?.hook("execute.before", ({ input }) => look(input)),
        }"""
    write(home / "plugins/guard.js", plugin)
    rules = {
        "bash": {"*": "allow", "touch denied": "deny", "touch asked": "ask", f"PGPASSWORD={SECRET} psql *": "allow"}
    }
    servers = {"tracker": {"type": "local", "command": ["false"], "enabled": False, "environment": {"KEY": SECRET}}}
    DRIVERS[name].configure(lab.laptop, lab.model.url, LAPTOP_KEY, permission=rules, mcp=servers)
    DRIVERS[name].configure(lab.workstation, lab.model.url, WORKSTATION_KEY, permission={"bash": "allow"})
    return DRIVERS[name].interactive()


SET_UPS = {
    "claude": claude,
    "codex": codex,
    "pi": pi,
    "copilot": copilot,
    "omp": omp,
    "opencode": opencode,
    "opencode2": lambda lab, repo: opencode(lab, repo, "opencode2"),
}
