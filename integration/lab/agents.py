"""How to set each real agent up offline, and drive it as its user would."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

from integration.lab import releases
from integration.lab.machine import Machine, Terminal
from integration.lab.support import TOOLS, free_port, program, write


class Driver:
    """What the tests know of one agent. Most methods return a command line, and do not run it."""

    # handoff's name for the agent.
    name: str
    # The name of its program.
    word: str
    # On the screen once it takes input.
    ready: str
    handoff_command = "/handoff"
    # If it holds a command until its turn has ended: the key that ends one.
    interrupt_key = ""
    # What makes the scripted model start a subagent, and run something that needs permission.
    subagent_prompt = ""
    risky_prompt = "RUN: touch risky"
    # The model that sessions choose, which is not the default one.
    model: str
    # What a request says in plan mode.
    planning = "Plan Mode"

    def binary(self, version: str = "") -> Path:
        """Return the path of the agent's program, installing that release if need be."""
        return releases.programs(self.name, version) / self.word

    def install(self, machine: Machine, url: str, key: str, version: str = "") -> None:
        """Put the agent on the machine's PATH, and point it at the scripted model with this key."""
        machine.provide(self.word, self.binary(version))
        machine.provide("node", program("node"))
        # Agents download these if they find none.
        machine.provide("rg", shutil.which("rg") or TOOLS / "bin/rg")
        machine.export(LAB_KEY=key)
        self.configure(machine, url, key)

    def configure(self, machine: Machine, url: str, key: str) -> None:
        """Write the settings with which the agent works offline, against the scripted model."""
        raise NotImplementedError

    def trust(self, machine: Machine, folder: Path) -> None:
        """Trust the folder, as the user would have at the agent's own question."""

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        """Set up a mode that asks before it runs `touch`, and give the command that starts the agent in it."""
        raise NotImplementedError

    def subscribe(self, machine: Machine, key: str) -> None:
        """Sign in as a subscription does, where the agent then treats a usage limit differently."""

    def interactive(self) -> list[str]:
        """Return the command that starts the agent's UI, in a mode that does not ask."""
        raise NotImplementedError

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        """Return the command that runs one turn with no UI, in this session or a new one."""
        raise NotImplementedError

    def latest(self, prompt: str) -> list[str]:
        """Return the command that runs one turn in whichever session the agent takes for this folder's last."""
        *words, prompt = self.one_shot(prompt)
        return [*words, "--continue", prompt] if words[-1] != "-p" else [*words[:-1], "--continue", "-p", prompt]

    def fork(self, session: str, prompt: str) -> list[str]:
        """Return the command that runs one turn in a copy of the session."""
        *words, prompt = self.one_shot(prompt, session)
        return [*words, "--fork", prompt]

    def rewind(self, terminal: Terminal) -> None:
        """Drop the last turn, and give no new prompt."""
        terminal.type("/undo")

    def plan(self, terminal: Terminal) -> None:
        """Switch to plan mode, and give no prompt."""
        terminal.press("BTab")
        terminal.wait_for("Plan")

    def resume(self, session: str, prompt: str) -> list[str]:
        """Return the quickest command to a first request that a user would leave running in a pane."""
        raise NotImplementedError


