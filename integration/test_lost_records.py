"""A workstation whose journal is lost still stops the agent, and keeps its work."""

import shutil
from pathlib import Path

import pytest

from integration.lab.marks import agents
from integration.lab.support import until

BUSY = "RUN: echo night > work.txt; sleep 600"


def leave(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    status = lab.start(lab.closed_session(agent, repo), "--prompt", BUSY)
    until(lambda: lab.workstation.processes(exactly="sleep 600"))
    return repo, status["id"], Path(status["cwd"], "work.txt"), lab.workstation.home / ".local/state/handoff"


@agents("claude")
def test_after_a_damaged_journal_is_moved_away_cancel_stops_the_agent_and_back_fetches_its_work(lab, agent):
    repo, id, work, state = leave(lab, agent)
    (state / "workstation.db").write_bytes(b"damaged" * 1000)
    assert "move it away" in lab.laptop.handoff("status", id, check=False).stdout.replace("\n  ", " ")
    (state / "workstation.db").rename(state / "damaged.db")

    assert lab.laptop.ask("cancel", id)[-1]["state"] == "cancelled"
    assert not lab.workstation.processes(exactly="sleep 600") and not lab.workstation.pane_of(id)
    lab.laptop.handoff("gc")
    assert work.exists()
    assert lab.laptop.ask("back", id)[-1]["state"] == "returned"
    assert (repo / "work.txt").read_text() == "night\n"


@pytest.mark.whole
def test_with_no_record_at_all_cancel_stops_the_agent_and_its_folder_is_kept_and_named(lab):
    _, id, work, state = leave(lab, "claude")
    (state / "workstation.db").unlink()
    shutil.rmtree(state / "guests")

    assert [warning["code"] for warning in lab.status(id)["warnings"]][-1:] == ["record_lost"]
    assert lab.laptop.ask("cancel", id)[-1]["state"] == "cancelled"
    assert not lab.workstation.processes(exactly="sleep 600") and not lab.workstation.pane_of(id)
    lab.laptop.handoff("gc")
    assert work.exists()
    error = lab.laptop.ask("back", id, check=False)[-1]["error"]
    assert error["code"] == "record_lost" and str(work.parents[1]) in error["hint"]
