"""Getting this exact build to run on the workstation, with nothing there but Python."""

from __future__ import annotations

import io
import re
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
    """The build and its libraries, which are pure Python and so run on any OS and CPU."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for name, path in (_libraries() | build.files()).items():
            bundle.write(path, name)
    return b"%d\n" % buffer.tell() + buffer.getvalue()


def _libraries() -> dict[str, Path]:
    import site
    import sys
    import sysconfig
    from importlib import metadata

    # The worker runs without the site folders, so name them.
    beside_python = Path(sys.executable).parent.parent.glob("lib/python*/site-packages")
    folders = [
        *map(str, [build.PACKAGE.parent, *beside_python]),
        site.getusersitepackages(),
        sysconfig.get_path("purelib"),
    ]
    found: dict[str, Path] = {}
    waiting, seen = ["typer"], set()
    while waiting:
        name = waiting.pop()
        library = next(iter(metadata.distributions(name=name, path=folders)), None)
        if library and name not in seen:
            seen.add(name)
            waiting += [re.split(r"[^\w.-]", need)[0] for need in library.requires or [] if "extra" not in need]
            sources = [file for file in library.files or [] if file.suffix == ".py" and ".." not in file.parts]
            found |= {str(file): Path(str(file.locate())) for file in sources}
    return found
