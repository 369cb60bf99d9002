"""Getting this exact build to run on the workstation, with nothing there but Python."""

from __future__ import annotations

import io
from pathlib import Path

from handoff.system import build

# Fixed text that every shell reads alike. The unbuffered read leaves the rest of the stream alone.
REMOTE_COMMAND = "exec python3 -I -S -X utf8 -c \"s=eval(open(0,'rb',0,closefd=False).readline());exec(s)\""
# Start-up files may print first, so these stand on lines of their own.
MISSING, READY = b"handoff:missing\n", b"handoff:ready\n"


def first_line() -> bytes:
    source = Path(__file__).with_name("stub.py").read_text() + f"start({build.identity()!r}, s)\n"
    return ascii(source).encode() + b"\n"


def archive() -> bytes:
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for name, path in build.files().items():
            bundle.write(path, name)
    return b"%d\n" % buffer.tell() + buffer.getvalue()
