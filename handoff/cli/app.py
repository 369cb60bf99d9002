"""The typer app. Errors become exit codes here, and nowhere else."""

from __future__ import annotations

import os
import sys

import typer

from handoff.cli import manage, transfer
from handoff.cli.options import examples

app = typer.Typer(
    name="handoff",
    help="Move a live coding-agent session to your workstation, and know when the laptop may close.",
    epilog=examples("install", "enroll me@workstation", "start", "back"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
transfer.register(app)
manage.register(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from handoff.system import build

        print(f"handoff build {build.identity()}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the build."),
) -> None:
    pass


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="handoff")
    except Exception as error:
        from handoff.cli import live, style
        from handoff.core import codec
        from handoff.core.errors import Notice, explain

        if os.environ.get("HANDOFF_TRACEBACK"):
            raise
        notice = explain(error, "this machine")
        if notice.code == "io_error" and "CODEX_SANDBOX_NETWORK_DISABLED" in os.environ:
            notice = Notice(
                "sandboxed",
                "handoff cannot work inside the sandbox.",
                "Run it outside, or have the user type $handoff.",
            )
        if "--json" in sys.argv:
            live.emit({"error": codec.dump(notice)})
        else:
            print(style.notice("error", notice, sys.stderr), file=sys.stderr)
        sys.exit(1)
