"""The programs through which editors and desktop apps run an agent, driven as those hosts drive them.

The extensions and apps themselves are in no registry. So each row runs the real SDK, server or adapter that they run,
from the place where they bundle it, on a laptop that has no agent on its PATH.
"""

from __future__ import annotations

import json
import subprocess
import threading
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil

from integration.lab import releases
from integration.lab.agents import DRIVERS
from integration.lab.machine import Machine
from integration.lab.support import CHECKOUT, free_port, until

Message = dict[str, Any]


class Host:
    """A running editor or app, with what it has been told by its agent."""

    agent: str
    # What `handoff sessions` calls it.
    name: str
    # What messages call the agent in it.
    called: str
    # The link that opens a session in it, if it has one.
    link = ""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.heard: list[Message] = []
        self._process: subprocess.Popen[str] | None = None

    def install(self) -> None:
        """Take the agent off the PATH, and put it where this host keeps it."""
        (self.machine.bin / DRIVERS[self.agent].word).unlink(missing_ok=True)

    def launch(self, cwd: Path, *options: str) -> None:
        """Start the host with this folder open. `options` are flags for the program that it runs."""
        raise NotImplementedError

    def open(self, cwd: Path, session: str | None = None) -> str:
        """Open this session, or a new one, in a mode that does not ask. Return its id."""
        raise NotImplementedError

    def prompt(self, session: str, text: str) -> Callable[[], object]:
        """Give a prompt. Return a function that says whether the host has seen the turn end."""
        raise NotImplementedError

    def listed(self, cwd: Path) -> list[str]:
        """List the sessions that the host's own list has for this folder."""
        raise NotImplementedError

    def shown(self) -> str:
        """Return all that the host has been given to show."""
        return json.dumps(self.heard)

    def turn(self, session: str, text: str) -> None:
        """Give a prompt, and wait until its turn has ended."""
        until(self.prompt(session, text), explain=lambda: self.shown()[-2000:])

    def quit(self) -> None:
        """End the host, and all that it has started."""
        assert self._process
        family = [*psutil.Process(self._process.pid).children(recursive=True), psutil.Process(self._process.pid)]
        for process in family:
            with suppress(psutil.Error):
                process.terminate()
        self._process.wait()

        def is_gone(process: psutil.Process) -> bool:
            with suppress(psutil.NoSuchProcess):
                return bool(process.status() == psutil.STATUS_ZOMBIE)
            return True

        until(lambda: all(map(is_gone, family)))

    def _bundle(self, place: str, program: Path) -> Path:
        path = self.machine.home / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(program)
        return path


class RpcHost(Host):
    """A host that speaks JSON-RPC with its child, a line for each message."""

    def _spawn(self, *argv: str | Path, cwd: Path) -> None:
        self.heard = []
        self._requests = 0
        self._process = process = self.machine.spawn(*argv, cwd=cwd, stdin=subprocess.PIPE)

        def listen(heard: list[Message]) -> None:
            for line in process.stdout or []:
                heard.append(json.loads(line) if line.startswith("{") else {"log": line})

        threading.Thread(target=listen, args=[self.heard], daemon=True).start()

    def _send(self, **message: Any) -> None:
        assert self._process and self._process.stdin
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def request(self, method: str, **parameters: Any) -> Callable[[], Message | None]:
        """Send a request. Return a function that gives its reply, once that has come."""
        self._requests += 1
        id = self._requests
        self._send(id=id, method=method, params=parameters)
        return lambda: next((each for each in self.heard if each.get("id") == id and "method" not in each), None)

    def call(self, method: str, **parameters: Any) -> Any:
        """Send a request, and return its result."""
        reply = until(self.request(method, **parameters), explain=lambda: self.shown()[-2000:])
        assert reply and "error" not in reply, reply
        return reply.get("result")


class ClaudeSdk(RpcHost):
    """Claude Code through the Agent SDK, as its VS Code extension runs it."""

    agent, name, link = "claude", "vscode", "vscode://anthropic.claude-code/open?session={}"
    place = ".vscode/extensions/anthropic.claude-code-2.1.358/resources/native-binary/claude"
    called = "Claude Code in VS Code"
    entrypoint = "claude-vscode"

    def install(self) -> None:
        super().install()
        self._bundle(self.place, next(releases.host("claude-agent-sdk").glob("@anthropic-ai/*-sdk-*/claude")))

    def launch(self, cwd: Path, *options: str) -> None:
        sdk = releases.host("claude-agent-sdk") / "@anthropic-ai/claude-agent-sdk/sdk.mjs"
        script = CHECKOUT / "integration/lab/sdk_host.mjs"
        self._spawn("env", f"CLAUDE_CODE_ENTRYPOINT={self.entrypoint}", "node", script, sdk, cwd=cwd)

    def open(self, cwd: Path, session: str | None = None, **options: Any) -> str:
        own = {"cwd": str(cwd), "pathToClaudeCodeExecutable": str(self.machine.home / self.place)}
        own |= {"model": DRIVERS["claude"].model, "permissionMode": "bypassPermissions"}
        return str(
            self.call("open", session=session, options=own | {"allowDangerouslySkipPermissions": True} | options)
        )

    def prompt(self, session: str, text: str) -> Callable[[], object]:
        return self.request("prompt", session=session, text=text)

    def listed(self, cwd: Path) -> list[str]:
        return list(self.call("list", cwd=str(cwd)))


