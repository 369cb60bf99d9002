"""Waiting for a journal that another process writes."""

import sys
import threading
from dataclasses import dataclass

import pytest

from handoff.store.database import Table
from handoff.system import dirs


@dataclass
class Record:
    number: int


def waiting_table():
    table = Table(dirs.state() / "some.db", Record)
    table.wait(0.01)
    return table


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_change_wakes_every_waiter(home, has_cache):
    if not has_cache:
        dirs.cache().rmdir()
        (home / ".cache/handoff").touch()
    writer, looked = Table(dirs.state() / "some.db", Record), threading.Semaphore(0)

    def wait():
        table = waiting_table()
        looked.release()
        while table.select() != [Record(50)]:
            table.wait(600)

    waiters = [threading.Thread(target=wait, daemon=True) for _ in range(3)]
    for waiter in waiters:
        waiter.start()
        looked.acquire()
    for number in range(51):
        with writer.transaction():
            writer.put("id", "session", Record(number))
    for waiter in waiters:
        waiter.join(60)
        assert not waiter.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems poll")
def test_a_waiter_does_not_poll(home):
    table, statements = waiting_table(), []
    table._db.set_trace_callback(statements.append)
    table.wait(0.2)
    assert len(statements) == 1
