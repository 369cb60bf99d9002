"""Each machine's home is a small disk of its own, which is filled to the last block. Mounting one needs root."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from integration.lab.faults import BACK, OUT, Rig
from integration.lab.pair import Lab, new_root

pytestmark = pytest.mark.whole


@pytest.fixture(scope="module")
def small_rig():
    root = new_root()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        for home in (root / "laptop", root / "ws"):
            home.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m,mode=700", "lab", home], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", home], check=True)
        yield Rig(stack.enter_context(Lab(root)))


@pytest.mark.parametrize("machine", ["ws", "laptop"])
@pytest.mark.parametrize("step", OUT + BACK)
def test_a_disk_fills_up(small_rig, step, machine):
    journey = small_rig.go_out if step in OUT else small_rig.come_back
    try:
        journey(step, "before", "disk filled", home=str(small_rig.lab.root / machine))
    finally:
        small_rig.reset()
