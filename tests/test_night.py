"""The night's logic, with no agent."""

import json
import random
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.base.agent import STARTING, Answer
from handoff.cli.render import conversation, patch
from handoff.core import lookup, messages, model_errors
from handoff.core.conversation import Delivery, LogEntry, LogKind, Question
from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.model_errors import Cause
from handoff.core.phases import Phase, Stage
from handoff.core.records import HandoffSpec, Worktree
from handoff.core.session import Activity, Profile, SessionState
from handoff.core.status import STALLED_AFTER
from handoff.core.text import as_lines
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.pane import monitor, outbox
from handoff.workstation.requests import reading
from handoff.workstation.session import work_diff
from handoff.workstation.session.hosted import HostedHandoff
from tests.records import FakeClock, editing, queue
from tests.repos import every_byte, make_repo, sh

AT = datetime(2026, 12, 31, 23, 30).timestamp()
IDLE = SessionState(Activity.IDLE)


def spec(id="a", title="", session="s"):
    trees = [Worktree("build", "/app", "app")]
    return HandoffSpec(id, 1, "pi", session, title, Group("", ""), trees, "app", continue_after_limit=True)


@pytest.fixture
def hosted(home):
    journal = WorkstationJournal(None)
    with editing(journal, "a") as record:
        record.spec, record.stage, record.multiplexer = spec(), Stage.ACCEPTED, "tmux"
        record.arrival.unpacked = 1
    made = HostedHandoff(journal, "a", FakeClock(time.time()))
    (made.folder / "history").mkdir()
    return made


def append(home, *messages):
    path = home / ".pi/agent/sessions/x/t_s.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        file.writelines(json.dumps({"message": each}, separators=(",", ":")) + "\n" for each in messages)
    return path


@pytest.mark.parametrize(
    ("error", "after"),
    [
        ("You've hit your usage limit. Upgrade, or try again at 11:45 PM.", 16 * 60),
        ("You've hit your usage limit. Try again at 12:10 AM.", 41 * 60),
        ("You've hit your usage limit. Try again at Jan 2nd, 2027 11:29 PM.", 2 * 86400),
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~95 min.", 96 * 60),
        ("429 Rate limit reached. Please try again in 1h2m3s.", 3724),
        ("usage limit, resets in 2 hours and 5 minutes", 126 * 60),
        (f'429 {{"type": "usage_limit_reached", "resets_at": {AT + 7:.0f}}}', 7),
        ("429 Too Many Requests", None),
        ("You're out of extra usage · resets 12am", 31 * 60),
        ("You're out of usage credits · resets Jan 2, 11:29pm", 2 * 86400),
    ],
)
def test_a_limit_and_its_reset_are_read(error, after):
    assert model_errors.is_limit(error) and model_errors.reset_time(error, AT) == (AT + after if after else 0)


def test_a_reset_is_read_in_the_zone_that_it_names():
    noon = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()
    assert model_errors.reset_time("You're out of extra usage · resets 11:30am (Asia/Colombo)", noon) == noon + 64860


@pytest.mark.parametrize(
    ("error", "own", "cause"),
    [
        ("Server is temporarily limiting requests (not your usage limit) · Rate limited", Cause.LIMIT, Cause.PASSING),
        ("API Error: Repeated 529 Overloaded errors", None, Cause.PASSING),
        ("Selected model is at capacity. Please try a different model.", None, Cause.PASSING),
        ("stream disconnected before completion: error sending request for url", None, Cause.PASSING),
        ("429 The engine is currently overloaded", Cause.LIMIT, Cause.PASSING),
        ("Failed to refresh token: error sending request", None, Cause.PASSING),
        ("Failed to refresh token: 503 authentication service unavailable", None, Cause.PASSING),
        ("Something went wrong", Cause.PASSING, Cause.PASSING),
        ("API Error: 400 You're out of extra usage", Cause.OTHER, Cause.LIMIT),
        ("subscription_sharing_usage_limit_exceeded", None, Cause.LIMIT),
        ("GoUsageLimitError", None, Cause.LIMIT),
        ('{"code": "insufficient_quota"}', None, Cause.LIMIT),
        ("Login expired · Please run /login", None, Cause.SIGNED_OUT),
        ("Could not refresh: your refresh token was already used.", None, Cause.SIGNED_OUT),
        ("401 invalid key", None, Cause.SIGNED_OUT),
        ("write failed: Disk quota exceeded", None, Cause.OTHER),
        ("400 the tool connect_db has no schema", None, Cause.OTHER),
        ("The network tool has no schema", Cause.OTHER, Cause.OTHER),
        ("Context limit reached", None, Cause.OTHER),
        ("failed at line 4290", None, Cause.OTHER),
    ],
)
def test_how_a_turn_really_ends(error, own, cause):
    assert model_errors.cause_of(error, own) is cause