class CodexAppServer(RpcHost):
    """A private `codex app-server`, as Codex's editor extension runs it."""

    agent, name, link = "codex", "cursor", "cursor://openai.chatgpt/local/{}"
    called = "Codex in Cursor"
    place = ".cursor/extensions/openai.chatgpt-26.1002.1/bin/linux-x86_64/codex"

    def install(self) -> None:
        super().install()
        self._bundle(self.place, next(releases.programs("codex").parent.glob("@openai/codex-*/vendor/*/bin/codex")))

    def launch(self, cwd: Path, *options: str) -> None:
        self._spawn(
            self.machine.home / self.place, *options, "app-server", "--analytics-default-enabled", cwd=self.machine.home
        )
        self.call(
            "initialize", clientInfo={"name": "codex_vscode", "version": "1"}, capabilities={"experimentalApi": True}
        )
        self._send(method="initialized")

    def open(self, cwd: Path, session: str | None = None, **options: Any) -> str:
        options = {"cwd": str(cwd), "model": DRIVERS["codex"].model} | options
        if session:
            return str(self.call("thread/resume", threadId=session, **options)["thread"]["id"])
        return str(self.call("thread/start", **options)["thread"]["id"])

    def prompt(self, session: str, text: str) -> Callable[[], object]:
        turn = self.call("turn/start", threadId=session, input=[{"type": "text", "text": text}])["turn"]["id"]
        return lambda: any(
            each.get("method") == "turn/completed" and each["params"]["turn"]["id"] == turn for each in self.heard
        )

    def listed(self, cwd: Path) -> list[str]:
        return [thread["id"] for thread in self.call("thread/list", cwd=str(cwd))["data"]]


class Acp(RpcHost):
    """An adapter for the Agent Client Protocol, as Zed and JetBrains' chat run it."""

    name = "acp"
    adapter: str
    # Its mode that does not ask.
    mode: str

    def install(self) -> None:
        super().install()
        self.machine.provide(self.adapter, releases.host(self.adapter) / ".bin" / self.adapter)

    def launch(self, cwd: Path, *options: str) -> None:
        self._spawn(self.machine.bin / self.adapter, *options, cwd=cwd)
        self.call("initialize", protocolVersion=1, clientCapabilities={}, clientInfo={"name": "lab", "version": "1"})

    def open(self, cwd: Path, session: str | None = None) -> str:
        if session:
            self.call("session/load", sessionId=session, cwd=str(cwd), mcpServers=[])
        id = session or self.call("session/new", cwd=str(cwd), mcpServers=[])["sessionId"]
        self.call("session/set_mode", sessionId=id, modeId=self.mode)
        return str(id)

    def prompt(self, session: str, text: str) -> Callable[[], object]:
        return self.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    def listed(self, cwd: Path) -> list[str]:
        return [each["sessionId"] for each in self.call("session/list", cwd=str(cwd))["sessions"]]


class ClaudeAcp(Acp):
    agent, adapter, mode = "claude", "claude-agent-acp", "bypassPermissions"
    called = "Claude Code in an ACP client"


class CodexAcp(Acp):
    agent, adapter, mode = "codex", "codex-acp", "agent-full-access"
    called = "Codex in an ACP client"


class OpenCodeServe(Host):
    """`opencode serve`, as its web UI and its editor clients use it."""

    agent, name, called = "opencode", "server", "opencode's server"

    def install(self) -> None:
        """Leave it on the PATH, from which its clients start it."""

    def launch(self, cwd: Path, *options: str) -> None:
        self._port = free_port()
        self._folder = cwd
        self._process = self.machine.spawn("opencode", "serve", "--port", str(self._port), *options)
        # A request that comes before it has said this is never answered.
        assert any("listening on" in line for line in self._process.stdout or [])
        events = self._request("/event")

        def listen() -> None:
            with suppress(OSError, HTTPException), events:
                for line in (line for line in events if line.startswith(b"data:")):
                    self.heard.append(json.loads(line.removeprefix(b"data:")))

        threading.Thread(target=listen, daemon=True).start()

    def _request(self, path: str, body: Message | None = None) -> Any:
        url = f"http://127.0.0.1:{self._port}{path}?directory={quote(str(self._folder))}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)

    def call(self, path: str, body: Message | None = None) -> Any:
        """Make a request, with a body as a POST, and return its answer."""
        with self._request(path, body) as reply:
            return json.load(reply)

    def open(self, cwd: Path, session: str | None = None) -> str:
        return str((self.call(f"/session/{session}") if session else self.call("/session", {}))["id"])

    def prompt(self, session: str, text: str) -> Callable[[], object]:
        body = {"parts": [{"type": "text", "text": text}], "model": {"providerID": "lab", "modelID": "m2"}}
        return ThreadPoolExecutor(1).submit(self.call, f"/session/{session}/message", body).done

    def listed(self, cwd: Path) -> list[str]:
        return [each["id"] for each in self.call("/session")]

    def shown(self) -> str:
        """Return the events, less the toasts, which only a terminal UI shows."""
        return json.dumps([event for event in self.heard if not event["type"].startswith("tui.")])


HOSTS: dict[str, type[Host]] = {
    "claude-sdk": ClaudeSdk,
    "codex-app-server": CodexAppServer,
    "opencode-serve": OpenCodeServe,
    "claude-acp": ClaudeAcp,
    "codex-acp": CodexAcp,
}
