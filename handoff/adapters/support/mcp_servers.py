"""Naming a user's MCP servers, each with the command that adds it on the workstation.

A definition never travels. The command is only shown to the user, and all in it that may be a secret is left blank.
So a value is kept only if it is plainly none: a word, a number, a path, a package or an address.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handoff.core import secrets
from handoff.core.overlay import MCP_SERVER, Item
from handoff.core.secret_words import Meaning, meaning_of
from handoff.system import dirs

_URL = re.compile(r"([a-z][\w+.-]*://)(?:([^/:@?]*)(:.*)?@)?([^/?#@]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.S)
# A run of letters and digits that is a word, such as `context7` or `GitHub`, or a short number.
_WORD = re.compile(r"([A-Z]?[a-z]{2,20}){1,3}\d?|[A-Z]{1,12}|\d{1,5}|[A-Za-z\d]{1,4}")
_REFERENCE = re.compile(r"\$\{[A-Z_][A-Z\d_]*\}|\{env:[A-Z_][A-Z\d_]*\}")
# Short options that often take a password.
_SIGN_IN_OPTIONS = ("-p", "-P", "-k", "-t", "-u", "-a", "--user")


@dataclass(frozen=True)
class Server:
    """A server's definition, with its secrets left blank. It has either a `command` or a `url`."""

    name: str
    command: list[str]
    variables: dict[str, str]
    url: str
    # "http" or "sse".
    transport: str
    headers: dict[str, str]
    # The variable that holds its bearer token, if the definition names one.
    token_variable: str

    def variable_options(self) -> list[str]:
        """Return an `--env` option for each variable."""
        return [word for name, value in self.variables.items() for word in ("--env", f"{name}={value}")]

    def header_options(self, separator: str) -> list[str]:
        """Return a `--header` option for each header."""
        return [word for name, value in self.headers.items() for word in ("--header", f"{name}{separator}{value}")]


def with_transport(server: Server) -> list[str]:
    """Return the arguments of an `mcp add` that takes a remote server as `--transport KIND NAME URL`."""
    if server.url:
        return ["--transport", server.transport, server.name, server.url, *server.header_options(": ")]
    return [server.name, *server.variable_options(), "--", *server.command]


def with_url(server: Server) -> list[str]:
    """Return the arguments of an `mcp add` that takes a remote server as `NAME --url URL`."""
    if server.url:
        return [server.name, "--url", server.url, *server.header_options("=")]
    return [server.name, *server.variable_options(), "--", *server.command]


def as_items(table: Mapping[str, Any], source: Path, adding: Callable[[Server], list[str]] | None) -> list[Item]:
    """Return an item for each server in an agent's table. `adding` gives the agent's command, if it has one."""
    found = []
    for name, definition in table.items():
        item = Item(MCP_SERVER, name, dirs.short(source), stays="the workstation has no server of that name")
        if adding and (server := _read(name, definition)):
            item.add_command = " ".join(map(_quoted, adding(server)))
        found.append(item)
    return found


def _read(name: str, definition: Any) -> Server | None:
    """Return the server of a definition in any agent's form, or None if no command could add it."""
    if not isinstance(definition, Mapping) or not name.isprintable() or name.startswith("-"):
        return None

    def table(*keys: str) -> dict[str, str]:
        tables = (each for key in keys if isinstance(each := definition.get(key), Mapping))
        return {key: str(value) for each in tables for key, value in each.items() if re.fullmatch(r"\w[\w.-]*", key)}

    given = (definition.get(key) or [] for key in ("command", "args"))
    words = [str(word) for each in given for word in (each if isinstance(each, list) else [each])]
    url = str(definition.get("url") or "")
    if not (_URL.fullmatch(url) if url else words):
        return None
    token_variable = str(definition.get("bearer_token_env_var") or "")
    return Server(
        name,
        [_argument(word, before) for before, word in zip(["", *words], words, strict=False)],
        {key: _value(key, value) for key, value in table("env", "environment").items()},
        _value("", url),
        "sse" if definition.get("type") == "sse" else "http",
        {key: _header(value) for key, value in table("headers", "http_headers").items()},
        token_variable if re.fullmatch(r"[A-Z_][A-Z\d_]*", token_variable) else "",
    )


def _is_plain(text: str) -> bool:
    """Return whether the text is made of words and short numbers, as a path or a package's name is."""
    is_simple = re.fullmatch(r"[\w@~./:,+ -]*", text, re.ASCII) and not secrets.in_command(text)
    return bool(is_simple) and all(map(_WORD.fullmatch, re.findall(r"[A-Za-z\d]+", text)))


def _value(name: str, value: str) -> str:
    """Return what may be shown of the value of a variable or an option."""
    if _REFERENCE.fullmatch(value):
        return value
    if meaning_of(name) in (Meaning.PASSWORD, Meaning.TOKEN):
        return ""
    if url := _URL.fullmatch(value):
        return _address(url)
    if value.startswith(home := f"{Path.home()}/"):
        value = f"~/{value.removeprefix(home)}"
    # `bob:sesame` may be a sign-in, while `mcp/fetch:latest` and `localhost:80` are not.
    is_sign_in = re.match(r"[^/:]+:(?!\d+$)", value)
    return value if _is_plain(value) and " " not in value and not is_sign_in else ""


def _address(url: re.Match[str]) -> str:
    """Return an address without its password, the values of its query, and any part of its path that is no word."""
    scheme, user, password, host, path, query = url.groups()
    sign_in = "" if user is None else f"{_value('', user)}:@" if password else "@"
    host = ".".join(label if _is_plain(label) else "" for label in host.split("."))
    path = "/".join(step if _is_plain(step) else "" for step in path.split("/"))
    keys = [pair.partition("=")[0] for pair in (query or "").split("&") if "=" in pair]
    query = "&".join(f"{key}=" for key in keys if _is_plain(key))
    return f"{scheme}{sign_in}{host}{path}{'?' if query else ''}{query}"


def _header(value: str) -> str:
    """Return what may be shown of a header's value: its scheme, and the name of a variable."""
    scheme = re.match(r"(?i)((bearer|basic|token) )?", value)
    start = scheme[0] if scheme else ""
    return value if _REFERENCE.fullmatch(value.removeprefix(start)) else start


def _argument(word: str, before: str) -> str:
    """Return what may be shown of one word of a server's command, given the word before it."""
    if before in _SIGN_IN_OPTIONS and not word.startswith("-") and not re.fullmatch(r"\d{1,5}(:\d{1,5})?", word):
        return ""
    option = before if before.startswith("-") and "=" not in before else ""
    if word.startswith("-") and "=" not in word:
        # A value may be joined to a short option, as in `-psesame`.
        is_flag = re.fullmatch(r"--[a-z\d-]*|-[A-Za-z]{1,3}", word) and _is_plain(word)
        return word if is_flag else word[:2] if word[1:2].isalpha() else ""
    if meaning_of(option) in (Meaning.PASSWORD, Meaning.TOKEN):
        return _value(option, word)
    if (header := re.fullmatch(r"([A-Za-z-]+)(: ?)(.*)", word, re.S)) and option in ("--header", "-H"):
        return header[1] + header[2] + _header(header[3])
    if (pair := re.fullmatch(r"([\w.-]+)=(.*)", word, re.S)) and _is_plain(pair[1]):
        return f"{pair[1]}={'' if pair[1] in _SIGN_IN_OPTIONS else _value(pair[1], pair[2])}"
    return _value("", word)


def _quoted(word: str) -> str:
    """Quote a word for a shell, which is to put its own home folder in place of a leading `~`."""
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)