@pytest.mark.parametrize("seed", range(5))
def test_no_text_can_steer_a_terminal(home, capsys, seed):
    text = "".join(
        random.Random(seed).choices(["\x1b[2J", "\x9b", "\x07", "\r", "\b", "\u202e", "\udc9b", "a", "\n"], k=99)
    )
    shown = [*conversation.question("a", Question("b", text), 2)]
    shown += [line for kind in LogKind for line in conversation.entry(LogEntry(kind, text, 0))]
    patch.show(text)
    output = "".join(line.plain for line in shown) + capsys.readouterr().out.replace("\r\n", "")
    assert set(output).isdisjoint("\x1b\x9b\x07\r\b\u202e\udc9b") and as_lines("a\tb\r\nc") == "a\tb\r\nc"


def test_a_patch_has_the_colours_that_git_is_set_to(home, capsys):
    sh(home, "git config --global color.ui always; git config --global color.diff.new blue")
    patch._colour.cache_clear()
    patch.show("diff --git a/f b/f\n+++ b/f\n@@ -1 +1 @@\n+++ added\n")
    assert capsys.readouterr().out.split("\n")[1::2] == ["\x1b[1m+++ b/f\x1b[m", "\x1b[34m+++ added\x1b[m"]


def test_a_handoff_is_found_by_id_or_title_and_one_that_is_away_comes_first():
    named = [("abc", "Fix login", Phase.RETURNED), ("abd", "Fix logout", Phase.RUNNING), ("x", "Port", Phase.RUNNING)]
    handoffs = [Handoff(spec(id, title, id * 2), "ws", "/", phase=phase) for id, title, phase in named]
    assert [lookup.one(handoffs, words).id for words in ("ab", "abc", "fix", "LOGIN")] == ["abd", "abc", "abd", "abc"]
    for words, message in (("o", "Several handoffs match"), ("zzz", "No handoff has"), ("", "No handoff has")):
        with pytest.raises(Failure, match=message):
            lookup.one(handoffs, words)


def test_the_log_reads_nothing_before_the_handoff_and_gives_each_entry_once(home, hosted, monkeypatch):
    with open(path := append(home), "wb") as file:
        # Whoever read this would take it for the start of the first row.
        file.truncate(150_000_000)
    hosted.journal.record_arrived("a", path.stat().st_size)
    monkeypatch.setattr(reading, "_PAGE_CHARACTERS", 200)
    append(home, *({"role": "user", "content": str(number)} for number in range(9)))
    with open(path, "a") as file:
        file.write('{"message":{"role":"user","content":"half')
    pages = [reading.log(hosted, messages.ReadLog("a", {}))]
    while pages[-1].more:
        pages.append(reading.log(hosted, messages.ReadLog("a", pages[-1].cursor)))
    with open(path, "a") as file:
        file.write(' written"}}\n')
    pages.append(reading.log(hosted, messages.ReadLog("a", pages[-1].cursor)))
    assert len(pages) > 2 and [entry.text for page in pages for entry in page.entries] == [*"012345678", "half written"]


def test_a_codex_mark_holds_across_segments_whatever_the_index_says(home, monkeypatch):
    id, history = "01a2cae4-ea38-77d1-a624-000000000001", registry.agent("codex").history
    said = {"type": "response_item", "payload": {"role": "assistant", "content": "x" * 99}}
    turn = f'{json.dumps(said)}\n{{"type": "event_msg", "payload": {{"type": "task_complete"}}}}\n'
    (folder := home / ".codex/sessions/2026/12/31").mkdir(parents=True)
    (first := folder / f"rollout-2026-12-31T01-00-00-{id}.jsonl").write_text(turn * 3)
    (folder / f"rollout-2026-12-31T02-00-00-{id}_{id[:-1]}2.jsonl").write_text("{}\n" * 200)
    mark = history.mark(id)
    monkeypatch.setattr(history, "query", lambda *_: [(str(first),)])
    assert not history.answer(id, mark).answered
    (folder / f"rollout-2026-12-31T03-00-00-{id}_{id[:-1]}3.jsonl").write_text(turn)
    assert registry.agent("codex").history.answer(id, mark).finished


