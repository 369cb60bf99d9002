"""Getting this exact build to run on the workstation, with nothing there but Python."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

from handoff.system import build, libraries

# Fixed text that every shell reads alike. The unbuffered read leaves the rest of the stream alone.
REMOTE_COMMAND = "exec python3 -I -S -X utf8 -c \"s=eval(open(0,'rb',0,closefd=False).readline());exec(s)\""
# Start-up files may print first, so these stand on lines of their own.
MISSING, READY = b"handoff:missing ", b"handoff:ready\n"


def first_line() -> bytes:
    call = f"start({build.identity()!r}, {list(libraries.travelling())!r}, s)\n"
    return ascii(Path(__file__).with_name("stub.py").read_text() + call).encode() + b"\n"


def archive(missing: bytes) -> bytes:
    """The parts that the workstation's line asks for: this build, and each library by its version."""
    import zipfile

    wanted, buffer = missing.decode(errors="replace").split(), io.BytesIO()
    parts: dict[str, Callable[[], dict[str, Path]]] = {f"builds/{build.identity()}": build.files}
    parts |= {f"libraries/{name}": partial(libraries.files, folder) for name, folder in libraries.travelling().items()}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for part in (part for part in parts if part in wanted):
            for name, path in parts[part]().items():
                bundle.write(path, f"{part}/{name}")
    return b"%d\n" % buffer.tell() + buffer.getvalue()
