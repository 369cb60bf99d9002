"""What release 0.1.0 stored, with one session away and one half sent. integration/test_upgrade.py runs the two on."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from handoff.core import codec, status
from handoff.core.phases import Event, Phase, Stage
from handoff.shipment.folder import ShipmentFolder
from handoff.store import board, settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs

STORED = Path(__file__).with_name("release-0.1.0")
AWAY, HALF_SENT = "jzs6d6", "bw8qcm"


@pytest.fixture(autouse=True)
def stored(home):
    """The journals' records, as the release wrote them."""
    shutil.copytree(STORED / "state", dirs.state(), dirs_exist_ok=True)
    shutil.copytree(STORED / "config", home / ".config/handoff")
    found = {}
    for name in ("laptop", "workstation"):
        with closing(sqlite3.connect(dirs.state() / f"{name}.db")) as database:
            database.executescript((STORED / f"{name}.sql").read_text())
            found[name] = [json.loads(data) for (data,) in database.execute("SELECT data FROM records")]
    return found


def only(now, then):
    """Without the fields that have been added since."""
    return {key: only(now[key], then[key]) for key in then} if isinstance(then, dict) else now


def test_every_stored_field_is_read(stored):
    for name, journal in (("laptop", LaptopJournal), ("workstation", WorkstationJournal)):
        read = json.loads(json.dumps([codec.dump(record) for record in journal.open().all()]))
        assert [only(*pair) for pair in zip(read, stored[name], strict=True)] == stored[name]


def test_both_handoffs_are_fenced_and_can_move_on():
    laptop, far = LaptopJournal.open(), WorkstationJournal.open()
    for handoff in laptop.all():
        assert board.read(board.FENCES, handoff.spec.agent, handoff.spec.session)["handoff"] == handoff.id
    assert [status.safe_to_close(status.View(handoff)) for handoff in laptop.all()] == [True, False]
    assert laptop.move(AWAY, Event.BACK).phase is Phase.FETCHING
    assert laptop.move(HALF_SENT, Event.DONE).phase is Phase.SENDING
    far.pause(AWAY, laptop.get(AWAY).back.attempt)
    far.begin_writing(HALF_SENT, 2)
    assert [record.stage for record in far.all()] == [Stage.PAUSED, Stage.RECEIVING]


def test_settings_and_the_pin_hold():
    assert settings.load().at("ws").accept_seconds == 90
    assert workstations.choose(None).host_key.startswith("ssh-ed25519 ")


def test_a_shipment_is_read_whole_even_with_a_field_from_later():
    folder = dirs.handoff(AWAY) / "out"
    manifest = json.loads((folder / "2.json").read_text())
    (folder / "2.json").write_text(json.dumps(manifest | {"from_later": 1}))
    assert only(vars(ShipmentFolder(folder).shipment(2)), manifest) == manifest
