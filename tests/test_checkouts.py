import json
import os
import random
import subprocess
import sys

import pytest

from handoff.core.errors import Failure
from handoff.core.messages import RepoHint
from handoff.git import config, hashing, limits, local_clones, objects, writer
from handoff.shipment.unpacker import init_repo
from integration.lab.support import newer_git
from tests.repos import Night, Trip, assert_same, every_byte, make_repo, sh

CONFLICT = "git checkout -qb other; echo x > b; git commit -qam x; git checkout -q main; echo y > b; git commit -qam y;"
CLONE = "git commit -q --allow-empty -m two; echo new > b; git commit -qam three; git config uploadpack.allowFilter true; cd ..; mv repo origin;"
SUBMODULE = "git init -q ../lib; (cd ../lib; echo l > l; git add l; git commit -qm l); git submodule -q add ../lib lib; git commit -qm lib;"
CASES = {
    "staged and edited again": "echo 1 > b; git add b; echo 2 > b; rm a",
    "rm --cached": "git rm -q --cached b",
    "intent-to-add": "echo n > n; echo g > gone; : > empty; git add -N n gone; git add empty; rm gone",
    "skip-worktree": "git update-index --skip-worktree a; git update-index --assume-unchanged b; echo e | tee a b",
    "symlinks": "ln -s /etc/passwd out; ln -s nowhere broken; git add out; rm -r d; ln -s .. d",
    "modes": "chmod 600 a; chmod 755 b; echo s > s; chmod 400 s",
    "dot folders": "mkdir -p .github/w .gitx empty; echo y > .github/w/ci; echo z > .gitx/z",
    "file and folder swapped": "rm -r d b; echo f > d; mkdir b; echo i > b/i",
    "CRLF": r"git config core.autocrlf true; printf 'x\r\ny\r\n' > crlf; git add crlf; git commit -qm crlf",
    "converted by attributes": r"""printf '* text eol=crlf ident\n' > .gitattributes; echo '$Id$' > id; git add -A""",
    "group writable": "chmod -R g+w .; echo 1 > private; chmod 600 private; git add private",
    "filter": "git config filter.up.clean 'tr a-z A-Z'; echo 'f filter=up' > .gitattributes; echo low > f; git add -A",
    "odd names": r"""for n in 'a b' '"q"' "it's" -dash $'new\nline' $'\xff\xfe' '*' ':(top)x' 'é'; do echo 1 > "./$n"; done
                     git add -A; echo 2 > $'un\ntracked\xe9'; echo 3 > ./-dash""",
    "detached": "git checkout -q --detach; git commit -q --allow-empty -m loose",
    "unborn": "rm -rf .git; git init -q; git add a",
    "sha256": "rm -rf .git; git init -q --object-format=sha256; git add a b; git commit -qm one; echo 2 > b",
    "linked worktree": "cd ..; mv repo main; git -C main worktree add -q -b side ../repo; echo w > repo/b",
    "split index": "git update-index --split-index; echo 1 > b; git add b",
    "stashes, tags and branches": "for n in 1 2; do echo $n > b; git stash -q; done; git tag -am t v1; git branch x/y",
    "merge in conflict": f"{CONFLICT} git merge -q other || true",
    "rebase under way": f"{CONFLICT} git commit -q --allow-empty -m later; git rebase -q other || true",
    "shallow": f"{CLONE} git clone -q --depth 1 file://$PWD/origin repo; echo 1 > repo/b",
    "partial": f"{CLONE} git clone -q --filter=blob:none file://$PWD/origin repo; rm -rf origin; echo 1 > repo/b",
    "borrowed objects": f"{CLONE} git clone -q --shared origin repo",
    "sparse": "mkdir e; echo e > e/e; git add e; git commit -qm e; git sparse-checkout set --sparse-index e; mkdir o; echo o > o/o",
    "submodule": f"{SUBMODULE} cd lib; git commit -q --allow-empty -m unpushed; echo dirty > l",
    "submodule never fetched": f"{SUBMODULE} git submodule -q deinit lib",
    "nested repos": "git init -q n; git init -q n/unborn; cd n; echo 1 > f; git add f; git commit -qm f; echo 2 | tee f unborn/u",
    "LFS": "git lfs install --local; git lfs track '*.bin'; for n in 1 2; do seq $n 999 > x.bin; git add -A; git commit -qm $n; done",
}


@pytest.mark.parametrize("case", CASES)
def test_a_checkout_arrives_equal_and_the_original_is_unchanged(home, case):
    source = make_repo(home / "code/repo", CASES[case])
    before = every_byte(home / "code")
    trip = Trip(source, home)
    shipment = trip.go()
    assert every_byte(home / "code") == before
    for place in shipment.repos:
        assert_same(source.parent / place, trip.copy.parent / place)
    assert len(shipment.repos) == {"submodule": 2, "nested repos": 3}.get(case, 1)
    sh(trip.copy, "git fsck --no-dangling")