@pytest.mark.parametrize(
    ("evening", "night", "changed"),
    [
        ("echo e >> a; echo s > s; git add s; echo u > u; rm b", "true", []),
        ("echo e >> a; echo u > u; rm b", "git add -A; git commit -qm night", []),
        ("echo e >> a; echo u > u", "git stash -qu; git stash pop -q", []),
        ("true", "git checkout -qb side; git commit -q --allow-empty -m night; git checkout -q main", []),
        ("echo e >> a; echo u > u", "git checkout -q a; rm u; echo n > 'n n'", ["a", "n n", "u"]),
        ("git config core.autocrlf true; rm a; git checkout -q a; printf 'e\\r\\n' > u", "echo n >> b", ["b"]),
        ("rm -r d; echo f > d; ln -s a l; chmod +x a", "ln -sf b l", ["l"]),
        ("echo .env > .gitignore; echo .env > .worktreeinclude; echo k > .env", "echo n >> .env", []),
        ("git init -q n; cd n; echo 1 > f; git add f; git commit -qm f; echo 2 > f", "echo 3 > n/f", ["app/n/f"]),
        ("git checkout -q --orphan new; git rm -qf --cached a", "echo n >> a", ["a"]),
        ("true", "git worktree add -q ../fix; echo n > ../fix/n", ["fix/n"]),
    ],
)
def test_a_diff_has_only_the_nights_changes_and_writes_nothing(home, hosted, evening, night, changed):
    sh(repo := make_repo(home / "app"), evening)
    Packer(shipments := ShipmentFolder(hosted.folder / "out"), Checkouts({"app": repo})).pack({})
    Unpacker(shipments, hosted.root).unpack(1)
    sh(hosted.root / "app", night)
    before, lines = every_byte(hosted.root), work_diff.diff(hosted, 0).splitlines()
    assert [line.rpartition(" b/")[2] for line in lines if line.startswith("diff ")] == changed
    assert "stash" not in night or work_diff.touched(hosted) == ([], [])
    assert ("night" in "".join(lines)) == ("commit" in night) and every_byte(hosted.root) == before


class Night:
    """A launcher's watch over an agent that does as the test says."""

    def __init__(self, home, hosted, monkeypatch):
        self.state, self.answer, self.given, self.events, self.blocked = IDLE, Answer(), [], [], ""
        self.home, self.hosted, self.clock = home, hosted, hosted.clock
        self.after_prompt = None
        hosted.state = lambda: self.state
        hosted.agent.history.answer = lambda *_: self.answer
        for module in (monitor, outbox):
            monkeypatch.setattr(module, "notify", lambda _, event, *__: self.events.append(event))
        self.launch()

    def launch(self):
        runner = SimpleNamespace(obstacle=lambda *_: self.blocked, send=self.take, interrupt=lambda _: None)
        self.monitor = monitor.Monitor(self.hosted, outbox.Outbox(self.hosted, runner, Profile()), working=True)

    def take(self, _, __, text):
        self.given.append(text)
        self.state = self.after_prompt or self.state
        if text != "blocked by a hook":
            append(self.home, {"role": "user", "content": text})

    def passes(self, seconds):
        for _ in range(6):
            self.clock.now += seconds / 6
            self.monitor.check(Stage.ACCEPTED)

    def hits_a_limit(self, **fields):
        self.answer = Answer(error="usage limit", at=self.clock.now, resets=self.clock.now + 600, **fields)


@pytest.fixture
def night(home, hosted, monkeypatch):
    return Night(home, hosted, monkeypatch)


def test_a_limit_is_outwaited_three_times_at_most(night):
    for number in range(5):
        night.hits_a_limit()
        night.passes(590)
        assert len(night.given) == min(number, 3)
        night.passes(120)
        assert len(night.given) == min(number + 1, 3)
    assert night.events == ["limited"] * 5


@pytest.mark.parametrize("reason", ["setting", "by itself", "dialog", "user"])
def test_nothing_is_sent_after_a_limit_where_that_is_not_ours_to_do(night, reason):
    night.hits_a_limit(goes_on=reason == "by itself")
    with editing(night.hosted.journal, "a") as record:
        record.spec.continue_after_limit = reason != "setting"
    night.blocked = "a dialog" * (reason == "dialog")
    night.state = SessionState(Activity.ACTIVE) if reason == "user" else IDLE
    night.passes(9999)
    assert night.given == []


