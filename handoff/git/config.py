"""Reading a repo's git settings, and choosing those that travel. No command and no sign-in ever does."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from handoff.git.run import fields, git
from handoff.system import dirs

# Scope, key and value.
Settings = list[tuple[str, str, str]]
# These travel if the repo's own file sets them.
_OF_THE_REPO = re.compile(
    r"remote\..+\.(url|pushurl|fetch|push|tagopt|promisor|partialclonefilter)|remote\.pushdefault"
    r"|branch\..+\.(remote|pushremote|merge|rebase|description)|submodule\..+\.(url|active|branch)|submodule\.active"
    r"|user\.(name|email)|extensions\.partialclone"
)
# These decide how files read, so they travel from whichever file sets them.
_OF_THE_FILES = re.compile(r"core\.(autocrlf|eol|filemode|sparsecheckout|sparsecheckoutcone)")
# git, LFS or handoff writes these, so nobody misses them.
_AUTOMATIC = re.compile(
    r"core\.(repositoryformatversion|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree)"
    r"|(extensions|filter|lfs)\..+"
)
_URL_SIGN_IN = re.compile(r"(?<=://)[^/]*@")
LFS_FILTER = [
    ["filter.lfs.clean", "git-lfs clean -- %f"],
    ["filter.lfs.smudge", "git-lfs smudge -- %f"],
    ["filter.lfs.process", "git-lfs filter-process"],
    ["filter.lfs.required", "true"],
]


def read(root: Path) -> Settings:
    """List every setting that is in force in the checkout, in the order in which git reads them."""
    listed = fields(git(root, "config", "--list", "--show-scope", "-z"))
    settings = []
    for scope, setting in zip(listed[::2], listed[1::2], strict=True):
        key, has_value, value = setting.partition("\n")
        settings.append((scope, key, value if has_value else "true"))
    return settings


def filters(settings: Settings) -> set[str]:
    """Return the names of the filters that are configured."""
    return {key.split(".")[1] for _, key, _ in settings if key.startswith("filter.")}


def without_sign_in(value: str) -> str:
    """Return a URL without its user, password and query. Any other value is returned as it is."""
    url = re.fullmatch(r"((?:\w+::)?([\w+.-]+)://)(?:([^/]*)@)?([^?#]*).*", value, re.S)
    if not url:
        return value
    # An SSH user name is no secret, and the URL needs it.
    user = f"{url[3].partition(':')[0]}@" if url[3] and "ssh" in url[2] else ""
    return url[1] + user + url[4]


def travelling(settings: Settings) -> list[list[str]]:
    """List the settings that travel, each as key and value."""
    return [
        [key, without_sign_in(value)]
        for scope, key, value in settings
        if _OF_THE_FILES.fullmatch(key)
        or (scope in ("local", "worktree") and _OF_THE_REPO.fullmatch(key) and "://" not in key)
    ]


def remote_addresses(root: Path) -> list[str]:
    """List the addresses of a repo's remotes, without any sign-in."""
    return [value for key, value in travelling(read(root)) if key.startswith("remote.") and key.endswith(".url")]


class Remote(NamedTuple):
    """A remote's name, and its address without any sign-in."""

    name: str = ""
    url: str = ""


def origin(travelled: list[list[str]]) -> Remote:
    """Return the remote that is named origin, or else the first, from the settings that travel. It may be empty."""
    matches = ((re.fullmatch(r"remote\.(.+)\.url", key), value) for key, value in travelled)
    remotes = [Remote(match[1], without_sign_in(url)) for match, url in matches if match]
    return min(remotes, key=lambda remote: remote.name != "origin", default=Remote())


def staying(settings: Settings) -> list[str]:
    """List the keys in a repo's own file that never travel, other than those that git, LFS or handoff writes."""
    keys = [key for scope, key, _ in settings if scope in ("local", "worktree")]
    others = [key for key in keys if not (_OF_THE_REPO.fullmatch(key) or _OF_THE_FILES.fullmatch(key))]
    return sorted({_URL_SIGN_IN.sub("", key) for key in others if not _AUTOMATIC.fullmatch(key)})


def hooks_folder(root: Path, settings: Settings) -> Path:
    """Return the folder from which the user's git runs this checkout's hooks."""
    named = [value for scope, key, value in settings if key == "core.hookspath" and scope != "command"]
    if named:
        return root / os.path.expanduser(named[-1] or os.devnull)
    if (root / ".git").is_dir():
        return root / ".git/hooks"
    return root / git(root, "rev-parse", "--git-common-dir")[:-1] / "hooks"


def excludes(settings: Settings, common: Path) -> str:
    """Return the ignore rules from outside the checkout: the user's global ones, then `info/exclude`."""
    named = [os.path.expanduser(value) for _, key, value in settings if key == "core.excludesfile"]
    sources = [Path(named[-1]) if named else dirs.base("XDG_CONFIG_HOME") / "git/ignore", common / "info/exclude"]
    return "\n".join(os.fsdecode(source.read_bytes()).removeprefix("\ufeff") for source in sources if source.is_file())


def render(settings: list[list[str]], object_format: str, lfs: bool, folds_names: bool) -> str:
    """Return the text of a whole config file for a repo that receives these settings.

    The settings are filtered again here, so that the receiver runs nothing that the sender chose.
    """
    has_extensions = object_format != "sha1" or any(key == "extensions.partialclone" for key, _ in settings)
    own = [
        ["core.repositoryformatversion", "1" if has_extensions else "0"],
        ["core.bare", "false"],
        ["core.logallrefupdates", "true"],
    ]
    if object_format != "sha1":
        own.append(["extensions.objectformat", object_format])
    if folds_names:
        own += [["core.ignorecase", "true"], ["core.precomposeunicode", "true"]]
    if lfs:
        own += LFS_FILTER
    return as_text(own + travelling([("local", key, value) for key, value in settings]))


def as_text(settings: list[list[str]]) -> str:
    """Return keys and values in the syntax of git's config file."""
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
