"""Promise 3 at `back`: whatever either side did, it is afterwards in the checkout, under a ref or in a named place."""

import os
import random
import shutil

import pytest

from handoff.core.errors import Failure
from handoff.core.groups import Group
from handoff.core.laptop_record import Handoff
from handoff.core.records import HandoffSpec, Worktree
from handoff.git import apply, update
from handoff.laptop.inbound import conflicts
from handoff.system import dirs
from integration.lab.marks import rare
from tests import everyday
from tests.folders import KINDS, Trips, provide_jj
from tests.repos import Night, assert_same, every_byte, sh, working_files

EVENING = "echo evening > feature.py; sed -i 5s/.*/evening/ a; rm d/c; chmod 755 b; echo s > staged; git add staged"
REFS = "refs/handoff/k3f9x2"


def lines(repo, name, *numbers):
    found = (repo / name).read_text().split()
    return [found[number - 1] for number in numbers]


@pytest.mark.parametrize("seed", [*range(20), *map(rare, range(20, 40))])
def test_after_any_ordinary_day_nothing_is_lost(home, seed):
    generator = random.Random(seed)
    before = everyday.SET_UP + everyday.script(generator, 3).replace("git worktree", ":")
    night = Night(home, before, everyday.script(generator, 7), everyday.script(generator, generator.randrange(5)))
    had, untouched = everyday.possessions(night.far) | everyday.possessions(night.laptop), every_byte(night.laptop)
    if night.land():
        assert every_byte(night.laptop) == untouched
        named = [night.staged.root]
    else:
        shutil.rmtree(night.staged.root)
        named = [side for side in home.glob("kept/*") if f"~/kept/{side.name}" in night.said]
    everyday.assert_nothing_lost(had, night.laptop, named)


@pytest.mark.parametrize("seed", [0, 1, *map(rare, range(2, 6))])
@pytest.mark.parametrize("kind", KINDS)
def test_nor_in_two_round_trips_of_any_kind_of_folder(home, monkeypatch, kind, seed):
    provide_jj(home, monkeypatch)
    generator, trips = random.Random(f"{kind}{seed}"), Trips(home, kind)
    in_repos = everyday.jj_command if kind == "jj" else everyday.command
    for _ in range(2):
        sides = {trips.out().parent: 5, home / "code": 2}
        for side, length in sides.items():
            for place in trips.roots:
                draw = everyday.file_command if place in trips.folders else in_repos
                sh(side / place, everyday.script(generator, length, draw).replace("git worktree", ":"))
        had = {id: what for side in sides for id, what in everyday.possessions_below(side).items()}
        untouched = every_byte(home / "code")
        if trips.back():
            assert every_byte(home / "code") == untouched
            named = [trips.returned]
        else:
            named = [side for side in trips.kept.glob("*") if f"kept/{side.name}" in trips.said]
        everyday.assert_nothing_lost(had, home / "code", named)
        assert not any((trips.roots[place] / ".git").is_dir() for place in trips.folders)


@pytest.mark.parametrize(
    "here",
    [
        "git checkout -q .; git clean -fdq",
        "git reset -q --hard; git clean -fdxq",
        "git stash -qu; git stash drop -q",
        "git reset -q",
        "rm feature.py",
    ],
)
@pytest.mark.parametrize(
    "there", ["", "echo night >> feature.py; sed -i 5s/.*/night/ a", "git add -A; git commit -qm n"]
)
def test_what_was_put_away_on_the_laptop_comes_home_whole(home, here, there):
    night = Night(home, EVENING, there, here)
    assert night.land() == []
    assert_same(night.far, night.laptop)


@pytest.mark.parametrize(
    ("before", "here"),
    [
        (r"git config core.autocrlf true; rm b; git checkout b; printf 'evening\r\n' >> b", "git checkout -q ."),
        ("git init -q n; echo 1 > n/f; git -C n add f; git -C n commit -qm f", "git clean -ffdq"),
        ("echo k > .gitignore; echo k > .worktreeinclude; git add -A; git commit -qm k; echo 1 > k", "git clean -xfq"),
        (
            "git checkout -qb x; echo x > b; git commit -qam x; git checkout -q main; echo y > b; git commit -qam y;"
            "git merge -q x || true",
            "git merge --abort",
        ),
    ],
)
def test_so_do_converted_and_ignored_files_a_nested_repo_and_a_merge(home, before, here):
    night = Night(home, before, here=here)
    assert night.land() == []
    assert_same(night.far, night.laptop)
    assert (night.laptop / ".git/MERGE_HEAD").exists() == (night.far / ".git/MERGE_HEAD").exists()