@pytest.mark.parametrize(
    ("case", "script", "expected"),
    [
        ("merge in conflict", "echo z > b; git commit -qa --no-edit; git log -1 --format=%p | wc -w", "2"),
        (
            "rebase under way",
            "echo z > b; git add b; GIT_EDITOR=: git rebase --continue >&2; git log -1 --format=%s main",
            "later",
        ),
        ("stashes, tags and branches", "git stash pop -q 'stash@{1}'; cat b", "1"),
        ("LFS", "git checkout -q HEAD~; head -1 x.bin", "1"),
        ("CRLF", "git status --porcelain | wc -l", "0"),
        ("converted by attributes", "git diff --name-only | wc -l", "0"),
        ("sparse", "git sparse-checkout disable; cat d/c", "c"),
    ],
)
def test_the_work_can_go_on(home, case, script, expected):
    trip = Trip(make_repo(home / "repo", CASES[case]), home)
    trip.go()
    assert sh(trip.copy, script).strip() == expected


def random_step(generator):
    name, other = (generator.choice(["a", "b", "d", "d/c", "d/e/f", "x y", "-z", "d/é"]) for _ in range(2))
    make_room = f'p="./{name}"; for q in ./d ./d/e; do case $p in $q/*) [ -d $q -a ! -L $q ] || rm -f $q;; esac; done; rm -rf "$p"; mkdir -p "$(dirname "$p")";'
    return generator.choice(
        [
            *[f'{make_room} seq {generator.randrange(99)} > "$p"'] * 4,
            f'{make_room} ln -s -- "{other}" "$p"',
            f'[ -L "./{name}" -o -d "./{name}" ] || chmod {generator.choice(["600", "755", "664"])} "./{name}"',
            f'[ -L d ] || rm -rf "./{name}"',
            *(
                f'git {words} -- "{name}"'
                for words in ("add", "add -N", "rm -rq --cached", "update-index --skip-worktree")
            ),
            *("git add -A", "git commit -qm c", "git stash -qu", "git stash pop -q", "git checkout -q --detach"),
            f"git checkout -qB b{generator.randrange(3)}",
        ]
    )


@pytest.mark.parametrize("seed", range(25))
def test_random_checkouts_arrive_equal_in_several_shipments(home, seed):
    generator, source = random.Random(seed), make_repo(home / "repo")
    trip = Trip(source, home)
    for _ in range(3):
        sh(source, "".join(f"({random_step(generator)}) >/dev/null 2>&1 || true\n" for _ in range(12)))
        before = every_byte(source)
        trip.go()
        assert_same(source, trip.copy)
        assert every_byte(source) == before


def test_ignored_files_travel_only_when_named(home):
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("global\n")
    script = r"printf '.env\nconf/\nsecret\n' > .gitignore; mkdir conf; touch .env conf/a secret global;"
    trip = Trip(
        make_repo(home / "repo", script + r"printf '\xef\xbb\xbf.env\r\n# c\r\nconf/' > .worktreeinclude"), home
    )
    trip.go()
    assert_same(trip.source, trip.copy, ignored=["secret", "global"])
    assert trip.packer.checkouts.repos["repo"].included == [".env", "conf/a"]
    assert sh(trip.copy, "git check-ignore --no-index -v global").startswith(".git/info/exclude")


def test_remotes_and_upstreams_travel_without_sign_ins_or_commands(home):
    script = """git remote add origin https://me:t0ken@example.invalid/r.git; git update-ref refs/remotes/origin/main HEAD
        git branch -qu origin/main; git config core.sshCommand t0ken; git config http.extraHeader t0ken
        git config alias.x '!t0ken'; echo t0ken > .git/hooks/pre-commit; git config branch.main.description 'a"\\b'"""
    trip = Trip(make_repo(home / "repo", script), home)
    trip.go()
    assert sh(
        trip.copy, "git remote get-url origin; git rev-parse --abbrev-ref @{u}; git config branch.main.description"
    ).split() == [*("https://example.invalid/r.git", "origin/main", 'a"\\b')]
    assert subprocess.run(["grep", "-r", "t0ken", trip.copy, trip.shipments.folder]).returncode == 1


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://t0ken@host/r", "https://host/r"),
        ("https://a:p@ss@host/r?access_token=x", "https://host/r"),
        ("ssh://git:pw@host:22/r", "ssh://git@host:22/r"),
        ("helper::https://a:b@host/r", "helper::https://host/r"),
        ("git@host:r.git", "git@host:r.git"),
    ],
)
def test_a_url_loses_its_sign_in(url, expected):
    assert config.without_sign_in(url) == expected


