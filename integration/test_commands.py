"""The demo and the benchmark run."""

import subprocess

from integration.lab.support import CHECKOUT


def output(*argv):
    result = subprocess.run(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_demo():
    shown = output("./integration/demo")
    assert all(
        text in shown
        for text in (
            "Armed.",
            "was told: accepted",
            "Continue where you left off.",
            "1 session went",
            "create mode 100644 cli/v1/notes.md",
            "Its last words",
            "Cleaned up.",
        )
    )


def test_the_benchmark(tmp_path):
    table = output(
        "./integration/benchmark", "claude", "start_up", "--runs=1", "--scale=0.05", f"--chart={tmp_path}/c.svg"
    )
    assert table.count("| met |") + table.count("| missed |") == 1 and table.count(" ms (") == 6
    assert "<rect" in (tmp_path / "c.svg").read_text()