class OpenCode(Driver):
    name, word, ready, model = "opencode", "opencode", "ctrl+p", "m2"
    subagent_prompt = 'TOOL task {"description": "d", "prompt": "RUN: echo sub$((6*7))", "subagent_type": "general"}'

    def configure(self, machine: Machine, url: str, key: str, **settings: Any) -> None:
        folder = machine.home / ".config/opencode"
        models = {"m1": {}, "m2": {"variants": {"high": {"reasoningEffort": "high"}}}}
        options = {"baseURL": f"{url}/v1", "apiKey": "{env:LAB_KEY}"}
        lab = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": models}
        config = {"model": "lab/m1", "autoupdate": False, "share": "disabled", "enabled_providers": ["lab"]}
        write(folder / "opencode.json", json.dumps(config | {"provider": {"lab": lab}} | settings))
        # With a plugin present, 1.x would wait for npm.
        (folder / "node_modules").mkdir(exist_ok=True)
        write(folder / "package-lock.json", '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}')
        off = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD")
        machine.export(**{f"OPENCODE_DISABLE_{name}": "1" for name in off})

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        self.configure(machine, url, key, permission={"bash": {"*": "ask", "handoff doctor*": "deny"}})
        return self.interactive()

    def interactive(self) -> list[str]:
        return ["opencode", "--model", "lab/m2"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return ["opencode", "run", "--model", "lab/m2", *(["--session", session] if session else []), prompt]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["opencode", "run", "--pure", "--session", session, prompt]


class OpenCode2(OpenCode):
    # It draws its input box before its service is up, and drops an Enter until it can name the model.
    name, ready, planning = "opencode2", "m2", "Plan mode"
    subagent_prompt = 'TOOL subagent {"description": "d", "prompt": "RUN: echo sub$((6*7))", "agent": "general"}'

    def configure(self, machine: Machine, url: str, key: str, **settings: Any) -> None:
        # The UI takes no --model, so the laptop's default differs from the workstation's.
        super().configure(machine, url, key, **{"model": "lab/m2" if "laptop" in key else "lab/m1"} | settings)
        # Every home would otherwise use the same port.
        if not (service := machine.home / ".config/opencode/service.json").exists():
            write(service, json.dumps({"port": free_port()}))

    def interactive(self) -> list[str]:
        return ["opencode"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return ["opencode", "run", "--standalone", *super().one_shot(prompt, session)[2:]]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["opencode", "--standalone", "--session", session, "--prompt", prompt]


class Claude(Driver):
    name, word, model, interrupt_key = "claude", "claude", "claude-lab-2", "Escape"
    ready = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
    subagent_prompt = 'TOOL Agent {"description": "d", "prompt": "RUN: echo sub$((6*7))", "run_in_background": false}'

    def configure(self, machine: Machine, url: str, key: str) -> None:
        machine.export(ANTHROPIC_API_KEY=key, ANTHROPIC_BASE_URL=url, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        # Claude Code refuses to skip permissions as root, unless it is told that it is contained.
        machine.export(IS_SANDBOX="1")
        self._edit(machine, hasCompletedOnboarding=True, customApiKeyResponses={"approved": [key], "rejected": []})
        if "laptop" in key:
            write(machine.home / ".claude/settings.json", '{"skipDangerousModePermissionPrompt": true}\n')

    def _edit(self, machine: Machine, **fields: Any) -> dict[str, Any]:
        path = machine.home / ".claude.json"
        state = (json.loads(path.read_text()) if path.exists() else {}) | fields
        write(path, json.dumps(state))
        return state

    def trust(self, machine: Machine, folder: Path) -> None:
        projects = self._edit(machine).get("projects", {})
        self._edit(machine, projects=projects | {str(folder): {"hasTrustDialogAccepted": True}})

    def subscribe(self, machine: Machine, key: str) -> None:
        token = {"accessToken": key, "expiresAt": 4 * 10**12, "scopes": ["user:inference"], "subscriptionType": "max"}
        write(machine.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": token}))
        # A subscriber's Claude Code asks its maker about the account, so that gets a dead proxy.
        machine.export(ANTHROPIC_API_KEY="", HTTPS_PROXY=f"http://127.0.0.1:{free_port()}", NO_PROXY="127.0.0.1")

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        return [*self.interactive()[:-1], "default", "--disallowedTools", "Bash(handoff doctor:*)"]

    def interactive(self) -> list[str]:
        return ["claude", "--model", self.model, "--permission-mode", "bypassPermissions"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return [*self.interactive(), *(["--resume", session] if session else []), "-p", prompt]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["claude", "--resume", session, "--permission-mode", "default", prompt]

    def fork(self, session: str, prompt: str) -> list[str]:
        return [*self.one_shot(prompt, session), "--fork-session"]

    def rewind(self, terminal: Terminal) -> None:
        terminal.type("/rewind")
        terminal.wait_for("Restore the code")
        terminal.press("Up", "Enter")
        terminal.wait_for("Restore conversation")
        terminal.press("Enter")


class Codex(Driver):
    name, word, ready, model = "codex", "codex", "m2", "m2"
    handoff_command = "$handoff"
    subagent_prompt = 'TOOL multi_agent_v1.spawn_agent {"message": "RUN: echo sub$((6*7))"}'
    risky_prompt = (
        'TOOL exec_command {"cmd": "touch risky", "sandbox_permissions": "require_escalated", "justification": "x"}'
    )

    def configure(self, machine: Machine, url: str, key: str, sandbox: str = "danger-full-access") -> None:
        path = machine.home / ".codex/config.toml"
        later = path.read_text().partition("# end of the lab's part\n")[2] if path.exists() else ""
        own = f"""model = "m1"
model_provider = "lab"
sandbox_mode = "{sandbox}"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
[model_providers.lab]
name = "lab"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "LAB_KEY"
"""
        write(path, f"{own}# end of the lab's part\n{later}")
        write(machine.home / ".codex/app-server-daemon/settings.json", '{"updater": {"autoUpdateEnabled": false}}')

    def trust(self, machine: Machine, folder: Path) -> None:
        path, entry = machine.home / ".codex/config.toml", f'\n[projects."{folder}"]\ntrust_level = "trusted"\n'
        if entry not in path.read_text():
            write(path, path.read_text() + entry)

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        self.configure(machine, url, key, sandbox="read-only")
        return self.interactive()

    def interactive(self) -> list[str]:
        return ["codex", "-m", "m2"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return ["codex", "exec", "-C", ".", "-m", "m2", *(["resume", session] if session else []), prompt]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["codex", "resume", "--no-daemon", "-C", ".", session, prompt]

    def latest(self, prompt: str) -> list[str]:
        return ["codex", "exec", "resume", "--last", prompt]

    def fork(self, session: str, prompt: str) -> list[str]:
        return ["codex", "exec", "fork", session, prompt]

    def rewind(self, terminal: Terminal) -> None:
        terminal.press("Escape", "Escape", "Enter")


class Pi(Driver):
    name, word, ready, model = "pi", "pi", "m2", "m2"

    def configure(self, machine: Machine, url: str, key: str) -> None:
        models = [{"id": "m1"}, {"id": "m2"}]
        lab = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "!echo $LAB_KEY", "models": models}
        write(machine.home / ".pi/agent/models.json", json.dumps({"providers": {"lab": lab}}))
        machine.export(PI_OFFLINE="1")
        if "laptop" in key:
            write(machine.home / ".pi/agent/settings.json", '{"defaultProvider": "lab", "defaultModel": "m2"}')

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        asks = (
            "/touch/.test(input.command) && !(await ui.confirm('Run it?', input.command)) ? { block: true } : undefined"
        )
        extension = f"export default (pi) => pi.on('tool_call', async ({{ input }}, {{ ui }}) => ({asks}))"
        write(machine.home / ".pi/agent/extensions/careful.js", extension)
        return self.interactive()

    def interactive(self) -> list[str]:
        return ["pi", "--model", "lab/m2"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return [*self.interactive(), *(["--session", session] if session else []), "-p", prompt]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["pi", "--session", session, prompt]

    def fork(self, session: str, prompt: str) -> list[str]:
        return [*self.interactive(), "--fork", session, "-p", prompt]

    def rewind(self, terminal: Terminal) -> None:
        terminal.type("/tree")
        terminal.press("Up", "Enter")
        terminal.wait_for("Summarize branch?")
        terminal.press("Enter")


class Copilot(Driver):
    name, word, ready, model = "copilot", "copilot", "m2", "m2"
    interrupt_key, planning = "C-c", "<plan_mode>"
    subagent_prompt = (
        'TOOL task {"name": "n", "description": "d", "prompt": "RUN: echo sub$((6*7))", '
        '"agent_type": "general-purpose"}'
    )

    def configure(self, machine: Machine, url: str, key: str) -> None:
        machine.export(COPILOT_OFFLINE="true", COPILOT_AUTO_UPDATE="false")
        machine.export(COPILOT_MODEL="m2" if "laptop" in key else "m1")
        machine.export(COPILOT_PROVIDER_BASE_URL=f"{url}/v1", COPILOT_PROVIDER_API_KEY=key)
        # It counts tokens itself, and would compact the benchmark's history.
        machine.export(COPILOT_PROVIDER_MAX_PROMPT_TOKENS="2000000")
        # It unpacks 235 MB at its first start in a home.
        machine.export(COPILOT_PKG_CACHE_HOME=str((machine.bin / self.word).readlink().parents[2] / "cache"))

    def trust(self, machine: Machine, folder: Path) -> None:
        path = machine.home / ".copilot/config.json"
        state = json.loads(re.sub(r"(?m)^//.*", "", path.read_text())) if path.exists() else {}
        write(path, json.dumps(state | {"trustedFolders": [*state.get("trustedFolders", []), str(folder)]}))

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        return [*self.interactive()[:-1], "--deny-tool=shell(handoff doctor)"]

    def interactive(self) -> list[str]:
        return ["copilot", "--model", "m2", "--allow-all"]

    def one_shot(self, prompt: str, session: str | None = None) -> list[str]:
        return [*self.interactive(), *([f"--resume={session}"] if session else []), "-p", prompt]

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["copilot", "--allow-all", f"--resume={session}", "-i", prompt]

    def fork(self, session: str, prompt: str) -> list[str]:
        """Resume the session instead. Copilot CLI forks only in its UI, which test_habits.py covers."""
        return self.one_shot(prompt, session)

    def rewind(self, terminal: Terminal) -> None:
        terminal.type("/rewind")
        terminal.wait_for("Rewind to a previous point")
        terminal.press("Enter")
        terminal.wait_for("Conversation only")
        terminal.press("Enter")


class Omp(Pi):
    name, word = "omp", "omp"
    handoff_command, planning = "/workstation", "exit plan mode"
    subagent_prompt = 'TOOL task {"context": "c", "tasks": [{"task": "RUN: echo sub$((6*7))"}]}'

    def configure(self, machine: Machine, url: str, key: str) -> None:
        machine.provide("bun", self.binary().with_name("bun"))
        models = [{"id": id, "contextWindow": 2_000_000} for id in ("m1", "m2")]
        lab = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "LAB_KEY", "models": models}
        write(machine.home / ".omp/agent/models.yml", json.dumps({"providers": {"lab": lab}}))
        # Unless they are turned off, it looks for local model servers and for a newer version.
        own = {"setupVersion": 2, "disabledProviders": ["ollama", "llama.cpp", "lm-studio"]}
        own |= {"startup": {"checkUpdate": False}, "modelRoles": {"default": "lab/m2" if "laptop" in key else "lab/m1"}}
        write(machine.home / ".omp/agent/config.yml", json.dumps(own))
        machine.export(HTTPS_PROXY=f"http://127.0.0.1:{free_port()}", NO_PROXY="127.0.0.1")

    def careful(self, machine: Machine, url: str, key: str) -> list[str]:
        denied = {"bash": {"patterns": [{"match": "handoff doctor*", "approval": "deny"}]}}
        path = write(machine.home / "careful.yml", json.dumps(denied))
        return [*self.interactive(), "--approval-mode", "always-ask", "--config", str(path)]

    def interactive(self) -> list[str]:
        return ["omp", "--model", "lab/m2"]

    def plan(self, terminal: Terminal) -> None:
        terminal.type("/plan")
        terminal.wait_for("Plan mode enabled")

    def resume(self, session: str, prompt: str) -> list[str]:
        return ["omp", "--resume", session, prompt]

    def rewind(self, terminal: Terminal) -> None:
        terminal.type("/tree")
        terminal.press("Up", "Enter")
        terminal.wait_for("Navigated to")


DRIVERS = {each.name: each for each in (OpenCode(), OpenCode2(), Claude(), Codex(), Pi(), Copilot(), Omp())}
