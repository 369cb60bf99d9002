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


def file_command(generator):
    """One for a plain folder."""
    word, name = f"w{generator.randrange(10**9)}", generator.choice(["a", "b", "d/c", "new"])
    return generator.choice(
        [
            *[f"echo {word} >> {name}", f"sed -i {generator.randrange(1, 21)}s/.*/{word}/ a"] * 3,
            *(f"rm {name}", f"mv {name} {word}", f"mv d {word}", f"mkdir -p d/{word}; echo {word} > d/{word}/f"),
            *(f"git init -q {word}; cd {word}; echo {word} > f; git add f; git commit -qm f", f"chmod 700 {name}"),
        ]
    )


def jj_command(generator):
    word = f"w{generator.randrange(10**9)}"
    edit = f"echo {word} >> {generator.choice(['a', 'b', 'new'])}"
    return generator.choice(
        [
            *(edit, f"{edit}; jj status", f"{edit}; jj commit -m {word}", f"jj describe -m {word}", "jj new"),
            *(f"jj new main; {edit}; jj describe -m {word}", f"{edit}; jj squash -u", f"jj bookmark set {word}"),
        ]
    )


def script(generator, length, draw=command):
    return "".join(f"({draw(generator)}) >/dev/null 2>&1 || true\n" for _ in range(length))


def _blob(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _files(folder):
    found = {}
    for top, folders, names in os.walk(folder):
        folders[:] = set(folders) - {".git", ".jj", ".bare"}
        found |= {_blob(Path(top, name).read_bytes()): f"{top}/{name}" for name in names if name != ".git"}
    return found


def _in_git(repo, hidden=False):
    """All that a ref, a stash, a HEAD or an index reaches. The reflog does not count.

    jj has a ref for every version of every change. Without `hidden`, only the described ones that it shows count.
    """
    shown = ""
    if (repo / ".jj").exists():
        shown = sh(
            repo, """jj log --ignore-working-copy --no-graph -T 'if(description, commit_id ++ " ")' -r 'all()'"""
        )
    refs = "--all" if hidden else "--exclude='refs/jj/*' --all"
    listed = f"git rev-list --objects --no-object-names --missing=allow-promisor {refs} --indexed-objects"
    return set(sh(repo, f"{listed} {shown} $(git stash list --format=%H)").split())


def possessions(repo):
    """Every file's content, staged blob, commit and tag, with a word on what it is. Trees are only names."""
    rows = subprocess.check_output(
        ["git", "cat-file", "--batch-check"], cwd=repo, input="\n".join(_in_git(repo)), text=True
    )
    return {id: kind for id, kind, _ in map(str.split, rows.splitlines()) if kind != "tree"} | _files(repo)


def _repos(folder):
    """The checkouts in a folder. A bare repo's top and handoff's private git directories are none."""
    tops = (link.parent for link in Path(folder).rglob(".git"))
    return [top for top in tops if top.name != ".handoff" and not (top / ".bare").exists()]


def possessions_below(folder):
    """The same as `possessions`, for a folder that holds any number of repos."""
    return _files(folder) | {id: what for repo in _repos(folder) for id, what in possessions(repo).items()}


def assert_nothing_lost(had, repo, named):
    """`named` are the further places that `back` or `gc` spoke of."""
    has = set()
    for folder in (repo, *named):
        has.update(_files(folder), *(_in_git(each, hidden=True) for each in _repos(folder)))
    assert {id: what for id, what in had.items() if id not in has} == {}