def pauses_after_overloads(night, count):
    """End each turn in an overload, and return how long the session then waits, for as long as it is made to go on."""
    pauses, night.after_prompt = [], SessionState(Activity.ACTIVE)
    for _ in range(count):
        given, began = len(night.given), night.clock.now
        night.state, night.answer = IDLE, Answer(error="529 overloaded", at=began)
        while len(night.given) == given and night.clock.now < began + 1000:
            night.passes(30)
        if len(night.given) == given:
            break
        pauses.append(night.clock.now - began)
    return pauses


def test_an_overload_is_outwaited_with_growing_pauses_for_three_hours(night):
    pauses = pauses_after_overloads(night, 99)
    assert pauses[0] < 120 and pauses == sorted(pauses) and 2.7 * 3600 < sum(pauses) < 3.1 * 3600
    assert night.events == ["failed"] and len(night.hosted.record().night.notes) == len(pauses)


@pytest.mark.parametrize("who", ["model", "user"])
def test_the_pauses_begin_anew_once_someone_has_spoken(home, night, who):
    pauses = pauses_after_overloads(night, 4)
    if who == "user":
        append(home, {"role": "user", "content": "try this"})
    night.state = IDLE
    night.answer = Answer(error="529 overloaded", at=night.clock.now, finished=who == "model")
    night.passes(pauses[0])
    assert len(night.given) == 5


@pytest.mark.parametrize("reason", ["setting", "dialog", "user", "signed out"])
def test_nothing_is_sent_after_an_error_where_that_is_not_ours_to_do(night, reason):
    night.answer = Answer(error="Login expired" if reason == "signed out" else "overloaded", at=night.clock.now)
    with editing(night.hosted.journal, "a") as record:
        record.spec.continue_after_limit = reason != "setting"
    night.blocked = "a dialog" * (reason == "dialog")
    night.state = SessionState(Activity.ACTIVE) if reason == "user" else IDLE
    night.passes(300)
    assert night.given == [] and night.events == ["failed"] * (reason in ("setting", "signed out"))


def test_an_error_that_the_agent_was_expected_to_retry_and_does_not_is_no_finished_turn(night):
    night.answer = Answer(passing="429 insufficient_quota", at=night.clock.now)
    night.passes(300)
    assert night.events == ["limited"]


@pytest.mark.parametrize(("user", "given"), [("queues", ["go on", "mine"]), ("interrupts", ["mine"]), ("types", [])])
def test_a_turn_does_not_go_on_once_the_user_has_said_otherwise(home, night, user, given):
    outbox.continue_turn(night.hosted, "go on")
    if user == "types":
        append(home, {"role": "user", "content": "mine"})
    else:
        queue(night.hosted, "mine", interrupts=user == "interrupts")
    night.passes(30)
    night.passes(30)
    assert night.given == given


def test_prompts_wait_their_turn_and_none_is_given_twice(night):
    night.state = SessionState(Activity.RUNNING_TOOL)
    for text in ("one", "blocked by a hook", "two"):
        queue(night.hosted, text)
    night.passes(100)
    assert night.given == []
    night.state = IDLE
    night.passes(12)
    night.launch()
    night.passes(200)
    assert night.given == ["one", "blocked by a hook", "two"] and night.events == ["failed", "finished"]
    assert [prompt.delivery for prompt in night.hosted.record().night.outbox][:2] == [Delivery.ARRIVED, Delivery.LOST]


def test_an_agent_that_has_yet_to_draw_its_box_is_not_said_to_show_a_dialog(night):
    night.state, night.blocked = SessionState(Activity.EXITED), STARTING
    queue(night.hosted, "one")
    night.passes(60)
    night.state, night.blocked = IDLE, "a dialog"
    for seconds, behind in ((2, STARTING), (10, "a dialog")):
        night.passes(seconds)
        assert night.hosted.record().night.outbox[0].behind == behind


def test_a_stall_and_a_failure_are_notified_once(night):
    night.state = SessionState(Activity.ACTIVE, since=night.clock.now)
    night.passes(STALLED_AFTER - 1)
    assert night.events == []
    night.passes(STALLED_AFTER)
    night.state, night.answer = IDLE, Answer(error="400 oops", at=night.clock.now)
    night.passes(60)
    assert night.events == ["stalled", "failed"]
