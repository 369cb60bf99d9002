"""The list of releases: what is refused, what `keep-up` writes to it, and the manual."""

from types import SimpleNamespace

import pytest

from handoff.adapters import registry
from handoff.adapters.support import releases
from handoff.core.errors import Failure
from integration import keep_up
from integration.lab.support import write


@pytest.fixture
def listed(tmp_path, monkeypatch):
    monkeypatch.setattr(releases, "FILE", write(tmp_path / "releases.toml", '[pi]\ntested = ["1.9.0"]\n'))
    releases.known.cache_clear()
    yield releases.FILE
    releases.known.cache_clear()


def refusal(version, laptops=""):
    try:
        releases.require_sound(SimpleNamespace(name="pi", label="Pi", version=lambda: version), "ws", laptops)
    except Failure as failure:
        return failure.notice.message
    return ""


def test_every_agent_is_listed_and_the_manual_shows_the_list():
    assert releases.known().keys() == {info.name for info in registry.INFOS}
    assert keep_up.manual() == keep_up.MANUAL.read_text() and releases.tested("pi")[0] in keep_up.manual()
    assert not [each for name in releases.known() for each in releases.tested(name) if releases.fault(name, each)]


def test_only_a_broken_promise_refuses_a_release_and_only_a_whole_pass_makes_it_tested(listed):
    def verdict(version, fence="", apart="", night=""):
        results = {"fence, history": {"a": fence}, "one apart": {"b": apart}, "night": {"c": night}}
        return keep_up.Verdict("pi", version, "1.9.0", results=results)

    found = [
        verdict("1.10.0"),
        verdict("1.11.0", fence="Failed: BROKEN: ignores the fence"),
        verdict("1.12.0", fence="TimeoutError", night="AssertionError"),
        verdict("1.13.0", apart="Failed: BROKEN: loses history"),
    ]
    assert "IGNORES THE FENCE" in keep_up.table(found).splitlines()[2]
    keep_up.record([verdict("2.0.0")], True, listed)
    keep_up.record(found, False, listed)
    assert releases.tested("pi") == ["1.10.0", "1.9.0"]
    assert refusal("1.11.0") == "Pi 1.11.0 on ws ignores the fence."
    assert not any(map(refusal, ["1.9.0", "1.12.0", "1.13.0"])) and not refusal("1.13.0", "1.10.0")
    assert "loses history" in refusal("1.13.0", "1.9.0") and "loses history" in refusal("1.9.0", "1.13.0")


def test_a_range_is_compared_by_number(listed):
    write(listed, '[pi]\ntested = ["1.10.0"]\nrefused = { "..1.9.2" = "loses history" }\n')
    assert [bool(refusal(each)) for each in ("0.73.1", "1.9.2", "1.9.10", "1.10.0-beta.1")] == [
        True,
        True,
        False,
        False,
    ]


def test_a_full_stop_after_a_version_is_no_part_of_it(home, monkeypatch):
    write(home / "bin/copilot", "#!/bin/sh\necho 'GitHub Copilot CLI 1.0.102.'\n", 0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    assert registry.agent("copilot").program.version() == "1.0.102"
