"""The first code that runs on the workstation. It is sent as text, and must load on any Python 3.

It finds a Python that is new enough, receives the build if it is not there yet, and starts the endpoint.
"""

import os
import sys


def start(build: str, source: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        import shutil

        search = os.pathsep.join(
            [os.environ["PATH"], os.path.expanduser("~/.local/bin"), "/opt/homebrew/bin:/usr/local/bin"]
        )
        for minor in range(20, 10, -1):
            python = shutil.which("python3." + str(minor), path=search)
            if python:
                os.execv(python, [python, "-I", "-S", "-X", "utf8", "-c", "s=" + repr(source) + ";exec(s)"])
        sys.exit("handoff: needs Python 3.11 or later")
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    folder = os.path.join(data, "handoff", "builds", build)
    if not os.path.isdir(folder):
        receive(folder)
    # The first request can be on its way while the endpoint loads.
    os.write(1, b"\nhandoff:ready\n")
    sys.path.append(folder)
    from handoff.endpoint.serve import main

    main()


def receive(folder: str) -> None:
    import compileall
    import io
    import shutil
    import subprocess
    import tempfile
    import zipfile

    os.write(1, b"\nhandoff:missing\n")
    archive = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
    mask = os.umask(0o077)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    draft = tempfile.mkdtemp(".draft", dir=os.path.dirname(folder))
    try:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
        compileall.compile_dir(os.path.join(draft, "handoff"), quiet=2)
        subprocess.run(["sync", "-f", draft], stdin=subprocess.DEVNULL, check=True)
        os.rename(draft, folder)
    except OSError:
        shutil.rmtree(draft)
        # Another login may have won the race.
        if not os.path.isdir(folder):
            raise
    os.umask(mask)
