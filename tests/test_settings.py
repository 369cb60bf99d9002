import sqlite3

import pytest

from handoff.core.errors import Failure
from handoff.store import settings, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs

CLEAN = """# mine
multiplexer = "tmux"

[workstations.ws]
notify = "echo é"

[repos."~/app"]
paired = ["../api"]
setup = "npm ci"
"""


def load(content):
    dirs.private(dirs.config())
    settings.path().write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings.load()


@pytest.mark.parametrize(
    "saved", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.rstrip(), CLEAN.replace('app"', 'app/"')]
)
def test_the_file_reads_the_same_however_it_was_saved(home, saved):
    found = load(saved)
    assert (found.at("ws").multiplexer, found.at("ws").notify, found.at("other").notify) == ("tmux", "echo é", "")
    assert found.repo(str(home / "app")) == settings.Repo("", [str(home / "api")], "npm ci")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.replace('"tmux"', "tmux"), "line 2: Invalid value"),
        (CLEAN.replace('"tmux"', '"screen"'), "line 2: there is no multiplexer 'screen'"),
        (CLEAN.replace("setup", "set_up"), "line 9: there is no setting 'set_up'"),
        (CLEAN.replace('["../api"]', '"../api"'), "line 8: paired must be a list"),
        (CLEAN + 'multiplexer = "tmux"\n', "line 10: there is no setting 'multiplexer' here"),
        (CLEAN.replace("~/app", "app"), "line 7: 'app' is not a full path"),
        (CLEAN.replace("~/app", "~code/app"), "line 7: '~code/app' is not a full path"),
        (CLEAN.replace("../api", "~code/api"), "line 8: '~code/api' is in no home folder"),
        (CLEAN.encode("latin-1"), "line 5: this is not UTF-8"),
        ("version = 2", "line 1: version must be"),
        ("accept_seconds = 0", "line 1: accept_seconds must be"),
    ],
)
def test_a_mistake_is_named_with_its_line(home, content, said):
    with pytest.raises(Failure, match=said):
        load(content)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("ws", ("ws", "ws", None, None)),
        ("me@10.0.0.5:2222", ("10.0.0.5", "10.0.0.5", "me", 2222)),
        ("me@corp@[fe80::1]:22", ("fe80-1", "fe80::1", "me@corp", 22)),
        ("::1", ("1", "::1", None, None)),
    ],
)
def test_an_address_is_read(address, expected):
    found = workstations.parse(address, None)
    assert (found.name, found.host, found.user, found.port) == expected


@pytest.mark.parametrize("address", ["-oProxyCommand=x", "a b", "ws:99999", "$(x)", "", "ws:port"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(Failure, match="not an SSH address"):
        workstations.parse(address, None)


def test_a_journal_from_a_newer_release_is_left_alone(home):
    LaptopJournal.open()
    sqlite3.connect(dirs.state() / "laptop.db").execute("PRAGMA user_version = 2")
    with pytest.raises(Failure, match="newer handoff"):
        LaptopJournal.open()
