"""Every process starts here: the command line, or one of the roles that handoff starts itself.

Each role loads only its own code.
"""

import gc
import os
import sys


def main() -> None:
    # Loading code makes many objects and no garbage.
    gc.set_threshold(400_000)
    match sys.argv[1:]:
        case ["--as-hook", caller]:
            from handoff.hooks import entry as hook

            hook.main(caller)
        case ["--as-worker", *arguments]:
            from handoff.laptop.worker import main as worker

            worker.main(*arguments)
        case ["--as-launcher", orders]:
            from handoff.workstation.pane import entry as pane

            pane.main(orders)
        case ["--as-probe", pid, born]:
            from handoff.workstation.host import logout_probe

            logout_probe.main(pid, born)
        case ["--as-watcher"]:
            from handoff.laptop.standby import automatic

            automatic.main()
        case ["--as-backfill", id]:
            from handoff.laptop.outbound import older_commits

            older_commits.main(id)
        case ["--as-boot"]:
            from handoff.workstation.local import boot

            boot.main()
        case ["--as-guard", hosted, key, seconds, command]:
            from handoff.workstation.session import guards

            guards.main(hosted, key, seconds, command)
        case ["--as-filter", name, arrived, path]:
            from handoff.workstation.host import git_filter

            git_filter.main(name, arrived, path)
        case words:
            if words[:1] == ["start"]:
                from handoff.cli.commands import start

                start.dial_ahead(words[1:])

            from handoff.cli import app

            app.run()


if __name__ == "__main__":
    # Started by path, with no site folder: see system/build.py.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.path += str(sys._xoptions.get("libraries", "")).split(os.pathsep) if "libraries" in sys._xoptions else []
    main()