@pytest.mark.parametrize(
    "here",
    [
        "git checkout -q a; sed -i 20s/.*/train/ a",
        "git stash -q; sed -i 20s/.*/train/ a; git commit -qam train",
        "sed -i '5s/.*/5/; 20s/.*/train/' a",
    ],
)
def test_an_edit_made_after_putting_away_joins_the_sessions_work(home, here):
    night = Night(home, "sed -i '5s/.*/evening/; 10s/.*/evening/' a", "sed -i 1s/.*/night/ a", here)
    assert night.land() == []
    assert lines(night.laptop, "a", 1, 5, 10, 20) == ["night", "evening", "evening", "train"]
    assert "discarded work that the session had, in a" in night.said


def test_an_edit_to_the_very_lines_that_were_stashed_is_an_overlap(home):
    night = Night(home, EVENING, here="git stash -q; sed -i 5s/.*/train/ a")
    assert night.land() == ["repo: both sides changed a"]


@pytest.mark.parametrize(
    "here",
    ["sed -i 5s/.*/train/ a", "mv feature.py renamed.py", "sed -i '5d; $a evening' a", "rm b; chmod 600 feature.py"],
)
def test_a_real_edit_of_what_travelled_stands(home, here):
    night = Night(home, EVENING, here=here)
    before = working_files(night.laptop)
    assert night.land() == []
    assert working_files(night.laptop) == before


@pytest.mark.parametrize("here", ["git add -A", "git add -A; git commit -qm evening"])
def test_both_sides_may_commit_the_evenings_work(home, here):
    there = "echo night >> feature.py; sed -i 5s/.*/night/ a; git add -A; git commit -qm night"
    night = Night(home, EVENING, there, here)
    assert night.land() == []
    assert working_files(night.laptop) == working_files(night.far)
    assert sh(night.laptop, "git status --porcelain") == ""


@pytest.mark.parametrize("there", ["git reset -q --hard", "git reset -q --hard; sed -i 1s/.*/night/ a"])
def test_work_that_the_night_discarded_is_kept_and_named(home, there):
    night = Night(home, "sed -i 5s/.*/evening/ a", there)
    assert night.land() == []
    assert "discarded your uncommitted work in a." in night.said and f"{REFS}/before" in night.said
    assert "evening" in sh(night.laptop, f"git show {REFS}/before:a")


@pytest.mark.parametrize(
    ("there", "ref"),
    [
        ("git branch -f main HEAD", "heads/main"),
        ("git tag -fam t v1", "tags/v1"),
        ("git reset -q --hard @~", "heads/f"),
    ],
)
def test_a_ref_that_moves_backwards_is_kept_and_named(home, there, ref):
    commit = "git commit -q --allow-empty -m"
    night = Night(home, f"{commit} unpushed; git tag -am t v1; git checkout -qb f @~; {commit} f", there)
    old = sh(night.laptop, f"git rev-parse refs/{ref}")
    assert night.land() == []
    assert f"{REFS}/before-refs/{ref}" in night.said
    assert sh(night.laptop, f"git rev-parse {REFS}/before-refs/{ref}") == old


def test_ignored_decrypted_and_large_files_are_kept_privately_and_under_no_ref(home):
    before = """git config filter.c.clean 'tr a-z n-za-m'; echo 'vault filter=c' > .gitattributes; echo key > .gitignore
        echo key > .worktreeinclude; echo plain0 > vault; git add -A; git commit -qm c
        echo plain1 | tee key vault; truncate -s 21M large"""
    night = Night(home, before, "echo plain2 | tee key vault; echo 2 >> large")
    assert night.land() == []
    assert "plain" not in sh(night.laptop, "git log --all -p -m")
    assert "large" not in sh(night.laptop, "git rev-list --objects --all")
    for side, text in (("before", "plain1\n"), ("session", "plain2\n")):
        kept = home / "kept" / side / "repo"
        assert sorted(os.listdir(kept)) == ["key", "large", "vault"] and f"~/kept/{side}" in night.said
        assert (kept / "key").read_text() == (kept / "vault").read_text() == text
    assert (home / "kept").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("lock", ["index", "HEAD", "refs/heads/main", "packed-refs"])
