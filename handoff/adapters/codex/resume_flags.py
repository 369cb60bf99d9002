"""The flags with which a Codex thread is resumed on the laptop."""

from __future__ import annotations

from handoff.adapters.base.settings import Flag
from handoff.adapters.codex.effective_settings import TRUSTS_EVERY_HOOK
from handoff.adapters.support import arguments
from handoff.core.session import Profile

_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SANDBOX = ("-s", "--sandbox")
_APPROVAL = ("-a", "--ask-for-approval")
_REVIEWER = "--approve-for-me"
_MODEL = ("-m", "--model")
_PROFILE = ("-p", "--profile")
_SETTING = ("-c", "--config")
_KEPT: dict[str, int | None] = {
    **dict.fromkeys((*_SANDBOX, *_APPROVAL, *_MODEL, *_PROFILE, *_SETTING), 1),
    **dict.fromkeys(("--enable", "--disable", "--add-dir", "--local-provider"), 1),
    **dict.fromkeys((*_BYPASS, _REVIEWER, TRUSTS_EVERY_HOOK, "--oss", "--search", "--strict-config"), 0),
    **dict.fromkeys(("--no-alt-screen", "--no-daemon"), 0),
}


def of(words: list[str], profile: Profile, is_certain: bool) -> list[Flag]:
    """List the flags to keep of a command line, less those that the thread's own settings contradict.

    Unless it `is_certain` that the words are this thread's, only flags that its settings confirm are kept.
    """
    typed = arguments.as_typed(words, _KEPT, (*_BYPASS, _REVIEWER, TRUSTS_EVERY_HOOK))
    kept = [flag for flag in typed if (fits := _fits(flag, profile)) or (fits is None and is_certain)]
    # Codex refuses a flag that is given twice.
    kept = list({tuple(flag.words): flag for flag in kept}.values())
    names = {flag.name for flag in kept}
    if names.intersection(_PROFILE) and not names.intersection((*_BYPASS, _REVIEWER)):
        # A profile's file would undo what the user has chosen since.
        wanted = {_SANDBOX: profile.mode, _APPROVAL: profile.permissions}
        kept += [Flag(both[0], [both[0], value]) for both, value in wanted.items() if not names.intersection(both)]
    return kept


def _fits(flag: Flag, profile: Profile) -> bool | None:
    """Return whether the thread is still set as the flag says, or None if its history does not tell."""
    value = arguments.value_of(flag)
    if flag.name in _BYPASS:
        return (profile.mode, profile.permissions) == ("danger-full-access", "never")
    if flag.name == _REVIEWER:
        return profile.options.get("reviewer", "user") != "user"
    if flag.name in _SETTING:
        key, _, chosen = (part.strip(" \"'") for part in value.partition("="))
        now = {"sandbox_mode": profile.mode, "approval_policy": profile.permissions, "model": profile.model}
        return chosen == now[key] if key in now else None
    by_flag = {_SANDBOX: profile.mode, _APPROVAL: profile.permissions, _MODEL: profile.model}
    return next((value == now for both, now in by_flag.items() if flag.name in both), None)
