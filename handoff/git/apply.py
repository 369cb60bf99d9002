"""Making a checkout on this disk match a snapshot, by writing only what differs.

Each `write_` function takes one part of a checkout from an `old` listing to a `new` one. `make_match` runs them all.
Nothing here locks the repo or can be undone: `update` adds that for the user's own checkouts.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from handoff.git import config, lfs, lossy_disk, objects, table_refs
from handoff.git.checkout import FOLDER, Checkout, Listing, changes, clean_files, hash_of, mode_of, usual_modes
from handoff.git.run import AS_HANDOFF, git
from handoff.git.snapshot import STATE, Repo
from handoff.git.writer import Source, Writer, folds_names, require_distinct, require_safe
from handoff.system import files

# Gives the bytes with this hash, or None if they are to be taken from git's objects.
Contents = Callable[[str], Source | None]
# Locked by the git that checks out, which outlives an endpoint whose link is cut.
_CHECKING_OUT = "handoff-checkout"
# Settings under which git writes a file's bytes as they are stored.
_VERBATIM = ("core.autocrlf=false", "filter.lfs.smudge=", "filter.lfs.process=", "filter.lfs.required=false")


def create(root: Path, object_format: str) -> None:
    """Create an empty repo, with none of the hooks that a template would bring."""
    # `configure` writes the whole config, which would have to declare any other way of storing refs.
    git(root, "init", "-q", "--template=", f"--object-format={object_format}", env={"GIT_DEFAULT_REF_FORMAT": "files"})
    for folder in ("info", "hooks", "objects/info"):
        (root / ".git" / folder).mkdir(exist_ok=True)


def configure(repo: Repo, target: Checkout) -> None:
    """Write the repo's config, excludes and shallow commits as `target` has them, and Git LFS's hook if needed."""
    uses_lfs = bool(target.lfs) and bool(shutil.which("git-lfs"))
    settings = config.render(target.config, target.object_format, uses_lfs, folds_names(repo.root))
    if lossy_disk.forgets_modes(repo.git_dir):
        # Or the agent's commits would make a program of every file.
        settings += config.as_text([["core.filemode", "false"]])
    (repo.git_dir / "config").write_text(settings, errors="surrogateescape")
    (repo.git_dir / "info/exclude").write_text(target.excludes, errors="surrogateescape")
    if target.shallow:
        (repo.git_dir / "shallow").write_text(target.shallow)
    else:
        (repo.git_dir / "shallow").unlink(missing_ok=True)
    if uses_lfs:
        # Without its hook, a push would send pointers and no content.
        hook = repo.git_dir / "hooks/pre-push"
        hook.write_text('#!/bin/sh\nexec git lfs pre-push "$@"\n')
        hook.chmod(0o755)


def write_files(repo: Repo, old: Listing, new: Listing, contents: Contents, writer: Writer) -> None:
    """Change the working files from the listing `old` to the listing `new`."""
    edits = changes(old, new)
    if not edits:
        return
    require_no_case_clash(repo, new)
    for name in sorted(edits, reverse=True):
        if name in old and (name not in new or FOLDER in (old[name], new[name])):
            writer.remove(name, for_a_file=new.get(name, FOLDER) != FOLDER)
    # A removal may have taken an empty folder along that is still wanted.
    for name, file in new.items():
        if file == FOLDER:
            writer.folder(name)
    from_git = []
    for name, edit in edits.items():
        if edit and edit != FOLDER:
            if copy := contents(hash_of(edit)):
                writer.write(name, edit, copy)
            else:
                from_git.append(name)
    for copy, name in zip(objects.blobs(repo.root, [hash_of(new[name]) for name in from_git]), from_git, strict=True):
        writer.write(name, new[name], copy)


def check_out(repo: Repo, target: Checkout) -> Checkout:
    """Have git write an empty repo's index and unedited files, and return what the checkout should now be.

    git does that faster, and then knows the files to be clean. It may have converted a file as it wrote it, so the
    caller must read them back.
    """
    require_no_case_clash(repo, target.files)
    # Choose the umask with which git gives a plain file the mode that most of the target's files have.
    usual = mode_of(usual_modes(target.files)["100644"]) & 0o666
    umask = ~(usual | (usual & 0o444) >> 2) & 0o077
    modes = {"100644": f"100{0o666 & ~umask:o}", "100755": f"100{0o777 & ~umask:o}"}
    unedited = {name: file for name, file in clean_files(target.index, modes).items() if target.files.get(name) == file}
    for name in unedited:
        require_safe(name)
    write_index(repo, {}, target.index)
    with files.locked(repo.git_dir / _CHECKING_OUT) as lock:
        git(
            repo.root,
            *(word for setting in _VERBATIM for word in ("-c", setting)),
            *("-c", "checkout.workers=0", "checkout-index", "-u", "-z", "--stdin"),
            feed="".join(f"{name}\0" for name in unedited),
            env={"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
            umask=umask,
            pass_fds=[lock],
        )
    return Checkout(target.object_format, index=target.index, files=unedited)


def require_no_case_clash(repo: Repo, wanted: Listing) -> None:
    """Raise if this disk ignores case, and two of the wanted names differ only by case."""
    if folds_names(repo.root):
        require_distinct((name for name, file in wanted.items() if file != FOLDER), repo.root)


def write_state(repo: Repo, old: Listing, new: Listing, contents: Contents) -> None:
    """Change files of the git folder, such as MERGE_HEAD or LFS objects. Any other name is ignored."""
    for name, file in changes(old, new).items():
        if name in table_refs.NAMES and table_refs.are_used(repo.common):
            if file is None:
                table_refs.write(repo.root, name, None)
            elif copy := contents(hash_of(file)):
                content = bytearray()
                copy(content.extend)
                table_refs.write(repo.root, name, bytes(content))
        elif STATE.fullmatch(name) or lfs.OBJECT.fullmatch(name):
            folder = repo.common if repo.state_path(name) == repo.common / name else repo.git_dir
            writer = Writer(folder, folder)
            if file is None:
                writer.remove(name)
            elif copy := contents(hash_of(file)):
                writer.write(name, file, copy)


def write_lfs(repo: Repo, wanted: Listing, contents: Contents) -> None:
    """Write those of the wanted LFS objects that the repo lacks."""
    write_state(repo, {}, {name: file for name, file in wanted.items() if not repo.state_path(name).exists()}, contents)


def _in_index(index: Path | None) -> dict[str, str]:
    """Return the variables that make git use this index file, if one is given."""
    return {"GIT_INDEX_FILE": str(index)} if index else {}


def write_index(repo: Repo, old: Listing, new: Listing, index: Path | None = None) -> None:
    """Change the index from the listing `old` to the listing `new`, with each entry's flags.

    `index` is a file to write in place of the repo's own.
    """
    edits = changes(old, new)
    env = _in_index(index)
    nothing = "0" * (40 if repo.object_format == "sha1" else 64)
    removals = [f"0 {nothing} 0\t{path}\0" for path in edits if path in old]
    rows = []
    intents = {}
    flagged: dict[str, list[str]] = {"--skip-worktree": [], "--assume-unchanged": []}
    for path, entries in edits.items():
        if not entries:
            continue
        for entry in entries.split(";"):
            tag, _, row = entry.partition(" ")
            if tag.endswith("N"):
                intents[path] = row[:6]
            else:
                rows.append(f"{row}\t{path}\0")
            if tag[0] in "Ss":
                flagged["--skip-worktree"].append(path)
            if tag[0] in "hs":
                flagged["--assume-unchanged"].append(path)
    if removals or rows:
        git(repo.root, "update-index", "-z", "--index-info", feed="".join(removals + rows), env=env)
    if intents:
        _add_intents(repo, intents, env)
    for flag, paths in flagged.items():
        if paths:
            git(repo.root, "update-index", flag, "-z", "--stdin", feed="".join(f"{path}\0" for path in paths), env=env)


def _add_intents(repo: Repo, modes: dict[str, str], env: dict[str, str]) -> None:
    """Record these paths as `git add --intent-to-add` does.

    Only `git add` can record an intent, and it wants a file. It is given stand-ins, since the real one may be gone.
    """
    with tempfile.TemporaryDirectory() as folder:
        writer = Writer(Path(folder))
        for path, mode in modes.items():
            writer.write(path, f"{mode} -", _stand_in)
        git(
            Path(folder),
            *("-c", "core.sparseCheckout=false", "-c", "core.fileMode=true", "--literal-pathspecs"),
            *("add", "-Nf", "--pathspec-from-file=-", "--pathspec-file-nul"),
            feed="".join(f"{path}\0" for path in modes),
            env=env | {"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": folder},
        )


def _stand_in(sink: Callable[[bytes], object]) -> None:
    sink(b"stand-in")


def forget_sizes(repo: Repo, index: Listing, names: Iterable[str]) -> None:
    """Write these index entries again, so that git forgets the sizes of their files.

    git takes a file for modified, without reading it, if its size is not the one that git itself wrote.
    """
    write_index(repo, {}, {name: index[name] for name in names if name in index})


def refresh_index(repo: Repo, index: Path | None = None) -> None:
    """Let git see that the files are clean, so that the agent's first `git status` is quick."""
    # It may run the user's filters, and one that fails only leaves a file looking modified.
    git(
        repo.root,
        "update-index",
        "-q",
        "--unmerged",
        "--ignore-missing",
        "--refresh",
        allow=[1, 128],
        env=_in_index(index),
    )