def test_a_clone_on_the_other_side_spares_the_link_and_is_left_alone(home):
    source = make_repo(
        home / "elsewhere/deep/app", "head -c 500000 /dev/urandom > big; git add big; git commit -qm big"
    )
    sh(home, f"git clone -q --no-local {source} src/app; cd src/app; git commit -q --allow-empty -m ahead")
    sh(source, "git commit -q --allow-empty -m mine; echo edit > b")
    before, trip = every_byte(home / "src"), Trip(source, home)
    seed, have = local_clones.find(RepoHint("repo", str(source), "", "sha1", objects.sample_commits(source)), [])
    init_repo(trip.copy.parent, "repo", "sha1", seed)
    trip.go(have)
    assert sum(trip.shipments.sizes().values()) < 5000
    assert every_byte(home / "src") == before
    sh(home, "rm -rf src")
    assert_same(source, trip.copy)
    sh(trip.copy, "git fsck")


@pytest.mark.parametrize("case", ["shallow", "partial", "borrowed objects"])
def test_a_clone_that_lacks_objects_is_no_seed(home, case):
    clone = make_repo(home / "code/repo", CASES[case])
    assert local_clones.find(
        RepoHint("repo", "/laptop/repo", "code/repo", "sha1", objects.sample_commits(clone)), []
    ) == (
        None,
        [],
    )


@pytest.mark.parametrize(
    ("script", "named"),
    [("rm b; mkfifo b", "repo/b"), (f"{SUBMODULE} rm lib/.git", "repo/lib")],
)
def test_what_cannot_travel_is_refused_by_name(home, script, named):
    with pytest.raises(Failure, match=named) as raised:
        Trip(make_repo(home / "repo", script), home).go()
    assert raised.value.notice.code == "cannot_travel"