def test_while_another_git_holds_a_lock_nothing_changes_and_a_repeat_finishes(home, monkeypatch, lock):
    monkeypatch.setattr(update, "LOCK_SECONDS", 0)
    night = Night(home, there="echo night > b; git commit -qam night; echo n > n", here=f"touch .git/{lock}.lock")
    before = every_byte(night.laptop)
    with pytest.raises(Failure, match=f"{lock}.lock"):
        night.land()
    assert every_byte(night.laptop) == before
    (night.laptop / f".git/{lock}.lock").unlink()
    assert night.land() == []
    assert_same(night.far, night.laptop)


@pytest.mark.parametrize("name", ["b", "new", "d/c"])
def test_a_save_at_the_last_instant_is_never_overwritten(home, monkeypatch, name):
    night = Night(home, there="sed -i 1s/.*/night/ a; echo night | tee b new; rm d/c")
    before, write_files = working_files(night.laptop), apply.write_files

    def save_then_write(repo, *arguments):
        if repo.root == night.laptop:
            (night.laptop / name).write_text("saved\n")
        write_files(repo, *arguments)

    monkeypatch.setattr(apply, "write_files", save_then_write)
    assert night.land() == [f"repo: both sides changed {name}"]
    assert (night.laptop / name).read_text() == "saved\n"
    assert working_files(night.laptop) | {name: None} == before | {name: None}
    assert sh(night.laptop, "git for-each-ref refs/handoff/*/before") == ""


def test_a_save_into_a_file_that_is_still_open_is_kept(home, monkeypatch):
    night, write_refs = Night(home, there="echo night > b"), apply.write_refs
    with open(night.laptop / "b", "ab", buffering=0) as editor:
        monkeypatch.setattr(apply, "write_refs", lambda *arguments: (editor.write(b"late\n"), write_refs(*arguments)))
        assert night.land() == []
    assert (home / "kept/before/repo/b").read_text() == "b\nlate\n" and "repo/b" in night.said


@pytest.mark.parametrize("renames", range(1, 12))
def test_a_kill_at_any_rename_is_finished_by_the_next_run(home, renames):
    there = "sed -i 1s/.*/night/ a; git commit -qam n; git checkout -qb f; echo s > b; git stash -q -- b; rm staged; mkdir staged; echo n | tee staged/n feature.py"
    night = Night(home, EVENING, there)
    if (child := os.fork()) == 0:
        left = [renames]

        def killing(call):
            def wrapper(source, *arguments, **options):
                call(source, *arguments, **options)
                left[0] -= "objects" not in str(source)
                if not left[0]:
                    os._exit(0)

            return wrapper

        os.rename, os.replace, os.link = map(killing, (os.rename, os.replace, os.link))
        apply.write_index, apply.write_refs, apply.write_state, apply.write_stashes, apply.refresh_index = map(
            killing, (apply.write_index, apply.write_refs, apply.write_state, apply.write_stashes, apply.refresh_index)
        )
        try:
            night.land()
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert night.land() == []
    assert_same(night.far, night.laptop)
    assert not (night.laptop / ".git/index.lock").exists()
    assert sh(night.laptop, f"git show {REFS}/before:a | head -1") == "1\n"


def test_a_log_that_is_being_written_on_the_laptop_holds_nothing_up(home):
    night = Night(home, there="echo night > b")
    sh(night.laptop, "(while [ ! -e ../stop ]; do echo line; done > dev.log) >/dev/null 2>&1 &")
    try:
        assert night.land() == []
    finally:
        (night.laptop.parent / "stop").touch()
    assert (night.laptop / "b").read_text() == "night\n"


@pytest.mark.parametrize("path", [".worktrees/f", "plain/f", "../repo-fix"])
def test_a_linked_worktree_goes_out_linked_and_comes_home(home, path):
    before = f"echo .worktrees > .gitignore; git worktree add -qb f {path}; echo evening > {path}/b"
    there = f"git -C {path} commit -qam night; git merge -q f; echo night > {path}/n"
    night = Night(home, before, there, worktrees=[os.path.normpath(f"repo/{path}")])
    assert night.land() == []
    for folder in (".", path):
        assert_same(night.far / folder, night.laptop / folder)
    assert (night.laptop / "b").read_text() == "evening\n"