def write_refs(repo: Repo, old: Checkout, new: Checkout) -> None:
    """Change the refs and HEAD from `old` to `new`. A ref moves only if it still has its value in `old`."""
    edits = changes(old.refs, new.refs)
    direct = {name: id for name, id in edits.items() if id and not id.startswith("ref: ")}

    def expected(name: str) -> str:
        return "" if old.refs.get(name, "ref: ").startswith("ref: ") else old.refs[name]

    # Deletions go first and alone: `a` may be giving way to `a/b`.
    deletions = "".join(f"delete {name}\0{expected(name)}\0" for name, id in edits.items() if id is None)
    updates = "".join(f"update {name}\0{id}\0{expected(name)}\0" for name, id in direct.items())
    for feed in filter(None, (deletions, updates)):
        git(repo.root, "update-ref", "-m", "handoff", "--no-deref", "-z", "--stdin", feed=feed, env=AS_HANDOFF)
    for name, id in edits.items():
        if id and name not in direct:
            git(repo.root, "symbolic-ref", "--", name, id.removeprefix("ref: "), env=AS_HANDOFF)
    if new.branch and new.branch != old.branch:
        git(repo.root, "symbolic-ref", "--", "HEAD", new.branch, env=AS_HANDOFF)
    elif not new.branch and new.head and (old.branch or old.head != new.head):
        git(repo.root, "update-ref", "-m", "handoff", "--no-deref", "--", "HEAD", new.head, env=AS_HANDOFF)


