"""Getting this exact build of handoff to run on a workstation that has nothing but Python.

ssh runs `REMOTE_COMMAND`, which reads the source of `stub.py` from its first line of input. The stub prints `MISSING`
if it needs an archive of the build or its libraries, and `READY` once the endpoint is about to start.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from handoff.link import find_python
from handoff.system import build, libraries

# Fixed text that every shell reads alike. The unbuffered read leaves the rest of the stream alone.
REMOTE_COMMAND = find_python.command("-X utf8 -c \"exec(eval(open(0,'rb',0,closefd=False).readline()))\"")
# Start-up files may print first, so these stand on lines of their own.
MISSING = b"handoff:missing "
READY = b"handoff:ready\n"


def first_line() -> bytes:
    """Return the first line to send: the stub's source and the call that starts it, as one Python literal."""
    call = f"start({build.identity()!r}, {list(libraries.travelling())!r})\n"
    return ascii(Path(__file__).with_name("stub.py").read_text() + call).encode() + b"\n"


def as_data(argv: list[str], greeting: bytes = b"") -> str:
    """Return a remote command that runs `argv`, and that no shell can misread. It prints the `greeting` first."""
    program = (
        "import json,os,sys;a=json.loads(bytes.fromhex(sys.argv[1]));os.write(1,a.pop().encode());os.execvp(a[0],a)"
    )
    words = [*argv, f"\n{greeting.decode()}" if greeting else ""]
    return find_python.command(f'-c "{program}" {json.dumps(words).encode().hex()}')


def archive(missing: bytes) -> bytes:
    """Return a zip, after a line with its size, of the parts that the stub has named as missing."""
    wanted = missing.decode(errors="replace").split()
    buffer = io.BytesIO()
    parts: dict[str, Callable[[], dict[str, Path]]] = {f"builds/{build.identity()}": build.files}
    parts |= {f"libraries/{name}": partial(libraries.files, folder) for name, folder in libraries.travelling().items()}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for part, list_files in parts.items():
            if part in wanted:
                for name, path in list_files().items():
                    bundle.write(path, f"{part}/{name}")
    return b"%d\n" % buffer.tell() + buffer.getvalue()
