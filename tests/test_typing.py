"""Finding the keys of an agent that is typed into, and judging whether a prompt has arrived."""

import json
from types import SimpleNamespace

import pytest

from handoff.adapters.claude import input_box, keybindings
from handoff.adapters.codex.keymap import Keymap
from handoff.adapters.copilot.renewed_tokens import RenewedTokens
from handoff.core.conversation import Delivery, Prompt
from handoff.core.session import Activity, Profile, SessionState
from handoff.workstation.pane import outbox
from integration.lab.support import write
from tests.records import queue
from tests.test_night import IDLE, append, hosted  # noqa: F401


@pytest.mark.parametrize(
    ("bindings", "expected"),
    [
        ({}, (["\r"], ["\x1b"], ["\x13"])),
        ({"enter": None, "esc": None, "ctrl+x ctrl+y": "chat:stash", "ctrl+s": None}, (["\r"], None, ["\x18", "\x19"])),
        ({"Return": "chat:newline", "meta+enter": "chat:submit"}, (["\x1b[13;3u"], ["\x1b"], ["\x13"])),
        ({"enter": "chat:newline", "cmd+enter": "chat:submit", "ctrl+s a": "app:redraw"}, (None, ["\x1b"], None)),
        ("broken", (["\r"], ["\x1b"], ["\x13"])),
    ],
)
def test_claude_codes_keys(tmp_path, bindings, expected):
    write(tmp_path / "keybindings.json", json.dumps({"bindings": [{"context": "Chat", "bindings": bindings}]}))
    assert keybindings.read(tmp_path) == keybindings.Keys(*expected)


@pytest.mark.parametrize(
    ("keymap", "expected"),
    [
        (None, (["\r"], ["\x1b"])),
        ({"global": {"submit": ["cmd-s", "ctrl-s"]}, "chat": {"interrupt_turn": "f9"}}, (["\x13"], ["\x1b[20~"])),
        ({"global": {"submit": "ctrl-s"}, "composer": {"submit": []}, "chat": None}, (None, ["\x1b"])),
    ],
)
def test_codexs_keys(keymap, expected):
    found = Keymap({"tui": {"keymap": keymap}})
    assert (found.submit(), found.interrupt()) == expected


def deliver(hosted, runner, text):  # noqa: F811
    prompts = outbox.Outbox(hosted, runner, Profile())
    queue(hosted, text)
    for _ in range(3):
        hosted.clock.now += 6
        prompts.deliver(IDLE)
    return hosted.record().night.outbox[0]


@pytest.mark.parametrize(
    ("taken", "is_exact"),
    [
        ("/one\n\ttwo;", True),
        ("\\/one\n    two; ", True),
        ("taken back\n\n\\/one\n    two;", True),
        ("/one    two;", False),
        ("draft/one\n\ttwo;", False),
        ("/one\n\ttwo", False),
    ],
)
def test_a_prompt_that_was_changed_on_its_way_is_not_said_to_be_sent(home, hosted, taken, is_exact):  # noqa: F811
    runner = SimpleNamespace(obstacle=lambda *_: "", send=lambda *_: append(home, {"role": "user", "content": taken}))
    prompt = deliver(hosted, runner, "/one\n\ttwo;")
    assert prompt.delivery is (Delivery.ARRIVED if is_exact else Delivery.LOST)
    assert is_exact or prompt.error.code == "prompt_changed"


def test_a_pane_that_is_out_of_reach_is_no_dialog(home, hosted):  # noqa: F811
    pane = SimpleNamespace(screen=lambda: "")
    runner = SimpleNamespace(obstacle=lambda *_: input_box.obstacle(pane, keybindings.read(home)))
    prompt = deliver(hosted, runner, "hello")
    assert (prompt.delivery, prompt.behind) == (Delivery.LOST, "") and "does not show" in prompt.error.message


def test_a_turn_that_does_not_stop_fails_the_prompt_that_was_to_interrupt_it(hosted):  # noqa: F811
    prompts = outbox.Outbox(hosted, SimpleNamespace(interrupt=lambda _: None), Profile())
    hosted.journal.queue_prompt(hosted.id, Prompt("a", "stop", interrupts=True))
    for _ in range(30):
        hosted.clock.now += 4
        prompts.deliver(SessionState(Activity.ACTIVE))
    assert "did not stop" in hosted.record().night.outbox[0].error.message


def test_a_token_that_copilot_renews_in_one_home_reaches_the_other(tmp_path):
    own = write(tmp_path / "own.json", '// Managed\n{"authTokens": {"a": "1"}, "trustedFolders": ["/own"]}')
    copy = write(tmp_path / "copy.json", '{"authTokens": {"a": "1"}, "trustedFolders": ["/worktree"]}')
    tokens = RenewedTokens(own, copy)
    write(copy, '{"authTokens": {"a": "2"}, "trustedFolders": ["/worktree"]}')
    tokens.share()
    assert json.loads(own.read_text()) == {"authTokens": {"a": "2"}, "trustedFolders": ["/own"]}
    write(own, '{"authTokens": {"a": "3"}}')
    tokens.share()
    assert json.loads(copy.read_text()) == {"authTokens": {"a": "3"}, "trustedFolders": ["/worktree"]}