def write_stashes(repo: Repo, old: list[list[str]], new: list[list[str]]) -> None:
    """Change the list of stashes from `old` to `new`. It is written afresh unless `new` only adds to it."""
    if new[: len(old)] != old:
        git(repo.root, "update-ref", "-d", "refs/stash")
        old = []
    for id, message in new[len(old) :]:
        reason = ["-m", message] if message else []
        git(repo.root, "update-ref", "--create-reflog", *reason, "--", "refs/stash", id, env=AS_HANDOFF)


def clear_locks(repo: Repo) -> None:
    """Delete the locks that a killed git left behind. Only for a repo that nobody but handoff uses yet."""
    with files.locked(repo.git_dir / _CHECKING_OUT):
        for lock in [*repo.git_dir.glob("*.lock"), *repo.git_dir.glob("refs/**/*.lock")]:
            lock.unlink(missing_ok=True)


def make_match(repo: Repo, current: Checkout, target: Checkout, contents: Contents) -> None:
    """Turn the checkout `current` into `target`.

    Files go first and HEAD last, so that a half-done run looks like plain uncommitted work.
    """
    lossy_disk.write_note(repo.git_dir, target)
    write_lfs(repo, target.lfs, contents)
    write_files(repo, current.files, target.files, contents, Writer(repo.root))
    write_index(repo, current.index, target.index)
    write_state(repo, current.state, target.state, contents)
    write_stashes(repo, current.stashes, target.stashes)
    write_refs(repo, current, target)
