"""Old commits from a repo's origin. Its `ssh` is a script that runs the command here, and its HTTPS is on loopback."""

import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from handoff.core.errors import Failure
from handoff.git import origin, shallow
from handoff.git.checkout import outline
from handoff.git.snapshot import Repo
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.shipment.unpacker import Unpacker, init_repo
from integration.lab.support import write
from tests.repos import assert_same, make_repo, sh
from tests.test_shallow import OLD, pack_tip

OVER_SSH = "git remote set-url origin ssh://origin.invalid$HOME/origin; "
GONE_ON = "git clone -q ../origin ../other; cd ../other; git commit -q --allow-empty -m newer; git push -q"
SERVE = 'for last; do :; done; exec sh -c "$last"'


class Cut:
    """A repo whose tip has arrived."""

    def __init__(self, home, monkeypatch, script, ssh=SERVE, seeded=False):
        self.home, self.copy = home, home / "far/app"
        self.repo = make_repo(home / "app", "git clone -q --no-local . ../clone\n" + OLD + script)
        monkeypatch.setenv("GIT_SSH", str(write(home / "ssh", f"#!/bin/sh\n{ssh}\n", 0o755)))
        monkeypatch.setenv("GIT_SSH_VARIANT", "ssh")
        self.have = sh(home / "clone", "git rev-parse HEAD").split() if seeded else []
        init_repo(home / "far", "app", "sha1", home / "clone/.git" if seeded else None)
        out = ShipmentFolder(home / "out")
        self.sent = pack_tip(Packer(out, Checkouts({"app": self.repo})), self.have)
        Unpacker(out, home / "far").unpack(self.sent.number)
        self.fetcher = origin.Fetcher(Repo(self.copy), self.sent.cut("app"), home / "fetched", {})

    def fetch(self, is_wanted=lambda: True):
        self.fetcher.fetch(outline(self.sent.repos["app"]), self.have, is_wanted)
        return self.fetcher.join()

    def send_the_rest(self):
        """Return how many bytes the laptop still had to send."""
        with open(self.home / "rest", "wb") as rest:
            shallow.pack_rest(self.repo, self.sent.cut("app"), self.have + self.fetcher.have(), rest)
        self.fetcher.lend()
        shallow.deepen(Repo(self.copy), self.sent.cut("app"), self.home / "rest")
        self.assert_whole()
        return (self.home / "rest").stat().st_size

    def assert_whole(self):
        assert sh(self.copy, "git fsck --no-dangling; git rev-parse --is-shallow-repository").strip() == "false"
        assert_same(self.repo, self.copy)
        assert sh(self.copy, "git rev-parse origin/main") == sh(self.repo, "git rev-parse origin/main")
        assert not (self.copy / ".git/FETCH_HEAD").exists()


@pytest.mark.parametrize(
    ("script", "ssh", "seeded"),
    [
        ("git commit -q --allow-empty -m unpushed", SERVE, False),
        ("true", SERVE, True),
        (GONE_ON, SERVE, False),
        # The first protocol gives only what a ref points to.
        (GONE_ON, f"unset GIT_PROTOCOL; {SERVE}", False),
    ],
)
def test_the_origin_completes_the_history_and_moves_no_ref(home, monkeypatch, script, ssh, seeded):
    cut = Cut(home, monkeypatch, OVER_SSH + script, ssh, seeded)
    assert cut.fetch()
    cut.assert_whole()
    has_newer = "newer" in sh(cut.copy, "git cat-file --batch-all-objects --batch")
    assert has_newer == (ssh != SERVE)


def test_the_laptop_sends_only_a_tag_that_was_never_pushed(home, monkeypatch):
    cut = Cut(home, monkeypatch, OVER_SSH + "git tag -a -m mine mine v2^{}")
    assert not cut.fetch() and not (cut.copy / ".git/shallow").exists()
    assert cut.send_the_rest() < 1000


def test_the_laptop_sends_what_an_origin_has_lost_even_after_the_session_has_pruned(home, monkeypatch):
    lose = "cd ../origin; git update-ref refs/heads/main v3^{}; git tag -d v4; git gc -q --prune=now"
    cut = Cut(home, monkeypatch, OVER_SSH + lose)
    assert not cut.fetch() and (cut.copy / ".git/shallow").exists()
    sh(cut.copy, "git gc -q --prune=now")
    assert 900_000 < cut.send_the_rest() < 1_000_000


@pytest.mark.parametrize("url", ["$HOME/origin", "file://$HOME/origin", "ext::touch% $HOME/ran"])
def test_only_ssh_and_https_are_spoken(home, monkeypatch, url):
    sh(home, "git config --global protocol.allow always")
    cut = Cut(home, monkeypatch, f'git remote set-url origin "{url}"')
    with pytest.raises(Failure, match="not allowed"):
        cut.fetch()
    assert not (home / "ran").exists() and cut.send_the_rest() > 3_000_000


def test_a_silent_origin_is_given_up_and_so_is_a_fetch_that_is_no_longer_wanted(home, monkeypatch):
    cut = Cut(home, monkeypatch, OVER_SSH, ssh="exec sleep 600")
    with pytest.raises(Failure, match="stopped"):
        cut.fetch(lambda: False)
    monkeypatch.setattr(origin, "SILENCE_SECONDS", 0.2)
    with pytest.raises(Failure, match="in time"):
        cut.fetch()


class NeedsPassword(BaseHTTPRequestHandler):
    """Serves the repos in the home folder to the user "own"."""

    def do_GET(self):
        self.server.sign_ins.append(self.headers["Authorization"])
        reply = b'401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n'
        if self.headers["Authorization"] == "Basic b3duOm93bg==":
            path, _, query = self.path.partition("?")
            variables = {"GIT_PROJECT_ROOT": os.environ["HOME"], "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
            variables |= {"REQUEST_METHOD": self.command, "QUERY_STRING": query, "PATH": os.environ["PATH"]}
            variables |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = subprocess.run(["git", "http-backend"], env=variables, input=body, capture_output=True)
            reply = b"200 OK\r\n" + answer.stdout
        head, _, body = reply.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.0 %s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body))

    do_POST = do_GET


def test_https_takes_the_workstations_own_sign_in_and_never_the_laptops_or_a_prompt(home, monkeypatch):
    sh(home, "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(home / "cert.pem", home / "key.pem")
    with HTTPServer(("127.0.0.1", 0), NeedsPassword) as server:
        server.socket, server.sign_ins = context.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            url = f"https://laptop:t0ken@127.0.0.1:{server.server_port}/origin"
            cut = Cut(home, monkeypatch, f"git remote set-url origin {url}")
            monkeypatch.setenv("GIT_SSL_NO_VERIFY", "1")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            monkeypatch.setenv("SSH_ASKPASS", str(write(home / "ask", "#!/bin/sh\ntouch ~/asked\n", 0o755)))
            sh(home, "git config --global core.askPass ~/ask")
            with pytest.raises(Failure, match="prompts disabled"):
                cut.fetch()
            assert set(server.sign_ins) == {None} and not (home / "asked").exists()

            sh(home, "git config --global credential.helper '!f() { echo username=own; echo password=own; }; f'")
            assert cut.fetch()
        finally:
            server.shutdown()
    cut.assert_whole()
