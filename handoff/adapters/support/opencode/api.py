"""Asking a server of opencode that we have started on loopback."""

from __future__ import annotations

import base64
import http.client
import json
import re
from contextlib import closing
from typing import Any

from handoff.core.text import one_line

# With a plugin present and no route to npm, 1.x stalls for 70 s before it works.
START_SECONDS = 150
# In its output. The port opens before the server names it, and a request that comes in between is never answered.
ADDRESS = re.compile(rb"http://127\.0\.0\.1:(\d+)\D")
_USER = "opencode"


def variables(password: str) -> dict[str, str]:
    """Return the variables that give the server and its clients a password.

    Other users of the machine can reach the port.
    """
    return {"OPENCODE_SERVER_USERNAME": _USER, "OPENCODE_SERVER_PASSWORD": password, "OPENCODE_PASSWORD": password}


def request(port: int, password: str, method: str, url: str, body: object = None) -> Any:
    """Make one request, and return the JSON of its reply. Every failure is an OSError."""

    token = base64.b64encode(f"{_USER}:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {token}", "Content-Type": "application/json"}
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=START_SECONDS)) as connection:
            connection.request(method, url, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            answer = response.read()
    except http.client.HTTPException as error:
        raise OSError(str(error)) from None
    if response.status >= 300:
        raise OSError(one_line(answer.decode(errors="replace"), 300))
    return json.loads(answer) if answer else None
