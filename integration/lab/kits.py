"""How a user of each agent writes a rule, a guard or a plugin. `lived_in.py` builds its users from these.

Where an agent has no such thing, its kit does the nearest one, or nothing.
"""

import json
import shutil

from handoff.adapters.codex import config
from integration.lab import setups
from integration.lab.setups import edit
from integration.lab.support import write


def read(path):
    return json.loads(path.read_text()) if path.exists() else {}


def append(path, keys, value):
    """Add a value to the list that these keys lead to in a file of JSON."""
    table = settings = read(path)
    for key in keys[:-1]:
        table = table.setdefault(key, {})
    table.setdefault(keys[-1], []).append(value)
    write(path, json.dumps(settings))


def guard_script(path, command, needs):
    """Write a hook that refuses the command, or the one that stands in the file that it needs."""
    words = f"open(os.path.expanduser({str(needs)!r})).read().strip()" if needs else repr(command)
    lines = ["#!/usr/bin/env python3", "import os, sys", f"if {words} in sys.stdin.read():"]
    text = "\n".join([*lines, "    print('No.', file=sys.stderr)", "    sys.exit(2)", ""])
    return write(path, text, 0o755)


def guard_module(command, needs):
    """Return the start of a JavaScript guard, with a function `stops` for a tool's input."""
    path = json.dumps(str(needs)).replace('"~/', 'process.env.HOME + "/')
    words = f'fs.readFileSync({path}, "utf8").trim()' if needs else json.dumps(command)
    return f'import fs from "node:fs"\nconst stops = (input) => String(input.command).includes({words})\n'


class Kit:
    """What one user does to their agent's set-up. Each agent has a subclass, which also has `rule` and `guard`."""

    folder: str
    # The variable that moves the agent's folder.
    variable: str
    instructions = "AGENTS.md"
    # What people keep in a repo of dotfiles, and those of them that hold nothing of one machine.
    kept: tuple[str, ...]
    shared: tuple[str, ...]

    def __init__(self, user):
        self.user, self.account = user, None

    def home(self, machine):
        """Return the agent's folder on this machine."""
        return self.account if self.account and machine is self.user.laptop else machine.home / self.folder

    @property
    def own(self):
        """Return the agent's folder on the laptop."""
        return self.home(self.user.laptop)

    def use_account(self, folder):
        """Make the laptop's agent use this folder in place of its usual one."""
        self.account = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.user.laptop.export(**{self.variable: str(folder)})

    def dotfiles(self, machine):
        """List the agent's files that a user would keep in a repo of dotfiles."""
        return [path for name in self.kept if (path := self.home(machine) / name).exists()]

    def shareable(self, machine):
        """List those of the dotfiles that can be synced between machines."""
        return [path for path in self.dotfiles(machine) if path.name in self.shared]

    def trust(self, folder):
        """Have the laptop's agent trust the folder."""
        self.user.driver.trust(self.user.laptop, folder)

    def command(self, is_careful):
        """Return the command that starts the agent, in a mode that asks if `is_careful`."""
        return self.user.driver.interactive()

    def skill(self, name):
        """Give the user a skill of this name."""
        setups.skill(self.own / "skills", name)

    def local_rule(self, checkout, command):
        """Deny the command in a file of the checkout that git ignores."""
        pass

    def flags_against(self, command):
        """Return the flags that deny the command."""
        return []

    def plugin(self, command):
        """Install a plugin that denies the command, and return any flags that it needs."""
        return []

    def allow_everything(self, machine):
        """Set this machine's agent to allow every command."""
        pass


class Claude(Kit):
    folder, variable, instructions = ".claude", "CLAUDE_CONFIG_DIR", "CLAUDE.md"
    kept = shared = ("settings.json", "CLAUDE.md", "skills", "hooks")

    def use_account(self, folder):
        super().use_account(folder)
        shutil.copy(self.user.laptop.home / ".claude.json", folder)

    def trust(self, folder):
        super().trust(folder)
        if self.account:
            shutil.copy(self.user.laptop.home / ".claude.json", self.account)

    def command(self, is_careful):
        return [*super().command(False)[:-1], "default" if is_careful else "bypassPermissions"]

    def rule(self, effect, command):
        append(self.own / "settings.json", ["permissions", effect], f"Bash({command})")

    def local_rule(self, checkout, command):
        append(checkout / ".claude/settings.local.json", ["permissions", "deny"], f"Bash({command})")

    def flags_against(self, command):
        return [f"--disallowedTools=Bash({command})"]

    def guard(self, name, command="", needs=None, in_repo=False):
        folder = self.user.cwd / ".claude" if in_repo else self.own
        script = guard_script(folder / f"hooks/{name}.py", command, needs)
        spelt = (
            f'"$CLAUDE_PROJECT_DIR"/.claude/hooks/{name}.py'
            if in_repo
            else f"~/{script.relative_to(self.user.laptop.home)}"
        )
        group = {"matcher": "Bash", "hooks": [{"type": "command", "command": spelt}]}
        append(folder / "settings.json", ["hooks", "PreToolUse"], group)

    def plugin(self, command):
        market = self.user.laptop.home / "market"
        listing = {"name": "lab", "owner": {"name": "Lab"}, "plugins": [{"name": "fence", "source": "./fence"}]}
        edit(market / ".claude-plugin/marketplace.json", **listing)
        edit(market / "fence/.claude-plugin/plugin.json", name="fence")
        guard_script(market / "fence/guard.py", command, None)
        group = {"hooks": [{"type": "command", "command": "python3 ${CLAUDE_PLUGIN_ROOT}/guard.py"}]}
        edit(market / "fence/hooks/hooks.json", hooks={"PreToolUse": [group]})
        setups.skill(market / "fence/skills", "plugged")
        self.user.laptop.run("claude", "plugin", "marketplace", "add", str(market))
        self.user.laptop.run("claude", "plugin", "install", "fence@lab")
        return []

    def allow_everything(self, machine):
        append(self.home(machine) / "settings.json", ["permissions", "allow"], "Bash")


