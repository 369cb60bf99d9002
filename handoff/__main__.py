"""Every process starts here: the command line, or one of the roles that handoff starts itself."""

import importlib
import os
import sys

# The module whose `main` plays each role. It is given the remaining arguments. Only that one is loaded, since a hook
# runs on every tool call. Installed bridges and services name these flags, so they are released.
ROLES = {
    "--as-hook": "handoff.hooks.entry",
    "--as-worker": "handoff.laptop.worker.main",
    "--as-watcher": "handoff.laptop.standby.automatic",
    "--as-lid": "handoff.laptop.lid.service",
    "--as-latch": "handoff.laptop.lid.latch",
    "--as-backfill": "handoff.laptop.outbound.older_commits",
    "--as-timer": "handoff.link.login_timer",
    "--as-launcher": "handoff.workstation.pane.launcher",
    "--as-guard": "handoff.workstation.session.guards",
    "--as-filter": "handoff.workstation.host.git_filter",
    "--as-probe": "handoff.workstation.host.logout_probe",
    "--as-survey": "handoff.workstation.host.agent_survey",
    "--as-boot": "handoff.workstation.local.boot",
}


def main() -> None:
    """Play the role that the first argument names, or else run the user's command."""
    words = sys.argv[1:]
    if words and words[0] in ROLES:
        importlib.import_module(ROLES[words[0]]).main(*words[1:])
    else:
        importlib.import_module("handoff.cli.app").main()


if __name__ == "__main__":
    # Started by path, with no site folder: see system/build.py.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if "libraries" in sys._xoptions:
        sys.path += str(sys._xoptions["libraries"]).split(os.pathsep)
    main()
