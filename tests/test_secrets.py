"""The detector of secrets against its corpus, and the user's word that a line is no secret."""

import time

import pytest

from handoff.core import secrets
from handoff.core.errors import Failure
from handoff.laptop.overlay import secret_lines
from handoff.store import waivers
from handoff.system import dirs
from integration.lab.support import write
from tests.secret_corpus import LOOK_ALIKES, SECRETS, build

SEEDS = range(50)


def test_every_form_of_a_secret_is_found():
    assert len(SECRETS) >= 60
    assert [text for seed in SEEDS for name, text in build(SECRETS, seed) if not secrets.in_file(name, text)] == []


def test_no_look_alike_is_taken_for_one():
    assert [text for seed in SEEDS for name, text in build(LOOK_ALIKES, seed) if secrets.in_file(name, text)] == []


def test_each_secret_is_found_in_its_own_line_among_look_alikes():
    one_liners = [form for form in LOOK_ALIKES if isinstance(form, str) and "\n" not in form]
    forms = [*one_liners[:40], "API_TOKEN=«hex32»", *one_liners[40:], "Password: «mix6»7a«mix4»"]
    ((name, text),) = build(["\r\n".join(forms)], 0)
    assert [secret.line for secret in secrets.find(name, text)] == [43, len(forms) + 2]


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "a1",
        "token=",
        "key: ",
        "password='",
        "://a:",
        "mysql ",
        "sk-",
        "eyJ0000000000.",
        "aB3dE5gH7jK9mN1pQ ",
        "\n",
    ],
)
def test_the_time_is_linear_in_the_size(piece):
    def cpu_seconds(size):
        text = piece * (size // len(piece))
        began = time.process_time()
        secrets.find("SKILL.md", text)
        return time.process_time() - began

    # For 32 times the size, linear takes 32 times as long and quadratic 1,024 times. The limit is between them.
    limit = 180 * min(cpu_seconds(4_000) for _ in range(3))
    # A busy machine only ever adds time, so one run within the limit is proof.
    assert any(cpu_seconds(128_000) < limit for _ in range(3))


@pytest.fixture
def skill(home, monkeypatch):
    """A file with secrets in lines 3 and 4, and a user at the keyboard."""
    monkeypatch.setattr("handoff.sessions.caller.is_an_agent", lambda: False)
    ((name, text),) = build(["API_TOKEN=«hex32»\nOTHER_TOKEN=«hex32»"], 0)
    return write(home / "a: b" / name, text)


def test_the_users_word_holds_for_that_string_alone_wherever_it_moves(skill):
    write(dirs.state() / "waivers.json", '{"version": 1, "items": {"digest": "hook:guard"}}')
    secret_lines.clear(["~/a: b/SKILL.md:3"])
    text = skill.read_bytes()
    assert secret_lines.find(skill.name, b"A new first line.\n" + text) == [5]
    assert secret_lines.find(skill.name, text.replace(b"API_TOKEN=", b"API_TOKEN=7")) == [3, 4]
    assert waivers.has("hook:guard", "digest")
    assert text.split(b"=")[1][:32] not in (dirs.state() / "waivers.json").read_bytes()


@pytest.mark.parametrize(
    "place", ["", "SKILL.md", "~/a: b/SKILL.md:1", "~/a: b/SKILL.md:²", "~/gone:3", "~/a: b:3", "~nobody9/x:1"]
)
def test_a_place_without_a_secret_is_an_error(skill, place):
    with pytest.raises(Failure) as raised:
        secret_lines.clear([f"{skill}:3", place])
    assert raised.value.notice.code == "bad_place" and not waivers.not_secrets()


def test_an_agent_cannot_give_that_word(skill, monkeypatch):
    monkeypatch.setattr("handoff.sessions.caller.is_an_agent", lambda: True)
    with pytest.raises(Failure, match="Only the user"):
        secret_lines.clear([f"{skill}:3"])
