"""A handoff's own CODEX_HOME must renew the workstation's sign-in, and never take it away."""

import pytest

from handoff.adapters import registry
from handoff.adapters.codex import config
from handoff.adapters.codex import handoff_home as codex_home
from handoff.core.errors import Failure
from integration.lab.support import write


def make_home(home, store, has_file):
    write(home / ".codex/config.toml", f'cli_auth_credentials_store = "{store}"\n' if store else "")
    if has_file:
        write(home / ".codex/auth.json", "{}")
    write(home / "overlay/home/AGENTS.md", "The laptop's instructions.")
    codex_home.make(registry.agent("codex").program, home / "overlay")
    return home / "overlay/home"


@pytest.mark.parametrize("store", ["", "file", "auto"])
def test_a_renewal_goes_through_the_link_into_the_workstations_file(home, store):
    own = make_home(home, store, has_file=True)
    assert config.read(own / "config.toml")["cli_auth_credentials_store"] == "file"
    assert (own / "auth.json").readlink() == home / ".codex/auth.json"


@pytest.mark.parametrize(("store", "has_file"), [("auto", False), ("keyring", False), ("keyring", True)])
def test_a_sign_in_in_the_keyring_is_refused(home, store, has_file):
    with pytest.raises(Failure, match="keyring"):
        make_home(home, store, has_file)
