"""What a pane runs. It takes its orders before the launcher's code loads: a login is waiting for that to end."""

from __future__ import annotations

import json
import os
from pathlib import Path

from handoff.system import files


def main(orders_file: str) -> None:
    folder = Path(orders_file).parent
    if files.claim(folder / "launcher.lock") is None:
        return
    orders = json.loads(Path(orders_file).read_bytes())
    os.unlink(orders_file)

    from handoff.workstation.pane import launcher

    launcher.main(folder.name, orders["environment"], orders["opener"])