@pytest.mark.parametrize(
    ("path", "lands"),
    [
        (".worktrees/f", "repo/.worktrees/f"),
        ("plain/f", "repo/plain/f"),
        ("../fix", "fix"),
        ("../.config/x", "repo-x"),
        ("~/elsewhere/f", "repo-f"),
    ],
)
def test_a_worktree_that_the_night_made_becomes_one_of_the_users_repo(home, path, lands):
    work = "echo 1 > b; git commit -qam night; echo 2 > b; git add b; echo 3 > n"
    night = Night(home, "echo .worktrees > .gitignore", f"git worktree add -qb f {path}; cd {path}; {work}")
    for _ in range(2):
        assert night.land() == []
    shutil.rmtree(night.staged.root)
    assert_same(night.far / os.path.expanduser(path), home / "code" / lands)
    assert f"{home}/code/{lands} " in sh(night.laptop, "git worktree list") and f"code/{lands}" in night.said


def test_a_worktree_of_the_users_own_is_not_taken_for_the_sessions(home):
    night = Night(home, "git branch f", "git worktree add -q ../fix f", "git worktree add -q ../fix f; rm ../fix/b")
    assert "both sides made a repo" in night.land()[0]
    assert not (home / "code/fix/b").exists()


def merged_by_the_recipe(home, before, there, here):
    """What the printed commands say as they run, after an overlap in `b`."""
    night = Night(home, before, f"echo night > b; {there}", f"echo train > b; {here}")
    night.staged.root = dirs.returned("k3f9x2")
    shutil.move(home / "staged", dirs.private(night.staged.root.parent) / "k3f9x2")
    night.staged.repos.clear()
    trees = [Worktree("", str(night.laptop), "repo")]
    handoff = Handoff(HandoffSpec("k3f9x2", 0, "", "", "", Group("", ""), trees, ""), "", "")
    advice = conflicts.advice(handoff, night.land(), night.sent, night.staged.shipments.shipment(1))
    script = "".join(f"{line} || true\n" for line in advice if line.startswith(" ") and "#" not in line)
    print(sh(night.laptop, f"exec 2>&1; git add -A; git commit -qm mine\n{script}"))
    return night.laptop, " ".join(advice)


@pytest.mark.parametrize(
    ("before", "there", "script", "expected"),
    [
        (
            EVENING,
            "echo night >> feature.py",
            "git diff --name-only --diff-filter=U; cat feature.py",
            "b evening night",
        ),
        ("rm -rf .git; git init -q", "echo n > n", "git diff --name-only --diff-filter=U; cat n", "b n"),
        ("", "git branch feat $(git commit-tree @^{tree} -m f)", "git log --format=%s handoff-k3f9x2/feat", "f"),
        (
            "git config filter.c.clean 'tr a-z n-za-m'; git config filter.c.smudge 'tr a-z n-za-m';"
            "echo 'vault filter=c' > .gitattributes; echo plain > vault; git add -A; git commit -qm c",
            "echo plainer > vault",
            "git show MERGE_HEAD:vault; cat vault",
            "cynvare plainer",
        ),
        (
            "git lfs install --local; git lfs track '*.bin'; echo 1 > y.bin; git add -A",
            "seq 99 > x.bin; git add x.bin",
            "tail -1 x.bin",
            "99",
        ),
    ],
)
def test_the_printed_merge_conflicts_only_where_both_sides_changed(home, before, there, script, expected):
    laptop, _ = merged_by_the_recipe(home, before, there, "")
    assert sh(laptop, script).split() == expected.split()


def test_the_printed_merge_commits_no_conflict_markers_and_names_what_git_cannot_merge(home):
    before = "echo k > .gitignore; echo k > .worktreeinclude; echo 0 > k; git add -A; git commit -qm k"
    there = "echo 1 > k; git checkout -qb x; echo x > a; git commit -qam x; git checkout -q main; echo y > a; git commit -qam y; git merge x || true"
    laptop, advice = merged_by_the_recipe(home, before, there, "")
    assert "<<<<" not in sh(laptop, "git log --all -p") and "finish or abort" in advice
    assert "does not merge ~/.local/share/handoff/returned/k3f9x2/repo/k" in advice
