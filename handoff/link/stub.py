"""The code that starts handoff on the workstation. It is sent as text.

It receives what the workstation lacks of the build and its libraries, and starts the endpoint.
"""

import os
import sys


def start(build: str, libraries: list[str]) -> None:
    """Run the endpoint of this build."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    top = os.path.join(data, "handoff")
    parts = ["builds/" + build] + ["libraries/" + library for library in libraries]
    missing = [part for part in parts if not os.path.isdir(os.path.join(top, part))]
    if missing:
        receive(top, missing)
    # The first request can be on its way while the endpoint loads.
    os.write(1, b"\nhandoff:ready\n")
    sys.path.extend(os.path.join(top, part) for part in parts)
    from handoff.workstation.requests.endpoint import main

    main()


def receive(top: str, parts: list[str]) -> None:
    """Ask the laptop for these parts, and install each below `top` in one step."""
    import compileall
    import io
    import shutil
    import subprocess
    import tempfile
    import zipfile

    os.write(1, ("\nhandoff:missing " + " ".join(parts) + "\n").encode())
    archive = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
    mask = os.umask(0o077)
    for kind in ("builds", "libraries"):
        os.makedirs(os.path.join(top, kind), exist_ok=True)
    os.chmod(top, 0o700)
    draft = tempfile.mkdtemp(".draft", dir=os.path.join(top, "builds"))
    try:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
        # Compile only what a handoff loads. The rest is compiled when someone first runs a command there.
        for part in parts:
            if part.startswith(("builds/", "libraries/libtmux-")):
                compileall.compile_dir(os.path.join(draft, part), ddir=os.path.join(top, part), quiet=2)
        subprocess.run(["sync", "-f", draft], stdin=subprocess.DEVNULL, check=True)
        for part in parts:
            try:
                os.rename(os.path.join(draft, part), os.path.join(top, part))
            except OSError:
                # Another login may have won the race.
                if not os.path.isdir(os.path.join(top, part)):
                    raise
    finally:
        shutil.rmtree(draft)
    os.umask(mask)