def test_a_file_that_keeps_changing_is_never_torn(home, monkeypatch):
    trip, read = Trip(make_repo(home / "repo", "echo x > busy"), home), hashing.read

    def read_as_it_is_written(path, *arguments):
        if path == str(trip.source / "busy"):
            with open(path, "a") as file:
                file.write("y")
        return read(path, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr(hashing, "read", read_as_it_is_written)
        assert "busy" not in trip.packer.pack({}).repos["repo"]["files"]
        with pytest.raises(Failure, match="busy keeps changing"):
            trip.go()
    trip.go()
    assert_same(trip.source, trip.copy)


def test_an_edit_of_the_same_size_and_time_is_seen(home):
    trip = Trip(make_repo(home / "repo", "sleep 0.05"), home)
    trip.go()
    sh(trip.source, "cp -p b ../stamp; echo B > b; touch -r ../stamp b")
    trip.go()
    assert (trip.copy / "b").read_text() == "B\n"


@pytest.mark.parametrize(
    "name", ["../out", "/tmp/out", "d/../../out", ".git/hooks/x", "d/.GIT/x", ".g\u200cit/x", "link/out", "d//x"]
)
def test_nothing_is_written_outside_the_worktree(home, name):
    trip = Trip(make_repo(home / "repo", f"mkdir {home}/outside; ln -s {home}/outside link; echo new > new"), home)
    shipment = trip.packer.pack({})
    shipment.repos["repo"]["files"][name] = shipment.repos["repo"]["files"]["new"]
    trip.shipments.path("1.json").write_text(json.dumps(vars(shipment)))
    with pytest.raises(Failure) as raised:
        trip.unpacker.unpack(1)
    assert raised.value.notice.code == "unsafe_path"
    assert not [path for path in home.rglob("*") if path.name in ("out", "x")]


@pytest.mark.parametrize(
    ("change", "sent"),
    [("true", 0), ("echo more >> log", 5), ("printf X | dd of=log conv=notrunc", 50_000), ("truncate -s 9 log", 9)],
)
def test_of_a_history_sent_ahead_only_what_was_appended_follows(home, change, sent):
    trip = Trip(make_repo(home / "repo"), home)
    trip.packer.pack({})
    (trip.history / "log").write_bytes(b"x" * 50_000)
    trip.packer.pack_ahead(trip.history)
    sh(trip.history, change)
    shipment = trip.go()
    trip.unpacker.history(shipment.number, home / "arrived")
    assert (home / "arrived/log").read_bytes() == (trip.history / "log").read_bytes()
    assert trip.shipments.sizes()["2.blobs"] == sent


@pytest.mark.parametrize("case", ["converted by attributes", "CRLF"])
def test_git_knows_unedited_files_to_be_clean_also_after_a_cut(home, monkeypatch, case):
    trip = Trip(make_repo(home / "repo", f"{CASES[case]}; git init -q nested"), home)
    init_repo(trip.copy.parent, "repo/nested", "sha1")
    trip.packer.pack({})
    with monkeypatch.context() as cut, pytest.raises(ZeroDivisionError):
        cut.setattr("handoff.git.apply.make_match", lambda *_: 1 / 0)
        trip.unpacker.unpack(1)
    trip.unpacker.unpack(1)
    assert sh(trip.copy, "git diff-files --name-only") == ""


def test_a_nested_repo_that_is_deleted_between_two_shipments_is_forgotten(home):
    trip = Trip(make_repo(home / "repo", "git init -q nested; touch nested/x"), home)
    trip.go()
    sh(trip.source, "rm -rf nested")
    trip.go()
    assert list(trip.packer.checkouts.repos) == ["repo"]
    assert_same(trip.source, trip.copy)


def test_a_damaged_copy_fails_verification(home):
    trip = Trip(make_repo(home / "repo", "echo precious > new"), home)
    trip.packer.pack({})
    trip.shipments.path("1.blobs").write_text("precIous\n")
    with pytest.raises(Failure, match="files: new"):
        trip.unpacker.unpack(1)


def test_names_that_differ_by_case_are_caught_before_a_write(home, monkeypatch):
    trip = Trip(make_repo(home / "repo", "echo 1 > B"), home)
    monkeypatch.setattr("handoff.git.apply.folds_names", lambda _: True)
    with pytest.raises(Failure, match="differ only by case"):
        trip.go()
    assert os.listdir(trip.copy) == [".git"]
    for names in (["\u00e9", "e\u0301"], ["d/c", "D"]):
        with pytest.raises(Failure):
            writer.require_distinct(names, home)
    writer.require_distinct(["d/c", "D/other"], home)


def test_of_two_spellings_of_a_file_the_real_one_is_kept(home):
    repo = make_repo(home / "repo")
    assert writer.one_spelling(["B", "b", "D/c", "d/c", "A"], repo) == ["b", "d/c", "A"]


def test_too_many_files_are_refused_with_the_largest_folders(home, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 100)
    with pytest.raises(Failure, match=r"more than 100 files.*largest folders seen: cache \("):
        Trip(make_repo(home / "repo", "mkdir cache; cd cache; touch $(seq 300)"), home).go()


@pytest.mark.parametrize(
    ("script", "call"),
    [
        ("git init -q; mkdir Videos", "limits.refuse_home(Path.home())"),
        ("git init -q r; mkdir r/Videos; cd r", "Repo(Path.home() / 'r').snapshot()"),
    ],
)
def test_too_much_is_refused_under_a_cap_on_memory_and_time(home, script, call):
    sh(home, f"{script}; for n in $(seq 300); do truncate -s 100M Videos/$n; done")
    assert "largest folders seen: Videos (3" in complaint_under_a_cap(call)


@pytest.mark.whole
def test_a_repo_past_the_real_limit_is_refused_under_a_cap_on_memory_and_time(home):
    sh(home, f"git init -q r; mkdir r/cache; cd r/cache; seq {limits.MAX_FILES + 1} | xargs touch")
    complaint = complaint_under_a_cap("Repo(Path.home() / 'r').snapshot()")
    assert "more than 500,000 files. The largest folders seen: cache" in complaint


def complaint_under_a_cap(call):
    program = f"from pathlib import Path; from handoff.git import limits; from handoff.git.snapshot import Repo; {call}"
    capped = ["bash", "-c", 'ulimit -t 5 -d 300000; exec "$@"', "-", sys.executable, "-c", program]
    return subprocess.run(capped, capture_output=True, text=True).stderr


def test_a_receiver_whose_git_defaults_to_reftable_gets_a_repo_that_works(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{newer_git()}:{os.environ['PATH']}")
    sh(home, "git config --global init.defaultRefFormat reftable")
    night = Night(home, "git worktree add -qb busy ../linked", "git commit -q --allow-empty -m n; git branch -f busy")
    assert sh(night.laptop, "git rev-parse --show-ref-format") == "reftable\n"
    assert night.land() == []
    assert sh(night.laptop, "git log --no-walk=unsorted --format=%s main busy").split() == ["n", "one"]


@pytest.mark.parametrize("line", ["cache", "cache/", "/cache/**", "cache/*"])
def test_a_named_folder_that_ignores_itself_travels_and_a_line_that_matches_nothing_is_named(home, line):
    script = f"mkdir -p cache/x; echo '*' > cache/.gitignore; touch cache/x/f; printf '%s\\n' '{line}' ./b B a '#c' '!d' > .worktreeinclude"
    trip = Trip(make_repo(home / "repo", script), home)
    trip.go()
    assert_same(trip.source, trip.copy)
    assert trip.packer.checkouts.repos["repo"].unmatched_includes() == ["./b", "B"]
