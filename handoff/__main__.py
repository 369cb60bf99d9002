"""Every process starts here: the command line, or one of the roles that handoff starts itself."""

import os
import sys

ROLES = {
    "--as-hook": "handoff.hooks.entry",
    "--as-worker": "handoff.flow.worker",
    "--as-launcher": "handoff.endpoint.pane",
    "--as-probe": "handoff.endpoint.logout",
}


def main() -> None:
    role = ROLES.get(sys.argv[1]) if len(sys.argv) > 1 else None
    if role:
        __import__(role)
        sys.modules[role].main(*sys.argv[2:])
    else:
        from handoff.cli.app import run

        run()


if __name__ == "__main__":
    # Started by path, with no site folder: see system/build.py.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    main()
