"""Everyday commands at random, and promise 3 as an oracle that uses only git and hashes."""

import hashlib
import os
import subprocess
from pathlib import Path

from tests.repos import sh

SET_UP = r"""printf '*.env\n.worktrees/\n' > .gitignore; echo '*.env' > .worktreeinclude; git add -A
    git commit -qm rules; git branch side; git tag v0
    echo evening > k.env; echo evening > feature.py; sed -i 5s/.*/evening/ a
"""
PUTTING_AWAY = [
    "git checkout -q .",
    "git clean -fdq",
    "git clean -fdxq",
    "git reset -q --hard",
    "git reset -q",
    "git stash -q",
    "git stash -qu",
]


def command(generator):
    word, name = f"w{generator.randrange(10**9)}", generator.choice(["a", "b", "feature.py", "d/c", "new", "k.env"])
    branch = generator.choice(["main", "side", "topic"])
    return generator.choice(
        [
            *[f"echo {word} >> {name}", f"sed -i {generator.randrange(1, 21)}s/.*/{word}/ a"] * 3,
            *[f"git add -A; git commit -qm {word}", f"git commit -qam {word}"] * 2,
            *PUTTING_AWAY,
            *(f"rm {name}", f"git add {name}", f"git mv b {word}", f"git commit -q --amend -m {word}"),
            *("git stash pop -q", "git stash drop -q", "git reset -q --hard @~", "git reset -q --soft @~"),
            *(f"git checkout -q {branch}", f"git checkout -qb {branch}", f"git merge -q --no-edit {branch}"),
            *(f"git branch -f {branch} HEAD", f"git branch -f {branch} @~", f"git branch -D {branch}"),
            *(f"git rebase -q {branch}", "git tag -f v0", f"git tag -fam {word} v1", "git tag -d v0"),
            f"git branch -f {branch} $(git commit-tree @^{{tree}} -p @ -m {word})",
            f"git worktree add -q .worktrees/f -b {word} && echo {word} > .worktrees/f/{word}",
        ]
    )


def script(generator, length):
    return "".join(f"({command(generator)}) >/dev/null 2>&1 || true\n" for _ in range(length))


def _blob(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _files(folder):
    found = {}
    for top, folders, names in os.walk(folder):
        folders[:] = set(folders) - {".git"}
        found |= {_blob(Path(top, name).read_bytes()): f"{top}/{name}" for name in names if name != ".git"}
    return found


def _in_git(repo):
    """All that a ref, a stash, a HEAD or an index reaches. The reflog does not count."""
    listed = "git rev-list --objects --no-object-names --all --indexed-objects $(git stash list --format=%H)"
    return set(sh(repo, listed).split())


def possessions(repo):
    """Every file's content, staged blob, commit and tag, with a word on what it is. Trees are only names."""
    rows = subprocess.check_output(
        ["git", "cat-file", "--batch-check"], cwd=repo, input="\n".join(_in_git(repo)), text=True
    )
    return {id: kind for id, kind, _ in map(str.split, rows.splitlines()) if kind != "tree"} | _files(repo)


def assert_nothing_lost(had, repo, named):
    """`named` are the further places that `back` or `gc` spoke of."""
    has = set(possessions(repo))
    for folder in named:
        has.update(_files(folder), *(_in_git(link.parent) for link in Path(folder).rglob(".git")))
    assert {id: what for id, what in had.items() if id not in has} == {}