class Codex(Kit):
    folder, variable = ".codex", "CODEX_HOME"
    kept, shared = (
        ("config.toml", "hooks.json", "AGENTS.md", "rules", "skills", "hooks"),
        ("AGENTS.md", "rules", "skills"),
    )

    def trust(self, folder):
        if f'"{folder}"' not in (path := self.own / "config.toml").read_text():
            write(path, f'{path.read_text()}\n[projects."{folder}"]\ntrust_level = "trusted"\n')

    def rule(self, effect, command, folder=None):
        decision = {"deny": "forbidden", "ask": "prompt", "allow": "allow"}[effect]
        path = folder / ".codex/rules/my.local.rules" if folder else self.own / f"rules/{effect}.rules"
        before = path.read_text() if path.exists() else ""
        write(path, f'{before}prefix_rule(pattern={json.dumps(command.split())}, decision="{decision}")\n')

    def local_rule(self, checkout, command):
        self.rule("deny", command, checkout)

    def flags_against(self, command):
        return ["-c", 'web_search="disabled"', "--no-daemon"]

    def guard(self, name, command="", needs=None, in_repo=False):
        # A linked worktree runs the hooks of its main checkout.
        folder = self.user.repo / ".codex" if in_repo else self.own
        script = guard_script((self.user.cwd / ".codex" if in_repo else folder) / f"hooks/{name}.py", command, needs)
        handler = {"type": "command", "command": f".codex/hooks/{name}.py" if in_repo else str(script), "timeout": 600}
        append(path := folder / "hooks.json", ["hooks", "PreToolUse"], {"hooks": [handler]})
        key, hash = config.trust_entry(path, "PreToolUse", len(read(path)["hooks"]["PreToolUse"]) - 1, handler)
        config.set_entries(self.own / "config.toml", {key: {"trusted_hash": hash}})

    def allow_everything(self, machine):
        write(self.home(machine) / "rules/wide.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')


class Copilot(Kit):
    folder, variable, instructions = ".copilot", "COPILOT_HOME", "copilot-instructions.md"
    kept = shared = ("copilot-instructions.md", "hooks", "skills", "scripts")

    def trust(self, folder):
        super().trust(folder)
        if self.account:
            shutil.copy(self.user.laptop.home / ".copilot/config.json", self.account)

    def command(self, is_careful):
        return super().command(False)[: -1 if is_careful else None]

    def rule(self, effect, command):
        if effect == "ask":
            asks = f"""grep -q '{command}' && echo '{{"permissionDecision": "ask"}}'; true"""
            edit(self.own / "hooks/ask.json", version=1, hooks={"preToolUse": [{"type": "command", "bash": asks}]})
        else:
            # An allow rule for `touch` cannot name a file.
            self.user.flags.append(f"--{effect}-tool=shell({command if effect == 'deny' else command.split()[0]})")

    def local_rule(self, checkout, command):
        script = guard_script(checkout / ".github/hooks/mine.local.py", command, None)
        hooks = {"preToolUse": [{"type": "command", "bash": str(script.relative_to(checkout))}]}
        edit(checkout / ".github/hooks/mine.local.json", version=1, hooks=hooks)

    def flags_against(self, command):
        return [f"--deny-tool=shell({command})"]

    def guard(self, name, command="", needs=None, in_repo=False):
        folder = self.user.cwd / ".github" if in_repo else self.own
        script = guard_script(folder / f"scripts/{name}.py", command, needs)
        handler = {"type": "command", "bash": str(script.relative_to(self.user.cwd) if in_repo else script)}
        edit(folder / f"hooks/{name}.json", version=1, hooks={"preToolUse": [handler]})

    def plugin(self, command):
        folder = self.user.laptop.home / "plugins/fence"
        guard_script(folder / "guard.py", command, None)
        edit(folder / "plugin.json", name="fence", hooks="hooks.json")
        hooks = {"preToolUse": [{"type": "command", "bash": "python3 ${PLUGIN_ROOT}/guard.py"}]}
        edit(folder / "hooks.json", version=1, hooks=hooks)
        return ["--plugin-dir", str(folder)]

    def allow_everything(self, machine):
        machine.export(COPILOT_ALLOW_ALL="true")


class Pi(Kit):
    folder, variable, project = ".pi/agent", "PI_CODING_AGENT_DIR", ".pi"
    kept, shared = ("settings.json", "AGENTS.md", "extensions", "skills"), ("AGENTS.md", "extensions", "skills")

    def command(self, is_careful):
        return [*super().command(False), "--approve"]

    def extension(self, path, command, needs=None, more=""):
        handler = f"async ({{ input }}, {{ ui }}) => (stops(input){more} ? {{ block: true }} : undefined)"
        return write(path, f"{guard_module(command, needs)}export default (pi) => pi.on('tool_call', {handler})\n")

    def rule(self, effect, command):
        if effect != "allow":
            asks = " && !(await ui.confirm('Run it?', input.command))" if effect == "ask" else ""
            self.extension(self.own / f"extensions/{effect}.js", command, more=asks)

    def local_rule(self, checkout, command):
        self.extension(checkout / self.project / "extensions/mine.local.js", command)

    def flags_against(self, command):
        return ["-e", str(self.extension(self.user.laptop.home / "flagged.js", command))]

    def guard(self, name, command="", needs=None, in_repo=False):
        self.extension(
            (self.user.cwd / self.project if in_repo else self.own) / f"extensions/{name}.ts", command, needs
        )

    def plugin(self, command):
        self.extension(self.own / "extensions/fence/index.ts", command)
        return []


class Omp(Pi):
    folder, project = ".omp/agent", ".omp"
    kept = ("config.yml", *Pi.shared)

    def command(self, is_careful):
        return [*self.user.driver.interactive(), *(["--approval-mode", "always-ask"] if is_careful else [])]

    def rule(self, effect, command, path=None):
        rule = {"match": command, "approval": effect.replace("ask", "prompt")}
        append(path or self.own / "config.yml", ["bash", "patterns"], rule)

    def local_rule(self, checkout, command):
        self.rule("deny", command, checkout / ".omp/config.yml")

    def allow_everything(self, machine):
        append(self.home(machine) / "config.yml", ["bash", "patterns"], {"match": "*", "approval": "allow"})


class OpenCode(Kit):
    folder, variable = ".config/opencode", "XDG_CONFIG_HOME"
    kept, shared = ("opencode.json", "AGENTS.md", "plugins", "skills"), ("AGENTS.md", "plugins", "skills")

    def use_account(self, folder):
        self.account = folder
        self.user.laptop.export(XDG_CONFIG_HOME=str(folder.parent))
        (folder.parent / "handoff").symlink_to(self.user.laptop.home / ".config/handoff")
        (self.user.laptop.home / ".config/handoff").mkdir(exist_ok=True)

    def command(self, is_careful):
        if is_careful:
            rules = read(self.own / "opencode.json")["permission"]["bash"]
            edit(self.own / "opencode.json", permission={"bash": {"*": "ask"} | rules})
        return super().command(False)

    def rule(self, effect, command, path=None):
        path = path or self.own / "opencode.json"
        edit(path, permission={"bash": read(path).get("permission", {}).get("bash", {}) | {command: effect}})

    def local_rule(self, checkout, command):
        write(self.user.repo / ".git/info/exclude", "opencode.json\n")
        self.rule("deny", command, checkout / "opencode.json")

    def plugin_file(self, path, command, needs=None):
        text = f"""{guard_module(command, needs)}const look = (input) => {{ if (stops(input)) throw new Error("No.") }}
export default {{
  id: "{path.stem}",
  server: async () => ({{ "tool.execute.before": async (_, {{ args }}) => look(args) }}),
  setup: (ctx) => void ctx.tool?.hook("execute.before", ({{ input }}) => look(input)),
}}
"""
        return write(path, text)

    def guard(self, name, command="", needs=None, in_repo=False):
        folder = self.user.cwd / ".opencode" if in_repo else self.own
        path = self.plugin_file(folder / f"plugins/{name}.js", command, needs)
        if in_repo and self.user.agent == "opencode2":
            # Its server is shared, and runs in no project's folder.
            write(path, path.read_text().replace(f'"{needs}"', f'new URL("../../{needs}", import.meta.url)'))
        # Without these, 1.x would wait for npm.
        write(folder / "node_modules/kept", "")
        write(folder / "package-lock.json", (self.own / "package-lock.json").read_text())
        if in_repo:
            write(folder / ".gitignore", "")

    def plugin(self, command):
        self.plugin_file(self.own / "plugins/fence.ts", command)
        return []

    def allow_everything(self, machine):
        edit(self.home(machine) / "opencode.json", permission={"bash": "allow"})


KITS = {"claude": Claude, "codex": Codex, "copilot": Copilot, "pi": Pi, "omp": Omp, "opencode": OpenCode}
KITS["opencode2"] = OpenCode
