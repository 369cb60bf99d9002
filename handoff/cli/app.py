"""From the words typed to one function. Errors become exit codes here, and nowhere else."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from handoff.cli import parser

# For handoff's own use, and so not in the help.
_HIDDEN = {"--window": "journeys.window", "--complete": "completion.offer"}


def _function(name: str) -> Any:
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"handoff.cli.{module}"), function)


def _dispatch(words: list[str]) -> Any:
    if words[:1] and words[0] in _HIDDEN:
        return _function(_HIDDEN[words[0]])(words[1:])
    top = parser.build()[0]
    given = vars(top.parse_args(words))
    if given.pop("version"):
        from handoff.system import build

        return print(f"handoff build {build.identity()}")
    if "runs" not in given:
        top.print_help(sys.stderr)
        return 2
    return _function(given.pop("runs"))(**given)


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os._exit(141)
    except Exception as error:
        _report(error)
        sys.stdout.flush()
        code = 1
    # Python's own way out takes a while, and the user may be waiting to close the lid.
    os._exit(code or 0)


def _report(error: Exception) -> None:
    from handoff.cli import live, style
    from handoff.core import codec
    from handoff.core.errors import Notice, explain

    if os.environ.get("HANDOFF_TRACEBACK"):
        raise error
    notice = explain(error, "this machine")
    if notice.code == "io_error" and "CODEX_SANDBOX_NETWORK_DISABLED" in os.environ:
        hint = "Run it outside the sandbox, or have the user type $handoff."
        notice = Notice("sandboxed", "handoff cannot work inside the sandbox.", hint)
    if "--json" in sys.argv:
        live.emit({"error": codec.dump(notice)})
    else:
        print(style.notice("error", notice, sys.stderr), file=sys.stderr)
